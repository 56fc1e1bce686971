"""Follows elements back through the operations that only move them, and fetches them again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lstmc.building.builder import GraphBuilder, evenly_spaced
from lstmc.building.draft import Value
from lstmc.graph import Array, Shape
from lstmc.ops import Layer


@dataclass(frozen=True, eq=False)
class View:
    """Some elements of a tensor: `positions` holds the row-major place of each."""

    tensor: str
    positions: Array

    @property
    def shape(self) -> Shape:
        return self.positions.shape

    @cached_property
    def key(self) -> tuple[str, bytes]:
        """Equal for the same elements in the same order, whatever their shape."""
        return self.tensor, self.positions.tobytes()


def _strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _restrided(positions: Array, shape: Shape, strides: Sequence[int], offset: int = 0) -> Array:
    """Where places in a dense array of this shape lie in one that has these strides."""
    moved = np.full_like(positions, offset)
    for size, dense, stride in zip(shape, _strides(shape), strides, strict=True):
        if size > 1 and stride:
            moved += positions // dense % size * stride
    return moved


def broadcast_positions(positions: Array, shape: Shape, operand: Shape) -> Array:
    """The elements of an operand that these elements of a result of `shape` come from."""
    if math.prod(shape) == math.prod(operand):
        return positions
    aligned = (1,) * (len(shape) - len(operand)) + operand
    pairs = zip(aligned, _strides(aligned), strict=True)
    return _restrided(positions, shape, [stride if size > 1 else 0 for size, stride in pairs])


class Views:
    """Views of the tensors of a graph that is being built."""

    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self._part_starts: dict[str, Array] = {}

    def of(self, tensor: str) -> View:
        """All of a tensor, traced."""
        kind = self.builder.value(tensor).type
        return self.traced(tensor, np.arange(kind.size).reshape(kind.shape))

    def traced(self, tensor: str, positions: Array) -> View:
        """These elements, in the earliest tensor that holds them all."""
        view = View(tensor, positions)
        while layer := self.builder.writer(view.tensor):
            earlier = self._behind(layer, view.positions)
            if earlier is None:
                break
            view = earlier
        return view

    def _behind(self, layer: Layer[Any], positions: Array) -> View | None:
        op = layer.node.op
        if op == "concat":
            return self._in_one_part(layer, positions)
        if op not in ("reshape", "broadcast", "transpose", "slice"):
            return None
        old, new = layer.shape("input"), layer.shape("output")
        if op == "broadcast":
            positions = broadcast_positions(positions, new, old)
        elif op == "transpose":
            strides = [_strides(old)[axis] for axis in layer.attributes.permutation]
            positions = _restrided(positions, new, strides)
        elif op == "slice":
            axes = list(zip(layer.attributes.ranges, _strides(old), strict=True))
            offset = sum(taken.start * stride for taken, stride in axes)
            positions = _restrided(positions, new, [r.step * stride for r, stride in axes], offset)
        return View(layer.tensor("input"), positions)

    def parts_holding(self, layer: Layer[Any], positions: Array) -> Array:
        """For elements of a concat's output, the number of the input that each comes from."""
        axis, shape, name = layer.attributes.axis, layer.shape("output"), layer.tensor("output")
        if name not in self._part_starts:
            sizes = (part.shape[axis] for part in layer.all_types("inputs"))
            self._part_starts[name] = np.cumsum([0, *sizes])
        along = positions // _strides(shape)[axis] % shape[axis]
        return np.asarray(np.searchsorted(self._part_starts[name], along, "right") - 1)

    def _in_one_part(self, layer: Layer[Any], positions: Array) -> View | None:
        parts = self.parts_holding(layer, positions)
        index = parts.flat[0]
        if (parts != index).any():
            return None
        tensor = layer.tensors("inputs")[index]
        strides = _strides(layer.types[tensor].shape)
        offset = self._part_starts[layer.tensor("output")][index] * strides[layer.attributes.axis]
        return View(tensor, _restrided(positions, layer.shape("output"), strides, -int(offset)))

    def constant(self, view: View) -> Array | None:
        array = self.builder.value(view.tensor).array
        return None if array is None else np.asarray(array.reshape(-1)[view.positions])

    def fetch(self, view: View) -> Value:
        """A tensor with the view's elements and shape."""
        if strided := self.strided(view):
            return strided
        flat = self.builder.reshape(self.builder.value(view.tensor), (-1,))
        return self.builder.gather(flat, self.builder.constant(view.positions), 0)

    def strided(self, view: View) -> Value | None:
        """`fetch`, if a slice, a transpose and a broadcast can do it."""
        builder, core = self.builder, view.positions
        source = builder.value(view.tensor)
        for axis in range(core.ndim):
            first = core.take([0], axis)
            if (core == first).all():
                core = first
        slices, offsets, first_move = {}, [], {}
        for axis, stride in enumerate(_strides(source.shape)):
            along = core.ravel() // stride % source.shape[axis]
            firsts = np.sort(np.unique(along, return_index=True)[1])
            if (taken := evenly_spaced(along[firsts])) is None:
                return None
            slices[axis] = taken
            offsets.append(along[firsts] * stride)
            if len(firsts) > 1:
                first_move[axis] = firsts[1]
        slowest_first = iter(sorted(first_move, key=lambda axis: -first_move[axis]))
        order = [next(slowest_first) if i in first_move else i for i in range(source.rank)]
        if math.prod(map(len, offsets)) != core.size:
            return None
        grid = sum(np.ix_(*(offsets[axis] for axis in order)))
        if not np.array_equal(np.ravel(grid), core.ravel()):
            return None
        moved = builder.transpose(builder.slice(source, slices), order)
        return builder.broadcast(builder.reshape(moved, core.shape), view.shape)

    def rejoined(self, parts: Sequence[View], axis: int, *, new_axis: bool) -> Value | None:
        """The concat, or the stack, of parts that were cut from one tensor, without the cuts."""
        if len({part.tensor for part in parts}) > 1:
            return None
        join = np.stack if new_axis else np.concatenate
        try:
            positions = join([part.positions for part in parts], axis)
        except ValueError:
            return None
        return self.strided(View(parts[0].tensor, positions))

    def join(self, values: Sequence[Value], axis: int, *, new_axis: bool) -> Value:
        """The builder's `concat` or `stack`, but with one node for many where that is possible."""
        if all(value.array is None for value in values):
            parts = [self.of(value.name) for value in values]
            if whole := self.rejoined(parts, axis, new_axis=new_axis):
                return whole
        return (self.builder.stack if new_axis else self.builder.concat)(values, axis)
