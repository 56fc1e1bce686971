"""How the backend that saved a file lays its kernels out, and where it puts "same" padding."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from lstmc.building.transposed import kept_by_tensorflow
from lstmc.graph import Array, ModelError, refusal
from lstmc.ops.axes import Sweep
from lstmc.ops.windows import Padding, same_padding
from lstmc.readers.keras.dialect import Dialect

SamePadding: TypeAlias = Callable[[Dialect, Sequence[Sweep]], Padding]
_LIKE_TENSORFLOW = (None, "tensorflow", "jax", "numpy", "torch", "openvino")


def correlation_kernel(dialect: Dialect, kernel: Array) -> Array:
    """Theano's convolutions flip the window, plain and transposed. Its depthwise ones do not."""
    if dialect.backend == "theano":
        return np.flip(kernel, tuple(range(kernel.ndim - 2)))
    return kernel


def convolution_padding(dialect: Dialect, sweeps: Sequence[Sweep]) -> Padding:
    if dialect.backend == "theano":
        return tuple(_padded_from(sweep, sweep.span // 2) for sweep in sweeps)
    return _tensorflow_padding(dialect, sweeps)


def separable_padding(dialect: Dialect, sweeps: Sequence[Sweep]) -> Padding:
    """On Theano, an even window can give one more output than the layer declares."""
    if dialect.backend == "theano":
        return tuple((sweep.span // 2, sweep.span // 2) for sweep in sweeps)
    return _tensorflow_padding(dialect, sweeps)


def pool_padding(kind: str, dialect: Dialect, sweeps: Sequence[Sweep]) -> Padding:
    if dialect.backend != "theano":
        return _tensorflow_padding(dialect, sweeps)
    if kind == "average" and dialect.release < (2, 1, 6):
        raise _unknown_padding(dialect)  # Some of those releases count the padding in the mean.
    padding = []
    for sweep in sweeps:
        is_odd = sweep.taps > 2 and sweep.taps % 2 == 1
        padding.append(_padded_from(sweep, sweep.taps - 2 if is_odd else sweep.taps - 1))
    return tuple(padding)


def transposed_window(dialect: Dialect, sweep: Sweep, *, same: bool) -> slice:
    """What the layer keeps of one axis of the full result."""
    size = sweep.size * sweep.stride
    if not same:
        return slice(0, size + max(sweep.span - sweep.stride, 0))
    if dialect.backend in _LIKE_TENSORFLOW:
        return kept_by_tensorflow(sweep, size, same=True)
    if dialect.backend != "theano" or sweep.taps % 2 == 0:
        raise _unknown_padding(dialect)
    return slice(sweep.span // 2, sweep.span // 2 + size)


def _padded_from(sweep: Sweep, before: int) -> tuple[int, int]:
    """With as much after the input as size / stride outputs, rounded up, need."""
    last_start = (sweep.size - 1) // sweep.stride * sweep.stride
    return before, max(last_start + sweep.span - before - sweep.size, 0)


def _tensorflow_padding(dialect: Dialect, sweeps: Sequence[Sweep]) -> Padding:
    # An odd window that moves by one can only be centred.
    is_centred = all(sweep.stride == 1 and sweep.taps % 2 == 1 for sweep in sweeps)
    if dialect.backend not in _LIKE_TENSORFLOW and not is_centred:
        raise _unknown_padding(dialect)
    return tuple(same_padding([s.size], [s.taps], [s.stride], [s.dilation])[0] for s in sweeps)


def _unknown_padding(dialect: Dialect) -> ModelError:
    release = ".".join(map(str, dialect.release))
    return refusal(
        f'lstmc does not know how Keras {release} on {dialect.backend!r} pads this layer to "same"',
        "Load it in keras 2.2.4 on TensorFlow, check its accuracy there, and save it again.",
    )
