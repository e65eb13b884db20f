"""What each labelling tool writes beyond a plain box."""

import base64
import gzip
import json

import pytest
from PIL import Image

from tests.support import datasets, layouts
from tests.support.datasets import LABELS, jpeg, labels_of, problems_of, put, put_image, voc_xml
from tests.support.pictures import as_stored, encode
from training.datasets.load import load
from training.datasets.records import DatasetError, Kind

TURNED = ("cat", 90, 20, 110, 80)  # (70, 40, 130, 60) after a quarter turn


def only_boxes(root, **choices):
    (boxes,) = labels_of(load(root, **choices)).values()
    return boxes


def put_coco(path, annotations, images=("a.jpg",), **rest):
    content = {
        "images": [{"id": id_, "file_name": name, "width": 200, "height": 100} for id_, name in enumerate(images)],
        "annotations": [{"image_id": 0, "category_id": 1} | annotation for annotation in annotations],
        "categories": [{"id": 1, "name": "cat"}],
    }
    put(path, json.dumps(content | rest))


@pytest.fixture
def root(tmp_path):
    put_image(tmp_path / "a.jpg")
    return tmp_path


def test_cvats_coco_has_turned_boxes_and_masks_that_are_no_crowds(root):
    mask = {"segmentation": {"counts": [1], "size": [100, 200]}, "iscrowd": 1}
    annotations = [
        {"bbox": [70, 40, 60, 20], "attributes": {"rotation": 90.0}},
        mask | {"bbox": [1, 1, 8, 8], "attributes": {"occluded": False}},
        mask | {"bbox": [2, 2, 8, 8]},
    ]
    put_coco(root / "instances_default.json", annotations)
    assert only_boxes(root)[0] == TURNED
    assert load(root).splits["train"][0].kinds.tolist() == [Kind.OBJECT, Kind.OBJECT, Kind.CROWD]


def test_cvats_voc_has_turned_boxes_and_a_default_list(tmp_path):
    datasets.voc_standard(tmp_path)
    rotation = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    put_image(tmp_path / "JPEGImages/d.jpg")
    put(tmp_path / "Annotations/d.xml", voc_xml([("cat", 70, 40, 130, 60)], extra=rotation))
    put(tmp_path / "ImageSets/Main/default.txt", "d\n")
    assert labels_of(load(tmp_path)) == LABELS | {"train/d": [TURNED]}


def test_cvats_own_shapes(root):
    shapes = """<box label="cat" xtl="70" ytl="40" xbr="130" ybr="60" rotation="30"/>
        <ellipse label="cat" cx="100" cy="50" rx="30" ry="10" rotation="90"/>
        <mask label="cat" rle="0, 12" left="5" top="6" width="4" height="3"/>
        <polygon label="cat" points="1,1;9,1;5,8" group_id="2"/>
        <polygon label="cat" points="20,20;30,20;25,40" group_id="2"/>
        <tag label="indoors"/><polyline label="cat" points="1,1;9,9"/>"""
    put(root / "annotations.xml", f'<annotations><image name="a.jpg">{shapes}</image></annotations>')
    assert only_boxes(root) == [("cat", 69, 26.3, 131, 73.7), TURNED, ("cat", 5, 6, 9, 9), ("cat", 1, 1, 30, 40)]
    assert problems_of(load(root)) == [("bad-box", "annotations.xml", 6)]


def test_a_cvat_track_ends_where_it_is_outside(tmp_path):
    for frame in (0, 1):
        put_image(tmp_path / f"images/frame_00000{frame}.PNG")
    boxes = "".join(f'<box frame="{n}" outside="{n}" xtl="1" ytl="2" xbr="30" ybr="40"/>' for n in (0, 1))
    put(tmp_path / "annotations.xml", f'<annotations><track id="0" label="cat">{boxes}</track></annotations>')
    assert labels_of(load(tmp_path)) == {"train/frame_000000": [("cat", 1, 2, 30, 40)]}


def test_label_studios_coco_is_upright_and_lists_tasks_that_nobody_labelled(tmp_path):
    stored, exif = as_stored(Image.new("RGB", (100, 200)), 6)
    put(tmp_path / "a.jpg", encode(stored, "JPEG", exif=exif))
    put_image(tmp_path / "b.jpg")
    info = {"contributor": "Label Studio"}
    put_coco(tmp_path / "result.json", [{"bbox": [10, 20, 30, 40]}], ["images/a.jpg", "images/b.jpg"], info=info)
    assert only_boxes(tmp_path) == [("cat", 10, 20, 40, 60)]
    assert problems_of(load(tmp_path)) == [("unlabelled", "b.jpg", None)]


