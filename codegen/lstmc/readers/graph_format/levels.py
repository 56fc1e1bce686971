"""Format 1 holds 8-bit weights as the float32 values that they stand for, without their scales."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lstmc.graph import FLOAT32, Array, Graph, Weights, encodings_of, scales_of
from lstmc.ops.encodings.integers import LEVEL_SLACK

# The steps that may lie between a row's least and greatest weight.
_STEP_COUNTS = np.arange(255, 0, -1)
# These few weights rule out most counts, at a fraction of the cost.
_SAMPLE = 8


def with_weight_scales(graph: Graph, stored_as: Collection[str]) -> Graph:
    """Its matrices, and its bodies', with a scale for each row wherever all their rows have one."""
    nodes = tuple(
        replace(node, body=with_weight_scales(node.body, stored_as)) if node.body else node
        for node in graph.nodes
    )
    constants = {name: _with_scales(array, stored_as) for name, array in graph.constants.items()}
    return replace(graph, nodes=nodes, constants=constants)


def _with_scales(array: Array, stored_as: Collection[str]) -> Array:
    if array.dtype != FLOAT32 or array.ndim < 2 or not array.size:
        return array
    encodings = {*stored_as, *encodings_of([array])}
    if scales_of(array).any():
        return Weights.of(array, encodings, scales_of(array))
    # A product has a row for each index of the first axis, and a table has them along the last.
    for width in dict.fromkeys((array[0].size, array.shape[-1])):
        rows = np.asarray(array).reshape(-1, width)
        if (scales := _row_scales(rows)) is not None:
            return Weights.of(rows, encodings, scales[:, None]).reshape(array.shape)
    return Weights.of(array, encodings) if encodings else array


def _row_scales(rows: Array) -> Array | None:
    extents = rows.max(axis=1, initial=0).astype(np.float64) - rows.min(axis=1, initial=0)
    if not np.isfinite(extents).all():
        return None
    scales = np.zeros(len(rows))
    for index in np.flatnonzero(extents):
        shares = rows[index] / extents[index]
        likely = _STEP_COUNTS[_are_whole(np.outer(_STEP_COUNTS, shares[:_SAMPLE]))]
        count = next((count for count in likely if _are_whole(count * shares)), None)
        if count is None:
            return None
        scales[index] = extents[index] / count
    return scales


def _are_whole(levels: Array) -> Array:
    return np.asarray((np.abs(levels - np.rint(levels)) < LEVEL_SLACK).all(axis=-1))
