import numpy as np

from model.imaging.detections import Detections
from training.datasets.records import Sample


def sample(boxes, classes=None, kinds=None, size=(640, 480), name="a.jpg"):
    boxes = np.float32(boxes).reshape(-1, 4)
    zeros = [0] * len(boxes)
    return Sample(name, name, *size, boxes, np.int32(classes or zeros), np.uint8(kinds or zeros))


def found(boxes, scores, classes=None):
    return Detections(np.float32(boxes).reshape(-1, 4), np.float32(scores), np.int32(classes or [0] * len(scores)))


def grid(count, side, step, per_row):
    corners = np.stack([np.arange(count) % per_row, np.arange(count) // per_row], 1) * step
    return np.concatenate([corners, corners + side], 1)
