"""DINOv2-small (Oquab et al. 2023): a vision transformer whose features carry to pictures unlike COCO's."""

import numpy as np
import tensorflow as tf

from model.config import DetectorConfig
from model.network.blocks import Block, Dense, LayerNorm
from model.network.maps import Branch, Maps, MapSpec, Source, Specs
from model.ops.attention import attend, gelu
from model.ops.shapes import Size, dims
from model.presets import HubFile
from model.pretrained import TorchState, fetch, read_safetensors

WEIGHTS = HubFile(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
WIDTH, PATCH, STRIDE = 384, 14, 16
_HEADS, _HIDDEN, _LEARNT_GRID, _EPSILON = 6, 1536, 37, 1e-6


class _Layer(Block):
    """The published scales of the queries and of each branch are part of the kernels here."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.query, self.key, self.value, self.out = (
            Dense(f"{name}.{part}", WIDTH, WIDTH) for part in ("query", "key", "value", "out")
        )
        self.expand, self.shrink = Dense(f"{name}.fc1", WIDTH, _HIDDEN), Dense(f"{name}.fc2", _HIDDEN, WIDTH)
        self.norms = [LayerNorm(f"{name}.norm{n}", WIDTH, _EPSILON) for n in (1, 2)]

    def call(self, x: tf.Tensor, by_head: tf.Tensor) -> tf.Tensor:
        """x [B * tokens, C]. `by_head` is the shape [B, tokens, heads, C / heads]."""
        normed = self.norms[0](x)
        queries, keys, values = (tf.reshape(part(normed), by_head) for part in (self.query, self.key, self.value))
        x += tf.cast(self.out(tf.reshape(attend(queries, keys, values), [-1, WIDTH])), tf.float32)
        return x + tf.cast(self.shrink(gelu(self.expand(self.norms[1](x)))), tf.float32)


class Dinov2(Source):
    """Its map is the chosen layers' patch tokens side by side, at stride 16. It never trains."""

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__(config)
        assert config.dinov2 is not None
        self.config = config.dinov2
        self.patches = Dense("dinov2.patches", 3 * PATCH**2, WIDTH)
        self.positions = self._weight("positions.kernel", (_LEARNT_GRID, _LEARNT_GRID * WIDTH), "zeros")
        self.first_token = self._weight("first_token", (WIDTH,), "zeros")  # the class token, with its position
        self.stack = [_Layer(f"dinov2.layer{n}") for n in range(max(self.config.layers))]
        self.norm = LayerNorm("dinov2.norm", WIDTH, _EPSILON)
        self.trainable = False

    @staticmethod
    def specs(config: DetectorConfig) -> Specs:
        if (own := config.dinov2) is None:
            return {}
        return {"dinov2": MapSpec(len(own.layers) * WIDTH, STRIDE, repr(own), Branch("dinov2", hidden=False))}

    def call(self, pixels: tf.Tensor, image_sizes: tf.Tensor, earlier: Maps) -> Maps:
        _, height, width, _ = dims(pixels)
        rows, columns = ((side + self.config.patch // 2) // self.config.patch for side in (height, width))
        tokens = self.tokens(tf.image.resize(pixels, [rows * PATCH, columns * PATCH]), rows=rows, columns=columns)
        return {"dinov2": tf.image.resize(tokens, [height // STRIDE, width // STRIDE])}

    def tokens(self, pixels: tf.Tensor, rows: Size, columns: Size) -> tf.Tensor:
        """[B, rows * 14, columns * 14, 3] -> [B, rows, columns, C]."""
        batch = dims(pixels)[0]
        patches = tf.transpose(tf.reshape(pixels, [batch * rows, PATCH, columns, 3 * PATCH]), [0, 2, 1, 3])
        x = tf.cast(self.patches(tf.reshape(patches, [-1, 3 * PATCH**2])), tf.float32)
        across = tf.reshape(tf.matmul(_bicubic(rows), self.positions), [rows, _LEARNT_GRID, WIDTH])
        x = tf.reshape(x, [batch, rows * columns, WIDTH]) + tf.reshape(
            tf.matmul(_bicubic(columns), across), [-1, WIDTH]
        )
        x = tf.reshape(tf.concat([tf.zeros([batch, 1, WIDTH]) + self.first_token, x], 1), [-1, WIDTH])
        by_head, taps = tf.stack([batch, rows * columns + 1, _HEADS, WIDTH // _HEADS]), []
        for number, layer in enumerate(self.stack, 1):
            x = layer(x, by_head)
            if number in self.config.layers:
                taps.append(self.norm(x))
        joined = tf.reshape(tf.concat(taps, 1), [batch, rows * columns + 1, len(taps) * WIDTH])
        return tf.reshape(joined[:, 1:], [batch, rows, columns, len(taps) * WIDTH])

    def pretrained(self) -> dict[str, np.ndarray]:
        shapes = {weight.name: tuple(weight.shape) for weight in self.weights}
        state = TorchState(read_safetensors(fetch(WEIGHTS)), shapes, epsilon=0)
        ours, theirs = state.converted, state.unused
        state.dense("dinov2.patches", "embeddings.patch_embeddings.projection", pooled=PATCH)
        state.layer_norm("dinov2.norm", "layernorm")
        positions = theirs["embeddings.position_embeddings"][0]
        ours["dinov2.positions.kernel"] = positions[1:].reshape(shapes["dinov2.positions.kernel"])
        ours["dinov2.first_token"] = theirs["embeddings.cls_token"][0, 0] + positions[0]
        for layer in range(len(self.stack)):
            source = f"encoder.layer.{layer}"
            denses = {
                "query": ("attention.attention.query", np.float32(64**-0.5)),
                "key": ("attention.attention.key", 1),
                "value": ("attention.attention.value", 1),
                "out": ("attention.output.dense", theirs[f"{source}.layer_scale1.lambda1"]),
                "fc1": ("mlp.fc1", 1),
                "fc2": ("mlp.fc2", theirs[f"{source}.layer_scale2.lambda1"]),
            }
            for name, (their_name, scale) in denses.items():
                state.dense(f"dinov2.layer{layer}.{name}", f"{source}.{their_name}")
                for part in ("kernel", "bias"):
                    ours[f"dinov2.layer{layer}.{name}.{part}"] *= scale
            for norm in ("norm1", "norm2"):
                state.layer_norm(f"dinov2.layer{layer}.{norm}", f"{source}.{norm}")
        return ours


def _bicubic(count: Size) -> tf.Tensor:
    """The matrix [count, 37] that resamples the learnt positions as PyTorch does. TensorFlow's own kernel differs."""
    place = (tf.cast(tf.range(count), tf.float32) + 0.5) * (_LEARNT_GRID / tf.cast(count, tf.float32)) - 0.5
    sources = range(-2, _LEARNT_GRID + 2)  # those past an edge repeat it
    gap = tf.abs(place[:, None] - tf.constant(list(sources), tf.float32))
    near, far = (1.25 * gap - 2.25) * gap * gap + 1, ((-0.75 * gap + 3.75) * gap - 6) * gap + 3
    weights = tf.where(gap < 1, near, tf.where(gap < 2, far, 0.0))
    return tf.matmul(weights, tf.one_hot([min(max(n, 0), _LEARNT_GRID - 1) for n in sources], _LEARNT_GRID))
