"""The workers of a job, as TF_CONFIG lists them. Worker 0 is the chief."""

import json
import os
import socket
import time
from typing import NamedTuple

from model.errors import LostWorkerError, UserError
from training.console import say

_PATIENCE_SECONDS = 3600


class Place(NamedTuple):
    addresses: list[tuple[str, int]]  # of all workers
    number: int  # of this one


def place_in_job() -> Place:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config:
            return Place([("localhost", 0)], 0)
        chiefs, workers = (config["cluster"].get(kind, []) for kind in ("chief", "worker"))
        number = int(config["task"]["index"]) + (len(chiefs) if config["task"]["type"] == "worker" else 0)
        addresses = [(host.strip("[]"), int(port)) for host, port in (each.rsplit(":", 1) for each in chiefs + workers)]
        if not 0 <= number < len(addresses):
            raise ValueError(f"task {number} is not in the cluster")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"TF_CONFIG is not usable ({error!r}). It should look like "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from error
    return Place(addresses, number)


def wait_for_the_others() -> None:
    """Until each listens, here or in TensorFlow. That one's own wait cannot be ended by a signal."""
    (addresses, number), deadline = place_in_job(), time.monotonic() + _PATIENCE_SECONDS
    family = socket.AF_INET6 if (dual := socket.has_dualstack_ipv6()) else socket.AF_INET
    with socket.create_server(("", addresses[number][1]), family=family, dualstack_ipv6=dual):
        say(f"Worker {number} of {len(addresses)} is waiting for the others.")
        for host, port in addresses[:number] + addresses[number + 1 :]:
            while True:
                try:
                    socket.create_connection((host, port), timeout=5).close()
                    break
                except OSError as error:
                    if time.monotonic() > deadline:
                        raise LostWorkerError(f"The worker at {host}:{port} has not started: {error}") from error
                    time.sleep(0.2)
