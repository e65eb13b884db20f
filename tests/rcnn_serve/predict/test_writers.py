import contextlib
import csv
import io
import json
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from PIL import Image, ImageOps
from pycocotools.coco import COCO

from model.errors import UserError
from model.imaging import images
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.tally import Tally
from tests.support.clips import mjpeg_camera, walk
from tests.support.command import rcnn_serve
from tests.support.datasets import put
from tests.support.pictures import PNG, RED_BOX, as_stored, encode, picture
from tests.support.spotter import variant

CLASSES = ["=1+1", 'no: "<猫>" & #', "010"]


@pytest.fixture
def photos(tmp_path, spotter):
    """Files whose names and formats are awkward, and a model whose classes are. Each image has its own width."""
    patches = {"red": (7, 11, 90, 60), "green": (100, 70, 163, 131), "blue": (3, 100, 50, 150)}
    stored, exif = as_stored(picture((205, 150), **patches).rotate(180), 6)
    files = {
        "a/1.jpg": encode(ImageOps.mirror(picture((201, 150), **patches)), "JPEG"),
        "a/1.png": encode(picture((202, 150), **patches), dpi=(72, 72)).replace(b"pHYs\0", b"pHYs\1"),  # bad checksum
        "val/images/1.jpg": encode(picture((203, 150), green=(0, 0, 203, 75)), "JPEG"),
        "classes.bmp": encode(picture((204, 150)), "BMP"),
        "=phone #1 é.JPG": encode(stored, "JPEG", exif=exif),
        "nothing\n.webp": encode(Image.new("RGB", (206, 150), "grey"), "WEBP"),
    }
    for name, content in files.items():
        put(tmp_path / "in" / name, content)
    return "in", "--threshold", 0.1, "--model", variant(spotter, tmp_path / "odd", classes=CLASSES)


def interrupt(*_):
    raise KeyboardInterrupt


def by_width(lines):
    return {line["width"]: [(d["label"], *d["box"].values()) for d in line["detections"]] for line in lines}


def assert_same(read, expected):
    assert read.keys() == expected.keys()
    for width, boxes in expected.items():
        assert read[width] == [pytest.approx(box, abs=0.01) for box in boxes]


@pytest.mark.parametrize("kind", ["coco", "yolo", "voc", "label-studio"])
def test_a_dataset_is_read_back_box_for_box(kind, run, photos):
    from training.datasets.load import load

    expected = by_width(run(*photos).lines)
    assert sum(map(len, expected.values())) == 11
    assert run(*photos, "--format", kind, "--out", "out", "--draw").status == 0
    dataset = load(Path("out"))
    samples = [sample for split in dataset.splits.values() for sample in split]
    read = {
        s.width: [(dataset.classes[c], *box) for c, box in zip(s.classes, s.boxes.tolist(), strict=True)]
        for s in samples
    }
    assert_same(read, expected)
    assert (dataset.format, {problem.kind for problem in dataset.problems} - {"rare-class"}) == (
        kind,
        {"unreviewed", "own-output"},
    )


def test_label_studios_predictions_are_never_read_without_their_mark(run, photos):
    from training.datasets.load import load

    run(*photos, "--format", "label-studio", "--out", "out")
    Path("out/UNREVIEWED").unlink()
    with pytest.raises(UserError, match="no task with a submitted annotation"):
        load(Path("out"))


def test_check_accepts_what_predict_wrote(run, photos, tmp_path):
    run(*photos, "--format", "yolo", "--out", "out")
    done = rcnn_serve("check", "--data", "out", "--json", cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["classes"]) == (0, CLASSES)


def test_images_are_copied_or_else_saved_upright_in_a_common_format(run, photos):
    run(*photos, "--format", "coco", "--out", "out")
    assert Path("out/images/a_1.jpg").read_bytes() == Path("in/a/1.jpg").read_bytes()
    coco = COCO("out/annotations/instances_default.json")
    assert (len(coco.imgs), len(coco.anns)) == (6, 11)
    for entry in coco.imgs.values():
        content = Path("out/images", entry["file_name"]).read_bytes()
        stored = Image.open(io.BytesIO(content), formats=["JPEG", "PNG"])
        assert (stored.size, images.decode(content).orientation) == ((entry["width"], entry["height"]), 1)


def test_yolo_has_what_ultralytics_requires(run, photos):
    run(*photos, "--format", "yolo", "--out", "out")
    described = yaml.safe_load(Path("out/data.yaml").read_bytes())
    assert described == {"train": "images/train", "val": "images/val", "names": dict(enumerate(CLASSES))}
    row = Path("out/labels/train/val_images_1.txt").read_text().split()
    assert (row[0], [*map(float, row[1:])]) == ("1", pytest.approx([0.5, 0.25, 1, 0.5], abs=0.01))
    assert Path("out/labels/train/nothing.txt").read_text() == ""


def test_label_studios_tasks_are_in_percent_and_fit_their_interface(run, photos):
    expected, read = by_width(run(*photos).lines), {}
    run(*photos, "--format", "label-studio", "--out", "out")
    image, labels = ElementTree.parse("out/labeling-config.xml").getroot()
    assert [label.get("value") for label in labels] == CLASSES
    for task in json.loads(Path("out/tasks.json").read_text()):
        address = task["data"][image.get("value").removeprefix("$")]
        saved = images.decode(Path("out", unquote(address.removeprefix("/data/local-files/?d="))).read_bytes())
        read[saved.width] = []
        for region in task["predictions"][0]["result"]:
            assert (region["from_name"], region["to_name"]) == (labels.get("name"), image.get("name"))
            x, y, width, height = (region["value"][key] for key in ("x", "y", "width", "height"))
            box = np.array([x, y, x + width, y + height]) * ([saved.width, saved.height] * 2) / 100
            read[saved.width].append((*region["value"]["rectanglelabels"], *box))
    assert_same(read, expected)


