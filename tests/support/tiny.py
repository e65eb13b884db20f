"""A small detector, and `python -m tests.support.tiny`: `training.run` with that as its default preset."""

import os
import runpy
import signal
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from model import presets, runtime
from model.config import DetectorConfig, HeadConfig, InputSpec, RpnConfig

CONFIG = DetectorConfig(
    trunk="resnet18",
    neck_channels=16,
    input=InputSpec(96, 128),
    rpn=RpnConfig(anchor_sizes=((24, 48),), candidates=100, proposals=20),
    head=HeadConfig(pool_size=3, widths=(64,), candidates=60, detections=20),
)
# The default model's shape, without its encoder.
CASCADE = replace(
    CONFIG,
    neck="context",
    stride=8,
    rpn=replace(CONFIG.rpn, anchor_sizes=((12, 24), (48, 96))),
    head=replace(CONFIG.head, samples=1, vote=True, context=16, class_agnostic=True, passes=2, iou_power=1),
)


def torch_layout(shapes, seed=0):
    """Random tensors for a trunk with these weight shapes, named and ordered as in timm's files."""
    random, tensors = np.random.default_rng(seed), {}
    for name, shape in shapes.items():
        if not (name.startswith("trunk.") and name.endswith(".kernel")):
            continue
        layer, outputs = name.removeprefix("trunk.").removesuffix(".kernel"), shape[3]
        kernel = random.standard_normal((outputs, shape[2], *shape[:2]), np.float32) * (2 / np.prod(shape[:3])) ** 0.5
        if layer.startswith("features"):
            tensors |= {f"{layer}.weight": kernel, f"{layer}.bias": np.zeros(outputs)}
            continue
        conv, norm = (f"{layer}.0", f"{layer}.1") if "downsample" in layer else (layer, layer.replace("conv", "bn"))
        tensors[f"{conv}.weight"] = kernel
        statistics = {"weight": 0.7, "bias": 0.02, "running_mean": 0.01, "running_var": 1.1}
        tensors |= {f"{norm}.{part}": np.full(outputs, value) for part, value in statistics.items()}
    return {name: value.astype(np.float32) for name, value in tensors.items()}


def write_trunk(path):
    from model.network.detector import Detector

    safetensors.numpy.save_file(torch_layout(Detector(CONFIG, 1).weight_shapes()), path)
    return path


def _die_inside_checkpoint(number):
    """kill -9 when that checkpoint is half written."""
    write, count = Path.write_bytes, [0]

    def write_bytes(path, content):
        count[0] += b'"progress"' in content[:100_000]
        if count[0] == number:
            write(path, content[: len(content) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
        return write(path, content)

    Path.write_bytes = write_bytes


if __name__ == "__main__":
    runtime.prepare()
    if not os.environ.get("FULL_SIZE"):
        presets.PRESETS["default"] = presets.Preset(CONFIG, None)
    if devices := int(os.environ.get("LOGICAL_CPUS", "0")):
        import tensorflow as tf

        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * devices)
    if checkpoint := int(os.environ.get("DIE_INSIDE_CHECKPOINT", "0")):
        _die_inside_checkpoint(checkpoint)
    sys.argv[0] = "training.run"
    runpy.run_module("training.run", run_name="__main__")
