"""One L-shaped cat, as each tool writes its outline."""

import base64
import itertools
import json

import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools import mask as coco_mask

from model.imaging import outlines
from tests.support.datasets import HEIGHT, WIDTH, jpeg, problems_of, put, put_image
from tests.support.pictures import encode
from training.datasets.export import export
from training.datasets.load import load
from training.reporting import contact_sheets, dataset_summary

BOX = [20, 10, 100, 70]
ELL = [(20, 10), (50, 10), (50, 50), (100, 50), (100, 70), (20, 70)]
BOW_TIE = [(20, 10), (100, 70), (100, 10), (20, 70)]
MASK = np.zeros((HEIGHT, WIDTH), bool)
MASK[10:70, 20:50] = MASK[50:70, 20:100] = True


def flat(points):
    return np.ravel(points).tolist()


def runs(values):
    return [0] * int(values[0]) + [len(list(run)) for _, run in itertools.groupby(values)]


def coco(root, *segmentations, **more):
    annotations = [
        {"image_id": 1, "category_id": 1, "bbox": [20, 10, 80, 60 + n], "segmentation": each} | more
        for n, each in enumerate(segmentations)
    ]
    content = {"images": [{"id": 1, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT}]}
    put(root / "a.json", json.dumps(content | {"annotations": annotations, "categories": [{"id": 1, "name": "cat"}]}))


def coco_text(mask):
    rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def yolo(root, *polygons):
    put(root / "data.yaml", "names: [cat]\ntask: segment")
    put(root / "a.txt", "\n".join(" ".join(map(str, [0, *flat(np.divide(p, (WIDTH, HEIGHT)))])) for p in polygons))


def labelme(root, *shapes):
    put(root / "a.json", json.dumps({"imagePath": "a.jpg", "shapes": [{"label": "cat"} | each for each in shapes]}))


def cvat(root, shapes):
    put(
        root / "annotations.xml",
        f'<annotations><image name="a.jpg" width="200" height="100">{shapes}</image></annotations>',
    )


def cvat_polygon(points, more=""):
    return f'<polygon label="cat" points="{";".join(f"{x},{y}" for x, y in points)}" {more}/>'


def label_studio(root, **value):
    result = {"original_width": WIDTH, "original_height": HEIGHT, "value": {"labels": ["cat"]} | value}
    put(root / "a.json", json.dumps([{"data": {"image": "a.jpg"}, "annotations": [{"result": [result]}]}]))


def brush(mask):
    """The first pixel value by value, and the rest in runs."""
    values = np.repeat(mask.ravel() * 255, 4).tolist()
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}000{3:03b}" + "".join(f"{v:08b}" for v in values[:4])
    for value, run in itertools.groupby(values[4:]):
        bits += f"111{len(list(run)) - 1:016b}{value:08b}"
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


def voc(root, points):
    polygon = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(points, 1))
    box = "<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>100</xmax><ymax>70</ymax></bndbox>"
    put(root / "a.xml", f"<annotation><object><name>cat</name>{box}<polygon>{polygon}</polygon></object></annotation>")


POLYGONS = {
    "coco": lambda root, points: coco(root, [flat(points)]),
    "coco without the outer list": lambda root, points: coco(root, flat(points)),
    "coco without a box": lambda root, points: coco(root, [flat(points)], bbox=None),
    "yolo": yolo,
    "labelme": lambda root, points: labelme(root, {"points": points}),
    "cvat": lambda root, points: cvat(root, cvat_polygon(points)),
    "label-studio": lambda root, points: label_studio(root, points=np.divide(points, (2, 1)).tolist()),
    "voc": voc,
}
PNG = base64.b64encode(encode(Image.fromarray(MASK[10:70, 20:100]), "PNG")).decode()
CVAT_RUNS = ", ".join(map(str, runs(MASK[10:70, 20:100].ravel())))
UPPER, LOWER = [(20, 10), (50, 10), (50, 50), (20, 50)], [(20, 50), (100, 50), (100, 70), (20, 70)]
OTHERS = {
    "coco's runs": lambda root: coco(root, {"size": [HEIGHT, WIDTH], "counts": runs(MASK.T.ravel())}),
    "coco's text": lambda root: coco(root, coco_text(MASK)),
    "coco's text without a box": lambda root: coco(root, coco_text(MASK), bbox=None),
    "coco's parts": lambda root: coco(root, [flat(UPPER), flat(LOWER)]),
    "labelme's mask": lambda root: labelme(root, {"shape_type": "mask", "points": [BOX[:2], BOX[2:]], "mask": PNG}),
    "labelme's group": lambda root: labelme(root, *({"points": part, "group_id": 0} for part in (UPPER, LOWER))),
    "cvat's mask": lambda root: cvat(
        root, f'<mask label="cat" rle="{CVAT_RUNS}" left="20" top="10" width="80" height="60"/>'
    ),
    "cvat's group": lambda root: cvat(root, "".join(cvat_polygon(part, 'group_id="4"') for part in (UPPER, LOWER))),
    "label studio's brush": lambda root: label_studio(root, format="rle", rle=brush(MASK)),
    "a brush whose bytes have a point": lambda root: label_studio(root, rle=[*map(float, brush(MASK))]),
}


