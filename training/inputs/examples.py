"""What the network is shown: a view of a sample, perhaps mirrored and turned, and the boxes in it."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from model.config import InputSpec, Shape, round_up
from model.errors import UserError
from model.imaging import images, rendering, views
from model.imaging.views import View
from training.datasets.records import Kind, Sample

PADDING, IGNORED = 0, -1  # labels of boxes that are no objects; classes count from 1

_WHOLE_ENOUGH = 0.95  # of a box's area, for it to be a target in a tile
_LEAST_SIDE = 6  # network pixels: an object that shrinks under this is no target
_EMPTY_TILES = 0.25  # for each tile that holds an object


@dataclass(slots=True)
class SoftSample(Sample):
    """A sample whose labels are in part a model's opinions."""

    shares: np.ndarray  # float32 [G, K]: each box's distribution over the classes
    trust: np.ndarray  # float32 [G], in each box's edges: up to 1
    unlabelled: np.ndarray  # float32 [K]: how far an object of each class may lie in it without a box, up to 1


class ViewLabels(NamedTuple):
    """Of one view."""

    boxes: np.ndarray  # [G, 4], in the network's pixels
    classes: np.ndarray  # [G], from 1, or IGNORED
    shares: np.ndarray  # [G, K], and the other two, as in `SoftSample`
    trust: np.ndarray
    unlabelled: np.ndarray

    def select(self, which: np.ndarray) -> "ViewLabels":
        return ViewLabels(
            self.boxes[which], self.classes[which], self.shares[which], self.trust[which], self.unlabelled
        )


@dataclass(frozen=True, slots=True)
class Example:
    sample: Sample
    view: View
    flip: bool = False
    least_visible: float = _WHOLE_ENOUGH
    least_side: float = 0  # in the picture's pixels: smaller objects are left to the tiles
    turns: int = 0  # quarter turns to the left, after the mirror

    @property
    def size(self) -> Shape:
        return self.view.size[::-1] if self.turns % 2 else self.view.size

    @property
    def shape(self) -> Shape:
        return self.view.shape[::-1] if self.turns % 2 else self.view.shape

    def render(self, picture: images.DecodedImage) -> np.ndarray:
        """The network's input: uint8 [H, W, 3]."""
        padded, (height, width) = np.zeros((*self.shape, 3), np.uint8), self.view.size
        padded[: self.size[0], : self.size[1]] = self.oriented(rendering.render(picture, self.view)[:height, :width])
        return padded

    def oriented(self, grid: np.ndarray) -> np.ndarray:
        """Something upright [H, W, ...], as this example shows it."""
        return np.rot90(grid[:, ::-1] if self.flip else grid, self.turns)

    def to_network(self, boxes: np.ndarray) -> np.ndarray:
        boxes = self.view.to_network(boxes)
        return _turned(_mirrored(boxes, self.view.size) if self.flip else boxes, self.view.size, self.turns)

    def to_picture(self, boxes: np.ndarray) -> np.ndarray:
        boxes = _turned(boxes, self.size, -self.turns % 4)
        return self.view.to_picture(_mirrored(boxes, self.view.size) if self.flip else boxes)

    def targets(self) -> tuple[np.ndarray, np.ndarray]:
        """Boxes [G, 4] in the network's pixels, and labels [G]. A box that the view cuts is IGNORED."""
        boxes, labels, shown = self._placed()
        return boxes[shown], labels[shown]

    def labels(self, classes: int) -> ViewLabels:
        sample, (boxes, labels, shown) = self.sample, self._placed()
        if isinstance(sample, SoftSample):
            return ViewLabels(boxes, labels, sample.shares, sample.trust, sample.unlabelled).select(shown)
        certain = sample.classes[:, None] == np.arange(classes)
        return ViewLabels(boxes, labels, certain, np.ones(len(boxes)), np.zeros(classes)).select(shown)

    def _placed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All the sample's boxes and labels, and which of them the view shows."""
        sample, (height, width) = self.sample, self.size
        boxes = self.to_network(sample.boxes)
        inside = boxes.clip(0, np.array([width, height, width, height], np.float32))
        visible = (inside[:, 2:] - inside[:, :2]).prod(1) / (boxes[:, 2:] - boxes[:, :2]).prod(1).clip(1e-12)
        large = (sample.boxes[:, 2:] - sample.boxes[:, :2]).max(1, initial=0) >= self.least_side
        labels = np.where(
            (sample.kinds == Kind.OBJECT) & (visible >= self.least_visible) & large, sample.classes + 1, IGNORED
        )
        return inside, labels.astype(np.int32), visible > 0

    def jittered(self, random: np.random.Generator) -> "Example":
        """Zoomed by up to a third either way, within the same padded shape."""
        zoom = float(np.exp(random.uniform(np.log(3 / 4), np.log(4 / 3))))
        return self._showing(self._shrunk(zoom) if zoom <= 1 else self._cropped(zoom, random.random(2)))

    def zoomed(self, zoom: float, random: np.random.Generator) -> "Example":
        """For a canvas, which takes any shape. Zooming in goes towards one of the objects."""
        if zoom <= 1:
            view = self._shrunk(zoom)
            smaller = self._showing(replace(view, shape=(round_up(view.size[0]), round_up(view.size[1]))))
            return replace(smaller, least_side=max(self.least_side, _LEAST_SIDE / view.zoom[0]))
        boxes, labels = replace(self, flip=False, turns=0).targets()
        place, centres = random.random(2), (boxes[:, :2] + boxes[:, 2:])[labels > 0] / 2 / self.view.size[::-1]
        if len(centres):
            place = ((random.choice(centres) - (0.4 + 0.2 * place) / zoom) / (1 - 1 / zoom)).clip(0, 1)
        return self._showing(self._cropped(zoom, place))

    def _shrunk(self, zoom: float) -> View:
        height, width = self.view.size
        return replace(self.view, size=(max(1, round(height * zoom)), max(1, round(width * zoom))))

    def _cropped(self, zoom: float, place: np.ndarray) -> View:
        """`place` is from (0, 0) at the top left to (1, 1)."""
        xmin, ymin, xmax, ymax = self.view.crop
        spare = np.array([xmax - xmin, ymax - ymin]) * (1 - 1 / zoom)
        left, top = spare * place
        return replace(self.view, crop=(xmin + left, ymin + top, xmax - spare[0] + left, ymax - spare[1] + top))

    def _showing(self, view: View) -> "Example":
        xmin, ymin, xmax, ymax = self.view.crop
        is_tile = xmax - xmin < self.sample.width - 1 or ymax - ymin < self.sample.height - 1
        return replace(self, view=view, least_visible=_WHOLE_ENOUGH if is_tile else 0.5)


