"""A ResNet's first convolution in int8."""

import numpy as np
import onnx.parser
import pytest

from model.export import int8, kernels
from model.export.calibration import Statistics

_STEM = """
<ir_version: 9, opset_import: ["" : 18]>
stem (float[1, 3, H, W] images) => (float[1, 8, h, w] out) {
    kernel = Transpose<perm = [3, 2, 0, 1]>("trunk.conv1.kernel")
    out = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(images, kernel, bias)
}
"""


@pytest.mark.parametrize("brightness", [-2.0, 0.0, 2.5])
def test_it_equals_float32_also_on_photos_brighter_or_darker_than_the_calibrations(brightness):
    random, graph = np.random.default_rng(0), onnx.parser.parse_model(_STEM)
    state = {"trunk.conv1.kernel": random.normal(0, 0.1, (7, 7, 3, 8)).astype(np.float32), "bias": np.zeros(8, "f4")}
    for name, value in state.items():
        graph.graph.initializer.add(name=name, data_type=onnx.TensorProto.FLOAT, dims=value.shape)
    feed = {"images": (brightness + random.uniform(-0.1, 0.1, (1, 3, 32, 64))).astype(np.float32)}
    (exact,) = kernels.session(graph, state).run(None, feed)
    calibration = {
        "trunk.conv1.kernel/in": Statistics(-0.5, 0.5, np.zeros(3)),
        "trunk.conv1.kernel/out": Statistics(exact.min(), exact.max(), np.zeros(8)),
    }
    (rounded,) = kernels.session(int8.quantize(graph, state, calibration), state).run(None, feed)
    assert np.abs(rounded - exact).mean() < 0.02 < np.abs(exact).mean() / 2
