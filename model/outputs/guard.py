"""The one rule for every command's output: it replaces nothing unless asked to, and never its own input."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from model.errors import UserError
from model.files import require_writable, write_atomically


def claim(
    path: Path, entries: Sequence[str] = (), *, overwrite: bool | None = None, inputs: Iterable[str | Path] = ()
) -> list[Path]:
    """Call before the work starts. The output is the file `path`, or `entries` in that folder, which must be writable.

    Returns what is there already, which is nothing without `overwrite`. A command that lacks the flag leaves it None.
    """
    nearest = next(
        place for place in (*([path] if entries else []), *path.absolute().parents) if os.path.lexists(place)
    )
    if not nearest.is_dir():
        raise UserError(f"{path} cannot be written: {nearest} is not a folder.")
    if not entries and path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    existing = [target for target in [path / entry for entry in entries] or [path] if os.path.lexists(target)]
    if existing and not overwrite:
        what = f"already holds {', '.join(target.name for target in existing[:5])}" if entries else "exists already"
        way_on = f"Name another {'folder' if entries else 'file'}{'' if overwrite is None else ', or add --overwrite'}"
        raise UserError(f"{path} {what}. Nothing was changed. {way_on}.")
    places = [target.resolve() for target in existing]
    for source in inputs if places else ():
        if any(Path(source).resolve().is_relative_to(place) for place in places):
            raise UserError(f"{source} is read by this command, so it is not written over. Nothing was changed.")
    require_writable(path if entries else path.parent, "the output's folder")
    return existing


def write(path: Path, content: bytes, *, overwrite: bool | None = None) -> None:
    """The whole file or none. The name is claimed again, since the work may have taken long."""
    claim(path, overwrite=overwrite)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from error
