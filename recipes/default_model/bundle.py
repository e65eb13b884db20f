"""From the trained heads to the files of `model/bundled`, scored in the product on the held-out slices."""

import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import safetensors.numpy

from model import bundled
from model.bundled import mask_head
from model.errors import UserError
from model.export import calibration
from model.export.version import start_draft
from model.imaging import images
from model.network.detector import Detector
from model.presets import DEFAULT
from model.store.manifest import Description, Provenance
from recipes.default_model import template
from recipes.default_model.features import frozen_state
from recipes.default_model.photos import VOC_CLASSES, Photos
from training.console import say
from training.datasets.records import Dataset
from training.evaluation import int8_trial, stored_version
from training.evaluation.profile import profile
from training.evaluation.scores import score
from training.inputs.examples import calibration_feeds


def write(photos: Photos, data: Path, work: Path, out: Path) -> None:
    heads = {name: v.astype(np.float16) for name, v in safetensors.numpy.load_file(work / "heads.safetensors").items()}
    state = frozen_state(Detector(DEFAULT, len(photos.classes))) | heads
    config, state = mask_head.added(DEFAULT, state, mask_head.shipped())
    dataset, voc, coco = (
        Dataset(data, "", photos.classes, {}, []),
        photos.held_out["voc2007"],
        photos.held_out["coco80"],
    )
    with tempfile.TemporaryDirectory() as folder:
        example = images.decode(bundled.PHOTO.read_bytes())
        draft = start_draft(state, config, len(photos.classes), example, Path(folder))
        # The photos that calibrated the cached features, so that the trunk is served as the heads saw it.
        feeds = calibration_feeds(data, photos.train["coco80"], DEFAULT.input, 32)
        ranges = draft.calibrate(feeds)
        draft.add_int8(ranges)
        scores, detections = [], []
        for name, backend in draft.backends.items():
            found = stored_version.predict(backend, DEFAULT.input, photos.classes, dataset, voc + coco, name)
            detections.append(list(found))
            found[: len(voc)] = [each.select(each.classes < VOC_CLASSES) for each in found[: len(voc)]]
            for source, samples, part in (("voc2007", voc, found[: len(voc)]), ("coco80", coco, found[len(voc) :])):
                result = score(samples, part, photos.classes)
                say(f"{name}, {source}: {result.map50:.3f} / {result.map:.3f}, threshold {result.threshold:.2f}")
            scores.append(score(voc + coco, found, photos.classes))
    kept, record = int8_trial.judge(zip(*detections, strict=True))
    record.scores = {name: {"map50": s.map50, "map": s.map} for name, s in zip(draft.backends, scores, strict=True)}
    if not kept:
        raise UserError(record.verdict)

    provenance = {"origin": "bundled", "preset": "default", "data": ", ".join(photos.train)}
    description = Description(
        classes=photos.classes,
        config=config,
        threshold=round(scores[1].threshold, 2),
        metrics={"map50": scores[1].map50, "map": scores[1].map, "split": "held out of train"},
        provenance=Provenance.model_validate(provenance | {"created": datetime.now(UTC).isoformat(timespec="seconds")}),
    )
    description.profile = profile(detections[1], description)
    (out / bundled.HEADS.name).write_bytes(safetensors.numpy.save(heads))
    (out / bundled.DESCRIPTION.name).write_text(description.model_dump_json(indent=1) + "\n")
    (out / bundled.INT8_RECORD.name).write_text(record.model_dump_json(indent=1, exclude={"self_test"}) + "\n")
    calibration.save(ranges, out / bundled.CALIBRATION.name)
    shutil.copy(bundled.MASK_HEAD, out)
    template.write(out)
    say(f"{record.verdict}\nTo ship this model, copy the files of {out} to {bundled.HEADS.parent}.")
