"""What is known of each followed object, as the rows of one array."""

import numpy as np

from rcnn_serve.video import looks, motion

PATIENCE_SECONDS = 3.0  # for an object that is out of sight
LONGEST_STEP_SECONDS = 1.2  # between two frames, for a moving object to be picked up
TRIAL_SECONDS = 0.3  # of sure boxes that a new track needs, unless one is also clear of other objects
WEAK_SECONDS = 2.0  # for which weak boxes alone keep a track going. After that they only keep a still one's number


def empty(classes: int) -> np.ndarray:
    fields = [
        ("key", int),
        ("number", int),  # 0 while it is on trial
        ("votes", np.float32, (classes,)),  # the sum of its scores as each class
        ("kind", int),  # the class with the most
        ("best", float),  # score
        ("proof", float),  # seconds of sure boxes, or their worth in weaker ones
        ("look", np.float32, looks.SHAPE),
        ("state", motion.STATE),
        ("sightings", int),
        ("box", float, 4),  # the latest
        ("expected", float, 4),  # where that was predicted to be
        ("seen", float),  # when
        ("seen_well", float),  # when its latest strong box was
        ("first_box", float, 4),
        ("first_step", float),  # seconds from the frame before that box, or 0 if that frame tells nothing
        ("born", float),
        ("has_moved", bool),  # out of a box of its size at its first place
        ("came_from", float, 2),  # a point on the frame's edge, or NaN
        ("left_at", float, 2),  # the same
    ]
    return np.zeros(0, fields)


def is_proven(tracks: np.ndarray) -> np.ndarray:
    return np.asarray((tracks["number"] > 0) | (tracks["proof"] >= TRIAL_SECONDS))
