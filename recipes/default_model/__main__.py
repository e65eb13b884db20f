"""`python -m recipes.default_model DATA WORK`: make the default model, and write the files of `model/bundled`."""

import argparse
import logging
from pathlib import Path

import safetensors.numpy

from model import bundled, runtime
from model.errors import run_command
from training.options import bounded

_STAGES = ("everyday", "train", "bundle")


def main() -> None:
    parser = argparse.ArgumentParser("python -m recipes.default_model", description="Make the default model.")
    parser.add_argument("data", type=Path, metavar="DATA", help="holds voc2007, coco80 and unlabelled")
    parser.add_argument("work", type=Path, metavar="WORK", help="for 45 GB of features; the same command resumes")
    parser.add_argument("--init", type=Path, metavar="FILE", help="a heads.safetensors to continue; default: random")
    parser.add_argument("--only", choices=_STAGES, help="run one stage")
    parser.add_argument("--photos", type=bounded(int, 1), metavar="N", help="of each source, for a trial")
    parser.add_argument("--steps", type=bounded(int, 1), metavar="N", help="for a trial")
    arguments = parser.parse_args()
    runtime.prepare()
    runtime.compile_sooner()
    from recipes.default_model import bundle, everyday, features, photos, teacher, train
    from training.engine.cluster import Cluster

    logging.getLogger("tensorflow").setLevel(logging.ERROR)  # it warns of each shape that a step is compiled for
    data, work, stages = arguments.data, arguments.work, [arguments.only] if arguments.only else _STAGES
    out, cluster = work / "bundled", Cluster("auto")
    out.mkdir(parents=True, exist_ok=True)
    found = photos.read(data, work).first(arguments.photos)
    if "everyday" in stages:
        views = [photos.served_view(s) for source in found.held_out for s in found.train[source][: everyday.PHOTOS]]
        caches = (features.cached(views, found, data, work, not cluster.on_gpu, config) for config in everyday.CONFIGS)
        tensors = {name: value for cache in caches for name, value in everyday.measure(views, cache).items()}
        safetensors.numpy.save_file(tensors, out / bundled.EVERYDAY.name)
    if "train" in stages:
        cache = features.cached(found.every_view(), found, data, work, not cluster.on_gpu)
        labelled = photos.kept(
            work / f"labelled-{arguments.photos or 'all'}.pickle", lambda: teacher.label(found, cache)
        )
        train.train(labelled, arguments.init, data, work, arguments.steps or train.STEPS, cluster)
    if "bundle" in stages:
        bundle.write(found, data, work, out)


if __name__ == "__main__":
    run_command(main)
