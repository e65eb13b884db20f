"""Tracks and counts of boxes on known paths. All objects look alike, unless a test says otherwise."""

import itertools
import pickle
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw

from model.imaging.detections import Detections
from model.inference.filtering import Filter
from model.inference.prediction import Prediction
from rcnn_serve.video.following import Follower, needed
from rcnn_serve.video.frame import Frame
from rcnn_serve.video.regions import LinesAndZones

SIZE, DOOR = (400, 300), {"door": (200, 0, 200, 300)}
GREY = Image.new("RGB", SIZE, "grey")
STREET = Image.fromarray(np.random.default_rng(0).integers(60, 200, (30, 40, 3), np.uint8)).resize(SIZE)
rates = pytest.mark.parametrize("rate", [3, 7, 30])


def path(*stops, y=200, hidden=(0, 0), score=lambda _: 0.9, kind=0, colour=None, jitter=1.0, size=(30, 80), shown=0):
    """`stops` are (seconds, x), or (seconds, x, y), and the box stands on that point. `kind` may depend on the time.

    The frame cuts the box off, and it is found only if more than the share `shown` of it is left.
    """
    times, xs, ys = np.array([(*stop, y)[:3] for stop in stops]).T
    noise = np.random.default_rng(0)

    def at(time):
        if not times[0] <= time <= times[-1] or hidden[0] < time < hidden[1]:
            return None
        x, y = np.array([np.interp(time, times, xs), np.interp(time, times, ys)]) + noise.uniform(-jitter, jitter, 2)
        box = np.clip((x - size[0] / 2, y - size[1], x + size[0] / 2, y), 0, SIZE * 2)
        if np.prod(box[2:] - box[:2]) <= shown * np.prod(size):
            return None
        return box.tolist(), score(time), kind(time) if callable(kind) else kind, colour

    return at


class Model:
    classes = ("red", "green", "person", "bicycle")

    def thresholds(self):
        return [0.5] * 4


def follow(
    *paths, rate=10, seconds=6, times=None, lines=DOOR, zones=None, wanted=None, view=None, notes=None, follower=None
):
    """`view` gives the camera's shift to the right at each time, and the scene that it looks at."""
    wanted, note = wanted or Filter(), pytest.fail if notes is None else notes.append
    follower = follower or Follower(Model(), wanted, LinesAndZones.of(lines, zones), SIZE, note)
    results, times = [], times or [number / rate for number in range(int(seconds * rate) + 1)]
    for number, time in enumerate(times):
        rows = sorted((row for at in paths if (row := at(time))), key=lambda row: -row[1])
        boxes, scores, kinds, colours = zip(*rows, strict=True) if rows else ((), (), (), ())
        shift, scene = view(time) if view else (0, GREY)
        image, boxes = scene.copy(), np.array(boxes, np.float32).reshape(-1, 4)
        for box, colour in zip(boxes, colours, strict=True):
            ImageDraw.Draw(image).rectangle(box.tolist(), colour or "grey")
        found = Detections(boxes + np.float32((shift, 0) * 2), np.array(scores), np.array(kinds, int))
        image = ImageChops.offset(image, shift, 0)
        frame = Frame("clip", image, "clip", number, time, Fraction(rate), is_last=time == times[-1])
        found = needed(Model(), wanted).apply(found, Model())
        results.append(follower.follow(frame, Prediction.of(frame, *SIZE, found, Model.classes)))
    return results


def numbers(results):
    return {track for result in results for track in result.tracks.tolist()}


def counts(results, line="door"):
    return tuple(sum(results[-1].lines[line][way].values()) for way in ("in", "out"))


@rates
def test_one_that_crosses_while_hidden_keeps_its_number_and_counts(rate):
    results = follow(path((0, 20), (6, 380), hidden=(2, 4)), rate=rate)
    assert (numbers(results), results[-1].lines) == ({1}, {"door": {"in": {"red": 1}, "out": {}}})


@rates
def test_one_that_is_gone_for_long_gets_a_new_number(rate):
    assert numbers(follow(path((0, 100), (7, 100), hidden=(1, 5.5)), rate=rate, seconds=7)) == {1, 2}


