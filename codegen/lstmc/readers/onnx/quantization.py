"""ONNX's QuantizeLinear and DequantizeLinear."""

from typing import Any

import numpy as np
import onnx

from lstmc.building.draft import Value
from lstmc.graph import refusal
from lstmc.readers.onnx.tensors import element_type
from lstmc.readers.onnx.walk import Lowering, OnnxNode


def scale_attributes(node: OnnxNode, index: int, axis: int | None) -> dict[str, Any]:
    """For `quantize` and `dequantize`: the scale at this input, and the zero point after it."""
    scale, zero_point = node.input(index).known("scale"), node.optional(index + 1)
    return {
        "scale": tuple(scale.ravel().tolist()),
        "zero_point": tuple(zero_point.known("zero_point").ravel().tolist()) if zero_point else 0,
        "axis": axis if scale.size > 1 else None,
    }


def _scales(node: OnnxNode) -> dict[str, Any]:
    if node.attribute("block_size", 0):
        raise refusal("scales by block are not supported", "Quantize by tensor or by axis.")
    return scale_attributes(node, 1, node.attribute("axis", 1))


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


LOWERINGS: dict[str, Lowering] = {
    "DequantizeLinear": _dequantize,
    "QuantizeLinear": _quantize,
    "com.microsoft.DequantizeLinear": _dequantize,
    "com.microsoft.QuantizeLinear": _quantize,
}
