"""Layers of several inputs. Keras 2 masks a step that any input masks, Keras 3 one that all do."""

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from lstmc.building.draft import Value
from lstmc.building.idioms import along_axes
from lstmc.graph import format_shape, refusal
from lstmc.readers.keras.call import Call, Lowering, Tensor, flattened
from lstmc.readers.keras.core import per_feature, zeroed


def _masks(call: Call) -> list[Value | None]:
    given = flattened(call.keyword("mask"))
    if any(mask is not None for mask in given):
        return [mask and mask.value for mask in given]
    return [tensor.mask for tensor in call.tensors]


def _merged_mask(call: Call, masks: Sequence[Value | None]) -> Value | None:
    present = list(dict.fromkeys(mask for mask in masks if mask is not None))
    if not present or (call.version == 3 and None in masks):
        return None
    return reduce(partial(call.builder.binary, "and" if call.version == 2 else "or"), present)


def _operands(call: Call) -> list[Value]:
    """An input of fewer axes gains them after the batch."""
    rank = max(tensor.value.rank for tensor in call.tensors)
    return [
        call.builder.reshape(x, (x.shape[0], *(1,) * (rank - x.rank), *x.shape[1:]))
        for x in (call.as_float(tensor.value) for tensor in call.tensors)
    ]


def _combine(op: str, call: Call) -> Tensor:
    merged = reduce(partial(call.builder.binary, op), _operands(call))
    return Tensor(merged, _merged_mask(call, _masks(call)))


def _average(call: Call) -> Tensor:
    total = _combine("add", call)
    return Tensor(call.builder.binary("multiply", total.value, 1 / len(call.tensors)), total.mask)


def _where(call: Call, mask: Value | None, then: Value, otherwise: Value) -> Value:
    if mask is None:
        return then
    return call.builder.select(per_feature(call, mask), then, otherwise)


def _multiply(call: Call) -> Tensor:
    """Keras 3 leaves a masked input out of the product, and gives zero where all are masked."""
    if call.version == 2:
        return _combine("multiply", call)
    masks, one = _masks(call), call.builder.constant(np.float32(1))
    factors = (_where(call, mask, x, one) for mask, x in zip(masks, _operands(call), strict=True))
    product = reduce(partial(call.builder.binary, "multiply"), factors)
    mask = _merged_mask(call, masks)
    return Tensor(product if mask is None else zeroed(call, product, mask), mask)


def _extreme(op: str, call: Call) -> Tensor:
    """Keras 3 leaves a masked input out of a maximum or a minimum."""
    if call.version == 2:
        return _combine(op, call)
    (y, mask), *others = zip(_operands(call), _masks(call), strict=True)
    for x, own_mask in others:
        other = _where(call, own_mask, x, y)
        y = call.builder.binary(op, _where(call, mask, y, other), other)
        mask = _merged_mask(call, [mask, own_mask])
    return Tensor(y, mask)


def _concatenate(call: Call) -> Tensor:
    builder, masks = call.builder, _masks(call)
    parts = [call.as_float(tensor.value) for tensor in call.tensors]
    axis = parts[0].axis(call.option("axis", -1))
    joined = builder.concat(parts, axis)
    if axis == joined.rank - 1 or not any(masks):
        return Tensor(joined, _merged_mask(call, masks))
    whole = [
        builder.constant(np.ones(part.shape[:-1], bool)) if mask is None else mask
        for part, mask in zip(parts, masks, strict=True)
    ]
    return Tensor(joined, builder.concat(whole, axis))


def _dot(call: Call) -> Value:
    builder, axes = call.builder, flattened(call.option("axes"))
    left, right = (call.as_float(tensor.value) for tensor in call.tensors)
    left, right = builder.move_axis(left, axes[0], -1), builder.move_axis(right, axes[-1], 1)
    if left.shape[-1] != right.shape[1]:
        shapes = " and ".join(format_shape(tensor.value.shape) for tensor in call.tensors)
        raise refusal(f"the axes {axes} of {shapes} differ in size")

    def unit(rows: Value) -> Value:
        epsilon = 1e-6 if call.version == 2 else 1e-7
        if call.dialect.backend == "theano":
            epsilon = math.sqrt(1e-7)  # It holds the sum of squares above 1e-7.
        return builder.apply("l2_normalize", {"input": rows}, epsilon=epsilon)

    if call.option("normalize", False):
        left, right = unit(left), along_axes(builder, right, [1], unit)
    batch, depth = right.shape[:2]
    ports = {
        "left": builder.reshape(left, (batch, -1, depth)),
        "right": builder.reshape(right, (batch, depth, -1)),
    }
    shape = (*left.shape[1:-1], *right.shape[2:]) or (1,)
    return builder.reshape(builder.apply("matmul", ports), (batch, *shape))


LOWERINGS: dict[str, Lowering] = {
    "Add": partial(_combine, "add"),
    "Average": _average,
    "Concatenate": _concatenate,
    "Dot": _dot,
    "Maximum": partial(_extreme, "maximum"),
    "Minimum": partial(_extreme, "minimum"),
    "Multiply": _multiply,
    "Subtract": partial(_combine, "subtract"),
}