@rates
def test_two_that_pass_each_other_keep_their_numbers(rate):
    results = follow(path((0, 20), (6, 380)), path((0, 380), (6, 20), hidden=(2.7, 3.3)), rate=rate)
    assert (results[0].tracks.tolist(), results[-1].tracks.tolist(), counts(results)) == ([1, 2], [1, 2], (1, 1))


def test_two_that_meet_unseen_and_both_turn_back_are_told_apart_by_their_colours():
    left = path((0, 130), (2, 190), (3, 190), (5, 130), hidden=(1.7, 3.3), colour="white")
    right = path((0, 270), (2, 210), (3, 210), (5, 270), hidden=(1.7, 3.3), colour="navy")
    results = follow(left, right, seconds=5)
    assert (results[-1].tracks.tolist(), counts(results)) == ([1, 2], (0, 0))


@rates
@pytest.mark.parametrize(("farthest", "expected"), [(190, (0, 0)), (260, (1, 1))])
def test_one_that_turns_back(rate, farthest, expected):
    results = follow(path((0, 40), (3, farthest), (6, 40)), rate=rate)
    assert (numbers(results), counts(results)) == ({1}, expected)


@pytest.mark.parametrize(("rate", "speed"), [(30, 300), (10, 200), (5, 120)])
def test_a_fast_one_that_bounces(rate, speed):
    results = follow(path((0, 40), (320 / speed, 360), (640 / speed, 40)), rate=rate, seconds=640 / speed)
    assert (numbers(results), counts(results)) == ({1}, (1, 1))


@rates
def test_one_that_lingers_on_the_line_with_a_jittering_box_counts_once(rate):
    results = follow(path((0, 100), (2, 200), (12, 200), (14, 300), jitter=8), rate=rate, seconds=14)
    assert (numbers(results), counts(results)) == ({1}, (1, 0))


def test_in_is_to_the_right_of_a_line_drawn_downwards_and_above_one_drawn_to_the_right():
    lines = {
        "down": (200, 0, 200, 300),
        "up": (200, 300, 200, 0),
        "right": (0, 150, 400, 150),
        "short": (200, 0, 200, 99),
    }
    results = follow(path((0, 100, 250), (6, 300, 100)), lines=lines)
    assert [counts(results, line) for line in lines] == [(1, 0), (0, 1), (1, 0), (0, 0)]
    crossing = next(crossing for result in results for crossing in result.crossings)
    assert crossing[:4] == ("down", "in", "red", 1)


def test_the_frames_bottom_edge_is_on_a_line_and_in_a_zone_that_reach_it():
    results = follow(path((0, 100), (6, 300), y=302), zones={"all": [(0, 0), (400, 0), (400, 300), (0, 300)]})
    assert (counts(results), results[-1].zones) == ((1, 0), {"all": {"red": 1}})


def test_weak_boxes_continue_a_track_but_start_none_and_are_not_shown():
    fading = path((0, 100), (2, 180), (6, 300), score=lambda time: 0.9 if time < 2 else 0.2)
    results = follow(fading, path((0, 300), (6, 100), y=100, score=lambda _: 0.3))
    assert (numbers(results), counts(results), len(results[30])) == ({1}, (1, 0), 0)


@rates
@pytest.mark.parametrize(("came_from", "expected"), [(100, {1}), (20, {1, 2})])
def test_weak_boxes_keep_the_number_of_what_never_moved_but_not_its_place_in_a_zone(rate, came_from, expected):
    parked = path((0, came_from), (1, 100), (15, 100), score=lambda time: 0.2 if 2 < time < 14 else 0.9)
    results = follow(parked, rate=rate, seconds=15, lines=None, zones={"bay": (50, 150, 150, 150, 100, 300)})
    assert numbers(results) == expected
    assert [results[second * rate].zones["bay"].get("red", 0) for second in (3, 10, 15)] == [1, 0, 1]


def test_a_high_threshold_hides_boxes_but_loses_no_crossing():
    late = path((0, 100), (6, 300), score=lambda time: 0.95 if time > 5 else 0.6)
    results = follow(late, path((0, 300), (6, 100), y=100, score=lambda _: 0.6), wanted=Filter(0.9))
    assert (numbers(results), counts(results), len(results[40])) == ({1}, (1, 0), 0)


