import re

import pytest

from app.settings import Settings
from tests.support.waiting import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_example(page):
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1], names)
    return names


def test_the_pooling_example_runs():
    names = run_example("roi-pooling.md")
    outputs = names["model"]([names["features"], names["boxes"]])
    assert [output.shape for output in (*outputs, names["from_pyramid"])] == [(2, 1, 7, 7, 64)] * 3


def test_the_two_mistakes_print_what_their_comments_say(capsys):
    run_example("torchvision.md")
    claimed = re.findall(r"^print\(.*# (\S+)$", (ROOT / "docs/torchvision.md").read_text(), re.MULTILINE)
    assert capsys.readouterr().out.split() == claimed != []


def test_every_setting_is_documented():
    text = (ROOT / "docs/service.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
