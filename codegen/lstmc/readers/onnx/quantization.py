"""ONNX's quantized forms: QuantizeLinear and DequantizeLinear, and dynamic quantization."""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx

from lstmc.building.draft import Value
from lstmc.building.idioms import matrix_product
from lstmc.graph import FLOAT32, Array, refusal
from lstmc.ops.encodings.integers import real_weights
from lstmc.readers.onnx import recurrent, windows
from lstmc.readers.onnx.tensors import element_type
from lstmc.readers.onnx.walk import Lowering, OnnxNode

_PRODUCTS = ("MatMulInteger", "ConvInteger")
_BEFORE_A_PRODUCT = "DynamicQuantizeLinear before a product"


def mark_dynamic_products(graph: onnx.GraphProto) -> None:
    """Where only integer products read what is quantized at run time, the floats can go to them.

    The products' kernels round their rows themselves.
    """
    readers: dict[str, set[object]] = defaultdict(set)
    for node in graph.node:
        for place, name in enumerate(node.input):
            readers[name].add(node.op_type if node.op_type == "Mul" else (node.op_type, place))
    for output in graph.output:
        readers[output.name].add("output")
    allowed: list[set[object]] = [
        {(op, 0) for op in _PRODUCTS},
        {"Mul"},
        {(op, 2) for op in _PRODUCTS},
    ]
    for node in graph.node:
        uses = zip(node.output, allowed, strict=False)
        if node.op_type == "DynamicQuantizeLinear" and all(readers[n] <= ok for n, ok in uses):
            node.op_type = _BEFORE_A_PRODUCT


def _scales(node: OnnxNode) -> dict[str, Any]:
    if node.attribute("block_size", 0):
        raise refusal("scales by block are not supported", "Quantize by tensor or by axis.")
    scale, zero_point = node.input(1).known("scale"), node.optional(2)
    axis = node.attribute("axis", 1)
    return {
        "scale": tuple(scale.ravel().tolist()),
        "zero_point": tuple(zero_point.known("zero_point").ravel().tolist()) if zero_point else 0,
        "axis": axis if scale.size > 1 else None,
    }


def _dequantize(node: OnnxNode) -> Value:
    x, attributes = node.input(0), _scales(node)
    node.attribute("output_dtype", None)
    node.walker.scales[node.proto.output[0]] = np.array(attributes["scale"])
    return node.builder.apply("dequantize", {"input": x}, **attributes)


def _quantize(node: OnnxNode) -> Value:
    zero_point, code = node.optional(2), node.attribute("output_dtype", 0)
    if zero_point:
        dtype = zero_point.dtype
    else:
        dtype = element_type(code or onnx.TensorProto.UINT8, "its result")
    node.attribute("saturate", 1)
    if node.attribute("precision", 0) not in (0, onnx.TensorProto.FLOAT):
        raise refusal("expected a division in float32", "Export without the attribute 'precision'.")
    x = node.input(0)
    return node.builder.apply("quantize", {"input": x}, dtype=dtype.name, **_scales(node))


def _weights(
    node: OnnxNode, index: int, scale: int | None, zero_point: int, axes: int = 0
) -> Value:
    """`axes` are those of the weights that come after the one with the scales."""

    def along(place: int | None, default: int) -> Array:
        given = None if place is None else node.optional(place)
        array = given.known("scale") if given else np.array(default)
        return array.reshape((*array.shape, *[1] * axes))

    integers = node.input(index).known("weights")
    return node.builder.constant(real_weights(integers, along(scale, 1), along(zero_point, 0)))


def _floats(node: OnnxNode) -> Value:
    if (x := node.input(0)).dtype != FLOAT32:
        raise refusal(
            "only the integer products of dynamic quantization are supported",
            "Quantize with quantize_dynamic, or statically in the QDQ format.",
        )
    return x


def _conv_integer(node: OnnxNode) -> Any:
    operands = [_floats(node), _weights(node, 1, None, 3, node.input(1).rank - 1)]
    return node.lowered_as(windows.LOWERINGS["Conv"], operands)


def _fused_matmul(node: OnnxNode) -> Value:
    product = matrix_product(node.builder, _floats(node), _weights(node, 1, 2, 3))
    return node.builder.binary("add", product, bias) if (bias := node.optional(4)) else product


def _lstm(node: OnnxNode) -> Any:
    """Its matrices are ONNX's transposed, with a scale for each direction or each column."""

    def matrix(index: int, scale: int) -> Value:
        integers = node.input(index, rank=3).known("weights")
        scales = node.input(scale).known("scale").reshape(len(integers), 1, -1)
        zero_points = node.input(scale + 1).known("scale").reshape(len(integers), 1, -1)
        return node.builder.constant(real_weights(integers, scales, zero_points).swapaxes(1, 2))

    operands = [_floats(node), matrix(1, 8), matrix(2, 10), *map(node.optional, range(3, 8))]
    return node.lowered_as(recurrent.LOWERINGS["LSTM"], operands)


def _unquantized(node: OnnxNode) -> list[Value]:
    """The floats themselves, with a scale of one and a zero point of zero."""
    return [node.input(0), *map(node.builder.constant, np.array([1, 0], FLOAT32))]


def _matmul_integer(node: OnnxNode) -> Value:
    return matrix_product(node.builder, _floats(node), _weights(node, 1, None, 3))


LOWERINGS: dict[str, Lowering] = {
    _BEFORE_A_PRODUCT: _unquantized,
    "ConvInteger": _conv_integer,
    "DequantizeLinear": _dequantize,
    "MatMulInteger": _matmul_integer,
    "QuantizeLinear": _quantize,
    "com.microsoft.DynamicQuantizeLSTM": _lstm,
    "com.microsoft.DynamicQuantizeMatMul": _fused_matmul,
}
