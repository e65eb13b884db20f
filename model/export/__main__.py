"""`rcnn-serve export`: a version as one ONNX file, which needs nothing but ONNX Runtime."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

import onnx

from model import runtime
from model.errors import UserError, printable, run_command
from model.export import kernels
from model.files import write_atomically
from model.store import weights
from model.store.locate import locate
from model.store.manifest import ONNX_FILES, Manifest


def main() -> None:
    parser = argparse.ArgumentParser("rcnn-serve export", description="Write a model as one ONNX file.")
    add = parser.add_argument
    add("--model", metavar="STORE|VERSION_DIR", help="default: ./model-store, or else the default model")
    add("--name", help="the model's name in the store")
    add("--format", choices=["onnx"], default="onnx")
    add("--int8", action="store_true", help="the smaller, faster graph, if the version has one")
    add("--out", type=Path, required=True, metavar="FILE")
    arguments = parser.parse_args()
    runtime.prepare()
    if arguments.out.exists():
        raise UserError(f"{arguments.out} exists already. Name a new file, or remove that one.")
    folder, manifest = locate(arguments.model, arguments.name)
    graph = _graph(folder, manifest, "int8" if arguments.int8 else "float32")
    metadata = {
        "classes": manifest.classes,
        "threshold": manifest.threshold,
        "thresholds": manifest.thresholds(),
        "input": asdict(manifest.config.input),
    }
    onnx.helper.set_model_props(graph, {name: json.dumps(value) for name, value in metadata.items()})
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(arguments.out, graph.SerializeToString())
    print(printable(f"Wrote {arguments.out}: {arguments.out.stat().st_size / 1e6:.0f} MB."))
    if manifest.config.input.tiling:
        print("This model is meant for tiles, which are not part of the graph: cut large images as `input` says.")


def _graph(folder: Path, manifest: Manifest, precision: str) -> onnx.ModelProto:
    if ONNX_FILES[precision] in manifest.files:
        return onnx.load(folder / ONNX_FILES[precision])
    if precision == "int8":
        why = manifest.int8.verdict if manifest.int8 else "`rcnn-serve store optimize` makes a copy that has."
        raise UserError(f"{folder} has no int8 graph. {why}")

    from model.export import onnx_graph, saved_model
    from model.network.detector import Detector

    detector = Detector(manifest.config, len(manifest.classes))
    detector.load(weights.read(folder, manifest))
    detector.fold()
    return kernels.embed(
        onnx_graph.convert(saved_model.trace(detector), detector.variables_by_name()), detector.state()
    )


if __name__ == "__main__":
    run_command(main)
