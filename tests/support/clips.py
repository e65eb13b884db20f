"""Generated videos, and a camera that sends one over HTTP on loopback."""

import base64
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np

from tests.support.pictures import encode, picture


def walk(places, **still):
    """A red patch, 20 by 30 pixels, whose middle is at each x in turn. None leaves it out."""
    return [picture(**still, red=(-2, -2, -1, -1) if x is None else (x - 10, 30, x + 10, 60)) for x in places]


def clip(path, frames, codec="libx264", rate=10, sound=None, options=None, kind=None, prepare=None, **settings):
    """`sound` is a codec and seconds. `settings` are the codec context's, and `prepare` is given the stream."""
    frames = [frame if isinstance(frame, av.VideoFrame) else av.VideoFrame.from_image(frame) for frame in frames]
    flags = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", kind, options=flags) as container:
        stream = container.add_stream(codec, rate, options)
        for name, value in {
            "width": frames[0].width,
            "height": frames[0].height,
            "pix_fmt": "yuv420p",
            **settings,
        }.items():
            setattr(stream.codec_context, name, value)
        if prepare:
            prepare(stream)
        audio = container.add_stream(sound[0], 16_000, layout="mono", bit_rate=32_000) if sound else None
        for frame in (*frames, None):
            container.mux(stream.encode(frame))
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 16_000 * sound[1]), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 16_000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


def paced(items, seconds=0.03):
    """At a camera's rate."""
    for item in items:
        yield item
        time.sleep(seconds)


class _Quiet(BaseHTTPRequestHandler):
    def start(self, status, *header):
        self.send_response(status)
        self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def _serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def streaming_server(pieces):
    """Yields its address. Each connection gets the bytes of `pieces()`, with no length stated."""

    class Handler(_Quiet):
        def do_GET(self):
            self.start(200, "Content-Type", "application/octet-stream")
            with suppress(OSError):
                for piece in pieces():
                    self.wfile.write(piece)

    with _serving(Handler) as host:
        yield f"http://{host}/clip"


def mjpeg_camera(*connections, login=None):
    """Yields its host and port. Each connection gets one of the iterables of images, and later ones are refused."""
    waiting = list(connections)

    class Handler(_Quiet):
        def do_GET(self):
            if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
                return self.start(401, "WWW-Authenticate", 'Basic realm="camera"')
            if not self.path.startswith("/video") or not waiting:
                return self.start(404 if waiting else 403, "Content-Length", "0")
            self.start(200, "Content-Type", "multipart/x-mixed-replace; boundary=frame")
            with suppress(OSError):
                for image in waiting.pop(0):
                    content = encode(image, "JPEG", quality=95)
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(content)
                    self.wfile.write(head + content + b"\r\n")
            return None

    return _serving(Handler)