def test_label_studios_tasks(root):
    def task(name, *annotations):
        return {"data": {"photo": f"/data/local-files/?d=shots/{name}.jpg"}, "annotations": list(annotations)}

    square = {"x": 0, "y": 0, "width": 5, "height": 10}
    final = [
        layouts.region({"x": 55, "y": 20, "width": 30, "height": 20, "rotation": 90, "rectanglelabels": ["cat"]}),
        layouts.region({"x": 50, "y": 50, "radiusX": 10, "radiusY": 10, "ellipselabels": ["cat"]}),
        layouts.region({"points": [[10, 10], [20, 10], [15, 30]], "polygonlabels": ["cat"]}),
        layouts.region(square) | {"id": "r"},
        layouts.region(square | {"labels": ["dog"]}) | {"id": "r"},
        {"value": {"choices": ["indoors"]}},
    ]
    tasks = [
        task("a", {"created_at": "2024-05-02", "result": final}, {"created_at": "2024-05-01", "result": final[:1]}),
        task("empty", {"result": []}),
        task("skipped", {"result": [], "was_cancelled": True}),
        task("predicted") | {"predictions": [{"result": final}]},
    ]
    for name in ("empty", "skipped", "predicted"):
        put_image(root / f"{name}.jpg")
    put(root / "project.json", json.dumps(tasks))
    assert {name.split("/")[1]: boxes for name, boxes in labels_of(load(root)).items()} == {
        "a": [TURNED, ("cat", 80, 40, 120, 60), ("cat", 20, 10, 40, 30), ("dog", 0, 0, 10, 10)],
        "empty": [],
    }


def put_regions(root, *regions, short=False):
    """Each region is the values that its controls add to a plain rectangle."""
    task = {"image": "a.jpg"} if short else {"data": {"image": "a.jpg"}, "annotations": [{"result": []}]}
    for number, controls in enumerate(regions):
        for name, value in {"box": {}, **controls}.items():
            result = layouts.region({"x": number, "y": 0, "width": 5, "height": 10} | value)
            if short:
                task.setdefault(name, []).append(result.pop("value") | result)
            else:
                task["annotations"][0]["result"].append(result | {"id": f"r{number}", "from_name": name})
    put(root / "project.json", json.dumps([task]))


@pytest.mark.parametrize("short", [False, True])
@pytest.mark.parametrize(
    ("regions", "names"),
    [
        ([{"t": {"taxonomy": [["pet", "cat"]]}}, {"t": {"taxonomy": [["dog"]]}}], ["cat", "dog"]),
        (
            [{"t": {"taxonomy": [["pet", "other"]]}}, {"t": {"taxonomy": [["car", "other"]]}}],
            ["pet/other", "car/other"],
        ),
        ([{"c": {"choices": ["cat"]}}], ["cat"]),
        ([{"t": {"text": ["cat"]}}], ["cat"]),
        ([{"l": {"labels": ["cat"]}, "c": {"choices": ["occluded"]}}], ["cat"]),
        ([{"class": {"choices": ["cat"]}, "state": {"choices": ["asleep"]}}], ["cat"]),
        ([{}, {}], ["object", "object"]),
    ],
)
def test_a_plain_rectangle_gets_its_class_from_the_control_that_describes_it(regions, names, short, root):
    put_regions(root, *regions, short=short)
    assert [name for name, *_ in only_boxes(root)] == names


@pytest.mark.parametrize(
    ("region", "cause"),
    [({}, "no class name"), ({"a": {"choices": ["cat"]}, "b": {"choices": ["asleep"]}}, "could be cat or asleep")],
)
def test_a_rectangles_class_is_not_guessed(region, cause, root):
    put_regions(root, {"a": {"choices": ["cat"]}}, region)
    with pytest.raises(DatasetError, match=cause):
        load(root)


def test_labelmes_shapes_and_an_image_that_is_only_embedded(root):
    shapes = [
        {"label": "cat", "shape_type": "circle", "points": [[50, 50], [53, 54]]},
        {"label": "cat", "shape_type": "polygon", "group_id": 0, "points": [[1, 1], [9, 1], [5, 8]]},
        {"label": "cat", "shape_type": "polygon", "group_id": 0, "points": [[20, 20], [30, 20], [25, 40]]},
        {"label": "nose", "shape_type": "point", "points": [[5, 5]]},
    ]
    put(root / "a.json", json.dumps({"shapes": shapes, "imagePath": "a.jpg"}))
    embedded = {"shapes": shapes[:1], "imagePath": "b.jpg", "imageData": base64.b64encode(jpeg("b")).decode()}
    put(root / "b.json", json.dumps(embedded))
    dataset = load(root)
    assert {name[-1]: boxes for name, boxes in labels_of(dataset).items()} == {
        "a": [("cat", 45, 45, 55, 55), ("cat", 1, 1, 30, 40)],
        "b": [("cat", 45, 45, 55, 55)],
    }
    assert [(dataset.root / name).read_bytes() for name in ("a.jpg", "b.jpg")] == [jpeg("a"), jpeg("b")]
    assert (dataset.name, problems_of(dataset)) == (root.name, [("bad-box", "a.json", None)])


def test_cocos_captions_and_keypoints_add_nothing_to_its_instances(tmp_path):
    datasets.coco(tmp_path)
    put_coco(tmp_path / "annotations/a_keypoints_train.json", [{"bbox": [1, 1, 8, 8], "keypoints": [2, 2, 2]}])
    put_coco(tmp_path / "annotations/a_train_captions.json", [{"caption": "A cat."}])
    dataset = load(tmp_path)
    assert (labels_of(dataset), problems_of(dataset)) == (LABELS, [])


