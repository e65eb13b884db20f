"""torchvision's fasterrcnn_resnet50_fpn behind LitServe, with that server's defaults."""

import argparse
import io
from typing import Any

import litserve
import torch
import torchvision
from fastapi import Request
from PIL import Image

from benchmarks.peers import predict
from model import runtime


def build() -> Any:
    return torchvision.models.detection.fasterrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, num_classes=21
    ).eval()


class Peer(litserve.LitAPI):
    checkpoint: str

    def setup(self, device: str) -> None:
        runtime.prepare()  # the same allocator settings
        torch.set_num_threads(runtime.usable_cores())
        self.model = build().to(device)
        self.model.load_state_dict(torch.load(self.checkpoint, weights_only=True))

    def decode_request(self, request: Request) -> Image.Image:
        return Image.open(io.BytesIO(bytes.fromhex(request["image"]))).convert("RGB")

    def predict(self, photo: Image.Image) -> Any:
        return [column.tolist() for column in predict(self.model, photo)[:3]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag in ("--port", "--checkpoint", "--accelerator"):
        parser.add_argument(flag, required=True)
    arguments = parser.parse_args()
    api = Peer(api_path="/detect")
    api.checkpoint = arguments.checkpoint
    server = litserve.LitServer(api, accelerator=arguments.accelerator, devices=1, timeout=False)
    server.run(host="127.0.0.1", port=arguments.port, log_level="error", generate_client_file=False)
