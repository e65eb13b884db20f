"""`make bench`: this project beside its peers, as a Markdown table of medians with their range."""

import argparse
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import HEADER
from model import runtime

_WITH_THE_MODEL = ("network", "serving", "swaps", "rollout", "released", "small-models", "sizes")
_PARTS = ("ops", *_WITH_THE_MODEL, "converted")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measure speed beside the peers.")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--swaps", type=int, default=30, metavar="N")
    parser.add_argument("--coco", type=Path, metavar="DIR", help="for `sizes`, which scores its `val` split")
    parser.add_argument("--chart", type=Path, default=Path("docs/sizes.png"), metavar="FILE", help="which that draws")
    parser.add_argument("--model", type=Path, metavar="DIR", help="a built default model, which saves building one")
    arguments = parser.parse_args()
    device = arguments.device
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    runtime.prepare()

    if {"ops", "small-models", "sizes", "converted"} & set(arguments.only):
        import torch  # first: loaded after TensorFlow, its own LLVM can crash
        import torchvision  # noqa: F401

        torch.set_num_threads(runtime.usable_cores())
    with tempfile.TemporaryDirectory() as scratch:
        version = Path(scratch, "1")
        if arguments.model:
            shutil.copytree(arguments.model, version)
        elif set(_WITH_THE_MODEL) & set(arguments.only):
            subprocess.run([sys.executable, "-m", "model.bundled", version], check=True, stdout=subprocess.DEVNULL)
        inputs = {
            "ops": [device],
            "network": [version, device],
            "serving": [version, device],
            "swaps": [version, device, arguments.swaps],
            "rollout": [version, device],
            "released": [version, device],
            "small-models": [version],
            "sizes": [version, arguments.coco, arguments.chart],
            "converted": [device],
        }
        print(f"Device: {device}. Threads: {runtime.usable_cores()}.\n\n{HEADER}", flush=True)
        for name in arguments.only:
            if None not in inputs[name]:
                importlib.import_module(f"benchmarks.{name.replace('-', '_')}").run(*inputs[name])


if __name__ == "__main__":
    main()
