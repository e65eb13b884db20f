import re
import shlex
from dataclasses import dataclass

import numpy as np
import pytest

from app.settings import Settings
from docs import reference
from model.config import DetectorConfig
from model.store.versions import open_model
from rcnn_serve import __all__ as public_names
from tests.support.command import rcnn_serve
from tests.support.datasets import put
from tests.support.pictures import PNG
from tests.support.waiting import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_example(page):
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1], names)
    return names


@pytest.fixture
def checkout(spotter, tmp_path, monkeypatch):
    """A working folder with the examples' photos, in whose store the spotter stands in for the default model."""
    monkeypatch.chdir(tmp_path)
    open_model("model-store").publish(spotter)
    for name in ("model/bundled/astronaut.jpg", "street.jpg"):
        put(tmp_path / name, PNG)
    return tmp_path


def test_the_readmes_command_and_code_run(checkout, capsys):
    _, *words = shlex.split(re.search("^rcnn-serve predict .*", PAGES[0].read_text(), re.MULTILINE)[0], comments=True)
    assert (ROOT / words[1]).is_file()
    assert '"label": "red"' in rcnn_serve(*words, cwd=checkout).stdout
    assert (checkout / "results/drawn/astronaut.jpg").is_file()
    run_example("../README.md")
    assert capsys.readouterr().out == "['red'] [0.9] [[20. 10. 60. 40.]]\n"


def test_the_predictor_example_runs(checkout, capsys):
    run_example("predict.md")
    assert (capsys.readouterr().out, (checkout / "boxes.jpg").is_file()) == ("red 0.9 40.0 30.0\n", True)


def test_every_flag_of_predict_is_documented(tmp_path):
    flags = set(re.findall(r"--[a-z-]+", rcnn_serve("predict", "--help", cwd=tmp_path).stdout))
    assert flags - set(re.findall(r"`(--[a-z-]+)", (ROOT / "docs/predict.md").read_text())) == {"--help"}


def test_the_pooling_example_runs():
    names = run_example("roi-pooling.md")
    outputs = names["model"]([names["features"], names["boxes"]])
    assert [output.shape for output in (*outputs, names["from_pyramid"])] == [(2, 1, 7, 7, 64)] * 3


def test_the_two_mistakes_print_what_their_comments_say(capsys):
    run_example("torchvision.md")
    claimed = re.findall(r"^print\(.*# (\S+)$", (ROOT / "docs/torchvision.md").read_text(), re.MULTILINE)
    assert capsys.readouterr().out.split() == claimed != []


def test_the_example_of_a_source_gives_the_map_that_it_declares():
    @dataclass(frozen=True)
    class Config(DetectorConfig):
        edges: bool = False

    source = run_example("model.md")["Edges"]
    assert source.specs(Config()) == {}
    spec = source.specs(Config(edges=True))["edges"]
    maps = source(Config(edges=True))(np.zeros((1, 64, 96, 3), np.float32), np.int32([[64, 96]]), {})
    assert maps["edges"].shape == (1, 64 // spec.stride, 96 // spec.stride, spec.channels)


def test_the_apis_page_is_what_the_docstrings_say():
    page = reference.page()
    assert reference.PAGE.read_text() == page, "Run `python -m docs.reference`."
    assert [name for name in public_names if f"\n## {name}\n" not in page] == []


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
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_files_that_the_docs_name_exist():
    folders = "app|benchmarks|checks|docker|k8s|model|monitoring|rcnn_serve|recipes|tests|training"
    named = {path for page in PAGES for path in re.findall(rf"`((?:{folders})/[\w./-]*)`", page.read_text())}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
