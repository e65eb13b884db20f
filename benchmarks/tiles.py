"""`python -m benchmarks.tiles STORE PHOTO`: a tiled model's time and memory as one photo is repeated to more pixels."""

import argparse
import itertools
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from PIL import Image

from benchmarks.server import service
from model.imaging import drawing, images

_MEGAPIXELS = (5, 20, 100)


def _repeated(photo: Image.Image, megapixels: int) -> bytes:
    """The objects keep their size and their density."""
    zoom = (megapixels * 1e6 / (photo.width * photo.height)) ** 0.5
    large = Image.new("RGB", (round(zoom * photo.width), round(zoom * photo.height)))
    for corner in itertools.product(range(0, large.width, photo.width), range(0, large.height, photo.height)):
        large.paste(photo, corner)
    return drawing.to_jpeg(large)


def run(store: Path, photo: Path, device: str) -> None:
    pixels = images.decode(photo.read_bytes()).pixels
    print("| Megapixels | Seconds | Seconds a megapixel | Peak resident: web process, worker, MiB |\n|---|---|---|---|")
    with service(store, device) as server, ThreadPoolExecutor(1) as pool:
        for megapixels in _MEGAPIXELS:
            reply, resident = pool.submit(server.detect, _repeated(pixels, megapixels)), [server.resident_mib()]
            while wait([reply], 0.25).not_done:
                resident.append(server.resident_mib())
            seconds = reply.result() / 1000
            peaks = ", ".join(f"{max(column):.0f}" for column in zip(*resident, strict=True))
            print(f"| {megapixels} | {seconds:.0f} | {seconds / megapixels:.2f} | {peaks} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.tiles")
    parser.add_argument("store", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    run(**vars(parser.parse_args()))