def test_a_false_alarm_of_one_frame_gets_no_number():
    assert numbers(follow(path((1, 50), (1.05, 50), score=lambda _: 0.6))) == set()


def test_a_zone_holds_what_stands_in_it_now_through_a_missed_frame():
    notched = {"till": (100, 100, 300, 100, 300, 250, 220, 250, 220, 150, 180, 150, 180, 250, 100, 250)}
    results = follow(path((0, 20), (6, 380), hidden=(1.85, 2.15)), lines=None, zones=notched)
    assert [results[n].zones["till"].get("red", 0) for n in (5, 20, 30, 40, 55)] == [0, 1, 0, 1, 0]


def test_what_is_kept_does_not_grow_with_the_number_of_passers_by():
    def kept(passers):
        follower = Follower(Model(), Filter(), LinesAndZones.of(DOOR, {"z": (0, 0, 400, 0, 0, 300)}), SIZE, print)
        paths = [path((5 * n, 120), (5 * n + 2, 280)) for n in range(passers)]
        assert counts(follow(*paths, rate=2, seconds=5 * passers, follower=follower)) == (passers, 0)
        return len(pickle.dumps(follower))

    assert kept(40) <= kept(2) + 50


@pytest.mark.parametrize("other", [0, 0.45, 0.6], ids=["alone", "beside a weak box", "beside a strong box"])
def test_one_that_the_model_calls_now_this_and_now_that_counts_once_as_its_votes_winner(other):
    def kind(time):
        return int(round(10 * time) % 3 > 0)

    stops = (0, 40), (6, 360)
    paths = path(*stops, kind=kind), path(*stops, kind=lambda time: 1 - kind(time), score=lambda _: other)
    results = follow(*paths)
    assert (numbers(results), results[-1].lines["door"]["in"]) == ({1}, {"green": 1})
    assert [list(result.labels) for result in results[5:]] == [["green"]] * 56
    assert [counts(follow(*paths, wanted=Filter(labels=[name]))) for name in ("red", "green")] == [(0, 0), (1, 0)]


@pytest.mark.parametrize("bicycle", [(60, 50), (34, 72)], ids=["from the side", "from the front"])
def test_a_person_on_a_bicycle_stays_two_objects(bicycle):
    stops = (0, 40), (6, 360)
    results = follow(path(*stops, kind=2, hidden=(1, 2)), path(*stops, kind=3, size=bicycle, hidden=(-1, 0.5)))
    assert (numbers(results), results[-1].lines["door"]["in"]) == ({1, 2}, {"person": 1, "bicycle": 1})


def traffic(lengths, apart, colours, start=0.0, rate=5):
    """Cars of 40 pixels that move `lengths` between frames, and follow each other by `apart` seconds."""
    seconds = 480 / (40 * lengths * rate)
    starts = [0.3 + start / rate + n * apart for n in range(len(colours))]
    return [
        path((at, -40), (at + seconds, 440), size=(40, 18), colour=colour, shown=0.3)
        for at, colour in zip(starts, colours, strict=True)
    ]


@pytest.mark.parametrize("start", [0, 0.3, 0.6])
@pytest.mark.parametrize("lengths", [0.5, 0.9, 1.25, 1.5, 2, 3])
@pytest.mark.parametrize("colours", [["white", "navy", "red"] * 2, ["navy"] * 6], ids=["unlike", "alike"])
@pytest.mark.slow
def test_fast_cars_each_count_once(lengths, start, colours):
    results = follow(*traffic(lengths, 0.87, colours, start), rate=5, seconds=11)
    assert (counts(results), len(numbers(results))) == ((6, 0), 6)


@pytest.mark.parametrize("start", [0, 0.3, 0.6])
def test_cars_that_look_alike_and_follow_closely_are_not_taken_to_go_backwards(start):
    assert counts(follow(*traffic(1.5, 0.33, ["navy"] * 12, start), rate=5, seconds=7)) == (12, 0)


