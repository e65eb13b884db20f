"""What is measured on the frozen maps before the steps: their moments, the verifier and the probe."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from model import bundled, labels, runtime
from model.config import MASK_MAPS
from model.network import probe, verifier
from model.network.backbone import map_specs
from model.network.blocks import State
from model.network.necks import ContextNeck
from model.ops.box_means import box_means
from training.engine.plan import Plan
from training.engine.standardization import Standardization
from training.inputs.examples import Example
from training.inputs.features import Features
from training.methods.transfer import everyday, probing

_VIEWS_FOR_MOMENTS = 12
# For the verifier and the probe. Under a time limit the views are not cached yet, so they cost far more.
_VIEWS_OF_A_CLASS, _MOST_VIEWS, _VIEWS_IN_A_MINUTE = 200, 600, 30
_BOXES_OF_A_CLASS, _MOST_BOXES = 2000, 10_000


def standardization(plan: Plan, features: Features) -> Standardization:
    if not plan.recipe.standardize:
        return Standardization()
    steps = range(max(1, _VIEWS_FOR_MOMENTS // plan.recipe.batch_size))
    views = (features.of_view(example) for step in steps for example in plan.order[step])
    readers = ContextNeck.readers(map_specs(plan.config))
    if plan.config.masks:
        readers |= {name: [*readers.get(name, []), layer] for name, layer in MASK_MAPS.items()}
    return Standardization.measure(readers, views)


def verifier_and_probe(plan: Plan, features: Features, has_validation: bool, minutes: float | None = None) -> State:
    head, count, specs = plan.config.head, len(plan.classes), map_specs(plan.config)
    verified, probed = verifier.reads(specs), probe.reads(specs)
    if not (head.verifier or head.probe):
        return {}

    as_served = {(example.sample.name, example.view) for example in plan.order.examples}

    def describe(example: Example) -> list[np.ndarray]:
        boxes, numbers = example.targets()
        boxes = boxes[None, numbers > 0]
        maps = {name: level[None] for name, level in features.of_view(example, [verified, *probed]).items()}
        vectors = [verifier.describe(maps[verified], specs[verified].stride, boxes)]
        vectors += [box_means(maps[name], part) for name in probed for part in probe.parts(boxes)]
        photo = np.repeat(example.sample.digest, boxes.shape[1])
        zoomed = np.repeat((example.sample.name, example.view) not in as_served, boxes.shape[1])
        return [numbers[numbers > 0] - 1, photo, zoomed, *(each[0].numpy() for each in vectors)]

    most = _MOST_VIEWS if minutes is None else min(_MOST_VIEWS, round(_VIEWS_IN_A_MINUTE * max(minutes, 1)))
    with ThreadPoolExecutor(runtime.usable_cores()) as pool:
        found = list(pool.map(describe, list(islice(_showing_each_class(plan), most)) or plan.order[0]))
    classes, photos, zoomed, coarse, *means = map(np.concatenate, zip(*found, strict=True))
    matches = labels.match(plan.classes, bundled.description().classes)
    known, state = {index for index, match in enumerate(matches) if match is not None}, State()
    if head.verifier:  # everyday photos are full of the known classes, so they are no negatives for those
        negatives = everyday.Everyday.read(bundled.EVERYDAY, verified)
        state |= everyday.fit(negatives, coarse, classes, photos, count, known, zoomed)
    if head.probe:  # the head has seen thousands of those, so only validation can give the probe a say in them
        by_map = list(zip(means[::2], means[1::2], strict=True))
        state |= probing.fit(by_map, classes, photos, count, () if has_validation else known)
    return state


def _showing_each_class(plan: Plan) -> Iterator[Example]:
    views, boxes = Counter[int](), Counter[int]()
    for step in range(min(plan.steps, plan.recipe.views * plan.order.steps_per_epoch)):
        for example in plan.order[step]:
            shown = [number for number in example.targets()[1].tolist() if number > 0]
            if any(views[number] < _VIEWS_OF_A_CLASS and boxes[number] < _BOXES_OF_A_CLASS for number in shown):
                views.update(set(shown))
                boxes.update(shown)
                yield example
                if boxes.total() > _MOST_BOXES:
                    return
