"""ONNX's constants, and the operations that lstmc evaluates only on constants."""

import math

import numpy as np

from lstmc.building.draft import Value
from lstmc.graph import FLOAT32, INT64, is_floating, refusal
from lstmc.readers.onnx.tensors import element_type
from lstmc.readers.onnx.walk import Lowering, OnnxNode

_CONSTANT_TYPES = {
    "value": None,
    "value_float": FLOAT32,
    "value_floats": FLOAT32,
    "value_int": INT64,
    "value_ints": INT64,
}


def _constant(node: OnnxNode) -> Value:
    for name, dtype in _CONSTANT_TYPES.items():
        if (value := node.attribute(name, None)) is not None:
            return node.builder.constant(np.asanyarray(value, dtype), node.proto.output[0])
    raise refusal("expected a dense numeric value")


def _constant_of_shape(node: OnnxNode) -> Value:
    fill = node.attribute("value", np.zeros(1, FLOAT32))
    scalar = node.builder.reshape(node.builder.constant(fill), ())
    return node.builder.broadcast(scalar, node.integers(0, "input"))


def _shape(node: OnnxNode) -> Value:
    sizes = node.input(0).shape[node.attribute("start", 0) : node.attribute("end", None)]
    return node.builder.constant(np.array(sizes, INT64), "shape")


def _range(node: OnnxNode) -> Value:
    start, limit, delta = node.scalar(0, "start"), node.scalar(1, "limit"), node.scalar(2, "delta")
    node.attribute("stash_type", None)
    if not delta or not math.isfinite((limit - start) / delta):
        raise refusal(f"a range from {start} to {limit} in steps of {delta} has no end")
    dtype = node.input(0).dtype
    if is_floating(dtype):
        count = math.ceil(np.float32(limit - start) / np.float32(delta))
    else:
        count = -((start - limit) // delta)
    return node.builder.constant((start + delta * np.arange(count)).astype(dtype))


def _eye_like(node: OnnxNode) -> Value:
    like, code = node.input(0, rank=2), node.attribute("dtype", None)
    dtype = like.dtype if code is None else element_type(code, "its result")
    rows, columns = like.shape
    return node.builder.constant(np.eye(rows, columns, node.attribute("k", 0), dtype))


def _non_zero(node: OnnxNode) -> Value:
    return node.builder.constant(np.argwhere(node.input(0).known("X")).T.astype(INT64))


LOWERINGS: dict[str, Lowering] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "EyeLike": _eye_like,
    "NonZero": _non_zero,
    "Range": _range,
    "Shape": _shape,
    "Size": lambda node: node.builder.constant(np.array(node.input(0).type.size, INT64), "size"),
}
