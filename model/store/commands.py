"""What each of the store's commands does."""

import contextlib
import sys
import tempfile
from pathlib import Path

from model.errors import UserError, printable
from model.store import children, listing
from model.store.manifest import BadVersionError, verify
from model.store.routing import Role
from model.store.versions import DEFAULT_NAME, Store


def require_model(store: Store) -> None:
    """A mistyped store or name must not pass for an empty one."""
    if not store.exists():
        raise UserError(f"There is no store at {store.location}. Check --store and DETECTOR_STORE.")
    if store.name != DEFAULT_NAME and store.name not in (names := store.names()):
        raise UserError(f"{store.location} has no model named {store.name}. It has: {', '.join(names) or 'none'}.")


def require_versions(store: Store) -> None:
    if not store.versions() and (names := store.names()):
        raise UserError(f"{store.location} holds only named models. Choose one with --name: {', '.join(names)}.")


def show(store: Store, every_model: bool) -> None:
    names = (store.names() if every_model else []) or [store.name]
    problems = []
    for name in names:
        if names != [store.name]:
            print(f"{name}:")
        try:
            for line in listing.lines(store.named(name)):
                print(printable(line))
        except (UserError, OSError) as error:  # the other models are still worth seeing
            problems.append(f"{name}: {error}" if len(names) > 1 else str(error))
    if problems:
        raise UserError("\n".join(problems))


def add(store: Store, folder: Path) -> None:
    is_new = not store.exists()
    try:
        children.check_fully(folder)
    except BadVersionError as error:
        raise UserError(f"{folder} was not added. {error}") from error
    print(store.announce(store.publish(folder)))
    if is_new:
        print(f"There was no store at {store.location}, so this started one.", file=sys.stderr)


def start_trial(store: Store, role: Role, version: int, share: float) -> None:
    was_pinned = store.pinned()
    live = store.start_trial(role, version, share)
    if not was_pinned:
        print(f"Pinned version {live}, so that it is live during the {role} and after it.")
    if role == "canary":
        print(f"Version {version} answers {100 * share:g}% of the requests, and version {live} the rest.")
    else:
        print(f"Version {version} also runs on up to {100 * share:g}% of the requests. Version {live} answers all.")
    print(f"`pin {version}` makes it live, and `{role} --end` ends the {role}.")


def end_trial(store: Store, role: Role) -> None:
    store.end_trial(role)
    pinned = store.pinned()
    print(f"There is no {role} now." + (f" Version {pinned} is still pinned." if pinned else ""))


def prune(store: Store, keep: int) -> None:
    routing, good = store.routing(), 0
    in_use = {routing.pinned, *(trial.version for trial in (routing.canary, routing.shadow) if trial)}
    for version in reversed(store.versions()):
        if good < max(keep, 1):
            try:
                with store.hold(version) as folder:
                    (verify if good else children.check_fully)(folder)
            except BadVersionError as error:  # it may be a copy under way, or need a newer release
                print(printable(f"Left version {version} alone. {error}"))
            else:
                good += 1
        elif version not in in_use:
            store.remove(version)
            print(f"Removed version {version}.")
    if swept := store.sweep():
        print(f"Removed what was left of {swept} unfinished {'copy' if swept == 1 else 'copies'}.")


def compare(store: Store, first: int, second: int, flags: list[str]) -> None:
    with contextlib.ExitStack() as held:
        folders = [_hold(held, store, version) for version in (first, second)]
        children.run("training.compare", *folders, "--titles", f"version {first}", f"version {second}", *flags)


def optimize(store: Store, version: int, flags: list[str]) -> None:
    with contextlib.ExitStack() as held:
        source = _hold(held, store, version)
        result = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="optimize-"))) / "version"
        try:
            children.run("training.optimize", source, result, *flags)
            verify(result)
        except UserError as error:
            raise UserError(f"Version {version} was not optimized. {error}") from error
        if store.pinned() is None and (live := store.live()) and live[0] > version:
            store.pin(live[0])
            print(f"Pinned version {live[0]}, so that the copy of an older version does not replace it.")
        print(store.announce(store.publish(result)))


def _hold(held: contextlib.ExitStack, store: Store, version: int) -> Path:
    store.require(version)
    try:
        folder = held.enter_context(store.hold(version))
        verify(folder)
    except BadVersionError as error:
        raise BadVersionError(f"Version {version} is broken. {error}") from error
    return folder.absolute()
