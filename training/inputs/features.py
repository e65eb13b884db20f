"""A frozen trunk's maps, computed once and kept on disk."""

import hashlib
import io
import shutil
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import tensorflow as tf

from model.files import write_atomically
from model.imaging import rendering, views
from model.imaging.images import DecodedImage
from model.network.detector import Detector
from training.inputs.examples import Example, open_picture

_SPARE_BYTES = 2 << 30  # left free for checkpoints and the export


class FeatureCache:
    """Keyed by the trunk's weights and the image's content, so it is never stale and runs can share it."""

    def __init__(self, folder: Path, data: Path, frozen: Detector) -> None:
        digest = hashlib.sha256(b"features 1")
        for weight in frozen.trunk.weights:
            digest.update(weight.numpy().tobytes())
        self.folder, self._data = folder / digest.hexdigest()[:16], data
        self._config, self._channels = frozen.config, frozen.trunk.channels
        self._extract = tf.function(
            lambda images, sizes: [tf.saturate_cast(level, tf.float16) for level in frozen.extract(images, sizes)],
            autograph=False,
        )

    def missing(self, examples: Sequence[Example]) -> list[Example]:
        return [example for example in examples if not all(path.exists() for path in self._paths(example))]

    def bytes_for(self, examples: Sequence[Example]) -> int:
        per_pixel = sum(2 * c / s**2 for c, s in zip(self._channels, self._config.trunk_strides, strict=True))
        return round(per_pixel * sum(example.view.shape[0] * example.view.shape[1] for example in examples))

    def room(self) -> int:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self.folder / "writable", b"", durable=False)
        except OSError:
            return 0
        return max(shutil.disk_usage(self.folder).free - _SPARE_BYTES, 0)

    def fill(self, examples: Sequence[Example], advance: Callable[[], None]) -> None:
        for _, group in groupby(examples, lambda example: example.sample.digest):
            picture = None
            for example in group:
                if self.missing([example]):  # another worker may have got there first
                    picture = picture or open_picture(self._data, example.sample, self._config.input)
                    self._compute(example, picture)
                advance()

    def get(self, example: Example) -> list[np.ndarray]:
        """float16 [H, W, C] for each trunk stride."""
        try:
            return [np.load(path) for path in self._paths(example)]
        except (OSError, ValueError, EOFError):  # cleaned away, or cut short by a power failure
            return self._compute(example, open_picture(self._data, example.sample, self._config.input))

    def _compute(self, example: Example, picture: DecodedImage) -> list[np.ndarray]:
        pixels = rendering.render(picture, example.view, example.flip)
        maps = [level.numpy()[0] for level in self._extract(pixels[None], np.array([example.view.size], np.int32))]
        for path, level in zip(self._paths(example), maps, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            content = io.BytesIO()
            np.save(content, level)
            write_atomically(path, content.getvalue(), durable=False)
        return maps

    def _paths(self, example: Example) -> list[Path]:
        sample, view = example.sample, example.view
        scale = views.decoding_scale(self._config.input, sample.width, sample.height)
        identity = f"{sample.digest} {[float(c) for c in view.crop]} {view.size} {view.shape} {example.flip} {scale}"
        key = hashlib.sha256(identity.encode()).hexdigest()
        return [self.folder / key[:2] / f"{key[2:32]}-{stride}.npy" for stride in self._config.trunk_strides]
