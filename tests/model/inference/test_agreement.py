import numpy as np

from model.imaging.detections import Detections
from model.inference.agreement import Agreement


def found(*rows):
    """Each row is a class number, then xmin and xmax of a box that is 10 high."""
    boxes = np.array([(xmin, 0, xmax, 10) for _, xmin, xmax in rows], np.float32).reshape(-1, 4)
    return Detections(boxes, np.ones(len(rows)), np.array([row[0] for row in rows], np.int32))


def test_classes_match_by_name_and_a_relabelled_box_is_lost_and_gained():
    agreement = Agreement(["cat", "sofa", "dog", "cow"], ["couch", "fox", "cat"])
    changes = agreement.add(found((0, 0, 10), (1, 20, 30), (2, 40, 50)), found((1, 40, 50), (2, 1, 11), (0, 20, 30)))
    assert (changes.lost.tolist(), changes.gained.tolist()) == ([False, False, True], [True, False, False])
    assert agreement.by_class() == {"cat": (1, 0, 0), "sofa": (1, 0, 0), "dog": (0, 0, 1), "fox": (0, 1, 0)}


def test_a_box_is_matched_once_by_its_best_overlap_and_not_below_a_half():
    agreement = Agreement(["cat"], ["cat"])
    changes = agreement.add(found((0, 0, 10), (0, 50, 60)), found((0, 2, 12), (0, 0, 10), (0, 54, 64)))
    assert (changes.lost.tolist(), changes.gained.tolist()) == ([False, True], [True, False, True])


def test_images_add_up_and_may_be_empty():
    agreement, one = Agreement(["cat"], ["cat"]), found((0, 0, 10))
    for old, new in ((found(), found()), (one, found()), (found(), one), (found(), one), (one, one)):
        agreement.add(old, new)
    assert (agreement.images, agreement.total()) == (5, (1, 2, 1))
