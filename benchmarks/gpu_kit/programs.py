"""What the kit holds: each program's function, inputs and seeded weights, and what TensorFlow makes of them."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from benchmarks.gpu_kit.run import Spec, draw
from model.config import Shape
from model.network.backbone import map_specs
from model.network.detector import Detector, Heads
from model.ops import roi_align, roi_max_pool
from model.ops.nms import survivors
from model.presets import DEFAULT, PRESETS
from training.engine.step import Execution, TrainingStep
from training.engine.weights import Weights
from training.inputs.pipeline import Batch, SoftLabels, Truth
from training.methods.transfer import RECIPE
from training.methods.transfer.losses import quality_losses

_CLASSES = 80
# Deep layers of random weights keep a steady size with these, and scores spread.
_GAINS = {"conv3": 0.3, "objectness": 0.5, "regression": 0.05}


@dataclass
class Program:
    name: str
    function: Callable[..., Sequence[tf.Tensor]]
    inputs: list[Spec]
    tolerance: float
    short: bool = True  # light enough for a CPU
    peer: Spec | None = None
    variables: dict[int, Spec] = field(default_factory=dict)  # by the id of each one's handle
    checked: Sequence[int] | None = None  # of its results; None for all
    expected: Sequence[np.ndarray] | None = None  # None: what the function gives, under XLA on this CPU


def _noise(*shape: int, scale: float = 1, offset: float = 0, dtype: str = "float32") -> Spec:
    return {"shape": shape, "dtype": dtype, "scale": scale, "offset": offset}


def _given(values: Any, dtype: str) -> Spec:
    return {"values": np.asarray(values).tolist(), "dtype": dtype}


def _boxes(count: int, height: int, width: int) -> np.ndarray:
    random = np.random.default_rng(count)
    centres, sides = random.uniform(0, [width, height], (count, 2)), random.uniform(32, 0.75 * width, (count, 2))
    return np.asarray(
        np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, [width - 1, height - 1] * 2).round(2)
    )


def _seed(variables: dict[str, tf.Variable]) -> dict[int, Spec]:
    specs = {}
    for name, variable in variables.items():
        *_, layer, part = ["", *name.split(".")]
        scale = _GAINS.get(layer, 1) * (1.5 / math.prod(variable.shape[:-1])) ** 0.5 if part == "kernel" else 0
        spec = _noise(*variable.shape, scale=scale, offset=part in ("gain", "scale")) | {
            "seed": zlib.crc32(name.encode())
        }
        variable.assign(draw(spec, spec["seed"]))
        specs[id(variable.handle)] = spec
    return specs


def ops() -> Iterator[Program]:
    inputs = [_noise(1, 38, 50, 512), _given(_boxes(300, 608, 800)[None], "float32")]
    for name, pool, peer in (("max pool", roi_max_pool, "roi_pool"), ("align", roi_align, "roi_align")):

        def gradient(features: tf.Tensor, boxes: tf.Tensor, upstream: tf.Tensor, pool: Any = pool) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(features)
                pooled = pool(features, boxes)
            return [pooled, tape.gradient(pooled, features, upstream)]

        yield Program(f"RoI {name}", lambda *a, pool=pool: [pool(*a)], inputs, 1e-4, peer={"name": peer})
        with_upstream = [*inputs, _noise(1, 300, 7, 7, 512)]
        yield Program(f"RoI {name} and its gradient", gradient, with_upstream, 1e-4, peer={"name": peer})
    ranked = [_given(np.arange(3000, 0, -1)[None], "float32"), _given(_boxes(3000, 608, 800)[None], "float32")]
    yield Program("NMS, 3,000 boxes", lambda s, boxes: [survivors(boxes, s > 0, 0.7)], ranked, 0, peer={"name": "nms"})


def inference(preset: str, size: Shape) -> Iterator[Program]:
    """Rounding reorders the boxes of random weights, so the scores are checked: against float32's, without XLA."""

    def feed(count: int) -> list[Spec]:
        pixels = _noise(count, *size, 3, scale=70, offset=128, dtype="uint8") | {"alike": True}
        return [pixels, _given([size] * count, "int32")]

    scores = None
    for precision, tolerance in (("float32", 0.02), ("float16", 0.05)):  # a GPU multiplies float32 in 19 bits
        keras.config.set_dtype_policy("mixed_float16" if precision == "float16" else "float32")
        detector = Detector(PRESETS[preset].config, _CLASSES)
        keras.config.set_dtype_policy("float32")
        variables = _seed(detector.variables_by_name())
        detector.fold()

        def detect(*inputs: tf.Tensor, detector: Detector = detector) -> list[tf.Tensor]:
            found = detector(*inputs)
            return [found["scores"][:, :10], *found.values()]

        if scores is None:
            scores = detect(*(tf.constant(draw(spec, n)) for n, spec in enumerate(feed(1))))[0].numpy()
        for count in (1, 8):
            name, short = (
                f"{preset}, batch {count}, {precision}",
                (preset, count, precision) == ("default", 1, "float32"),
            )
            peer = None if preset == "default" else {"name": preset, "half": precision == "float16"}
            yield Program(name, detect, feed(count), tolerance, short, peer, variables, [0], [scores.repeat(count, 0)])


def training_step() -> Program:
    """Of a default run, from cached maps to the update."""
    weights, size = Weights(Heads(DEFAULT, _CLASSES, ()).state()), RECIPE.batch_size
    execution = Execution(tf.distribute.get_strategy(), cached=True, on_gpu=True)
    step = TrainingStep(DEFAULT, _CLASSES, weights, quality_losses, RECIPE, 0, execution)
    slots = {f"{name}.slot": variable for name, variable in step.optimizer.variables().items()}
    variables = _seed(slots) | _seed(step.heads.variables_by_name())
    inputs = [_given(np.zeros((size, 12, 16)), "int32")]
    for channels, stride, *_ in map_specs(DEFAULT).values():
        inputs.append(_noise(size, 384 // stride, 512 // stride, channels, scale=70, offset=128, dtype="uint8"))
        inputs.append(_noise(size, 1, 2, channels, scale=0.002, offset=0.005))
    inputs += [_given([[384, 512]] * size, "int32"), _given(_boxes(8 * size, 384, 512).reshape(size, 8, 4), "float32")]
    inputs += [
        _given([range(1, 9)] * size, "int32"),
        _given([1 / size] * size, "float32"),
        _given(range(size), "int32"),
        _given([np.eye(8, _CLASSES)] * size, "float32"),
        _given(np.ones((size, 8)), "float32"),
        _given([np.eye(_CLASSES + 1)[0]] * size, "float32"),
    ]

    def train(*tensors: tf.Tensor) -> list[tf.Tensor]:
        *maps, sizes, boxes, labels, shares, rows, classes, trust, background = tensors
        batch = Batch(tuple(maps), sizes, Truth(boxes, labels, SoftLabels(classes, trust, background)), shares, rows)
        losses, norm = step.graph(batch, tf.constant(1, tf.int64), tf.constant(1e-3))
        return [tf.stack(list(losses.values())), norm]

    return Program(f"A training step of default, batch {size}", train, inputs, 0.05, variables=variables)
