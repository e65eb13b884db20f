"""The page at / and the reference at /docs, in a real browser."""

# ruff: noqa: F811

import io
import itertools
import json
import shlex
import subprocess
from urllib.parse import parse_qsl, urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.browser import MARKUP, browser, page  # noqa: F401
from tests.support.outliner import triangle
from tests.support.pictures import PNG, RED_BOX, as_stored, encode, picture
from tests.support.service import Service
from tests.support.spotter import variant

pytestmark = pytest.mark.slow


def upload(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def test_picking_the_slider_the_curl_call_and_a_swap_to_names_that_look_like_markup(page, store, spotter):
    with Service(store.root) as service:
        page.goto(service.serving(1).url)
        expect(page.locator("#version")).to_have_text("Version 1")
        page.set_input_files("#files", upload("a.tif", encode(picture(red=RED_BOX, blue=(90, 50, 120, 90)), "TIFF")))
        expect(page.locator(".label")).to_have_text(["red 0.90"])
        frame, box = page.locator("figure img").bounding_box(), page.locator(".box").bounding_box()
        assert (box["x"] - frame["x"]) / frame["width"] == pytest.approx(RED_BOX[0] / 128, abs=0.01)
        assert box["height"] / frame["height"] == pytest.approx(30 / 96, abs=0.01)

        page.fill("#threshold", "0.2")
        expect(page.locator(".box")).to_have_count(2)
        page.click("figure .copy")
        expect(page.locator("figure .copy")).to_have_text("Copied")
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied == f"curl -F image=@a.tif '{service.url}/detect?threshold=0.2'"

        variant(spotter, store.path(2), classes=[MARKUP, "b", "c"])
        expect(page.locator("#version")).to_have_text("Version 2")
        page.set_input_files("#files", [upload(MARKUP, PNG), upload("notes.pdf", b"%PDF")])
        expect(page.locator(".name").first).to_have_text(MARKUP)
        expect(page.locator(".label").first).to_have_text(f"{MARKUP} 0.90")
        expect(page.locator(".failed .summary")).to_contain_text("notes.pdf is a PDF")


@pytest.mark.parametrize(("event", "field"), [("drop", "dataTransfer"), ("paste", "clipboardData")])
def test_dropping_and_pasting(page, service, event, field):
    page.goto(service.url)
    script = f"""bytes => {{
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], "a.png"));
        document.dispatchEvent(Object.assign(new Event("{event}"), {{{field}: data}}));
    }}"""
    page.evaluate(script, list(PNG))
    expect(page.locator(".label")).to_have_text(["red 0.90"])


def test_a_file_can_be_uploaded_from_the_reference_with_no_network(page, service):
    page.goto(f"{service.url}/docs")
    page.locator(".opblock-summary-path[data-path='/detect']").click()
    page.get_by_role("button", name="Try it out").click()
    page.set_input_files("input[type=file]", upload("a.png", PNG))
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"label": "red"')


def test_the_references_examples_can_be_sent_as_they_stand(service):
    paths = service.http.get("/openapi.json").json()["paths"]

    def example(path):
        return paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]

    assert service.http.post("/v2/models/detector/infer", json=example("/v2/models/{name}/infer")).status_code == 200
    assert example("/label-studio/{name}/predict").keys() == {"tasks", "label_config"}


def test_a_dropped_folder_or_link_and_a_file_that_has_moved_are_explained(page, service, tmp_path):
    def drop(items=(), files=()):
        data = {"items": list(items), "files": list(map(str, files)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 120, "data": data})

    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("Only Chromium lets a test drop from outside the page")
    page.goto(service.url)
    expect(page.locator("#version")).to_have_text("Version 1")
    session = page.context.new_cdp_session(page)
    drop(items=[{"mimeType": "text/uri-list", "data": f"{service.url}/a.png"}])
    expect(page.locator("#notice")).to_contain_text("For a link, save its image")
    drop(files=[tmp_path])
    expect(page.locator(".failed .summary")).to_contain_text("This is a folder")
    expect(page.locator("#notice")).to_be_hidden()

    (photo := tmp_path / "a.png").write_bytes(PNG)
    page.route("**/detect?*", lambda route: route.fulfill(status=500, json={"error": "Not now."}), times=1)
    page.get_by_role("button", name="Clear all").click()
    drop(files=[photo])
    expect(page.locator(".failed .summary")).to_have_text("Not now.")
    photo.unlink()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".failed .summary")).to_contain_text("a file that has moved")


