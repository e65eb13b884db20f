"""A generated dataset of circles, squares and triangles."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SHAPES = ("circle", "square", "triangle")


def draw_shapes(
    random: np.random.Generator, width: int, height: int
) -> tuple[Image.Image, list[tuple[str, list[int]]]]:
    """One to four shapes on a mottled ground, each in a quarter of its own."""
    ground = Image.fromarray(random.integers(150, 256, (4, 5, 3), np.uint8))
    image = ground.resize((width, height), Image.Resampling.BILINEAR)
    draw, labels = ImageDraw.Draw(image), []
    for quarter in random.permutation(4)[: random.integers(1, 5)].tolist():
        side = int(random.uniform(0.55, 0.95) * min(width, height) / 2)
        x = quarter % 2 * width // 2 + int(random.integers(width // 2 - side))
        y = quarter // 2 * height // 2 + int(random.integers(height // 2 - side))
        name, colour = SHAPES[random.integers(3)], tuple(random.integers(0, 130, 3).tolist())
        right, bottom = x + side - 1, y + side - 1
        if name == "triangle":
            draw.polygon([(x, bottom), (right, bottom), (x + side // 2, y)], colour)
        else:
            (draw.ellipse if name == "circle" else draw.rectangle)((x, y, right, bottom), colour)
        labels.append((name, [x, y, x + side, y + side]))
    return image, labels


def generate(folder: Path, train: int = 120, val: int = 30, size: tuple[int, int] = (320, 240)) -> None:
    """The same files every time, so that the demo resumes and its features stay cached."""
    random = np.random.default_rng(0)
    for split, count in (("train", train), ("val", val)):
        (folder / split).mkdir(parents=True, exist_ok=True)
        rows = ["filename,width,height,class,xmin,ymin,xmax,ymax"]
        for number in range(count):
            image, labels = draw_shapes(random, *size)
            image.save(folder / split / f"{split}{number}.png")
            rows += [",".join(map(str, [f"{split}{number}.png", *size, name, *box])) for name, box in labels]
        (folder / f"{split}.csv").write_text("\n".join(rows) + "\n")
