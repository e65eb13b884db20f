"""The RoI pools as Keras layers."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import keras
import tensorflow as tf

from model.ops import roi_align, roi_max_pool

Features: TypeAlias = tf.Tensor | Sequence[tf.Tensor]


class _RoIPool(keras.layers.Layer):
    def __init__(self, output_size: int = 7, spatial_scale: float | Sequence[float] = 1 / 16, **kwargs: Any) -> None:
        # Under mixed precision Keras would round the boxes to 16 bits.
        super().__init__(**{**kwargs, "autocast": False})
        self.output_size = output_size
        self.spatial_scale = tuple(spatial_scale) if isinstance(spatial_scale, Sequence) else spatial_scale

    def call(self, inputs: Any, boxes: tf.Tensor | None = None) -> tf.Tensor:
        features, boxes = _unpack(inputs, boxes)
        return self._pool(tf.nest.map_structure(lambda level: tf.cast(level, self.compute_dtype), features), boxes)

    def compute_output_spec(self, inputs: Any, boxes: Any = None) -> keras.KerasTensor:
        features, boxes = _unpack(inputs, boxes)
        channels = tf.nest.flatten(features)[0].shape[-1]
        return keras.KerasTensor((*boxes.shape[:2], self.output_size, self.output_size, channels), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "output_size": self.output_size, "spatial_scale": self.spatial_scale}

    def _pool(self, features: Features, boxes: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


def _unpack(inputs: Any, boxes: Any) -> tuple[Any, Any]:
    if boxes is not None:
        return inputs, boxes
    if not isinstance(inputs, list | tuple) or len(inputs) < 2:
        raise ValueError("A RoI pool needs boxes too: call layer([features, boxes]) or layer(features, boxes).")
    *maps, boxes = inputs
    return maps[0] if len(maps) == 1 else maps, boxes


@keras.saving.register_keras_serializable(package="rcnn_serve")
class RoIMaxPool(_RoIPool):
    """`model.ops.roi_max_pool` as a layer. Call it as `layer([features, boxes])` or `layer(features, boxes)`."""

    def _pool(self, features: Features, boxes: tf.Tensor) -> tf.Tensor:
        return roi_max_pool(features, boxes, self.output_size, self.spatial_scale)


@keras.saving.register_keras_serializable(package="rcnn_serve")
class RoIAlign(_RoIPool):
    """`model.ops.roi_align` as a layer. Call it as `layer([features, boxes])` or `layer(features, boxes)`."""

    def __init__(
        self,
        output_size: int = 7,
        spatial_scale: float | Sequence[float] = 1 / 16,
        sampling_ratio: int = 2,
        aligned: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(output_size, spatial_scale, **kwargs)
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "sampling_ratio": self.sampling_ratio, "aligned": self.aligned}

    def _pool(self, features: Features, boxes: tf.Tensor) -> tf.Tensor:
        return roi_align(features, boxes, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)