def test_a_picture_is_shown_as_the_model_saw_it_and_within_the_window(page, service):
    def colour(name):
        with Image.open(io.BytesIO(page.locator(f"img[alt='{name}']").screenshot())) as shot:
            return shot.getpixel((shot.width * 3 // 4, shot.height * 3 // 4))[:3]

    page.emulate_media(color_scheme="dark")
    page.goto(service.url)
    frames = {"save_all": True, "append_images": [Image.new("RGB", (128, 96), "blue")], "duration": [20, 60_000]}
    files = [upload(kind, encode(picture(), kind, **frames)) for kind in ("GIF", "PNG", "WEBP")]
    (clear := Image.new("RGBA", (64, 64))).paste("black", (0, 0, 16, 16))
    files += [upload("clear", encode(clear)), upload("tall", encode(picture((100, 400))))]
    page.set_input_files("#files", files)
    expect(page.locator(".frame:visible")).to_have_count(5)
    assert colour("clear") == (255, 255, 255)
    for kind in ("GIF", "PNG", "WEBP"):
        assert colour(kind) == pytest.approx(picture().getpixel((96, 72)), abs=10), kind
    tall = page.locator("img[alt=tall]")
    assert tall.bounding_box()["height"] < page.viewport_size["height"]

    tall.scroll_into_view_if_needed()
    expect(page.locator("#drop")).not_to_be_in_viewport()
    expect(page.locator("#threshold")).to_be_in_viewport()
    page.set_input_files("#files", upload("new", PNG))
    expect(page.locator("img[alt=new]")).to_be_in_viewport(ratio=1)


def version(number, status="active", threshold=0.5, classes=("cat", "dog"), **fields):
    return {"version": number, "status": status, "threshold": threshold, "classes": classes, "error": None} | fields


def detection(label, score, box=RED_BOX):
    return {"label": label, "score": score, "box": dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))}


class Scripted:
    """The real page, with /models and /detect answered from these fields, and a clock that the test moves."""

    def __init__(self, page, url):
        self.page, self.url = page, url
        self.models = {"detector": [version(1)]}
        self.found = {"detector": [detection("cat", 0.9), detection("dog", 0.4)]}
        self.canary = None  # it answers every request
        self.key, self.stopped, self.failure, self.detections = None, False, None, 0
        page.route(lambda address: urlsplit(address).path in ("/models", "/detect"), self._answer)
        page.clock.install()

    def _answer(self, route):
        address = urlsplit(route.request.url)
        name = dict(parse_qsl(address.query)).get("model", "detector")
        if self.stopped:
            return route.abort("connectionrefused")
        if self.key and route.request.headers.get("authorization") != f"Bearer {self.key}":
            return route.fulfill(status=401, json={"error": "Send it as a header."})
        if name not in self.models and name != "detector":
            return route.fulfill(status=404, json={"error": "No such model."})
        versions = self.models.get(name, [])
        active = next((v["version"] for v in versions if v["status"] == "active"), None)
        if address.path == "/models":
            names = {"model": name, "models": list(self.models), "canary": self.canary}
            return route.fulfill(json={"active": active, "pinned": None, "versions": versions} | names)
        self.detections += 1
        if self.failure or not active:
            return route.fulfill(status=self.failure or 503, json={"error": "Not now."})
        result = {"width": 128, "height": 96, "detections": self.found[name]}
        answering = self.canary["version"] if self.canary else active
        return route.fulfill(json={"model_version": answering, "results": [result]})

    def open(self, *names):
        self.page.goto(self.url)
        expect(self.page.locator("#version")).not_to_have_text("Connecting…")
        self.page.set_input_files("#files", [upload(name, PNG) for name in names])

    def poll(self):
        with self.page.expect_response(lambda response: "/models" in response.url):
            self.page.clock.fast_forward(3000)


@pytest.fixture
def scripted(page, service):
    return Scripted(page, service.url)


def test_a_photo_waits_out_a_load_and_a_stopped_service(page, scripted):
    scripted.models["detector"] = [version(1, "loading")]
    scripted.open("a.png")
    expect(page.locator("#version")).to_have_text("A model is loading…")
    expect(page.locator(".failed .summary")).to_have_text("Not now.")
    scripted.models["detector"] = [version(1)]
    scripted.poll()
    expect(page.locator(".row")).to_have_text(["cat 0.90"])

    scripted.stopped = True
    page.set_input_files("#files", upload("b.png", PNG))
    page.clock.fast_forward(3000)
    for place in ("#problems", ".failed .summary"):
        expect(page.locator(place)).to_have_text("The service does not answer. Check that it is running.")
    scripted.stopped = False
    scripted.poll()
    expect(page.locator(".row")).to_have_count(2)
    expect(page.locator("#problems")).to_be_hidden()


