"""Reading video files, with PyAV from the [video] extra."""

import contextlib
import itertools
import os
import uuid
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import av
from av.container import InputContainer

from model.imaging.images import NO_MEMORY
from model.imaging.search import Note
from rcnn_serve.video.decoding import Decoded, VideoDecoder, open_container
from rcnn_serve.video.frame import Frame, VideoError
from rcnn_serve.video.timing import Gaps, Timeline

_SLACK_SECONDS = 0.5
_MISSING_SECONDS = 5.0  # longer than a track waits
_AHEAD = 4  # frames
_ROUNDING = 0.002  # seconds
_NOT_VIDEO = ("tty", "bin", "xbin", "adf", "idf", "ico", "image2", "_pipe")  # FFmpeg also plays text and stills
PLAYLIST_STARTS = (b"#EXTM3U", b"ffconcat", b"v=0")
_ASF_FILE_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le


@contextlib.contextmanager
def _opened(path: str) -> Iterator[InputContainer]:
    """FFmpeg gets the open file and no protocol, so nothing in it can lead to another file or to the network."""
    try:
        with open(path, "rb") as file:
            if not (head := file.peek(16)) or head.startswith(PLAYLIST_STARTS):
                raise VideoError("is a playlist, which is not followed. Name its videos." if head else "is empty.")
            # Read by its index, an AVI keeps its times after damage. Otherwise the later frames close the gap.
            flags = {"fflags": "-genpts+sortdts"} if head[8:12] == b"AVI " else {}
            with open_container(file, {"protocol_whitelist": "none", **flags}) as container:
                yield container
    except MemoryError:
        raise VideoError(NO_MEMORY) from None
    except (av.FFmpegError, OSError) as error:
        raise VideoError(f"cannot be read as a video: {error.strerror}.") from error


