"""Pascal VOC, laid out as CVAT imports it. Pixels count from 0, as in labelling tools."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from model.predict.destination import Destination
from model.predict.writers.dataset import DatasetWriter, Labelled


class VocWriter(DatasetWriter):
    entries = ("JPEGImages", "Annotations", "ImageSets", "labelmap.txt")

    def __init__(self, out: Destination | None, classes: Sequence[str]) -> None:
        super().__init__(out, classes)
        self._listing = (self.made("ImageSets/Main") / "default.txt").open("x", encoding="utf-8")
        # The file cannot hold such names. Without it, CVAT uses the labels of its task.
        if not any(":" in name or name.startswith("#") for name in classes):
            (self.folder / "labelmap.txt").write_text("".join(f"{name}:::\n" for name in classes), "utf-8")

    def image_folder(self) -> str:
        return "JPEGImages"

    def write_labels(self, image: Labelled) -> None:
        root = _fill(Element("annotation"), folder=self.image_folder(), filename=image.file.name)
        _fill(SubElement(root, "size"), width=image.width, height=image.height, depth=3)
        for label, _, xmin, ymin, xmax, ymax in image.boxes:
            found = _fill(SubElement(root, "object"), name=label, truncated=0, difficult=0)
            _fill(SubElement(found, "bndbox"), xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
        indent(root)
        ElementTree(root).write(self.made("Annotations") / f"{image.file.stem}.xml", "utf-8")
        self._listing.write(f"{image.file.stem}\n")

    def close(self) -> None:
        self._listing.close()


def _fill(parent: Element, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
    return parent
