"""A frozen backbone's maps, computed once and kept on disk."""

import functools
import hashlib
import io
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zstandard

from model import runtime
from model.config import InputSpec, Shape
from model.files import write_atomically
from model.imaging import views
from model.imaging.images import DecodedImage
from model.network.maps import Specs
from training.inputs.examples import Example, open_picture

_SPARE_BYTES = 2 << 30  # left free for checkpoints and the export
_COMPRESSED = 0.6  # of a byte for each value of a trunk's map; most are zero
_VIEWS_IN_MEMORY = 32  # a mosaic shows views of the last few steps again


class CodedMap(NamedTuple):
    """A map in 8 bits: `codes * affine[0] + affine[1]`."""

    codes: np.ndarray  # uint8 [H, W, C]
    affine: np.ndarray  # float32 [2, C]

    @classmethod
    def of(cls, values: np.ndarray) -> "CodedMap":
        cells = values.reshape(-1, values.shape[-1])
        low = cells.min(0)
        step = (cells.max(0) - low).clip(1e-12) / 255
        codes = cells * (1 / step)
        codes += 0.5 - low / step
        return cls(codes.astype(np.uint8).reshape(values.shape), np.stack([step, low]))

    def values(self) -> np.ndarray:
        return np.asarray(self.codes * self.affine[0] + self.affine[1])


Extractor = Callable[[np.ndarray, Sequence[Shape]], Mapping[str, np.ndarray]]  # a batch and its sizes -> its maps


class FeatureCache:
    """Keyed by the backbone's `digests` and the image's content, so it is never stale and runs can share it."""

    def __init__(
        self, folder: Path, data: Path, spec: InputSpec, specs: Specs, digests: Mapping[str, str], extract: Extractor
    ) -> None:
        self._root, self._data, self._digests, self._extract = folder, data, digests, extract
        self._spec = spec.with_long_side(
            2 * spec.long_side
        )  # pictures are decoded with the detail that zooming in shows
        self.specs, self._read = specs, functools.lru_cache(_VIEWS_IN_MEMORY * len(specs))(_read)

    def missing(self, examples: Sequence[Example]) -> list[Example]:
        return [example for example in examples if not all(path.exists() for path in self._paths(example).values())]

    def bytes_for(self, examples: Sequence[Example]) -> int:
        per_pixel = sum((1 if s.branch else _COMPRESSED) * s.channels / s.stride**2 for s in self.specs.values())
        return round(per_pixel * sum(example.view.shape[0] * example.view.shape[1] for example in examples))

    def room(self) -> int:
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            write_atomically(self._root / "writable", b"", durable=False)
        except OSError:
            return 0
        return max(shutil.disk_usage(self._root).free - _SPARE_BYTES, 0)

    def fill(self, examples: Sequence[Example], advance: Callable[[], None]) -> None:
        def of_one_image(group: list[Example]) -> list[Example]:
            picture = None
            for example in group:
                if self.missing([example]):  # another worker may have got there first
                    picture = picture or open_picture(self._data, example.sample, self._spec)
                    self._compute(example, picture)
            return group

        groups = [list(group) for _, group in groupby(examples, lambda example: example.sample.digest)]
        pool = ThreadPoolExecutor(runtime.usable_cores())
        try:
            for group in pool.map(of_one_image, groups):
                for _ in group:
                    advance()
        finally:
            pool.shutdown(cancel_futures=True)

    def get(self, example: Example, names: Collection[str] | None = None) -> dict[str, CodedMap]:
        """Those maps, or all."""
        paths = self._paths(example)
        try:
            return {name: self._read(paths[name]) for name in names or paths}
        except (OSError, ValueError, EOFError, zstandard.ZstdError):  # cleaned away, or cut short by a power failure
            maps = self._compute(example, open_picture(self._data, example.sample, self._spec))
            return {name: maps[name] for name in names or paths}

    def _compute(self, example: Example, picture: DecodedImage) -> dict[str, CodedMap]:
        pixels = example.render(picture)
        found = self._extract(pixels[None], [example.size])
        maps = {name: CodedMap.of(found[name][0]) for name in self.specs}
        for name, path in self._paths(example).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            content = io.BytesIO()
            for part in maps[name]:
                np.save(content, part)
            write_atomically(path, zstandard.compress(content.getvalue(), 1), durable=False)
        return maps

    def _paths(self, example: Example) -> dict[str, Path]:
        sample, view = example.sample, example.view
        scale = views.decoding_scale(self._spec, sample.width, sample.height)
        crop = [float(c) for c in view.crop]
        identity = f"{sample.digest} {crop} {view.size} {view.shape} {example.flip} {scale} {example.turns}"
        key = hashlib.sha256(f"{identity} {self._spec.contrast}".encode()).hexdigest()
        return {name: self._root / self._digests[name] / key[:2] / f"{key[2:32]}.zst" for name in self.specs}


def _read(path: Path) -> CodedMap:
    content = io.BytesIO(zstandard.decompress(path.read_bytes()))
    return CodedMap(np.load(content), np.load(content))
