"""Frames from cameras. A thread keeps reading each, so that a slow model meets new frames and not a backlog."""

import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import av

from model.imaging.search import Note
from rcnn_serve.video import addresses, connecting, files
from rcnn_serve.video.decoding import Decoded, VideoDecoder
from rcnn_serve.video.frame import Frame, VideoError, with_last_marked
from rcnn_serve.video.timing import Gaps

FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 15.0
_UNDECODED_SECONDS = 60.0  # a camera may send a key frame only every half minute
_FRESH_SECONDS = 0.2  # networks deliver in bursts, so the newest frame is not the only one worth keeping
_MOST_WAITING = 6
_MOST_DRIFT_SECONDS = 1.0  # between the stream's clock and ours
_LEAST_GAP_SECONDS = 0.5  # a live stream's times jitter


class _Backlog:
    """Leaves packets undecoded, up to a key frame, if decoding cannot keep up or a flood would starve the others."""

    _MOST_SECONDS = 0.5  # of decoding alone
    _FLOOD_RATE, _BURST_SECONDS = 60.0, 3.0  # frames a second, or twice the stated rate, and how long more may come

    def __init__(self, rate: float) -> None:
        self._step, self._cost = 1 / rate, 1 / min(max(self._FLOOD_RATE, 2 * rate), 4 * self._FLOOD_RATE)
        self._behind = self._flooded = 0.0  # seconds
        self._then = self._ended = time.monotonic()
        self._is_skipping = False

    def skips(self, packet: "av.Packet[Any]", is_wanted: bool) -> bool:
        """`is_wanted` is whether the reader is keeping up."""
        now = time.monotonic()
        self._flooded, self._then = max(0, self._flooded - (now - self._then)), now
        is_flood = self._flooded > self._BURST_SECONDS
        self._is_skipping |= self._behind > self._MOST_SECONDS or (is_flood and not is_wanted)
        if packet.is_keyframe and (is_wanted or not is_flood):  # decoding can only start again at one
            self._behind, self._is_skipping = 0 if self._is_skipping else self._behind, False
        return self._is_skipping

    def decoded(self) -> None:
        relief, self._ended = max(self._step, self._then - self._ended), time.monotonic()  # a rate may be misstated
        self._behind = max(0, self._behind - relief) + self._ended - self._then
        self._flooded = min(self._flooded + self._cost, self._BURST_SECONDS + self._cost)