def is_video(path: str) -> bool:
    """By its content. A playlist counts, so that reading it says why it is refused."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if file.read(16).startswith(PLAYLIST_STARTS):
            return True
    with contextlib.suppress(VideoError), _opened(path) as container:
        VideoDecoder(container)
        return not container.format.name.endswith(_NOT_VIDEO)
    return False


def length(path: str) -> int | None:
    """About how many frames it has, if it says."""
    with contextlib.suppress(VideoError), _opened(path) as container:
        return stated_frames(VideoDecoder(container))
    return None


def stated_frames(decoder: VideoDecoder) -> int | None:
    return decoder.stream.frames or round((decoder.container.duration or 0) / av.time_base * decoder.rate) or None


class Recording:
    """Every `every`th frame of one video, which may be in several files. Numbers and times go on from each to the next.

    `fps` is the rate of a file that has no times.
    """

    def __init__(self, name: str, every: int, note: Note, fps: float | None = None) -> None:
        self._name, self._every, self._note, self._fps = name, every, note, fps
        self._count, self._timeline = 0, Timeline()

    def read(self, path: str) -> Generator[Frame]:
        with _opened(path) as container:
            decoder = VideoDecoder(container, self._fps)
            if self._fps and decoder.has_times:
                self._note(f"{path} has times of its own, so the given frame rate is not used for it.")
            yield from self.frames(path, decoder, decoder.packets())
            if container.format.name == "asf" and os.path.getsize(path) < (stated := _asf_bytes(path)):
                raise VideoError(f"is truncated: it has {os.path.getsize(path):,} of {stated:,} bytes.")

    def miss_a_part(self) -> None:
        """Nobody knows how long it was, so nothing may be followed across it."""
        self._timeline.due += _MISSING_SECONDS * bool(self._count)

    def frames(self, name: str, decoder: VideoDecoder, packets: Iterable["av.Packet[Any]"]) -> Iterator[Frame]:
        # A thread for each frame is faster, but then PyAV loses the last frames if a damaged packet is among them.
        decoder.stream.codec_context.thread_type = "AUTO" if self._every > 1 else "SLICE"
        ends: dict[int, float] = {}  # seconds, by stream
        before = self._count
        with contextlib.closing(_ahead(_decoded(decoder, packets, ends))) as coming:
            for time, decoded in self._timed(name, decoder, coming):
                self._count += 1
                if (number := self._count - 1) % self._every == 0:
                    yield Frame(name, decoded.picture, self._name, number, time, decoder.rate / self._every)
        if self._count == before:
            raise VideoError("has no frames.")
        if decoder.damaged:
            self._note(f"Left out: damaged packets in {name} ({decoder.damaged}).")
        # FFmpeg takes the end of a cut file for the end of the video.
        end, stated = _extent(decoder.container, decoder.stream, ends)
        if end < stated - _SLACK_SECONDS:
            raise VideoError(f"is truncated: it ends after {end:.1f} of {stated:.1f} seconds.")

    def _timed(self, name: str, decoder: VideoDecoder, frames: Iterable[Decoded]) -> Iterator[tuple[float, Decoded]]:
        """Each with its time. Every gap is reported, with its time in its own file."""
        start, step = self._timeline.due, float(1 / decoder.rate)
        least = 2.5 * step * (decoder.container.format.name in ("mpeg", "avi"))  # their stamps may be a frame off
        self._timeline, gaps, due = Timeline(start), Gaps(step, least), None
        for each, following in itertools.pairwise(itertools.chain(frames, [None])):
            assert each is not None
            if due is None and (late := _lateness(decoder, each)) > _SLACK_SECONDS:
                self._note(f"{name} has no frames in its first {late:.2f} s. Times count from the first that it has.")
            time = self._timeline.place(each.stamp, each.duration, following and following.stamp)
            last = gaps.before(time)
            # A file whose rate varies may state that a frame is shown for longer.
            if last is not None and due is not None and (time - due > _ROUNDING or time - last > _SLACK_SECONDS):
                self._note(f"{name} has no frames between {last - start:.2f} s and {time - start:.2f} s.")
            due = self._timeline.due
            yield time, each


def frames(path: str, every: int, note: Note, fps: float | None = None) -> Generator[Frame]:
    """Of a video in one file."""
    return Recording(path, every, note, fps).read(path)


def _decoded(decoder: VideoDecoder, packets: Iterable["av.Packet[Any]"], ends: dict[int, float]) -> Iterator[Decoded]:
    """It notes in `ends` how far each stream has come."""
    for packet in packets:
        ends[packet.stream_index] = max(ends.get(packet.stream_index, 0), _end(packet, decoder))
        if packet.stream_index == decoder.stream.index:
            yield from decoder.decode(packet)
    yield from decoder.decode(None)


def _ahead(frames: Iterator[Decoded]) -> Generator[Decoded]:
    """A thread decodes the next few meanwhile. Where the model has little to do, decoding is most of the work."""
    with ThreadPoolExecutor(1, "video") as pool:
        following = partial(next, frames, None)
        coming = deque(pool.submit(following) for _ in range(_AHEAD))
        while (each := coming.popleft().result()) is not None:
            coming.append(pool.submit(following))
            yield each


def _lateness(decoder: VideoDecoder, first: Decoded) -> float:
    start = decoder.stream.start_time
    return 0 if start is None or first.stamp is None else first.stamp - start * decoder.tick


def _end(packet: "av.Packet[Any]", decoder: VideoDecoder) -> float:
    """In seconds. A timecode's one packet spans the whole video, so it says nothing."""
    ticks = packet.dts if packet.pts is None else packet.pts
    if ticks is None or not packet.time_base or packet.stream is None or packet.stream.type == "data":
        return 0
    tick = float(packet.time_base)
    return ticks * tick + ((packet.duration or 0) * tick or float(1 / decoder.rate))


def _extent(container: InputContainer, video: av.VideoStream, ends: dict[int, float]) -> tuple[float, float]:
    """Where it ended, and where its header says that it does. Sound and subtitles may run longer than the picture."""
    name, tick = container.format.name, video.time_base or 0
    if name == "avi":  # FFmpeg shortens the duration of a cut AVI to fit, but not the count
        return ends.get(video.index, 0), float(video.frames * tick)
    if name.startswith("mov"):
        return ends.get(video.index, 0), float((video.duration or 0) * tick)
    if name.startswith(("matroska", "flv", "mxf")):
        # Where the header has no duration, FFmpeg guesses one from the bit rate, and gives it to the streams too.
        is_stated = video.duration is None or name == "mxf"
        return max(ends.values(), default=0), (container.duration or 0) / av.time_base if is_stated else 0
    return 0, 0  # MPEG-TS, raw streams and their like state no length


def _asf_bytes(path: str) -> int:
    """The size that a WMV's header states. FFmpeg drops the duration of one that is smaller, and says nothing."""
    with open(path, "rb") as file:
        properties = file.read(1 << 16).partition(_ASF_FILE_PROPERTIES)[2]
    is_broadcast = int.from_bytes(properties[72:76], "little") & 1  # then the size means nothing
    return 0 if is_broadcast else int.from_bytes(properties[24:32], "little")