def test_a_photo_is_sent_again_once_the_key_is_right(page, scripted):
    scripted.key = "secret"
    scripted.open("a.png")
    expect(page.locator(".failed .summary")).to_contain_text("needs an API key")
    page.fill("#key", "ключ")
    page.clock.fast_forward(3000)
    expect(page.locator("#problems")).to_have_text("Press Enter to use this key.")
    page.press("#key", "Enter")
    expect(page.locator("#problems")).to_have_text("The API key is wrong.")
    page.fill("#key", "secret")
    page.press("#key", "Enter")
    expect(page.locator(".row")).to_have_text(["cat 0.90"])
    expect(page.locator(".curl:visible")).to_contain_text('-H "Authorization: Bearer $DETECTOR_API_KEY"')
    page.reload()
    expect(page.locator("#version")).to_have_text("Version 1")
    expect(page.locator("#key")).to_be_visible()


def test_a_photo_that_broke_the_model_is_sent_again_only_on_request(page, scripted):
    scripted.failure = 500
    scripted.open("a.png")
    expect(page.locator(".failed")).to_be_visible()
    scripted.failure, scripted.models["detector"] = None, [version(2)]
    scripted.poll()
    expect(page.locator("#version")).to_have_text("Version 2")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".row")).to_have_text(["cat 0.90"])
    assert scripted.detections == 2


def test_photos_outlast_the_docs_link_and_can_be_removed_and_the_curl_line_names_those_that_worked(page, service):
    page.goto(service.url)
    page.set_input_files("#files", [upload("a.png", PNG), upload("b.png", PNG), upload("notes.pdf", b"%PDF")])
    expect(page.locator(".failed")).to_be_visible()
    expect(page.locator(".curl:visible")).to_have_text(
        [f"curl -F image=@{name}.png '{service.url}/detect'" for name in "ab"]
    )
    page.context.route("**/docs", lambda route: route.fulfill(body="The reference"))
    with page.expect_popup() as opened:
        page.get_by_role("link", name="API reference").click()
    expect(opened.value).to_have_url(f"{service.url}/docs")
    opened.value.close()

    page.locator("figure", has_text="b.png").get_by_role("button", name="Remove").click()
    expect(page.locator(".name")).to_have_text(["a.png", "notes.pdf"])
    expect(page.locator("figure", has_text="notes.pdf").get_by_role("button", name="Remove")).to_be_focused()
    expect(page.locator(".curl:visible")).to_have_text(f"curl -F image=@a.png '{service.url}/detect'")
    page.get_by_role("button", name="Clear all").click()
    expect(page.locator("figure")).to_have_count(0)
    expect(page.locator("#files")).to_be_focused()
    expect(page.locator(".curl:visible")).to_contain_text("@photo.jpg")


def test_each_photos_curl_line_gives_what_it_shows(page, service, tmp_path):
    blue, green = (90, 50, 120, 90), (70, 10, 90, 30)
    paths = [tmp_path / folder / "it's, a.png" for folder in "ab"]
    for path, image in zip(paths, (picture(red=RED_BOX, blue=blue), picture(green=green)), strict=True):
        path.parent.mkdir()
        image.save(path)
    page.goto(service.url)
    page.set_input_files("#files", paths)

    def check(*expected):
        for figure, path, labels in zip(page.locator("figure").all(), paths, expected, strict=True):
            expect(figure.locator(".row")).to_contain_text(labels)
            expect(figure.locator(".row")).to_have_count(len(labels))
            line = figure.locator(".curl").text_content()
            if not labels:
                assert (line, figure.locator(".copy").is_visible()) == ("Every class in this photo is hidden.", False)
                continue
            command = [*shlex.split(line), "--noproxy", "*"]
            reply = subprocess.run(command, cwd=path.parent, capture_output=True, check=True).stdout
            assert [found["label"] for found in json.loads(reply)["results"][0]["detections"]] == labels

    check(["red"], ["green"])
    page.fill("#threshold", "0.2")
    page.locator(".chip", has_text="blue").click()
    check(["red"], ["green"])
    page.fill("#threshold", "0.5")  # the hidden class has no chip any more
    page.locator(".chip", has_text="green").click()
    check(["red"], [])
    assert "labels" not in page.locator("figure .curl").first.text_content()


