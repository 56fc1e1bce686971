"""ONNX Runtime's QOperator form, read as the float operation between its scales.

That gives the graph of the same model in QuantizeLinear and DequantizeLinear pairs. Each integer
operand is followed by its scale and its zero point.
"""

from functools import partial

import numpy as np

from lstmc.building.draft import Value
from lstmc.building.idioms import matrix_product
from lstmc.graph import DType
from lstmc.readers.onnx import elementwise, products, reductions, softmax, windows
from lstmc.readers.onnx.quantization import scale_attributes
from lstmc.readers.onnx.walk import Lowering, OnnxNode


def _real(node: OnnxNode, index: int, axis: int | None = None) -> Value:
    """Only weights have an `axis`, along which they may have many scales."""
    attributes = scale_attributes(node, index + 1, axis)
    return node.builder.apply("dequantize", {"input": node.input(index)}, **attributes)


def _rounded(node: OnnxNode, real: Value, scale: int, default: DType) -> Value:
    """The result's integers, which have the type of their zero point if there is one."""
    zero_point = node.optional(scale + 1)
    dtype = zero_point.dtype if zero_point else default
    attributes = scale_attributes(node, scale, None)
    return node.builder.apply("quantize", {"input": real}, dtype=dtype.name, **attributes)


def _bias(node: OnnxNode, index: int) -> Value | None:
    """Its integers have the scale of the sums: the input's times the weights'."""
    if (bias := node.optional(index)) is None:
        return None
    scales = node.input(1).known("scale").ravel() * node.input(4).known("scale").ravel()
    attributes = {"scale": tuple(scales.tolist()), "axis": -1 if scales.size > 1 else None}
    return node.builder.apply("dequantize", {"input": bias}, **attributes)


def _in_its_layout(node: OnnxNode, lowering: Lowering, x: Value, *others: Value | None) -> Value:
    """ONNX Runtime's own forms may have the channels last."""
    builder, is_last = node.builder, node.attribute("channels_last", 0)
    if is_last:
        x = builder.move_axis(x, -1, 1)
    result: Value = node.lowered_as(lowering, [x, *others])
    return builder.move_axis(result, 1, -1) if is_last else result


def _convolution(node: OnnxNode) -> Value:
    operands = _real(node, 0), _real(node, 3, axis=0), _bias(node, 8)
    sums = _in_its_layout(node, windows.LOWERINGS["Conv"], *operands)
    return _rounded(node, sums, 6, node.input(0).dtype)


def _matmul(node: OnnxNode) -> Value:
    sums = matrix_product(node.builder, _real(node, 0), _real(node, 3, axis=-1))
    return _rounded(node, sums, 6, node.input(0).dtype)


def _gemm(node: OnnxNode) -> Value:
    """The bias joins the integer sums, so `alpha` scales it too. The result may be float."""
    transposed = {name: node.attribute(name, 0) for name in ("transA", "transB")}
    weights = _real(node, 3, axis=0 if transposed["transB"] else 1)
    operands, alpha = [_real(node, 0), weights, _bias(node, 6)], node.attribute("alpha", 1.0)
    gemm = products.LOWERINGS["Gemm"]
    sums = node.lowered_with(gemm, operands, alpha=alpha, beta=alpha, **transposed)
    return _rounded(node, sums, 7, node.input(0).dtype) if node.optional(7) else sums


def _binary(op: str, node: OnnxNode) -> Value:
    result = node.builder.binary(op, _real(node, 0), _real(node, 3))
    return _rounded(node, result, 6, node.input(0).dtype)


def _activation(lowering: Lowering, node: OnnxNode) -> Value:
    return _rounded(node, node.lowered_as(lowering, [_real(node, 0)]), 3, node.input(0).dtype)


def _pool(lowering: Lowering, node: OnnxNode) -> Value:
    return _rounded(node, _in_its_layout(node, lowering, _real(node, 0)), 3, node.input(0).dtype)


def _softmax(node: OnnxNode) -> Value:
    """It names the opset of the Softmax that it replaced."""
    node.opset = node.attribute("opset")
    axis = node.attribute("axis", -1)
    result = node.lowered_with(softmax.LOWERINGS["Softmax"], [_real(node, 0)], axis=axis)
    return _rounded(node, result, 3, node.input(0).dtype)


def _concat(node: OnnxNode) -> Value:
    parts = [_real(node, index) for index in range(2, len(node.proto.input), 3)]
    joined = node.builder.concat(parts, node.attribute("axis"))
    return _rounded(node, joined, 0, node.input(2).dtype)


def _where(node: OnnxNode) -> Value:
    chosen = node.builder.select(node.input(0), _real(node, 1), _real(node, 4))
    return _rounded(node, chosen, 7, node.input(1).dtype)


def _max_pool_of(node: OnnxNode, x: Value) -> Value:
    """The largest integer stands for the largest number, whatever the scale."""
    builder, pool = node.builder, windows.LOWERINGS["MaxPool"]
    if x.dtype not in (np.int8, np.uint8, np.int16):
        result: Value = node.lowered_as(pool, [x])
        return result
    largest = node.lowered_as(pool, [builder.apply("dequantize", {"input": x}, scale=1.0)])
    return builder.apply("quantize", {"input": largest}, scale=1.0, dtype=x.dtype.name)


def _max_pool_with_channels_last(node: OnnxNode) -> Value:
    builder = node.builder
    return builder.move_axis(_max_pool_of(node, builder.move_axis(node.input(0), -1, 1)), 1, -1)


LOWERINGS: dict[str, Lowering] = {
    "MaxPool": lambda node: _max_pool_of(node, node.input(0)),
    "QLinearConv": _convolution,
    "QLinearMatMul": _matmul,
    "com.microsoft.NhwcMaxPool": _max_pool_with_channels_last,
    "com.microsoft.QGemm": _gemm,
    "com.microsoft.QLinearAdd": partial(_binary, "add"),
    "com.microsoft.QLinearAveragePool": partial(_pool, windows.LOWERINGS["AveragePool"]),
    "com.microsoft.QLinearConcat": _concat,
    "com.microsoft.QLinearConv": _convolution,
    "com.microsoft.QLinearGlobalAveragePool": partial(
        _pool, reductions.LOWERINGS["GlobalAveragePool"]
    ),
    "com.microsoft.QLinearLeakyRelu": partial(_activation, elementwise.LOWERINGS["LeakyRelu"]),
    "com.microsoft.QLinearMul": partial(_binary, "multiply"),
    "com.microsoft.QLinearSigmoid": partial(_activation, elementwise.LOWERINGS["Sigmoid"]),
    "com.microsoft.QLinearSoftmax": _softmax,
    "com.microsoft.QLinearWhere": _where,
}
