"""What Compose and the Job run, as plain processes with their arguments, variables, users and capabilities."""

import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest
import yaml

from benchmarks import fake_model
from tests.support.pictures import PNG
from tests.support.waiting import ROOT

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become the containers' users")

OWNER = 1234
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
JOB = yaml.safe_load((ROOT / "k8s/jobs/train/job.yaml").read_text())["spec"]
FAILS_AT_ONCE = JOB["podFailurePolicy"]["rules"][1]["onExitCodes"]["values"]


@pytest.fixture
def root():
    """Stands for a container's /, with a copy of the code that every user can read."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for package in ("app", "model", "training", "rcnn_serve"):
            shutil.copytree(ROOT / package, root / "code" / package)
        for folder in ("model-store", "runs", "data", "cache", "tmp", "training"):
            (root / folder).mkdir()
        subprocess.run(["chmod", "-R", "a+rX", root], check=True)
        for folder in ("cache", "tmp"):
            (root / folder).chmod(0o1777)
        yield root


def run(root, confinement, command):
    variables = {
        "PATH": os.pathsep.join([str(ROOT / "docker"), sysconfig.get_path("scripts"), os.defpath]),
        "PYTHONPATH": root / "code",
        "DETECTOR_STORE": root / "model-store",
        "XDG_CACHE_HOME": root / "cache",
        "HOME": root / "tmp",
        "USER": "detector",
    }
    trial = ["setpriv", f"--reuid={OWNER}", "--", "python", "-c", "import numpy"]
    if subprocess.run(trial, env=variables, cwd=root, check=False).returncode:
        pytest.skip("other users cannot run this Python")
    command = ["setpriv", "--no-new-privs", *confinement, "--", *command]
    return subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True, check=False)


def compose_run(root, line):
    name, *arguments = shlex.split(line)
    kept = "".join(f",+{each.lower()}" for each in SERVICES[name]["cap_add"])
    result = run(root, [f"--bounding-set=-all{kept}"], [*SERVICES[name]["entrypoint"], *arguments])
    assert result.returncode == 0, result.stderr
    return result.stdout


def job(root):
    pod = JOB["template"]["spec"]
    user = [f"--reuid={pod['securityContext']['runAsUser']}", f"--regid={pod['securityContext']['runAsGroup']}"]
    arguments = [each.removeprefix("/") for each in pod["containers"][0]["args"]]
    return run(root, [*user, "--clear-groups"], ["python", "-m", "training.run", *arguments])


def test_compose_rolls_back_predicts_and_evaluates_as_the_stores_owner(root):
    for number in (1, 2):
        fake_model.build(root / f"model-store/{number}", number)
    (root / "data/a.png").write_bytes(PNG)
    (root / "data/a.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (root / "data/classes.txt").write_text("v1\n")
    subprocess.run(["chown", "-R", f"{OWNER}:{OWNER}", "model-store", "runs", "data"], cwd=root, check=True)
    compose_run(root, "store pin 1")
    assert '"v1"' in compose_run(root, "predict data/a.png")
    compose_run(root, "evaluate --data data --split all --out runs/scores")
    written = [*(root / "model-store").iterdir(), *(root / "runs/scores").iterdir()]
    assert {path.stat().st_uid for path in written} == {OWNER}


@pytest.mark.parametrize(
    ("ours", "words"),
    [
        (["training"], "`chown 10001:10001 {root}/model-store`"),
        (["model-store"], "`chown 10001:10001 {root}/training`"),
        (["training", "model-store"], "training/data does not exist"),
    ],
)
def test_the_job_fails_at_once_on_a_share_that_root_owns_or_a_missing_folder(root, ours, words):
    for folder in ours:
        os.chown(root / folder, 10001, 10001)
    result = job(root)
    assert result.returncode in FAILS_AT_ONCE
    assert words.format(root=root) in result.stderr
