"""Choosing what runs a version on this machine, and proving it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from model import extras
from model.config import InputSpec
from model.inference import devices
from model.inference.backend import BackendChoice, DeviceChoice, PrecisionChoice, check_choices
from model.inference.failover import Failover, describe
from model.inference.failover import Loaded as Loaded
from model.inference.onnx import OnnxBackend
from model.inference.saved_model import CompiledBackend, SavedModelBackend
from model.inference.self_test import self_test
from model.store.manifest import ONNX_FILES, BadVersionError, Manifest


class _Way(NamedTuple):
    name: str  # which can begin a sentence
    load: Callable[[], Loaded]


def load(
    folder: Path,
    manifest: Manifest,
    backend: BackendChoice = "auto",
    precision: PrecisionChoice = "auto",
    device: DeviceChoice = "auto",
    spec: InputSpec | None = None,
) -> Loaded:
    """`fastest`, for a command: its error names the version, and its spare takes over by itself."""
    try:
        loaded = fastest(folder, manifest, backend, precision, device, spec)
    except BadVersionError as error:
        raise type(error)(f"{folder}: {error}") from error
    return replace(loaded, backend=Failover(loaded)) if loaded.spare else loaded


def fastest(
    folder: Path,
    manifest: Manifest,
    backend: BackendChoice = "auto",
    precision: PrecisionChoice = "auto",
    device: DeviceChoice = "auto",
    spec: InputSpec | None = None,
) -> Loaded:
    """The fastest way to run the version that the choices allow and that passes its self-test here.

    `spec` is the input that it will be given, if that is not the version's own.
    """
    check_choices(backend, precision, device)
    cpu = _Way("The CPU", partial(_load_on_cpu, folder, manifest, backend, precision))
    try:
        gpu = None if backend == "onnx" or precision == "int8" else devices.choose(device)
    except Exception as error:
        if device == "gpu":
            raise
        return _give_way([cpu], "", describe(error))
    if not gpu:
        return cpu.load()
    on_gpu = partial(_load_on_gpu, folder, manifest, gpu, spec or manifest.config.input)
    ways = [_Way("float16", partial(on_gpu, "float16"))] if precision == "float16" else []
    ways.append(_Way("float32" if ways else "The GPU", partial(on_gpu, "float32")))
    return _first_that_works([*ways, cpu] if device == "auto" else ways)


def _first_that_works(ways: Sequence[_Way], note: str = "") -> Loaded:
    """The others stay its spares."""
    way, *others = ways

    def spare(cause: str) -> Loaded:
        return _give_way(others, note, f"{way.name} failed. {cause}")

    try:
        loaded = way.load()
        return replace(loaded, reason=note + loaded.reason, spare=spare if others else None)
    except Exception as error:  # each runtime has its own kinds
        if not others:
            raise
        cause = describe(error)
    return spare(cause)  # only here, where no traceback holds what it put on the card


def _give_way(ways: Sequence[_Way], note: str, cause: str) -> Loaded:
    logging.getLogger(__name__).warning("%s %s serves instead.", cause, ways[0].name)
    return _first_that_works(ways, f"{note}{cause} {ways[0].name} serves instead. ")


def _load_on_gpu(folder: Path, manifest: Manifest, gpu: str, spec: InputSpec, precision: str) -> Loaded:
    if precision == "float16":
        from model.inference import float16

        compiled, reason = float16.build(folder, manifest), "float16 was asked for."
    else:
        compiled = CompiledBackend.load(folder, manifest.config.input.compiled_shapes)
        reason = "A GPU runs the SavedModel."
    self_test(compiled, folder, manifest)
    compiled.shapes = spec.compiled_shapes  # only now: the self-test was recorded at the version's own size
    return Loaded(compiled, "tensorflow", precision, gpu, reason)


def _load_on_cpu(folder: Path, manifest: Manifest, backend: BackendChoice, precision: PrecisionChoice) -> Loaded:
    note = ""
    if precision == "float16":
        precision, note = "auto", "float16 needs a GPU. "
    if backend == "tensorflow":
        reason = "TensorFlow was asked for."
    else:
        try:
            loaded = _load_onnx(folder, manifest, precision)
            return replace(loaded, reason=note + loaded.reason)
        except BadVersionError as error:
            if backend == "onnx" or precision == "int8":
                raise
            reason = str(error)
    if not extras.has("tensorflow"):
        raise BadVersionError(f"{reason} Its SavedModel {extras.needs('tensorflow')}")
    devices.leave_gpus_alone()
    saved = SavedModelBackend(folder)
    self_test(saved, folder, manifest)
    return Loaded(saved, "tensorflow", "float32", None, note + reason)


def _load_onnx(folder: Path, manifest: Manifest, precision: PrecisionChoice) -> Loaded:
    def proven(which: str, reason: str) -> Loaded:
        backend = OnnxBackend(folder, which)
        try:
            self_test(backend, folder, manifest, which)
        except (BadVersionError, MemoryError):
            raise
        except Exception as error:
            raise BadVersionError(f"ONNX Runtime cannot run it: {str(error).strip()[:300]}") from error
        return Loaded(backend, "onnx", which, None, reason)

    if ONNX_FILES["float32"] not in manifest.files:
        raise BadVersionError("It has no ONNX graph; `rcnn-serve store optimize` makes a faster copy that has.")
    has_int8 = ONNX_FILES["int8"] in manifest.files
    if precision == "int8" and not has_int8:
        raise BadVersionError(f"It has no int8 graph. {manifest.int8.verdict if manifest.int8 else ''}".strip())
    if precision != "auto":
        return proven(precision, f"{precision} was asked for.")
    if not has_int8:
        return proven("float32", manifest.int8.verdict if manifest.int8 else "It has no int8 graph.")
    try:
        return proven("int8", "int8 passes its self-test on this processor.")
    except BadVersionError as error:
        return proven("float32", f"int8 does not work on this processor. {error}")
