"""Reading what `torch.save` wrote, without PyTorch, and without importing or calling anything that the file names."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np

from model.errors import UserError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "Double": np.float64,
    "Float": np.float32,
    "Half": np.float16,
    "BFloat16": ml_dtypes.bfloat16,
    "Long": np.int64,
    "Int": np.int32,
    "Short": np.int16,
    "Char": np.int8,
    "Byte": np.uint8,
    "Bool": np.bool_,
}


class Opaque(dict[Any, Any]):
    """Stands in for every class and function that a file names. It keeps what a mapping would, and does nothing."""

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __call__(self, *_: Any) -> "Opaque":
        return Opaque()

    def __setstate__(self, _: Any) -> None:
        pass

    def extend(self, _: Any) -> None:
        pass


def _view(storage: np.ndarray, offset: int, shape: tuple[int, ...], steps: tuple[int, ...], *_: Any) -> np.ndarray:
    last = offset + sum((side - 1) * step for side, step in zip(shape, steps, strict=True))
    if min(offset, *shape, *steps, 0) < 0 or (0 not in shape and last >= len(storage)):
        raise ValueError("a tensor reaches outside its storage")
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, [s * storage.itemsize for s in steps])


class _Reader(pickle.Unpickler):
    """Tensors become views of `storages`, which are filled afterwards."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, encoding="latin1")
        self.storages: dict[str, np.ndarray] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.removesuffix("Storage") in _DTYPES:
            return name.removesuffix("Storage")
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *arguments: _view(*arguments)
        if module == "torch._utils" and name == "_rebuild_parameter":
            return lambda tensor, *_: tensor
        return type("Opaque", (Opaque,), {})

    def persistent_load(self, identity: Any) -> np.ndarray:
        _, kind, key, _, count, *_ = identity
        if key not in self.storages:
            self.storages[key] = np.zeros(count, _DTYPES[kind])
        return self.storages[key]


def _fill(storage: np.ndarray, stream: IO[bytes]) -> None:
    content = stream.read(storage.nbytes)
    if len(content) != storage.nbytes:
        raise EOFError("it ends inside a tensor")
    storage[:] = np.frombuffer(content, storage.dtype)


def _from_archive(archive: zipfile.ZipFile) -> Any:
    index = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
    reader = _Reader(io.BytesIO(archive.read(index)))
    content = reader.load()
    for key, storage in reader.storages.items():
        with archive.open(f"{index.removesuffix('.pkl')}/{key}") as stream:
            _fill(storage, stream)
    return content


def _from_legacy(stream: IO[bytes]) -> Any:
    """Before PyTorch 1.6: a magic number, two headers, the object, its storages' keys, then their bytes."""
    if _Reader(stream).load() != _LEGACY_MAGIC:
        raise ValueError("it was not written by torch.save")
    for _ in range(2):
        _Reader(stream).load()
    reader = _Reader(stream)
    content = reader.load()
    for key in _Reader(stream).load():
        stream.read(8)
        _fill(reader.storages[key], stream)
    return content


def read(path: Path) -> Any:
    """The saved object, with arrays for tensors, and `Opaque` for all but plain containers and values."""
    with path.open("rb") as stream:
        try:
            is_archive = stream.read(2) == b"PK"
            stream.seek(0)
            return _from_archive(zipfile.ZipFile(stream)) if is_archive else _from_legacy(stream)
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise UserError(
                f"{path} cannot be read as a PyTorch checkpoint ({type(error).__name__}: {str(error)[:200]})."
            ) from error
