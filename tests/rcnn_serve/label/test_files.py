"""What the page's routes do to the folder, and what training then reads."""

import json
import os

import pytest

from model.outputs import unreviewed
from rcnn_serve.label.notes import Notes
from rcnn_serve.label.photos import HOME
from tests.support import datasets
from tests.support.datasets import LABELS, labels_of, put, put_image
from tests.support.labelling import box, labelling, saved
from training.datasets.load import load_reviewed

CAT, DOG = box("cat", 10, 20, 60, 80), box("dog", 100, 10, 180, 50)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_confirmed_photos_train_and_a_new_start_goes_on(folder):
    before = contents(folder)
    with labelling(folder, ["dog", "cat"]) as page:
        page.confirm("a.jpg", [CAT | {"suggestion": 0.7}])
        page.confirm("b.jpg", [])
        assert page.save("c.jpg", [DOG | {"suggestion": 0.9}])["status"] == "draft"
    assert labels_of(load_reviewed(folder)) == {"train/a": [("cat", 10, 20, 60, 80)], "train/b": []}
    assert "suggestion" not in (folder / "a.json").read_text()
    assert before.items() <= contents(folder).items()

    with labelling(folder) as page:
        assert page.call("GET", "/photos/first")["id"] == page.id("c.jpg")
        assert page.open("c.jpg")["shapes"] == [DOG | {"suggestion": 0.9}]
        assert [page.state()[key] for key in ("classes", "boxes", "confirmed")] == [["dog", "cat"], [0, 1], 2]

        page.save("a.jpg", [CAT, DOG])
        assert len(saved(folder / "a.json")) == 2
        page.call("POST", f"/photos/{page.id('a.jpg')}/reopen", revision=page.open("a.jpg")["revision"])
        assert (page.open("a.jpg")["shapes"], saved(folder / "a.json")) == ([CAT, DOG], None)


def test_another_tabs_or_programs_change_is_never_overwritten(folder):
    with labelling(folder) as page:
        stale = page.open("a.jpg")["revision"]
        page.save("a.jpg", [CAT])
        assert "another tab" in page.save("a.jpg", [DOG], 409, revision=stale)["detail"]

        stale = page.open("a.jpg")["revision"]
        put(folder / "a.json", json.dumps({"shapes": [DOG]}))
        page.confirm("a.jpg", [CAT], status=409, revision=stale)
        assert saved(folder / "a.json") == [("dog", 100, 10, 180, 50)]
        assert (page.open("a.jpg")["status"], page.state()["classes"]) == ("confirmed", ["dog"])


@pytest.mark.parametrize(
    ("content", "words"),
    [('{"shapes": [{"label": "cat", "poi', "not valid JSON"), ('{"shapes": [{"label": "cat"}]}', "points")],
)
def test_a_damaged_label_file_is_named_and_kept(folder, content, words):
    put(folder / "a.json", content)
    warnings = []
    with labelling(folder, warn=warnings.append) as page:
        photo = page.open("a.jpg")
        page.confirm("a.jpg", [CAT], status=422, revision="any")
    assert words in photo["problem"] and photo["next"] and warnings == [photo["problem"]]
    assert (folder / "a.json").read_text() == content


def test_what_labelme_wrote_and_the_page_cannot_edit_is_kept(folder):
    point = {"label": "eye", "points": [[30, 30]], "shape_type": "point"}
    outline = {"label": "cat", "points": [[1, 1], [50, 1], [9, 40]], "group_id": 3, "flags": {"difficult": True}}
    written = {"shapes": [point, outline], "flags": {"night": True}, "imagePath": "a.jpg", "mine": "ü"}
    put(folder / "a.json", json.dumps(written, ensure_ascii=False).encode("utf-16"))
    with labelling(folder) as page:
        page.save("a.jpg", [*page.open("a.jpg")["shapes"], DOG])
    assert (written | {"shapes": [point, outline, DOG]}).items() <= json.loads((folder / "a.json").read_text()).items()


def test_photos_of_one_stem_and_other_tools_files_do_not_collide(folder):
    put(folder / "a.png", datasets.jpeg("other"))
    put(folder / "b.json", '{"camera": 3}')
    put(folder / os.fsdecode(b"caf\xe9.jpg"), datasets.jpeg("latin"))
    wanted = {"a.jpg": "cat", "a.png": "dog", "b.jpg": "cat", os.fsdecode(b"caf\xe9.jpg"): "dog"}
    with labelling(folder) as page:
        for name, label in wanted.items():
            page.confirm(name, [CAT | {"label": label}])
    dataset = load_reviewed(folder)
    assert {sample.name: dataset.classes[sample.classes[0]] for sample in dataset.samples} == wanted
    assert (folder / "b.json").read_text() == '{"camera": 3}'


