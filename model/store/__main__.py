"""`python -m model.store`"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from model.errors import UserError, printable, run_command
from model.store.manifest import BadVersionError, verify
from model.store.versions import DEFAULT_STORE, Store


def _parser() -> argparse.ArgumentParser:
    store = argparse.ArgumentParser(add_help=False)
    store.add_argument("--store", type=Path, default=argparse.SUPPRESS, help="default: $DETECTOR_STORE or model-store")
    parser = argparse.ArgumentParser("python -m model.store", description="Manage model versions.", parents=[store])
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, parents=[store])

    command("list", "show every version")
    command("add", "verify a version from elsewhere and publish it").add_argument("folder", type=Path)
    command("pin", "serve this version, whatever is published later").add_argument("version", type=int)
    command("unpin", "serve the newest good version")
    prune = command("prune", "remove old versions, but never the pinned or the newest good one")
    prune.add_argument("--keep", type=int, default=3, help="good versions to keep, at least 1 (default: 3)")
    return parser


def _check_fully(folder: Path) -> None:
    """Checksums, then a load and the self-test. These run in a child, since a damaged model can crash a process."""
    verify(folder)
    child = subprocess.run(
        [sys.executable, "-m", "model.inference", folder], capture_output=True, text=True, check=False
    )
    if child.returncode:
        _, _, reason = child.stderr.rpartition("error: ")
        raise BadVersionError(reason.strip() if child.returncode == 1 else "Loading it crashed the process.")


def _list(store: Store) -> None:
    pinned = store.pinned()
    if not store.versions():
        print(f"{store.root} holds no versions.")
    for version in store.versions():
        try:
            manifest = verify(store.path(version))
        except BadVersionError as error:
            summary = f"broken: {error}"
        else:
            score = manifest.metrics.get("map50")
            summary = (
                f"{manifest.provenance.origin:<9}  {manifest.provenance.preset}, {len(manifest.classes)} classes, "
                f"mAP@0.5 {f'{score:.3f}' if isinstance(score, float) else 'n/a'}"
            )
        print(printable(f"{version:>4}  {summary}{'  (pinned)' if version == pinned else ''}"))
    if pinned and pinned not in store.versions():
        print(f"The pin names version {pinned}, which is missing.")


def _prune(store: Store, keep: int) -> None:
    pinned, good = store.pinned(), 0
    for version in reversed(store.versions()):
        if good < max(keep, 1):
            try:
                (verify if good else _check_fully)(store.path(version))
            except BadVersionError as error:  # it may be a copy under way, or need a newer release
                print(printable(f"Left version {version} alone. {error}"))
            else:
                good += 1
        elif version != pinned:
            store.remove(version)
            print(f"Removed version {version}.")


def main() -> None:
    arguments = _parser().parse_args()
    store = Store(getattr(arguments, "store", Path(os.environ.get("DETECTOR_STORE") or DEFAULT_STORE)))
    if arguments.command == "add":
        try:
            _check_fully(arguments.folder)
        except BadVersionError as error:
            raise UserError(f"{arguments.folder} was not added. {error}") from error
        print(store.announce(store.publish(arguments.folder)))
    elif arguments.command == "pin":
        store.pin(arguments.version)
        print(f"Pinned version {arguments.version}.")
    elif arguments.command == "unpin":
        store.unpin()
        print("No version is pinned: the newest good one is served.")
    elif arguments.command == "prune":
        _prune(store, arguments.keep)
    else:
        _list(store)


if __name__ == "__main__":
    run_command(main)
