"""What TensorBoard is given."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from model.imaging import drawing, rendering, views
from model.imaging.detections import Detections
from training.evaluation.scores import Scores
from training.evaluation.validation import Validator
from training.inputs.examples import open_picture
from training.reporting.metrics_file import losses

_TAGS = {"loss": "loss/total", "map50": "val/map50", "map": "val/map"}
_SAMPLES = 4


class Board:
    def __init__(self, folder: Path, first_step: int, extras: Collection[str]) -> None:
        self._writer, self._extras = tf.summary.create_file_writer(str(folder)), extras
        # This event has TensorBoard discard what an interrupted run logged after its last checkpoint.
        restart = tf.compat.v1.Event(step=first_step + 1)
        restart.session_log.status = restart.session_log.START
        with self._writer.as_default():
            tf.raw_ops.ImportEvent(writer=self._writer._resource, event=restart.SerializeToString())

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        tags = _TAGS | {name: f"loss/{name}" for name in losses([values])}
        with self._writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(tags.get(name, f"train/{name}"), value)

    def evaluation(self, step: int, scores: Scores, results: Sequence[Detections], validator: Validator) -> None:
        classes, spec = list(scores.classes), validator.detector.config.input
        with self._writer.as_default(step):
            for name, score in scores.classes.items():
                if score.ap50 is not None:
                    tf.summary.scalar(f"val_ap50/{name}", score.ap50)
            for index, (sample, found) in enumerate(zip(validator.samples[:_SAMPLES], results, strict=False)):
                marks = drawing.marks(found.select(found.scores >= scores.threshold), classes)
                drawn = drawing.draw(open_picture(validator.dataset.root, sample, spec), marks, longest_side=512)
                tf.summary.image(f"predictions/{index}", np.asarray(drawn)[None])

    def weights(self, step: int, trained: Mapping[str, np.ndarray], validator: Validator) -> None:
        """The summaries that --summaries asks for."""
        detector = validator.detector
        with self._writer.as_default(step):
            if "weights" in self._extras:
                for name, value in trained.items():
                    tf.summary.histogram(f"weights/{name}", value)
            if "filters" in self._extras:
                kernels = {w.name: w.numpy() for w in detector.backbone.trunk.weights[:1]} | dict(trained)
                for name, kernel in kernels.items():
                    if kernel.ndim == 4 and kernel.shape[0] > 1:
                        tf.summary.image(f"filters/{name}", _sheet(kernel[:, :, :3].transpose(3, 0, 1, 2)))
            if "activations" in self._extras:
                sample, spec = validator.samples[0], detector.config.input
                view = views.plan(spec, sample.width, sample.height)[0]
                pixels = rendering.render(open_picture(validator.dataset.root, sample, spec), view)[None]
                maps = detector.backbone(tf.constant(pixels), tf.constant([view.size]))
                maps |= {f"neck{index}": level for index, level in enumerate(detector.heads.neck(maps).levels)}
                for name, level in maps.items():
                    tf.summary.histogram(f"activations/{name}", level)
                    tf.summary.image(f"activation_maps/{name}", _sheet(level.numpy().transpose(3, 1, 2, 0)))

    def flush(self) -> None:
        self._writer.flush()


def _sheet(tiles: np.ndarray) -> np.ndarray:
    """The first 64 of tiles [N, H, W, C] on one picture, each stretched to the range 0 to 1."""
    tiles = tiles[:64] - tiles[:64].min((1, 2, 3), keepdims=True)
    tiles = tiles / tiles.max((1, 2, 3), keepdims=True).clip(1e-12)
    tiles = np.pad(tiles, [(0, 64 - len(tiles)), (0, 1), (0, 1), (0, 0)])
    _, height, width, channels = tiles.shape
    return tiles.reshape(8, 8, height, width, channels).swapaxes(1, 2).reshape(1, 8 * height, 8 * width, channels)