@pytest.mark.parametrize("write", [datasets.voc_standard, datasets.coco, datasets.yolo, datasets.table])
def test_another_format_is_corrected_without_changing_its_files(tmp_path, write):
    write(tmp_path)
    before = contents(tmp_path)
    with labelling(tmp_path) as page:
        b, c = (next(photo.name for photo in page.session.photos if photo.name.endswith(n)) for n in ("b.jpg", "c.jpg"))
        assert (page.open(c)["status"], page.open(c)["shapes"][0]["points"]) == ("confirmed", [[0, 0], [200, 100]])
        page.save(c, [box("fox", 5, 5, 50, 50)])
        page.save(b, [])
    assert labels_of(load_reviewed(tmp_path)) == LABELS | {"val/c": [("fox", 5, 5, 50, 50)], "train/b": []}
    assert before.items() <= contents(tmp_path).items()
    with labelling(tmp_path) as page:
        assert page.open(b)["shapes"] == []


def test_a_damaged_correction_does_not_bring_back_the_old_labels(tmp_path):
    datasets.voc_beside(tmp_path)
    with labelling(tmp_path) as page:
        page.save("train/b.jpg", [CAT])
    put(tmp_path / "train/b.json", (tmp_path / "train/b.json").read_text()[1:])
    dataset = load_reviewed(tmp_path)
    assert list(labels_of(dataset)) == ["train/a", "val/c"]
    assert ("bad-label-file", "train/b.json") in [(problem.kind, problem.file) for problem in dataset.problems]


@pytest.mark.parametrize("rest", [[DOG], []])
def test_what_is_confirmed_in_a_capture_folder_trains_and_the_rest_does_not(folder, rest):
    put(folder / "UNREVIEWED", "model-labelled")
    for name, shapes in (("a", [DOG]), ("b", rest), ("c", rest)):
        put(folder / f"{name}.json", json.dumps({"shapes": shapes, "capture": {"model": "m"}}))
    with labelling(folder) as page:
        assert (page.open("a.jpg")["status"], page.open("a.jpg")["shapes"]) == ("unreviewed", [DOG])
        page.confirm("a.jpg", [CAT])
        page.save("b.jpg", [CAT])
    assert labels_of(load_reviewed(folder)) == {"train/a": [("cat", 10, 20, 60, 80)]}
    assert len(load_reviewed(folder, accept_unreviewed=True).samples) == (3 if rest else 1)
    assert json.loads((folder / "a.json").read_text())["capture"] == {"model": "m"}
    with labelling(folder) as page:
        assert [page.open(f"{name}.jpg")["status"] for name in "abc"] == ["confirmed", "draft", "unreviewed"]


def test_predicts_labels_are_suggestions_until_confirmed(folder):
    with unreviewed.marking(folder) as names:
        for name in "abc":
            names.add(put(folder / f"{name}.xml", datasets.voc_xml([("dog", 100.5, 10, 180, 50)])).name)
    with labelling(folder) as page:
        photo = page.open("b.jpg")
        assert (photo["status"], page.state()["confirmed"]) == ("unreviewed", 0)
        page.confirm("b.jpg", photo["shapes"])
    assert labels_of(load_reviewed(folder)) == {"train/b": [("dog", 100.5, 10, 180, 50)]}


def test_a_new_name_reaches_labels_drafts_and_other_formats(tmp_path):
    datasets.voc_beside(tmp_path)
    put_image(tmp_path / "train/d.jpg")
    with labelling(tmp_path) as page:
        page.save("train/d.jpg", [DOG])
        assert page.call("POST", "/classes/rename", name="dog", to=" wolf ")["classes"] == ["cat", "wolf"]
        assert (page.open("train/d.jpg")["status"], page.open("train/d.jpg")["shapes"][0]["label"]) == ("draft", "wolf")
        assert load_reviewed(tmp_path).classes == ["cat", "wolf"]
        assert "in 3 of the photos" in page.call("POST", "/classes/remove", 422, name="wolf")["detail"]
        assert page.call("POST", "/classes/rename", name="wolf", to="CAT")["classes"] == ["cat"]
    assert load_reviewed(tmp_path).classes == ["cat"]


def test_a_renaming_that_was_killed_is_finished_by_the_next_start(folder):
    with labelling(folder) as page:
        page.confirm("a.jpg", [CAT | {"label": "lynx"}])
        page.confirm("b.jpg", [CAT])
    Notes(classes=["cat"], renaming=("cat", "lynx")).write(folder / HOME / "notes.json")
    with labelling(folder) as page:
        assert (page.state()["classes"], page.state()["boxes"]) == (["lynx"], [2])


def test_a_correction_keeps_the_outlines_of_another_format(tmp_path):
    datasets.yolo(tmp_path, polygons=True)
    with labelling(tmp_path) as page:
        page.save("train/images/a.jpg", page.open("train/images/a.jpg")["shapes"][:1])
    assert [outline.area for outline in load_reviewed(tmp_path).splits["train"][0].outlines] == [50 * 60 / 2]
