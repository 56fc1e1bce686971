"""The operations, a file per family, and the table that finds one by name."""

from collections.abc import Mapping
from typing import Any

from lstmc.graph import Array, Graph, Node, TensorType
from lstmc.ops import (
    convolution,
    elementwise,
    fused,
    integer,
    layout,
    lookup,
    normalization,
    precision,
    products,
    quantization,
    rearranging,
    reductions,
    resampling,
    scan,
)
from lstmc.ops.base import Cost, Layer, Operation
from lstmc.ops.cells import KINDS
from lstmc.ops.recurrence import Recurrence
from lstmc.ops.recurrent import Bidirectional, IntegerRecurrent, Recurrent

__all__ = [
    "OPERATIONS",
    "RECURRENT",
    "Cost",
    "Layer",
    "Operation",
    "as_recurrence",
    "bind",
    "layers",
    "recurrence_of",
    "time_steps",
]

_FAMILIES = (
    products,
    convolution,
    resampling,
    reductions,
    elementwise,
    fused,
    normalization,
    layout,
    rearranging,
    lookup,
    quantization,
    scan,
    precision,
    integer,
)

_ALL: list[Operation[Any]] = [
    *map(Recurrent, KINDS),
    *(Bidirectional(kind) for kind in KINDS if kind.bidirectional_attributes),
    *(operation for family in _FAMILIES for operation in family.OPERATIONS),
    *(IntegerRecurrent(kind, fixed) for kind, fixed in KINDS.items()),
]
OPERATIONS = {operation.name: operation for operation in _ALL}
# The recurrent operations of one direction, in floats.
RECURRENT = tuple(kind.name for kind in KINDS)


def recurrence_of(layer: Layer[Any]) -> Recurrence | None:
    """For a recurrent layer of one direction, in floats or in integers."""
    operation = OPERATIONS[layer.node.op]
    return operation.kind(layer) if isinstance(operation, Recurrent) else None


def as_recurrence(layer: Layer[Any]) -> Recurrence:
    """`recurrence_of`, for a layer that is known to be one."""
    found = recurrence_of(layer)
    assert found is not None
    return found


def bind(node: Node, types: Mapping[str, TensorType], constants: Mapping[str, Array]) -> Layer[Any]:
    """A valid node among its tensors, with its attributes parsed."""
    attributes = OPERATIONS[node.op].attributes.model_validate(node.attributes)
    inner = [] if node.body is None else layers(node.body)
    operations = (OPERATIONS[layer.node.op] for layer in inner)
    return Layer(node, attributes, types, constants, tuple(zip(operations, inner, strict=True)))


def layers(graph: Graph) -> list[Layer[Any]]:
    """The layers of a validated graph, in running order."""
    return [bind(node, graph.types, graph.constants) for node in graph.nodes]


def time_steps(graph: Graph) -> int:
    """The steps of the longest recurrence in one call."""

    def steps(layer: Layer[Any]) -> int:
        if isinstance(operation := OPERATIONS[layer.node.op], Recurrent | Bidirectional):
            return operation.kind(layer).steps_and_batch[0]
        if layer.node.body is None:
            return 1
        return int(
            layer.attributes.passes * max(layer.attributes.chunk or 1, time_steps(layer.body))
        )

    return max(map(steps, layers(graph)), default=1)
