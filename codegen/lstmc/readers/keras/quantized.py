"""The weights that `model.quantize` leaves, as the real numbers that they stand for.

A layer stores the integers of a kernel, then its bias if it has one, then the kernel's scales.
In blocks, int4 adds their zero points, and the number of each row's block.
"""

from collections.abc import Sequence

import numpy as np

from lstmc.graph import Array, Shape, format_shape, refusal
from lstmc.ops.encodings.integers import real_weights
from lstmc.readers.keras.structure import Layer

_REMEDY = 'Save the model in float32, or after model.quantize("int8").'
_BLOCK_ARRAYS = 3


def is_quantized(layer: Layer) -> bool:
    if layer.kind not in ("Dense", "Embedding", "MultiHeadAttention") or not layer.weights:
        return False
    return bool(layer.weights[0].dtype == np.int8) and _mode(layer) in ("", "int8", "int4")


def _mode(layer: Layer) -> str:
    """Empty for attention, whose configuration says nothing of the layers within it."""
    policy = layer.options.get("dtype")
    if isinstance(policy, dict):
        policy = policy["config"].get("mode") or policy["config"].get("name")
    if str(policy).startswith(("float16", "float32", "float64", "bfloat16", "mixed_")):
        return ""
    # As in "int4/128", and in the "int8_from_float32" of early releases.
    return str(policy).replace("/", "_").partition("_")[0]


def real_arrays(layer: Layer, shapes: Sequence[Shape | None]) -> list[Array]:
    """The arrays that the layer had before. `shapes` has each kernel's, then its bias's or None."""
    kernels = [shape for shape in shapes[::2] if shape is not None]
    biases = 1 if any(shapes[1::2]) else 0
    count, arrays = len(layer.weights) // len(kernels), []
    for number, shape in enumerate(kernels):
        integers, *others = layer.weights[number * count : (number + 1) * count]
        scaling = others[biases:]
        if _mode(layer) == "int4":
            integers = _unpacked(integers, shape)
        if integers.shape != shape or len(scaling) not in (1, _BLOCK_ARRAYS):
            cause = f"expected quantized weights of shape {format_shape(shape)} and their scales"
            raise refusal(cause, _REMEDY)
        if layer.kind == "Embedding":
            kernel = _real(integers.T, [array.T for array in scaling]).T
        else:
            kernel = _real(integers, scaling)
        arrays += [kernel, *others[:biases]]
    return arrays


def _unpacked(packed: Array, shape: Shape) -> Array:
    """A byte has two neighbours, the first in its low half. Releases differ in the axis."""
    axis = 1 if len(packed) == shape[0] else 0
    halves = np.stack([(packed << 4) >> 4, packed >> 4], axis + 1)
    doubled = halves.reshape((len(packed), -1) if axis else (-1, packed.shape[1]))
    return doubled[: shape[0], : shape[1]]


def _real(integers: Array, scaling: Sequence[Array]) -> Array:
    """A column's one scale divides its integers, but a block's multiplies them."""
    if len(scaling) == _BLOCK_ARRAYS:
        scales, zero_points, blocks = scaling
        rows = blocks.astype(np.int64)
        return np.asarray((integers.astype(np.float32) - zero_points[rows]) * scales[rows])
    # Attention's scales have the shape of the layer's output, with a batch and steps of 1.
    divisors = scaling[0].reshape(scaling[0].shape[1 - integers.ndim :])
    return real_weights(integers, 1 / divisors.astype(np.float64), np.zeros(()))
