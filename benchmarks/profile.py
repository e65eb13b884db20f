"""`python -m benchmarks.profile GRAPH.onnx`: where one 500x375 photo's time goes on a CPU, by kind of op."""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.network import network_input
from model import runtime
from model.store.manifest import read_manifest

_ROUNDS = 10


def profile(graph: Path) -> Counter[str]:
    """Mean milliseconds. `graph` lies in a version's folder."""
    pixels, sizes = network_input(read_manifest(graph.parent))
    options, times = onnxruntime.SessionOptions(), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        options.enable_profiling, options.profile_file_prefix = True, f"{scratch}/profile"
        options.intra_op_num_threads = runtime.usable_cores()
        session = onnxruntime.InferenceSession(graph, options)
        for _ in range(_ROUNDS):
            session.run(None, {"images": pixels, "image_sizes": np.array(sizes, np.int32)})
        for event in json.loads(Path(session.end_profiling()).read_bytes()):
            if event["name"].endswith("_kernel_time"):
                times[event["args"]["op_name"]] += event["dur"] / 1000 / _ROUNDS
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.profile")
    parser.add_argument("graph", type=Path, help="such as model-store/1/model-int8.onnx")
    runtime.prepare()
    _times = profile(parser.parse_args().graph)
    for _kind, _milliseconds in [*_times.most_common(12), ("all", _times.total())]:
        print(f"{_milliseconds:8.1f} ms  {_kind}")
