"""The default model's files with the weights taken out, so that it can be built without TensorFlow.

The archive holds a version in float32 whose variables are zeros. Its ONNX graph reads those variables too.
"""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from model.errors import UserError
from model.export.draft import Draft
from model.files import sha256
from model.store.manifest import MANIFEST, MASK_FILES, ONNX_FILES, VARIABLES, Manifest, read_manifest


def pack(version: Path, archive: Path) -> None:
    manifest, variables = read_manifest(version), bytearray((version / VARIABLES).read_bytes())
    for stored in manifest.tensors.values():
        variables[stored.offset : stored.offset + stored.length] = bytes(stored.length)
    with zipfile.ZipFile(archive, "w") as file:
        for name in (MANIFEST, *manifest.files):
            content = variables if name == VARIABLES else (version / name).read_bytes()
            file.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


def unpack(archive: Path, folder: Path) -> Manifest:
    """The manifest describes the files as they will be once they are filled."""
    with zipfile.ZipFile(archive) as file:
        file.extractall(folder)
    manifest = read_manifest(folder)
    (folder / MANIFEST).unlink()
    return manifest


def fill(folder: Path, manifest: Manifest, state: Mapping[str, np.ndarray]) -> Draft:
    """`state` must be the one that was taken out: TensorFlow's index holds a checksum of each tensor."""
    state = _folded(state)
    with (folder / VARIABLES).open("r+b") as file:
        for name, stored in manifest.tensors.items():
            file.seek(stored.offset)
            file.write(state[name].tobytes())
    if sha256(folder / VARIABLES) != manifest.files[VARIABLES]:
        raise UserError("The default model's weights are not those that its template was made for.")
    graph, mask_graph = (
        onnx.load(folder / files["float32"], load_external_data=False) if files["float32"] in manifest.files else None
        for files in (ONNX_FILES, MASK_FILES)
    )
    assert graph is not None
    return Draft(folder, manifest.config.input, state, manifest.tensors, graph, manifest.self_test, mask_graph)


def _folded(state: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """As `Detector.fold` leaves it."""
    folded = {name: np.ascontiguousarray(value, "<f4") for name, value in state.items()}
    for name in (name for name in state if name.endswith(".scale")):
        kernel = name.removesuffix("scale") + "kernel"
        folded[kernel] = folded[kernel] * folded[name]
    return folded
