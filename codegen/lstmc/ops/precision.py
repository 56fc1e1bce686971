"""Products whose weights are narrower than float32, while the tensors around them stay float.

A graph holds such weights as the float32 values that they stand for, so that every pass treats
them like any others. A layer's `precision` says how they are stored and multiplied:

    f32         as they are
    f16, bf16   stored in 16 bits; float32 arithmetic
    half        stored as f16; each row of operands is scaled to 1, and summed in half precision
    int8        stored in 8 bits with a scale per output; each row of operands is rounded to 8 bits
    uint8       the same, with a zero point per output too; only files bring such weights
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lstmc.graph import FLOAT32, Array, DType, Fault, TensorType
from lstmc.ops.base import Attributes, Cost, Layer, Operation, Port, Values

Precision: TypeAlias = Literal["f32", "f16", "bf16", "half", "int8", "uint8"]
BYTE_PRECISIONS = ("int8", "uint8")

# The largest integer, on both sides: without -128, two products fit 16 bits.
LEVELS = 127
_MOST_INT8_DEPTH = (2**31 - 1) // (LEVELS * (LEVELS + 1))
# A sum in half precision is at most the sum of its weights' magnitudes, plus rounding.
_MOST_HALF_NORM = 2.0**15
_LEAST_REACH = 2.0**-80
# float32 rounding, a few times over, at the largest level.
_GRID_SLACK = 1e-4


def rounds_operands(precision: Precision) -> bool:
    return precision == "half" or precision in BYTE_PRECISIONS


def float_type(precision: Precision) -> DType:
    if precision == "bf16":
        import ml_dtypes

        dtype: DType = np.dtype(ml_dtypes.bfloat16)
        return dtype
    return FLOAT32 if precision == "f32" else np.dtype(np.float16)


def _rows(weights: Array) -> Array:
    return weights.reshape(len(weights), -1)


def rounded(weights: Array, precision: Precision) -> Array:
    """The nearest weights that this precision holds. The first axis counts outputs."""
    if precision not in BYTE_PRECISIONS:
        with np.errstate(over="ignore"):
            return weights.astype(float_type(precision)).astype(FLOAT32)
    if byte_grid(weights, precision):
        return weights
    rows = _rows(weights).astype(np.float64)
    scales = np.maximum(np.abs(rows).max(axis=1, keepdims=True), _LEAST_REACH) / LEVELS
    return np.asarray(np.rint(rows / scales) * scales, FLOAT32).reshape(weights.shape)


class ByteGrid(NamedTuple):
    """Each row of weights is its scale times the sum of its int8 levels and its offset."""

    levels: Array
    scales: Array
    offsets: Array


def byte_grid(weights: Array, precision: Precision = "int8") -> ByteGrid | None:
    """The bytes that give these weights, if there are such. In int8 the offsets are zero."""
    rows, symmetric = _rows(weights), precision == "int8"
    low, high = (bound(rows, axis=1, initial=0).astype(np.float64) for bound in (np.min, np.max))
    extents = np.maximum(high, -low) if symmetric else high - low
    if (scales := _steps(rows, extents, LEVELS if symmetric else 2 * LEVELS + 1)) is None:
        return None
    divisors = np.where(scales, scales, 1)
    offsets = np.zeros(len(rows)) if symmetric else np.rint(low / divisors) + LEVELS + 1
    levels = np.rint(rows / divisors[:, None]) - offsets[:, None]
    return ByteGrid(levels.astype(np.int8), scales, offsets)


def _steps(rows: Array, extents: Array, most: int) -> Array | None:
    """For each row, a step of which all its weights are whole multiples.

    Its extent is some whole number of steps: `most` if the row has its own scale, and fewer if it
    shares one with the rest of its tensor.
    """
    steps, unsolved = np.zeros(len(rows)), np.flatnonzero(extents)

    def on_grid(chosen: Array, count: int, width: int | None) -> Array:
        levels = rows[chosen, :width] * (count / extents[chosen, None])
        return np.asarray(chosen[(np.abs(levels - np.rint(levels)) < _GRID_SLACK).all(axis=1)])

    for count in range(most, 0, -1):
        # A few weights rule most rows out, at a fraction of the cost.
        solved = on_grid(on_grid(unsolved, count, 8), count, None)
        steps[solved] = extents[solved] / count
        if not (unsolved := np.setdiff1d(unsolved, solved, assume_unique=True)).size:
            return steps
    return None


def byte_precision(integers: Array, zero_points: Array) -> Precision:
    """The precision that holds a file's 8-bit weights."""
    is_symmetric = np.abs(integers.astype(np.int16) - zero_points).max(initial=0) <= LEVELS
    return "int8" if is_symmetric else "uint8"


