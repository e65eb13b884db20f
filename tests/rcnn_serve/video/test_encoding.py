import itertools
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from model.imaging.detections import Detections
from model.inference.prediction import Prediction
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.writers.base import Job
from rcnn_serve.predict.writers.drawn import DrawnWriter
from rcnn_serve.video.encoding import VideoFile
from rcnn_serve.video.frame import Frame
from tests.support.full_disk import files_limited_to

FRAMES = [Image.fromarray(pixels) for pixels in np.random.default_rng(0).integers(0, 255, (100, 32, 48, 3), np.uint8)]


def record(path):
    """Returns the file as it stood before it was closed, which is what a kill leaves."""
    with closing(VideoFile(path, (48, 32), Fraction(10))) as video:
        for number, frame in enumerate(FRAMES):
            video.write(frame, number / 10)
        return path.read_bytes()


def numbers(path):
    with av.open(str(path)) as container:
        return [round(frame.time * 10, 3) for frame in container.decode(video=0)]


def test_a_recording_plays_before_it_is_closed_and_is_an_ordinary_mp4_after(tmp_path):
    (tmp_path / "killed.mp4").write_bytes(record(tmp_path / "whole.mp4"))
    assert numbers(tmp_path / "killed.mp4")[:70] == list(range(70))
    assert numbers(tmp_path / "whole.mp4") == list(range(100))
    with av.open(str(tmp_path / "whole.mp4")) as container:
        assert (container.streams.video[0].frames, container.duration) == (100, 10 * av.time_base)


@pytest.mark.parametrize(("share", "least"), [(0.5, 40), (0.999, 100)])
def test_a_full_disk_keeps_what_fitted(share, least, tmp_path):
    record(tmp_path / "whole.mp4")
    room = int(share * (tmp_path / "whole.mp4").stat().st_size)
    with files_limited_to(room), pytest.raises(OSError, match=r"a\.mp4 ends early"):
        record(tmp_path / "a.mp4")
    assert numbers(tmp_path / "a.mp4")[:least] == list(range(least))


def test_a_recording_of_which_no_frame_fitted_is_removed(tmp_path):
    with files_limited_to(1000), pytest.raises(OSError, match=r"a\.mp4 is left out"):
        record(tmp_path / "a.mp4")
    assert not (tmp_path / "a.mp4").exists()


def test_cameras_that_take_turns_get_a_video_each_in_the_size_of_their_first_frame(tmp_path):
    out, nothing = Destination(tmp_path, [], ["drawn"], False), Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0))
    with out.opened(), closing(DrawnWriter(out, Job(["a"], has_clock=True))) as writer:
        for number, name in itertools.product(range(4), ("front", "back")):
            image = FRAMES[number].resize((48 * (number + 1), 32))
            frame = Frame(name, image, name, number, number / 10, Fraction(10))
            writer.write(frame, Prediction.of(frame, *image.size, nothing, ["a"]))
    for name in ("front", "back"):
        with av.open(str(tmp_path / f"drawn/{name}.mp4")) as container:
            assert [frame.width for frame in container.decode(video=0)] == [48] * 4
