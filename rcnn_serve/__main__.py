"""The `rcnn-serve` command: a table of the modules that do the work."""

import argparse
import os
import runpy
import sys
from pathlib import Path

_HOME = Path(__file__).resolve().parents[1]
_COMMANDS = {
    "predict": ("rcnn_serve.predict", "detect objects in images, folders and videos"),
    "serve": ("app", "serve the model store over HTTP"),
    "label": ("rcnn_serve.label", "label photos on a page, while a model learns to suggest the boxes"),
    "pick": ("rcnn_serve.pick", "choose the photos most worth labelling"),
    "audit": ("training.audit", "list the labels most likely to be wrong"),
    "train": ("training.run", "train on labelled images, and publish the model"),
    "check": ("training.check", "check a dataset"),
    "evaluate": ("training.evaluate", "score a model on a dataset"),
    "export": ("model.export", "write a model as one ONNX file"),
    "convert": ("training.convert", "publish a torchvision checkpoint"),
    "store": ("model.store", "list, pin and prune versions"),
}


def main() -> None:
    parser = argparse.ArgumentParser("rcnn-serve", description="Train, run and serve a Faster R-CNN.")
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (_, summary) in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    arguments = parser.parse_args(sys.argv[1:2] or ["--help"])
    if arguments.version:
        from importlib import metadata  # it takes longer to import than all the rest

        print("rcnn-serve", metadata.version("rcnn-serve"))
        return
    if (command := arguments.command) is None:
        parser.error("name a command")

    # Our packages come before a user's app.py, model.py or training.py, here and in every child process.
    sys.path.insert(0, str(_HOME))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_HOME), os.environ.get("PYTHONPATH")]))
    os.environ["PYTHONSAFEPATH"] = "1"
    sys.argv[:2] = [f"rcnn-serve {command}"]
    runpy.run_module(_COMMANDS[command][0], run_name="__main__")


if __name__ == "__main__":
    main()
