"""Pascal VOC, laid out as CVAT imports it."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.writers.base import Job
from rcnn_serve.predict.writers.dataset import DatasetWriter, SavedImage, without_controls


class VocWriter(DatasetWriter):
    entries = ("JPEGImages", "Annotations", "ImageSets", "labelmap.txt")
    writes_masks = False

    def __init__(self, out: Destination | None, job: Job) -> None:
        super().__init__(out, job)
        self._listing = self.out.grow("ImageSets/Main/default.txt")
        # The file cannot hold such names. Without it, CVAT uses the labels of its task.
        if not any(":" in name or name.startswith("#") for name in self.wanted):
            self.out.save("labelmap.txt", "".join(f"{without_controls(name)}:::\n" for name in self.wanted).encode())

    def image_folder(self) -> str:
        return "JPEGImages"

    def write_labels(self, image: SavedImage) -> None:
        root = _fill(Element("annotation"), folder=self.image_folder(), filename=image.file.name)
        # Many tools count from 0 in such files. This is how the challenge's own, which count from 1, are known.
        _fill(SubElement(root, "source"), annotation="PASCAL VOC")
        _fill(SubElement(root, "size"), width=image.width, height=image.height, depth=3)
        for label, _, xmin, ymin, xmax, ymax in image.boxes:
            found = _fill(SubElement(root, "object"), name=label, truncated=0, difficult=0)
            # The first pixel and the last, counted from 1.
            left, top = min(round(xmin + 1, 2), image.width), min(round(ymin + 1, 2), image.height)
            _fill(SubElement(found, "bndbox"), xmin=left, ymin=top, xmax=max(xmax, left), ymax=max(ymax, top))
        indent(root)
        self.out.save(f"Annotations/{image.file.stem}.xml", tostring(root, "utf-8"), labels=True)
        self._listing.append(f"{image.file.stem}\n".encode())


def _fill(parent: Element, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(parent, tag).text = without_controls(str(value))
    return parent
