"""`python -m recipes.default_model DATA WORK`: make the default model, and write it into `model/bundled`."""

import argparse
from pathlib import Path

from model import runtime
from model.errors import run_command

_STAGES = ("features", "train", "bundle")


def main() -> None:
    parser = argparse.ArgumentParser("python -m recipes.default_model", description="Make the default model.")
    parser.add_argument("data", type=Path, metavar="DATA", help="holds voc2007, coco80 and unlabelled")
    parser.add_argument("work", type=Path, metavar="WORK", help="for 15 GB of features; the same command resumes")
    parser.add_argument("--only", choices=_STAGES, help="run one stage")
    arguments = parser.parse_args()
    runtime.prepare()
    from recipes.default_model import features, photos

    data, work, stages = arguments.data, arguments.work, [arguments.only] if arguments.only else _STAGES
    work.mkdir(parents=True, exist_ok=True)
    found = photos.read(data, work)
    if "features" in stages:
        features.fill(found, data, work)
    if "train" in stages:
        import torch

        from recipes.default_model import teacher, train

        torch.set_num_threads(1)  # the work is shared out by photos, which wastes less

        cache = features.reader(data, work)
        train.train(found, teacher.label(found, cache, work), cache, work)
    if "bundle" in stages:
        from recipes.default_model import bundle

        bundle.write(found, data, work)


if __name__ == "__main__":
    run_command(main)
