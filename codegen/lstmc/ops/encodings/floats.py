"""Weights as floats of 32 or 16 bits."""

from dataclasses import dataclass

import numpy as np

from lstmc.graph import FLOAT32, Array, DType, Weights
from lstmc.ops.encodings.base import LEAST_RANGE, Encoding

# A sum in half precision is at most the sum of its weights' magnitudes, plus rounding.
_MOST_HALF_NORM = 2.0**15


@dataclass(frozen=True)
class Floats(Encoding):
    element: str

    @property
    def dtype(self) -> DType:
        if self.element == "bfloat16":
            import ml_dtypes

            dtype: DType = np.dtype(ml_dtypes.bfloat16)
            return dtype
        return np.dtype(self.element)

    def rounded(self, weights: Array) -> Array:
        with np.errstate(over="ignore"):
            return weights.astype(self.dtype).astype(FLOAT32)

    def objection(self, weights: Array) -> str | None:
        if self.element == "float32" or np.array_equal(self.rounded(weights), weights):
            return None
        return f"its values are not exact in {self.element}"


class HalfSums(Floats):
    rounds_operands = True

    def objection(self, weights: Array) -> str | None:
        if reason := super().objection(weights):
            return reason
        if np.abs(weights).reshape(len(weights), -1).sum(axis=1).max() > _MOST_HALF_NORM:
            return "a sum could overflow half precision"
        return None

    def multiply(self, rows: Array, weights: Array, *, centred: bool = True) -> Array:
        largest = np.abs(rows).max(axis=-1, keepdims=True) + LEAST_RANGE
        operands = (rows / largest).astype(np.float16).astype(np.float64)
        sums = np.zeros((*rows.shape[:-1], len(weights)), np.float16)
        for operand, column in zip(np.moveaxis(operands, -1, 0), weights.T, strict=True):
            sums = (sums + operand[..., None] * column).astype(np.float16)
        return np.asarray(sums * largest)


FLOATS_16 = {"f16": Floats("float16"), "bf16": Floats("bfloat16")}


def widened_weights(array: Array) -> Array:
    """A file's 16-bit floats as float32 weights that stay that small. Other arrays are spared."""
    for name, encoding in FLOATS_16.items():
        if array.dtype.name == encoding.element:
            return Weights.of(array.astype(FLOAT32), [name])
    return array
