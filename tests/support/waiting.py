import os
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def wait_for(condition, what="the condition", seconds=180):
    """The first true value of `condition()`. The limit is for hangs, and is no measure of speed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.03)
    return value


def skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
