"""Changing who gets a model's traffic: the pin, a canary and a shadow."""

import contextlib

from model.errors import UserError
from model.store.live import HeldBackError, Live, labels_lost
from model.store.manifest import BadVersionError, Manifest, verify
from model.store.routing import DROP_FILES, PINNED, ROLES, TRIAL_FILES, Drop, Role, Routing, Trial, parse_drop
from model.store.versions import Check, StoredModel


def pin(store: StoredModel, version: int, check: Check = verify) -> None:
    """Have this version answer every request."""
    keep_live(store, version, check)
    _end_trials_beside(store, version)
    _forget_failures(store, version)


def keep_live(store: StoredModel, version: int, check: Check = verify) -> None:
    """Pin the version that is live already, and change nothing else."""
    _fit_to_be(store, "pinned", version, check)
    _give_role(store, version, PINNED, f"{version}\n".encode())


def unpin(store: StoredModel, check: Check = verify) -> Live | None:
    """Returns the version that answers every request then."""
    live, refused = store.first_good(store.candidates(Routing()), check)
    if live:
        for role in ROLES:
            if (drop := _failure(store, role)) and drop.version == live.version:
                raise BadVersionError(
                    f"Nothing was changed: version {live.version} would be live, but it failed as a {role}. "
                    f"{drop.reason}\nPublish a newer one first, or make it live anyway with "
                    f"`{store.command(f'pin {live.version}')}`."
                )
        _end_trials_beside(store, live.version)  # first: without a pin, a version on trial is passed over
    elif refused:
        raise BadVersionError(f"Version {max(refused)} would be live, but is broken. {refused[max(refused)]}")
    store.delete(PINNED)
    return live


def start_trial(
    store: StoredModel, role: Role, version: int, share: float, check: Check = verify, force: bool = False
) -> int:
    """Returns the version that it is tried against, which is pinned: else an ended trial would go live."""
    tried, pinned = _fit_to_be(store, f"a {role}", version, check), store.pinned()
    numbers = store.candidates()
    was_live = store.live(check) if pinned else store.first_good(numbers, check)[0]
    live = was_live
    if was_live and was_live.version == version:
        # A canary is asked to answer only its share, so another must take the rest. A shadow moves no traffic.
        if pinned or role == "shadow":
            raise UserError(f"Version {version} is live. First pin the version to try it against.")
        live = store.first_good((number for number in numbers if number < version), check)[0]
    if not (live and was_live):
        raise UserError(f"There is no good version to try version {version} against. Pin one.")
    if role == "canary" and not force:
        for number, manifest in ((version, tried), live):
            if lost := labels_lost(was_live.manifest, manifest.classes):
                raise HeldBackError(
                    f"The canary is not started: version {number} lacks classes of the live version "
                    f"{was_live.version}, and would refuse requests for them: {lost}.\nTo serve both models, "
                    "publish one with --name. To start it anyway, add --force."
                )
    if not pinned:
        keep_live(store, live.version, check)
    _give_role(store, version, TRIAL_FILES[role], Trial(version=version, share=share).model_dump_json().encode())
    for other in ROLES:
        if other != role and (trial := store.usable_trial(other)) and trial.version == version:
            end_trial(store, other)
    _forget_failures(store, version)
    return live.version


def end_trial(store: StoredModel, role: Role) -> None:
    """The record of its failure stays, so that `unpin` does not make that version live."""
    store.delete(TRIAL_FILES[role])
    if not _failure(store, role):
        store.delete(DROP_FILES[role])


def drop_trial(store: StoredModel, role: Role, trial: Trial, reason: str) -> None:
    """Tell every replica that this trial has failed. One that was started since goes on."""
    if (current := store.trial(role)) and current.id == trial.id and not current.dropped:
        content = Drop(id=trial.id, reason=reason, version=trial.version).model_dump_json().encode()
        store.write(DROP_FILES[role], content)


def _failure(store: StoredModel, role: Role) -> Drop | None:
    """Of the last version that was dropped from this role."""
    if (trial := store.usable_trial(role)) and trial.dropped:  # an earlier release's record names no version
        return Drop(id=trial.id, reason=trial.dropped, version=trial.version)
    content = store.read(DROP_FILES[role])
    with contextlib.suppress(UserError):
        return parse_drop(role, content) if content else None
    return None


def _forget_failures(store: StoredModel, version: int) -> None:
    """The user has chosen this version again. A record that cannot be read goes too."""
    for role in ROLES:
        if store.read(DROP_FILES[role]) is not None and (
            not (drop := _failure(store, role)) or drop.version == version
        ):
            store.delete(DROP_FILES[role])


def _give_role(store: StoredModel, version: int, file: str, content: bytes) -> None:
    """This writes, then looks for the version; `StoredModel.remove` hides it, then reads. So one sees the other."""
    before = store.read(file)
    store.write(file, content)
    store.refresh()
    if version not in store.versions():
        if before is None:
            store.delete(file)
        else:
            store.write(file, before)
        raise UserError(f"Version {version} has just been removed.")


def _end_trials_beside(store: StoredModel, live: int) -> None:
    """A canary would go on answering in that version's place. Another version's shadow changes no reply."""
    for role in ROLES:
        if (trial := store.usable_trial(role)) and (role == "canary" or trial.version == live):
            end_trial(store, role)


def _fit_to_be(store: StoredModel, role: str, version: int, check: Check) -> Manifest:
    store.require(version)
    try:
        return store.checked(version, check)
    except BadVersionError as error:
        raise BadVersionError(f"Version {version} cannot be {role}. {error}") from error
