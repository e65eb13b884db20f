"""What a Label Studio project's labelling interface asks of a prediction."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from app.errors import ServiceError
from model import labels


class Interface(NamedTuple):
    from_name: str  # of the RectangleLabels tag
    to_name: str  # of the Image tag
    field: str  # of a task's data, which holds the image's link
    labels: dict[str, str]  # the model's class -> the project's label


def read(text: str, classes: Sequence[str]) -> Interface:
    if "<!ENTITY" in text:
        raise ServiceError(400, "label_config declares entities, which are refused.")
    try:
        root = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise ServiceError(400, f"label_config is not valid XML: {error}.") from None
    fields = {image.get("name"): image.get("value", "") for image in root.iter("Image")}
    found = [
        Interface(tag.get("name", ""), name, fields[name].removeprefix("$"), _labels(tag, classes))
        for tag in root.iter("RectangleLabels")
        if (name := tag.get("toName", "")) in fields
    ]
    if not found:
        raise ServiceError(422, "The labelling interface has no RectangleLabels tag on an Image.")
    if not (best := max(found, key=lambda interface: len(interface.labels))).labels:
        raise ServiceError(422, f"The project has none of the model's classes, which are: {', '.join(classes)}.")
    return best


def _labels(tag: ElementTree.Element, classes: Sequence[str]) -> dict[str, str]:
    """By name, whatever the case or the spelling, and by Label Studio's own `predicted_values`."""
    matched = {}
    for label in tag.iter("Label"):
        value = label.get("value", "")
        for name in [value, *map(str.strip, label.get("predicted_values", "").split(","))]:
            index = labels.find(name, classes)
            if index is not None and (classes[index] not in matched or name == classes[index]):
                matched[classes[index]] = label.get("alias") or value
    return matched
