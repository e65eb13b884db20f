"""Videos for the benchmarks of tracking, and a MediaMTX server on loopback that shows them as cameras."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

_OTHER_PROTOCOLS = "RTMP", "HLS", "WEBRTC", "SRT", "MOQ", "API", "METRICS", "PPROF", "PLAYBACK"


def read(video: str, first: int, count: int) -> list[np.ndarray]:
    with av.open(video) as container:
        frames = itertools.islice(container.decode(video=0), first, first + count)
        return [frame.to_ndarray(format="rgb24") for frame in frames]


def write(path: Path, frames: Iterable[np.ndarray], rate: int) -> Path:
    """As a camera encodes: H.264 without B-frames, with a key frame every two seconds, at 2 Mbit/s."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "bf": "0", "g": str(2 * rate)})
        stream.bit_rate = 2_000_000
        for number, pixels in enumerate(frames):
            if not number:
                stream.height, stream.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path


def mostly_still(video: str, count: int, noise: float) -> Iterator[np.ndarray]:
    """The video's empty scene, with noise and drifting light. The video itself plays for a tenth of the frames."""
    frames = read(video, 0, 700)
    empty, busy = np.median(frames[::25], 0).astype(np.float32), frames[250 : 250 + count // 10]
    grain = noise * np.random.default_rng(0).standard_normal((7, *empty.shape), np.float32)
    for number in range(count):
        scene = busy[number - count // 2] if 0 <= number - count // 2 < len(busy) else empty
        lit = scene * np.float32(1 + 0.08 * np.sin(number / 60))
        yield (lit + np.roll(grain[number % 7], 37 * number, 1)).clip(0, 255).astype(np.uint8)


@contextlib.contextmanager
def cameras(clip: Path, count: int, rate: int) -> Iterator[dict[str, list[float]]]:
    """Each plays `clip` over and over. Yields, by address, when each of its frames was sent."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "paths": {"all_others": {}}}
    (file := clip.with_name("mediamtx.yml")).write_text(json.dumps(settings))
    variables = {"PATH": os.environ["PATH"], **{f"MTX_{name}": "no" for name in _OTHER_PROTOCOLS}}
    sent: dict[str, list[float]] = {f"rtsp://127.0.0.1:{port}/camera{number}": [] for number in range(count)}
    stopped = threading.Event()
    senders = [threading.Thread(target=_send, args=(clip, rate, *each, stopped)) for each in sent.items()]
    with subprocess.Popen(["mediamtx", file], cwd=clip.parent, env=variables, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            next(line for line in server.stdout if b"[RTSP]" in line)  # it is listening
            for sender in senders:
                sender.start()
            while not all(sent.values()) and all(sender.is_alive() for sender in senders):
                time.sleep(0.05)
            yield sent
        finally:
            stopped.set()
            for sender in filter(threading.Thread.is_alive, senders):
                sender.join()
            server.kill()


def _send(clip: Path, rate: int, address: str, sent: list[float], stopped: threading.Event) -> None:
    with av.open(str(clip)) as source, av.open(address, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        contents = [(bytes(packet), packet.is_keyframe) for packet in source.demux() if packet.size]
        began = time.monotonic()
        for number, (content, is_keyframe) in enumerate(itertools.cycle(contents)):
            if stopped.wait(began + number / rate - time.monotonic()):
                return
            packet = av.Packet(content)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, rate), is_keyframe
            packet.pts = packet.dts = number
            sent.append(time.time())
            output.mux(packet)
