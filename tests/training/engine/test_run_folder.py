import numpy as np
import pytest

from model.errors import UserError
from training.engine.checkpoint import Checkpoint, Progress
from training.engine.run_folder import RunFolder

SETTINGS = {"data": "abc", "recipe": {"learning_rate": 0.1}, "steps": 5}
CHECKPOINT = Checkpoint(Progress(step=5, ended="all steps are done"), {"weights/a": np.ones(3)}).to_bytes()


@pytest.fixture
def folder(tmp_path):
    folder = RunFolder(tmp_path)
    folder.begin(SETTINGS)
    folder.checkpoint.write_bytes(CHECKPOINT)
    folder.metrics.write_text("results")
    return folder


def test_the_same_settings_resume_even_with_one_that_a_later_release_added(folder):
    assert Checkpoint.from_bytes(folder.begin(SETTINGS | {"later": 1})).progress.step == 5


@pytest.mark.parametrize(
    ("changes", "act", "reason"),
    [
        ({"data": "abd"}, None, "the data has changed"),
        ({"recipe": {"learning_rate": 0.2}}, None, "settings differ: learning_rate"),
        ({"steps": 4}, None, "settings differ: steps"),
        ({}, lambda folder: folder.finish("published"), "has finished"),
        ({}, lambda folder: folder.checkpoint.write_bytes(CHECKPOINT[:-4]), "damaged"),
        ({}, lambda f: f.checkpoint.write_bytes(CHECKPOINT.replace(b'format":"4', b'format":"5')), "newer release"),
    ],
)
def test_otherwise_it_starts_afresh_says_why_and_keeps_the_results(folder, capsys, changes, act, reason):
    if act:
        act(folder)
    assert folder.begin(SETTINGS | changes) == b""
    assert reason in capsys.readouterr().out
    assert (folder.path / "previous/1/metrics.csv").read_text() == "results"


def test_more_steps_take_an_unpublished_run_further(folder):
    assert Checkpoint.from_bytes(folder.begin(SETTINGS)).progress.ended
    for _ in range(2):
        progress = Checkpoint.from_bytes(folder.begin(SETTINGS | {"steps": 9})).progress
        assert (progress.step, progress.ended, folder.settings()["steps"]) == (5, None, 9)


def test_two_runs_cannot_share_a_folder(folder):
    with folder.locked(), pytest.raises(UserError, match="Another run"), RunFolder(folder.path).locked():
        pass
