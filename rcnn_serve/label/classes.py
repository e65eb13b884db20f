"""The list of classes. A new name reaches every file, even if the process is killed half way."""

from collections.abc import Callable, Iterable

from model import labels
from rcnn_serve.label import pictures
from rcnn_serve.label.errors import NotFoundError, RefusedError
from rcnn_serve.label.notes import Notes
from rcnn_serve.label.photos import Photo, Photos, Status
from training.datasets.text import tidy

_LONGEST_NAME = 100


def checked_name(name: str) -> str:
    name = tidy(name)
    if not 0 < len(name) <= _LONGEST_NAME or any("\ud800" <= letter <= "\udfff" for letter in name):
        raise RefusedError(f"A class needs a name of 1 to {_LONGEST_NAME} characters.")
    return name


class Classes:
    def __init__(self, photos: Photos, notes: Notes, save_notes: Callable[[], None]) -> None:
        self._photos, self._notes, self._save_notes = photos, notes, save_notes

    @property
    def names(self) -> list[str]:
        return self._notes.classes

    def spelling(self, name: str) -> str:
        """Of the class that is meant."""
        return name if (index := labels.find(name, self.names)) is None else self.names[index]

    def include(self, names: Iterable[str]) -> None:
        """Another spelling of a class is no new class, as in training."""
        count = len(self.names)
        for name in dict.fromkeys(names):
            if labels.find(name, self.names) is None:
                self.names.append(name)
        if len(self.names) > count:
            self._save_notes()

    def remove(self, name: str) -> None:
        if users := sum(self._shows(photo, name) for photo in self._photos):
            raise RefusedError(f"{name} has boxes in {users:,} of the photos. Delete them, or rename the class.")
        self.names.pop(self._position(name))
        self._save_notes()

    def rename(self, old: str, new: str) -> list[Photo]:
        """To the name of another class, it joins the two. Returns the photos that changed."""
        self._position(old)
        others = [name for name in self.names if name != old]
        twin = labels.find(new, others)
        self._notes.renaming = old, new if twin is None else others[twin]
        self._save_notes()
        return self.finish_renaming()

    def finish_renaming(self) -> list[Photo]:
        if not self._notes.renaming:
            return []
        (old, new), changed = self._notes.renaming, []
        for photo in (photo for photo in self._photos if photo.status is not Status.UNLABELLED):
            try:
                found = self._photos.read(photo)
                drawn = [s | {"label": new} if self.spelling(s["label"]) == old else s for s in found.shapes]
                if drawn != found.shapes:
                    size = pictures.size(self._photos.path(photo.name))
                    self._photos.save(photo, drawn, size, found.revision, confirm=False)
                    changed.append(photo)
            except RefusedError:  # it has been damaged or deleted, and says so when it is opened
                continue
        self._notes.classes = list(dict.fromkeys(new if name == old else name for name in self.names))
        self._notes.renaming = None
        self._save_notes()
        return changed

    def _position(self, name: str) -> int:
        if name not in self.names:
            raise NotFoundError(f"There is no class {name!r}. Load the page again.")
        return self.names.index(name)

    def _shows(self, photo: Photo, name: str) -> bool:
        return any(self.spelling(label.name) == name for label in photo.labels)
