"""`python -m benchmarks.mosaics DATA OUT`: a dataset of small objects, from 4x4 photos pasted at their own size."""

import argparse
import csv
from pathlib import Path

from PIL import Image

from model.imaging import images
from training.datasets.load import load

_SIDE = 4


def build(data: Path, out: Path) -> None:
    """Split by split. Every photo is used once, so a split's last mosaic may have black cells."""
    dataset = load(data)
    for split, samples in dataset.splits.items():
        width, height = max(s.width for s in samples), max(s.height for s in samples)
        (out / split).mkdir(parents=True)
        with (out / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            rows = csv.writer(file)
            rows.writerow(["filename", "class", "xmin", "ymin", "xmax", "ymax"])
            for start in range(0, len(samples), _SIDE**2):
                name, mosaic = f"{split}{start // _SIDE**2}.jpg", Image.new("RGB", (_SIDE * width, _SIDE * height))
                for cell, sample in enumerate(samples[start : start + _SIDE**2]):
                    corner = cell % _SIDE * width, cell // _SIDE * height
                    mosaic.paste(images.decode((data / sample.name).read_bytes()).pixels, corner)
                    placed = zip(sample.classes, (sample.boxes + corner * 2).tolist(), strict=True)
                    rows.writerows([name, dataset.classes[index], *box] for index, box in placed)
                mosaic.save(out / split / name, quality=95)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.mosaics")
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    build(**vars(parser.parse_args()))
