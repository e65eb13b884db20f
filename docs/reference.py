"""`python -m docs.reference`: write api.md from the docstrings, so that it can be read without building the site."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

import griffe

PAGE = Path(__file__).with_name("api.md")

# Each name's file. A class shows its members that have a docstring, or else those that are listed.
_PUBLIC = {
    "Predictor": "rcnn_serve/predictor.py",
    "Prediction": "model/inference/prediction.py",
    "train": "training/run.py",
    "Run": "training/trainer.py",
    "evaluate": "training/evaluate.py",
    "Scores": "training/evaluation/scores.py",
    "UserError": "model/errors.py",
}
_MEMBERS = {"Scores": ["map50", "map", "mask_map50", "mask_map", "sizes", "to_pandas"]}
_VARIABLES = {"Predictor": "predictor", "Prediction": "result", "Run": "run", "Scores": "scores"}
_OPERATORS = {
    "__call__": "{}()",
    "__len__": "len({})",
    "__bool__": "bool({})",
    "__contains__": "label in {}",
    "__iter__": "for found in {}",
    "__getitem__": "{}[which]",
}
_START = """\
<!-- Made from the docstrings. Edit those, and run `python -m docs.reference`. -->

# Python API

```python
from rcnn_serve import Predictor, UserError, evaluate, train
```

| To | Call | It returns | It needs |
|---|---|---|---|
| Detect objects in images | [`Predictor`](#predictor) | A [`Prediction`](#prediction) for each | No extra |
| Train and publish a model | [`train`](#train) | A [`Run`](#run) | [`[train]`](install.md#extras) |
| Score a model | [`evaluate`](#evaluate) | [`Scores`](#scores) | `[train]` |

A mistake in an argument, an image or a dataset raises [`UserError`](#usererror)."""


def page() -> str:
    return "\n\n".join([_START, *(part for name in _PUBLIC for part in _entry(name))]) + "\n"


def _entry(name: str) -> Iterator[str]:
    path = PAGE.parents[1] / _PUBLIC[name]
    found = griffe.visit(path.stem, path, path.read_text("utf-8"))[name]
    yield f"## {name}"
    if call := found if found.is_function else found.members.get("__init__"):
        yield _signature(name, call)
    yield from _sections(found)
    for key in _MEMBERS.get(name, found.members):
        if (member := found[key]).docstring and (key in _OPERATORS or not key.startswith("_")):
            use = _OPERATORS.get(key, f"{{}}.{key}{'()' * member.is_function}").format(_VARIABLES[name])
            yield f"### `{use}`"
            if use.endswith("()") and len(member.parameters) > 1:
                yield _signature(use.removesuffix("()"), member)
            yield from _sections(member)


def _signature(name: str, function: griffe.Function) -> str:
    words: list[str] = []
    for each in function.parameters:
        if each.kind is griffe.ParameterKind.keyword_only and "*" not in words:
            words.append("*")
        if each.kind is griffe.ParameterKind.var_keyword:
            words.append(f"**{each.name}")
        elif each.name != "self":
            words.append(each.name if each.default is None else f"{each.name}={each.default}".replace("'", '"'))
    line = textwrap.fill(f"{name}({', '.join(words)})", 90, subsequent_indent="    ")
    return f"```python\n{line}\n```"


def _sections(found: griffe.Object) -> Iterator[str]:
    assert found.docstring
    for section in found.docstring.parse("google", returns_multiple_items=False, warnings=False):
        match section:
            case griffe.DocstringSectionText():
                yield section.value
            case griffe.DocstringSectionParameters() | griffe.DocstringSectionAttributes():
                title = "Argument" if isinstance(section, griffe.DocstringSectionParameters) else "Attribute"
                rows = (f"| `{row.name}` | {' '.join(row.description.split())} |" for row in section.value)
                yield "\n".join([f"| {title} | Meaning |", "|---|---|", *rows])
            case griffe.DocstringSectionReturns():
                yield f"**Returns:** {section.value[0].description}"
            case griffe.DocstringSectionRaises():
                yield from (f"**Raises** `{each.annotation}`: {each.description}" for each in section.value)
            case griffe.DocstringSectionAdmonition(title="Example"):
                code = section.value.contents
                yield code if code.startswith("```") else f"```pycon\n{code}\n```"
            case _:
                raise ValueError(f"The docstring of {found.name} has a section of another kind: {section.kind}")


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
