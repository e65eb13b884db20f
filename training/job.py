"""A whole run: plan, cache, train, score, export, publish."""

import contextlib
import shutil
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from model.errors import UserError
from model.export.version import export
from model.imaging import rendering
from model.network.detector import Detector
from model.store.manifest import Description, Provenance
from training.console import Bar, duration, say
from training.datasets.records import Dataset, Sample
from training.engine import loop
from training.engine.checkpoint import Checkpoint, Progress
from training.engine.cluster import Cluster
from training.engine.initial_weights import State, starting_state
from training.engine.recorder import Recorder
from training.engine.run_folder import RunFolder
from training.engine.step import TrainingStep
from training.evaluation import gate
from training.evaluation.scores import Scores, score
from training.evaluation.validation import Validator
from training.inputs.examples import Example, all_views, open_picture
from training.inputs.features import FeatureCache
from training.inputs.pipeline import Pipeline, Source
from training.options import DeviceOptions, ModelOptions, OutputOptions
from training.planning.plan import Plan, make_plan
from training.reporting import dataset_summary, report


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    choices: ModelOptions
    output: OutputOptions
    machine: DeviceOptions
    cluster: Cluster
    started: float  # on the monotonic clock
    is_demo: bool

    @property
    def validation(self) -> list[Sample]:
        return self.dataset.splits.get("val") or self.dataset.splits["train"]

    def run(self) -> None:
        plan = make_plan(self.choices, self.dataset, self.cluster.strategy.num_replicas_in_sync)
        self.dataset.problems += dataset_summary.too_small(self.dataset, plan.config.input)
        dataset_summary.show(self.dataset, every_problem=False)
        folder = RunFolder(self.output.run_dir or Path("runs") / f"{self.dataset.root.resolve().name}-{plan.preset}")
        say("\n".join(["", *plan.notes, f"Training on {self.cluster}, in {folder.path}."]))

        with folder.locked() if self.cluster.is_chief else contextlib.nullcontext():
            keras.utils.set_random_seed(plan.seed)
            scorer = Detector(plan.config, len(self.dataset.classes))
            state = starting_state(scorer, plan, self.choices, self.dataset.classes)
            scorer.load(state)
            if plan.recipe.trunk_from is None:
                scorer.fold()
            checkpoint = self._begin(plan, folder)
            cache = self._cache(plan, scorer)
            validator = Validator(scorer, self.dataset.root, self.validation, cache)
            best = self._train(plan, state, checkpoint, folder, cache, validator)
            if self.cluster.is_chief:
                scores = self._export(plan, state | best, checkpoint.progress, folder, validator, best)
                self._publish(folder, scores)

    def _begin(self, plan: Plan, folder: RunFolder) -> Checkpoint:
        settings = plan.settings(self.dataset)
        own = repr(settings).encode()
        if self.cluster.anyone(self.cluster.from_chief(own) != own)[0]:
            raise UserError("The workers differ in their data or flags. Give them all the same.")
        content = self.cluster.from_chief(folder.begin(settings) if self.cluster.is_chief else b"")
        if not content:
            return Checkpoint(Progress(), {})
        checkpoint = Checkpoint.from_bytes(content)
        say(f"Resuming from step {checkpoint.progress.step}.")
        return checkpoint

    def _cache(self, plan: Plan, frozen: Detector) -> FeatureCache | None:
        if plan.recipe.trunk_from or self.machine.no_cache:
            return None
        cache = FeatureCache(self.machine.cache_dir, self.dataset.root, frozen)
        shown = plan.order.first_showings(plan.steps)
        scored = [view for sample in self.validation for view in all_views(sample, plan.config.input)]
        missing = cache.missing([*shown, *(scored if self.cluster.is_chief else [])])
        needed, room = cache.bytes_for(missing), cache.room()
        if needed > room:
            say(
                f"The trunk's features need {needed / 1e9:.1f} GB, but {self.machine.cache_dir} has room for "
                f"{room / 1e9:.1f}. They are computed on the fly instead, which is slower; see --cache-dir."
            )
        if self.cluster.anyone(needed > room)[0]:
            return None
        if missing:
            say(f"Caching the trunk's features: {needed / 1e9:.1f} GB in {self.machine.cache_dir}.")
            # Workers start at different places, so that they split the work if they share the folder.
            turn = len(missing) * self.cluster.index // self.cluster.workers
            with Bar("Features", len(missing)) as bar:
                cache.fill(missing[turn:] + missing[:turn], bar.advance)
        return cache

    def _train(
        self,
        plan: Plan,
        state: State,
        checkpoint: Checkpoint,
        folder: RunFolder,
        cache: FeatureCache | None,
        validator: Validator,
    ) -> State:
        """The best averaged weights of the layers that train."""
        if checkpoint.progress.ended:
            return checkpoint.slot("best")
        step = self._step(plan, state)
        for name, variable in step.optimizer.variables().items():
            if checkpoint.tensors:
                variable.assign(checkpoint.tensors[name])

        def pixels(example: Example) -> list[np.ndarray]:
            picture = open_picture(self.dataset.root, example.sample, plan.config.input)
            return [rendering.render(picture, example.view, example.flip)]

        source = (
            Source(cache.get, [tf.float16] * len(plan.config.trunk_strides)) if cache else Source(pixels, [tf.uint8])
        )
        steps = range(checkpoint.progress.step, plan.steps)
        pipeline = Pipeline(
            plan.order, source, steps, plan.recipe.batch_size, self.cluster.strategy, self.machine.input_timeout
        )
        recorder = None
        if self.cluster.is_chief:
            recorder = Recorder(
                folder, step.optimizer, validator, self.dataset.classes, checkpoint, self.output.summaries
            )
        limit = self.choices.time_limit
        deadline = float("inf") if limit is None else self.started + 60 * limit
        cadence = loop.Cadence.of(plan.steps, self.output, self.choices)
        loop.train(plan, step, pipeline, checkpoint.progress, cadence, deadline, self.cluster, recorder)
        pipeline.close()
        return recorder.best if recorder else {}

    def _step(self, plan: Plan, state: State) -> TrainingStep:
        mixed = self.machine.precision == "mixed" or (self.machine.precision == "auto" and self.cluster.has_bfloat16)
        keras.config.set_dtype_policy("mixed_bfloat16" if mixed else "float32")
        with self.cluster.strategy.scope():
            detector = Detector(plan.config, len(self.dataset.classes))
        keras.config.set_dtype_policy("float32")
        detector.load(state)
        detector.trunk.train_from(plan.recipe.trunk_from)
        if plan.recipe.trunk_from is None:
            detector.fold()
        # On a CPU, XLA speeds up the small layers of a cached run, but slows a trunk's convolutions.
        xla = self.cluster.on_gpu or plan.recipe.trunk_from is None
        if xla and not self.cluster.on_gpu:
            detector.tune_for_xla_on_cpu()
        return TrainingStep(detector, plan.recipe, self.cluster.strategy, plan.seed, xla)

    def _export(
        self, plan: Plan, state: State, progress: Progress, folder: RunFolder, validator: Validator, best: State
    ) -> Scores:
        results = validator.predict(best)
        scores = score(self.validation, results, self.dataset.classes)
        say(f"\nThe best weights, from step {progress.best_step}, on {len(self.validation)} validation images:")
        scores.show()
        report.write(folder.report, folder.metrics, self.dataset, self.validation, results, scores, plan.notes)
        say(f"Recommended threshold {scores.threshold:.2f} (F1 {scores.f1:.3f}). Report: {folder.report}")

        provenance = Provenance.model_validate(
            {
                "origin": "demo" if self.is_demo else "trained",
                "preset": plan.preset,
                "data": self.dataset.root.resolve().name,
                "data_fingerprint": self.dataset.fingerprint(),
                "step": progress.best_step,
                "seed": plan.seed,
                "created": datetime.now(UTC).isoformat(timespec="seconds"),
                "tensorflow": tf.__version__,
            }
        )
        metrics = scores.to_json() | {"split": "val" if "val" in self.dataset.splits else "train"}
        description = Description(
            classes=self.dataset.classes,
            config=plan.config,
            threshold=scores.threshold,
            metrics=metrics,
            provenance=provenance,
        )
        example = max(self.validation, key=lambda sample: min(len(sample.boxes), 5))
        shutil.rmtree(folder.export, ignore_errors=True)
        export(state, description, open_picture(self.dataset.root, example, plan.config.input), folder.export)
        return scores

    def _publish(self, folder: RunFolder, scores: Scores) -> None:
        store = self.output.store
        by_hand = f"To publish it anyway: python -m model.store add {folder.export} --store {store.root}"
        if self.is_demo and (own := gate.users_own_version(store)):
            folder.finish("not published")
            say(f"The demo is not published: it would displace your version {own}.\n{by_hand}")
            return
        if not self.output.force and (
            objection := gate.objection(store, self.dataset, self.validation, scores, self.output.tolerance)
        ):
            # The run stays unfinished, so that the same command with --force goes straight to publishing.
            raise gate.NotPublishedError(
                f"The model is not published: {objection}.\n{by_hand}\nOr run again with --force."
            )
        published = store.publish(folder.export)
        folder.finish(f"published as version {published}")
        shutil.rmtree(folder.export)
        say(f"Done in {duration(time.monotonic() - self.started)}.\n{store.announce(published)}")
