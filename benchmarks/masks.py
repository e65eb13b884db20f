"""`python -m benchmarks.masks`: how well a version outlines objects, and how long that takes."""

import argparse
import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco

from benchmarks import domains
from benchmarks.timing import interleaved, milliseconds
from model.imaging import blurring, outlines
from model.imaging.detections import pairwise_iou
from model.inference import loading, single_image
from model.store.locate import locate
from rcnn_serve import Predictor
from training.datasets.load import load
from training.datasets.records import Kind
from training.inputs.examples import open_picture

_BARS = {"train": 60, "val": 20, "test": 40}  # pictures, of four bars each


def iou(model: str, data: Path, split: str) -> None:
    """The mean IoU of each labelled outline with the mask that the model gives in its labelled box."""
    (folder, manifest), dataset, overlaps = locate(model), load(data), []
    backend, spec = loading.load(folder, manifest, precision="int8").backend, manifest.config.input
    for sample in dataset.splits[split]:
        rows = [n for n, each in enumerate(sample.outlines) if each and sample.kinds[n] == Kind.OBJECT]
        found = single_image.outline(backend, spec, open_picture(dataset.root, sample, spec), sample.boxes[rows])
        for row, ours in zip(rows, found, strict=True):
            both = (outlines.polygons(each) for each in (ours, sample.outlines[row]) if each)
            pair = ([outlines.to_rle(parts, (sample.height, sample.width))] for parts in both)
            overlaps.append(coco.iou(*pair, [False]).item())
    print(f"Mean IoU: {np.mean(overlaps):.3f}, on {len(overlaps)} objects in {len(dataset.splits[split])} photos.")


def blur(model: str, data: Path, split: str) -> None:
    """The share of each detected person's labelled pixels that a blur changes."""
    dataset, predictor, shares = load(data), Predictor(model, precision="int8"), list[float]()
    for sample in dataset.splits[split]:
        found = predictor(dataset.root / sample.name, masks=True)["person"]
        noise = np.random.default_rng(0).integers(0, 256, (sample.height, sample.width, 3), np.uint8)
        changed = (np.asarray(blurring.blurred(Image.fromarray(noise), found.detections)) != noise).any(-1)
        is_found = pairwise_iou(sample.boxes, found.boxes).max(1, initial=0) >= 0.5
        for row in np.flatnonzero(is_found & (sample.classes == dataset.classes.index("person"))):
            if outline := sample.every_outline[row]:
                whole = 0, 0, sample.width, sample.height
                shares.append(changed[outlines.in_window(outlines.polygons(outline), whole)].mean())
    print(f"Of {len(shares)} people, the blur covers {np.mean(shares):.1%} on average, and {min(shares):.1%} at worst.")


def time(model: str, photo: Path) -> None:
    """From a file's bytes to the reply's fields, for ten objects."""
    predict = partial(Predictor(model, precision="int8"), photo.read_bytes(), threshold=0, max_detections=10)
    plain, masked = interleaved(
        61, milliseconds(lambda: predict().to_dict()), milliseconds(lambda: predict(masks=True).to_dict())
    )
    print(f"Without masks: {plain} ms. With them: {masked} ms, or {masked.median / plain.median - 1:.1%} more.")


def runs(data: Path, work: Path) -> None:
    """A default run on a COCO dataset that has outlines, and one on its boxes alone. The same command resumes."""
    boxed = shutil.copytree(data, work / "data", copy_function=shutil.copyfile, dirs_exist_ok=True)
    for path in boxed.rglob("*.json"):
        labels = json.loads(path.read_bytes())
        labels["annotations"] = [each | {"segmentation": []} for each in labels["annotations"]]
        path.write_text(json.dumps(labels))
    plain, outlined = (
        domains.train(domains.Case(name, folder), work / name, []).seconds
        for name, folder in (("boxes", boxed), ("outlines", data))
    )
    print(f"On boxes: {plain:.0f} s. With outlines: {outlined:.0f} s, or {outlined / plain - 1:.1%} more.")


def draw_bars(folder: Path) -> None:
    """A dataset of bars at every angle, 2.5 to 8 times as long as they are wide, on a mottled ground."""
    random = np.random.default_rng(0)
    for split, count in _BARS.items():
        (folder / split).mkdir(parents=True)
        images, objects = [], list[dict[str, object]]()
        for number in range(count):
            ground = Image.fromarray(random.integers(40, 130, (12, 16, 3), np.uint8))
            picture = ground.resize((2048, 1536), Image.Resampling.BILINEAR)
            for centre in np.array([(128, 96), (384, 96), (128, 288), (384, 288)]) + random.uniform(-15, 15, (4, 2)):
                length, slenderness, angle = random.uniform((50, 2.5, -90), (150, 8, 90))
                corners = outlines.corners(
                    outlines.RotatedBox(centre[0], centre[1], length, length / slenderness, angle)
                )
                ImageDraw.Draw(picture).polygon((4 * corners).ravel().tolist(), tuple(random.integers(140, 256, 3)))
                place = {"bbox": [*corners.min(0), *np.ptp(corners, axis=0)], "segmentation": [[*corners.ravel()]]}
                objects.append({"id": len(objects) + 1, "image_id": number, "category_id": 1, **place})
            picture.reduce(4).save(folder / split / f"{split}{number}.jpg", quality=90)
            images.append({"id": number, "file_name": f"{split}{number}.jpg", "width": 512, "height": 384})
        content = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "bar"}]}
        (folder / split / "_annotations.coco.json").write_text(json.dumps(content))


def angles(model: str, data: Path, split: str) -> None:
    """How far each labelled object's rotated box is turned from that of its detection. A miss is 90 degrees."""
    dataset, predictor, errors = load(data), Predictor(model, precision="int8"), list[float]()
    for sample in dataset.splits[split]:
        found = predictor(dataset.root / sample.name, masks=True)
        for overlaps, outline in zip(pairwise_iou(sample.boxes, found.boxes), sample.every_outline, strict=True):
            if outline:
                wanted, is_found = outlines.rotated_box(outline).angle, overlaps.max(initial=0) >= 0.5
                angle = np.asarray(found.rotated_boxes)[overlaps.argmax(), 4] if is_found else wanted + 90
                errors.append(abs((angle - wanted + 90) % 180 - 90))
    share, median = np.mean(np.array(errors) <= 3), np.median(errors)
    print(f"Within 3 degrees: {share:.1%} of {len(errors)} objects. The median is {median:.2f} degrees.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.masks", description="Measure a version's masks, in int8.")
    commands = parser.add_subparsers(required=True)
    for command in (iou, blur, angles, time, runs, draw_bars):
        own = commands.add_parser(command.__name__.replace("_", "-"), help=command.__doc__)
        own.set_defaults(command=command)
        for name, kind in command.__annotations__.items():
            if name != "return":
                own.add_argument(name, type=kind)
    arguments = vars(parser.parse_args())
    arguments.pop("command")(**arguments)


if __name__ == "__main__":
    main()