@pytest.mark.filterwarnings("ignore:OpenCV")
def test_voc_counts_from_one_and_files_that_counted_from_zero_are_still_read(run):
    import supervision

    from training.datasets.load import load

    put(Path("a.png"), PNG)
    run("a.png", "--format", "voc", "--out", "out")
    assert [float(side.text) for side in ElementTree.parse("out/Annotations/a.xml").find(".//bndbox")] == [
        21,
        11,
        60,
        40,
    ]
    theirs = supervision.DetectionDataset.from_pascal_voc("out/JPEGImages", "out/Annotations")
    assert [found.xyxy.tolist() for found in theirs.annotations.values()] == [[list(RED_BOX)]]
    Path("out/Annotations/a.xml").write_text(
        "<annotation><folder>JPEGImages</folder><filename>a.png</filename>"
        "<size><width>128</width><height>96</height><depth>3</depth></size>"
        "<object><name>red</name><truncated>0</truncated><difficult>0</difficult>"
        "<bndbox><xmin>20.0</xmin><ymin>10.0</ymin><xmax>60.0</xmax><ymax>40.0</ymax></bndbox></object></annotation>"
    )
    assert [sample.boxes.tolist() for sample in load(Path("out")).samples] == [[list(RED_BOX)]]


def test_a_control_character_in_a_class_name_leaves_every_file_valid(run, spotter, tmp_path):
    put(Path("a.png"), PNG)
    classes, spelled = ["a\x07b\n\x7f\uffff", "می\u200cز", "c"], [r"a\x07b\n\x7f\uffff", "می\u200cز", "c"]
    model = variant(spotter, tmp_path / "odd", classes=classes)
    for kind in ("voc", "label-studio", "yolo"):
        run("a.png", "--model", model, "--format", kind, "--out", kind)
    assert ElementTree.parse("voc/Annotations/a.xml").findtext("object/name") == spelled[0]
    assert Path("voc/labelmap.txt").read_text().splitlines() == [f"{name}:::" for name in spelled]
    config = ElementTree.parse("label-studio/labeling-config.xml")
    assert [label.get("value") for label in config.iter("Label")] == spelled
    (task,) = json.loads(Path("label-studio/tasks.json").read_text())
    assert task["predictions"][0]["result"][0]["value"]["rectanglelabels"] == spelled[:1]
    assert list(yaml.safe_load(Path("yolo/data.yaml").read_bytes())["names"].values()) == classes


def test_csv_keeps_names_as_text_and_lists_an_image_without_boxes(run, spotter, tmp_path):
    put(tmp_path / "=a,b.png", PNG)
    put(tmp_path / "é.png", encode(Image.new("RGB", (9, 9))))
    model = variant(spotter, tmp_path / "odd", classes=CLASSES)
    printed = run("=a,b.png", "é.png", "--model", model, "--format", "csv", "--out", "out").out
    assert Path("out/predictions.csv").read_bytes() == printed.encode("utf-8-sig")
    assert list(csv.reader(io.StringIO(printed))) == [
        ["filename", "width", "height", "class", "score", "xmin", "ymin", "xmax", "ymax", "frame", "time"],
        ["'=a,b.png", "128", "96", "'=1+1", "0.9", "20.0", "10.0", "60.0", "40.0", "", ""],
        ["é.png", "9", "9", *[""] * 8],
    ]


def test_after_ctrl_c_the_dataset_holds_what_was_done(run, photos, monkeypatch):
    monkeypatch.setattr(Tally, "add", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(*photos, "--format", "coco", "--out", "out")
    coco = COCO("out/annotations/instances_default.json")
    assert (len(coco.imgs), len(coco.anns)) == (1, 3)


def test_a_dataset_offers_only_the_wanted_classes_under_the_models_numbers(run):
    put(Path("a.png"), encode(picture(green=RED_BOX)))
    for kind in ("label-studio", "voc", "coco"):
        run("a.png", "--labels", "green", "--format", kind, "--out", kind)
    assert [label.get("value") for label in ElementTree.parse("label-studio/labeling-config.xml").iter("Label")] == [
        "green"
    ]
    assert Path("voc/labelmap.txt").read_text() == "green:::\n"
    coco = COCO("coco/annotations/instances_default.json")
    assert ({n: c["name"] for n, c in coco.cats.items()}, coco.anns[1]["category_id"]) == ({2: "green"}, 2)


def test_an_image_that_is_replaced_after_its_detection_is_not_copied_beside_those_labels(run, monkeypatch):
    put(Path("a.png"), PNG)
    one_image = Destination.one_image

    def replacing(out):
        put(Path("a.png"), encode(picture(green=RED_BOX)))
        return one_image(out)

    monkeypatch.setattr(Destination, "one_image", replacing)
    done = run("a.png", "--format", "yolo", "--out", "out")
    assert (done.status, list(Path("out").rglob("a.*"))) == (1, [])
    assert "a.png has changed since it was searched" in done.err
    assert done.err.count("a.png") == 1


def test_a_secret_in_an_address_is_in_no_line_and_no_file_name(run, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with mjpeg_camera(walk([50] * 60)) as host, contextlib.suppress(KeyboardInterrupt):
        monkeypatch.setattr(Tally, "add", interrupt)
        run(f"http://{host}/video?password=ab@SECRET&sid=SECRET", "--draw", "--out", "out")
    (line,) = Path("out/predictions.jsonl").read_text().splitlines()
    assert json.loads(line)["name"] == f"http://{host}/video?password=***&sid=***"
    assert [path.name for path in Path("out/drawn").iterdir()] == [f"{host.replace(':', '_')}_video.mp4"]
