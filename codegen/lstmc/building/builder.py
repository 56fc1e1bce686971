"""The operations that readers build with. They leave out whatever would change nothing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lstmc.building.draft import GraphDraft, Value
from lstmc.graph import Array, DType, format_shape, refusal
from lstmc.ops.layout import as_slice, broadcast_shape


class GraphBuilder(GraphDraft):
    def binary(self, op: str, left: Value | float, right: Value | float) -> Value:
        """A plain number takes the element type of the other operand."""
        dtype = next(side.dtype for side in (left, right) if isinstance(side, Value))
        operands = {
            port: side if isinstance(side, Value) else np.array(side, dtype)
            for port, side in (("left", left), ("right", right))
        }
        return self._elementwise(op, operands)

    def unary(self, op: str, value: Value) -> Value:
        return self._elementwise(op, {"input": value})

    def select(self, condition: Value, then: Value, otherwise: Value | Array) -> Value:
        operands = {"condition": condition, "then": then, "otherwise": otherwise}
        return self._elementwise("select", operands)

    def cast(self, value: Value, dtype: DType) -> Value:
        if dtype == value.dtype:
            return value
        return self._elementwise("cast", {"input": value}, dtype=dtype.name)

    def _elementwise(
        self, op: str, operands: Mapping[str, Value | Array], **attributes: Any
    ) -> Value:
        """The shape of a scalar is an empty tensor, and exporters compute with it."""
        shape = broadcast_shape(*(operand.shape for operand in operands.values()))
        if shape is None or 0 not in shape:
            return self.apply(op, operands, **attributes)
        samples = {port: np.ones((), operand.dtype) for port, operand in operands.items()}
        return self._empty(shape, self.apply(op, samples, **attributes).dtype)

    def _empty(self, shape: Iterable[int], dtype: DType) -> Value:
        return self.constant(np.empty(tuple(shape), dtype), "empty")

    def activate(self, value: Value, activation: str | Mapping[str, Any]) -> Value:
        if activation == "none":
            return value
        return self.apply("activation", {"input": value}, activation=activation)

    def reshape(self, value: Value, shape: Iterable[int]) -> Value:
        shape = tuple(map(int, shape))
        if shape == value.shape:
            return value
        if not value.type.size and (0 in shape or -1 in shape):
            return self._empty((max(size, 0) for size in shape), value.dtype)
        return self.apply("reshape", {"input": value}, shape=shape)

    def transpose(self, value: Value, permutation: Iterable[int]) -> Value:
        permutation = tuple(map(int, permutation))
        if permutation == tuple(range(value.rank)):
            return value
        if not value.type.size and sorted(permutation) == list(range(value.rank)):
            return self._empty((value.shape[axis] for axis in permutation), value.dtype)
        return self.apply("transpose", {"input": value}, permutation=permutation)

    def move_axis(self, value: Value, source: int, destination: int) -> Value:
        order = list(range(value.rank))
        order.insert(value.axis(destination), order.pop(value.axis(source)))
        return self.transpose(value, order)

    def broadcast(self, value: Value, shape: Iterable[int]) -> Value:
        shape = tuple(map(int, shape))
        if shape == value.shape:
            return value
        if min(shape, default=1) == 0:
            return self._empty(shape, value.dtype)
        return self.apply("broadcast", {"input": value}, shape=shape)

    def slice(self, value: Value, slices: Mapping[int, slice]) -> Value:
        """Python's slices by axis. Shape arithmetic may leave nothing, which is a constant."""
        by_axis = {value.axis(axis): taken for axis, taken in slices.items()}
        whole = [range(size) for size in value.shape]
        ranges = [indices[by_axis.get(axis, slice(None))] for axis, indices in enumerate(whole)]
        if ranges == whole:
            return value
        if not all(ranges):
            return self._empty(map(len, ranges), value.dtype)
        return self.apply(
            "slice",
            {"input": value},
            starts=tuple(taken.start for taken in ranges),
            sizes=tuple(len(taken) for taken in ranges),
            steps=tuple(taken.step if len(taken) > 1 else 1 for taken in ranges),
        )

    def index(self, value: Value, axis: int, index: int) -> Value:
        """One position of an axis, which then disappears."""
        axis = value.axis(axis)
        size = value.shape[axis]
        if not -size <= index < size:
            raise refusal(f"index {index} leaves axis {axis} of {format_shape(value.shape)}")
        taken = self.slice(value, {axis: slice(index % size, index % size + 1)})
        return self.reshape(taken, value.shape[:axis] + value.shape[axis + 1 :])

    def gather(
        self,
        value: Value,
        indices: Value,
        axis: int,
        *,
        batch_dims: int = 0,
        from_end: bool = False,
    ) -> Value:
        """Constant indices must lie inside the axis. Evenly spaced ones become a slice."""
        axis = value.axis(axis)
        if indices.array is not None and indices.dtype.kind == "i":
            size, flat = value.shape[axis], indices.array.ravel().astype(np.int64)
            lowest = -size if from_end else 0
            outside = flat[(flat < lowest) | (flat >= size)]
            if outside.size:
                raise refusal(
                    f"index {outside[0]} leaves axis {axis} of {format_shape(value.shape)}"
                )
            flat = np.where(flat < 0, flat + size, flat)
            if not batch_dims and (taken := evenly_spaced(flat)) is not None:
                shape = (*value.shape[:axis], *indices.shape, *value.shape[axis + 1 :])
                return self.reshape(self.slice(value, {axis: taken}), shape)
            indices = self.constant(flat.reshape(indices.shape).astype(np.int32), "indices")
        operands = {"input": value, "indices": indices}
        return self.apply("gather", operands, axis=axis, batch_dims=batch_dims, from_end=from_end)

    def pad(
        self,
        source: Value,
        padding: Sequence[tuple[int, int]],
        mode: str = "constant",
        value: float = 0,
    ) -> Value:
        """(before, after) for each axis. A negative padding crops."""
        kept = {
            axis: slice(max(-before, 0), min(after, 0) or None)
            for axis, (before, after) in enumerate(padding)
        }
        shape = [size + sum(pair) for size, pair in zip(source.shape, padding, strict=True)]
        if min(shape, default=0) < 0:
            raise refusal(f"cannot crop {format_shape(source.shape)} by {list(padding)}")
        source = self.slice(source, kept)
        added = tuple((max(before, 0), max(after, 0)) for before, after in padding)
        if not any(map(any, added)):
            return source
        if not source.type.size and mode == "constant":
            return self.broadcast(self.constant(np.array(value, source.dtype)), shape)
        return self.apply("pad", {"input": source}, padding=added, mode=mode, value=value)

    def concat(self, values: Sequence[Value], axis: int) -> Value:
        parts = [value for value in values if value.type.size] or list(values[:1])
        if len(parts) == 1:
            return parts[0]
        return self.apply("concat", {"inputs": parts}, axis=axis)

    def stack(self, values: Sequence[Value], axis: int) -> Value:
        """Join values along a new axis."""
        axis %= values[0].rank + 1
        parts = [self.reshape(v, (*v.shape[:axis], 1, *v.shape[axis:])) for v in values]
        return self.concat(parts, axis)


def evenly_spaced(indices: Array) -> slice | None:
    """The slice that takes these indices, if one does."""
    if not indices.size:
        return slice(0)
    step = int(indices[1] - indices[0]) if indices.size > 1 else 1
    if not step or (np.diff(indices) != step).any():
        return None
    return as_slice(range(int(indices[0]), int(indices[-1]) + step, step))
