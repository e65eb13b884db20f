"""From the files, folders and patterns that a user names to the images in them."""

import glob
import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from model.imaging import images
from model.imaging.inputs import Input

Skip = Callable[[str], None]  # takes a sentence that names a file and says why it is left out

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".flv"}
)
OUTPUT_MARKER = "run.json"  # a folder with this file holds pictures that this project made; dataset readers skip it


def is_video(path: str) -> bool:
    return _suffix(path) in VIDEO_SUFFIXES


def find(sources: Iterable[str], skip: Skip) -> list[str]:
    """Each file once, in the order of the sources and then by name."""
    files: dict[str, str] = {}
    for source in sources:
        found = [source] if os.path.isfile(source) else list(_search(source, skip))
        if not found:
            skip(f"{source} {'holds no images or videos' if os.path.isdir(source) else 'matches no image or video'}.")
        for path in found:
            files.setdefault(os.path.abspath(path), path)
    return list(files.values())


def read(files: Iterable[str], every: int, skip: Skip) -> Iterator[Input]:
    """One input for each image, and for every `every`th frame of each video."""
    for path in files:
        if not is_video(path):
            yield Input(path, Path(path))
        elif importlib.util.find_spec("av") is None:
            skip(f"{path} is a video, which needs the [video] extra: pip install 'rcnn-serve[video]'.")
        else:
            from model.predict import video

            try:
                yield from video.frames(path, every)
            except video.VideoError as error:
                skip(f"{path} {error}")


def _search(source: str, skip: Skip) -> Iterator[str]:
    for path in [source] if os.path.isdir(source) else sorted(glob.glob(os.path.expanduser(source), recursive=True)):
        if os.path.isdir(path):
            yield from _walk(path, skip)
        elif _is_wanted(path):
            yield path


def _walk(root: str, skip: Skip) -> Iterator[str]:
    visited = set()
    for folder, subfolders, names in os.walk(
        root, onerror=lambda error: skip(f"{error.filename} cannot be read: {error.strerror}."), followlinks=True
    ):
        real = os.path.realpath(folder)
        if real in visited or (folder != root and OUTPUT_MARKER in names):
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name != "__MACOSX")
        yield from filter(_is_wanted, (os.path.join(folder, name) for name in sorted(names) if name[0] != "."))


def _is_wanted(path: str) -> bool:
    """A broken link is wanted, so that it is reported. A pipe is not: reading it would wait for ever."""
    return (is_video(path) or _suffix(path) in images.SUFFIXES) and (os.path.isfile(path) or not os.path.exists(path))


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()
