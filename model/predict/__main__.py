"""`rcnn-serve predict`: detect objects in images, folders and videos."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import get_args

from tqdm import tqdm

from model import runtime
from model.errors import UserError, run_command
from model.imaging.images import ImageError
from model.inference.backend import BackendChoice, DeviceChoice, PrecisionChoice
from model.inference.loading import load
from model.inference.predictor import checked_filter
from model.inference.streaming import predict_all
from model.predict import sources
from model.predict.destination import Destination
from model.predict.tally import Tally, say
from model.predict.writers import WRITERS
from model.predict.writers.base import PrintingWriter, Writer
from model.predict.writers.drawn import DrawnWriter
from model.store.locate import locate


def parse(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Detect objects in images, folders and videos.")
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="an image, a video, a folder, or a pattern such as '**/*.jpg'")
    add("--model", metavar="STORE|VERSION_DIR", help="default: ./model-store, or else the default model")
    add("--name", help="one of the store's named models")
    add("--threshold", type=float, metavar="X", help="the lowest score to keep (default: the recommended one)")
    add("--labels", action="append", default=[], metavar="A,B", help="only these classes")
    add("--max-detections", type=int, metavar="N", help="for each image (default: all)")
    add("--every", type=int, default=1, metavar="N", help="use every Nth frame of a video (default: 1)")
    add("--format", choices=WRITERS, default="json", help="json and csv are printed; the rest need --out")
    add("--out", type=Path, metavar="DIR", help="where to write; nothing in it is replaced")
    add("--draw", action="store_true", help="also write each image and video with its boxes, into DIR/drawn")
    add("--backend", choices=get_args(BackendChoice), default="auto", help="what runs the model (default: auto)")
    add("--precision", choices=get_args(PrecisionChoice), default="auto", help="default: auto")
    add("--device", choices=get_args(DeviceChoice), default="auto", help="default: auto")
    arguments = parser.parse_intermixed_args(words)
    if arguments.every < 1:
        parser.error("--every must be 1 or more")
    if not arguments.out and (arguments.draw or not issubclass(WRITERS[arguments.format], PrintingWriter)):
        parser.error(f"{'--draw' if arguments.draw else f'--format {arguments.format}'} needs --out DIR")
    return arguments


def predict(arguments: argparse.Namespace) -> int:
    # All that can be refused is, before the model loads and before anything is written.
    wanted = checked_filter(arguments.threshold, arguments.max_detections, arguments.labels)
    tally = Tally()
    if not (files := sources.find(arguments.sources, tally.skip)):
        raise UserError("There is no image or video to read.")
    kinds: list[type[Writer]] = [WRITERS[arguments.format], *([DrawnWriter] if arguments.draw else [])]
    if out := arguments.out and Destination(arguments.out, files):
        out.reserve([entry for kind in kinds for entry in kind.entries])
    folder, manifest = locate(arguments.model, arguments.name)
    wanted.classes(manifest)
    loaded = load(folder, manifest, arguments.backend, arguments.precision, arguments.device)
    say(f"Model: {folder} ({loaded.name}, {loaded.precision}, {loaded.gpu or 'CPU'})")

    began = time.monotonic()
    results = predict_all(loaded, manifest, sources.read(files, arguments.every, tally.skip), wanted)
    total = None if any(map(sources.is_video, files)) else len(files)
    with ExitStack() as stack:
        if out:
            out.folder.mkdir(parents=True, exist_ok=True)
        writers = [stack.enter_context(closing(kind(out, manifest.classes))) for kind in kinds]
        for source, result in stack.enter_context(
            tqdm(results, total=total, unit=" images", leave=False, disable=None)
        ):
            if isinstance(result, ImageError):
                tally.skip(str(result))
                continue
            with tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext():
                for writer in writers:
                    writer.write(source, result)
            tally.add(result)
    tally.show(began)
    return 1 if tally.skipped else 0


def main() -> int:
    arguments = parse()
    runtime.prepare()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the writers finish their files
    try:
        return predict(arguments)
    except BrokenPipeError:  # as after `| head`; Python would fail again as it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


if __name__ == "__main__":
    run_command(main)
