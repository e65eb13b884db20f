"""A stored version's weights, as a detector loads them. Reading them needs no TensorFlow."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from model.store.manifest import VARIABLES, WEIGHTS, BadVersionError, Manifest


def file_of(manifest: Manifest) -> str:
    name = VARIABLES if manifest.tensors else WEIGHTS
    if name not in manifest.files:
        raise BadVersionError(f"It lacks {name}, so its weights cannot be read.")
    return name


def as_stored(folder: Path, manifest: Manifest) -> dict[str, np.ndarray]:
    """As the version's graphs read them: a kernel has its batch norm's scale multiplied in."""
    return {
        name: np.fromfile(folder / VARIABLES, "<f4", stored.length // 4, offset=stored.offset).reshape(stored.shape)
        for name, stored in manifest.tensors.items()
    }


def read(folder: Path, manifest: Manifest) -> dict[str, np.ndarray]:
    if file_of(manifest) == WEIGHTS:
        return safetensors.numpy.load_file(folder / WEIGHTS)
    state = as_stored(folder, manifest)
    for name in (name for name in state if name.endswith(".scale")):
        kernel = state[name.removesuffix("scale") + "kernel"]
        np.divide(kernel, state[name], out=kernel, where=state[name] != 0)
    return state
