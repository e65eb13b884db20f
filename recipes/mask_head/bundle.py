"""From the trained head to the files of `model/bundled` that hold it. The detector stays exactly as it is."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from model import bundled
from model.bundled import template
from model.config import MASK_PREFIX
from model.export import calibration
from recipes.default_model.template import export
from training.datasets.records import Sample
from training.inputs.examples import calibration_feeds


def write(head: Path, typical: Sequence[Sample], data: Path, out: Path) -> None:
    out.mkdir(exist_ok=True)
    halves = {name: value.astype(np.float16) for name, value in safetensors.numpy.load_file(head).items()}
    (out / bundled.MASK_HEAD.name).write_bytes(safetensors.numpy.save(halves))
    shutil.copy(bundled.HEADS, out)
    description = bundled.description()
    description.config = replace(description.config, masks=True)
    (out / bundled.DESCRIPTION.name).write_text(description.model_dump_json(indent=1) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        draft = export(out, Path(folder))
        template.pack(Path(folder), out / bundled.TEMPLATE.name)
        ranges = draft.calibrate(calibration_feeds(data, typical, description.config.input, 16))
    ours = {label: statistics for label, statistics in ranges.items() if label.startswith(MASK_PREFIX)}
    calibration.save({**calibration.read(bundled.CALIBRATION), **ours}, out / bundled.CALIBRATION.name)
