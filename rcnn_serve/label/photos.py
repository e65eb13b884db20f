"""The folder's photos and their label files. A draft is kept where no training reads it, until it is confirmed."""

import contextlib
import enum
import hashlib
import json
import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from model.files import sync, write_atomically
from model.imaging import search
from rcnn_serve.label import shapes
from rcnn_serve.label.errors import ConflictError, NotFoundError, RefusedError
from rcnn_serve.label.shapes import Shape
from training.datasets import corrections, load, text
from training.datasets.folder import Folder
from training.datasets.records import Choices, Dataset, Label

HOME = ".rcnn-serve-label"  # in the folder: the drafts and the notes

Document = dict[str, Any]

_SHAPES = TypeAdapter(list[shapes.ValidShape])


class Status(enum.StrEnum):
    UNLABELLED = "unlabelled"
    UNREVIEWED = "unreviewed"  # it has a model's labels
    DRAFT = "draft"
    CONFIRMED = "confirmed"


@dataclass
class Photo:
    id: str  # the same in every session, so that an old tab cannot write to another photo
    name: str  # from the folder
    status: Status = Status.UNLABELLED
    labels: list[Label] = field(default_factory=list)  # as last read
    imported: list[Shape] | None = None  # its labels in files that the page does not edit
    is_model_labelled: bool = False


class Labels(NamedTuple):
    shapes: list[Shape]
    status: Status
    revision: str  # changes whenever one of the photo's files does


class _Files(NamedTuple):
    path: Path  # of the label file, which need not exist
    saved: Document | None
    draft: Document | None
    revision: str