def misfit(weights: Array, precision: Precision) -> str | None:
    """Why these weights cannot be multiplied at this precision as they are; None if they can."""
    if precision == "f32":
        return None
    if precision in BYTE_PRECISIONS:
        if weights[0].size > _MOST_INT8_DEPTH:
            return f"a sum of {weights[0].size} products could overflow 32 bits"
        on_grid = byte_grid(weights, precision)
        return None if on_grid else "its rows are not whole multiples of a scale"
    if not np.array_equal(rounded(weights, precision), weights):
        return f"its values are not exact in {float_type(precision).name}"
    if precision == "half" and np.abs(_rows(weights)).sum(axis=1).max() > _MOST_HALF_NORM:
        return "a sum could overflow half precision"
    return None


def check_precision(
    layer: Layer[Any], ports: Iterable[str], precision: Precision
) -> Iterator[Fault]:
    for port in ports:
        weights = layer.constants.get(layer.tensor(port)) if layer.has(port) else None
        usable = weights is not None and weights.dtype == FLOAT32 and weights.ndim > 1
        if usable and (reason := misfit(layer.constant(port), precision)):
            remedy = "Remove the attribute, and let --precision round the weights."
            yield Fault(f"the precision {precision!r} does not suit it: {reason}", remedy, port)


def multiply(rows: Array, weights: Array, precision: Precision, *, centred: bool = True) -> Array:
    """rows x weights^T. Integers span each row's own range or, unless `centred`, its mirror too."""
    if not rounds_operands(precision):
        return np.asarray(rows @ weights.T)
    high = np.maximum(rows.max(axis=-1, keepdims=True), 0)
    low = np.minimum(rows.min(axis=-1, keepdims=True), 0)
    centre = (high + low) / 2 if centred and precision in BYTE_PRECISIONS else 0
    reach = np.maximum(high - centre, centre - low) + _LEAST_REACH
    unit = (rows - centre) / reach
    if precision in BYTE_PRECISIONS:
        return np.asarray((np.rint(unit * LEVELS) / LEVELS * reach + centre) @ weights.T)
    sums = np.zeros((*rows.shape[:-1], len(weights)), np.float16)
    operands = np.moveaxis(unit.astype(np.float16).astype(np.float64), -1, 0)
    for operand, column in zip(operands, weights.T, strict=True):
        sums = (sums + operand[..., None] * column).astype(np.float16)
    return np.asarray(sums * reach)


class WidenAttributes(Attributes):
    precision: Literal["f16", "bf16"]


class Widen(Operation[WidenAttributes]):
    """Reads 16-bit integers as the bits of finite float16 or bfloat16 values."""

    name = "widen"
    attributes = WidenAttributes
    inputs = {"input": Port(dtypes=(np.dtype(np.int16),))}

    def infer(self, layer: Layer[WidenAttributes]) -> Mapping[str, TensorType]:
        return {"output": TensorType(layer.shape("input"))}

    def evaluate(self, layer: Layer[WidenAttributes], values: Values) -> Mapping[str, Array]:
        narrow = np.array(values["input"]).view(float_type(layer.attributes.precision))
        return {"output": narrow.astype(np.float64)}

    def cost(self, layer: Layer[WidenAttributes]) -> Cost:
        return Cost(other_flops=layer.type("output").size)


OPERATIONS = (Widen(),)
