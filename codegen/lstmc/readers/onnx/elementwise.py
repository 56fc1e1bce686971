"""ONNX's elementwise operations."""

import math
from functools import partial, reduce

import numpy as np

from lstmc.building.draft import Value
from lstmc.graph import FLOAT32, DType, is_floating, refusal
from lstmc.readers.onnx.tensors import element_type
from lstmc.readers.onnx.walk import Lowering, OnnxNode

_BINARY = {
    "Add": "add",
    "And": "and",
    "BitwiseAnd": "and",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "Div": "divide",
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Mul": "multiply",
    "Or": "or",
    "PRelu": "prelu",
    "Sub": "subtract",
    "Xor": "xor",
}

_UNARY = {
    "Abs": "abs",
    "Atan": "atan",
    "BitwiseNot": "not",
    "Ceil": "ceil",
    "Cos": "cos",
    "Erf": "erf",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "Log": "log",
    "Log1p": "log1p",
    "Neg": "negate",
    "Not": "not",
    "Round": "round",
    "Sign": "sign",
    "Sin": "sin",
    "Sqrt": "sqrt",
}

# Our function, then ONNX's names for its alpha and beta. The defaults are the same.
_ACTIVATIONS = {
    "Celu": ("celu", "alpha"),
    "Elu": ("elu", "alpha"),
    "HardSigmoid": ("hard_sigmoid", "alpha", "beta"),
    "HardSwish": ("hard_swish",),
    "LeakyRelu": ("leaky_relu", "alpha"),
    "Mish": ("mish",),
    "Selu": ("selu", "alpha", "gamma"),
    "Shrink": ("shrink", "lambd", "bias"),
    "Sigmoid": ("sigmoid",),
    "Softplus": ("softplus",),
    "Softsign": ("softsign",),
    "Tanh": ("tanh",),
    "ThresholdedRelu": ("thresholded_relu", "alpha"),
}
_NAMED_CLIPS = {(0.0, math.inf): "relu", (0.0, 6.0): "relu6", (-1.0, 1.0): "relu1"}
_LARGEST = float(np.finfo(np.float32).max)


def _binary(op: str, node: OnnxNode) -> Value:
    return node.builder.binary(op, node.input(0), node.input(1))


def _unary(op: str, node: OnnxNode) -> Value:
    return node.builder.unary(op, node.input(0))


def _variadic(op: str, node: OnnxNode) -> Value:
    return reduce(partial(node.builder.binary, op), node.inputs)


def _mean(node: OnnxNode) -> Value:
    return node.builder.binary("divide", _variadic("add", node), len(node.inputs))


def _activation(function: tuple[str, ...], node: OnnxNode) -> Value:
    name, *attributes = function
    given = {
        ours: value
        for ours, theirs in zip(("alpha", "beta"), attributes, strict=False)
        if (value := node.attribute(theirs, None)) is not None
    }
    return node.builder.activate(node.input(0), {"name": name, **given} if given else name)


def _relu(node: OnnxNode) -> Value:
    if is_floating((value := node.input(0)).dtype):
        return node.builder.activate(value, "relu")
    return node.builder.binary("maximum", value, 0)


def _gelu(node: OnnxNode) -> Value:
    name = node.choice("approximate", {"none": "gelu", "tanh": "gelu_tanh"})
    return node.builder.activate(node.input(0), name)


def _swish(node: OnnxNode) -> Value:
    builder, value, alpha = node.builder, node.input(0), node.attribute("alpha", 1.0)
    if alpha == 1:
        return builder.activate(value, "silu")
    gate = builder.activate(builder.binary("multiply", value, alpha), "sigmoid")
    return builder.binary("multiply", value, gate)


def _gated(gate: Lowering, node: OnnxNode) -> Value:
    opened = gate(node)
    assert isinstance(opened, Value)
    return node.builder.binary("multiply", opened, node.input(1))


def _clip_bound(node: OnnxNode, index: int, name: str, infinity: float) -> Value | float:
    """A number if it is a known float. Exporters write the largest float for no bound."""
    given = node.optional(index)
    if given is not None and (given.array is None or given.dtype != FLOAT32 or given.shape):
        return given
    bound = node.attribute(name, infinity) if given is None else float(given.known(name))
    return infinity if bound == math.copysign(_LARGEST, infinity) else float(bound)


