"""Who may use the page's routes, what they serve, and the processes behind them."""

import io
import sys

import pytest
from PIL import Image

from tests.support.datasets import put, put_image
from tests.support.labelling import box, labelling
from tests.support.pictures import as_stored, encode, picture
from tests.support.waiting import wait_for

CAT = box("cat", 10, 20, 60, 80)


def test_nothing_of_the_folder_is_read_or_written_without_the_token(folder):
    with labelling(folder) as page:
        photo, http = f"/photos/{page.id('a.jpg')}", page.http
        body = {"shapes": [CAT], "revision": page.open("a.jpg")["revision"], "confirm": True}
        for token in ("", "Bearer wrong", "Bearer sécret".encode()):
            for method, path in (("GET", "/state"), ("GET", "/photos"), ("GET", f"{photo}/picture"), ("PUT", photo)):
                assert http.request(method, path, json=body, headers={"Authorization": token}).status_code == 401
        assert http.get("/state", headers={"Host": "labels.example"}).status_code == 400
        assert "access-control-allow-origin" not in http.get("/state", headers={"Origin": "null"}).headers
        assert "frame-ancestors 'none'" in http.get(page.address).headers["Content-Security-Policy"]
    assert not (folder / "a.json").exists()


def test_links_that_leave_the_folder_are_not_followed(folder):
    put_image(private := folder.with_name("private.jpg"))
    (folder / "d.jpg").symlink_to(private)
    (folder / "b.json").symlink_to(put(folder.with_name("private.json"), '{"shapes": []}'))
    warnings = []
    with labelling(folder, warn=warnings.append) as page:
        assert [photo["name"] for photo in page.call("GET", "/photos")["photos"]] == ["a.jpg", "b.jpg", "c.jpg"]
        assert "leads out of the folder" in page.open("b.jpg")["problem"]
        (folder / "a.jpg").unlink()
        (folder / "a.jpg").symlink_to(private)
        page.call("GET", f"/photos/{page.id('a.jpg')}/picture", 422)
    assert "links that lead out of the folder (1)" in warnings[0]


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_a_photo_is_served_upright_in_a_format_that_browsers_show(folder, kind):
    stored, exif = as_stored(picture((2400, 1200), red=(0, 0, 600, 300)), 6)
    put(folder / f"d.{kind}", encode(stored, kind, exif=exif))
    put(folder / "e.jpg", b"%PDF")
    with labelling(folder) as page:
        assert [page.open(f"d.{kind}")[side] for side in ("width", "height")] == [2400, 1200]
        for query, size in (("", (2048, 1024)), ("?side=16384", (2400, 1200))):
            shown = Image.open(io.BytesIO(page.http.get(f"/photos/{page.id(f'd.{kind}')}/picture{query}").content))
            assert (shown.format, shown.size, shown.getpixel((9, 9))[0] > 240) == ("JPEG", size, True)
        assert "e.jpg is a PDF" in page.open("e.jpg")["problem"]


def test_bad_shapes_and_names_are_refused(folder):
    with labelling(folder) as page:
        for shape in (CAT | {"label": " "}, CAT | {"points": [["x", 1]]}, {"points": [[1, 1]]}):
            page.confirm("a.jpg", [shape], status=422)
        page.call("POST", "/classes", 422, name="x" * 101)
        page.call("POST", "/photos/0123/open", 404)
        assert "Label a few first" in page.call("POST", "/job", 422, kind="publish")["detail"]
    assert not (folder / "a.json").exists()


def test_suggestions_come_in_the_learners_order_and_labelling_outlives_it(folder):
    with labelling(folder, learns=True) as page:
        page.confirm("b.jpg", [CAT])
        wait_for(lambda: page.state()["learner"]["learnt"])
        assert page.open("b.jpg")["next"] == page.id("a.jpg")
        offered = page.open("a.jpg")["suggestions"]
        assert [(shape["points"], shape["suggestion"]) for shape in offered] == [(CAT["points"], 0.8)]
        assert not (folder / "a.json").exists()

        page.call("POST", "/classes", name="crash")
        wait_for(lambda: page.state()["learner"]["state"] == "stopped")
        page.confirm("a.jpg", [CAT, box("cat", 100, 10, 180, 50)], offered=offered)
        assert page.state()["recent"][-1] == {"kept": 1, "drawn": 1, "adjusted": 0, "relabelled": 0, "deleted": 0}
        page.call("POST", "/classes/remove", name="crash")
        page.call("POST", "/learner")
        wait_for(lambda: page.state()["learner"]["state"] == "ready")


def test_a_skipped_photo_comes_again_at_the_end(folder):
    with labelling(folder) as page:
        page.open("a.jpg")
        page.confirm("b.jpg", [])
        assert page.confirm("c.jpg", [])["next"] == page.id("a.jpg")
        assert page.open("c.jpg")["previous"] == page.id("b.jpg")
        assert page.confirm("a.jpg", [])["next"] is None


def test_publish_shows_the_runs_progress_its_refusal_and_its_report(folder):
    script = (
        "import sys; print('Training 5/20, 0m03s left  loss'); print('no better'); sys.exit(3 * (len(sys.argv) < 2))"
    )
    put(folder.with_name("report.html"), "<h1>Report")
    with labelling(folder, train=[sys.executable, "-c", script]) as page:
        page.confirm("a.jpg", [CAT])
        for force, outcome in ((False, "held back"), (True, "done")):
            page.call("POST", "/job", kind="publish", force=force)
            wait_for(lambda: page.state()["job"]["state"] != "running")
            assert page.state()["job"]["state"] == outcome
        job, report = page.state()["job"], page.http.get(page.http.base_url.join(page.state()["report"]))
    assert (job["progress"]["done"], job["progress"]["total"], job["lines"]) == (5, 20, ["no better"])
    assert report.text == "<h1>Report" and report.headers["Content-Security-Policy"].startswith("sandbox")
