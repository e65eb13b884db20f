import pytest

from rcnn_serve.predict import ordering


@pytest.mark.parametrize(
    "names",
    [
        "frame9.jpg frame10.jpg",
        "1700000000.jpg 1700000000.125.jpg 1700000000.25.jpg 1700000000.5.jpg 1700000001.0.jpg",
        "t_9.75_a.png t_10.05_a.png t_10.5_a.png",
        "cam1.1.jpg cam1.9.jpg cam1.10.jpg",
        "12.9.59.jpg 12.10.0.jpg",
    ],
)
def test_frames_go_by_the_numbers_in_their_names(names):
    assert ordering.by_numbers(names.split()[::-1]) == names.split()


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("p1.mp4 p10.mp4 p2.mp4", "p1.mp4 p2.mp4 p10.mp4"),
        ("p10.mp4 p1.mp4 p2.mp4", "p1.mp4 p2.mp4 p10.mp4"),
        ("p99.mp4 p00.mp4",) * 2,
    ],
    ids=["as one shell lists them", "as another does", "as the user chose"],
)
def test_the_parts_of_a_recording(given, read):
    assert ordering.as_recorded(given.split()) == read.split()
