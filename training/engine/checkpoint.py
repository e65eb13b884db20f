"""A run's whole state in one safetensors file, so that one rename saves it."""

import json
from dataclasses import asdict, dataclass, field

import numpy as np
import safetensors.numpy

from model.errors import UserError

FORMAT = 4
OUT_OF_TIME = "the time limit is reached"
# Formats 1 to 3 have a list for `unlogged`.
_LISTED = "steps images seconds waited gradient_norm rpn_objectness rpn_box head_class head_box"


@dataclass
class Progress:
    step: int = 0  # updates done
    seconds: float = 0.0  # spent on them
    skipped: float = 0.0  # steps of the schedule that a time limit has passed over
    best_step: int = 0
    best_score: float = -1.0
    evaluations_since_best: int = 0
    ended: str | None = None  # why the steps are over
    unlogged: dict[str, float] = field(default_factory=dict)  # sums since the last logged row

    def reopen(self) -> None:
        """Let steps that had ended go on, at the rate that the schedule has for the steps really done."""
        self.ended, self.skipped, self.evaluations_since_best = None, 0.0, 0


@dataclass
class Checkpoint:
    progress: Progress
    # "<slot>/<weight>". The slot "best" holds the average at the best step, for plain maps. The others are as the
    # optimizer has them: for standardised maps, if the run's recipe says so, with each map's own in "moments".
    tensors: dict[str, np.ndarray]

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(
            self.tensors, {"format": str(FORMAT), "progress": json.dumps(asdict(self.progress))}
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checkpoint":
        try:
            tensors = safetensors.numpy.load(content)
            metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
            if int(metadata["format"]) > FORMAT:
                raise UserError(f"its checkpoint has format {metadata['format']}, which needs a newer release")
            progress = json.loads(metadata["progress"])
            if int(metadata["format"]) < 4:
                progress["unlogged"] = dict(zip(_LISTED.split(), progress["unlogged"], strict=True))
            return cls(Progress(**progress), tensors)
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"its checkpoint is damaged ({error})") from error

    def slot(self, name: str) -> dict[str, np.ndarray]:
        return {key.partition("/")[2]: value for key, value in self.tensors.items() if key.startswith(f"{name}/")}
