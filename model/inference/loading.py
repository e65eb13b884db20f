"""Choosing what runs a version on this machine, and proving it."""

import time
from dataclasses import dataclass
from pathlib import Path

from model.errors import UserError
from model.inference import devices
from model.inference.backend import Backend, BackendChoice, DeviceChoice, PrecisionChoice
from model.inference.onnx import OnnxBackend
from model.inference.saved_model import SavedModelBackend
from model.inference.self_test import self_test, self_test_input
from model.store.manifest import ONNX_FILES, BadVersionError, Manifest


@dataclass(frozen=True)
class Loaded:
    backend: Backend
    name: str  # "tensorflow" or "onnx"
    precision: str
    gpu: str | None  # its name
    reason: str  # why this runtime and precision, as a sentence


def load(
    folder: Path,
    manifest: Manifest,
    backend: BackendChoice = "auto",
    precision: PrecisionChoice = "auto",
    device: DeviceChoice = "auto",
) -> Loaded:
    """The fastest way to run the version that the choices allow and that passes its self-test here."""
    check_choices(backend, precision, device)
    needs_onnx = backend == "onnx" or precision == "int8"
    gpu = None if needs_onnx else devices.choose(device)
    if gpu:
        reason = "A GPU runs the SavedModel."
    elif backend == "tensorflow":
        reason = "TensorFlow was asked for."
    else:
        try:
            return _load_onnx(folder, manifest, precision)
        except BadVersionError as error:
            if needs_onnx:
                raise
            reason = str(error)
    saved = SavedModelBackend(folder, compiled=bool(gpu))
    self_test(saved, folder, manifest)
    return Loaded(saved, "tensorflow", "float32", gpu, reason)


def check_choices(backend: BackendChoice, precision: PrecisionChoice, device: DeviceChoice) -> None:
    if precision == "int8" and backend == "tensorflow":
        raise UserError("int8 runs under ONNX Runtime only. Choose the backend onnx, or another precision.")
    if device == "gpu" and (backend == "onnx" or precision == "int8"):
        raise UserError("ONNX Runtime and int8 run on the CPU only. Choose another device, or leave them at auto.")


def _load_onnx(folder: Path, manifest: Manifest, precision: PrecisionChoice) -> Loaded:
    def proven(which: str) -> OnnxBackend:
        backend = OnnxBackend(folder / ONNX_FILES[which])
        try:
            self_test(backend, folder, manifest, which)
        except (BadVersionError, MemoryError):
            raise
        except Exception as error:
            raise BadVersionError(f"ONNX Runtime cannot run it: {str(error).strip()[:300]}") from error
        return backend

    if ONNX_FILES["float32"] not in manifest.files:
        raise BadVersionError("It has no ONNX graph; `rcnn-serve store optimize` makes a faster copy that has.")
    has_int8 = ONNX_FILES["int8"] in manifest.files
    if precision == "int8" and not has_int8:
        raise BadVersionError(f"It has no int8 graph. {manifest.int8.verdict if manifest.int8 else ''}".strip())
    if precision != "auto":
        return Loaded(proven(precision), "onnx", precision, None, f"{precision} was asked for.")
    if not has_int8:
        reason = manifest.int8.verdict if manifest.int8 else "It has no int8 graph."
        return Loaded(proven("float32"), "onnx", "float32", None, reason)
    try:
        small = proven("int8")
    except BadVersionError as error:
        return Loaded(proven("float32"), "onnx", "float32", None, f"int8 does not work on this processor. {error}")
    try:
        full = proven("float32")
    except BadVersionError as error:
        return Loaded(small, "onnx", "int8", None, f"float32 does not work on this processor. {error}")
    int8_seconds, float_seconds = (_seconds(backend, folder, manifest) for backend in (small, full))
    timing = f"on this processor: {1000 * int8_seconds:.0f} ms against {1000 * float_seconds:.0f} in float32."
    if int8_seconds < float_seconds:
        return Loaded(small, "onnx", "int8", None, f"int8 is faster {timing}")
    return Loaded(full, "onnx", "float32", None, f"int8 is no faster {timing}")


def _seconds(backend: Backend, folder: Path, manifest: Manifest) -> float:
    inputs = self_test_input(folder, manifest.config.input)
    began = time.perf_counter()
    backend(*inputs)
    return time.perf_counter() - began
