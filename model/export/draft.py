"""A version in the making, once its SavedModel is there: its ONNX graphs and its manifest. It needs no TensorFlow."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from model.config import InputSpec
from model.export import int8, kernels, masks
from model.export.calibration import Calibration, Feed, measure
from model.files import sha256
from model.imaging.detections import Detections
from model.inference.backend import Backend
from model.inference.onnx import OnnxBackend
from model.inference.self_test import self_test_input
from model.store.manifest import (
    FORMAT,
    MANIFEST,
    MASK_FILES,
    ONNX_FILES,
    Description,
    Expected,
    Int8,
    Manifest,
    StoredTensor,
)


@dataclass(frozen=True)
class Draft:
    folder: Path  # holds the self-test image and the SavedModel
    spec: InputSpec
    state: Mapping[str, np.ndarray]  # with the batch norms folded
    tensors: dict[str, StoredTensor]  # where `state` lies in the SavedModel
    graph: onnx.ModelProto  # in float32, without its weights
    self_test: list[Expected]  # what the SavedModel finds
    mask_graph: onnx.ModelProto | None = None  # as `graph`, if there is a mask head
    backends: dict[str, Backend] = field(default_factory=dict)  # of the graphs that are written, by precision

    def add_float32(self) -> Backend:
        return self._write("float32", self.graph, self.mask_graph)

    def calibrate(self, feeds: Iterable[Feed]) -> Calibration:
        return measure(masks.join(self.graph, self.mask_graph) if self.mask_graph else self.graph, self.state, feeds)

    def add_int8(self, calibration: Calibration) -> Backend:
        if self.mask_graph:
            return self._write("int8", *masks.quantize(self.graph, self.mask_graph, self.state, calibration))
        return self._write("int8", int8.quantize(self.graph, self.state, calibration))

    def drop_int8(self) -> None:
        self.backends.pop("int8", None)
        for files in (ONNX_FILES, MASK_FILES):
            (self.folder / files["int8"]).unlink(missing_ok=True)

    def backend(self) -> Backend:
        """At the precision that will be served."""
        return self.backends.get("int8") or self.backends["float32"]

    def seal(self, description: Description, record: Int8 | None = None) -> Manifest:
        """Write the manifest, which makes the folder a version."""
        folder = self.folder
        if record and "int8" in self.backends:
            found = self.backends["int8"](*self_test_input(folder, self.spec))[0]
            record = record.model_copy(update={"self_test": strongest(found)})
        manifest = Manifest(
            **{name: getattr(description, name) for name in Description.model_fields},
            format=FORMAT,
            input_shapes=description.config.input.shapes,
            self_test=self.self_test,
            int8=record,
            tensors=self.tensors,
            files={p.relative_to(folder).as_posix(): sha256(p) for p in sorted(folder.rglob("*")) if p.is_file()},
        )
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), "utf-8")
        return manifest

    def _write(self, precision: str, graph: onnx.ModelProto, mask_graph: onnx.ModelProto | None = None) -> Backend:
        for files, each in ((ONNX_FILES, graph), (MASK_FILES, mask_graph)):
            if each:
                (self.folder / files[precision]).write_bytes(kernels.link(each, self.tensors).SerializeToString())
        self.backends[precision] = OnnxBackend(self.folder, precision)
        return self.backends[precision]


def strongest(found: Detections) -> list[Expected]:
    """What a self-test records."""
    return [
        Expected(box=box.tolist(), score=float(score), class_index=int(index))
        for box, score, index in zip(*found.select(slice(5))[:3], strict=True)
    ]
