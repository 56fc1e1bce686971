"""TFLite's elementwise operations, reductions and normalisations."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import tflite

from lstmc.building.draft import Value
from lstmc.readers.tflite.schema import name_of
from lstmc.readers.tflite.walk import Lowering, TfliteNode, fused_activation

_FUSING = {"ADD": "add", "SUB": "subtract", "MUL": "multiply", "DIV": "divide"}
_BINARY = {
    "EQUAL": "equal",
    "FLOOR_DIV": "floor_divide",
    "FLOOR_MOD": "modulo",
    "GREATER": "greater",
    "GREATER_EQUAL": "greater_equal",
    "LESS": "less",
    "LESS_EQUAL": "less_equal",
    "LOGICAL_AND": "and",
    "LOGICAL_OR": "or",
    "MAXIMUM": "maximum",
    "MINIMUM": "minimum",
    "NOT_EQUAL": "not_equal",
    "POW": "power",
    "PRELU": "prelu",
}
_ALIKE = ("abs", "ceil", "cos", "exp", "floor", "log", "round", "rsqrt", "sign", "sin", "sqrt")
_UNARY = {"LOGICAL_NOT": "not", "NEG": "negate", **{op.upper(): op for op in _ALIKE}}
_ACTIVATIONS = {
    "ELU": "elu",
    "HARD_SWISH": "hard_swish",
    "LOGISTIC": "sigmoid",
    "RELU": "relu",
    "RELU6": "relu6",
    "RELU_0_TO_1": "clip",
    "RELU_N1_TO_1": "relu1",
    "TANH": "tanh",
}
_REDUCTIONS = {
    "MEAN": "mean",
    "REDUCE_ALL": "all",
    "REDUCE_ANY": "any",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "REDUCE_PROD": "product",
    "SUM": "sum",
}


def _binary(op: str, node: TfliteNode) -> Value:
    return node.builder.binary(op, node.input(0), node.input(1))


def _fusing(op: str, node: TfliteNode) -> Value:
    options = node.options(node.operator.kind.capitalize())
    return node.builder.activate(_binary(op, node), fused_activation(options))


def _unary(op: str, node: TfliteNode) -> Value:
    return node.builder.unary(op, node.input(0))


def _activation(activation: Any, node: TfliteNode) -> Value:
    return node.builder.activate(node.input(0), activation)


def _squared(node: TfliteNode, value: Value) -> Value:
    return node.builder.binary("multiply", value, value)


def _select(node: TfliteNode) -> Value:
    """A vector as the first version's condition chooses along the first axis."""
    condition, then = node.input(0), node.input(1)
    if node.operator.kind == "SELECT" and condition.rank == 1 and then.rank > 1:
        condition = node.builder.reshape(condition, (-1, *[1] * (then.rank - 1)))
    return node.builder.select(condition, then, node.input(2))


def _reduce(kind: str, node: TfliteNode) -> Value:
    x, keep_dims = node.input(0), bool(node.options("Reducer").KeepDims())
    axes = tuple(sorted({x.axis(axis) for axis in node.integers(1, "axes")}))
    if not axes:
        return x
    return node.builder.apply("reduce", {"input": x}, kind=kind, axes=axes, keep_dims=keep_dims)


def _extremum(op: str, table: str, node: TfliteNode) -> Value:
    dtype = name_of(tflite.TensorType, node.options(table).OutputType()).lower()
    x, axis = node.input(0), node.integer(1, "axis")
    return node.builder.apply(op, {"input": x}, axis=axis, dtype=dtype)


def _softmax(node: TfliteNode) -> Value:
    x, beta = node.input(0), node.options("Softmax").Beta()
    scaled = x if beta == 1 else node.builder.binary("multiply", x, beta)
    return node.builder.apply("softmax", {"input": scaled})


def _l2_normalize(node: TfliteNode) -> Value:
    unit = node.builder.apply("l2_normalize", {"input": node.input(0)})
    return node.builder.activate(unit, fused_activation(node.options("L2Norm")))


def _local_response(node: TfliteNode) -> Value:
    options = node.options("LocalResponseNormalization")
    given = {"radius": options.Radius(), "bias": options.Bias()}
    given |= {"alpha": options.Alpha(), "beta": options.Beta()}
    return node.builder.apply("local_response_norm", {"input": node.input(0)}, **given)


def _each(
    lowering: Callable[[str, TfliteNode], Value], table: dict[str, str]
) -> dict[str, Lowering]:
    return {kind: partial(lowering, meaning) for kind, meaning in table.items()}


LOWERINGS: dict[str, Lowering] = {
    **_each(_fusing, _FUSING),
    **_each(_binary, _BINARY),
    **_each(_unary, _UNARY),
    **_each(_activation, _ACTIVATIONS),
    **_each(_reduce, _REDUCTIONS),
    "ADD_N": lambda node: reduce(partial(node.builder.binary, "add"), node.inputs),
    "ARG_MAX": partial(_extremum, "arg_max", "ArgMax"),
    "ARG_MIN": partial(_extremum, "arg_min", "ArgMin"),
    "CAST": lambda node: node.builder.cast(node.input(0), node.result.interface_type),
    # The walk converts every quantized operand and result.
    "DEQUANTIZE": lambda node: node.input(0),
    "QUANTIZE": lambda node: node.input(0),
    "GELU": lambda node: _activation(
        "gelu_tanh" if node.options("Gelu").Approximate() else "gelu", node
    ),
    "L2_NORMALIZATION": _l2_normalize,
    "LEAKY_RELU": lambda node: _activation(
        {"name": "leaky_relu", "alpha": node.options("LeakyRelu").Alpha()}, node
    ),
    "LOCAL_RESPONSE_NORMALIZATION": _local_response,
    "LOG_SOFTMAX": lambda node: node.builder.apply("softmax", {"input": node.input(0)}, log=True),
    "SELECT": _select,
    "SELECT_V2": _select,
    "SOFTMAX": _softmax,
    "SQUARE": lambda node: _squared(node, node.input(0)),
    "SQUARED_DIFFERENCE": lambda node: _squared(node, _binary("subtract", node)),
}
