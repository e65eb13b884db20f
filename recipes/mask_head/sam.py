"""`python recipes/mask_head/sam.py DATA WORK`: SAM 2.1 outlines the boxes in WORK/prompts.json. It resumes.

It needs torch, transformers, pillow and pycocotools, and nothing of this project.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pycocotools.mask
import torch
from PIL import Image
from transformers import Sam2Config, Sam2Model

REPOSITORY = "facebook/sam2.1-hiera-tiny"
SIDE = 512  # half of what it was trained at, which is as large as these photos are
_MEAN, _DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def load() -> Sam2Model:
    config = Sam2Config.from_pretrained(REPOSITORY)
    config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
    return Sam2Model.from_pretrained(REPOSITORY, config=config).eval()


def outline(sam: Sam2Model, photo: Image.Image, boxes: list[list[float]]) -> list[dict[str, Any]]:
    """For each box, COCO's RLE of the mask within it, and the IoU that SAM expects that to have."""
    square = torch.from_numpy(np.array(photo.resize((SIDE, SIDE), Image.Resampling.BILINEAR)))
    pixels = ((square / 255 - _MEAN) / _DEVIATION).permute(2, 0, 1)[None]
    prompts = torch.tensor([boxes]) * SIDE / torch.tensor(photo.size * 2)
    with torch.inference_mode():
        found = sam(pixel_values=pixels, input_boxes=prompts, multimask_output=False)
    logits = torch.nn.functional.interpolate(found.pred_masks[0], photo.size[::-1], mode="bilinear")
    results = []
    for box, inside, iou in zip(boxes, (logits[:, 0] > 0).numpy(), found.iou_scores.ravel().tolist(), strict=True):
        (left, top, right, bottom), mask = map(round, box), np.zeros(inside.shape, np.uint8, order="F")
        mask[top:bottom, left:right] = inside[top:bottom, left:right]
        rle = pycocotools.mask.encode(mask)
        results.append({"size": rle["size"], "counts": rle["counts"].decode(), "iou": iou})
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description="Have SAM 2.1 outline labelled boxes.")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    arguments = parser.parse_args()
    sam, folder = load(), arguments.work / "outlines"
    folder.mkdir(exist_ok=True)
    for prompt in json.loads((arguments.work / "prompts.json").read_bytes()):
        if not (path := folder / f"{prompt['digest']}.json").exists():
            found = outline(sam, Image.open(arguments.data / prompt["name"]).convert("RGB"), prompt["boxes"])
            path.with_suffix(".part").write_text(json.dumps(found))
            path.with_suffix(".part").rename(path)


if __name__ == "__main__":
    main()
