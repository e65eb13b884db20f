import numpy as np
from PIL import Image

from model.imaging.detections import Detections
from training.curation import doubts, doubts_page
from training.datasets.records import Kind, Label, Sample

CLASSES = ["cat", "<dog>"]


def photo(name, labels, found, kind=Kind.OBJECT):
    """Labels are (class, xmin, xmax), and detections the same with a score. All are 20 high."""
    ours, theirs = (
        np.array([[r[1], 0, r[2], 20] for r in rows], np.float32).reshape(-1, 4) for rows in (labels, found)
    )
    classes, kinds = np.array([row[0] for row in labels], np.int32), np.full(len(labels), kind, np.uint8)
    scores, numbers = np.array([row[3] for row in found]), np.array([row[0] for row in found], np.int32)
    return Sample(name, name, 100, 20, ours, classes, kinds), Detections(theirs, scores, numbers)


def audit(*photos):
    return doubts.find(*zip(*photos, strict=True), CLASSES)


RIGHT = [photo(f"{n}.png", [(0, 0, 20)], [(0, 1, 20, 0.9), (1, 0, 20, 0.05)]) for n in range(40)]
WRONG = [
    photo("swapped.png", [(0, 0, 20)], [(1, 0, 20, 0.9), (0, 0, 20, 0.05)]),
    photo("missing.png", [], [(1, 40, 60, 0.8), (0, 41, 60, 0.3)]),
    photo("loose.png", [(0, 0, 50)], [(0, 0, 20, 0.9)]),
    photo("nothing.png", [(0, 0, 20)], []),
]


def test_each_kind_of_error_is_found_and_right_labels_are_not():
    found = audit(*RIGHT, *WRONG)
    assert [(doubt.image, doubt.kind, doubt.label, doubt.suggested) for doubt in found] == [
        ("swapped.png", "wrong-class", "cat", "<dog>"),
        ("missing.png", "missing", None, "<dog>"),
        ("loose.png", "loose", "cat", "cat"),
        ("nothing.png", "spurious", "cat", None),
    ]
    assert found[1].to_dict() == {
        "image": "missing.png",
        "kind": "missing",
        "label": None,
        "suggested": "<dog>",
        "score": found[1].score,
        "box": {"xmin": 40, "ymin": 0, "xmax": 60, "ymax": 20},
    }


def kinds_of(found, *names):
    return [doubt.kind for doubt in found if doubt.image in names]


def test_where_labels_leave_many_objects_out_a_faint_wrong_class_comes_before_a_sure_missing_box():
    both = photo("swapped.png", [(0, 0, 20)], [(1, 0, 20, 0.4)]), photo("missing.png", [], [(0, 40, 60, 0.9)])
    sparse = [photo(f"{n}.jpg", [(0, 0, 20)], [(0, 0, 20, 0.9), (0, 40, 60, 0.9)]) for n in range(40)]
    assert kinds_of(audit(*sparse, *both), "swapped.png", "missing.png") == ["wrong-class", "missing"]


def test_where_the_model_mixes_up_classes_a_fainter_missing_box_comes_before_a_sure_wrong_class():
    both = photo("swapped.png", [(0, 0, 20)], [(1, 0, 20, 0.9)]), photo("missing.png", [], [(0, 40, 60, 0.7)])
    mixed = [photo(f"{n}.jpg", [(n % 2, 0, 20)], [(0, 0, 20, 0.9)]) for n in range(40)]
    assert kinds_of(audit(*mixed, *both), "swapped.png", "missing.png") == ["missing", "wrong-class"]


def test_ignored_regions_and_classes_that_the_model_cannot_find_raise_no_doubts():
    crowd = photo("crowd.png", [(0, 0, 100)], [(1, 40, 60, 0.9)], Kind.CROWD)
    assert audit(*RIGHT, crowd, *[photo("hard.png", [(1, 0, 20)], [])] * 5) == []


def test_a_doubt_holds_until_its_label_is_mended():
    swapped, missing, *_ = audit(*RIGHT, *WRONG)
    cat, dog = Label("cat", (0, 0, 20, 20)), Label("<dog>", (40, 0, 60, 20))
    assert swapped.holds([cat, dog]) and not swapped.holds([cat._replace(name="<dog>")])
    assert missing.holds([cat]) and missing.holds([]) and not missing.holds([cat, dog])


def test_the_page_has_a_crop_for_each_doubt_and_names_stay_text(tmp_path):
    for sample, _ in WRONG:
        Image.new("RGB", (100, 20)).save(tmp_path / sample.name)
    page = doubts_page.render("pets", tmp_path, audit(*RIGHT, *WRONG))
    assert page.count("data:image/jpeg") == 4 and "&lt;dog&gt;" in page and "<dog>" not in page
