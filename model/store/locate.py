"""From what a user names as the model to a verified version's folder."""

from pathlib import Path

from model.errors import UserError
from model.store.arguments import default_location
from model.store.default_model import default_model
from model.store.manifest import MANIFEST, BadVersionError, Manifest, verify
from model.store.storage import as_url
from model.store.versions import DEFAULT_NAME, DEFAULT_STORE, open_store

_REMEDY = "Name a model store, a version's folder or a run's export folder."


def locate(model: str | Path | None, name: str | None = None) -> tuple[Path, Manifest]:
    """`model` is a store, a version's folder or a run's export. None is the usual store, or else the default model."""
    location = default_location() if model is None else str(model)
    folder = Path(location)
    if not as_url(location) and not folder.is_dir() and not (model is None and folder == DEFAULT_STORE):
        raise UserError(f"There is no folder {location}. {_REMEDY}")
    if (folder / MANIFEST).exists() or (folder / "saved_model.pb").exists():
        if name is not None:
            raise UserError(f"{folder} is one version, so the name {name} chooses nothing. Name a store, or no name.")
        return folder, _verified(folder)
    store = open_store(location, name)
    if live := store.live():
        return store.path(live[0]), live[1]
    if versions := store.versions():
        return store.path(versions[-1]), _verified(store.path(versions[-1]))  # to say what is wrong with it
    if (names := store.names()) or store.name != DEFAULT_NAME:
        held = f"Name one of: {', '.join(names)}." if names else "It holds none."
        raise UserError(f"{location} holds no model named {store.name}. {held}")
    if model is None:
        return default_model()
    raise UserError(f"{location} holds no versions. {_REMEDY}")


def _verified(folder: Path) -> Manifest:
    try:
        return verify(folder)
    except BadVersionError as error:
        raise BadVersionError(f"{folder}: {error}") from error