class Photos:
    """Not for several threads at once."""

    def __init__(self, root: Path, choices: Choices, warn: Callable[[str], None]) -> None:
        self.root = root.resolve()
        folder = Folder(self.root, choices)
        names = sorted(set(self._find(folder, warn)))
        self._stems = Counter(_stem(name) for name in names)
        self._by_id = {photo.id: photo for photo in (Photo(_id_of(name), name) for name in names)}
        dataset = load.uncorrected(folder)
        self.listed_classes = dataset.classes if dataset else []
        self._edits_in_place = dataset is None or dataset.format == "labelme"
        if dataset:
            self._import(dataset)
        for photo in self:
            try:
                self.read(photo)
            except RefusedError as error:
                warn(str(error))

    def __iter__(self) -> Iterator[Photo]:
        return iter(self._by_id.values())

    def __len__(self) -> int:
        return len(self._by_id)

    def __getitem__(self, photo_id: str) -> Photo:
        if photo_id not in self._by_id:
            raise NotFoundError("The folder has no such photo. Load the page again.")
        return self._by_id[photo_id]

    def named(self, name: str) -> Photo | None:
        return self._by_id.get(_id_of(name))

    def path(self, name: str) -> Path:
        """Links are followed, but never out of the folder."""
        if not Path(os.path.realpath(path := self.root / name)).is_relative_to(self.root):
            raise RefusedError(f"{name} is a link that leads out of the folder. Copy the file in.")
        return path

    def read(self, photo: Photo) -> Labels:
        """From the disk, where another program may have changed them."""
        files = self._files(photo)
        is_own = files.saved is not None and (corrections.is_confirmed(files.saved) or photo.imported is None)
        found = files.saved["shapes"] if files.saved and is_own else photo.imported
        if found is not None and not self._is_a_models(photo, files.saved):
            status = Status.CONFIRMED
        elif files.draft:
            found, status = files.draft["shapes"], Status.DRAFT
        else:
            status = Status.UNLABELLED if found is None else Status.UNREVIEWED
        photo.status, photo.labels = status, shapes.labels_of(found or [])
        return Labels(found or [], status, files.revision)

    def save(self, photo: Photo, drawn: list[Shape], size: tuple[int, int], revision: str, confirm: bool) -> Labels:
        """A confirmed photo stays confirmed. The change is on the disk when this returns."""
        files, draft = self._unchanged(photo, revision), self._draft_path(photo)
        document: Document = {"version": "5.0.0", "flags": {}, "shapes": [], "imageData": None}
        document |= (files.saved or files.draft or {}) | {"imagePath": posixpath.basename(photo.name)}
        document |= {"imageWidth": size[0], "imageHeight": size[1], "shapes": drawn}
        if confirm or self.read(photo).status is Status.CONFIRMED:
            document["shapes"] = [{k: v for k, v in shape.items() if k != shapes.SUGGESTION} for shape in drawn]
            _write(files.path, document | corrections.MARK)
            draft.unlink(missing_ok=True)
        else:
            _write(draft, document)
        return self.read(photo)

    def reopen(self, photo: Photo, revision: str) -> Labels:
        """Make a draft of a confirmed photo, which then no longer trains."""
        files = self._unchanged(photo, revision)
        if photo.imported is not None and not photo.is_model_labelled:
            raise RefusedError(f"{photo.name} has labels in the dataset's own files, so it stays confirmed.")
        if files.saved and self.read(photo).status is Status.CONFIRMED:
            _write(self._draft_path(photo), files.saved)
            files.path.unlink()
        return self.read(photo)

    def _find(self, folder: Folder, warn: Callable[[str], None]) -> Iterator[str]:
        wanted, outside = set(folder.images), 0
        for path in search.find([str(self.root)], warn):
            if (name := Path(path).relative_to(self.root).as_posix()) in wanted:
                try:
                    self.path(name)
                    yield name
                except RefusedError:
                    outside += 1
        if outside:
            warn(f"Left out: links that lead out of the folder ({outside:,}). Copy those photos in.")

    def _import(self, dataset: Dataset) -> None:
        unreviewed = corrections.model_labelled(dataset)
        for sample in dataset.samples:
            if photo := self.named(sample.name):
                photo.is_model_labelled = sample.name in unreviewed
                with contextlib.suppress(RefusedError):  # reading it will say why
                    # Where the stated size is not the photo's, only the dataset's reader knows what was meant.
                    saved, size = self._files(photo).saved, (sample.width, sample.height)
                    is_direct = saved and (saved.get("imageWidth"), saved.get("imageHeight")) in (size, (None, None))
                    if not (is_direct and self._edits_in_place):
                        photo.imported = shapes.of_sample(sample, dataset.classes)

    def _is_a_models(self, photo: Photo, saved: Document | None) -> bool:
        if saved and corrections.is_confirmed(saved):
            return False
        return photo.is_model_labelled or (saved is not None and corrections.is_marked(self.root, photo.name))

    def _unchanged(self, photo: Photo, revision: str) -> _Files:
        if (files := self._files(photo)).revision != revision:
            raise ConflictError(f"The labels of {photo.name} were changed in another tab or by another program.")
        return files

    def _files(self, photo: Photo) -> _Files:
        path, content, saved = self._label_file(photo)
        draft_content = _content(draft := self._draft_path(photo))
        revision = hashlib.sha256(repr((content, draft_content)).encode()).hexdigest()[:16]
        return _Files(path, saved, _parse(draft_content, draft) if draft_content else None, revision)

    def _label_file(self, photo: Photo) -> tuple[Path, bytes | None, Document | None]:
        free, is_alone = [], self._stems[_stem(photo.name)] == 1
        for name in corrections.file_names(photo.name):
            is_plain = name != f"{photo.name}.json"
            if (content := _content(path := self.path(name))) is None:
                free += [path] if is_alone or not is_plain else []
            elif document := _parse(content, path):
                stated = posixpath.basename(str(document.get("imagePath")).replace("\\", "/"))
                is_its = is_alone or not is_plain or stated == posixpath.basename(photo.name)
                if is_its and (self._edits_in_place or corrections.is_confirmed(document)):
                    return path, content, document
        if not free:
            raise RefusedError(f"{photo.name}.json holds something else than its labels. Rename or move that file.")
        return free[0], None, None

    def _draft_path(self, photo: Photo) -> Path:
        return self.path(f"{HOME}/draft-{photo.id}.json")


def _id_of(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0].casefold()


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.") from error


def _parse(content: bytes, path: Path) -> Document | None:
    """None for JSON that is not LabelMe's. A damaged file may hold somebody's work, so it is never written over."""
    try:
        document = json.loads(decoded := text.decode(content), strict=False)
        if not isinstance(document, dict) or "shapes" not in document:
            return None
        if text.UNDECODED in decoded:
            raise RefusedError(f"{path} is not UTF-8 or UTF-16. Save it as UTF-8.")
        valid = _SHAPES.validate_python(document["shapes"])  # numbers that were saved as text are numbers again
        document["shapes"] = _SHAPES.dump_python(valid, mode="json", exclude_unset=True)
    except ValidationError as error:
        fault = error.errors()[0]
        raise RefusedError(f"{path}, shapes{list(fault['loc'])}: {fault['msg']}. Correct or delete the file.") from None
    except (ValueError, RecursionError) as error:
        raise RefusedError(f"{path} is not valid JSON ({error}). Correct or delete the file.") from None
    return document


def _write(path: Path, document: Document) -> None:
    # A file's name that is no Unicode becomes an escape, which is valid in JSON.
    write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False).encode(errors="backslashreplace"))
    sync(path.parent)
