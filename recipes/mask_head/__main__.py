"""`python -m recipes.mask_head STAGE DATA WORK`: make the mask head. `sam.py` runs between the first two stages."""

import argparse
from pathlib import Path

import safetensors.numpy

from model import bundled, runtime
from model.errors import run_command
from training.options import bounded

_VIEWS = {"own": 6, "sam": 2}  # of a photo, by who outlined it


def main() -> None:
    parser = argparse.ArgumentParser("python -m recipes.mask_head", description="Make the default model's mask head.")
    parser.add_argument("stage", choices=("prompts", "train", "bundle"))
    parser.add_argument("data", type=Path, metavar="DATA", help="holds voc2007, coco80 and outlines/coco")
    parser.add_argument("work", type=Path, metavar="WORK", help="for 20 GB of features; the same command resumes")
    parser.add_argument("--steps", type=bounded(int, 1), metavar="N", help="for a trial")
    arguments = parser.parse_args()
    runtime.prepare()
    runtime.compile_sooner()
    from recipes.mask_head import bundle, features, photos, train
    from training.console import say

    data, work = arguments.data, arguments.work
    work.mkdir(parents=True, exist_ok=True)
    boxed, head = photos.boxed(data), work / bundled.MASK_HEAD.name
    own, prompted = photos.with_own_outlines(data, boxed, "train"), photos.for_sam(data, boxed)
    if arguments.stage == "prompts":
        photos.write_prompts(prompted, work)
    elif arguments.stage == "train":
        sams = photos.with_sams_outlines(prompted, work)
        say(f"{len(own)} photos have COCO's outlines, and {len(sams)} have SAM's.")
        views = features.views(own, _VIEWS["own"]) + features.views(sams, _VIEWS["sam"])
        cache = features.cached(views, own, data, work)
        safetensors.numpy.save_file(train.train(views, cache, work, arguments.steps or train.STEPS), head)
    else:
        bundle.write(head, own, data, work / "bundled")
        say(f"To ship this head, copy the files of {work / 'bundled'} to {bundled.HEADS.parent}.")


if __name__ == "__main__":
    run_command(main)
