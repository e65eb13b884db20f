"""Training the student on the cached maps. It resumes from its last checkpoint."""

import io
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from model.config import Shape
from model.files import write_atomically
from recipes.default_model import losses, scoring
from recipes.default_model.photos import Photos, served_view
from recipes.default_model.student import Standardizer, Student, initial_weights
from recipes.default_model.teacher import Labelled
from training.console import Bar, say
from training.datasets.records import Kind
from training.inputs.examples import Example
from training.inputs.features import FeatureCache

STEPS, _BATCH = 7500, 8
_RATE, _DECAY, _WARMUP, _DROPOUT = 1e-3, 0.1, 200, 0.1
_RARE = 0.03  # a class in a smaller share of the photos has its photos repeated (Gupta et al. 2019)
_SAVE_EVERY, _SCORE_EVERY, _AVERAGE_EVERY = 500, 1000, 8


def standardizer(photos: Photos, cache: FeatureCache) -> Standardizer:
    return Standardizer([cache.get(served_view(sample)) for sample in photos.train["voc2007"][:96]])


def train(photos: Photos, labelled: dict[str, Labelled], cache: FeatureCache, work: Path, steps: int = STEPS) -> None:
    torch.manual_seed(0)
    weights = {name: value.requires_grad_() for name, value in initial_weights(len(photos.classes)).items()}
    groups = [
        {"params": [w for w in weights.values() if (w.ndim > 1) == big], "weight_decay": _DECAY * big}
        for big in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    average, first, checkpoint = {name: w.detach().clone() for name, w in weights.items()}, 0, work / "checkpoint.pt"
    if checkpoint.exists():
        first, saved, average, moments = torch.load(checkpoint)
        optimizer.load_state_dict(moments)
        for name, value in saved.items():
            weights[name].data.copy_(value)

    prepare, batches, recent = standardizer(photos, cache), _batches(photos, labelled, steps), 0
    with Bar("Training", steps, first) as bar, ThreadPoolExecutor(1) as reader:
        coming = reader.map(cache.get, batches[first])
        for step in range(first + 1, steps + 1):
            torch.manual_seed(step)
            batch, maps, coming = batches[step - 1], list(coming), reader.map(cache.get, batches[step])
            features = prepare(maps, _DROPOUT)
            truth = losses.truth_of(batch, [labelled[example.sample.name] for example in batch])
            parts = losses.losses(Student(weights, _DROPOUT), features, truth)
            optimizer.zero_grad()
            parts.sum().backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 5, error_if_nonfinite=True)
            for group in optimizer.param_groups:
                group["lr"] = _RATE * min(step / _WARMUP, 1, 0.02 + (1 - step / steps) / 0.7)
            optimizer.step()
            if step % _AVERAGE_EVERY == 0:  # over about the last tenth of the steps so far
                for name, value in weights.items():
                    average[name].lerp_(value.detach(), min(1, 10 * _AVERAGE_EVERY / step))
            recent = recent + (parts.detach().numpy() - recent) / min(step - first, 100)
            bar.advance(" ".join(f"{part:.3f}" for part in recent))
            if step % _SAVE_EVERY == 0 or step == steps:
                content = io.BytesIO()
                torch.save((step, weights, average, optimizer.state_dict()), content)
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
    while len(batches) <= steps:
        for index in random.permutation(
            np.repeat(np.arange(len(views)), (wanted + random.random(len(views))).astype(int))
        ):
            shape = views[index].view.shape
            waiting[shape].append(views[index])
            if len(waiting[shape]) == _BATCH:
                batches.append(waiting.pop(shape))
    return batches