@pytest.mark.parametrize("window", [(1280, 720), (390, 800)], ids=["desktop", "phone"])
def test_a_photo_is_enlarged_with_its_boxes(page, scripted, window):
    page.set_viewport_size(dict(zip(("width", "height"), window, strict=True)))
    scripted.open("a.png")
    expect(page.locator(".box")).to_be_visible()
    frame = page.locator(".frame")
    small = frame.bounding_box()["width"]
    frame.click()
    large = frame.bounding_box()["width"]
    assert large > 1.4 * small
    assert page.locator(".box").bounding_box()["height"] == pytest.approx(large * 30 / 128, 0.02)
    page.get_by_role("button", name="Zoom in").click()
    assert frame.bounding_box()["width"] == pytest.approx(2 * large, 0.03)
    page.keyboard.press("Escape")
    expect(page.locator("figure > .frame")).to_be_visible()
    assert frame.bounding_box()["width"] == small


def test_a_screen_grab_whose_alpha_is_all_0_is_shown(page, service):
    (grab := picture(red=RED_BOX)).putalpha(0)
    page.goto(service.url)
    page.set_input_files("#files", upload("grab.png", encode(grab)))
    expect(page.locator(".row")).to_have_text(["red 0.90"])
    shown = Image.open(io.BytesIO(page.locator(".frame").screenshot())).convert("RGB")
    x, y = ((RED_BOX[n] + RED_BOX[n + 2]) / 2 * shown.width / 128 for n in (0, 1))
    assert shown.getpixel((x, y)) == pytest.approx((255, 0, 0), abs=20)


def test_boxes_lie_on_their_objects_however_the_orientation_is_stored(page, service):
    files = []
    for kind, orientation in [("WEBP", 3), ("WEBP", 2), ("WEBP", 6), ("PNG", 3), ("JPEG", 3), ("JPEG", 5)]:
        stored, exif = as_stored(picture(), orientation)
        files.append(upload(f"{orientation}.{kind}", encode(stored, kind, exif=exif, quality=95)))
    files.append(upload("xmp.jpg", encode(picture().rotate(180), "JPEG", xmp=b'<x tiff:Orientation="3"/>')))
    page.goto(service.url)
    page.set_input_files("#files", files)
    expect(page.locator(".box")).to_have_count(len(files))
    with Image.open(io.BytesIO(page.screenshot(full_page=True))) as screen:
        for file, element in zip(files, page.locator(".box").all(), strict=True):
            box = element.bounding_box()
            centre = (int(box["x"] + box["width"] / 2), int(box["y"] + box["height"] / 2))
            assert screen.getpixel(centre)[:3] == pytest.approx((255, 0, 0), abs=30), file["name"]


def test_the_page_follows_the_recommended_thresholds_until_the_slider_moves_and_shows_a_refusal(page, scripted):
    rows = page.locator(".row")
    scripted.open("a.png")
    expect(rows).to_have_text(["cat 0.90"])
    scripted.models["detector"] = [version(2, threshold=0.95, class_thresholds={"dog": 0.395})]
    scripted.poll()
    expect(rows).to_have_text(["dog 0.40"])
    expect(page.locator("#threshold")).to_have_value("0.95")
    expect(page.locator("#threshold-value")).to_have_text("Recommended: for each class")
    expect(page.locator("#classes")).to_have_text("cat (0.95), dog (0.40)")

    page.fill("#threshold", "0.3")
    expect(rows).to_have_count(2)
    expect(page.locator(".curl:visible")).to_contain_text("/detect?threshold=0.3'")
    scripted.models["detector"] = [version(3, threshold=0.6), version(4, "refused", error=MARKUP)]
    scripted.poll()
    expect(page.locator("#problems")).to_have_text(f"Version 4 is refused. {MARKUP}")
    expect(page.locator(".summary")).to_have_text("2 objects · version 3")
    page.get_by_role("button", name="Use the recommended (0.60)").click()
    expect(rows).to_have_text(["cat 0.90"])
    expect(page.locator("#threshold")).to_have_value("0.6")
    expect(page.locator(".curl:visible")).to_contain_text("/detect'")


