"""The operations that ONNX Runtime's optimiser fuses, taken apart again."""

from functools import partial

import numpy as np
import onnx

from lstmc.building.draft import Operand, Value
from lstmc.building.idioms import matrix_product
from lstmc.graph import Array, refusal
from lstmc.ops.encodings.integers import real_weights
from lstmc.readers.onnx import elementwise, normalization, products, windows
from lstmc.readers.onnx.walk import Lowering, OnnxNode

# The attributes of each activation that may be fused, in the order of `activation_params`.
_PARAMETERS = {
    "Clip": ("min", "max"),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "Relu": (),
    "Selu": ("alpha", "gamma"),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Tanh": (),
    "ThresholdedRelu": ("alpha",),
}


def refuse_blocked_channels(graph: onnx.GraphProto) -> None:
    if any(node.domain == "com.microsoft.nchwc" for node in graph.node):
        raise refusal(
            "ONNX Runtime has laid its convolutions out for the processor that optimised it",
            "Use the original file, or optimise it at the level ORT_ENABLE_EXTENDED.",
        )


def _activation(node: OnnxNode) -> str:
    return node.choice("activation", {"": "", **{kind: kind for kind in _PARAMETERS}})


def _convolution(node: OnnxNode) -> Value:
    sums = node.lowered_as(windows.LOWERINGS["Conv"], [*map(node.optional, range(3))])
    if (addend := node.optional(3)) is not None:
        sums = node.builder.binary("add", sums, addend)
    kind, numbers = _activation(node), node.attribute("activation_params", [])
    names = _PARAMETERS.get(kind, ())
    if len(numbers) != len(names):
        raise refusal(f"expected {len(names)} 'activation_params', found {len(numbers)}")
    return _activated(node, sums, kind, dict(zip(names, numbers, strict=True)))


def _gemm(node: OnnxNode) -> Value:
    sums = node.lowered_as(products.LOWERINGS["Gemm"], [*map(node.optional, range(3))])
    kind = _activation(node)
    given = {name: node.attribute(f"activation_{name}", None) for name in _PARAMETERS.get(kind, ())}
    return _activated(node, sums, kind, given)


def _activated(node: OnnxNode, x: Value, kind: str, attributes: dict[str, float | None]) -> Value:
    return node.lowered_with(elementwise.LOWERINGS[kind], [x], **attributes) if kind else x


def _matmul(node: OnnxNode) -> Value:
    builder = node.builder

    def operand(index: int, letter: str) -> Value:
        value = node.input(index)
        if node.attribute(f"transBatch{letter}", 0):
            value = builder.move_axis(value, 0, -2)
        if node.attribute(f"trans{letter}", 0) and value.rank > 1:
            value = builder.move_axis(value, -1, -2)
        return value

    product = matrix_product(builder, operand(0, "A"), operand(1, "B"))
    alpha = node.attribute("alpha", 1.0)
    return product if alpha == 1 else builder.binary("multiply", product, alpha)


def _matmul_in_blocks(node: OnnxNode) -> Value:
    """Each unit's weights are unsigned integers, in blocks with a scale and a zero point each."""
    depth, units, block = (node.attribute(name) for name in ("K", "N", "block_size"))
    bits = node.choice("bits", {4: 4, 2: 2, 8: 8})
    node.attribute("accuracy_level", 0)  # It allows a runtime to round the input.
    node.choice("weight_prepacked", {0: None})
    if node.optional(4) is not None:
        raise refusal("weights in reordered groups are not supported", port="g_idx")

    def unpacked(packed: Array) -> Array:
        """The first integer of a byte is in its lowest bits."""
        fields = packed.reshape(units, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
        return np.reshape(fields & (2**bits - 1), (units, -1))

    scales = np.asarray(node.input(2).known("scales")).reshape(units, -1)
    zero_points = np.full(scales.shape, 2 ** (bits - 1))
    if (given := node.optional(3)) is not None:
        stored = given.known("zero_points")
        zero_points = unpacked(stored) if stored.dtype == np.uint8 else stored.reshape(units, -1)
    integers = unpacked(node.input(1).known("B"))[:, :depth]
    blocks = np.arange(integers.shape[1]) // block
    weights = real_weights(integers, scales[:, blocks], zero_points[:, blocks])
    operands: dict[str, Operand] = {
        "input": node.input(0),
        "weights": weights,
        "bias": node.optional(5),
    }
    return node.builder.apply("fully_connected", operands)


def _gelu(name: str, node: OnnxNode) -> Value:
    x = node.input(0)
    if (bias := node.optional(1)) is not None:
        x = node.builder.binary("add", x, bias)
    return node.builder.activate(x, name)


def _quick_gelu(node: OnnxNode) -> Value:
    alpha = node.attribute("alpha", 1.702)
    return node.lowered_with(elementwise.LOWERINGS["Swish"], [node.input(0)], alpha=alpha)


def _skip_layer_norm(node: OnnxNode, *, center: bool) -> list[Value]:
    """The fourth output is the sum. The two before it are for training, and never computed."""
    builder = node.builder
    if any(node.proto.output[1:3]):
        raise refusal("its outputs of statistics are not supported", "Export without them.")
    total = builder.binary("add", node.input(0), node.input(1))
    if (bias := node.optional(4 if center else 3)) is not None:
        total = builder.binary("add", total, bias)
    result = node.lowered_with(
        normalization.LOWERINGS["LayerNormalization" if center else "RMSNormalization"],
        [total, node.input(2), node.optional(3) if center else None],
        epsilon=node.attribute("epsilon", 1e-12),
    )
    return [result, total, total, total]


LOWERINGS: dict[str, Lowering] = {
    "SimplifiedLayerNormalization": normalization.LOWERINGS["RMSNormalization"],
    "com.microsoft.BiasGelu": partial(_gelu, "gelu"),
    "com.microsoft.FastGelu": partial(_gelu, "gelu_tanh"),
    "com.microsoft.FusedConv": _convolution,
    "com.microsoft.FusedGemm": _gemm,
    "com.microsoft.FusedMatMul": _matmul,
    "com.microsoft.Gelu": partial(_gelu, "gelu"),
    "com.microsoft.MatMulNBits": _matmul_in_blocks,
    "com.microsoft.QuickGelu": _quick_gelu,
    "com.microsoft.SkipLayerNormalization": partial(_skip_layer_norm, center=True),
    "com.microsoft.SkipSimplifiedLayerNormalization": partial(_skip_layer_norm, center=False),
    "com.microsoft.TransposeMatMul": _matmul,
}
