"""`rcnn-serve pick`: choose the photos most worth labelling, and print their paths, the best first."""

import argparse
import itertools
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from model import extras, runtime
from model.errors import UserError, printable, run_command
from model.files import require_writable
from model.imaging import saving, search
from model.imaging.inputs import Input, read_file
from model.outputs import guard
from rcnn_serve.video.frame import Frame, VideoError
from training.datasets.arguments import add_data_arguments, data_keywords

_SECONDS_APART = 0.5  # the frames of a video that are looked at
_SHORTLIST = 4  # photos that the model looks at, for each that is wanted


def main() -> None:
    arguments = _parser().parse_args()
    extras.require("train")
    runtime.prepare()
    runtime.compile_sooner()

    from training.console import console, say
    from training.datasets.load import load_reviewed

    console.stderr = True
    if not (files := search.find([arguments.folder], say, say)):
        raise UserError("There is nothing to pick from. Name a folder of photos, or a video.")
    videos = {file for file in files if search.is_video(file)}
    if videos:
        extras.require("video", min(videos))
        if not arguments.out:
            raise UserError(f"{min(videos)} is a video, whose frames have no paths. Name a folder for them with --out.")
    if arguments.out:
        require_writable(arguments.out, "the output folder", "--out")
    labelled = load_reviewed(arguments.data, **data_keywords(arguments)) if arguments.data else None

    from training.curation.picking import Picker

    picker, count = Picker(labelled), arguments.count
    frames = (Input(_name(frame), frame.content) for video in sorted(videos) for frame in _frames(video, say))
    photos = [Input(file, Path(file)) for file in files if file not in videos]
    picker.survey(itertools.chain(photos, frames), None if videos else len(photos))
    names = picker.most_varied(_SHORTLIST * count if labelled else count)
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: Path(name) for name in names} | dict(_saved_frames(videos, set(names), Path(scratch)))
        names = picker.least_sure(paths, count) if labelled else names
        if arguments.out:
            targets = _targets(names, arguments.folder, arguments.out)
            guard.claim(arguments.out, [str(target.relative_to(arguments.out)) for target in targets])
            for name, target in zip(names, targets, strict=True):
                guard.write(target, read_file(paths[name]))
            names = list(map(str, targets))
    for name in names:  # a script needs the name's own bytes
        sys.stdout.buffer.write(os.fsencode(printable(name) if sys.stdout.isatty() or "\n" in name else name) + b"\n")
    if len(names) < count:
        say(f"Only {len(names):,} of the {count:,}: the others are labelled already, or near-duplicates.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Choose the photos most worth labelling: a path a line, the best first."
    )
    parser.add_argument("folder", metavar="FOLDER", help="photos and videos: a folder, a pattern or one video")
    parser.add_argument("--count", type=_positive, required=True, metavar="N", help="how many to choose")
    parser.add_argument("--out", type=Path, metavar="DIR", help="copy them there. A video's frames need it")
    add_data_arguments(parser, required=False, purpose="what is labelled so far, which a model then learns from")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number from 1")
    return int(text)


def _frames(video: str, note: Callable[[str], None]) -> Iterator[Frame]:
    from rcnn_serve.video import files

    due = 0.0
    try:
        for frame in files.frames(video, 1, note):
            if frame.time >= due:
                due = frame.time + 0.999 * _SECONDS_APART
                yield frame
    except VideoError as error:
        note(f"{video} {error}")


def _name(frame: Frame) -> str:
    """As if it were a photo beside its video."""
    return f"{frame.name}-{frame.number:06}.jpg"


def _saved_frames(videos: Iterable[str], wanted: set[str], folder: Path) -> Iterator[tuple[str, Path]]:
    """The videos are read again, since all their frames would not fit in memory."""
    frames = (frame for video in videos for frame in _frames(video, lambda _: None) if _name(frame) in wanted)
    for number, frame in enumerate(frames):
        (path := folder / f"{number}.jpg").write_bytes(saving.encoded(frame.open().pixels, 95)[1])
        yield _name(frame), path


def _targets(names: list[str], source: str, out: Path) -> list[Path]:
    """They keep their subfolders, since two may have one name."""
    homes = [source] if os.path.isdir(source) else [os.path.dirname(name) for name in names] or ["."]
    home = os.path.commonpath(list(map(os.path.abspath, homes)))
    return [out / os.path.relpath(name, home) for name in names]


if __name__ == "__main__":
    run_command(main)
