"""Writing drawn frames into a video file."""

import contextlib
import struct
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image

_TICK = Fraction(1, 90_000)
_BT601 = 6  # the colour matrix that RGB is converted with; untold, players guess another for large frames
# Each second goes to the disk as a fragment that plays without the rest. Closing makes an ordinary MP4 of them.
# Without delay_moov, B-frames would shift every frame's time.
_CONTAINER = {"movflags": "hybrid_fragmented+delay_moov", "frag_duration": "1000000", "flush_packets": "1"}


class VideoFile:
    """H.264 in MP4, which browsers and phones play. Each frame keeps its time, and a file that is cut short plays."""

    def __init__(self, path: Path, size: tuple[int, int], rate: Fraction) -> None:
        self._path = path
        self._container = av.open(str(path.absolute()), "w", options=_CONTAINER)
        self._stream = self._container.add_stream("libx264", rate.limit_denominator(1001), {"preset": "veryfast"})
        codec = self._stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in size)  # yuv420p needs even sides
        codec.pix_fmt, codec.time_base, codec.colorspace = "yuv420p", _TICK, _BT601
        self._last, self._failed = -1, False

    def write(self, image: Image.Image, time: float) -> None:
        """A frame of another size is scaled."""
        frame = av.VideoFrame.from_image(image)
        self._last = max(self._last + 1, round(time / _TICK))
        frame.pts, frame.time_base = self._last, _TICK
        with self._kept_playable():
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if not self._failed:
            with self._kept_playable(), self._container:
                self._container.mux(self._stream.encode())

    @contextlib.contextmanager
    def _kept_playable(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            self._failed = True
            with contextlib.suppress(av.FFmpegError, OSError):
                self._container.close()
            fate = "ends early" if _trim(self._path) else "is left out"
            raise OSError(error.errno, f"{error.strerror}, so {self._path.name} {fate}") from error


def _trim(path: Path) -> bool:
    """Cuts the file after its last whole fragment. Without one, it is removed."""
    position = end = 0
    with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
        length = path.stat().st_size
        while position + 8 <= length:
            file.seek(position)
            size, kind = struct.unpack(">I4s", file.read(8))
            if size < 8 or (position := position + size) > length:
                break
            if kind == b"mdat":
                end = position
        file.truncate(end)
    if not end:
        path.unlink(missing_ok=True)
    return bool(end)