@pytest.fixture
def root(tmp_path):
    put_image(tmp_path / "data/a.jpg")
    return tmp_path / "data"


def pixels(outline, width=WIDTH, height=HEIGHT):
    return outlines.rasterize(outline, (0, 0, width, height), (height, width))


def assert_is_the_cat(dataset):
    (sample,) = dataset.samples
    assert (sample.boxes.round(2).tolist(), problems_of(dataset)) == ([BOX], [])
    assert (pixels(sample.outlines[0]) == MASK).all()


def assert_box_alone(dataset, reason):
    (problem,) = (each for each in dataset.problems if each.kind != "rare-class")
    assert (problem.kind, problem.image) == ("bad-outline", "a.jpg")
    assert reason in problem.message
    assert (dataset.samples[0].boxes.round(2).tolist(), dataset.samples[0].outlines) == ([BOX], ())


@pytest.mark.parametrize("tool", POLYGONS)
def test_a_polygon_is_read(root, tool):
    POLYGONS[tool](root, ELL)
    assert_is_the_cat(load(root))


@pytest.mark.parametrize("tool", OTHERS)
def test_a_painted_mask_or_several_parts_are_read(root, tool):
    OTHERS[tool](root)
    assert_is_the_cat(load(root))


@pytest.mark.parametrize("tool", POLYGONS)
def test_an_outline_that_crosses_itself_is_named_and_its_box_stays(root, tool):
    POLYGONS[tool](root, BOW_TIE)
    assert_box_alone(load(root), "crosses itself")


@pytest.mark.parametrize("tool", [tool for tool in POLYGONS if tool != "yolo"])  # there, four values are a box
def test_so_is_one_of_two_points(root, tool):
    POLYGONS[tool](root, [BOX[:2], BOX[2:]])
    assert_box_alone(load(root), "fewer than three points")


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        ([[20, 10, 50, 10, 50]], "not pairs"),
        ([[20, 10, 50, 10, 50, "left"]], "'left' is not a number"),
        ([[20, 10, 50, 10, 50, float("nan")]], "is not a number"),
        ([[20, 10, 60, 40, 100, 70]], "no area"),
        ([flat(np.divide(ELL, (WIDTH, HEIGHT)))], "mostly outside the box"),
        ([flat(np.add(ELL, 1e9))], "mostly outside the box"),
        ({"size": [HEIGHT, WIDTH], "counts": [5, 10**6]}, "do not fit"),
        ({"size": [HEIGHT, WIDTH], "counts": "o"}, "not COCO's"),
        (coco_text(MASK) | {"size": [10, 10]}, "faulty outline"),
        ({"size": [10**6, 10**6], "counts": [1]}, "cannot be"),
        ({"counts": [1]}, "neither"),
        ("mask.png", "neither"),
    ],
)
def test_any_other_fault_costs_only_the_outline(root, written, reason):
    coco(root, written)
    assert_box_alone(load(root), reason)


def test_a_brush_mask_that_is_cut_short_has_no_box_so_its_image_is_skipped(root):
    label_studio(root, rle=brush(MASK)[:30])
    with pytest.raises(Exception, match="cut short"):
        load(root)


def test_a_polygon_may_touch_itself_to_reach_a_hole_and_another_part(root):
    drawn = shapely.MultiPolygon(
        [shapely.box(20, 10, 60, 70) - shapely.box(30, 20, 50, 40), shapely.box(80, 10, 99, 30)]
    )
    yolo(root, outlines.joined(outlines.polygons(drawn)))
    assert (pixels(load(root).samples[0].outlines[0]) == pixels(drawn)).all()


