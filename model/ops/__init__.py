"""Stateless functions on batched, channels-last tensors. The two pools are public; submodules are internal.

Shape letters, used throughout the project:
    B images   H, W rows and columns   C channels   A anchors   R regions of interest
    G labelled boxes   S sampled anchors or regions   K classes   D detections   P pool output size

A box is (xmin, ymin, xmax, ymax) in continuous pixels, with the origin at the image's top-left corner.
"""

from model.ops.align import roi_align
from model.ops.max_pool import roi_max_pool

__all__ = ["roi_align", "roi_max_pool"]