def test_kittis_dont_care_is_an_ignored_region_and_no_class(tmp_path):
    layouts.kitti(tmp_path, {"training/a": [("Car", 1, 1, 9, 9), ("DontCare", 20, 20, 40, 40)]})
    dataset = load(tmp_path)
    assert (dataset.classes, dataset.splits["train"][0].kinds.tolist()) == (["Car"], [Kind.OBJECT, Kind.CROWD])


def test_open_images_groups_are_crowds_and_absent_images_are_one_problem(root):
    rows = "".join(f"xclick,{id_},/m/1,1,0.1,0.2,0.3,0.4,1\n" for id_ in "axyz")
    put(root / "bbox.csv", "Source,ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\n" + rows)
    put(root / "class-descriptions.csv", "LabelName,DisplayName\n/m/1,Cat\n")
    dataset = load(root)
    assert (only_boxes(root), dataset.splits["train"][0].kinds.tolist()) == ([("Cat", 20, 30, 40, 40)], [Kind.CROWD])
    assert problems_of(dataset) == [("missing-image", "bbox.csv", None)]


def test_tfrecord_shards_may_be_gzipped_and_their_names_stay_inside_the_cache(tmp_path, cache):
    def record(seed):
        box = {
            f"object/bbox/{side}": [value]
            for side, value in {"xmin": 0.1, "ymin": 0.1, "xmax": 0.5, "ymax": 0.5}.items()
        }
        return layouts.record(
            {"encoded": [jpeg(seed)], "filename": [b"../../a.jpg"], "object/class/text": [b"cat"]} | box
        )

    put(tmp_path / "pets.tfrecord-00000-of-00002", record(1))
    put(tmp_path / "pets.tfrecord-00001-of-00002.gz", gzip.compress(record(2) + record(3)[:-9]))
    dataset = load(tmp_path)
    paths = [(dataset.root / sample.name).resolve() for samples in dataset.splits.values() for sample in samples]
    assert {path.read_bytes() for path in paths} == {jpeg(1), jpeg(2)}
    assert all(path.is_relative_to(dataset.root) and path.is_relative_to(cache) for path in paths)
    assert [kind for kind, _, _ in problems_of(dataset)] == ["bad-label-file"]


@pytest.mark.parametrize(
    ("table", "name"),
    [
        ("image,xmin,ymin,xmax,ymax\na.jpg,120,40,180,90", "object"),
        ("a.jpg,120,40,180,90", "object"),
        ("a.jpg,cat,120,40,180,90", "cat"),
        ("a.jpg,120,40,60,50,cat", "cat"),
        ("a.jpg,200,100,cat,120,40,180,90", "cat"),
        ("a.jpg,120,40,180,90,3", "3"),
        ("file,species,x_center,y_center,w,h\na.jpg,cat,0.75,0.65,0.3,0.5", "cat"),
        ("file,label,x,y,w,h\na.jpg,cat,150,65,60,50", "cat"),
        ("file,label,x0,y0,x1,y1\na.jpg,cat,120,40,180,90", "cat"),
        ('file,label,bbox\na.jpg,cat,"[120,40,180,90]"', "cat"),
        ("label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncat,120,40,60,50,a.jpg", "cat"),
    ],
)
def test_tables_of_every_shape(table, name, root):
    put(root / "labels.csv", table)
    assert only_boxes(root) == [(name, 120, 40, 180, 90)]


def test_four_numbers_that_fit_two_readings_need_a_choice(root):
    put(root / "labels.csv", 'file,label,bbox\na.jpg,cat,"[10, 20, 30, 40]"')
    with pytest.raises(DatasetError, match=r"line 2: .*to \(40, 60\) or .*to \(30, 40\).*--box-format xyxy"):
        load(root)
    assert only_boxes(root, box_format="xyxy") == [("cat", 10, 20, 30, 40)]
    assert only_boxes(root, box_format="xywh") == [("cat", 10, 20, 40, 60)]


def test_columns_with_unknown_names_are_not_guessed(root):
    put(root / "labels.csv", "file,a,b,c,d,label\na.jpg,10,20,30,40,cat")
    with pytest.raises(DatasetError, match="columns on line 1 are not known"):
        load(root)


def test_a_tools_own_files_beside_a_converted_copy_are_named_and_can_be_chosen(tmp_path):
    datasets.voc_beside(tmp_path)
    layouts.labelme(tmp_path, LABELS | {"val/c": [("dog", 1, 1, 9, 9)]})
    put(tmp_path / "crops.csv", "a.jpg,1,1,50,50")
    dataset = load(tmp_path)
    assert (labels_of(dataset), {kind for kind, _, _ in problems_of(dataset)}) == (LABELS, {"other-format"})
    assert labels_of(load(tmp_path, format="labelme"))["val/c"] == [("dog", 1, 1, 9, 9)]
