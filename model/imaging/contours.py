"""Tracing many small pictures at once. A call of contourpy or shapely costs more than one such picture does."""

from typing import Any, NamedTuple

import contourpy
import numpy as np
import shapely


class Rings(NamedTuple):
    """Contours in several pictures. A part's edge comes before those of its holes."""

    lines: np.ndarray  # [R] of shapely's rings
    is_hole: np.ndarray  # [R]
    pictures: np.ndarray  # [R]: the one that each lies in


def above(pictures: np.ndarray, xs: np.ndarray, ys: np.ndarray, level: float) -> Rings:
    """Around the values of [N, H, W] that are over the level."""
    count, height, width = pictures.shape
    stacked = np.concatenate([pictures, np.full((count, 1, width), np.nan)], 1).reshape(-1, width)  # a gap below each
    tracer = contourpy.contour_generator(
        xs, np.tile(np.append(ys, 0), count), stacked, fill_type="ChunkCombinedOffsetOffset", chunk_size=(height + 1, 0)
    )
    chunks: Any = tracer.filled(level, np.inf)
    whole: Any = contourpy.dechunk_filled(chunks, tracer.fill_type)
    (points,), (starts,), (shells,) = whole
    if points is None:
        return Rings(np.empty(0, object), np.empty(0, bool), np.empty(0, int))
    numbers, is_hole = np.arange(len(starts) - 1), np.ones(len(starts) - 1, bool)
    is_hole[shells[:-1]] = False
    owners = np.repeat(np.arange(count), [0 if each is None else len(each) - 1 for each in chunks[1]])
    return Rings(np.asarray(shapely.linearrings(points, indices=numbers.repeat(np.diff(starts)))), is_hole, owners)


def without_specks(rings: Rings, share: float) -> Rings:
    """Without the parts and holes that are smaller than that share of their picture's largest part."""
    areas, parts = shapely.area(shapely.polygons(rings.lines)), np.cumsum(~rings.is_hole) - 1
    of_part = np.bincount(parts, np.where(rings.is_hole, -areas, areas))[parts]
    largest = np.zeros(rings.pictures.max(initial=0) + 1)
    np.maximum.at(largest, rings.pictures, of_part)
    is_kept = np.minimum(areas, of_part) >= share * largest[rings.pictures]
    return Rings(*(column[is_kept] for column in rings))


def assembled(rings: Rings, count: int, otherwise: shapely.Geometry) -> np.ndarray:
    """[count]: each picture's polygons, as one geometry."""
    found = np.full(count, otherwise, object)
    if len(rings.lines):
        parts = np.asarray(shapely.polygons(rings.lines, indices=np.cumsum(~rings.is_hole) - 1))
        shapely.multipolygons(parts, indices=rings.pictures[~rings.is_hole], out=found)
    return found
