"""`rcnn-serve predict`: detect, follow and count objects in images, folders, videos and cameras."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import NoReturn, get_args

from tqdm import tqdm

from model import extras, runtime
from model.errors import UserError, run_command
from model.imaging.images import NO_MEMORY, ImageError
from model.imaging.inputs import Input
from model.inference import sizes
from model.inference.backend import BackendChoice, DeviceChoice, PrecisionChoice
from model.inference.filtering import Filter, checked_filter, parse_threshold
from model.inference.loading import load
from model.inference.prediction import Prediction
from model.store.locate import locate
from rcnn_serve.predict import sources
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.results import results
from rcnn_serve.predict.tally import Tally, say
from rcnn_serve.predict.writers import WRITERS
from rcnn_serve.predict.writers.base import PrintingError, PrintingWriter, Run, Writer
from rcnn_serve.predict.writers.crops import CropsWriter
from rcnn_serve.predict.writers.crossings import CrossingsWriter
from rcnn_serve.predict.writers.drawn import DrawnWriter
from rcnn_serve.video import addresses
from rcnn_serve.video.regions import Regions, from_flags


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(" ".join(map(addresses.shown, message.split(" "))))  # it quotes the words that it refuses


def parse(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = _Parser(description="Detect, follow and count objects in images, folders, videos and cameras.")
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="an image, a video, a folder, a pattern such as '**/*.jpg', a stream's address, or a camera's number",
    )
    add("--model", metavar="STORE|VERSION_DIR", help="or `default` (default: ./model-store, or else the default model)")
    add("--name", help="one of the store's named models")
    add(
        "--threshold",
        action="append",
        default=[],
        metavar="X|CLASS=X",
        help="the lowest score to keep, for every class or for one; repeat it (default: the recommended ones)",
    )
    add("--labels", action="append", default=[], metavar="A,B", help="only these classes")
    add("--max-detections", type=int, metavar="N", help="for each image (default: all)")
    add(
        "--image-size",
        type=int,
        metavar="N",
        help=f"the long side, {sizes.SMALLEST} to {sizes.LARGEST} (default: the version's)",
    )
    add("--tile", action=argparse.BooleanOptionalAction, help="also search large images in tiles (default: as trained)")
    add("--every", type=int, default=1, metavar="N", help="use every Nth frame of a video (default: 1)")
    add("--track", action="store_true", help="give each object a number that stays with it")
    add(
        "--line",
        action="append",
        default=[],
        metavar="NAME=X1,Y1,X2,Y2",
        help="count crossings; on a line drawn downwards, `in` is to the right",
    )
    add("--zone", action="append", default=[], metavar="NAME=X,Y,X,Y,X,Y...", help="count what is inside")
    add("--fps", type=float, metavar="X", help=f"the rate of images that are tracked (default: {sources.DEFAULT_FPS})")
    add("--format", choices=WRITERS, default="json", help="json and csv are printed; the rest need --out")
    add("--out", type=Path, metavar="DIR", help="where to write; nothing in it is replaced")
    add("--overwrite", action="store_true", help="replace what earlier runs wrote in DIR, unless it has been changed")
    add("--draw", action="store_true", help="also write each image and video with its boxes, into DIR/drawn")
    add("--crops", action="store_true", help="also write each box's pixels, into DIR/crops/CLASS")
    add("--quiet", action="store_true", help="show only problems and totals; with --out, print no results")
    add("--backend", choices=get_args(BackendChoice), default="auto", help="what runs the model (default: auto)")
    add("--precision", choices=get_args(PrecisionChoice), default="auto", help="default: auto")
    add("--device", choices=get_args(DeviceChoice), default="auto", help="default: auto")
    arguments = parser.parse_intermixed_args(words)
    if arguments.every < 1:
        parser.error("--every must be 1 or more")
    writes_files = not issubclass(WRITERS[arguments.format], PrintingWriter)
    needs_out = {"--draw": arguments.draw, "--crops": arguments.crops, f"--format {arguments.format}": writes_files}
    for flag, is_given in needs_out.items():
        if is_given and not arguments.out:
            parser.error(f"{flag} needs --out DIR")
    arguments.track = bool(arguments.track or arguments.line or arguments.zone)
    return arguments


def predict(arguments: argparse.Namespace) -> int:
    # All that can be refused is, before the model loads and before anything is written.
    wanted = checked_filter(parse_threshold(arguments.threshold), arguments.max_detections, arguments.labels)
    if arguments.image_size is not None:
        sizes.checked_size(arguments.image_size)
    regions = Regions.of(from_flags("--line", arguments.line), from_flags("--zone", arguments.zone))
    if arguments.track:
        extras.require("track", "Tracking")
    pace = sources.Pace.of(arguments.every, arguments.fps, arguments.track, in_sequence=arguments.track)
    tally = Tally(arguments.quiet)
    with closing(sources.named(arguments.sources, pace, tally.skip, say)) as source:
        if source.is_empty:
            raise UserError("There is no image or video to read.")
        source.check(regions)
        return _run(arguments, source, wanted, regions, tally)


def _run(arguments: argparse.Namespace, source: sources.Source, wanted: Filter, regions: Regions, tally: Tally) -> int:
    # Pictures first: they can be taken back if the labels fail, and a line cannot.
    chosen: dict[type[Writer], object] = {
        CropsWriter: arguments.crops,
        DrawnWriter: arguments.draw,
        CrossingsWriter: regions.lines and arguments.out,
        WRITERS[arguments.format]: True,
    }
    kinds = [kind for kind, is_wanted in chosen.items() if is_wanted]
    entries = [entry for kind in reversed(kinds) for entry in kind.entries]
    out = Destination(arguments.out, source.files, entries, arguments.overwrite) if arguments.out else None
    folder, stored = locate(arguments.model, arguments.name)
    manifest = sizes.resized(stored, arguments.image_size, arguments.tile)
    wanted.check(manifest)
    loaded = load(folder, stored, arguments.backend, arguments.precision, arguments.device, manifest.config.input)
    tally.remark(f"Model: {folder} ({loaded.name}, {loaded.precision}, {loaded.gpu or 'CPU'})")

    began = time.monotonic()
    run = Run(
        manifest.classes,
        arguments.track,
        source.is_live,
        prints=not (out and arguments.quiet),
        wanted=wanted.classes(manifest),
    )
    found = results(loaded, manifest, source, wanted, regions if arguments.track else None)
    try:
        with ExitStack() as stack:
            stack.enter_context(out.opened() if out else nullcontext())
            writers = [stack.enter_context(closing(kind(out, run))) for kind in kinds]
            _write_all(stack.enter_context(closing(tally.progress(found, source))), writers, out, tally)
    except OSError as error:
        if out is None or isinstance(error, BrokenPipeError):
            raise
        kept = f" What is there is valid, and ends after image {tally.images:,}." if tally.images else ""
        raise UserError(f"{out.folder} cannot be written: {error.strerror}.{kept}") from error
    except (KeyboardInterrupt, SystemExit, UserError):
        if source.is_live or regions:  # that is how a camera's run ends
            tally.show(began, source.dropped)
        raise
    tally.show(began, source.dropped)
    return 1 if tally.skipped else 0


def _write_all(
    found: Iterable[tuple[Input, Prediction | ImageError]],
    writers: Sequence[Writer],
    out: Destination | None,
    tally: Tally,
) -> None:
    for source, result in found:
        if isinstance(result, ImageError):
            tally.skip(str(result))
            continue
        try:
            with (
                out.one_image() if out else nullcontext(),
                tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext(),
            ):
                for writer in writers:
                    writer.write(source, result)
        except (ImageError, MemoryError) as error:  # writers read the image again, at its full size
            tally.skip(f"{source.title} {error if isinstance(error, ImageError) else NO_MEMORY}")
        else:
            tally.add(source, result)


def main() -> int:
    arguments = parse()
    runtime.prepare()
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", None)):  # so that the writers finish their files
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves it
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        return predict(arguments)
    except (
        BrokenPipeError,
        PrintingError,
    ) as error:  # as after `| head`; Python would fail again as it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, PrintingError):
            raise
        return 128 + signal.SIGPIPE


if __name__ == "__main__":
    run_command(main)
