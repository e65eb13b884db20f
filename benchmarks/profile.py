"""`python -m benchmarks.profile VERSION_DIR`: where one 500x375 photo's time goes on a CPU, by kind of op."""

import argparse
import re
from collections import Counter
from pathlib import Path

from model import runtime
from model.inference.saved_model import CPU_SIGNATURE, DEFAULT_SIGNATURE
from model.store.manifest import read_manifest

_ROUNDS = 3


def profile(version: Path) -> Counter[str]:
    """Mean milliseconds. Ops run one at a time, so that their times add up."""
    import tensorflow as tf

    from benchmarks.network import network_input

    v1, times = tf.compat.v1, Counter[str]()
    pixels, sizes = network_input(read_manifest(version))
    settings = v1.ConfigProto(inter_op_parallelism_threads=1, device_count={"GPU": 0})
    with v1.Session(graph=tf.Graph(), config=settings) as session:
        signatures = v1.saved_model.load(session, ["serve"], str(version)).signature_def
        signature = signatures[CPU_SIGNATURE if CPU_SIGNATURE in signatures else DEFAULT_SIGNATURE]
        feed = {signature.inputs["images"].name: pixels, signature.inputs["image_sizes"].name: sizes}
        wanted = [output.name for output in signature.outputs.values()]
        session.run(wanted, feed)
        for _ in range(_ROUNDS):
            trace = v1.RunMetadata()
            session.run(wanted, feed, v1.RunOptions(trace_level=v1.RunOptions.SOFTWARE_TRACE), trace)
            for node in (node for device in trace.step_stats.dev_stats for node in device.node_stats):
                kind = re.search(r"= (\w+)\(", node.timeline_label)
                times[kind[1] if kind else "other"] += node.all_end_rel_micros / 1000 / _ROUNDS
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.profile")
    parser.add_argument("version", type=Path)
    runtime.prepare()
    _times = profile(parser.parse_args().version)
    for _kind, _milliseconds in [*_times.most_common(12), ("all", _times.total())]:
        print(f"{_milliseconds:8.1f} ms  {_kind}")
