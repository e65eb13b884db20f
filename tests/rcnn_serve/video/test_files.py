import itertools
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from rcnn_serve.video import files
from rcnn_serve.video.frame import VideoError
from rcnn_serve.video.timing import Timeline
from tests.support.clips import clip, walk
from tests.support.datasets import put
from tests.support.pictures import PNG, picture

B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}


def read(path, notes=None):
    return list(files.frames(str(path), 1, pytest.fail if notes is None else notes.append))


def red_box(image):
    pixels = np.asarray(image, int)
    return Image.fromarray(pixels[..., 0] - pixels[..., 1] > 128).getbbox()


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *((f"a.{suffix}", "libx264") for suffix in ("avi", "mp4", "mkv", "ts", "h264", "flv", "asf")),
        *((f"a.{suffix}", "mpeg4") for suffix in ("avi", "mkv")),
        *((f"a.{suffix}", "mpeg2video") for suffix in ("mpg", "m2v", "avi")),
        ("a.hevc", "libx265"),
    ],
)
def test_times_rise_evenly_with_b_frames_in_any_container(name, codec, tmp_path):
    options = {"libx264": B_FRAMES, "libx265": {"x265-params": "log-level=none"}}.get(codec, {"bf": "2"})
    frames = read(clip(tmp_path / name, walk(range(20, 100, 8)), codec, 30, options=options))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(10) / 30, abs=0.002)
    assert [red_box(frame.content)[0] for frame in frames] == pytest.approx(range(10, 90, 8), abs=2)
    assert frames[0].rate == pytest.approx(30, rel=0.05)


def test_time_goes_on_where_two_recordings_were_joined(tmp_path):
    part = clip(tmp_path / "a.ts", walk([20] * 20)).read_bytes()
    put(tmp_path / "a.ts", part * 2)
    assert [frame.time for frame in read(tmp_path / "a.ts", [])] == pytest.approx(np.arange(40) / 10)


@pytest.mark.parametrize(
    ("stamps", "times"),
    [([5, 7, 6, 8], [0, 2, 2.001, 3]), ([3, 3, 3, None], [0, 1, 2, 3]), ([90, 91, 0, 1, 5], [0, 1, 2, 3, 7])],
    ids=["out of order", "stuck", "starting again, then a gap"],
)
def test_bad_stamps_still_give_rising_times(stamps, times):
    timeline = Timeline()
    assert [timeline.place(stamp, 1) for stamp in stamps] == times


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("stored_width", [64, 192])
def test_anamorphic_frames_are_as_wide_as_a_player_shows_them(name, stored_width, tmp_path):
    stored = picture().resize((stored_width, 96))
    (frame, _) = read(clip(tmp_path / name, [stored] * 2, sample_aspect_ratio=Fraction(128, stored_width)))
    assert frame.content.size == (128, 96)
    assert red_box(frame.content) == pytest.approx((20, 10, 60, 40), abs=2)


@pytest.mark.parametrize("degrees", [0, 90, 180])
def test_a_front_cameras_mirror_is_applied(degrees, tmp_path):
    stored = picture().transpose(Image.Transpose.FLIP_LEFT_RIGHT).rotate(-degrees, expand=True)
    (frame,) = read(clip(tmp_path / "a.mp4", [stored], prepare=lambda s: s.set_display_rotation(degrees, hflip=True)))
    assert red_box(frame.content) == pytest.approx((20, 10, 60, 40), abs=2)


# BT.2408's levels: 26 nits for a grey card and 203 for white. Then the peak, and a dark BT.709 red in BT.2020.
@pytest.mark.parametrize(
    ("transfer", "signals"),
    [(18, [0.38, 0.75, 1, (0.5, 0.1994, 0.1094)]), (16, [0.38, 0.58, 1, (0.4434, 0.2550, 0.1612)])],
    ids=["HLG", "PQ"],
)
def test_hdr_is_shown_as_sdr(transfer, signals, tmp_path):
    frames = []
    for signal in signals:
        frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), np.multiply(signal, 65535), np.uint16), "rgb48le")
        frames.append(frame.reformat(format="yuv420p10le", dst_colorspace=9, dst_color_range=1))
    tags = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9}
    path = clip(tmp_path / "a.mov", frames, options={"qp": "0"}, pix_fmt="yuv420p10le", **tags)
    grey, white, peak, red = (frame.content.getpixel((16, 16)) for frame in read(path))
    assert (*grey, *white, *peak) == pytest.approx([108] * 3 + [244] * 3 + [254] * 3, abs=4)
    assert (red[0], max(red[1:]) < 25) == (pytest.approx(174, abs=5), True)