def test_cars_that_are_too_fast_to_follow_are_not_guessed_at_and_the_run_says_so():
    results = follow(*traffic(4, 1.4, ["white", "navy", "red"]), rate=5, notes=(notes := []))
    assert (counts(results), ["too far apart for how fast" in note for note in notes]) == ((0, 0), [True])


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.7])
def test_frames_that_are_too_far_apart_invent_no_crossing_and_the_run_says_so(rate):
    steps = np.arange(0, 20, 1 / rate)
    callers = [path((time - 0.1, x), (time + 0.1, x)) for time, x in zip(steps, itertools.cycle((160, 240)))]
    results = follow(*callers, path((0, 50), (20, 50), y=100), rate=rate, seconds=19, notes=(notes := []))
    assert (counts(results), len(notes), "too far to follow" in notes[0]) == ((0, 0), 1, True)
    assert len({result.tracks[result.boxes[:, 3].argmin()] for result in results}) == 1  # the one that stands still


@pytest.mark.parametrize("gap", [1.5, 2.5, 5, 600])
def test_after_a_gap_one_on_the_right_does_not_take_the_track_of_one_on_the_left(gap):
    times = [0, 0.1, 0.2, 0.3, *(gap + n / 10 for n in range(3, 9))]
    results = follow(path((0, 160), (0.3, 160)), path((gap, 240), (gap + 1, 240)), times=times, notes=[])
    assert (numbers(results), counts(results)) == ({1, 2}, (0, 0))


def test_one_that_keeps_its_course_through_a_short_gap_counts():
    results = follow(path((0, 20), (6, 380)), times=[n / 10 for n in range(61) if not 20 < n < 40], notes=[])
    assert (numbers(results), counts(results)) == ({1}, (1, 0))


@pytest.mark.parametrize("scene", [GREY, STREET], ids=["blank", "street"])
@pytest.mark.parametrize(
    "shifts", [[40, 80], [-70], [25, -25, 30, -20, 0]], ids=["knocked", "by one car's place", "shaken"]
)
@pytest.mark.slow
def test_a_camera_that_jerks_changes_no_number_and_no_count(scene, shifts):
    colours = {100: "white", 170: "navy", 240: "red", 310: "black"}
    parked = [path((0, x), (6, x), y=60, size=(50, 24), colour=colour, jitter=0.3) for x, colour in colours.items()]
    results = follow(
        *parked,
        path((0, 100), (6, 300), colour="green"),
        zones={"bay": (140, 30, 200, 30, 200, 90, 140, 90)},
        view=lambda time: ([0, *shifts][np.clip(round(10 * time) - 27, 0, len(shifts))], scene),
    )
    assert (len(numbers(results)), counts(results)) == (5, (1, 0))
    assert [result.zones["bay"] for result in results] == [{"red": 1}] * 61


def test_one_object_alone_keeps_its_number_when_the_camera_jerks():
    results = follow(path((0, 150), (6, 150), colour="red"), view=lambda time: (100 * (time > 3), STREET))
    assert (numbers(results), counts(results)) == ({1}, (0, 0))


@pytest.mark.parametrize("scene", [GREY, STREET], ids=["blank", "street"])
def test_objects_that_move_together_are_not_taken_for_the_cameras_motion(scene):
    row = [path((0, 100), (2, 100), (4, 300), (6, 300), y=y, size=(120, 80), colour="navy") for y in (90, 190, 290)]
    assert counts(follow(*row, view=lambda _: (0, scene))) == (3, 0)


def test_a_camera_that_turns_away_says_so_and_counts_nothing_by_it():
    parked = path((0, 150), (6, 150), colour="red")
    results = follow(parked, view=lambda time: (round(35 * time), STREET), notes=(notes := []))
    assert (numbers(results), counts(results), ["turned away" in note for note in notes]) == ({1}, (0, 0), [True])


@pytest.mark.parametrize("end", [297, 299, 300])
def test_a_line_or_a_zone_that_ends_on_the_last_rows_reaches_what_is_cut_off_there(end):
    zones = {"kerb": (250, 250, 350, 250, 350, end, 250, end)}
    results = follow(path((0, 100), (6, 300), y=320), lines={"door": (200, 0, 200, end)}, zones=zones)
    assert (counts(results), results[-1].zones) == ((1, 0), {"kerb": {"red": 1}})


