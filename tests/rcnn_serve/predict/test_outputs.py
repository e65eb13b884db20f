"""What `predict` leaves behind: after a full disk, for a later run, and for the commands that read labels."""

import argparse
import json
import shutil
from pathlib import Path

import pytest

from model.errors import UserError
from model.outputs import guard
from tests.support import datasets
from tests.support.datasets import LABELS, labels_of, problems_of, put
from tests.support.full_disk import files_limited_to
from tests.support.pictures import encode, picture
from training.datasets.arguments import add_data_arguments, dataset_from
from training.datasets.export import export
from training.datasets.load import load

DATASETS = ["coco", "yolo", "voc"]


def patched(number):
    """Each far enough from the others to be no copy."""
    top, left = (14 * place for place in divmod(number, 8))
    return picture(red=(left, top, left + 20, top + 20))


@pytest.fixture(autouse=True)
def photos(tmp_path):
    for number in range(3):
        put(tmp_path / f"ph/{number}.png", encode(patched(number)))


def read(*words):
    add_data_arguments(parser := argparse.ArgumentParser())
    return dataset_from(parser.parse_args(["--data", *words]))


def count(dataset):
    return sum(map(len, dataset.splits.values()))


@pytest.mark.parametrize("kind", DATASETS)
def test_pre_labels_are_refused_until_they_are_accepted(kind, run):
    run("ph", "--format", kind, "--out", "zipped/pre")
    for path in ("zipped/pre", "zipped"):
        with pytest.raises(UserError, match="nobody has reviewed"):
            read(path)
    assert count(read("zipped", "--accept-unreviewed")) == 3
    Path("zipped/pre/UNREVIEWED").unlink()
    assert count(read("zipped")) == 3


@pytest.mark.parametrize(
    ("kind", "out"), [*((kind, "cc/pre") for kind in [*DATASETS, "csv"]), ("coco", "cc"), ("csv", "cc")]
)
def test_predictions_inside_a_dataset_leave_its_labels_as_they_are(kind, out, run):
    datasets.table(Path("cc"))
    assert run("cc", "--threshold", 0, "--format", kind, "--out", out, "--draw").status == 0
    dataset = read("cc", "--unlabelled", "background")
    assert (labels_of(dataset), {kind for kind, *_ in problems_of(dataset)}) == (LABELS, {"own-output"})


@pytest.mark.parametrize(("encoding", "separator"), [("utf-8", ","), ("utf-16", ","), ("utf-8-sig", ";")])
def test_a_table_that_was_printed_is_known_by_its_header(encoding, separator, run):
    put(Path("ph/printed.csv"), run("ph", "--format", "csv").out.replace(",", separator).encode(encoding))
    with pytest.raises(UserError, match="delete the column `score`"):
        read("ph")
    put(Path("ph/mine.csv"), "filename,class,xmin,ymin,xmax,ymax\n0.png,cat,1,1,9,9")
    assert read("ph", "--accept-unreviewed").classes == ["cat"]


def test_an_export_carries_the_mark(run):
    run("ph", "--format", "voc", "--out", "pre")
    export(load(Path("pre")), Path("elsewhere/all.json"))
    shutil.copytree("pre/JPEGImages", "elsewhere/JPEGImages")
    with pytest.raises(UserError, match="nobody has reviewed"):
        read("elsewhere/all.json")


def test_renaming_a_file_or_a_class_is_no_review(run):
    run("ph", "--format", "coco", "--out", "pre")
    file = Path("pre/annotations/instances_default.json").rename("pre/annotations/train.json")
    file.write_text(json.dumps(json.loads(file.read_text().replace('"red"', '"rot"')), indent=2, sort_keys=True))
    with pytest.raises(UserError, match="nobody has reviewed"):
        read("pre")


def test_one_corrected_file_does_not_vouch_for_the_others(run):
    run("ph", "--format", "voc", "--out", "pre")
    put(Path("pre/Annotations/0.xml"), datasets.voc_xml([("red", 1, 1, 9, 9)], size=(128, 96)))
    with pytest.raises(UserError, match="nobody has reviewed"):
        read("pre")


@pytest.mark.parametrize("name", ["annotations/instances_default.json", "export.json"])
def test_what_a_tool_exports_trains_even_from_the_same_folder(name, run):
    run("ph", "--format", "coco", "--out", "pre")
    content = json.loads(Path("pre/annotations/instances_default.json").read_text())
    content["annotations"] = [{"image_id": 1, "category_id": 2, "bbox": [1.5, 2, 30, 40]}]
    put(Path("pre", name), json.dumps(content))
    assert read("pre").classes == ["green"]


