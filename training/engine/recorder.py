"""The chief's side of a run: logging, evaluating and saving."""

from collections.abc import Collection

from model.files import write_atomically
from training.console import say, score_text
from training.engine.checkpoint import Checkpoint, Progress
from training.engine.run_folder import RunFolder
from training.engine.step import TrainingStep
from training.engine.weights import Weights
from training.evaluation.validation import Validator
from training.reporting import metrics_file
from training.reporting.tensorboard import Board


class Recorder:
    def __init__(
        self,
        folder: RunFolder,
        step: TrainingStep,
        weights: Weights,
        validator: Validator,
        resumed: Checkpoint,
        summaries: Collection[str],
        keeps_best: bool,
    ) -> None:
        self._keeps_best = keeps_best
        self.best = resumed.slot("best")
        self._folder, self._step, self._weights, self._validator = folder, step, weights, validator
        self._board = Board(folder.board, resumed.progress.step, summaries)
        metrics_file.rewind(folder.metrics, resumed.progress.step)

    def log(self, step: int, values: dict[str, float]) -> None:
        metrics_file.append(self._folder.metrics, {"step": step, **values})
        self._board.scalars(step, values)

    def evaluate(self, progress: Progress) -> dict[str, float]:
        """Score the averaged weights, and keep them. With `keeps_best`, only if they are the best so far."""
        weights = self._step.averaged()
        if not self._validator.samples:
            progress.best_step, self.best = progress.step, weights
            return {}
        tensors = self._weights.updated(weights).tensors
        scores, results = self._validator.score(tensors), self._validator.predict(tensors)
        self._board.evaluation(progress.step, scores, results, self._validator)
        self._board.weights(progress.step, weights, self._validator)

        merit = scores.merit
        improved = not self._keeps_best or merit > progress.best_score or progress.best_score <= 0  # of zeros, the last
        progress.evaluations_since_best = 0 if improved else progress.evaluations_since_best + 1
        if improved:
            progress.best_score, progress.best_step, self.best = merit, progress.step, weights
        summary = f"mAP@0.5 {score_text(scores.map50)}, mAP@[.5:.95] {score_text(scores.map)}"
        say(f"Step {progress.step}: {summary}{' (best)' if improved and self._keeps_best else ''}")
        return {} if scores.map50 is None or scores.map is None else {"map50": scores.map50, "map": scores.map}

    def save(self, progress: Progress) -> None:
        tensors = {name: variable.numpy() for name, variable in self._step.optimizer.variables().items()}
        tensors |= {f"moments/{name}": value for name, value in self._step.standardization.moments.items()}
        tensors |= {f"best/{name}": value for name, value in self.best.items()}
        self._board.flush()
        write_atomically(self._folder.checkpoint, Checkpoint(progress, tensors).to_bytes())