def test_in_a_crowd_no_labels_overlap_a_class_can_be_hidden_and_a_row_highlights_its_box(page, scripted):
    cats = [detection("cat", 0.9 - n / 100, (40 + n, 40, 50 + n, 50)) for n in range(20)]
    scripted.found["detector"] = [detection("dog", 0.99, (0, 0, 128, 96)), *cats]
    scripted.open("a.png")
    expect(page.locator(".box")).to_have_count(21)
    labels = [label.bounding_box() for label in page.locator(".label:visible").all()]
    assert len(labels) > 2
    for a, b in itertools.combinations(labels, 2):
        sides = (("x", "width"), ("y", "height"))
        assert any(min(a[at] + a[size], b[at] + b[size]) - max(a[at], b[at]) < 0.1 for at, size in sides)

    frame = page.locator(".frame").bounding_box()
    page.mouse.move(frame["x"] + frame["width"] * 40.5 / 128, frame["y"] + frame["height"] * 45 / 96)
    expect(page.locator(".row.lit")).to_have_text("cat 0.90")  # not the dog's box, which lies around it
    expect(page.locator(".label", has_text="cat 0.80")).to_be_hidden()
    page.locator(".row", has_text="cat 0.80").hover()
    expect(page.locator(".label.lit:visible")).to_have_text("cat 0.80")
    assert (page.locator(".box.lit").bounding_box()["x"] - frame["x"]) / frame["width"] == pytest.approx(50 / 128, 0.01)

    page.get_by_role("button", name="20 × cat").click()  # noqa: RUF001
    expect(page.locator(".box")).to_have_count(1)
    expect(page.locator(".summary")).to_contain_text("20 hidden")
    expect(page.locator(".curl:visible")).to_contain_text("/detect?labels=dog'")
    page.keyboard.press("Enter")
    expect(page.locator(".box")).to_have_count(21)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Clear all").click()
    page.set_input_files("#files", upload("a.png", PNG))
    expect(page.locator(".box")).to_have_count(21)


def test_the_chooser_appears_with_a_second_model_and_gives_the_photos_to_it(page, scripted):
    scripted.open("a.png")
    expect(page.locator(".row")).to_have_text(["cat 0.90"])
    expect(page.locator("#model")).to_be_hidden()
    scripted.models["cards"] = [version(1, threshold=0.2, classes=["ace"])]
    scripted.found["cards"] = [detection("ace", 0.3)]
    scripted.poll()
    page.select_option("#model", "cards")
    expect(page.locator(".row")).to_have_text(["ace 0.30"])
    expect(page.locator(".curl:visible")).to_have_text(f"curl -F image=@a.png '{scripted.url}/detect?model=cards'")
    del scripted.models["cards"]
    scripted.poll()
    expect(page.locator(".row")).to_have_text(["cat 0.90"])
    expect(page.locator("#model")).to_be_hidden()


def test_a_store_with_one_named_model_opens_on_it(page, scripted):
    scripted.models, scripted.found = {"cards": [version(1, classes=["ace"])]}, {"cards": [detection("ace", 0.9)]}
    scripted.open("a.png")
    expect(page.locator(".row")).to_have_text(["ace 0.90"])
    expect(page.locator("#model:visible")).to_have_value("cards")
    expect(page.locator(".curl:visible")).to_contain_text("/detect?model=cards")


def test_a_card_keeps_no_result_of_a_canary_that_has_ended_or_of_another_store(page, scripted):
    scripted.models["detector"].append(version(2, "available"))
    scripted.canary = {"version": 2, "share": 0.1, "running": True}
    scripted.open("a.png")
    expect(page.locator("#version")).to_have_text("Version 1, and version 2 as a canary on 10% of requests")
    expect(page.locator(".summary")).to_contain_text("version 2")
    scripted.poll()
    scripted.canary = None
    scripted.poll()
    expect(page.locator(".summary")).to_contain_text("version 1")
    scripted.models["detector"], scripted.found["detector"] = [version(1, digest="other")], [detection("dog", 0.8)]
    scripted.poll()
    expect(page.locator(".row")).to_have_text(["dog 0.80"])
    assert scripted.detections == 3


def test_outlines_are_offered_by_a_version_that_has_them(page, store, outliner):
    with Service(store.root) as service:
        page.goto(service.serving(1).url)
        page.set_input_files("#files", upload("a.png", encode(triangle())))
        expect(page.locator(".label")).to_have_text(["red 0.90"])
        expect(page.get_by_label("Outlines")).to_be_hidden()
        store.publish(outliner)
        page.get_by_label("Outlines").check()
        expect(page.locator(".row small")).to_contain_text("px²")
        expect(page.locator("figure .curl")).to_contain_text("masks=polygons")
        assert page.locator(".outline path").bounding_box() == pytest.approx(page.locator(".box").bounding_box(), abs=8)
        inside = "(path, [x, y]) => path.isPointInFill(new DOMPoint(x, y))"
        assert [page.locator(".outline path").evaluate(inside, at) for at in ([30, 20], [70, 60])] == [True, False]
        page.locator(".row").hover()
        expect(page.locator(".outline rect")).to_be_visible()
        page.get_by_label("Outlines").uncheck()
        expect(page.locator(".outline")).to_have_count(0)