def _clip(node: OnnxNode) -> Value:
    builder, value = node.builder, node.input(0)
    low, high = _clip_bound(node, 1, "min", -math.inf), _clip_bound(node, 2, "max", math.inf)
    if isinstance(low, float) and isinstance(high, float) and is_floating(value.dtype):
        if (low, high) in _NAMED_CLIPS:
            return builder.activate(value, _NAMED_CLIPS[low, high])
        if math.isfinite(low) and math.isfinite(high):
            return builder.activate(value, {"name": "clip", "alpha": low, "beta": high})
    if low != -math.inf:
        value = builder.binary("maximum", value, low)
    return value if high == math.inf else builder.binary("minimum", value, high)


def _power(node: OnnxNode) -> Value:
    builder, base, exponent = node.builder, node.input(0), node.input(1)
    if is_floating(exponent.dtype) and not is_floating(base.dtype):
        if base.array is not None and exponent.array is not None:
            with np.errstate(all="ignore"):
                powers = base.array ** exponent.array.astype(float)
                return builder.constant(powers.astype(base.dtype))
        if exponent.array is None or (exponent.array % 1).any():
            cause = f"expected whole exponents for a base of {base.dtype}"
            raise refusal(cause, "Cast the base to float before exporting.", port="Y")
    return builder.binary("power", base, builder.cast(exponent, base.dtype))


def _modulo(node: OnnxNode) -> Value:
    return _binary(node.choice("fmod", {0: "modulo", 1: "remainder"}), node)


def _tangent(node: OnnxNode) -> Value:
    return node.builder.binary("divide", _unary("sin", node), _unary("cos", node))


def _halved_pair(function: str, op: str, node: OnnxNode) -> Value:
    """(f(x) op f(-x)) / 2, which gives the hyperbolic functions."""
    builder, mirrored = node.builder, _unary("negate", node)
    pair = builder.binary(op, _unary(function, node), builder.unary(function, mirrored))
    return builder.binary("multiply", pair, 0.5)


def _is_infinite(node: OnnxNode) -> Value:
    builder, value = node.builder, node.input(0)
    # Nothing equals NaN.
    high = math.inf if node.attribute("detect_positive", 1) else math.nan
    low = -math.inf if node.attribute("detect_negative", 1) else math.nan
    is_high = builder.binary("equal", value, high)
    return builder.binary("or", is_high, builder.binary("equal", value, low))


def _where(node: OnnxNode) -> Value:
    return node.builder.select(node.input(0), node.input(1), node.input(2))


def _converted(node: OnnxNode, dtype: DType) -> Value:
    # Both concern only types of eight bits and fewer, which are refused.
    node.attribute("saturate", None)
    node.attribute("round_mode", None)
    return node.builder.cast(node.input(0), dtype)


def _dropout(node: OnnxNode) -> list[Value]:
    value, ratio, training = node.input(0), node.optional(1), node.optional(2)
    node.attribute("ratio", None)
    node.attribute("seed", None)
    drops = ratio is None or ratio.array is None or ratio.array.any()
    if drops and training is not None and training.known("training_mode").any():
        raise refusal("it drops at random, as in training", "Export the model in evaluation mode.")
    kept = node.builder.constant(np.ones((), bool if node.opset >= 10 else value.dtype))
    return [value, *(node.builder.broadcast(kept, value.shape) for _ in node.proto.output[1:])]


LOWERINGS: dict[str, Lowering] = {
    **{kind: partial(_binary, op) for kind, op in _BINARY.items()},
    **{kind: partial(_unary, op) for kind, op in _UNARY.items()},
    **{kind: partial(_activation, function) for kind, function in _ACTIVATIONS.items()},
    "Atanh": partial(_halved_pair, "log1p", "subtract"),
    "Cast": lambda node: _converted(node, element_type(node.attribute("to"), "its result")),
    "CastLike": lambda node: _converted(node, node.input(1).dtype),
    "Clip": _clip,
    "Cosh": partial(_halved_pair, "exp", "add"),
    "Dropout": _dropout,
    "GeGLU": partial(_gated, _gelu),
    "Gelu": _gelu,
    "IsInf": _is_infinite,
    "IsNaN": lambda node: node.builder.binary("not_equal", node.input(0), node.input(0)),
    "Max": partial(_variadic, "maximum"),
    "Mean": _mean,
    "Min": partial(_variadic, "minimum"),
    "Mod": _modulo,
    "Pow": _power,
    "Reciprocal": lambda node: node.builder.binary("divide", 1, node.input(0)),
    "Relu": _relu,
    "Sinh": partial(_halved_pair, "expm1", "subtract"),
    "Sum": partial(_variadic, "add"),
    "SwiGLU": partial(_gated, _swish),
    "Swish": _swish,
    "Tan": _tangent,
    "Where": _where,
}
