"""ONNX's dynamic quantization, and its products of integers.

Where only products read what is quantized at run time, the floats go straight to them, with a
scale of 1: their kernels round their rows themselves. Products of other integers are
computed in floats.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx

from lstmc.building.draft import Value
from lstmc.building.idioms import matrix_product
from lstmc.graph import DTYPES, FLOAT32, INT32, Array, refusal
from lstmc.ops.encodings.integers import real_weights
from lstmc.readers.onnx import recurrent, windows
from lstmc.readers.onnx.walk import Lowering, OnnxNode, names_read

_PRODUCTS = ("MatMulInteger", "ConvInteger")
_SCALED_PRODUCT = "MatMulIntegerToFloat"
_BEFORE_A_PRODUCT = "DynamicQuantizeLinear before a product"
# Which operations may read the integers, the scale and the zero point, and as which input.
_ALLOWED_USES = (
    {(op, 0) for op in (*_PRODUCTS, _SCALED_PRODUCT)},
    {("Mul", 0), ("Mul", 1), (_SCALED_PRODUCT, 2), (_SCALED_PRODUCT, 3)},
    {*((op, 2) for op in _PRODUCTS), (_SCALED_PRODUCT, 4)},
)


class _Wiring:
    """Who writes and who reads each tensor of a graph."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.writers = {name: node for node in graph.node for name in node.output}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        self.outputs = {output.name for output in graph.output}
        for node in graph.node:
            for name in names_read(node):
                self.readers[name].append(node)

    def is_used_only_as(self, name: str, uses: set[tuple[str, int]]) -> bool:
        return name not in self.outputs and all(
            name in node.input
            and all((node.op_type, i) in uses for i, read in enumerate(node.input) if read == name)
            for node in self.readers[name]
        )

    def bias_roundings(self, add: onnx.NodeProto) -> list[onnx.NodeProto]:
        """The nodes that make whole numbers of bias / scale for this Add alone, if it has such."""
        for name in add.input:
            chain: list[onnx.NodeProto] = []
            while self._has_one_use(name) and (node := self.writers.get(name)) is not None:
                if node.op_type == "Div":
                    return [link for link in chain if link.op_type != "Reshape"]
                if node.op_type not in ("Reshape", "Cast", "Floor", "Round"):
                    break
                chain.append(node)
                name = node.input[0]
        return []

    def _has_one_use(self, name: str) -> bool:
        return name not in self.outputs and len(self.readers[name]) == 1


def mark_dynamic_products(graph: onnx.GraphProto) -> None:
    """Marks the nodes whose floats can go to the products.

    A bias that is added in int32 then stays a float too, which is within one step of the sums.
    """
    wiring = _Wiring(graph)
    for node in graph.node:
        if node.op_type != "DynamicQuantizeLinear":
            continue
        uses = zip(node.output, _ALLOWED_USES, strict=False)
        if not all(wiring.is_used_only_as(name, allowed) for name, allowed in uses):
            continue
        sums = [p.output[0] for p in wiring.readers[node.output[0]] if p.op_type in _PRODUCTS]
        adds = [add for name in sums for add in wiring.readers[name] if add.op_type == "Add"]
        biases = [wiring.bias_roundings(add) for add in adds]
        if all(biases):
            node.op_type = _BEFORE_A_PRODUCT
            for rounding in (rounding for bias in biases for rounding in bias):
                rounding.op_type = "Identity"
                del rounding.attribute[:]


def _unquantized(node: OnnxNode) -> list[Value]:
    """The floats themselves, with a scale of one and a zero point of zero."""
    return [node.input(0), *map(node.builder.constant, np.array([1, 0], FLOAT32))]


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


def _levels(node: OnnxNode, index: int, zero_point: int, axes: int = 0) -> Value:
    """Integers less their zero point, as floats. `axes` come after the one with the zero points."""
    builder, x = node.builder, node.input(index)
    if x.dtype not in (DTYPES["int8"], DTYPES["uint8"]):
        raise refusal(f"expected int8 or uint8 as input {index}, found {x.dtype}")
    levels = builder.cast(x, FLOAT32)
    if (zero := node.optional(zero_point)) is None:
        return levels
    if zero.type.size == 1:
        zero = builder.reshape(zero, ())
    elif zero.rank == 1:
        zero = builder.reshape(zero, (-1, *[1] * axes))
    return builder.binary("subtract", levels, builder.cast(zero, FLOAT32))


def _matrix_sums(node: OnnxNode, zero_points: int) -> Value:
    """As floats. `zero_points` is the place of the left operand's, which the right's follows."""
    if node.input(0).dtype == FLOAT32:
        left, right = node.input(0), _weights(node, 1, None, zero_points + 1)
    else:
        left, right = _levels(node, 0, zero_points, axes=1), _levels(node, 1, zero_points + 1)
    return matrix_product(node.builder, left, right)


def _matmul_integer(node: OnnxNode) -> Value:
    sums = _matrix_sums(node, 2)
    return sums if node.input(0).dtype == FLOAT32 else node.builder.cast(sums, INT32)


def _conv_integer(node: OnnxNode) -> Any:
    convolution, axes = windows.LOWERINGS["Conv"], node.input(1).rank - 1
    if node.input(0).dtype == FLOAT32:
        return node.lowered_as(convolution, [node.input(0), _weights(node, 1, None, 3, axes)])
    sums = node.lowered_as(convolution, [_levels(node, 0, 2), _levels(node, 1, 3, axes)])
    return node.builder.cast(sums, INT32)


def _scaled_matmul(node: OnnxNode) -> Value:
    builder = node.builder
    scales = builder.binary("multiply", node.input(2), node.input(3))
    product = builder.binary("multiply", _matrix_sums(node, 4), scales)
    return builder.binary("add", product, bias) if (bias := node.optional(6)) else product


def _fused_matmul(node: OnnxNode) -> Value:
    product = matrix_product(node.builder, node.input(0), _weights(node, 1, 2, 3))
    return node.builder.binary("add", product, bias) if (bias := node.optional(4)) else product


def _lstm(node: OnnxNode) -> Any:
    """Its matrices are ONNX's transposed, with a scale for each direction or each column."""

    def matrix(index: int, scale: int) -> Value:
        integers = node.input(index, rank=3).known("weights")
        scales = node.input(scale).known("scale").reshape(len(integers), 1, -1)
        zero_points = node.input(scale + 1).known("scale").reshape(len(integers), 1, -1)
        return node.builder.constant(real_weights(integers, scales, zero_points).swapaxes(1, 2))

    operands = [node.input(0), matrix(1, 8), matrix(2, 10), *map(node.optional, range(3, 8))]
    return node.lowered_as(recurrent.LOWERINGS["LSTM"], operands)


LOWERINGS: dict[str, Lowering] = {
    _BEFORE_A_PRODUCT: _unquantized,
    "ConvInteger": _conv_integer,
    "MatMulInteger": _matmul_integer,
    "com.microsoft.DynamicQuantizeLSTM": _lstm,
    "com.microsoft.DynamicQuantizeMatMul": _fused_matmul,
    "com.microsoft.MatMulIntegerToFloat": _scaled_matmul,
}
