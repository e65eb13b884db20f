"""Which sighting belongs to which track.

As in ByteTrack (Zhang et al., 2022), strong boxes are matched first, and weak ones only keep tracks going. As in Deep
SORT (Wojke et al., 2017), a match is judged by motion and by looks. Costs are negative log-likelihoods.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from rcnn_serve.video import boxes, edges, looks, motion
from rcnn_serve.video.sightings import SAME_BOX, Kinds, Sightings
from rcnn_serve.video.tracks import LONGEST_STEP_SECONDS, PATIENCE_SECONDS, WEAK_SECONDS, is_proven

_MOST_COST, _MOST_WEAK_COST = 22.0, 10.0
_LOOK_COST, _TRIAL_COST, _OTHER_CLASS_COST = 6.5, 4.0, 3.0
_APPEARING_COST = 3.0  # of a new object in the middle of the frame: most come in from an edge
_SAME_SHAPE = 0.75  # the least ratio of two widths, or of two heights
_RETURNING = 1.2  # the most difference in looks for one that is new, or was long hidden, and is far off
_SAME_PLACE = 0.6  # overlap
_LONGEST_JUMP, _JUMP_COST = 2.0, 16.0  # in the box's own sides
# A leap is a new object's first move, when it is too long for the motion model. It is measured in the box's own sides.
_LONGEST_LEAP, _FASTEST_LEAP = 3.2, 20.0  # in all, and in a second
_LEAP_COST, _LEAP_COST_EACH, _USUAL_LEAP_COST = 6.0, 1.0, 1.0
_USUAL_LEAP_ERROR = 0.25


class Now(NamedTuple):
    time: float
    step: float  # seconds since the frame before
    size: tuple[int, int]


class Matches(NamedTuple):
    owners: np.ndarray  # for each sighting, its track's row or -1
    is_leap: np.ndarray  # for each sighting
    is_too_fast: bool  # whether a new object looks like one that has just vanished, farther away than a leap


class _Pairs(NamedTuple):
    """Each track with each of the sightings nearest to it. All are [P]."""

    rows: np.ndarray  # of the tracks
    columns: np.ndarray  # of the sightings
    unlikeness: np.ndarray  # of their colours
    is_alike: np.ndarray  # in colours and in shape


def match(tracks: np.ndarray, seen: Sightings, kinds: Kinds, now: Now) -> Matches:
    pairs = _pairs(tracks, seen, now)
    rows, columns = pairs.rows, pairs.columns
    steady, leaping = _steady_costs(tracks, seen, pairs, now), _leap_costs(tracks, seen, pairs, now)
    costs = np.minimum(steady, leaping) + _LOOK_COST * pairs.unlikeness + _class_costs(tracks, seen, pairs, kinds)
    costs += _TRIAL_COST * ~is_proven(tracks)[rows]

    is_strong = seen.is_strong[columns]
    spared = _APPEARING_COST * (~edges.is_near(seen.boxes, now.size))[columns]
    chosen = _assign(rows, columns, np.where(is_strong & (costs < _MOST_COST), _MOST_COST - costs + spared, 0))
    is_free = ~(tracks["has_moved"] & (now.time - now.step - tracks["seen_well"] > WEAK_SECONDS))
    is_free[rows[chosen]] = False
    weak = _assign(rows, columns, np.where(~is_strong & is_free[rows], _MOST_WEAK_COST - costs, 0))
    chosen = np.concatenate([chosen, weak])

    owners, is_leap = np.full(len(seen.rows), -1), np.zeros(len(seen.rows), bool)
    owners[columns[chosen]], is_leap[columns[chosen]] = rows[chosen], (leaping <= steady)[chosen]
    has_vanished = is_free & (tracks["sightings"] == 1) & (now.time - tracks["seen"] < 1.5 * now.step)
    is_too_fast = pairs.is_alike & is_strong & (has_vanished & is_proven(tracks))[rows] & (owners[columns] < 0)
    return Matches(owners, is_leap, bool(is_too_fast.any()))


def _pairs(tracks: np.ndarray, seen: Sightings, now: Now) -> _Pairs:
    rows, columns = boxes.nearest(tracks["state"]["mean"][:, :2], boxes.centres(seen.boxes))
    unlikeness = looks.difference(tracks["look"][rows], seen.looks[columns])
    before, after = boxes.sides(tracks["box"])[rows], boxes.sides(seen.boxes)[columns]
    was_cut, is_cut = (edges.is_cut(each, now.size).reshape(-1, 2, 2).any(1) for each in (tracks["box"], seen.boxes))
    fits = (was_cut[rows] | (before >= _SAME_SHAPE * after)) & (is_cut[columns] | (after >= _SAME_SHAPE * before))
    return _Pairs(rows, columns, unlikeness, fits.all(1) & (unlikeness <= looks.ALIKE))


def _steady_costs(tracks: np.ndarray, seen: Sightings, pairs: _Pairs, now: Now) -> np.ndarray:
    """For an object that is about where its motion leads."""
    rows, states, measured = pairs.rows, tracks["state"], motion.measured(seen.boxes)[pairs.columns]
    error = np.abs(measured[:, :2] - states["mean"][rows, :2])
    is_near = (error <= motion.reach(states, now.step)[rows]).all(1)
    unseen = (now.time - tracks["seen"])[rows]
    if now.step > LONGEST_STEP_SECONDS:
        # Anything may have happened meanwhile. Only what has kept its course, or its place, is known again.
        is_on_course = (error <= states["mean"][rows, 2:] / 2).all(1) & (unseen <= PATIENCE_SECONDS)
        is_on_course &= tracks["has_moved"][rows]
        is_in_place = pairs.is_alike & (boxes.iou(tracks["box"][rows], seen.boxes[pairs.columns]) >= _SAME_PLACE)
        return np.where(is_in_place | (pairs.is_alike & is_on_course), 0, np.inf)
    is_new = (tracks["sightings"] == 1)[rows]
    has_strayed = ((unseen > LONGEST_STEP_SECONDS) | is_new) & (error > states["mean"][rows, 2:]).any(1)
    is_near &= ~has_strayed | (pairs.unlikeness <= _RETURNING)
    costs = np.full(len(rows), np.inf)
    costs[is_near] = motion.surprise(states[rows[is_near]], measured[is_near])
    # A box may jump for a frame. That is likelier than one object vanishing just as its double appears beside it.
    may_jump = pairs.is_alike & (unseen <= now.step) & (error <= _LONGEST_JUMP * states["mean"][rows, 2:]).all(1)
    return np.where(may_jump & (tracks["sightings"] > 2)[rows], np.minimum(costs, _JUMP_COST), costs)


def _leap_costs(tracks: np.ndarray, seen: Sightings, pairs: _Pairs, now: Now) -> np.ndarray:
    """For an object whose speed is not known yet, and which is known again by its looks."""
    costs, unseen = np.full(len(pairs.rows), np.inf), now.time - tracks["seen"]
    is_new = tracks["sightings"] <= np.where(edges.is_cut(tracks["box"], now.size).any(1), 2, 1)
    is_new &= unseen <= min(2.5 * now.step, LONGEST_STEP_SECONDS)
    which = np.flatnonzero(is_new[pairs.rows] & pairs.is_alike & seen.is_strong[pairs.columns])
    if not len(which):
        return costs
    before, after, seconds = (
        tracks["box"][pairs.rows[which]],
        seen.boxes[pairs.columns[which]],
        unseen[pairs.rows[which]],
    )
    shift, sides = edges.shift(before, after, now.size), np.maximum(boxes.sides(before), boxes.sides(after))
    length = np.hypot(*(shift / sides).T)
    is_usual = np.zeros(len(which), bool)
    # Traffic moves alike. That decides between a leap forwards and a shorter one to the car behind.
    if (is_known := (tracks["sightings"] > 2) & tracks["has_moved"]).any():
        states = tracks["state"][is_known]
        leaps, others = boxes.nearest(boxes.centres(before), states["mean"][:, :2])
        error = (shift[leaps] - states["velocity"][others, :2] * seconds[leaps, None]) / sides[leaps]
        is_usual[leaps[np.hypot(*error.T) <= _USUAL_LEAP_ERROR]] = True
    is_possible = (length >= 2 * _USUAL_LEAP_ERROR) & (length <= np.minimum(_LONGEST_LEAP, _FASTEST_LEAP * seconds))
    costs[which[is_possible]] = np.where(is_usual, _USUAL_LEAP_COST, _LEAP_COST + _LEAP_COST_EACH * length)[is_possible]
    return costs


def _class_costs(tracks: np.ndarray, seen: Sightings, pairs: _Pairs, kinds: Kinds) -> np.ndarray:
    """A track takes a box of another class if the model confuses the two, or if all else is the same."""
    own, other = tracks["kind"][pairs.rows], seen.classes[pairs.columns]
    is_allowed = kinds.confused[own, other] | pairs.is_alike
    which = np.flatnonzero(kinds.may_ride(own, other) & is_allowed)
    expected = motion.corners(tracks["state"]["mean"][pairs.rows[which]])
    is_allowed[which] = boxes.iou(expected, seen.boxes[pairs.columns[which]]) >= SAME_BOX
    is_own = (own == other) | (is_allowed & (tracks["votes"][pairs.rows, other] > 0))
    return np.where(is_own, 0, np.where(is_allowed, _OTHER_CLASS_COST, np.inf))


def _assign(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The positions of the pairs whose gains add up to the most, with each row and each column in one at most."""
    useful = np.flatnonzero(gains > 0)
    rows, columns, gains = rows[useful], columns[useful], gains[useful]
    if not len(useful) or max(np.bincount(rows).max(), np.bincount(columns).max()) == 1:
        return useful
    # Each row has a spare column of its own, for staying alone.
    alone, width, ceiling = np.arange(rows.max() + 1), columns.max() + 1, gains.max() + 1
    costs = np.concatenate([ceiling - gains, np.full(len(alone), ceiling)])
    graph = csr_matrix((costs, (np.concatenate([rows, alone]), np.concatenate([columns, width + alone]))))
    return np.asarray(useful[min_weight_full_bipartite_matching(graph)[1][rows] == columns])
