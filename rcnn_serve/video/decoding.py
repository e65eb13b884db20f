"""What files and cameras share: from a container to packets, and from those to frames."""

import time
from collections.abc import Iterator
from fractions import Fraction
from typing import IO, Any, NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition

from rcnn_serve.video.frame import VideoError
from rcnn_serve.video.pictures import VideoPicture

# Cameras write tags in any encoding. PyAV 19, which needs Python 3.12, always allows that and has no such option.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_MOST_FAILED_READS = 100_000  # in a row. Each gets past some damage, or else takes no time
_POLL_SECONDS = 0.005


def open_container(source: str | IO[bytes], options: dict[str, str], **more: Any) -> InputContainer:
    # PyAV asks FFmpeg to make up the times that a container lacks. With B-frames they come out in the wrong order.
    container = av.open(source, "r", container_options={"fflags": "-genpts", **options}, **_LENIENT, **more)
    assert isinstance(container, InputContainer)
    return container


class Decoded(NamedTuple):
    picture: VideoPicture
    stamp: float | None  # seconds on the stream's own clock
    duration: float


class VideoDecoder:
    """For the video stream that a player would show. `fps` is the rate of one that has no times."""

    def __init__(self, container: InputContainer, fps: float | None = None) -> None:
        streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
        if not streams:
            raise VideoError("has no video stream.")
        self.container, self.stream = container, max(streams, key=lambda s: bool(s.disposition & Disposition.default))
        if self.stream.codec_context is None:
            raise VideoError("has a video codec that FFmpeg cannot decode.")
        # FFmpeg gives raw streams and Motion JPEG a rate of its own, 25, and stamps their frames by it.
        name = container.format.name
        is_raw = container.format.flags & av.format.Flags.no_timestamps.value
        self.has_times = not (is_raw or name == "mpjpeg" or name.endswith("_pipe"))
        self._is_told = bool(fps and not self.has_times)
        rate = (self.stream.average_rate if self.has_times else None) or self.stream.guessed_rate or 25
        self.rate = Fraction(str(fps)) if self._is_told else Fraction(rate.numerator, rate.denominator)
        self.damaged = 0  # packets
        self.tick = float(self.stream.time_base or 0)
        self._first_aspect = self.stream.codec_context.sample_aspect_ratio
        self._aspect = self._stated_aspect = float(self.stream.sample_aspect_ratio or 1)

    def packets(self, patience: float | None = None) -> Iterator["av.Packet[Any]"]:
        """Of all streams, and on past what cannot be read. A device may have none ready for `patience` seconds."""
        failures, heard = 0, time.monotonic()
        while failures < _MOST_FAILED_READS:
            try:
                for packet in self.container.demux():
                    if packet.size:  # an empty one would tell the decoder that the video has ended
                        yield packet
                        failures, heard = 0, time.monotonic()
                return
            except IndexError:  # PyAV's, at the end of a file in which a stream appeared after the start
                return
            except (av.InvalidDataError, BlockingIOError) as error:
                if patience is not None and time.monotonic() - heard > patience:
                    raise TimeoutError from None
                if patience is not None and isinstance(error, BlockingIOError):  # as a Mac says between two frames
                    time.sleep(_POLL_SECONDS)
                else:  # in a file, "try again" is how MPEG-TS reports a long stretch of damage
                    self.damaged += not failures
                    failures += 1

    def decode(self, packet: "av.Packet[Any] | None") -> list[Decoded]:
        """A damaged packet gives none. None gives the frames that are still held back."""
        try:
            return [self._decoded(frame) for frame in self.stream.codec_context.decode(packet)]
        except MemoryError:
            raise
        except av.FFmpegError:
            self.damaged += 1
            return []

    def _decoded(self, frame: av.VideoFrame) -> Decoded:
        if frame.key_frame:  # the container's aspect holds, until the stream itself changes to another
            aspect = self.stream.codec_context.sample_aspect_ratio
            self._aspect = self._stated_aspect if aspect == self._first_aspect else float(aspect or 1)
        picture, usual, ticks = VideoPicture(frame, self._aspect), float(1 / self.rate), frame.best_effort_timestamp
        if self._is_told:
            return Decoded(picture, None, usual)
        return Decoded(picture, None if ticks is None else ticks * self.tick, frame.duration * self.tick or usual)
