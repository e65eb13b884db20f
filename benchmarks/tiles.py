"""`python -m benchmarks.tiles VERSION`: the service's time and memory with tiles, as a photo grows by repetition."""

import argparse
import itertools
import shutil
import tempfile
from functools import partial
from pathlib import Path

from PIL import Image

from benchmarks.server import service
from model import bundled
from model.imaging import drawing, images
from model.inference.sizes import resized
from model.store.manifest import MANIFEST, Manifest

_MEGAPIXELS = (5, 50)


def _repeated(photo: Image.Image, megapixels: int) -> bytes:
    """The objects keep their size and their density."""
    zoom = (megapixels * 1e6 / (photo.width * photo.height)) ** 0.5
    large = Image.new("RGB", (round(zoom * photo.width), round(zoom * photo.height)))
    for corner in itertools.product(range(0, large.width, photo.width), range(0, large.height, photo.height)):
        large.paste(photo, corner)
    return drawing.to_jpeg(large)


def run(version: Path, store: Path, device: str) -> None:
    manifest = shutil.copytree(version, store / "1") / MANIFEST
    manifest.write_text(resized(Manifest.model_validate_json(manifest.read_bytes()), tile=True).model_dump_json())
    pixels = images.decode(bundled.PHOTO.read_bytes()).pixels
    print("| Megapixels | Seconds | Seconds a megapixel | Peak resident: web process, worker, MiB |\n|---|---|---|---|")
    with service(store, device) as server:
        for megapixels in _MEGAPIXELS:
            milliseconds, peaks = server.peaks_during(partial(server.detect, _repeated(pixels, megapixels)))
            seconds = milliseconds / 1000
            print(f"| {megapixels} | {seconds:.1f} | {seconds / megapixels:.2f} | {peaks} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.tiles")
    parser.add_argument("version", type=Path, help="a version's folder, such as model-store/1")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    with tempfile.TemporaryDirectory() as scratch:
        run(store=Path(scratch), **vars(parser.parse_args()))
