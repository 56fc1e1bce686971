"""Operations that take rows from a table. An index outside the table gives zeros."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeInt, StrictBool

from lstmc.graph import DTYPES, INT32, INT64, Array, Fault, Node, Shape, TensorType, format_shape
from lstmc.ops.axes import FreeAxis, moved, unmoved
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
    expect_rank,
    expect_shape,
)

INDICES = Port(dtypes=(INT32, INT64))


@dataclass(frozen=True)
class Lookup:
    """A table of [batches, outer, rows, width] and indices of [batches, count].

    They give [batches, outer, count, width]. With `from_end`, -1 is the last row.
    """

    table: str
    indices: str
    batches: int
    outer: int
    rows: int
    count: int
    width: int
    from_end: bool = False

    @property
    def valid(self) -> range:
        return range(-self.rows if self.from_end else 0, self.rows)

    def inside(self, indices: Array) -> Array:
        return (indices >= self.valid.start) & (indices < self.valid.stop)


@dataclass(frozen=True)
class Miss:
    """The first of `count` indices in a tensor that lie outside a node's table."""

    node: Node
    tensor: str
    place: tuple[int, ...]
    index: int
    count: int
    valid: range


_misses: ContextVar[list[Miss] | None] = ContextVar("misses", default=None)


@contextmanager
def noting_misses() -> Iterator[list[Miss]]:
    """Collects the misses of all that is evaluated in this block, the bodies of scans included."""
    misses: list[Miss] = []
    token = _misses.set(misses)
    try:
        yield misses
    finally:
        _misses.reset(token)


def _note_miss(layer: Layer[A], lookup: Lookup, indices: Array) -> None:
    misses, places = _misses.get(), np.argwhere(~lookup.inside(indices))
    if misses is not None and len(places):
        first, tensor = tuple(places[0].tolist()), layer.tensor(lookup.indices)
        miss = Miss(layer.node, tensor, first, int(indices[first]), len(places), lookup.valid)
        misses.append(miss)


class Indexing(Operation[A]):
    """An operation that is a `Lookup`, whose `table` and `indices` name its ports."""

    @abstractmethod
    def lookup(self, layer: Layer[A]) -> Lookup: ...

    @abstractmethod
    def output_shape(self, layer: Layer[A]) -> Shape: ...

    def infer(self, layer: Layer[A]) -> Mapping[str, TensorType]:
        return {"output": layer.type(self.lookup(layer).table).with_shape(self.output_shape(layer))}

    def evaluate(self, layer: Layer[A], values: Values) -> Mapping[str, Array]:
        lookup = self.lookup(layer)
        _note_miss(layer, lookup, values[lookup.indices])
        table = values[lookup.table].reshape(lookup.batches, lookup.outer, lookup.rows, -1)
        indices = values[lookup.indices].reshape(lookup.batches, 1, lookup.count, 1)
        inside = lookup.inside(indices)
        rows = np.take_along_axis(table, np.where(inside, indices, 0), axis=2)
        rows = np.where(inside, rows, table.dtype.type(0))
        return {"output": rows.reshape(layer.shape("output"))}

    def cost(self, layer: Layer[A]) -> Cost:
        return Cost()

    def bytes_accessed(self, layer: Layer[A]) -> int:
        return layer.type(self.lookup(layer).indices).nbytes + 2 * layer.type("output").nbytes


class GatherAttributes(Attributes):
    axis: int = 0
    batch_dims: NonNegativeInt = 0
    from_end: StrictBool = False


