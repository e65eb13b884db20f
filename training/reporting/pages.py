"""The HTML pages. Each is one file, which needs no network and runs no script."""

import base64

import jinja2

from training.console import score_text

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters |= {"score": score_text, "base64": lambda content: base64.b64encode(content).decode()}


def render(template: str, **fields: object) -> str:
    """A file name that is no valid text is escaped."""
    return _templates.get_template(template).render(fields).encode(errors="backslashreplace").decode()
