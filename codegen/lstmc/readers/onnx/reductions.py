"""ONNX's reductions and global pools."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.graph import BOOL, FLOAT32, refusal
from lstmc.ops.reductions import reduced_shape
from lstmc.readers.onnx.walk import Lowering, OnnxNode

_LARGEST = float(np.finfo(FLOAT32).max)


@dataclass(frozen=True)
class Reducer:
    """Reductions along the same axes."""

    builder: GraphBuilder
    axes: tuple[int, ...]
    keep_dims: bool = True

    def plain(self, value: Value, kind: str) -> Value:
        if value.dtype == BOOL:
            kind = {"max": "any", "min": "all"}.get(kind, kind)
        if not self.axes:
            return value
        attributes = {"kind": kind, "axes": self.axes, "keep_dims": self.keep_dims}
        return self.builder.apply("reduce", {"input": value}, **attributes)

    def sum_square(self, value: Value) -> Value:
        return self.plain(self.builder.binary("multiply", value, value), "sum")

    def norm(self, value: Value, power: int) -> Value:
        if power == 1:
            return self.plain(self.builder.unary("abs", value), "sum")
        if power == 2:
            return self.builder.unary("sqrt", self.sum_square(value))
        raise refusal(f"expected p = 1 or 2, found {power}")

    def log_sum(self, value: Value) -> Value:
        return self.builder.unary("log", self.plain(value, "sum"))

    def log_sum_exp(self, value: Value) -> Value:
        builder = self.builder
        # The shift stays finite, so that an infinity does not meet itself.
        most = Reducer(builder, self.axes).plain(value, "max")
        shift = builder.binary("minimum", builder.binary("maximum", most, -_LARGEST), _LARGEST)
        result = self.log_sum(self.builder.unary("exp", builder.binary("subtract", value, shift)))
        shape = reduced_shape(value.shape, self.axes, self.keep_dims)
        return builder.binary("add", result, builder.reshape(shift, shape))


def _reduce(method: Callable[[Reducer, Value], Value], node: OnnxNode) -> Value:
    value = node.input(0)
    default = () if node.attribute("noop_with_empty_axes", 0) else range(value.rank)
    axes = sorted({value.axis(axis) for axis in node.integers(1, "axes", None) or default})
    return method(Reducer(node.builder, tuple(axes), bool(node.attribute("keepdims", 1))), value)


def _spatial(node: OnnxNode) -> Reducer:
    return Reducer(node.builder, tuple(range(2, node.input(0).rank)))


def _extremum(op: str, node: OnnxNode) -> Value:
    return node.builder.apply(
        op,
        {"input": node.input(0)},
        axis=node.attribute("axis", 0),
        keep_dims=bool(node.attribute("keepdims", 1)),
        last=bool(node.attribute("select_last_index", 0)),
    )


LOWERINGS: dict[str, Lowering] = {
    "ArgMax": partial(_extremum, "arg_max"),
    "ArgMin": partial(_extremum, "arg_min"),
    "GlobalAveragePool": lambda node: _spatial(node).plain(node.input(0), "mean"),
    "GlobalLpPool": lambda node: _spatial(node).norm(node.input(0), node.attribute("p", 2)),
    "GlobalMaxPool": lambda node: _spatial(node).plain(node.input(0), "max"),
    "ReduceL1": partial(_reduce, partial(Reducer.norm, power=1)),
    "ReduceL2": partial(_reduce, partial(Reducer.norm, power=2)),
    "ReduceLogSum": partial(_reduce, Reducer.log_sum),
    "ReduceLogSumExp": partial(_reduce, Reducer.log_sum_exp),
    "ReduceMax": partial(_reduce, partial(Reducer.plain, kind="max")),
    "ReduceMean": partial(_reduce, partial(Reducer.plain, kind="mean")),
    "ReduceMin": partial(_reduce, partial(Reducer.plain, kind="min")),
    "ReduceProd": partial(_reduce, partial(Reducer.plain, kind="product")),
    "ReduceSum": partial(_reduce, partial(Reducer.plain, kind="sum")),
    "ReduceSumSquare": partial(_reduce, Reducer.sum_square),
}
