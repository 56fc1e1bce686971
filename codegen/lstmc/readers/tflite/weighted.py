"""TFLite's products, convolutions, pools, resizing and lookups."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tflite

from lstmc.building.draft import Value
from lstmc.building.idioms import matrix_product
from lstmc.building.transposed import kept_by_tensorflow, transposed_convolution
from lstmc.graph import format_shape, refusal
from lstmc.ops.axes import Sweep
from lstmc.ops.resampling import Coordinates, source_positions
from lstmc.ops.windows import same_padding
from lstmc.readers.tflite.schema import name_of
from lstmc.readers.tflite.walk import Lowering, TfliteNode, fused_activation


def _check_bias_scale(node: TfliteNode, x: int = 0, bias: int = 2) -> None:
    if node.has(bias) and node.tensor(x).is_quantized and node.result.is_quantized:
        node.check_bias_scale(bias, weights=1, input_step=node.tensor(x).scale.scale)


def _finished(node: TfliteNode, sums: Value, options: Any) -> Value:
    _check_bias_scale(node)
    return node.builder.activate(sums, fused_activation(options))


def _fully_connected(node: TfliteNode) -> Value:
    builder, options = node.builder, node.options("FullyConnected")
    x, weights, bias = node.input(0), node.input(1, rank=2), node.optional(2)
    if options.WeightsFormat():
        raise refusal("shuffled weights are not supported", "Convert with the default format.")
    if not options.KeepNumDims():
        x = builder.reshape(x, (-1, weights.shape[1]))
    if weights.array is not None and (bias is None or bias.array is not None):
        bias = bias and builder.reshape(bias, (-1,))
        sums = builder.apply("fully_connected", {"input": x, "weights": weights, "bias": bias})
    else:
        sums = matrix_product(builder, x, builder.transpose(weights, (1, 0)))
        sums = builder.binary("add", sums, bias) if bias else sums
    return _finished(node, sums, options)


def _densify(node: TfliteNode) -> Value:
    """The stored numbers, read by the scales of the result."""
    source, result = node.tensor(0), node.result
    scaled = replace(source, scales=result.scales, zero_points=result.zero_points, axis=result.axis)
    return node.walker.constant(scaled)


def _batch_matmul(node: TfliteNode) -> Value:
    builder, options = node.builder, node.options("BatchMatMul")
    left = builder.move_axis(node.input(0), -1, -2) if options.AdjX() else node.input(0)
    right = builder.move_axis(node.input(1), -1, -2) if options.AdjY() else node.input(1)
    return matrix_product(builder, left, right)


def _window(
    x: Value, window: Sequence[int], options: Any, dilations: tuple[int, int] = (1, 1)
) -> dict[str, Any]:
    strides = options.StrideH(), options.StrideW()
    mode = name_of(tflite.Padding, options.Padding())
    if min(strides) < 1 or mode not in ("SAME", "VALID"):
        raise refusal(f"the padding {mode} with strides {format_shape(strides)} has no meaning")
    padding = same_padding(x.shape[1:3], window, strides, dilations) if mode == "SAME" else None
    return {"strides": strides, "dilations": dilations, "padding": padding}


def _convolution(op: str, table: str, node: TfliteNode) -> Value:
    x, weights, options = node.input(0, rank=4), node.input(1, rank=4), node.options(table)
    dilations = options.DilationHFactor(), options.DilationWFactor()
    attributes = _window(x, weights.shape[1:3], options, dilations)
    if op == "convolution":
        attributes["groups"] = max(x.shape[3] // weights.shape[3], 1)
    ports = {"input": x, "weights": weights, "bias": node.optional(2)}
    return _finished(node, node.builder.apply(op, ports, **attributes), options)


def _transposed_convolution(node: TfliteNode) -> Value:
    x, weights = node.input(2, rank=4), node.input(1, rank=4).known("weights")
    options, shape = node.options("TransposeConv"), node.integers(0, "output_shape")
    if len(shape) != 4 or min(shape) < 1 or (shape[0], shape[3]) != (x.shape[0], len(weights)):
        expected = f"[{x.shape[0]}, height, width, {len(weights)}]"
        raise refusal(f"expected {expected}, found {format_shape(shape)}", port="output_shape")
    geometry = _window(x, weights.shape[1:3], options)
    sweeps = list(map(Sweep, x.shape[1:3], weights.shape[1:3], geometry["strides"], (1, 1)))
    same = geometry["padding"] is not None
    kept = list(map(partial(kept_by_tensorflow, same=same), sweeps, shape[1:3]))
    grouped = np.moveaxis(weights, -1, 0)[None]
    sums = transposed_convolution(node.builder, x, grouped, node.optional(3), sweeps, kept)
    _check_bias_scale(node, x=2, bias=3)
    return node.builder.activate(sums, fused_activation(options))


def _pool(kind: str, node: TfliteNode) -> Value:
    x, options = node.input(0, rank=4), node.options("Pool2D")
    window = options.FilterHeight(), options.FilterWidth()
    attributes = _window(x, window, options)
    pooled = node.builder.apply("pool", {"input": x}, kind=kind, window=window, **attributes)
    return node.builder.activate(pooled, fused_activation(options))


def _coordinates(options: Any) -> Coordinates:
    if options.AlignCorners() and options.HalfPixelCenters():
        raise refusal("align_corners and half_pixel_centers exclude each other")
    if options.AlignCorners():
        return "align_corners"
    return "half_pixel" if options.HalfPixelCenters() else "asymmetric"


def _resize_bilinear(node: TfliteNode) -> Value:
    size, coordinates = node.integers(1, "size"), _coordinates(node.options("ResizeBilinear"))
    ports = {"input": node.input(0)}
    return node.builder.apply("resize_bilinear", ports, size=tuple(size), coordinates=coordinates)


def _resize_nearest(node: TfliteNode) -> Value:
    x, coordinates = node.input(0, rank=4), _coordinates(node.options("ResizeNearestNeighbor"))
    for axis, size in zip((1, 2), node.integers(1, "size"), strict=True):
        places = source_positions(x.shape[axis], size, coordinates)
        nearest = np.floor(places if coordinates == "asymmetric" else places + 0.5).astype(np.int32)
        x = node.builder.gather(x, node.builder.constant(nearest.clip(0, x.shape[axis] - 1)), axis)
    return x


def _hashtable(node: TfliteNode) -> list[Value]:
    ports = dict(zip(("lookups", "keys", "values"), node.inputs, strict=True))
    return list(node.builder.node("hashtable_lookup", ports, ("output", "hits")).values())


LOWERINGS: dict[str, Lowering] = {
    "AVERAGE_POOL_2D": partial(_pool, "average"),
    "BATCH_MATMUL": _batch_matmul,
    "CONV_2D": partial(_convolution, "convolution", "Conv2D"),
    "DENSIFY": _densify,
    "DEPTHWISE_CONV_2D": partial(_convolution, "depthwise_convolution", "DepthwiseConv2D"),
    "EMBEDDING_LOOKUP": lambda node: node.builder.gather(node.input(1), node.input(0, rank=1), 0),
    "FULLY_CONNECTED": _fully_connected,
    "HASHTABLE_LOOKUP": _hashtable,
    "L2_POOL_2D": partial(_pool, "l2"),
    "MAX_POOL_2D": partial(_pool, "max"),
    "RESIZE_BILINEAR": _resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
    "TRANSPOSE_CONV": _transposed_convolution,
}
