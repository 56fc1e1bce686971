"""ONNX's normalisations."""

import math
from functools import partial

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Operand, Value
from lstmc.graph import FLOAT32, format_shape, refusal
from lstmc.ops.layout import broadcast_shape
from lstmc.readers.onnx.reductions import Reducer
from lstmc.readers.onnx.walk import Lowering, OnnxNode

_TINY = float(np.finfo(FLOAT32).tiny)


def _epsilon(node: OnnxNode) -> float:
    node.attribute("stash_type", 1)  # The type of the statistics, which are always float32.
    return float(node.attribute("epsilon", 1e-5))


def _per_channel(node: OnnxNode, index: int, value: Value) -> Value:
    """An input with an element for each index of the value's axis 1, shaped to broadcast."""
    given = node.input(index)
    if given.shape != value.shape[1:2]:
        raise refusal(
            f"expected input {index} to have an element for each channel of "
            f"{format_shape(value.shape)}, found {format_shape(given.shape)}"
        )
    return node.builder.reshape(given, (-1, *[1] * (value.rank - 2)))


def _affine(builder: GraphBuilder, value: Value, scale: Value, bias: Value | None) -> Value:
    scaled = builder.binary("multiply", value, scale)
    return scaled if bias is None else builder.binary("add", scaled, bias)


def _batch_norm(node: OnnxNode) -> Value:
    builder, value = node.builder, node.input(0)
    node.attribute("momentum", 0)  # It matters only in training.
    if node.attribute("training_mode", 0) or not node.attribute("spatial", 1):
        cause = "expected fixed statistics for each channel"
        raise refusal(cause, "Export the model in evaluation mode.")
    scale, bias, mean, variance = (_per_channel(node, index, value) for index in range(1, 5))
    spread = builder.apply("sqrt", {"input": builder.binary("add", variance, _epsilon(node))})
    gain = builder.binary("divide", scale, spread)
    shift = builder.binary("subtract", bias, builder.binary("multiply", mean, gain))
    return _affine(builder, value, gain, shift)


def _group_norm(node: OnnxNode, *, instance: bool) -> Value:
    builder, value = node.builder, node.input(0)
    channels = value.shape[value.axis(1)]
    groups = channels if instance else node.attribute("num_groups")
    if groups < 1 or channels % groups:
        raise refusal(f"expected groups that divide the {channels} channels, found {groups}")
    rows = builder.reshape(value, (value.shape[0], groups, -1))
    unit = builder.apply("layer_norm", {"input": rows}, epsilon=_epsilon(node))
    # Before opset 21, a group's channels share their scale and bias.
    if node.input(1).shape == (channels,):
        unit = builder.reshape(unit, value.shape)
    result = _affine(builder, unit, _per_channel(node, 1, unit), _per_channel(node, 2, unit))
    return builder.reshape(result, value.shape)


def _layer_norm(node: OnnxNode, *, center: bool) -> list[Value]:
    builder, value = node.builder, node.input(0)
    axis, epsilon = value.axis(node.attribute("axis", -1)), _epsilon(node)
    inner, scale, bias = value.shape[axis:], node.input(1), node.optional(2)
    given = {port: v for port, v in (("scale", scale), ("bias", bias)) if v is not None}
    built_in = {
        port: np.broadcast_to(v.array, inner).ravel()
        for port, v in given.items()
        if v.array is not None and broadcast_shape(v.shape, inner) == inner
    }
    fits = built_in.keys() == given.keys()
    rows = builder.reshape(value, (*value.shape[:axis], math.prod(inner)))
    ports: dict[str, Operand] = {"input": rows, **(built_in if fits else {})}
    unit = builder.apply("layer_norm", ports, epsilon=epsilon, center=center)
    unit = builder.reshape(unit, value.shape)
    result = unit if fits else _affine(builder, unit, scale, bias)
    if not (center and any(node.proto.output[1:])):
        return [result]
    reducer = Reducer(builder, tuple(range(axis, value.rank)))
    mean = reducer.plain(value, "mean")
    apart = builder.binary("subtract", value, mean)
    variance = reducer.plain(builder.binary("multiply", apart, apart), "mean")
    return [result, mean, builder.unary("rsqrt", builder.binary("add", variance, epsilon))]


def _lp_normalize(node: OnnxNode) -> Value:
    """A row of zeros stays zero."""
    builder, value = node.builder, node.input(0)
    axis, power = value.axis(node.attribute("axis", -1)), node.attribute("p", 2)
    if power == 2:
        rows = {"input": builder.move_axis(value, axis, -1)}
        unit = builder.apply("l2_normalize", rows, epsilon=math.sqrt(_TINY))
        return builder.move_axis(unit, -1, axis)
    length = Reducer(builder, (axis,)).norm(value, power)
    return builder.binary("divide", value, builder.binary("maximum", length, _TINY))


def _local_response_norm(node: OnnxNode) -> Value:
    builder, size = node.builder, node.attribute("size")
    if size % 2 == 0:
        raise refusal(f"expected an odd size, found {size}")
    result = builder.apply(
        "local_response_norm",
        {"input": builder.move_axis(node.input(0), 1, -1)},
        radius=size // 2,
        bias=node.attribute("bias", 1.0),
        alpha=node.attribute("alpha", 1e-4) / size,
        beta=node.attribute("beta", 0.75),
    )
    return builder.move_axis(result, -1, 1)


LOWERINGS: dict[str, Lowering] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": partial(_group_norm, instance=False),
    "InstanceNormalization": partial(_group_norm, instance=True),
    "LRN": _local_response_norm,
    "LayerNormalization": partial(_layer_norm, center=True),
    "LpNormalization": _lp_normalize,
    "RMSNormalization": partial(_layer_norm, center=False),
}
