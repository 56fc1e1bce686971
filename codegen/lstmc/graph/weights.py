"""Constants that keep what their file says of them: the encoding, and the scale of each element."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from lstmc.graph.tensor import FLOAT32, Array

# NumPy's other ways to move elements, such as split and moveaxis, call the methods of `Weights`.
_MOVES = (np.broadcast_to, np.diag, np.pad, np.repeat, np.roll, np.take, np.tile)
_JOINS = (np.concatenate, np.hstack, np.stack, np.vstack)


class Weights(np.ndarray[Any, Any]):
    """An array of real values, each of which is a whole number of steps of its scale.

    That number is its level: the file's integer less the zero point. A scale of zero means that
    the element has none, as in a float16 file. `encodings` names the types below float32 in which
    the file holds the values; joining tensors can make it several.

    Readers and passes treat weights like any array. Moving elements moves their scales too, and
    multiplying, dividing or negating them keeps them in step. All else forgets both.
    """

    encodings: frozenset[str] = frozenset()
    scales: Array | float = 0.0

    @staticmethod
    def of(values: Array, encodings: Iterable[str] = (), scales: Array | float = 0.0) -> Array:
        """`scales` broadcast against the values. A single number stays as it is."""
        if not values.ndim:
            return values
        weights = np.asarray(values).view(Weights)
        weights.encodings = frozenset(encodings)
        with np.errstate(over="ignore"):
            weights.scales = np.broadcast_to(np.asarray(scales, FLOAT32), values.shape)
        return weights

    def __getitem__(self, key: Any) -> Any:
        return _moved(lambda array: array[key], self)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return _moved(lambda array: array.reshape(*shape, **options), self)

    def ravel(self, order: Any = "C") -> Any:
        return self.reshape(-1, order=order)

    def transpose(self, *axes: Any) -> Any:
        return _moved(lambda array: array.transpose(*axes), self)

    def swapaxes(self, one: Any, other: Any) -> Any:
        return _moved(lambda array: array.swapaxes(one, other), self)

    @property
    def T(self) -> Any:  # noqa: N802
        return self.transpose()

    def astype(self, dtype: Any, *more: Any, **options: Any) -> Any:
        values = np.asarray(self).astype(dtype, *more, **options)
        if values.dtype not in (np.float32, np.float64):
            return values
        return Weights.of(values, self.encodings, self.scales)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function in _MOVES:
            return _moved(lambda array: function(array, *operands[1:], **options), operands[0])
        if function in _JOINS:
            return _moved(lambda *parts: function(parts, *operands[1:], **options), *operands[0])
        if function is np.where and len(operands) == 3:
            return _moved(partial(np.where, _plain(operands[0])), *operands[1:])
        return super().__array_function__(function, types, operands, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        values = getattr(ufunc, method)(*map(_plain, operands), **options)
        if ufunc is np.negative:
            return Weights.of(values, self.encodings, self.scales)
        is_scaled = ufunc is np.multiply or (ufunc is np.divide and operands[0] is self)
        if method != "__call__" or not is_scaled:
            return values
        factor = operands[1] if operands[0] is self else operands[0]
        with np.errstate(all="ignore"):
            return Weights.of(values, self.encodings, ufunc(self.scales, _plain(factor)))


def encodings_of(arrays: Iterable[Array]) -> frozenset[str]:
    weights = (array for array in arrays if isinstance(array, Weights))
    return frozenset(name for array in weights for name in array.encodings)


def scales_of(array: Array) -> Array:
    """The scale of each element, and zero where it has none."""
    scales = array.scales if isinstance(array, Weights) else np.float32(0)
    return np.broadcast_to(scales, np.shape(array))


def _plain(operand: Any) -> Any:
    return np.asarray(operand) if isinstance(operand, Weights) else operand


def _moved(move: Callable[..., Array], *arrays: Array) -> Array:
    values = move(*map(_plain, arrays))
    return Weights.of(values, encodings_of(arrays), move(*map(scales_of, arrays)))
