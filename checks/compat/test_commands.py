"""The release's commands still take its flags and settings."""

import json
import os
import re
import subprocess
import sys

import pytest

from app.settings import Settings
from tests.support.waiting import ROOT

COMMANDS = ["app", "training.run", "training.check", "training.evaluate", "training.convert", "model.bundled"]
COMMANDS += ["model.store", "model.store prune"]


def python(tree, *arguments):
    environment = os.environ | {"PYTHONPATH": str(tree), "COLUMNS": "1000"}
    return subprocess.check_output([sys.executable, *arguments], cwd=tree, env=environment, text=True)


def accepted(tree, command):
    """Each flag, and each (flag, choice), that the help lists. Subcommands are choices without a flag."""
    text = python(tree, "-m", *command.split(), "--help")
    entries = [line.strip().split("  ")[0] for line in text.splitlines() if re.match(r"  [-{]", line)]
    flags = {flag for entry in entries for flag in re.findall(r"--[\w-]+", entry)}
    choices = [pair for entry in entries for pair in re.findall(r"(?:(--[\w-]+) )?\{(.*?)\}", entry)]
    return flags | {(flag, choice) for flag, listed in choices for choice in listed.split(",")}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_and_choice_is_still_there(command, release):
    then = accepted(release, command)
    assert "--help" in then
    assert then - accepted(ROOT, command) == set()


def test_every_variable_still_sets_its_setting(release, monkeypatch):
    code = "from app.settings import Settings; print(Settings().model_dump_json())"
    defaults = json.loads(python(release, "-c", code))
    others = {"store": "x", "host": "localhost", "device": "cpu", "log_level": "debug", "log_format": "json"}
    others |= {"default_model": False, "default_model_dir": "y", "api_key": "k", "admin_token": "t", "max_batch": 3}
    values = {name: others[name] if name in others else (d or "z") * 2 for name, d in defaults.items()}
    for name, value in values.items():
        monkeypatch.setenv(f"DETECTOR_{name.upper()}", str(value))
    then, now = json.loads(python(release, "-c", code)), Settings().model_dump(mode="json")
    assert [name for name in then if then[name] == defaults[name]] == []
    assert {name: now.get(name) for name in then} == then
