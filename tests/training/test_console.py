import pytest

from training import console

HEADER = ["class", "boxes", "AP@0.5", "AP@[.5:.95]", "threshold", "precision", "recall"]
FIGURES = ["1234", "0.111", "0.222", "0.333", "0.444", "0.555"]


@pytest.mark.parametrize("width", [30, 60, 80, 200])
def test_a_table_loses_nothing_and_splits_no_heading_or_figure(width, capsys, monkeypatch):
    monkeypatch.setattr(console.console, "_width", width)
    name = "a_long_name_of_a_class_without_any_space"
    console.show_table(HEADER, [[name, *FIGURES]])
    heading, _, first, *rest = (line.split() for line in capsys.readouterr().out.splitlines() if line.strip())
    assert (heading, first[1:]) == (HEADER, FIGURES)
    assert "".join([first[0], *(line[0] for line in rest)]) == name
    assert bool(rest) == (width < 200)
