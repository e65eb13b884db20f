"""Where boxes are heading: a Kalman filter with constant velocity for each, whose steps are seconds and not frames.

A state holds (x, y, width, height), with x and y at the box's centre. Lengths below are in a box's size, the root of
its area, so that they suit near and far objects at any resolution.
"""

import numpy as np

STATE = np.dtype(
    [
        ("mean", float, 4),
        ("velocity", float, 4),  # each second
        ("variance", float, 4),
        ("covariance", float, 4),  # of each coordinate with its own velocity
        ("velocity_variance", float, 4),
    ]
)

_JITTER = np.array([0.06, 0.06, 0.14, 0.10])  # of a detector's box
_WANDER = np.array([0.10, 0.05, 0.20, 0.08])  # in a second, whatever the velocity
_ACCELERATION = np.array([0.35, 0.25, 0.03, 0.05])  # in a second
_TURNING = np.array([0.35, 0.25, 0, 0])  # more of that, as a share of the speed
_FIRST_SPEED = np.array([2.0, 1.5, 0.1, 0.1])  # each second
_SUDDEN = 4  # standard deviations
_TAILS = 4  # Student's degrees of freedom: a box that is partly hidden is far off in one or two coordinates


def measured(boxes: np.ndarray) -> np.ndarray:
    """[N, 4] corners -> [N, 4] centres and sides"""
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).clip(1)], dtype=float)


def _size(means: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(means[:, 2:].clip(4).prod(1, keepdims=True)))


def corners(means: np.ndarray) -> np.ndarray:
    """The reverse of `measured`."""
    return np.hstack([means[:, :2] - means[:, 2:] / 2, means[:, :2] + means[:, 2:] / 2])


def start(seen: np.ndarray, velocity: np.ndarray | float = 0) -> np.ndarray:
    """`velocity` [N, 2] is the first guess."""
    states = np.zeros(len(seen), STATE)
    states["mean"], states["variance"] = seen, (_JITTER * _size(seen)) ** 2
    states["velocity_variance"] = (_FIRST_SPEED * _size(seen)) ** 2
    states["velocity"][:, :2] = velocity
    return states


def predict(states: np.ndarray, seconds: float) -> None:
    size, speed = _size(states["mean"]), np.hypot(*states["velocity"][:, :2].T)[:, None]
    noise = ((_ACCELERATION * size) ** 2 + (_TURNING * speed) ** 2) * seconds
    states["mean"] += states["velocity"] * seconds
    states["variance"] += (2 * states["covariance"] + (states["velocity_variance"] + noise / 3) * seconds) * seconds
    states["variance"] += (_WANDER * size) ** 2 * seconds
    states["covariance"] += (states["velocity_variance"] + noise / 2) * seconds
    states["velocity_variance"] += noise


def surprise(states: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The negative log-likelihood of each state's box: [N], [N, 4] -> [N]. It is 0 for a sure and exact prediction."""
    jitter = (_JITTER * _size(states["mean"])) ** 2
    spread = states["variance"] + jitter
    errors = (seen - states["mean"]) ** 2 / spread
    return np.asarray(((_TAILS + 1) * np.log1p(errors / _TAILS) + np.log(spread / jitter)).sum(1) / 2)


def reach(states: np.ndarray, step: float) -> np.ndarray:
    """[N, 2]: how far from its predicted centre a box can be at all. It may have turned back in the last `step`."""
    turn = 2 * np.abs(states["velocity"][:, :2]) * step
    return np.asarray(states["mean"][:, 2:] / 2 + np.maximum(3 * np.sqrt(states["variance"][:, :2]), turn))


def corrected(states: np.ndarray, seen: np.ndarray, doubt: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """`doubt` [N] multiplies the jitter. `unseen` [N] are the seconds since each one's last box."""
    states = states.copy()
    error = seen - states["mean"]
    jitter = (_JITTER * _size(states["mean"]) * doubt[:, None]) ** 2
    # A box that changes shape is probably cut short or merged with another, which also moves its centre.
    jitter[:, :2] += (error[:, 2:] / 2) ** 2
    # An error that neither jitter nor drift explains is a sudden turn, as far as the speed allows for one.
    seconds = unseen[:, None].clip(1e-3)
    turn = (error**2 - _SUDDEN**2 * (states["variance"] + jitter)).clip(0, (states["velocity"] * seconds) ** 2)
    states["variance"] += turn
    states["covariance"] += turn / seconds
    states["velocity_variance"] += turn / seconds**2
    spread = states["variance"] + jitter
    gain, velocity_gain = states["variance"] / spread, states["covariance"] / spread
    states["mean"] += gain * error
    states["velocity"] += velocity_gain * error
    states["velocity_variance"] -= velocity_gain * states["covariance"]
    states["variance"] *= 1 - gain
    states["covariance"] *= 1 - gain
    return states