def test_a_slip_of_the_hand_is_no_fault(root):
    coco(root, [flat([(20, 10), (50.2, 10), (50, 9.8), *ELL[2:]])])
    assert_is_the_cat(load(root))


@pytest.mark.parametrize(
    "write",
    [
        lambda root, corners: yolo(root, corners),
        lambda root, corners: labelme(root, {"shape_type": "rotation", "points": corners}),
        lambda root, _: cvat(root, '<box label="cat" xtl="70" ytl="45" xbr="130" ybr="55" rotation="30"/>'),
        lambda root, _: coco(root, [], bbox=[70, 45, 60, 10], attributes={"rotation": 30}),
        lambda root, c: label_studio(root, x=c[0][0] / 2, y=c[0][1], width=30, height=10, rotation=30),
    ],
)
def test_a_rotated_box_is_an_outline(root, write):
    bar = outlines.RotatedBox(100, 50, 60, 10, 30)
    write(root, outlines.corners(bar).tolist())
    assert outlines.rotated_box(load(root).samples[0].outlines[0]) == bar


def test_so_is_a_circle_but_not_a_rectangle(root):
    corners = [[50, 50], [70, 50]], [[5, 5], [9, 9]]
    labelme(root, *({"shape_type": k, "points": p} for k, p in zip(("circle", "rectangle"), corners, strict=True)))
    circle, rectangle = load(root).samples[0].outlines
    assert (circle.area, rectangle) == (pytest.approx(np.pi * 400, rel=0.01), None)


def test_boxes_that_a_converter_wrote_as_polygons_are_no_outlines(root):
    square = [[20, 10, 100, 10, 100, 70, 20, 70]]
    coco(root, square, square, [flat(ELL)])
    assert [bool(outline) for outline in load(root).samples[0].outlines] == [False, False, True]
    coco(root, square, [flat(ELL)], [flat(ELL)])
    assert all(load(root).samples[0].outlines)


def test_an_outline_is_turned_scaled_and_clipped_with_its_box(root):
    coco(root, [flat(ELL)])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (WIDTH, HEIGHT)).save(root / "a.jpg", exif=exif)
    assert (pixels(load(root).samples[0].outlines[0], HEIGHT, WIDTH) == np.rot90(MASK, -1)).all()
    put(root / "a.jpg", jpeg("a", (2 * WIDTH, 2 * HEIGHT)))
    assert load(root).samples[0].outlines[0].equals(shapely.Polygon(np.multiply(ELL, 2)))
    put_image(root / "a.jpg")
    labelme(root, {"points": np.subtract(ELL, 30).tolist()})
    assert load(root).samples[0].outlines[0].bounds == (0, 0, 70, 40)


def test_a_dropped_class_takes_its_outlines_along(root):
    labelme(root, {"label": "dog", "points": [[1, 1], [9, 1], [1, 9]]}, {"points": ELL})
    assert_is_the_cat(load(root, drop="dog"))


def test_a_changed_outline_changes_the_fingerprint(root):
    coco(root, [flat(ELL)])
    before = load(root)
    coco(root, [flat([*ELL[:2], (55, 45), *ELL[3:]])])
    assert load(root).fingerprint() != before.fingerprint()
    coco(root, [])
    assert load(root).fingerprint() == before.fingerprint(with_outlines=False)  # which stored versions know it by


def test_the_check_counts_exports_and_draws_them(root, tmp_path):
    holed = MASK.copy()
    holed[20:30, 30:40] = False
    coco(root, coco_text(holed))
    Image.new("RGB", (WIDTH, HEIGHT), "white").save(root / "a.jpg")
    dataset = load(root)
    assert dataset_summary.to_json(dataset)["splits"]["train"]["outlines"] == 1
    export(dataset, root / "exported.json")
    assert (pixels(load(root / "exported.json").samples[0].outlines[0]) == holed).all()
    contact_sheets.draw_sheets(dataset, tmp_path / "sheets")
    red, green, _ = np.moveaxis(np.asarray(Image.open(tmp_path / "sheets/class-001-cat.jpg"), int), 2, 0)
    assert ((red - green > 50) & (green > 130)).sum() == pytest.approx(holed.sum(), rel=0.25)
