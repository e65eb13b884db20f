"""What a session remembers beside the labels, so that the same command goes on."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from model.errors import UserError
from model.files import write_atomically
from training.curation.edits import Edits


class Notes(BaseModel):
    format: Literal[1] = 1
    classes: list[str] = []  # in the order of their keys
    renaming: tuple[str, str] | None = None  # from and to, until every file has the new name
    recent: list[Edits] = []  # what the suggestions needed in the last photos
    dismissed: list[str] = []  # the doubts that a person found wrong

    @classmethod
    def read(cls, path: Path) -> "Notes":
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValidationError:
            raise UserError(f"{path} is damaged, or a later release's. Delete it: it holds no labels.") from None

    def write(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json().encode())
