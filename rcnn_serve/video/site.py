"""A site's cameras, each with a name and its own lines and zones: from flags, or from a TOML file."""

import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from model.errors import UserError
from rcnn_serve.video import addresses
from rcnn_serve.video.regions import LinesAndZones, from_flags

_KEYS = "source", "lines", "zones"
_EXAMPLE = 'Give each camera a table, such as [cameras.front], with source = "rtsp://...".'


class NamedCamera(NamedTuple):
    source: str  # an address, a camera's number, or a video file
    regions: LinesAndZones


def from_command(
    words: Sequence[str], named: Sequence[str], file: Path | None, lines: Iterable[str], zones: Iterable[str]
) -> tuple[dict[str, NamedCamera], LinesAndZones]:
    """The cameras by name, if the run has any, and the lines and zones that are for every source.

    `words` are the plain sources, and the rest the values of --camera, --cameras, --line and --zone.
    """
    tables = _read(file) if file else {}
    for name, source in map(_split, named):
        if name in tables:
            raise UserError(f"The camera {name!r} is given twice. Give each its own name.")
        tables[name] = {"source": source}
    if tables or any(map(addresses.is_camera, words)):
        tables |= {name: {"source": source} for name, source in name_addresses(words, tables).items()}
    common: dict[str, dict[str, Any]] = {"lines": {}, "zones": {}}
    for kind, flag, values in (("lines", "--line", lines), ("zones", "--zone", zones)):
        for title, points in from_flags(flag, values).items():
            camera, has_camera, name = title.partition("/")
            if not (has_camera and (named or file)):
                common[kind][title] = points
            elif camera not in tables:
                raise UserError(f"{flag} {title}: there is no camera {camera!r}. There are: {', '.join(tables)}.")
            else:
                _add(tables[camera], camera, kind, {name: points})
    return of_tables(tables, **common) if tables else {}, LinesAndZones.of(**common)


def of_tables(
    tables: Mapping[str, Any], lines: Mapping[str, Any] | None, zones: Mapping[str, Any] | None
) -> dict[str, NamedCamera]:
    """Each value is a source, or a mapping with one and with its own lines and zones. All get `lines` and `zones`."""
    if not tables:
        raise UserError("There is no camera to read.")
    cameras = {}
    for name, given in tables.items():
        table = _checked(name, given)
        _add(table, name, "lines", lines or {})
        _add(table, name, "zones", zones or {})
        try:
            cameras[name] = NamedCamera(table["source"], LinesAndZones.of(table.get("lines"), table.get("zones")))
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    return cameras


def name_addresses(words: Sequence[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """A camera that was given no name goes by its address. Two that differ only in what is hidden are numbered."""
    names: dict[str, str] = {}
    for word in dict.fromkeys(words):
        if not addresses.is_camera(word):
            raise UserError(
                f"{word} cannot be read beside a camera. To count a video as one, pass --camera NAME={word}."
            )
        name, number = addresses.name(word), 1
        while (unique := name if number == 1 else f"{name} ({number})") in (*names, *taken):
            number += 1
        names[unique] = word
    return names


def _split(value: str) -> tuple[str, str]:
    name, _, source = value.partition("=")
    if not (name.strip() and source) or set(name) & set("/:@"):  # an address may hold an = too
        raise UserError(f"--camera {addresses.shown(value)}: write it as NAME=ADDRESS, with no /, : or @ in the name.")
    return name.strip(), source


def _read(file: Path) -> dict[str, dict[str, Any]]:
    try:
        content = tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise UserError(f"{addresses.shown(str(file))} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8, as TOML must be. Save it as that.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file} is not valid TOML: {error}.") from None
    if content.keys() != {"cameras"} or not (isinstance(content["cameras"], dict) and content["cameras"]):
        raise UserError(f"{file} must hold cameras, and nothing else. {_EXAMPLE}")
    try:
        return {name: _checked(name, table, file.parent) for name, table in content["cameras"].items()}
    except UserError as error:
        raise UserError(f"{file}: {error}") from None


def _checked(name: object, given: Any, folder: Path | None = None) -> dict[str, Any]:
    """A video's path is taken from `folder`."""
    table = dict(given) if isinstance(given, Mapping) else {"source": given}
    if not isinstance(name, str) or not name.strip():
        raise UserError(f"A camera needs a text as its name, not {name!r}.")
    if unknown := [key for key in table if key not in _KEYS]:
        raise UserError(f"The camera {name!r} has the unknown key {unknown[0]!r}. It may have: {', '.join(_KEYS)}.")
    if not all(isinstance(table.get(kind, {}), Mapping) for kind in ("lines", "zones")):
        raise UserError(
            f"The lines and zones of the camera {name!r} need names, as in lines.door = [384, 0, 384, 576]."
        )
    source = table.get("source")
    if type(source) is int and source >= 0:
        return table | {"source": str(source)}
    if not (isinstance(source, str | os.PathLike) and source):
        raise UserError(f"The camera {name!r} needs a source: an address, a camera's number or a video file.")
    if addresses.is_camera(source := os.fspath(source)):
        return table | {"source": source}
    if not os.path.isfile(path := os.path.join(folder or "", os.path.expanduser(source))):
        raise UserError(f"The source of the camera {name!r}, {addresses.shown(path)}, is no address and no file.")
    return table | {"source": path}


def _add(table: dict[str, Any], camera: str, kind: str, regions: Mapping[str, Any]) -> None:
    if twice := table.get(kind, {}).keys() & regions.keys():
        raise UserError(f"The camera {camera!r} has two {kind} named {min(twice)!r}. Give each its own name.")
    table[kind] = {**table.get(kind, {}), **regions}
