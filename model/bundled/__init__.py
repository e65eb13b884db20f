"""The default model: the layers that were trained here. Its trunk is fetched when it is built."""

from pathlib import Path

DESCRIPTION = Path(__file__).with_name("description.json")
HEADS = Path(__file__).with_name("heads.safetensors")
PHOTO = Path(__file__).with_name("astronaut.jpg")  # NASA, public domain
