"""TFLite's sparse tensors, as the dense arrays that they stand for.

Each axis in `block_map` is cut into blocks, whose insides are further axes after the tensor's own.
The file walks all these in `traversal_order`. At each level it visits either every index, or those
that it lists for each place of the level above, as compressed sparse rows do.
"""

import math
from typing import Any

import numpy as np
import tflite

from lstmc.graph import Array, ModelError, Shape, format_shape, refusal
from lstmc.limits import check_elements

_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


def densified(name: str, values: Array, shape: Shape, sparsity: Any) -> Array:
    check_elements(math.prod(shape), f"the tensor {name!r}")
    order = [sparsity.TraversalOrder(i) for i in range(sparsity.TraversalOrderLength())]
    blocked = [sparsity.BlockMap(i) for i in range(sparsity.BlockMapLength())]
    levels = [sparsity.DimMetadata(i) for i in range(sparsity.DimMetadataLength())]
    if sorted(order) != list(range(len(shape) + len(blocked))) or len(levels) != len(order):
        raise _damaged(name, shape)

    # The size of each axis that is walked, and how far a step along it moves in the dense array.
    sizes = list(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for inner, axis in enumerate(blocked, len(shape)):
        block = levels[order.index(inner)].DenseSize()
        if not 0 <= axis < len(shape) or block < 1 or sizes[axis] % block:
            raise _damaged(name, shape)
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block

    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.Format() == tflite.DimensionType.DENSE:
            places = np.add.outer(places, np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        counts = np.diff(_indices(level.ArraySegmentsType(), level.ArraySegments()))
        indices = _indices(level.ArrayIndicesType(), level.ArrayIndices())
        is_whole = counts.size == places.size and counts.sum() == indices.size
        if not is_whole or (counts < 0).any() or ((indices < 0) | (indices >= sizes[axis])).any():
            raise _damaged(name, shape)
        places = np.repeat(places, counts) + indices * strides[axis]
        if np.unique(places).size < places.size:
            raise _damaged(name, shape)
    if places.size != values.size:
        raise _damaged(name, shape)
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[places] = values
    return dense.reshape(shape)


def _indices(kind: int, table: Any) -> Array:
    vector = _INDEX_VECTORS[kind]()
    vector.Init(table.Bytes, table.Pos)
    return np.array(vector.ValuesAsNumpy() if vector.ValuesLength() else [], np.int64)


def _damaged(name: str, shape: Shape) -> ModelError:
    return refusal(
        f"the indices of the sparse tensor {name!r} do not fit its shape {format_shape(shape)}",
        "The file is damaged: convert or copy it again.",
    )