class Gather(Indexing[GatherAttributes]):
    """Takes `indices` along an axis; with `from_end`, negative ones count from its end.

    The first `batch_dims` axes of both inputs are the same, and each batch has its own indices.
    """

    name = "gather"
    attributes = GatherAttributes
    inputs = {"input": ANY_TYPE, "indices": INDICES}

    def check(self, layer: Layer[GatherAttributes]) -> Iterator[Fault]:
        if wrong_axis := list(expect_axis(layer, "input", layer.attributes.axis)):
            yield from wrong_axis
            return
        shape, indices = layer.shape("input"), layer.shape("indices")
        batch = layer.attributes.batch_dims
        if batch > layer.attributes.axis % len(shape):
            yield Fault(f"expected an axis after the {batch} of the batch")
        elif indices[:batch] != shape[:batch]:
            expected, found = format_shape(shape[:batch]), format_shape(indices)
            cause = f"expected a shape that starts with the batch {expected}, found {found}"
            yield Fault(cause, port="indices")

    def output_shape(self, layer: Layer[GatherAttributes]) -> Shape:
        shape, batch = layer.shape("input"), layer.attributes.batch_dims
        axis = layer.attributes.axis % len(shape)
        return (*shape[:axis], *layer.shape("indices")[batch:], *shape[axis + 1 :])

    def free_axes(self, layer: Layer[GatherAttributes]) -> list[FreeAxis]:
        rank, batch = layer.type("input").rank, layer.attributes.batch_dims
        axis, added = layer.attributes.axis % rank, layer.type("indices").rank - batch
        return [
            *({"output": i, "input": i, "indices": i} for i in range(batch)),
            *moved(((axis + i, batch + i) for i in range(added)), "indices"),
            *unmoved(range(batch, axis)),
            *moved((i + added - 1, i) for i in range(axis + 1, rank)),
        ]

    def lookup(self, layer: Layer[GatherAttributes]) -> Lookup:
        shape, batch = layer.shape("input"), layer.attributes.batch_dims
        axis = layer.attributes.axis % len(shape)
        return Lookup(
            "input",
            "indices",
            batches=math.prod(shape[:batch]),
            outer=math.prod(shape[batch:axis]),
            rows=shape[axis],
            count=math.prod(layer.shape("indices")[batch:]),
            width=math.prod(shape[axis + 1 :]),
            from_end=layer.attributes.from_end,
        )


class EmbeddingLookup(Indexing[Attributes]):
    """For each of `lookups`, that row of `values`."""

    name = "embedding_lookup"
    attributes = Attributes
    inputs = {"lookups": INDICES, "values": ANY_TYPE}

    def check(self, layer: Layer[Attributes]) -> Iterator[Fault]:
        yield from expect_rank(layer, "lookups", 1)
        if layer.type("values").rank < 2:
            found = format_shape(layer.shape("values"))
            yield Fault(f"expected rank 2 or more, found shape {found}", port="values")

    def output_shape(self, layer: Layer[Attributes]) -> Shape:
        return layer.shape("lookups") + layer.shape("values")[1:]

    def free_axes(self, layer: Layer[Attributes]) -> list[FreeAxis]:
        return unmoved([0], "lookups")

    def lookup(self, layer: Layer[Attributes]) -> Lookup:
        rows, *row = layer.shape("values")
        return Lookup("values", "lookups", 1, 1, rows, layer.type("lookups").size, math.prod(row))


class HashtableLookup(Operation[Attributes]):
    """For each of `lookups`, the row of `values` at its first place in `keys`, or else zeros."""

    name = "hashtable_lookup"
    attributes = Attributes
    inputs = {"lookups": INDICES, "keys": INDICES, "values": ANY_TYPE}
    outputs = ("output", "hits")

    def check(self, layer: Layer[Attributes]) -> Iterator[Fault]:
        yield from expect_rank(layer, "lookups", 1)
        yield from expect_axis(layer, "values", 0)
        yield from expect_shape(layer, "keys", layer.shape("values")[:1], "a key for each row")

    def infer(self, layer: Layer[Attributes]) -> Mapping[str, TensorType]:
        count, values = layer.shape("lookups"), layer.type("values")
        return {
            "output": values.with_shape(count + values.shape[1:]),
            "hits": TensorType(count, DTYPES["uint8"]),
        }

    def evaluate(self, layer: Layer[Attributes], values: Values) -> Mapping[str, Array]:
        matches = values["lookups"][:, None] == values["keys"]
        rows, hits = values["values"][matches.argmax(axis=1)], matches.any(axis=1)
        rows[~hits] = 0
        return {"output": rows, "hits": hits.astype(np.uint8)}

    def cost(self, layer: Layer[Attributes]) -> Cost:
        return Cost()


OPERATIONS = (Gather(), EmbeddingLookup(), HashtableLookup())
