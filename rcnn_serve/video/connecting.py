"""Opening a camera or a stream, telling a recording from what is live, and saying why a connection failed."""

import errno
import os
import ssl
import sys
import time
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from rcnn_serve.video.decoding import VideoDecoder, open_container
from rcnn_serve.video.frame import VideoError

TIMEOUT_SECONDS = 10.0
REFUSALS = av.HTTPUnauthorizedError, av.HTTPForbiddenError

_PROTOCOLS = "http,https,httpproxy,tcp,tls"
# No playlist is among them.
_FORMATS = "rtsp,mpjpeg,mjpeg,jpeg_pipe,mpegts,mpeg,flv,live_flv,matroska,mov,asf,avi,ogg,h264,hevc"
_WATCH_SECONDS, _FASTER = 0.5, 2.5  # a recording arrives that many times faster than it plays, in each such while
_MOST_BUFFERED_SECONDS = 30.0  # that a live server may send at once


class Opening(NamedTuple):
    """The start of a stream."""

    packets: list["av.Packet[Any]"]
    is_recording: bool
    marks: list[tuple[int | None, int]]  # a stamp and a checksum for each packet of video

    def repeats(self, marks: list[tuple[int | None, int]]) -> bool:
        """Whether another connection began in the same way, as no two to a live camera do."""
        return bool(marks and self.marks) and all(a == b for a, b in zip(marks, self.marks, strict=False))


def connect(source: str) -> InputContainer:
    if source.isdigit() and sys.platform == "darwin":  # the default rate there is 29.97, which few cameras offer
        return open_container(source, {"framerate": "30"}, format="avfoundation", timeout=TIMEOUT_SECONDS)
    if source.isdigit():
        return open_container(f"/dev/video{source}", {}, format="v4l2", timeout=TIMEOUT_SECONDS)
    options = {"protocol_whitelist": _PROTOCOLS, "format_whitelist": _FORMATS, "analyzeduration": "1000000"}
    if source.startswith("rtsp"):
        options["rtsp_transport"] = "tcp"  # UDP loses packets, and does not pass firewalls
    if source.startswith(("rtsps", "https")):
        options["tls_verify"] = "1"
        if authorities := os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile:
            options["ca_file"] = authorities
    return open_container(source, options, timeout=TIMEOUT_SECONDS)


def packets(decoder: VideoDecoder) -> Iterator["av.Packet[Any]"]:
    try:
        yield from decoder.packets(TIMEOUT_SECONDS)
    except OSError as error:
        # A server that states no length just hangs up at the end, which FFmpeg may take for a failure.
        if error.errno != errno.EIO or (decoder.container.size or 0) > 0:
            raise


def opening(source: str, decoder: VideoDecoder, coming: Iterator["av.Packet[Any]"], began: float) -> Opening:
    """Reads as many packets as it takes to tell whether the stream is a recording. `began` is when it was asked for."""
    container, name = decoder.container, decoder.container.format.name
    if source.isdigit() or name in ("rtsp", "mpjpeg"):
        return Opening([], name == "rtsp" and bool(container.duration), [])
    if (container.size or 0) > 0:
        return Opening([], True, [])
    read, marks, step = [], [], float(1 / decoder.rate)
    played, played_then, then = 0.0, 0.0, time.monotonic()
    for packet in coming:
        read.append(packet)
        if packet.stream_index == decoder.stream.index:
            marks.append((packet.pts, zlib.crc32(packet)))
            played += (packet.duration or 0) * decoder.tick or step
        if played > _MOST_BUFFERED_SECONDS:
            return Opening(read, True, marks)
        if (now := time.monotonic()) - then > _WATCH_SECONDS:
            if played - played_then < _FASTER * (now - then):
                return Opening(read, False, marks)
            played_then, then = played, now
    return Opening(read, played > _FASTER * (time.monotonic() - began), marks)


def explained(error: Exception, source: str) -> str:
    """It continues a sentence that starts with the camera's name. PyAV's own text holds the password."""
    if isinstance(error, VideoError):
        return str(error)
    if isinstance(error, REFUSALS):
        return "refuses the user name or the password."
    if isinstance(error, av.HTTPNotFoundError):
        return "has no stream at that path."
    if isinstance(error, av.ExitError | TimeoutError):
        return f"has sent no video for {TIMEOUT_SECONDS:g} seconds."
    reason = getattr(error, "strerror", None) or type(error).__name__
    if source.isdigit():
        return _device_problem(getattr(error, "errno", None), reason, source)
    if isinstance(error, av.InvalidDataError | av.ArgumentError):
        return "sends no video stream that can be read. Web pages and playlists are not followed."
    return f"cannot be reached: {reason}. Check the host and the port, and with TLS the certificate."


def _device_problem(code: int | None, reason: str, number: str) -> str:
    if code in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
        return "is not connected."
    if code == errno.EBUSY:
        return "is in use by another program."
    if sys.platform == "darwin":
        return f"cannot be opened: {reason}. Check its number, and allow it under Privacy & Security in the settings."
    if code in (errno.EACCES, errno.EPERM):
        return (
            f"cannot be opened: this user has no permission on /dev/video{number}. Add the user to the group `video`."
        )
    return f"cannot be opened: {reason}. Check that /dev/video{number} is one that captures video."
