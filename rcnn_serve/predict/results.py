"""From a feed to its results: what the command and `Predictor.stream` share."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from model.imaging.images import ImageError
from model.imaging.inputs import Input
from model.inference.backend import DEFAULT_BATCH
from model.inference.filtering import Filter
from model.inference.loading import Loaded
from model.inference.prediction import Prediction
from model.inference.streaming import predict_all
from model.store.manifest import Description
from rcnn_serve.predict.sources import Feed
from rcnn_serve.video.frame import DeferredPicture, Frame, Moment
from rcnn_serve.video.regions import LinesAndZones
from rcnn_serve.video.stills import StillFrames

_MOST_STILLS = 8  # that wait behind the frames which the model is working on


class _Detected(NamedTuple):
    input: Input
    result: Prediction | ImageError
    is_new: bool  # or else its boxes are those of the frame before


def results(
    loaded: Loaded, model: Description, feed: Feed, wanted: Filter, regions: LinesAndZones | None
) -> Iterator[tuple[Input, Prediction | ImageError]]:
    """With `regions`, even empty ones, objects are tracked. A camera's own lines and zones take their place."""
    if regions is None:
        return ((each, result) for each, result, _ in _Detector(loaded, model, wanted, feed).run())
    from rcnn_serve.video.following import needed

    return _followed(_Detector(loaded, model, needed(model, wanted), feed).run(), model, feed, wanted, regions)


def _followed(
    detected: Iterable[_Detected], model: Description, feed: Feed, wanted: Filter, regions: LinesAndZones
) -> Iterator[tuple[Input, Prediction | ImageError]]:
    from rcnn_serve.video.following import Follower

    followers: dict[str, Follower] = {}  # by video or camera
    for each, result, is_new in detected:
        if isinstance(result, ImageError) or not isinstance(each, Moment):
            yield each, result
            continue
        if (follower := followers.pop(each.sequence, None)) is None:
            own = feed.regions.get(each.sequence, regions)
            size = feed.first_size(each.sequence) or (result.width, result.height)
            own.check_within(each.name, *size)
            follower = Follower(model, wanted, own, size, feed.note)
        if not each.is_last:
            followers[each.sequence] = follower
        try:
            followed: Prediction | ImageError = follower.follow(each, result, is_new)
        except ImageError as error:  # it reads an image's file again
            followed = ImageError(f"{each.title} {error}")
        yield each, followed


def _placed(each: Input, result: Prediction | ImageError) -> Prediction | ImageError:
    """As the result of that frame, with arrays of its own."""
    if isinstance(result, ImageError) or not isinstance(each, Moment):
        return result
    clock = each.clock if isinstance(each, Frame) else None
    return replace(result[:], name=each.name, _input=each, frame=each.number, time=each.time, clock=clock)


class _Detector:
    """Runs the model on what is new in a feed. A frame that has not changed gets the boxes of the one before it."""

    def __init__(self, loaded: Loaded, model: Description, wanted: Filter, feed: Feed) -> None:
        self._loaded, self._model, self._wanted, self._feed = loaded, model, wanted, feed
        self._stills: dict[str, StillFrames] = {}  # both by video or camera
        self._latest: dict[str, Prediction | ImageError] = {}

    def run(self) -> Iterator[_Detected]:
        for burst in self._feed.bursts(DEFAULT_BATCH["gpu"] if self._loaded.gpu else 2 * DEFAULT_BATCH["cpu"]):
            inputs, is_single = iter(burst), isinstance(burst, list) and len(burst) == 1
            while (first := next(inputs, None)) is not None:
                yield from self._stretch(first, inputs, ahead=not is_single)

    def _stretch(self, first: Input, rest: Iterator[Input], ahead: bool) -> Iterator[_Detected]:
        """Up to where too many still frames would have to wait for the model's next batch to fill."""
        order: deque[Input | None] = deque()  # the still frames, and None for each that the model was given

        def changed() -> Iterator[Input]:
            each: Input | None = first
            while each is not None:
                order.append(None if (is_new := self._is_new(each)) else each)
                if is_new:
                    yield each
                elif len(order) - order.count(None) >= _MOST_STILLS:
                    return
                each = next(rest, None)

        def stills() -> Iterator[_Detected]:
            while order and (each := order.popleft()) is not None:
                assert isinstance(each, Frame)
                latest = self._latest.pop(each.sequence) if each.is_last else self._latest[each.sequence]
                yield _Detected(each, _placed(each, latest), is_new=False)

        for each, result in predict_all(self._loaded, self._model, changed(), self._wanted, ahead):
            yield from stills()
            if isinstance(each, Frame):  # its boxes are kept without its picture
                self._latest[each.sequence] = _placed(replace(each, content=b""), result)
                if each.is_last:
                    del self._latest[each.sequence]
            yield _Detected(each, _placed(each, result), is_new=True)
        yield from stills()

    def _is_new(self, each: Input) -> bool:
        if not (self._feed.skips_stills and isinstance(each, Frame) and isinstance(each.content, DeferredPicture)):
            return True
        stills = self._stills.pop(each.sequence, None) or StillFrames(self._model.config.input)
        if not each.is_last:
            self._stills[each.sequence] = stills
        try:
            return stills.is_new(each.content)
        except ImageError:  # reading it for the model will say why
            return True