@pytest.mark.parametrize("position", [0.25, 0.95])
def test_a_bad_packet_costs_one_frame_and_is_named(position, tmp_path):
    path = clip(tmp_path / "a.mp4", walk(range(20, 60)), options={"bf": "0"})
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux() if packet.size][lost := int(40 * position)]
    content = path.read_bytes()
    put(path, content[:start] + b"\xff" * 8 + content[start + 8 :])
    frames = read(path, notes := [])
    assert [round(10 * frame.time) for frame in frames] == [n for n in range(40) if n != lost]
    gap = f"{path} has no frames between {(lost - 1) / 10:.2f} s and {(lost + 1) / 10:.2f} s."
    assert notes == [gap, f"Left out: damaged packets in {path} (1)."]


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.mp4", "a.avi", "a.flv"])
@pytest.mark.parametrize("filler", [np.random.default_rng(0).bytes, bytes], ids=["noise", "zeros"])
def test_reading_goes_on_after_damage_and_the_gap_is_reported_with_its_time(name, filler, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (60, 64, 96, 3), np.uint8)
    options = {"g": "10", "crf": "12", "preset": "ultrafast"}
    content = clip(path := tmp_path / name, map(Image.fromarray, noise), options=options).read_bytes()
    third = len(content) // 3  # more than MPEG-TS searches at once
    put(path, content[:third] + filler(third) + content[2 * third :])
    frames = read(path, notes := [])
    times = [frame.time for frame in frames]
    gaps = [
        f"{path} has no frames between {a:.2f} s and {b:.2f} s." for a, b in itertools.pairwise(times) if b - a > 0.25
    ]
    assert (times[-1], len(gaps), [note for note in notes if "between" in note]) == (5.9, 1, gaps)


def test_one_damaged_stamp_makes_no_gap():
    timeline, stamps = Timeline(), [0, 1, 5000, 3, -700, 5, None]
    assert [timeline.place(a, 1, b) for a, b in itertools.pairwise(stamps)] == [0, 1, 2, 3, 4, 5]


def test_of_two_video_streams_the_default_one_is_read(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        streams = [container.add_stream("mpeg4", 10, width=width, height=48) for width in (32, 64)]
        streams[1].disposition = av.stream.Disposition.default
        for stream in streams:
            container.mux([*stream.encode(av.VideoFrame.from_image(picture())), *stream.encode()])
    assert [frame.size for frame in read(tmp_path / "a.mkv")] == [(64, 48)]


@pytest.mark.parametrize(
    ("name", "codec", "step"), [("a.h264", "libx264", 0.25), ("a.mjpeg", "mjpeg", 0.25), ("a.mp4", "libx264", 0.1)]
)
def test_a_given_rate_times_a_file_that_has_no_times(name, codec, step, tmp_path):
    path = clip(tmp_path / name, walk([20] * 3), codec, color_range=2)
    frames = list(files.frames(str(path), 1, (notes := []).append, fps=4))
    assert ([frame.time for frame in frames], frames[0].rate) == ([0, step, 2 * step], 1 / step)
    assert ["times of its own" in note for note in notes] == [True] * (step == 0.1)


@pytest.mark.parametrize(
    ("size", "matrix", "tag"), [((1280, 720), "ITU709", 2), ((720, 576), "ITU601", 2), ((1280, 720), "ITU601", 6)]
)
def test_an_untagged_video_has_the_colours_that_players_give_its_size(size, matrix, tag, tmp_path):
    frame = av.VideoFrame.from_image(Image.new("RGB", size, (40, 200, 60)))
    planes = frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=1).to_ndarray()
    (read_back,) = read(clip(tmp_path / "a.mp4", [av.VideoFrame.from_ndarray(planes, "yuv420p")], colorspace=tag))
    assert read_back.content.getpixel((9, 9)) == pytest.approx((40, 200, 60), abs=4)


def test_a_pixel_aspect_that_changes_midway_is_followed(tmp_path):
    wide = clip(tmp_path / "b.ts", [picture().resize((64, 96))] * 20, sample_aspect_ratio=Fraction(2))
    put(tmp_path / "a.ts", clip(tmp_path / "a.ts", [picture()] * 70).read_bytes() + wide.read_bytes())
    assert [frame.size for frame in read(tmp_path / "a.ts", [])] == [(128, 96)] * 90


@pytest.mark.parametrize("seconds", [1, 6], ids=["short sound", "long sound"])
@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.wmv", "wmv2", "wmav2"),
        ("a.mkv", "mpeg4", "aac"),
        ("a.mp4", "mpeg4", "aac"),
        ("a.avi", "mpeg4", "libmp3lame"),
        ("a.flv", "flv", "aac"),
    ],
)
def test_only_a_cut_file_is_called_truncated_however_long_its_sound(name, codec, sound, seconds, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (40, 32, 48, 3), np.uint8)
    path = clip(tmp_path / name, map(Image.fromarray, noise), codec, sound=(sound, seconds))
    assert len(read(path)) == 40
    put(path, path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(VideoError, match="is truncated"):
        read(path, [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile a.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(name, text, tmp_path, monkeypatch):
    clip(tmp_path / "a.ts", walk([20] * 5))
    put(tmp_path / name, text)
    with av.open(str(tmp_path / name)) as container:  # left to itself, FFmpeg does
        assert len(list(container.decode())) == 5
    with pytest.raises(VideoError, match="is a playlist"):
        read(tmp_path / name)
    monkeypatch.setattr(files, "PLAYLIST_STARTS", ())  # the guard is not that list, which only words the message
    with pytest.raises(VideoError, match="cannot be read"):
        read(tmp_path / name)


def test_text_and_stills_are_no_videos_though_ffmpeg_plays_them(tmp_path):
    put(tmp_path / "a.txt", "Some notes.\n" * 500)
    put(tmp_path / "b", PNG)
    put(tmp_path / "c.bin", bytes(4000))
    clip(tmp_path / "d.dat", walk([20] * 5), kind="mpegts")
    assert [path.name for path in tmp_path.iterdir() if files.is_video(str(path))] == ["d.dat"]