@pytest.mark.parametrize("rate", [5, 25])
@pytest.mark.parametrize("margin", [3, 10, 20])
@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("axis", ["across", "down"])
@pytest.mark.slow
def test_lines_near_an_edge_count_what_comes_in_and_what_leaves(axis, way, margin, rate):
    ends = [(-60, 200), (460, 200)] if axis == "across" else [(200, -20), (200, 380)]
    car = path(*((time, *end) for time, end in zip((0, 4), ends[::way], strict=True)), size=(90, 50), shown=0.4)
    if axis == "across":
        lines = {"first": (margin, 0, margin, 300), "last": (400 - margin, 0, 400 - margin, 300)}
    else:
        lines = {"first": (400, margin, 0, margin), "last": (400, 300 - margin, 0, 300 - margin)}
    results = follow(car, lines=lines, rate=rate, seconds=4.5)
    assert [counts(results, line) for line in lines] == [(1, 0)[::way]] * 2


def test_what_appears_or_vanishes_away_from_the_edges_crosses_no_line_there():
    lines = {"left": (10, 0, 10, 300), "right": (390, 0, 390, 300), "top": (0, 10, 400, 10), "low": (0, 290, 400, 290)}
    results = follow(
        path((1, 100), (3, 300)), path((1, 100, 400), (1.01, 100, 330), (3, 300, 330)), lines=lines, seconds=8
    )
    assert [counts(results, line) for line in lines] == [(0, 0)] * 4


@rates
@pytest.mark.parametrize("jump", [12, 25, 40])
def test_a_box_that_jumps_over_a_line_or_into_a_zone_for_one_frame_counts_nothing(rate, jump):
    jumps = [stop for at in (3, 4) for stop in ((at - 0.01, 194), (at, 194 + jump), (at + 0.01, 194))]
    zones = {"past": (200, 0, 400, 0, 400, 300, 200, 300)}
    results = follow(path((0, 100), (2, 194), *jumps, (5, 194), (6, 150)), rate=rate, zones=zones)
    assert (counts(results), [result.zones["past"] for result in results if result.zones["past"]]) == ((0, 0), [])


@rates
@pytest.mark.parametrize("came_from", [200, 100])
@pytest.mark.slow
def test_a_parked_car_on_a_zones_border_comes_once_at_most(rate, came_from):
    parked = path((0, came_from), (2, 200), (20, 200), size=(120, 60), jitter=4)
    results = follow(parked, rate=rate, seconds=20, lines=None, zones={"bay": (200, 100, 350, 100, 350, 250, 200, 250)})
    assert sum(a.zones != b.zones for a, b in itertools.pairwise(results)) <= 1


def test_each_stay_in_a_zone_is_a_visit_with_its_seconds():
    there_and_back = path((0, 45), (3, 345), (5, 145), (12, 145), jitter=0)
    vanishing = path((1, 150), (2, 150), y=110, jitter=0)
    zones = {"till": (100, 100, 250, 100, 250, 250, 100, 250)}
    results = follow(there_and_back, vanishing, seconds=12, lines=None, zones=zones)
    visits = [*(visit for result in results for visit in result.visits), *results[-1].staying]
    assert [(visit.track, visit.start, visit.end, visit.seconds, visit.outcome) for visit in visits] == [
        (1, 0.6, 2.1, 1.5, "left"),
        (2, 1, 2, 1, "lost"),
        (1, 4, 12, 8, "ongoing"),
    ]


def test_one_that_crosses_in_a_videos_last_frame_counts():
    assert counts(follow(path((0, 110), (2, 210)), rate=3, seconds=2)) == (1, 0)


def test_a_crowd_keeps_its_numbers():
    crowd = [
        path((0, x), (1, x + 20), y=y, size=(8, 12), jitter=0.3) for x in range(10, 370, 18) for y in range(20, 290, 18)
    ]
    results = follow(*crowd, seconds=1)
    assert (len(numbers(results)), counts(results)) == (300, (15, 0))


@pytest.mark.slow
def test_lines_do_not_drift_on_a_camera_that_shakes_for_long():
    shifts = np.random.default_rng(0).integers(-12, 12, 301)
    shifts[[0, -1]] = 0
    last = follow(rate=1, seconds=300, view=lambda time: (int(shifts[round(time)]), STREET))[-1]
    assert last.draw().getpixel((200, 280)) == (0xFF, 0xD6, 0x0A)
