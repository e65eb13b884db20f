"""`python -m benchmarks.gpu_kit DIR`"""

import argparse
import itertools
import json
import lzma
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.gpu_kit import run
from model import runtime

if TYPE_CHECKING:
    from benchmarks.gpu_kit.programs import Program

# TensorFlow folds tables of indices into the programs, at eight hexadecimal digits a number.
_FILTERS = [{"id": lzma.FILTER_DELTA, "dist": 8}, {"id": lzma.FILTER_LZMA2, "preset": 0}]


def _write(program: "Program", file: Path) -> run.Spec:
    import tensorflow as tf

    inputs = [tf.constant(run.draw(spec, n)) for n, spec in enumerate(program.inputs)]
    compiled = tf.function(lambda *tensors: program.function(*tensors), jit_compile=True, autograph=False)
    concrete = compiled.get_concrete_function(*inputs)
    # Before XLA's own passes, which would put in calls that only a CPU has.
    file.write_bytes(
        lzma.compress(compiled.experimental_get_compiler_ir(*inputs)(stage="stablehlo").encode(), filters=_FILTERS)
    )
    return {
        "name": program.name,
        "file": file.name,
        "short": program.short,
        "peer": program.peer,
        "inputs": program.inputs,
        "weights": [program.variables[id(handle)] for handle in concrete.captured_inputs],
        "results": len(concrete.outputs),
        "checked": program.checked or list(range(len(concrete.outputs))),
        "tolerance": program.tolerance,
        "expected": [run.sample(np.asarray(each)).tolist() for each in program.expected or compiled(*inputs)],
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_kit", description="Write a kit that measures a GPU.")
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.parse_args().folder
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    runtime.prepare()
    from benchmarks.gpu_kit import programs

    folder.mkdir(parents=True, exist_ok=True)
    networks = programs.inference("default", (384, 512)), programs.inference("resnet50-fpn", (800, 1088))
    entries = []
    for number, program in enumerate(itertools.chain(programs.ops(), [programs.training_step()], *networks)):
        print(program.name, flush=True)
        entries.append(_write(program, folder / f"{number}.mlir.xz"))
        (folder / "programs.json").write_text(json.dumps(entries))
    shutil.copy(run.__file__, folder)
    print(f"Wrote {folder}. Run `python run.py` there, with JAX and NumPy.")


if __name__ == "__main__":
    main()
