import itertools
import queue
import socket
import time
import traceback
from datetime import UTC, datetime

import pytest

from model.errors import UserError
from rcnn_serve import Predictor
from rcnn_serve.video import addresses, cameras
from tests.support.clips import clip, mjpeg_camera, walk
from tests.support.datasets import put
from tests.support.files_server import serving_files

PASSWORD = "s3cr/et#@x"


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(cameras, "FIRST_PAUSE_SECONDS", 0.01)


def paced(images, seconds=0.03):
    for image in images:
        yield image
        time.sleep(seconds)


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
                cameras.Camera(source, 1, pytest.fail)
            assert "s3cr" not in "".join(traceback.format_exception(raised.value))


def test_a_broken_or_stalled_stream_is_opened_again_and_the_counts_carry_on(spotter, monkeypatch, caplog):
    monkeypatch.setattr(cameras, "TIMEOUT_SECONDS", 1)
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
    assert "s3cr" not in caplog.text


def test_a_slow_reader_gets_new_frames_and_the_rest_are_counted():
    with mjpeg_camera(paced(walk([30]) * 1000, 0.01)) as host:
        camera = cameras.Camera(f"http://{host}/video", 1, queue.SimpleQueue().put)
        frames = iter(camera)
        next(frames)
        time.sleep(1.2)
        asked, frame = datetime.now(UTC), next(frames)
        camera.close()
    assert (asked - frame.clock).total_seconds() < 1
    assert camera.dropped == frame.number - 1 > 0


def test_a_recording_on_a_server_is_read_whole_and_once_but_a_playlist_is_not_followed(spotter, tmp_path):
    clip(tmp_path / "a.ts", walk([30] * 30))
    put(tmp_path / "a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\na.ts\n#EXT-X-ENDLIST\n")
    with serving_files(tmp_path) as address:
        assert [result.frame for result in Predictor(spotter).stream(f"{address}/a.ts")] == list(range(30))
        with pytest.raises(UserError, match="playlists are not followed"):
            cameras.Camera(f"{address}/a.m3u8", 1, pytest.fail)
