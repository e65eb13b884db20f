import errno
import itertools
import re
import socket
import threading
import traceback
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import av
import pytest

from model.errors import UserError
from rcnn_serve import Predictor
from rcnn_serve.video import addresses, cameras, connecting
from rcnn_serve.video.camera_group import CameraGroup
from tests.support.clips import clip, mjpeg_camera, paced, streaming_server, walk
from tests.support.datasets import put
from tests.support.files_server import serving_files
from tests.support.waiting import wait_for

PASSWORD = "s3cr/et#@x"


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(cameras, "FIRST_PAUSE_SECONDS", 0.01)


def opened(*sources, notes=None, skipped=None):
    """They are named a, b and so on, unless there is just one."""
    names = "abcdef" if len(sources) > 1 else [addresses.name(sources[0])]
    skip, note = pytest.fail if skipped is None else skipped.append, ([] if notes is None else notes).append
    return closing(CameraGroup(dict(zip(names, sources, strict=False)), 1, None, skip, note))


def frames_of(group):
    return itertools.chain.from_iterable(group.rounds(4, lambda _: None))


def test_a_folder_that_is_named_by_a_number_is_no_camera(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "0").mkdir()
    assert not addresses.is_camera("0")


def test_a_wrong_address_or_password_says_so_and_shows_no_password():
    with mjpeg_camera([], login=f"me:{PASSWORD}") as host, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for source, message in {
            f"http://me:{PASSWORD}!@{host}/video": "refuses the user name or the password",
            f"http://me:{PASSWORD}@{host}/typo": "has no stream at that path",
            f"rtsp://me:{PASSWORD}@127.0.0.1:{closed.getsockname()[1]}/a": "cannot be reached: Connection refused",
            f"rtps://me:{PASSWORD}@{host}/video": "an address starts with rtsp://",
        }.items():
            with pytest.raises(UserError, match=message) as raised:
                opened(source)
            assert "s3cr" not in "".join(traceback.format_exception(raised.value))


def test_a_broken_or_stalled_stream_is_opened_again_and_the_counts_carry_on(spotter, monkeypatch, caplog):
    monkeypatch.setattr(connecting, "TIMEOUT_SECONDS", 1)
    there, back = walk([30] * 40 + [*range(30, 100, 3)]), walk([*range(100, 30, -3)])
    stalling = itertools.chain(paced(there), paced(there[-1:], 2))
    with mjpeg_camera(stalling, [], paced(walk([100] * 40) + back + walk([30] * 20)), login=f"me:{PASSWORD}") as host:
        results, began = [], datetime.now(UTC)
        stream = Predictor(spotter).stream(f"http://me:{PASSWORD}@{host}/video", lines={"door": (64, 0, 64, 96)})
        with pytest.raises(UserError, match="refuses"):  # which is how this camera ends
            results.extend(stream)
    assert results[-1].lines == {"door": {"in": {"red": 1}, "out": {"red": 1}}}
    assert all(a.frame < b.frame and a.time < b.time for a, b in itertools.pairwise(results))
    assert (began < results[0].clock < results[-1].clock, results[0].name) == (True, f"http://{host}/video")
    for said in ("has sent no video for 1 seconds. Trying again in 0.01 s.", "Trying again in 0.02 s.", "is back."):
        assert said in caplog.text
    assert re.search(r"has no frames for [1-9][\d.]+ s from \d{4}-\d\d-\d\d \d\d:\d\d:\d\d", caplog.text)
    assert "s3cr" not in caplog.text


def test_a_slow_reader_gets_new_frames_and_the_rest_are_counted_and_never_converted(monkeypatch):
    converted, sent = [], []
    monkeypatch.setattr(av.video.reformatter, "VideoReformatter", lambda: converted.append(1))
    images = (sent.append(1) or image for image in paced(walk([30]) * 1000, 0.01))
    with mjpeg_camera(images) as host, opened(f"http://{host}/video") as group:
        frames = frames_of(group)
        next(frames)
        before = len(sent)
        wait_for(lambda: len(sent) > before + 120)
        asked, frame = datetime.now(UTC), next(frames)
    assert (asked - frame.clock).total_seconds() < 1
    assert (group.cameras[0].dropped, frame.number > 50, converted) == (frame.number - 1, True, [])


def test_a_recording_on_a_server_is_read_whole_and_once_but_a_playlist_is_not_followed(spotter, tmp_path):
    clip(tmp_path / "a.ts", walk([30] * 30))
    put(tmp_path / "a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\na.ts\n#EXT-X-ENDLIST\n")
    with serving_files(tmp_path) as address:
        assert [result.frame for result in Predictor(spotter).stream(f"{address}/a.ts")] == list(range(30))
        with pytest.raises(UserError, match="playlists are not followed"):
            opened(f"{address}/a.m3u8")


