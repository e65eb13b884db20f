"""Which Python `make` installs with."""

import shutil
import subprocess
import sys

import pytest

from tests.support.waiting import ROOT

# It runs code as the Python that it claims to be, and fails at anything else, after saying what that was.
FAKE = """#!{python}
import sys
if sys.argv[1] != "-c":
    sys.exit("{version} was asked for " + sys.argv[2])
code, sys.argv, sys.abiflags = sys.argv[2], ["-c", *sys.argv[3:]], "t" * "{version}".endswith("t")
sys.version_info = tuple(map(int, "{version}".rstrip("t").split(".")))
exec(code)
"""
REFUSAL = "needs one of these Pythons: 3.11 3.12 3.13 3.14."


@pytest.fixture
def serve(tmp_path):
    def run(pythons, *flags):
        for name, version in pythons.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(FAKE.format(python=sys.executable, version=version))
            path.chmod(0o755)
        command = [shutil.which("make"), "serve", "GPU=no", f"VENV={tmp_path}/venv", *flags]
        return subprocess.run(command, cwd=ROOT, env={"PATH": tmp_path}, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    ("pythons", "taken"), [({"python3": "3.15", "python3.14": "3.14"}, "3.14"), ({"python": "3.12"}, "3.12")]
)
def test_it_takes_a_python_that_has_the_pinned_wheels(serve, pythons, taken):
    assert f"{taken} was asked for venv" in serve(pythons).stderr


@pytest.mark.parametrize(
    ("pythons", "flags"),
    [
        ({}, []),
        ({"python3": "3.15", "python": "3.10", "python3.14": "3.14t"}, []),
        ({"python3.13": "3.13", "mine": "3.15"}, ["PYTHON=mine"]),
        ({"python3.13": "3.13", "venv/bin/python": "3.15"}, []),
    ],
)
def test_it_takes_no_other_and_names_those_that_work(serve, pythons, flags):
    done = serve(pythons, *flags)
    assert (done.returncode, REFUSAL in done.stderr, "was asked for" in done.stderr) == (2, True, False), done.stderr
