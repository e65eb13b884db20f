"""Today's training resumes each release's run, and continues from its version."""

import csv
import json
import re
import shutil
import signal

import numpy as np
import pytest
from pydantic import TypeAdapter

from checks.compat.conftest import STEPS
from model.store.manifest import verify
from tests.support.runs import Run, finish
from training.engine.checkpoint import Checkpoint
from training.engine.recipe import Recipe


@pytest.fixture(scope="module")
def runs(stored_by_each, tmp_path_factory):
    """Side by side. The resumed run is killed once more, after one step, and `first_step` is its checkpoint then."""
    stored = stored_by_each
    resumed = Run(tmp_path_factory.mktemp("resumed"), *stored.flags)
    shutil.copytree(stored.half_run, resumed.dir)
    flags = ["--data", stored.data, "--init", stored.store / "1", "--steps", 1, "--learning-rate", 1e-6]
    continued = Run(tmp_path_factory.mktemp("continued"), *flags)
    beside = continued.start()
    # The first checkpoint that it writes is the migrated one.
    resumed("--checkpoint-every=1", "--eval-every=20", status=-signal.SIGKILL, DIE_INSIDE_CHECKPOINT=3)
    resumed.first_output, resumed.first_step = resumed.output, checkpoint(resumed.dir)
    resumed()
    continued.output = finish(beside)
    return resumed, continued


def checkpoint(run_folder):
    return Checkpoint.from_bytes((run_folder / "checkpoint.safetensors").read_bytes())


def losses(run_folder):
    with (run_folder / "metrics.csv").open() as file:
        return {int(row["step"]): float(row["loss"]) for row in csv.DictReader(file) if row["loss"]}


def test_its_next_step_is_adams_from_the_stored_weights_moments_and_step(runs, stored_by_each):
    (resumed, _), then = runs, checkpoint(stored_by_each.half_run)
    now, count = resumed.first_step, then.progress.step + 1
    assert (now.progress.step, now.slot("weights").keys()) == (count, then.slot("weights").keys())
    recipe = TypeAdapter(Recipe).validate_python(json.loads((resumed.dir / "run.json").read_text())["recipe"])
    for name in then.slot("weights"):
        slots = ("weights", "momentum", "variance", "average")
        (w0, m0, v0, a0), (w1, m1, v1, a1) = ([np.float64(c.slot(slot)[name]) for slot in slots] for c in (then, now))
        rate = recipe.rate(count - 1, STEPS) * (recipe.trunk_rate if name.startswith("trunk.") else 1)
        gradient, decay = (m1 - 0.9 * m0) / 0.1, rate * recipe.weight_decay * name.endswith(".kernel")
        move = rate * np.sqrt(1 - 0.999**count) / (1 - 0.9**count) * m1 / (np.sqrt(v1) + 1e-8)
        assert v0.any(), name
        np.testing.assert_allclose(v1, 0.999 * v0 + 0.001 * gradient**2, rtol=1e-3, atol=1e-20, err_msg=name)
        np.testing.assert_allclose(w1, w0 * (1 - decay) - move, atol=1e-5, err_msg=name)
        np.testing.assert_allclose(a1, a0 + 9 / (count + 8) * (w1 - a0), atol=1e-5, err_msg=name)


def test_a_half_finished_run_resumes_with_its_history_and_publishes(runs, stored_by_each):
    (resumed, _), stored = runs, stored_by_each
    found = re.search(r"Resuming from step (\d+)", resumed.first_output)
    assert found, resumed.first_output
    assert f"Resuming from step {int(found[1]) + 1}." in resumed.output
    before, after, step = losses(stored.half_run), losses(resumed.dir), int(found[1])
    assert 0 < step < STEPS
    assert list(after) == list(range(10, STEPS + 1, 10))
    assert [after[n] for n in after if n <= step] == [before[n] for n in before if n <= step]
    assert after[step + 10] < before[10]
    assert verify(resumed.store / "1").classes == verify(stored.store / "1").classes


def test_a_stored_version_works_as_init(runs, stored_by_each):
    then, now = (verify(store / "1").metrics["map50"] for store in (stored_by_each.store, runs[1].store))
    assert then > 0.3  # far above what one step from random weights reaches
    assert now == pytest.approx(then, abs=0.1)
