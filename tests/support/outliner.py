"""The spotter with a mask head, which marks whatever is not grey. It has ONNX graphs only."""

import json
import shutil

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import ImageDraw

from model.config import MASK_MAPS, MASK_SIDE
from model.files import sha256
from model.store.manifest import MANIFEST, MASK_FILES, ONNX_FILES
from tests.support.pictures import COLOURS, picture

_HEAD = """
head (float[B, R, 4] boxes, {maps}) => (float[B, R, {side}, {side}] masks) {{
    h_values = Cast<to = 1>({first})
    h_tint = Sub(h_values, h_grey)
    h_distances = Abs(h_tint)
    h_colour = MatMul(h_distances, h_sum)
    h_image = Transpose<perm = [0, 3, 1, 2]>(h_colour)
    h_shape = Shape(h_values)
    h_sides = Gather(h_shape, h_width_height)
    h_size = Cast<to = 1>(h_sides)
    h_flat = MatMul(boxes, h_centres)
    h_doubled = Reshape(h_flat, h_pairs)
    h_shares = Div(h_doubled, h_size)
    h_grid = Sub(h_shares, h_one)
    h_samples = GridSample(h_image, h_grid)
    h_rows = Transpose<perm = [0, 2, 1, 3]>(h_samples)
    masks = Reshape(h_rows, h_squares)
}}
"""
TRIANGLE = [(20, 10), (80, 10), (20, 70)]  # half of its box, of which it fills the top-left corner


def triangle(size=(128, 96), corners=TRIANGLE, **patches):
    """A red one on grey."""
    image = picture(size, **patches) if patches else picture().crop((0, 0, 1, 1)).resize(size)
    ImageDraw.Draw(image).polygon(corners, COLOURS["red"])
    return image


def red_pixels(image):
    return (np.asarray(image.convert("RGB")) == COLOURS["red"]).all(-1)


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def _head():
    maps = ", ".join(f"uint8[B, H, W, 3] {name}" for name in MASK_MAPS)
    graph = onnx.parser.parse_graph(_HEAD.format(maps=maps, first=next(iter(MASK_MAPS)), side=MASK_SIDE))
    x, y = np.meshgrid(*[(np.arange(MASK_SIDE) + 0.5) / MASK_SIDE] * 2)
    centres = np.stack([np.stack(pair, -1) for pair in ((1 - x, 0 * x), (0 * y, 1 - y), (x, 0 * x), (0 * y, y))])
    floats = {"grey": 128, "sum": [[1 / 384]] * 3, "centres": 2 * centres.reshape(4, -1), "one": 1}
    whole = {"width_height": [2, 1], "pairs": [0, 0, -1, 2], "squares": [0, 0, MASK_SIDE, MASK_SIDE]}
    for values, dtype in ((floats, np.float32), (whole, np.int64)):
        graph.initializer.extend(numpy_helper.from_array(np.array(v, dtype), f"h_{n}") for n, v in values.items())
    return graph


def build(spotter, folder):
    shutil.copytree(spotter, folder)
    detector = onnx.load(folder / ONNX_FILES["float32"])
    head = helper.make_model(_head(), opset_imports=detector.opset_import, ir_version=detector.ir_version)
    for name in MASK_MAPS:
        detector.graph.node.append(helper.make_node("Identity", ["images"], [name]))
        detector.graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, ["B", "H", "W", 3]))
    manifest = json.loads((folder / MANIFEST).read_text())
    manifest["config"]["masks"] = True
    for name, graph in ((ONNX_FILES["float32"], detector), (MASK_FILES["float32"], head)):
        onnx.save(graph, folder / name)
        manifest["files"][name] = sha256(folder / name)
    (folder / MANIFEST).write_text(json.dumps(manifest))
    return folder
