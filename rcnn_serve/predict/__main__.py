"""`rcnn-serve predict`: detect, follow and count objects in images, folders, videos and cameras."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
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
from rcnn_serve.predict.blurring import blurred
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.results import results
from rcnn_serve.predict.tally import Tally, say
from rcnn_serve.predict.writers import WRITERS
from rcnn_serve.predict.writers.base import Job, PrintingError, PrintingWriter, Writer
from rcnn_serve.predict.writers.crops import CropsWriter
from rcnn_serve.predict.writers.crossings import CrossingsWriter
from rcnn_serve.predict.writers.drawn import BlurredWriter, DrawnWriter
from rcnn_serve.predict.writers.visits import VisitsWriter
from rcnn_serve.video import addresses, site
from rcnn_serve.video.frame import Moment
from rcnn_serve.video.regions import LinesAndZones
from rcnn_serve.video.tracked import TrackedPrediction


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(" ".join(map(addresses.shown, message.split(" "))))  # it quotes the words that it refuses


def parse(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = _Parser(description="Detect, follow and count objects in images, folders, videos and cameras.")
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="an image, a video, a folder, a pattern such as '**/*.jpg', a stream's address, or a camera's number",
    )
    add(
        "--camera",
        action="append",
        default=[],
        metavar="NAME=ADDRESS",
        help="a camera with a name; repeat it for several",
    )
    add("--cameras", type=Path, metavar="FILE.toml", help="several cameras, each with its own lines and zones")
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
    add("--masks", action="store_true", help="also give each object's outline, area and rotated box")
    add(
        "--image-size",
        type=int,
        metavar="N",
        help=f"the long side, {sizes.SMALLEST} to {sizes.LARGEST} (default: the version's)",
    )
    add("--tile", action=argparse.BooleanOptionalAction, help="also search large images in tiles (default: as trained)")
    add("--every", type=int, default=1, metavar="N", help="use every Nth frame of a video (default: 1)")
    add("--frames", type=int, metavar="N", help="stop each video or camera after N; with 1, --draw shows a grid")
    add("--join", action="store_true", help="read the videos as the parts of one recording")
    add(
        "--skip-still",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="reuse the boxes for a frame that has not changed (default: on)",
    )
    add("--track", action="store_true", help="give each object a number that stays with it")
    add(
        "--line",
        action="append",
        default=[],
        metavar="[CAMERA/]NAME=X1,Y1,X2,Y2",
        help="count crossings; on a line drawn downwards, `in` is to the right",
    )
    add("--zone", action="append", default=[], metavar="[CAMERA/]NAME=X,Y,X,Y,X,Y...", help="count what is inside")
    add(
        "--fps",
        type=float,
        metavar="X",
        help=f"the rate of a video without times, and of tracked images (default for those: {sources.DEFAULT_FPS})",
    )
    add("--format", choices=WRITERS, default="json", help="json and csv are printed; the rest need --out")
    add("--out", type=Path, metavar="DIR", help="where to write; nothing in it is replaced")
    add("--overwrite", action="store_true", help="replace what earlier runs wrote in DIR, unless it has been changed")
    add("--draw", action="store_true", help="also write each image and video with its boxes, into DIR/drawn")
    add("--crops", action="store_true", help="also write each box's pixels, into DIR/crops/CLASS")
    add("--blur", action="store_true", help="also write each image and video with its objects hidden, into DIR/blurred")
    add("--quiet", action="store_true", help="show only problems and totals; with --out, print no results")
    add("--backend", choices=get_args(BackendChoice), default="auto", help="what runs the model (default: auto)")
    add("--precision", choices=get_args(PrecisionChoice), default="auto", help="default: auto")
    add("--device", choices=get_args(DeviceChoice), default="auto", help="default: auto")
    arguments = parser.parse_intermixed_args(words)
    if not (arguments.sources or arguments.camera or arguments.cameras):
        parser.error("name a SOURCE, or pass --camera or --cameras")
    for flag, count in {"--every": arguments.every, "--frames": arguments.frames}.items():
        if count is not None and count < 1:
            parser.error(f"{flag} must be 1 or more")
    writes_files = not issubclass(WRITERS[arguments.format], PrintingWriter)
    pictures = {"--draw": arguments.draw, "--crops": arguments.crops, "--blur": arguments.blur}
    if arguments.masks and not (WRITERS[arguments.format].writes_masks or any(pictures.values())):
        parser.error(f"--format {arguments.format} holds no masks: choose coco or yolo")
    for flag, is_given in (pictures | {f"--format {arguments.format}": writes_files}).items():
        if is_given and not arguments.out:
            parser.error(f"{flag} needs --out DIR")
    return arguments


def predict(arguments: argparse.Namespace) -> int:
    # All that can be refused is, before the model loads and before anything is written.
    wanted = checked_filter(parse_threshold(arguments.threshold), arguments.max_detections, arguments.labels)
    if arguments.image_size is not None:
        sizes.checked_size(arguments.image_size)
    cameras, regions = site.from_command(
        arguments.sources, arguments.camera, arguments.cameras, arguments.line, arguments.zone
    )
    is_one_drawn = arguments.draw and arguments.frames == 1
    arguments.track = bool(arguments.track or regions or any(each.regions for each in cameras.values()) or is_one_drawn)
    if arguments.track:
        extras.require("track", "Tracking")
    tally = Tally(arguments.quiet)
    with closing(_feed(arguments, cameras, tally)) as feed:
        if feed.is_empty:
            raise UserError("There is no image or video to read.")
        feed.check(regions)
        return _run(arguments, feed, wanted, regions, tally)


def _feed(arguments: argparse.Namespace, cameras: Mapping[str, site.NamedCamera], tally: Tally) -> sources.Feed:
    in_sequence = bool(arguments.track or arguments.frames)
    choices = {"join": arguments.join, "skips_stills": arguments.skip_still, "frames": arguments.frames}
    pace = sources.Pace.of(arguments.every, arguments.fps, arguments.track, in_sequence, **choices)
    if cameras:
        return sources.of_cameras(cameras, pace, tally.skip, say)
    return sources.named(arguments.sources, pace, tally.skip, say)


def _run(
    arguments: argparse.Namespace, feed: sources.Feed, wanted: Filter, regions: LinesAndZones, tally: Tally
) -> int:
    every_regions = regions, *feed.regions.values()
    # Pictures first: they can be taken back if the labels fail, and a line cannot.
    chosen: dict[type[Writer], object] = {
        CropsWriter: arguments.crops,
        DrawnWriter: arguments.draw,
        BlurredWriter: arguments.blur,
        CrossingsWriter: arguments.out and any(each.lines for each in every_regions),
        VisitsWriter: arguments.out and any(each.zones for each in every_regions),
        WRITERS[arguments.format]: True,
    }
    kinds = [kind for kind, is_wanted in chosen.items() if is_wanted]
    entries = [entry for kind in reversed(kinds) for entry in kind.entries]
    out = (
        Destination(arguments.out, feed.files, entries, arguments.overwrite, bool(feed.regions))
        if arguments.out
        else None
    )
    folder, stored = locate(arguments.model, arguments.name)
    manifest = sizes.resized(stored, arguments.image_size, arguments.tile)
    wanted = replace(wanted, masks=arguments.masks or (arguments.blur and manifest.has_masks))
    wanted.check(manifest)
    loaded = load(folder, stored, arguments.backend, arguments.precision, arguments.device, manifest.config.input)
    tally.remark(f"Model: {folder} ({loaded.name}, {loaded.precision}, {loaded.gpu or 'CPU'})")

    began = time.monotonic()
    job = Job(
        manifest.classes,
        arguments.track,
        feed.is_live,
        prints=not (out and arguments.quiet),
        wanted=wanted.classes(manifest),
        has_masks=arguments.masks,
    )
    found = results(loaded, manifest, feed, wanted, regions if arguments.track else None)
    if arguments.blur:
        found = blurred(found, keeps_masks=arguments.masks)
    if arguments.draw and arguments.track:
        found = _with_grids(found)
    try:
        with ExitStack() as stack:
            stack.enter_context(out.opened() if out else nullcontext())
            writers = [stack.enter_context(closing(kind(out, job))) for kind in kinds]
            _write_all(stack.enter_context(closing(tally.progress(found, feed))), writers, out, tally)
    except OSError as error:
        if out is None or isinstance(error, BrokenPipeError):
            raise
        kept = f" What is there is valid, and ends after image {tally.images:,}." if tally.images else ""
        raise UserError(f"{out.folder} cannot be written: {error.strerror}.{kept}") from error
    except (KeyboardInterrupt, SystemExit, UserError):
        if feed.is_live or regions:  # that is how a camera's run ends
            tally.show(began, feed.dropped())
        raise
    tally.show(began, feed.dropped())
    return 1 if tally.skipped else 0


def _with_grids(
    found: Iterable[tuple[Input, Prediction | ImageError]],
) -> Iterator[tuple[Input, Prediction | ImageError]]:
    """A sequence of one frame is drawn as a picture with a grid of coordinates, for placing lines and zones."""
    for each, result in found:
        if isinstance(each, Moment) and each.number == 0 and each.is_last and isinstance(result, TrackedPrediction):
            still = Moment(each.name, each.content, each.sequence, 0, each.time, page=each.page, is_last=True)
            yield still, replace(result, _has_grid=True)
        else:
            yield each, result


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
            tally.skip(str(error) if isinstance(error, ImageError) else f"{source.title} {NO_MEMORY}")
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