class Camera:
    """One camera, stream or recording, and the thread that reads it. Use it only while holding `changed`.

    A live one drops the frames that nobody takes in time, and reconnects. A recording waits for its reader, and ends.
    """

    def __init__(
        self, name: str, source: str, every: int, fps: float | None, note: Note, changed: threading.Condition
    ) -> None:
        self.name, self.is_live = name, addresses.is_camera(source)
        self.size: tuple[int, int] | None = None  # of its first frame
        self.length: int | None = None  # of a recording, in frames
        self.problem: str | None = None  # the latest, as a sentence
        self.has_ended = False  # then `problem` says why, unless a recording has come to its end
        self.dropped = 0
        self._source = addresses.url(source) if self.is_live and not source.isdigit() else source
        self._every, self._fps, self._note, self._changed = every, fps, note, changed
        self._waiting: deque[tuple[float, Frame]] = deque(maxlen=_MOST_WAITING)  # with when each arrived
        self._closed, self._keeps_trying = threading.Event(), False
        self._received, self._time = 0, -math.inf
        self._origin: tuple[int, float] | None = None  # the number and the time of the first frame that was taken
        self._taken = 0  # the number of the latest
        self._gaps: Gaps | None = None
        self._marks: list[tuple[int | None, int]] = []

    def start(self, keeps_trying: bool) -> None:
        """`keeps_trying` is whether a failure before the first frame may pass too."""
        self._keeps_trying = keeps_trying
        threading.Thread(target=self._run, name="camera", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._waiting.clear()
        self._changed.notify_all()

    @property
    def has_frame(self) -> bool:
        return bool(self._waiting)

    def take(self) -> Frame:
        self._drop_stale()
        _, frame = self._waiting.popleft()
        if not self.is_live:
            self._changed.notify_all()
            return frame
        if self._origin is None:
            self._origin, self._taken = (frame.number, frame.time), frame.number
        self.dropped += max(0, (frame.number - self._taken) // self._every - 1)
        self._taken = frame.number
        return replace(frame, number=frame.number - self._origin[0], time=round(frame.time - self._origin[1], 6))

    def _drop_stale(self) -> None:
        while self.is_live and len(self._waiting) > 1 and self._waiting[0][0] < time.monotonic() - _FRESH_SECONDS:
            self._waiting.popleft()

    def _offer(self, frame: Frame) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.is_live or len(self._waiting) < _MOST_WAITING or self._closed.is_set())
            if not self._closed.is_set():
                self.size = self.size or frame.size
                self._waiting.append((time.monotonic(), frame))
                self._drop_stale()
                self._changed.notify_all()

    def _run(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while not self._closed.is_set():
            before = self._received
            try:
                is_final = self._read()
                reason = None if is_final else "has ended."
            except Exception as error:  # whatever it is, the reader must not be left waiting
                reason = connecting.explained(error, self._source)
                is_final = not self.is_live or isinstance(error, connecting.REFUSALS)  # cameras lock out who insists
            with self._changed:
                self.problem = reason and f"{self.name} {reason}"
                self.has_ended = is_final or not (self._received or self._keeps_trying)
                self._changed.notify_all()
            if self.has_ended or self._closed.is_set():
                return
            pause = FIRST_PAUSE_SECONDS if self._received > before else min(2 * pause, _LONGEST_PAUSE_SECONDS)
            self._note(f"{self.problem} Trying again in {pause:g} s.")
            self._closed.wait(pause)

    def _read(self) -> bool:
        """One connection. Returns whether that was all there is."""
        if not self.is_live:
            self.length = files.length(self._source)
            with closing(files.frames(self._source, self._every, self._note, self._fps)) as frames:
                return self._play(frames)
        began = time.monotonic()
        with connecting.connect(self._source) as container:
            decoder = VideoDecoder(container, self._fps)
            rest = connecting.packets(decoder)
            opening = connecting.opening(self._source, decoder, rest, began)
            if opening.repeats(self._marks):
                self._note(f"{self.name} starts again as it did before, so it is a recording, and has been read.")
                return True
            packets, self._marks = itertools.chain(_drained(opening.packets), rest), opening.marks
            if opening.is_recording and not self._received:
                self.is_live, self.length = False, files.stated_frames(decoder)
                return self._play(
                    files.Recording(self.name, self._every, self._note).frames(self.name, decoder, packets)
                )
            self._receive(decoder, packets)
        return False

    def _play(self, frames: Iterable[Frame]) -> bool:
        for frame in with_last_marked(frames):
            self._offer(replace(frame, name=self.name, sequence=self.name))
            if self._closed.is_set():
                break
        return True

    def _receive(self, decoder: VideoDecoder, packets: Iterable["av.Packet[Any]"]) -> None:
        decoder.stream.codec_context.thread_type = "SLICE"  # with a thread for each frame, each would hold one back
        offset, rate = math.inf, decoder.rate / self._every
        for decoded in self._decoded(decoder, packets):
            now, clock = time.monotonic(), datetime.now(UTC).astimezone()
            if self.problem:
                self.problem = None
                self._note(f"{self.name} is back.")
            stamp = decoded.stamp if decoder.has_times else None
            if stamp is not None and abs(stamp + offset - now) > _MOST_DRIFT_SECONDS:
                offset = now - stamp
            self._time = max(self._time + 1e-3, now if stamp is None else stamp + offset)
            self._gaps = self._gaps or Gaps(decoded.duration, _LEAST_GAP_SECONDS)
            if (last := self._gaps.before(self._time)) is not None:
                seconds = self._time - last
                self._note(
                    f"{self.name} has no frames for {seconds:.1f} s from {clock - timedelta(seconds=seconds):%F %T}."
                )
            if self._received % self._every == 0:
                self._offer(Frame(self.name, decoded.picture, self.name, self._received, self._time, rate, clock))
            self._received += 1

    def _decoded(self, decoder: VideoDecoder, packets: Iterable["av.Packet[Any]"]) -> Iterator[Decoded]:
        backlog = _Backlog(float(decoder.rate))
        heard = decoded = time.monotonic()
        for packet in packets:
            if self._closed.is_set():
                return
            if packet.stream_index != decoder.stream.index:
                if time.monotonic() - heard > connecting.TIMEOUT_SECONDS:  # its sound goes on
                    raise TimeoutError
                continue
            if (heard := time.monotonic()) - decoded > _UNDECODED_SECONDS:
                raise VideoError("sends video that cannot be decoded.")
            if backlog.skips(packet, is_wanted=not self._waiting):
                self._received, self._gaps = self._received + 1, None  # dropped, which is no gap in the stream
                continue
            frames = decoder.decode(packet)
            backlog.decoded()
            decoded = heard if frames else decoded
            yield from frames
        yield from decoder.decode(None)


def _drained(packets: list["av.Packet[Any]"]) -> Iterator["av.Packet[Any]"]:
    """Each is let go once it has been used."""
    packets.reverse()
    while packets:
        yield packets.pop()
