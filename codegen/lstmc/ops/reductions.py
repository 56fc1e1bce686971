"""Operations that sum up whole axes."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import StrictBool

from lstmc.graph import BOOL, DTYPES, FLOAT32, Array, Fault, Shape, TensorType
from lstmc.ops.axes import FreeAxis, moved, unmoved
from lstmc.ops.base import (
    ANY_TYPE,
    Attributes,
    Cost,
    Layer,
    Operation,
    Values,
    expect_axis,
)


def reduced_shape(shape: Shape, axes: tuple[int, ...], keep_dims: bool) -> Shape:
    gone = {axis % len(shape) for axis in axes}
    if keep_dims:
        return tuple(1 if axis in gone else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in gone)


class Reducing(Operation[Any]):
    """An operation that leaves one element of some axes, and drops them unless `keep_dims`."""

    inputs = {"input": ANY_TYPE}

    @abstractmethod
    def axes(self, layer: Layer[Any]) -> tuple[int, ...]:
        """They may count from the end."""

    @abstractmethod
    def with_axes(self, axes: Sequence[int]) -> dict[str, Any]:
        """The attributes that change when it works along other axes."""

    def output_shape(self, layer: Layer[Any]) -> Shape:
        return reduced_shape(layer.shape("input"), self.axes(layer), layer.attributes.keep_dims)

    def free_axes(self, layer: Layer[Any]) -> list[FreeAxis]:
        rank = layer.type("input").rank
        gone = {axis % rank for axis in self.axes(layer)}
        kept = [axis for axis in range(rank) if axis not in gone]
        return unmoved(kept) if layer.attributes.keep_dims else moved(enumerate(kept))


class ReduceAttributes(Attributes):
    kind: Literal["sum", "mean", "max", "min", "product", "any", "all"]
    axes: tuple[int, ...]
    keep_dims: StrictBool = False


ReduceLayer = Layer[ReduceAttributes]

_MEANINGS: dict[str, Callable[..., Array]] = {
    "sum": np.sum,
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
    "product": np.prod,
    "any": np.any,
    "all": np.all,
}


class Reduce(Reducing):
    """The sum, mean, max, min or product of numbers, or any or all of booleans, along `axes`.

    The result has the input's element type, in which integers wrap round.
    """

    name = "reduce"
    attributes = ReduceAttributes

    def axes(self, layer: ReduceLayer) -> tuple[int, ...]:
        return layer.attributes.axes

    def with_axes(self, axes: Sequence[int]) -> dict[str, Any]:
        return {"axes": tuple(axes)}

    def check(self, layer: ReduceLayer) -> Iterator[Fault]:
        given, kind, axes = layer.type("input"), layer.attributes.kind, layer.attributes.axes
        wrong_axes = [fault for axis in axes for fault in expect_axis(layer, "input", axis)]
        yield from wrong_axes
        if not wrong_axes and len({axis % given.rank for axis in axes}) < len(axes):
            yield Fault(f"expected each axis once, found {list(axes)}")
        if kind in ("any", "all"):
            applies = given.dtype == BOOL
        else:
            applies = given.dtype == FLOAT32 if kind == "mean" else given.dtype != BOOL
        if not applies:
            yield Fault(f"{kind!r} does not apply to {given.dtype.name}", "Cast it.", "input")

    def infer(self, layer: ReduceLayer) -> Mapping[str, TensorType]:
        return {"output": layer.type("input").with_shape(self.output_shape(layer))}

    def evaluate(self, layer: ReduceLayer, values: Values) -> Mapping[str, Array]:
        x, attributes = values["input"], layer.attributes
        result = _MEANINGS[attributes.kind](x, attributes.axes, keepdims=attributes.keep_dims)
        return {"output": result.astype(x.dtype)}

    def cost(self, layer: ReduceLayer) -> Cost:
        results = layer.type("output").size
        divisions = results if layer.attributes.kind == "mean" else 0
        return Cost(other_flops=layer.type("input").size - results + divisions)


class ExtremumAttributes(Attributes):
    axis: int = -1
    keep_dims: StrictBool = False
    # Which of several equal extremes counts: the first, or the last.
    last: StrictBool = False
    dtype: Literal["int32", "int64"] = "int64"


ExtremumLayer = Layer[ExtremumAttributes]


class Extremum(Reducing):
    """Finds an element along an axis. NaN beats every number."""

    attributes = ExtremumAttributes
    greatest: bool

    def axes(self, layer: ExtremumLayer) -> tuple[int, ...]:
        return (layer.attributes.axis,)

    def with_axes(self, axes: Sequence[int]) -> dict[str, Any]:
        return {"axis": axes[0]}

    def check(self, layer: ExtremumLayer) -> Iterator[Fault]:
        yield from expect_axis(layer, "input", layer.attributes.axis)

    def infer(self, layer: ExtremumLayer) -> Mapping[str, TensorType]:
        return {"output": TensorType(self.output_shape(layer), DTYPES[layer.attributes.dtype])}

    def evaluate(self, layer: ExtremumLayer, values: Values) -> Mapping[str, Array]:
        x, attributes, axis = values["input"], layer.attributes, layer.attributes.axis
        searched = np.flip(x, axis) if attributes.last else x
        find = np.argmax if self.greatest else np.argmin
        index = find(searched, axis, keepdims=attributes.keep_dims)
        index = x.shape[axis] - 1 - index if attributes.last else index
        return {"output": index.astype(attributes.dtype)}

    def cost(self, layer: ExtremumLayer) -> Cost:
        # A comparison, then a choice of the value and of the index.
        return Cost(other_flops=3) * (layer.type("input").size - layer.type("output").size)


class ArgMax(Extremum):
    """The index of the greatest element along an axis."""

    name = "arg_max"
    greatest = True


class ArgMin(Extremum):
    """The index of the least element along an axis."""

    name = "arg_min"
    greatest = False


OPERATIONS = (Reduce(), ArgMax(), ArgMin())
