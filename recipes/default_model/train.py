"""Training the student on the cached maps. It resumes from its last checkpoint."""

import io
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from model.config import Shape
from model.files import write_atomically
from recipes.default_model import losses, optimizer, scoring
from recipes.default_model.photos import Photos, served_view
from recipes.default_model.student import Standardizer, Student, initial_weights
from recipes.default_model.teacher import Labelled
from training.console import Bar, say
from training.datasets.records import Kind
from training.inputs.examples import Example
from training.inputs.features import FeatureCache

STEPS, _SHARDS, _SHARD = 2200, 2, 6  # a step has 12 views, and a thread for each half
_RATE, _WARMUP, _DROPOUT, _LONGEST_GRADIENT = 1.2e-3, 60, 0.1, 5
_RARE = 0.03  # a class in a smaller share of the photos has its photos repeated (Gupta et al. 2019)
_SAVE_EVERY, _SCORE_EVERY, _AVERAGE_EVERY = 100, 1100, 4


def standardizer(photos: Photos, cache: FeatureCache) -> Standardizer:
    return Standardizer([cache.get(served_view(sample)) for sample in photos.train["voc2007"][:96]])


def train(photos: Photos, labelled: dict[str, Labelled], cache: FeatureCache, work: Path, steps: int = STEPS) -> None:
    torch.manual_seed(0)
    weights = {name: value.requires_grad_() for name, value in initial_weights(len(photos.classes)).items()}
    moments = {name: optimizer.initial_moments(weight) for name, weight in weights.items()}
    average, first, checkpoint = {name: w.detach().clone() for name, w in weights.items()}, 0, work / "checkpoint.pt"
    if checkpoint.exists():
        first, weights, average, moments = torch.load(checkpoint)
    prepare, batches, recent = standardizer(photos, cache), _batches(photos, labelled, steps), 0

    def backward(batch: list[Example]) -> tuple[torch.Tensor, ...]:
        truth = losses.truth_of(batch, [labelled[example.sample.name] for example in batch])
        features = prepare([cache.get(example) for example in batch], _DROPOUT)
        parts = losses.losses(Student(weights, _DROPOUT), features, truth) / _SHARDS
        return parts.detach(), *torch.autograd.grad(parts.sum(), list(weights.values()))

    with Bar("Training", steps, first) as bar, ThreadPoolExecutor(_SHARDS) as pool:
        for step in range(first + 1, steps + 1):
            torch.manual_seed(step)
            shards = pool.map(backward, batches[_SHARDS * (step - 1) : _SHARDS * step])
            parts, *gradients = (reduce(torch.Tensor.add_, each) for each in zip(*shards, strict=True))
            length = torch.nn.utils.get_total_norm(gradients, error_if_nonfinite=True)
            share = min(1, _LONGEST_GRADIENT / float(length))
            rate = _RATE * min(step / _WARMUP, 1, 0.02 + (1 - step / steps) / 0.7)
            updates = [
                pool.submit(optimizer.update, name, weights[name], gradient.mul_(share), moments[name], rate, step)
                for name, gradient in sorted(zip(weights, gradients, strict=True), key=lambda pair: -pair[1].numel())
            ]
            for update in updates:
                update.result()
            if step % _AVERAGE_EVERY == 0:  # over about the last tenth of the steps so far
                for name, value in weights.items():
                    average[name].lerp_(value.detach(), min(1, 10 * _AVERAGE_EVERY / step))
            recent = recent + (parts.numpy() - recent) / min(step - first, 100)
            bar.advance(" ".join(f"{part:.3f}" for part in recent))
            if step % _SAVE_EVERY == 0 or step == steps:
                content = io.BytesIO()
                torch.save((step, weights, average, moments), content)
                write_atomically(checkpoint, content.getvalue())
                safetensors.numpy.save_file(prepare.fold(average), work / "heads.safetensors")
            if step % _SCORE_EVERY == 0:
                say(f"Step {step}: {scoring.summary(scoring.raw_outputs(average, prepare, photos, cache), photos)}")


def _batches(photos: Photos, labelled: dict[str, Labelled], steps: int) -> list[list[Example]]:
    """Views of one padded shape each."""
    present = {
        name: np.unique(each.targets[each.sample.kinds == Kind.OBJECT].argmax(1)) for name, each in labelled.items()
    }
    shares = np.bincount(np.concatenate(list(present.values())), minlength=len(photos.classes)) / len(present)
    repeats = np.sqrt(_RARE / shares.clip(1e-6)).clip(1, 3)
    views = [view for source, samples in photos.train.items() for s in samples for view in photos.views(source, s)]
    wanted = np.array([repeats[present[view.sample.name]].max(initial=1) for view in views])
    random = np.random.default_rng(0)
    batches: list[list[Example]] = []
    waiting: dict[Shape, list[Example]] = defaultdict(list)
    while len(batches) < _SHARDS * steps:
        for index in random.permutation(
            np.repeat(np.arange(len(views)), (wanted + random.random(len(views))).astype(int))
        ):
            shape = views[index].view.shape
            waiting[shape].append(views[index])
            if len(waiting[shape]) == _SHARD:
                batches.append(waiting.pop(shape))
    return batches