def test_only_what_predict_made_is_left_out_of_a_later_run_and_it_is_named(run):
    run("ph", "--format", "coco", "--out", "ph/pre", "--draw")
    for name in ("ph/pre/images/mine.png", "ph/pre/drawn/mine.png", "ph/day2/mine.png"):
        put(Path(name), encode(picture()))
    put(Path("ph/day2/run.json"), '{"format": 1}')
    for source in ("ph", "ph/**/*.*"):
        done = run(source)
        assert (done.status, sorted(Path(line["name"]).stem for line in done.lines)) == (0, [*"012", *["mine"] * 3])
        assert "Left out: the output of `predict` in ph/pre (3 files)" in done.err


def test_a_folder_that_holds_only_copies_is_read(run):
    run("ph", "--format", "coco", "--out", "pre", "--draw")
    assert [line["name"] for line in run("pre").lines] == [f"pre/images/{n}.png" for n in range(3)]


def test_a_run_or_a_version_is_no_data_but_a_folder_with_another_run_json_is(spotter, tmp_path):
    datasets.voc_beside(tmp_path / "cc")
    put(tmp_path / "cc/val/run.json", '{"camera": 2}')
    put(tmp_path / "cc/runs/a/run.json", '{"format": 2, "data": "", "classes": [], "preset": ""}')
    put(tmp_path / "cc/runs/a/metrics.csv", "")
    shutil.copytree(spotter, tmp_path / "cc/runs/a/export")
    dataset = load(tmp_path / "cc")
    assert labels_of(dataset) == LABELS
    assert sorted(problems_of(dataset)) == [("own-output", "runs/a", None), ("own-output", "runs/a/export", None)]


def test_overwrite_replaces_only_what_predict_wrote_and_does_not_read(run):
    flags = "--format", "yolo", "--out", "out", "--overwrite"
    run("ph", *flags)
    with pytest.raises(UserError, match="Name another folder, or add --overwrite"):
        run("ph", *flags[:-1])
    with pytest.raises(UserError, match=r"Name another file\.$"):
        guard.claim(Path("ph/0.png"))
    run("ph/0.png", *flags)
    assert [path.name for path in Path("out").rglob("*.png")] == ["0.png"]
    with pytest.raises(UserError, match="is read by this command"):
        run("out/images", *flags)
    put(Path("out/labels/train/0.txt"), "corrected")
    with pytest.raises(UserError, match=r"0\.txt is not as `predict` wrote it"):
        run("ph", *flags)
    assert Path("out/labels/train/0.txt").read_text() == "corrected"


def test_a_link_counts_as_an_existing_output_and_as_the_input_that_it_names(tmp_path):
    (tmp_path / "dangling").symlink_to(tmp_path / "nothing")
    (tmp_path / "input").symlink_to(tmp_path / "ph/0.png")
    with pytest.raises(UserError, match="exists already"):
        guard.write(tmp_path / "dangling", b"")
    with pytest.raises(UserError, match="is read by this command"):
        guard.claim(tmp_path / "ph/0.png", overwrite=True, inputs=[tmp_path / "input"])


@pytest.mark.parametrize("kind", [*DATASETS, "label-studio", "json"])
def test_when_no_more_can_be_written_the_output_is_valid_and_the_message_says_how_far_it_goes(kind, run):
    for number in range(3, 40):
        put(Path(f"ph/{number}.png"), encode(patched(number)))
    message = r"out cannot be written: .* ends after image \d+"
    with files_limited_to(2000), pytest.raises(UserError, match=message) as raised:
        run("ph", "--format", kind, "--out", "out")
    done = int(str(raised.value).split()[-1].strip("."))
    assert len(list(Path("out").rglob("*.png"))) == (0 if kind == "json" else done)
    if kind == "json":
        assert len([json.loads(line) for line in Path("out/predictions.jsonl").read_text().splitlines()]) == done
    elif kind == "label-studio":
        assert len(json.loads(Path("out/tasks.json").read_text())) == done
    else:
        dataset = load(Path("out"))
        assert (count(dataset), bool(dataset.unreviewed)) == (done, True)
        assert {kind for kind, *_ in problems_of(dataset)} <= {"unreviewed", "empty-class", "duplicate"}
