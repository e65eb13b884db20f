"""`rcnn-serve export`: a version as one ONNX or LiteRT file, which needs nothing of this project."""

import argparse
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import onnx
import onnx.inliner

from model import extras, runtime
from model.config import round_up
from model.errors import UserError, printable, run_command
from model.export import int8, kernels, masks
from model.inference import sizes
from model.outputs import guard
from model.store import weights
from model.store.locate import locate
from model.store.manifest import MANIFEST, MASK_FILES, ONNX_FILES, Manifest


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("rcnn-serve export", description="Write a model as one ONNX or LiteRT file.")
    add = parser.add_argument
    add("--model", metavar="STORE|VERSION_DIR", help="or `default` (default: ./model-store, or else the default model)")
    add("--name", help="the model's name in the store")
    add("--format", choices=["onnx", "litert"], help="default: litert if FILE ends in .tflite, or else onnx")
    add("--masks", action="store_true", help="in ONNX: also give a mask for each box")
    add("--int8", action="store_true", help="a smaller, faster file")
    add("--symmetric", action="store_true", help="with --int8 in ONNX: every zero point is 0, as TensorRT needs")
    add("--portrait", action="store_true", help="for LiteRT, whose input has one shape: make it tall, not wide")
    limits = f"{sizes.SMALLEST} to {sizes.LARGEST}"
    add("--image-size", type=int, metavar="N", help=f"the long side, {limits} (default: the version's)")
    add("--out", type=Path, required=True, metavar="FILE")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    arguments = parser.parse_args()
    arguments.format = arguments.format or ("litert" if arguments.out.suffix.lower() == ".tflite" else "onnx")
    if arguments.symmetric and not (arguments.int8 and arguments.format == "onnx"):
        parser.error("--symmetric goes with --int8 and --format onnx")
    if arguments.masks and arguments.format != "onnx":
        parser.error("--masks goes with --format onnx")
    if arguments.portrait and arguments.format == "onnx":
        parser.error("--portrait goes with --format litert: an ONNX file takes images of any shape")
    return arguments


def main() -> None:
    arguments = _arguments()
    runtime.prepare()
    if arguments.image_size is not None:
        sizes.checked_size(arguments.image_size)
    if arguments.format == "litert":
        extras.require("tensorflow", "--format litert")
    guard.claim(arguments.out, overwrite=arguments.overwrite)  # before the default model may have to be built
    folder, manifest = locate(arguments.model, arguments.name)
    guard.claim(arguments.out, overwrite=arguments.overwrite, inputs=[folder / n for n in (MANIFEST, *manifest.files)])
    spec = sizes.resized(manifest, arguments.image_size).config.input
    metadata = {
        "classes": manifest.classes,
        "threshold": manifest.threshold,
        "thresholds": manifest.thresholds(),
        "input": asdict(spec),
    }
    if arguments.format == "litert":
        from model.export import litert

        short, long = round_up(spec.short_side), round_up(spec.long_side)
        shape = (long, short) if arguments.portrait else (short, long)
        content = litert.convert(weights.read(folder, manifest), manifest, shape, arguments.int8, metadata)
    else:
        make = _graph_with_masks if arguments.masks else _graph
        graph = make(folder, manifest, "int8" if arguments.int8 else "float32")
        content = _portable(int8.symmetric(graph) if arguments.symmetric else graph, metadata)
    guard.write(arguments.out, content, overwrite=arguments.overwrite)
    print(printable(f"Wrote {arguments.out}: {len(content) / 1e6:.0f} MB."))
    if spec.tiling:
        print("This model is meant for tiles, which are not part of the graph: cut large images as `input` says.")


def _graph(folder: Path, manifest: Manifest, precision: str) -> onnx.ModelProto:
    """With its weights. Up to format 3, a stored graph has loops, which only ONNX Runtime runs."""
    renew = "`rcnn-serve store optimize` makes a copy"
    if ONNX_FILES[precision] in manifest.files:
        graph = onnx.load(folder / ONNX_FILES[precision], load_external_data=False)
        has_loops = any(node.op_type == "Loop" for node in graph.graph.node)
        if not (has_loops and precision == "float32" and extras.has("tensorflow")):
            if has_loops:
                print(f"This version's graph runs in ONNX Runtime only. For other runtimes, {renew}.")
            graph = masks.without_maps(graph) if manifest.has_masks else graph
            return kernels.embed(graph, weights.as_stored(folder, manifest))
    if precision == "int8":
        why = manifest.int8.verdict if manifest.int8 else f"{renew} that has."
        raise UserError(f"{folder} has no int8 graph. {why}")

    extras.require("tensorflow", f"{folder} has no ONNX graph, and making one")
    from model.export import onnx_graph, saved_model

    traced = saved_model.trace(weights.read(folder, manifest), manifest.config, len(manifest.classes))
    graph = masks.without_maps(onnx_graph.convert(traced.function, traced.variables))
    return kernels.embed(graph, saved_model.values(traced))


def _graph_with_masks(folder: Path, manifest: Manifest, precision: str) -> onnx.ModelProto:
    manifest.require_masks()
    if MASK_FILES[precision] not in manifest.files:
        why = manifest.int8.verdict if manifest.int8 else "`rcnn-serve store optimize` makes a copy that has."
        raise UserError(f"{folder} has no {precision} graph of its masks. {why}")
    return masks.joined(folder, manifest, precision)


def _portable(graph: onnx.ModelProto, metadata: Mapping[str, object]) -> bytes:
    """In standard operators only."""
    graph = onnx.inliner.inline_local_functions(graph) if graph.functions else graph
    standard = [opset for opset in graph.opset_import if not opset.domain]
    del graph.opset_import[:]
    graph.opset_import.extend(standard)
    onnx.helper.set_model_props(graph, {name: json.dumps(value) for name, value in metadata.items()})
    return bytes(graph.SerializeToString())


if __name__ == "__main__":
    run_command(main)
