"""A checkpoint that PyTorch wrote, through `training.convert` and `/detect`."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from benchmarks.peers import predict, train_step
from benchmarks.score import through_detect
from model import bundled
from model.imaging import images
from parity import reference
from tests.support import runs
from tests.support.pictures import encode
from tests.support.service import Service
from training.conversion import torch_file
from training.datasets.load import load
from training.evaluation.scores import score

SHORT, LONG = 240, 320


def convert(checkpoint, store, *more):
    sizes = ["--min-size", str(SHORT), "--max-size", str(LONG)]
    subprocess.run([sys.executable, "-m", "training.convert", checkpoint, "--store", store, *sizes, *more], check=True)


@pytest.mark.parametrize("archive", [True, False], ids=["zip", "legacy"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_reader_gives_what_pytorch_saved(archive, dtype, tmp_path):
    whole = torch.arange(24.0).reshape(4, 6).to(dtype)
    tensors = {"whole": whole, "view": whole[1:, ::2].T, "parameter": torch.nn.Parameter(whole), "one": whole[2, 3]}
    torch.save(tensors, tmp_path / "a.pth", _use_new_zipfile_serialization=archive)
    read = torch_file.read(tmp_path / "a.pth")
    assert {n: v.astype(float).tolist() for n, v in read.items()} == {n: v.tolist() for n, v in tensors.items()}


@pytest.mark.parametrize("preset", reference.BUILDERS)
def test_detections(preset, trunk, tmp_path):
    model = reference.build(preset, trunk, 4, min_size=SHORT, max_size=LONG).eval()
    if preset.endswith("v2"):
        safetensors.torch.save_file(model.state_dict(), tmp_path / "saved")
    else:
        extras = {"optimizer": torch.optim.Adam(model.parameters()).state_dict(), "args": argparse.Namespace(p=Path())}
        torch.save({"model": model.state_dict(), **extras}, tmp_path / "saved")
    convert(tmp_path / "saved", tmp_path / "store")

    photo = images.decode(bundled.PHOTO.read_bytes()).pixels.resize((300, SHORT))
    with Service(tmp_path / "store") as service:
        ours = service.serving(1).detect(encode(photo), threshold=0.05).json()["results"][0]["detections"]
    theirs = predict(model, photo)
    assert len(ours) == len(theirs.scores) > 10
    labels = np.array([int(found["label"].removeprefix("class_")) - 1 for found in ours])
    gaps = np.abs(np.array([list(found["box"].values()) for found in ours])[:, None] - theirs.boxes).max(-1)
    gaps[labels[:, None] != theirs.classes] = np.inf
    scores = np.abs([found["score"] for found in ours] - theirs.scores[gaps.argmin(1)])
    print(f"{len(ours)} detections: boxes within {gaps.min(1).max():.3f} px, scores within {scores.max():.1e}")
    assert max(gaps.min(0).max(), gaps.min(1).max()) < 0.5
    assert scores.max() < 1e-3

    if preset.endswith("v2"):
        flags = ["--data", runs.patches(tmp_path / "data", val=2), "--init", tmp_path / "store/1", "--steps", 1]
        assert "Published version 1" in runs.Run(tmp_path / "tuned", *flags, "--image-size", 96)().output


@pytest.mark.skipif("BCCD" not in os.environ, reason="set BCCD to the dataset's folder")
def test_map_on_bccd_after_a_short_training_in_torchvision(trunk, tmp_path):
    dataset = load(Path(os.environ["BCCD"]))
    model = reference.build("resnet50-fpn", trunk, 3, min_size=SHORT, max_size=LONG, box_batch_size_per_image=128)
    optimizer = torch.optim.AdamW(reference.train_mode(model, model.backbone.body.keys()))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-4, len(dataset.splits["train"]), pct_start=0.1)
    for index in np.random.default_rng(0).permutation(len(dataset.splits["train"])):
        train_step(model, optimizer, dataset, [dataset.splits["train"][index]])
        schedule.step()
    torch.save(model.state_dict(), tmp_path / "bccd.pth")
    (tmp_path / "classes.txt").write_text("\n".join(dataset.classes))
    convert(tmp_path / "bccd.pth", tmp_path / "store", "--classes", tmp_path / "classes.txt")

    samples = dataset.splits["test"]
    photos = (images.decode((dataset.root / sample.name).read_bytes()).pixels for sample in samples)
    theirs = score(samples, [predict(model.eval(), photo) for photo in photos], dataset.classes)
    with Service(tmp_path / "store") as service:
        ours = through_detect(service.serving(1).url, dataset, "test", threshold=0.05)
    print(f"mAP@0.5 {ours.map50:.4f} against {theirs.map50:.4f}; mAP@[.5:.95] {ours.map:.4f} against {theirs.map:.4f}")
    assert theirs.map50 > 0.5
    assert (ours.map50, ours.map) == pytest.approx((theirs.map50, theirs.map), abs=0.005)