def _mirrored(boxes: np.ndarray, size: Shape) -> np.ndarray:
    return np.asarray(boxes[..., [2, 1, 0, 3]] * [-1, 1, -1, 1] + [size[1], 0, size[1], 0], np.float32)


def _turned(boxes: np.ndarray, size: Shape, turns: int) -> np.ndarray:
    """A quarter turn to the left is a mirror, and then a swap of the axes."""
    return _turned(_mirrored(boxes, size)[..., [1, 0, 3, 2]], size[::-1], turns - 1) if turns else boxes


def all_views(sample: Sample, spec: InputSpec) -> list[Example]:
    whole, *tiles = views.plan(spec, sample.width, sample.height)
    least_side = views.smallest_in_whole_view(spec) if tiles else 0
    return [Example(sample, whole, least_side=least_side), *(Example(sample, tile) for tile in tiles)]


def training_examples(samples: Sequence[Sample], spec: InputSpec) -> list[Example]:
    """Every whole view, every tile that holds an object, and a fixed share of the empty tiles."""
    examples = [(index > 0, example) for sample in samples for index, example in enumerate(all_views(sample, spec))]
    empty = {id(e): e for is_tile, e in examples if is_tile and not (e.targets()[1] > 0).any()}
    full_tiles = sum(is_tile for is_tile, _ in examples) - len(empty)
    shuffled = sorted(empty.values(), key=lambda e: zlib.crc32(f"{e.sample.digest}{e.view.crop}".encode()))
    dropped = {id(example) for example in shuffled[round(_EMPTY_TILES * full_tiles) :]}
    return [example for _, example in examples if id(example) not in dropped]


def calibration_feeds(
    root: Path, samples: Sequence[Sample], spec: InputSpec, count: int = 8
) -> list[tuple[np.ndarray, list[Shape]]]:
    """Network inputs that stand for the data: views of the images whose digests come first."""
    feeds = []
    chosen = sorted(samples, key=lambda sample: sample.digest)[:count]
    for turn, sample in enumerate(chosen):
        whole, *tiles = all_views(sample, spec)
        busiest = max(tiles, key=lambda tile: len(tile.targets()[1]), default=whole)
        view = (busiest if turn % 4 != 3 else whole).view
        feeds.append((rendering.render(open_picture(root, sample, spec), view)[None], [view.size]))
    return feeds


def open_picture(root: Path, sample: Sample, spec: InputSpec) -> images.DecodedImage:
    try:
        return views.decode_for(spec, (root / sample.name).read_bytes())
    except (images.ImageError, OSError) as error:
        raise UserError(
            f"{root / sample.name} could be read when the data was checked, but not now: {error}"
        ) from error
