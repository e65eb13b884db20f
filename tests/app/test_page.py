"""The page at / and the reference at /docs, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.pictures import PNG, RED_BOX, encode, picture
from tests.support.service import Service
from tests.support.spotter import variant
from tests.support.waiting import skip_outside_ci

MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        skip_outside_ci("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on a request for anything but the service."""
    page, faults = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []

    def only_the_service(route):
        if route.request.url.startswith("http://127.0.0.1:"):
            return route.continue_()
        faults.append(route.request.url)
        return route.abort()

    page.route(lambda url: not url.startswith(("http://127.0.0.1:", "blob:")), only_the_service)
    page.on("pageerror", lambda error: faults.append(error))
    yield page
    page.close()
    assert faults == []


def upload(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def test_picking_the_slider_the_curl_call_and_a_swap_to_names_that_look_like_markup(page, store, spotter):
    with Service(store.root) as service:
        page.goto(service.serving(1).url)
        expect(page.locator("#version")).to_have_text("Version 1")
        page.set_input_files("#files", upload("a.tif", encode(picture(red=RED_BOX, blue=(90, 50, 120, 90)), "TIFF")))
        expect(page.locator(".box")).to_have_text(["red 0.90"])
        frame, box = page.locator("figure img").bounding_box(), page.locator(".box").bounding_box()
        assert (box["x"] - frame["x"]) / frame["width"] == pytest.approx(RED_BOX[0] / 128, abs=0.01)
        assert box["height"] / frame["height"] == pytest.approx(30 / 96, abs=0.01)

        page.fill("#threshold", "0.2")
        expect(page.locator(".box")).to_have_count(2)
        page.click("#copy")
        expect(page.locator("#copy")).to_have_text("Copied")
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied == f"curl -F image=@a.tif '{service.url}/detect?threshold=0.2'"

        variant(spotter, store.path(2), classes=[MARKUP, "b", "c"])
        expect(page.locator("#version")).to_have_text("Version 2")
        page.set_input_files("#files", [upload(MARKUP, PNG), upload("notes.pdf", b"%PDF")])
        expect(page.locator(".name").first).to_have_text(MARKUP)
        expect(page.locator(".box").first).to_have_text(f"{MARKUP} 0.90")
        expect(page.locator(".failed .summary")).to_contain_text("notes.pdf is a PDF")


@pytest.mark.parametrize("event", ["DragEvent('drop', {dataTransfer})", "ClipboardEvent('paste', {clipboardData})"])
def test_dropping_and_pasting(page, service, event):
    page.goto(service.url)
    script = f"""bytes => {{
        const dataTransfer = new DataTransfer(), clipboardData = dataTransfer;
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.png"));
        document.dispatchEvent(new {event});
    }}"""
    page.evaluate(script, list(PNG))
    expect(page.locator(".box")).to_have_text(["red 0.90"])


def test_a_file_can_be_uploaded_from_the_reference_with_no_network(page, service):
    page.goto(f"{service.url}/docs")
    page.locator(".opblock-summary-path[data-path='/detect']").click()
    page.get_by_role("button", name="Try it out").click()
    if not page.locator("input[type=file]").count():
        page.locator(".opblock-section-request-body .json-schema-form-item-add").click()
    page.set_input_files("input[type=file]", upload("a.png", PNG))
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"label": "red"')
