"""Convolutions and pooling, over one axis or two."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lstmc.building.draft import Operand, Value
from lstmc.building.transposed import transposed_convolution
from lstmc.graph import Array, Shape, refusal
from lstmc.ops.axes import Sweep
from lstmc.readers.keras import backends
from lstmc.readers.keras.activations import Function, activated
from lstmc.readers.keras.call import Call, Lowering, flattened
from lstmc.readers.keras.core import per_feature, zeroed


def is_channels_first(call: Call) -> bool:
    choices = ("channels_last", "channels_first", None)
    return bool(call.choice("data_format", choices) == "channels_first")


def per_axis(call: Call, option: str, rank: int, default: Shape | int = 1) -> Shape:
    """An option that has a number for each axis, or one for all."""
    given = tuple(flattened(call.option(option, None) or default))
    if not all(type(size) is int and size > 0 for size in given) or len(given) not in (1, rank):
        raise refusal(f"expected {rank} sizes above 0 for {option!r}, found {list(given)}")
    return given * (rank // len(given))


def _channels_last(lowering: Callable[[Call, Value], Value], rank: int, call: Call) -> Value:
    builder, x = call.builder, call.floats(rank + 2)
    if not is_channels_first(call):
        return lowering(call, x)
    y = lowering(call, builder.move_axis(x, 1, -1))
    return builder.move_axis(y, -1, 1)


def _geometry(
    call: Call, x: Value, window: Shape, strides: Shape, same: backends.SamePadding
) -> dict[str, Any]:
    dilations = per_axis(call, "dilation_rate", len(window))
    sweeps = list(map(Sweep, x.shape[1:-1], window, strides, dilations))
    mode = call.choice("padding", _PADDINGS)
    padding = ((0, 0),) * len(window)
    if mode == "same":
        padding = same(call.dialect, sweeps)
    elif mode == "causal":
        padding = tuple(((taps - 1) * gap, 0) for taps, gap in zip(window, dilations, strict=True))
    return {"strides": strides, "dilations": dilations, "padding": padding}


def _convolve(
    call: Call, op: str, x: Value, weights: Array, bias: Array | None, **attributes: Any
) -> Value:
    def compute(activation: Function) -> Value:
        ports: dict[str, Operand] = {"input": x, "weights": weights, "bias": bias}
        return call.builder.apply(op, ports, activation=activation, **attributes)

    return _activated(call, compute)


def _activated(call: Call, compute: Callable[[Function], Value]) -> Value:
    if is_channels_first(call) and "softmax" in str(call.option("activation", None)):
        cause = "softmax after channels_first is not supported"
        raise refusal(cause, "Make it a layer of its own.")
    return activated(call, compute)


def _kernel_geometry(
    call: Call, x: Value, same: backends.SamePadding = backends.convolution_padding
) -> tuple[Shape, dict[str, Any]]:
    window = per_axis(call, "kernel_size", x.rank - 2)
    return window, _geometry(call, x, window, per_axis(call, "strides", x.rank - 2), same)


def _convolution(call: Call, x: Value) -> Value:
    window, geometry = _kernel_geometry(call, x)
    filters, groups = call.option("filters"), call.option("groups", 1)
    kernel, bias = call.weights((*window, x.shape[-1] // groups, filters), call.bias_shape(filters))
    weights = np.moveaxis(backends.correlation_kernel(call.dialect, kernel), -1, 0)
    return _convolve(call, "convolution", x, weights, bias, groups=groups, **geometry)


def _transposed(call: Call, x: Value) -> Value:
    window = per_axis(call, "kernel_size", x.rank - 2)
    strides = per_axis(call, "strides", x.rank - 2)
    dilations = per_axis(call, "dilation_rate", x.rank - 2)
    builder, filters = call.builder, call.option("filters")
    kernel, bias = call.weights((*window, filters, x.shape[-1]), call.bias_shape(filters))
    call.choice("groups", (1,))
    same = call.choice("padding", ("valid", "same")) == "same"
    sweeps = list(map(Sweep, x.shape[1:-1], window, strides, dilations))
    kept = [backends.transposed_window(call.dialect, sweep, same=same) for sweep in sweeps]
    weights = np.moveaxis(backends.correlation_kernel(call.dialect, kernel), (-1, -2), (0, 1))[None]
    offsets = None if bias is None else builder.constant(bias)
    sums = transposed_convolution(builder, x, weights, offsets, sweeps, kept)
    return _activated(call, partial(builder.activate, sums))


def _depthwise_shape(call: Call, x: Value, window: Shape) -> Shape:
    call.choice("groups", (1,))
    return (*window, x.shape[-1], call.option("depth_multiplier", 1))


def _depthwise(call: Call, x: Value) -> Value:
    window, geometry = _kernel_geometry(call, x)
    shape = _depthwise_shape(call, x, window)
    kernel, bias = call.weights(shape, call.bias_shape(shape[-2] * shape[-1]))
    weights = kernel.reshape(1, *window, -1)
    return _convolve(call, "depthwise_convolution", x, weights, bias, **geometry)


def _separable(call: Call, x: Value) -> Value:
    window, geometry = _kernel_geometry(call, x, backends.separable_padding)
    shape, filters = _depthwise_shape(call, x, window), call.option("filters")
    mixing = (*(1,) * len(window), shape[-2] * shape[-1], filters)
    depthwise, pointwise, bias = call.weights(shape, mixing, call.bias_shape(filters))
    ports = {"input": x, "weights": depthwise.reshape(1, *window, -1)}
    x = call.builder.apply("depthwise_convolution", ports, **geometry)
    return _convolve(call, "convolution", x, np.moveaxis(pointwise, -1, 0), bias)


def _pool(kind: str, call: Call, x: Value) -> Value:
    window = per_axis(call, "pool_size", x.rank - 2, 2)
    strides = per_axis(call, "strides", x.rank - 2, window)
    geometry = _geometry(call, x, window, strides, partial(backends.pool_padding, kind))
    return call.builder.apply("pool", {"input": x}, kind=kind, window=window, **geometry)


def _global_pool(kind: str, rank: int, call: Call) -> Value:
    builder, x = call.builder, call.floats(rank + 2)
    first = 2 if is_channels_first(call) else 1
    keep_dims = bool(call.option("keepdims", False))

    def reduce(kind: str, value: Value) -> Value:
        axes = tuple(range(first, first + rank))
        return builder.apply("reduce", {"input": value}, kind=kind, axes=axes, keep_dims=keep_dims)

    # Of these layers, only the mean of one axis heeds a mask.
    if (kind, rank) != ("mean", 1) or (mask := call.mask) is None:
        return reduce(kind, x)
    if is_channels_first(call):
        raise refusal("a mask with channels_first is not supported", "Use channels_last.")
    counts = reduce("sum", call.as_float(per_feature(call, mask)))
    return builder.binary("divide", reduce("sum", zeroed(call, x, mask)), counts)


_PADDINGS = ("valid", "same", "causal")
_WINDOWED: dict[str, Callable[[Call, Value], Value]] = {
    "AveragePooling": partial(_pool, "average"),
    "Conv": _convolution,
    "DepthwiseConv": _depthwise,
    "MaxPooling": partial(_pool, "max"),
    "SeparableConv": _separable,
}

LOWERINGS: dict[str, Lowering] = {
    **{
        f"{name}{rank}D": partial(_channels_last, lowering, rank)
        for name, lowering in _WINDOWED.items()
        for rank in (1, 2)
    },
    **{f"Conv{rank}DTranspose": partial(_channels_last, _transposed, rank) for rank in (1, 2)},
    **{
        f"Global{name}Pooling{rank}D": partial(_global_pool, kind, rank)
        for name, kind in (("Average", "mean"), ("Max", "max"))
        for rank in (1, 2)
    },
}
