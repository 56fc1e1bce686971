"""Operations that only move elements."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from lstmc.graph import Array, Fault, Shape, TensorType, format_shape
from lstmc.ops.axes import FreeAxis, Sweep, moved, reshaped_axes, unmoved, with_entry
from lstmc.ops.base import (
    ANY_TYPE,
    A,
    Attributes,
    Cost,
    Layer,
    Operation,
    Port,
    Values,
    expect_axis,
    right_aligned,
)


class Movement(Operation[A]):
    """An operation without arithmetic, on any element type."""

    inputs: Mapping[str, Port] = {"input": ANY_TYPE}

    @abstractmethod
    def output_shape(self, layer: Layer[A]) -> Shape: ...

    def infer(self, layer: Layer[A]) -> Mapping[str, TensorType]:
        return {"output": layer.types[layer.node.reads[0]].with_shape(self.output_shape(layer))}

    def cost(self, layer: Layer[A]) -> Cost:
        return Cost()


def _resized_output(layer: Layer[Any], sizes: Mapping[int, int]) -> Shape:
    return tuple(sizes.get(axis, size) for axis, size in enumerate(layer.shape("output")))


class ReshapeAttributes(Attributes):
    shape: tuple[int, ...]


class Reshape(Movement[ReshapeAttributes]):
    """The same elements in another shape; one dimension may be -1."""

    name = "reshape"
    attributes = ReshapeAttributes

    def output_shape(self, layer: Layer[ReshapeAttributes]) -> Shape:
        shape = layer.attributes.shape
        known = math.prod(size for size in shape if size > 0)
        return tuple(layer.type("input").size // known if size == -1 else size for size in shape)

    def check(self, layer: Layer[ReshapeAttributes]) -> Iterator[Fault]:
        wanted, given = layer.attributes.shape, layer.type("input")
        if wanted.count(-1) > 1 or any(size < 1 and size != -1 for size in wanted):
            yield Fault(f"expected sizes above 0 and at most one -1, found {format_shape(wanted)}")
        elif math.prod(self.output_shape(layer)) != given.size:
            yield Fault(
                f"the {given.size} elements of {format_shape(given.shape)} "
                f"do not fill {format_shape(wanted)}",
                port="input",
            )

    def free_axes(self, layer: Layer[ReshapeAttributes]) -> list[FreeAxis]:
        return moved(reshaped_axes(layer.shape("input"), layer.shape("output")).items())

    def resized(self, layer: Layer[ReshapeAttributes], sizes: Mapping[int, int]) -> dict[str, Any]:
        return {"shape": _resized_output(layer, sizes)}

    def evaluate(self, layer: Layer[ReshapeAttributes], values: Values) -> Mapping[str, Array]:
        return {"output": values["input"].reshape(layer.attributes.shape)}


class TransposeAttributes(Attributes):
    permutation: tuple[NonNegativeInt, ...]


class Transpose(Movement[TransposeAttributes]):
    """Output axis i is input axis permutation[i]."""

    name = "transpose"
    attributes = TransposeAttributes

    def output_shape(self, layer: Layer[TransposeAttributes]) -> Shape:
        return tuple(layer.shape("input")[axis] for axis in layer.attributes.permutation)

    def check(self, layer: Layer[TransposeAttributes]) -> Iterator[Fault]:
        rank, permutation = layer.type("input").rank, layer.attributes.permutation
        if sorted(permutation) != list(range(rank)):
            yield Fault(f"expected a permutation of {rank} axes, found {format_shape(permutation)}")

    def free_axes(self, layer: Layer[TransposeAttributes]) -> list[FreeAxis]:
        return moved(enumerate(layer.attributes.permutation))

    def evaluate(self, layer: Layer[TransposeAttributes], values: Values) -> Mapping[str, Array]:
        return {"output": values["input"].transpose(layer.attributes.permutation)}


class SliceAttributes(Attributes):
    starts: tuple[NonNegativeInt, ...]
    sizes: tuple[PositiveInt, ...]
    steps: tuple[int, ...] | None = None

    @property
    def ranges(self) -> list[range]:
        """The indices taken along each axis."""
        steps = (1,) * len(self.starts) if self.steps is None else self.steps
        return [
            range(start, start + size * step, step)
            for start, size, step in zip(self.starts, self.sizes, steps, strict=True)
        ]


class Slice(Movement[SliceAttributes]):
    """Along each axis, `sizes` elements from `starts`, `steps` apart; a negative step reverses."""

    name = "slice"
    attributes = SliceAttributes
    keeps_axes = True

    def output_shape(self, layer: Layer[SliceAttributes]) -> Shape:
        return layer.attributes.sizes

    def check(self, layer: Layer[SliceAttributes]) -> Iterator[Fault]:
        shape, attributes = layer.shape("input"), layer.attributes
        lists = (attributes.starts, attributes.sizes, attributes.steps)
        if any(values is not None and len(values) != len(shape) for values in lists):
            yield Fault(f"expected a start, a size and a step for each of {len(shape)} axes")
        elif 0 in (attributes.steps or ()):
            yield Fault("expected steps other than 0")
        else:
            for axis, (taken, size) in enumerate(zip(attributes.ranges, shape, strict=True)):
                if not (taken[0] < size and 0 <= taken[-1] < size):
                    cause = f"indices {taken[0]} to {taken[-1]} leave axis {axis}, of size {size}"
                    yield Fault(cause, port="input")

    def free_axes(self, layer: Layer[SliceAttributes]) -> list[FreeAxis]:
        ranges, shape = layer.attributes.ranges, layer.shape("input")
        return unmoved(axis for axis, size in enumerate(shape) if ranges[axis] == range(size))

    def resized(self, layer: Layer[SliceAttributes], sizes: Mapping[int, int]) -> dict[str, Any]:
        return {"sizes": _resized_output(layer, sizes)}

    def sweep(self, layer: Layer[SliceAttributes], axis: int) -> Sweep | None:
        taken = layer.attributes.ranges[axis]
        if taken.step < 0:
            return None
        return Sweep(layer.shape("input")[axis], stride=taken.step, before=-taken.start)

    def with_sweep(self, layer: Layer[SliceAttributes], axis: int, sweep: Sweep) -> dict[str, Any]:
        starts = with_entry(layer.attributes.starts, axis, -sweep.before)
        return {"starts": starts, **self.resized(layer, {axis: sweep.outputs})}

    def evaluate(self, layer: Layer[SliceAttributes], values: Values) -> Mapping[str, Array]:
        return {"output": values["input"][tuple(map(as_slice, layer.attributes.ranges))]}

    def bytes_accessed(self, layer: Layer[SliceAttributes]) -> int:
        return 2 * layer.type("output").nbytes


class BroadcastAttributes(Attributes):
    shape: tuple[PositiveInt, ...]


class Broadcast(Movement[BroadcastAttributes]):
    """Repeats the input along its dimensions of size 1, aligned at the right, to fill `shape`."""

    name = "broadcast"
    attributes = BroadcastAttributes

    def output_shape(self, layer: Layer[BroadcastAttributes]) -> Shape:
        return layer.attributes.shape

    def check(self, layer: Layer[BroadcastAttributes]) -> Iterator[Fault]:
        given, wanted = layer.shape("input"), layer.attributes.shape
        if broadcast_shape(given, wanted) != wanted:
            cause = f"{format_shape(given)} does not broadcast to {format_shape(wanted)}"
            yield Fault(cause, port="input")

    def free_axes(self, layer: Layer[BroadcastAttributes]) -> list[FreeAxis]:
        return [axis for axis in right_aligned(layer) if "input" in axis]

    def resized(
        self, layer: Layer[BroadcastAttributes], sizes: Mapping[int, int]
    ) -> dict[str, Any]:
        return {"shape": _resized_output(layer, sizes)}

    def evaluate(self, layer: Layer[BroadcastAttributes], values: Values) -> Mapping[str, Array]:
        return {"output": np.broadcast_to(values["input"], layer.attributes.shape)}


class ConcatAttributes(Attributes):
    axis: int


class Concat(Movement[ConcatAttributes]):
    """Joins tensors along an axis."""

    name = "concat"
    attributes = ConcatAttributes
    keeps_axes = True
    inputs = {"inputs": Port(dtypes=None, many=True)}

    def output_shape(self, layer: Layer[ConcatAttributes]) -> Shape:
        shape, axis = list(layer.shape("inputs")), layer.attributes.axis
        shape[axis] = sum(part.shape[axis] for part in layer.all_types("inputs"))
        return tuple(shape)

    def check(self, layer: Layer[ConcatAttributes]) -> Iterator[Fault]:
        if wrong_axis := list(expect_axis(layer, "inputs", layer.attributes.axis)):
            yield from wrong_axis
            return
        first = layer.type("inputs")
        axis = layer.attributes.axis % first.rank

        def without_axis(part: TensorType) -> TensorType:
            return part.with_shape(size for i, size in enumerate(part.shape) if i != axis)

        for name, part in zip(layer.tensors("inputs"), layer.all_types("inputs"), strict=True):
            if part.rank != first.rank or without_axis(part) != without_axis(first):
                cause = f"expected {first} but for axis {axis}, found {part} in {name!r}"
                yield Fault(cause, port="inputs")

    def free_axes(self, layer: Layer[ConcatAttributes]) -> list[FreeAxis]:
        rank = layer.type("output").rank
        joined = layer.attributes.axis % rank
        return unmoved((axis for axis in range(rank) if axis != joined), "inputs")

    def evaluate(self, layer: Layer[ConcatAttributes], values: Values) -> Mapping[str, Array]:
        return {"output": np.concatenate(values["inputs"], layer.attributes.axis)}


def as_slice(taken: range) -> slice:
    """A range that runs down to index 0 stops at -1, which a slice would count from the end."""
    return slice(taken.start, taken.stop if taken.stop >= 0 else None, taken.step)


def broadcast_shape(*shapes: Shape) -> Shape | None:
    """The shape that these broadcast to, or None if they do not."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None


OPERATIONS = (Reshape(), Transpose(), Slice(), Broadcast(), Concat())
