"""Which of a job's workers this process is. Worker 0 is the chief."""

import json
import os
from typing import NamedTuple

from model.errors import UserError


class Place(NamedTuple):
    workers: int
    number: int


def place_in_job() -> Place:
    """How many workers TF_CONFIG lists, and which of them this is."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config:
            return Place(1, 0)
        chiefs, workers = (len(config["cluster"].get(kind, [])) for kind in ("chief", "worker"))
        index = int(config["task"]["index"]) + (chiefs if config["task"]["type"] == "worker" else 0)
        if not 0 <= index < chiefs + workers:
            raise ValueError(f"task {index} is not in the cluster")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"TF_CONFIG is not usable ({error!r}). It should look like "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from error
    return Place(chiefs + workers, index)
