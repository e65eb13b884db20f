"""`make bench`: this project beside its peers, as a Markdown table of medians with their range."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import HEADER
from model import runtime

_PARTS = ("ops", "network", "serving", "swaps", "converted", "race")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measure speed beside the peers.")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--swaps", type=int, default=30, metavar="N")
    parser.add_argument("--bccd", type=Path, metavar="DIR", help="the dataset for `race`, which is left out without it")
    arguments = parser.parse_args()
    device = arguments.device
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    runtime.prepare()

    # PyTorch first: loaded after TensorFlow, its own LLVM can crash.
    from benchmarks import converted, race  # noqa: I001
    from benchmarks import network, ops, serving, swaps
    import torch

    torch.set_num_threads(runtime.usable_cores())
    with tempfile.TemporaryDirectory() as scratch:
        version = Path(scratch, "1")
        if {"network", "serving", "swaps"} & set(arguments.only):
            subprocess.run([sys.executable, "-m", "model.bundled", version], check=True, stdout=subprocess.DEVNULL)
        parts = {
            "ops": lambda: ops.run(device),
            "network": lambda: network.run(version, device),
            "serving": lambda: serving.run(version, device),
            "swaps": lambda: swaps.run(version, device, arguments.swaps),
            "converted": lambda: converted.run(device),
            "race": lambda: race.run(arguments.bccd, device) if arguments.bccd else None,
        }
        print(f"Device: {device}. Threads: {runtime.usable_cores()}.\n\n{HEADER}", flush=True)
        for name in arguments.only:
            parts[name]()


if __name__ == "__main__":
    main()
