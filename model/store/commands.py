"""What each of the store's commands does."""

import contextlib
import functools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from model import children
from model.errors import UserError, printable
from model.store import listing, pruning, replacement, rollout
from model.store.full_check import check_fully
from model.store.live import HeldBackError
from model.store.manifest import BadVersionError, verify
from model.store.routing import ROLES, Role
from model.store.versions import DEFAULT_NAME, StoredModel


def require_model(store: StoredModel) -> None:
    """A mistyped store or name must not pass for an empty one."""
    if not store.exists():
        raise UserError(f"There is no store at {store.location}. Check --store and DETECTOR_STORE.")
    if store.name != DEFAULT_NAME and store.name not in (names := store.names()):
        raise UserError(f"{store.location} has no model named {store.name}. It has: {', '.join(names) or 'none'}.")


def require_versions(store: StoredModel) -> None:
    if not store.versions() and (names := store.names()):
        raise UserError(f"{store.location} holds only named models. Choose one with --name: {', '.join(names)}.")


def show(store: StoredModel, every_model: bool) -> None:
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


def add(store: StoredModel, folder: Path, force: bool) -> None:
    is_new = not store.exists()
    try:
        manifest = check_fully(folder)
    except BadVersionError as error:
        raise UserError(f"{folder} was not added. {error}") from error

    def approve() -> None:
        lacking = replacement.objection(store, manifest.classes, manifest.provenance.origin)
        if objection := lacking or replacement.earlier_refusal(store, folder):
            raise HeldBackError(
                f"{folder} was not added: {objection}.\n{replacement.OR_BY_NAME} To add it anyway, use --force."
            )

    print(store.announce(store.publish(folder, None if force else approve)))
    if is_new:
        print(f"There was no store at {store.location}, so this started one.", file=sys.stderr)


def pin(store: StoredModel, version: int) -> None:
    with _telling_of_ended_trials(store):
        rollout.pin(store, version, check_fully)
        print(f"Pinned version {version}.")


def unpin(store: StoredModel) -> None:
    with _telling_of_ended_trials(store):
        live = rollout.unpin(store, check_fully)
        print("No version is pinned." + (f" Version {live.version} is live." if live else ""))


@contextlib.contextmanager
def _telling_of_ended_trials(store: StoredModel) -> Iterator[None]:
    before = [role for role in ROLES if store.usable_trial(role)]
    yield
    for role in before:
        if not store.usable_trial(role):
            print(f"The {role} has ended.")


def start_trial(store: StoredModel, role: Role, version: int, share: float, force: bool) -> None:
    was_pinned = store.pinned()
    live = rollout.start_trial(store, role, version, share, functools.cache(check_fully), force)
    if not was_pinned:
        print(f"Pinned version {live}, so that it is live during the {role} and after it.")
    if role == "canary":
        print(f"Version {version} answers {100 * share:g}% of the requests, and version {live} the rest.")
    else:
        print(f"Version {version} also runs on up to {100 * share:g}% of the requests. Version {live} answers all.")
    print(f"`pin {version}` makes it live, and `{role} --end` ends the {role}.")


def end_trial(store: StoredModel, role: Role) -> None:
    if (trial := store.usable_trial(role)) and not store.pinned():
        live, _ = store.first_good(store.candidates(), check_fully)
        if live and live.version < trial.version:  # which would otherwise go live
            rollout.keep_live(store, live.version)
    rollout.end_trial(store, role)
    pinned = store.pinned()
    print(f"There is no {role} now." + (f" Version {pinned} is pinned." if pinned else ""))


def prune(store: StoredModel, keep: int) -> None:
    for line in pruning.prune(store, keep):
        print(printable(line))


def compare(store: StoredModel, versions: list[int | Path], flags: list[str]) -> None:
    """Each of the two is a version's number, or its folder."""
    with contextlib.ExitStack() as held:
        folders = [each.absolute() if isinstance(each, Path) else _hold(held, store, each) for each in versions]
        titles = [f"--title={each if isinstance(each, Path) else f'version {each}'}" for each in versions]
        children.run("training.compare", *folders, *titles, *flags)


def optimize(store: StoredModel, version: int, flags: list[str]) -> None:
    with contextlib.ExitStack() as held:
        source = _hold(held, store, version)
        if not store.pinned():
            store.live()  # one that is broken could not be pinned below
        result = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="optimize-"))) / "version"
        try:
            children.run("training.optimize", source, result, *flags)
            verify(result)
        except UserError as error:
            raise UserError(f"Version {version} was not optimized. {error}") from error

        def keep_the_live_version() -> None:
            if store.pinned() is None and (live := store.live()) and live.version != version:
                rollout.keep_live(store, live.version, check_fully)
                print(f"Pinned version {live.version}, so that the copy of another version does not replace it.")

        print(store.announce(store.publish(result, keep_the_live_version)))


def _hold(held: contextlib.ExitStack, store: StoredModel, version: int) -> Path:
    store.require(version)
    try:
        folder = held.enter_context(store.hold(version))
        verify(folder)
    except BadVersionError as error:
        raise BadVersionError(f"Version {version} is broken. {error}") from error
    return folder.absolute()
