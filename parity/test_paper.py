"""The full-size VGG-16 model, which is too heavy for `make test`."""

import numpy as np
import safetensors.numpy

from model.imaging.detections import pairwise_iou
from model.network.detector import Detector
from model.presets import PRESETS
from model.store.manifest import verify
from tests.support.datasets import put, voc_xml
from tests.support.pictures import encode, picture
from tests.support.runs import Run
from tests.support.service import Service, boxes_of
from tests.support.tiny import torch_layout

OBJECTS = [("red", (10, 10, 130, 130)), ("blue", (70, 20, 200, 150)), ("red", (60, 30, 180, 140))]


def test_the_paper_preset_overfits_a_few_images_exports_and_serves(tmp_path):
    tensors, random = torch_layout(Detector(PRESETS["paper"].config, 2).weight_shapes()), np.random.default_rng(0)
    for name, shape in {"pre_logits.fc1": (4096, 512, 7, 7), "pre_logits.fc2": (4096, 4096, 1, 1)}.items():
        tensors[f"{name}.weight"] = random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
        tensors[f"{name}.bias"] = np.zeros(4096, np.float32)
    safetensors.numpy.save_file(tensors, tmp_path / "vgg16.safetensors")
    files = [encode(picture((224, 160), **{name: box})) for name, box in OBJECTS]
    for number, (name, box) in enumerate(OBJECTS):
        for split in ("train", "val"):
            put(tmp_path / f"data/{split}/{number}.png", files[number])
            put(tmp_path / f"data/{split}/{number}.xml", voc_xml([(name, *box)], size=(224, 160)))

    flags = ["--preset", "paper", "--trunk-weights", "vgg16.safetensors", "--image-size", 267, "--no-flip"]
    run = Run(tmp_path, *flags, "--steps", 60, "--checkpoint-every", 60)()
    manifest = verify(run.store / "1")
    print(f"mAP@0.5 on its own images: {manifest.metrics['map50']:.3f}")
    assert manifest.metrics["map50"] > 0.99
    with Service(run.store) as service:
        for data, (name, box) in zip(files, OBJECTS, strict=True):
            found = boxes_of(service.serving(1).detect(data, max_detections=1).json()["results"][0])
            assert pairwise_iou(np.array([found[name]]), np.array([box])) > 0.5
