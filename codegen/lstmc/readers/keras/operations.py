"""Functions applied to a model's tensors between its layers: `keras.ops`, and Keras 2's `tf`.

Keras 3 keeps a function's parameters as options, and Keras 2 as keywords. Early Keras 3 also
spells out its masks in these. A result has no mask of its own.
"""

from functools import partial
from typing import Any

import numpy as np

from lstmc.building.draft import Value
from lstmc.building.idioms import subscripted
from lstmc.graph import BOOL, refusal
from lstmc.readers.keras.call import Call, Lowering, Tensor, flattened
from lstmc.readers.keras.structure import OPERATION


def _parameter(call: Call, name: str, default: Any = None) -> Any:
    return call.keyword(name, call.option(name, default))


def _second(call: Call, *keywords: str) -> Any:
    """The second argument, by place or under one of its names."""
    given = [*call.arguments[1:], *(_parameter(call, name) for name in keywords)]
    return next((value for value in given if value is not None), None)


def _first(call: Call) -> Value:
    value: Value = flattened(call.arguments[0])[0].value
    return value


def _binary(op: str, call: Call) -> Value:
    sides = [call.arguments[0], _second(call, "y", "x2")]
    dtype = next(side.value.dtype for side in sides if isinstance(side, Tensor))
    left, right = (s.value if isinstance(s, Tensor) else np.array(s, dtype) for s in sides)
    has_fraction = any(isinstance(side, float) and side % 1 for side in sides)
    if dtype.kind != "f" and (op == "divide" or has_fraction):
        raise refusal("fractions of integers are not supported", "Give the model float inputs.")
    return call.builder.apply(op, {"left": left, "right": right})


def _unary(op: str, call: Call) -> Value:
    return call.builder.apply(op, {"input": _first(call)})


def _function(name: str, call: Call) -> Value:
    return call.builder.activate(_first(call), name)


def _square(call: Call) -> Value:
    return call.builder.binary("multiply", _first(call), _first(call))


def _reduce(kind: str, call: Call) -> Value:
    x, axes = _first(call), _parameter(call, "axis")
    axes = tuple(range(x.rank) if axes is None else map(x.axis, flattened(axes)))
    keep_dims = bool(_parameter(call, "keepdims"))
    return call.builder.apply("reduce", {"input": x}, kind=kind, axes=axes, keep_dims=keep_dims)


def _get_item(call: Call) -> Value:
    key = _second(call, "slice_spec", "key")
    key = key if isinstance(key, list) else [key]
    if not all(entry in (None, ...) or isinstance(entry, int | slice) for entry in key):
        raise refusal("only numbers and slices are supported as indices")
    return subscripted(call.builder, _first(call), key)


def _expand_dims(call: Call) -> Value:
    x = _first(call)
    axis = range(x.rank + 1)[_parameter(call, "axis")]
    return call.builder.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def _squeeze(call: Call) -> Value:
    x, axes = _first(call), _parameter(call, "axis")
    if axes is None:
        raise refusal("without an axis, it would take away a batch of 1 too", "Name the axis.")
    gone = {x.axis(axis) for axis in flattened(axes)}
    return call.builder.reshape(x, (n for axis, n in enumerate(x.shape) if axis not in gone))


def _reshape(call: Call) -> Value:
    return call.builder.reshape(_first(call), _second(call, "shape", "newshape"))


def _transpose(call: Call) -> Value:
    x = _first(call)
    return call.builder.transpose(x, _second(call, "axes", "perm") or reversed(range(x.rank)))


def _concatenate(call: Call) -> Value:
    return call.builder.concat([x.value for x in call.tensors], _parameter(call, "axis", 0))


def _stack(call: Call) -> Value:
    return call.builder.stack([x.value for x in call.tensors], _parameter(call, "axis", 0))


def _filled_like(value: int, call: Call) -> Value:
    dtype = BOOL if call.option("dtype", None) == "bool" else _first(call).dtype
    return call.builder.constant(np.full(_first(call).shape, value, dtype))


def _broadcast_to(call: Call) -> Value:
    x, shape = _first(call), _second(call, "shape")
    sizes = (x.shape[axis - len(shape)] if n is None else n for axis, n in enumerate(shape))
    return call.builder.broadcast(x, sizes)


def _lowered(lowering: Lowering, call: Call) -> Any:
    call.option("function", None)
    return lowering(call)


# Each with its names in Keras 3 and in TensorFlow.
_BY_NAMES: dict[str, Lowering] = {
    "Absolute abs": partial(_unary, "abs"),
    "Add add": partial(_binary, "add"),
    "All reduce_all": partial(_reduce, "all"),
    "Any reduce_any": partial(_reduce, "any"),
    "BroadcastTo": _broadcast_to,
    "Concatenate concat": _concatenate,
    "Divide TrueDivide divide truediv": partial(_binary, "divide"),
    "Equal equal": partial(_binary, "equal"),
    "Exp exp": partial(_unary, "exp"),
    "ExpandDims expand_dims": _expand_dims,
    "GetItem getitem": _get_item,
    "Log log": partial(_unary, "log"),
    "LogicalAnd logical_and": partial(_binary, "and"),
    "LogicalOr logical_or": partial(_binary, "or"),
    "Max reduce_max": partial(_reduce, "max"),
    "Maximum maximum": partial(_binary, "maximum"),
    "Mean reduce_mean": partial(_reduce, "mean"),
    "Min reduce_min": partial(_reduce, "min"),
    "Minimum minimum": partial(_binary, "minimum"),
    "Multiply multiply": partial(_binary, "multiply"),
    "Negative negative": partial(_unary, "negate"),
    "NotEqual not_equal": partial(_binary, "not_equal"),
    "OnesLike": partial(_filled_like, 1),
    "Relu relu": partial(_function, "relu"),
    "Reshape reshape": _reshape,
    "Sigmoid sigmoid": partial(_function, "sigmoid"),
    "Sqrt sqrt": partial(_unary, "sqrt"),
    "Square square": _square,
    "Squeeze squeeze": _squeeze,
    "Stack stack": _stack,
    "Subtract subtract": partial(_binary, "subtract"),
    "Sum reduce_sum": partial(_reduce, "sum"),
    "Tanh tanh": partial(_function, "tanh"),
    "Transpose transpose": _transpose,
    "ZerosLike": partial(_filled_like, 0),
}

LOWERINGS: dict[str, Lowering] = {
    OPERATION + name: partial(_lowered, lowering)
    for names, lowering in _BY_NAMES.items()
    for name in names.split()
}
