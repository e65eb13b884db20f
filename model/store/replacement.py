"""What a new version must not displace, whichever command brings it."""

from collections.abc import Sequence
from pathlib import Path

from model.files import write_atomically
from model.store.live import is_users, labels_lost
from model.store.manifest import Manifest, Origin
from model.store.routing import Routing
from model.store.versions import StoredModel

OR_BY_NAME = "To serve both models, give this one a name of its own with --name."
_REFUSAL = ".held-back"


def at_stake(store: StoredModel) -> list[int]:
    """The candidates for live. If the pinned version is gone, those that `unpin` would give."""
    return store.candidates(None if store.pinned() in (None, *store.versions()) else Routing())


def incumbent(store: StoredModel) -> tuple[int, Manifest | None] | None:
    """The version that a new one would follow. Its files may be damaged: a running service could still hold it."""
    numbers, manifests = at_stake(store), store.manifests()
    readable = [number for number in numbers if manifests.get(number)]
    return next(((number, manifests.get(number)) for number in readable or numbers), None)


def live_model(store: StoredModel) -> Manifest | None:
    """That version's manifest, if there is one and it can be read."""
    live = incumbent(store)
    return live[1] if live else None


def record_refusal(folder: Path, reason: str | None) -> None:
    """Note in a version's folder why training did not publish it. The note is not one of the version's files."""
    if reason:
        write_atomically(folder / _REFUSAL, reason.encode(errors="backslashreplace"))
    else:
        (folder / _REFUSAL).unlink(missing_ok=True)


def earlier_refusal(store: StoredModel, folder: Path) -> str | None:
    """It stands wherever the version would displace another."""
    if not ((folder / _REFUSAL).is_file() and incumbent(store)):
        return None
    return f"training held it back, because {(folder / _REFUSAL).read_text('utf-8', 'replace')}"


def objection(store: StoredModel, classes: Sequence[str], origin: Origin) -> str | None:
    """Why such a model must not follow the live one, whatever it scores.

    A pin makes no difference, since `unpin` would make the model live.
    """
    live = incumbent(store)
    if origin == "demo" and (live or store.stands_for_default_model()):
        return f"the demo would displace {f'version {live[0]}' if live else 'the default model'}"
    if live is None or not is_users(live[1]):
        return None
    version, manifest = live
    if manifest is None:
        return f"the manifest of the live version {version} cannot be read, so its classes are not known"
    if origin == "bundled":
        return f"the default model would displace your version {version}"
    if lost := labels_lost(manifest, classes):
        return f"it lacks classes of the live version {version}: {lost}"
    return None
