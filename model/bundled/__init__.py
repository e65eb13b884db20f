"""The default model: the layers that were trained here. Its trunk is fetched when it is built."""

from pathlib import Path

from model.store.manifest import Description

DESCRIPTION = Path(__file__).with_name("description.json")
HEADS = Path(__file__).with_name("heads.safetensors")
MASK_HEAD = Path(__file__).with_name("mask_head.safetensors")
CALIBRATION = Path(__file__).with_name("calibration.safetensors")
INT8_RECORD = Path(__file__).with_name("int8.json")
TEMPLATE = Path(__file__).with_name("template.zip")
PHOTO = Path(__file__).with_name("astronaut.jpg")  # NASA, public domain
EVERYDAY = HEADS.with_name("everyday.safetensors")  # what the verifier tells a new class from


def description() -> Description:
    return Description.model_validate_json(DESCRIPTION.read_bytes())
