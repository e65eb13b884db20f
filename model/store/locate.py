"""From what a user names as the model to a verified version's folder."""

import os
from pathlib import Path

from model.errors import UserError
from model.store.default_model import default_model
from model.store.manifest import MANIFEST, BadVersionError, Manifest, verify
from model.store.versions import DEFAULT_STORE, Store


def locate(model: str | Path | None, name: str | None = None) -> tuple[Path, Manifest]:
    """`model` is a store, a version's folder or a run's export. None is the usual store, or else the default model."""
    if model is None:
        model = os.environ.get("DETECTOR_STORE") or DEFAULT_STORE
        mistyped = Path(model) != DEFAULT_STORE and not Path(model).is_dir()
        if name in (None, "detector") and not mistyped and not Store(Path(model)).versions():
            return default_model()
    folder = Path(model)
    if not folder.is_dir():
        raise UserError(
            f"There is no folder {folder}. Name a model store, a version's folder or a run's export folder."
        )
    if (folder / MANIFEST).exists() or (folder / "saved_model.pb").exists():
        if name is not None:
            raise UserError(f"{folder} is one version, so the name {name} chooses nothing. Name a store, or no name.")
        return folder, _verified(folder)
    store = Store(folder if name in (None, "detector") else folder / str(name))
    if live := store.live():
        return store.path(live[0]), live[1]
    if versions := store.versions():
        return store.path(versions[-1]), _verified(store.path(versions[-1]))  # to say what is wrong with it
    raise UserError(f"{store.root} holds no versions. Name a model store, a version's folder or a run's export folder.")


def _verified(folder: Path) -> Manifest:
    try:
        return verify(folder)
    except BadVersionError as error:
        raise BadVersionError(f"{folder}: {error}") from error
