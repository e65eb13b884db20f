"""Filling the feature cache, where the backbone is frozen and its maps fit on the disk."""

from collections.abc import Sequence
from pathlib import Path

from model.config import InputSpec
from model.network.backbone import Backbone
from training.console import Bar, say
from training.datasets.records import Sample
from training.engine.context import Context
from training.engine.plan import Plan
from training.inputs.cache import FeatureCache
from training.inputs.examples import all_views, calibration_feeds
from training.inputs.extractors import Extractors
from training.inputs.features import CachedFeatures, ComputedFeatures, Features

_CALIBRATED_ON = 4  # photos. The heads train on what this rounding gives, so it need not be the served one's equal


def open_cache(
    folder: Path, root: Path, typical: Sequence[Sample], spec: InputSpec, frozen: Backbone, on_gpu: bool
) -> FeatureCache:
    """On a CPU the backbone runs in int8, calibrated on some of `typical`."""
    extract = Extractors(frozen, lambda: calibration_feeds(root, typical, spec, _CALIBRATED_ON), not on_gpu)
    return FeatureCache(folder, root, spec, frozen.specs, frozen.digests(), extract)


def open_features(context: Context, plan: Plan, backbone: Backbone) -> Features:
    machine, cluster, root, spec = context.options.machine, context.cluster, context.dataset.root, plan.config.input
    backbone.train_from(plan.recipe.trunk_from)
    computed = ComputedFeatures(backbone, root, spec)
    if plan.recipe.trunk_from or machine.no_cache:
        return computed
    cache = open_cache(machine.cache_dir, root, context.dataset.splits["train"], spec, backbone, cluster.on_gpu)
    validation = context.validation if cluster.is_chief else []
    scored = cache.missing([view for sample in validation for view in all_views(sample, spec)])
    shown = cache.missing(plan.order.first_showings(plan.steps))
    needed, room = cache.bytes_for(shown + scored), cache.room()
    if needed > room:
        say(
            f"The trunk's features need {needed / 1e9:.1f} GB, but {machine.cache_dir} has room for "
            f"{room / 1e9:.1f}. They are computed on the fly instead, which is slower; see --cache-dir."
        )
    if cluster.anyone(needed > room)[0]:
        return computed
    # Workers start at different places, so that they split the work if they share the folder.
    turn = len(shown) * cluster.index // cluster.workers
    # Under a time limit a view is cached when a step first needs it: the run may never get to the others.
    missing = scored if context.deadline else shown[turn:] + shown[:turn] + scored
    if missing:
        say(f"Caching the trunk's features: about {needed / 1e6:,.0f} MB in {machine.cache_dir}.")
        with Bar("Features", len(missing)) as bar:
            cache.fill(missing, bar.advance)
    return CachedFeatures(cache)
