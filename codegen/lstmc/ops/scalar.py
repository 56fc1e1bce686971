"""The arithmetic of elements, where NumPy's own differs or leaves the answer open.

Integers wrap around, and their quotients and remainders by zero are zero.
"""

from collections.abc import Callable

import numpy as np

from lstmc.graph import BOOL, Array, DType, is_floating


def single(values: Array) -> Array:
    """Floats rounded to the nearest float32, and still widened."""
    return values.astype(np.float32).astype(np.float64) if is_floating(values.dtype) else values


def stepwise(meaning: Callable[..., Array]) -> Callable[..., Array]:
    """A function with steps sees what a float32 tensor would hold: floor(0.7 * 10) is 7."""
    return lambda *operands: meaning(*map(single, operands))


def divide(left: Array, right: Array) -> Array:
    if is_floating(left.dtype):
        return np.asanyarray(left / right)
    return np.asarray((left - np.fmod(left, right)) // right)


def floor_divide(left: Array, right: Array) -> Array:
    if is_floating(left.dtype):
        return np.asarray(np.floor(single(single(left) / single(right))))
    return np.asarray(left // right)


def power(base: Array, exponent: Array) -> Array:
    if is_floating(base.dtype):
        # Unlike **, this takes no square root for 0.5, which would differ at minus infinity.
        return np.asarray(np.float_power(base, exponent))
    # A negative power is a fraction, which rounds to zero, unless the base is 1 or -1.
    whole = base ** np.where(exponent < 0, exponent & 1, exponent)
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, whole)


def prelu(values: Array, slopes: Array) -> Array:
    return np.where(values < 0, values * slopes, values)


def cast(values: Array, dtype: DType) -> Array:
    """Floating results come widened."""
    if is_floating(dtype):
        return values.astype(np.float32).astype(np.float64)
    if dtype == BOOL or not is_floating(values.dtype):
        return single(values).astype(dtype)
    limits, whole = np.iinfo(dtype), np.trunc(single(values))
    # The greatest int64 is no float, but the power of two above it is.
    beyond = whole >= float(limits.max + 1)
    inside = np.where(beyond | np.isnan(whole), 0, np.maximum(whole, limits.min))
    return np.where(beyond, limits.max, inside.astype(dtype))
