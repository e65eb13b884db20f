"""`python -m model.store`"""

import argparse
from pathlib import Path

from model.errors import run_command
from model.store import commands
from model.store.arguments import default_location
from model.store.routing import ROLES
from model.store.versions import DEFAULT_NAME, open_model

# Flags that go to the child that does the work: name -> metavar and help. So do those that `--data` comes with.
_CHILD_FLAGS = {
    "optimize": {"data": ("DIR", "a dataset, whose images calibrate int8")},
    "compare": {
        "data": ("DIR", "images, with or without labels (default: the two self-test images)"),
        "split": ("NAME", "of labelled data: train, val, test or all (default: val, or all that neither trained on)"),
        "out": ("FILE", "the page to write, which must be new (default: compare.html, or compare-2.html, ...)"),
    },
}


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share above 0 and up to 1. For a tenth, write 0.1 or 10%")
    return share


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _version(text: str) -> int | Path:
    if not text.isdecimal() and not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a version's number nor a folder")
    return int(text) if text.isdecimal() else Path(text)


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument(
        "--store", metavar="DIR|URL", help="a folder, s3://... or gs://... (default: $DETECTOR_STORE or model-store)"
    )
    shared.add_argument("--name", help=f"the model's name in the store (default: {DEFAULT_NAME})")
    parser = argparse.ArgumentParser(description="Manage model versions.", parents=[shared])
    subparsers = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = subparsers.add_parser(name, help=summary, description=summary, parents=[shared])
        if name in _CHILD_FLAGS:
            added.epilog = "It also takes the flags that say how to read a dataset, such as --format."
        for flag, (metavar, meaning) in _CHILD_FLAGS.get(name, {}).items():
            added.add_argument(f"--{flag}", metavar=metavar, help=meaning, action="append", default=[])
        return added

    command("list", "show every version, of every model unless one is named")
    add = command("add", "verify a version from elsewhere and publish it")
    add.add_argument("folder", type=Path)
    add.add_argument("--force", action="store_true", help="even if it lacks live classes, or training held it back")
    command("pin", "have this version answer all, whatever is published later").add_argument("version", type=int)
    command("unpin", "serve the newest good version")
    for role, summary in (
        ("canary", "let a version answer a share of the requests"),
        ("shadow", "also run a version on a share of the requests, without changing a reply"),
    ):
        trial = command(role, summary)
        which = trial.add_mutually_exclusive_group(required=True)
        which.add_argument("version", type=int, nargs="?")
        which.add_argument("--end", action="store_true", help=f"end the {role}")
        trial.add_argument("--share", type=_share, default=0.1, metavar="X", help="as 0.25 or 25%% (default: 0.1)")
        if role == "canary":
            trial.add_argument("--force", action="store_true", help="even if it lacks classes of the live version")
    compare = command("compare", "show how two versions differ in scores, detections and speed")
    for name in "AB":
        compare.add_argument(name, type=_version, help="a version's number, or its folder, such as a run's export")
    command("optimize", "publish a copy of a version that runs faster on a CPU").add_argument("version", type=int)
    prune = command("prune", "remove old versions, but never the live one, a canary or a shadow")
    prune.add_argument("--keep", type=_count, default=3, help="good versions to keep, at least 1 (default: 3)")
    return parser


def main() -> None:
    parser = _parser()
    arguments, flags = parser.parse_known_args()
    command, given = arguments.command, vars(arguments)
    if flags and command not in _CHILD_FLAGS:
        parser.error(f"unrecognized arguments: {' '.join(flags)}")
    store = open_model(given.get("store", default_location()), given.get("name"))
    flags += [f"--{flag}={value}" for flag in _CHILD_FLAGS.get(command, {}) for value in given[flag]]
    if command == "add":
        store.require_writable()
        commands.add(store, arguments.folder, arguments.force)
        return
    if command == "compare":
        if not (isinstance(arguments.A, Path) and isinstance(arguments.B, Path)):
            commands.require_model(store)
            commands.require_versions(store)
        commands.compare(store, [arguments.A, arguments.B], flags)
        return
    commands.require_model(store)
    if command == "list":
        commands.show(store, every_model="name" not in given)
        return
    commands.require_versions(store)
    store.require_writable()
    if command == "pin":
        commands.pin(store, arguments.version)
    elif command == "unpin":
        commands.unpin(store)
    elif command in ROLES and arguments.end:
        commands.end_trial(store, command)
    elif command in ROLES:
        commands.start_trial(store, command, arguments.version, arguments.share, given.get("force", False))
    elif command == "optimize":
        commands.optimize(store, arguments.version, flags)
    else:
        commands.prune(store, arguments.keep)


if __name__ == "__main__":
    run_command(main)