@pytest.mark.parametrize(("name", "count"), [("a.ts", 50), ("a.ts", 400), ("a.mkv", 50), ("a.h264", 50)])
def test_a_clip_that_is_served_without_a_length_is_read_whole_and_once(name, count, tmp_path):
    content = clip(tmp_path / name, walk([30]) * count).read_bytes()
    with streaming_server(lambda: [content]) as address, opened(address) as group:
        assert [frame.number for frame in frames_of(group)] == list(range(count))


@pytest.mark.slow
def test_a_clip_that_is_served_no_faster_than_it_plays_ends_when_it_starts_again(tmp_path):
    content = clip(tmp_path / "a.ts", walk(range(20, 60)), rate=20, options={"tune": "zerolatency"}).read_bytes()
    pieces = [content[start : start + 376] for start in range(0, len(content), 376)]
    with (
        streaming_server(lambda: paced(pieces, 2.2 / len(pieces))) as address,
        opened(address, notes=(notes := [])) as group,
    ):
        last = list(frames_of(group))[-1]
    assert (last.number < 40, "so it is a recording" in notes[-1]) == (True, True)


@pytest.mark.slow
def test_one_that_stalls_floods_or_is_down_does_not_hold_up_the_others():
    (image,), over = walk([30]), threading.Event()
    stalling = itertools.chain([image] * 40, iter(over.wait, True))
    with ExitStack() as stack, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        feeds = paced(itertools.repeat(image)), stalling, itertools.repeat(image)
        hosts = [*(stack.enter_context(mjpeg_camera(feed)) for feed in feeds), f"127.0.0.1:{closed.getsockname()[1]}"]
        stack.callback(over.set)
        group = stack.enter_context(opened(*(f"http://{host}/video" for host in hosts), notes=(notes := [])))
        rounds, turns = group.rounds(2, lambda _: None), []
        for _ in range(15):
            wait_for(lambda: group.cameras[0].has_frame)
            turns.append("".join(frame.name for frame in next(rounds)))
    assert all("a" in first + second for first, second in itertools.pairwise(turns))
    assert all(len(set(turn)) == len(turn) for turn in turns)
    assert ("c" in "".join(turns), any(note.startswith("d cannot be reached") for note in notes)) == (True, True)


def test_one_among_several_that_refuses_the_password_is_skipped(tmp_path):
    with mjpeg_camera([], login="me:right") as host:
        sources = f"http://me:wrong@{host}/video", str(clip(tmp_path / "b.mp4", walk([30] * 9)))
        with opened(*sources, skipped=(skipped := [])) as group:
            assert [frame.name for frame in frames_of(group)] == ["b"] * 9
        with pytest.raises(UserError, match=r"a refuses .*\nb refuses"):
            opened(sources[0], sources[0])
    assert skipped == ["a refuses the user name or the password."]


class MacCamera:
    """A container that, like AVFoundation's, says "try again" between any two frames."""

    def __init__(self, path):
        self.container = av.open(str(path))
        self.packets, self.asked = itertools.cycle([p for p in self.container.demux() if p.size]), 0

    def __getattr__(self, name):
        return getattr(self.container, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.container.close()

    def demux(self):
        self.asked += 1
        if self.asked % 3 == 0:
            yield next(self.packets)
        raise av.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")


def test_a_device_that_has_no_frame_ready_is_not_taken_for_lost(tmp_path, monkeypatch):
    path = clip(tmp_path / "a.avi", walk([30] * 3), "mjpeg", color_range=2)
    monkeypatch.setattr(connecting, "connect", lambda _: MacCamera(path))
    with opened("0", notes=(notes := [])) as group:
        assert len(list(itertools.islice(frames_of(group), 10))) == 10
    assert [note for note in notes if "Trying again" in note] == []


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (errno.EACCES, "no permission on /dev/video0. Add the user to the group `video`"),
        (errno.EBUSY, "in use by another program"),
        (errno.ENOENT, "is not connected"),
        (errno.ENOTTY, "Check that /dev/video0 is one that captures video"),
    ],
)
def test_a_device_that_cannot_be_opened_says_why(code, message, monkeypatch):
    def refuse(*_, **__):
        raise OSError(code, "No")

    monkeypatch.setattr(av, "open", refuse)
    monkeypatch.setattr("sys.platform", "linux")
    with pytest.raises(UserError, match=f"^camera 0 .*{message}"):
        opened("0")
