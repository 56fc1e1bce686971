"""Turns a layer of one step into a layer of all steps, which lie along a new first axis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Operand, Value
from lstmc.ops import OPERATIONS, Layer
from lstmc.ops.elementwise import Elementwise
from lstmc.ops.normalization import RowWise
from lstmc.ops.reductions import Reducing
from lstmc.ops.windows import Windowed


@dataclass(frozen=True)
class Steps:
    """A tensor's value at every step: stacked if it `varies`, and otherwise just once."""

    value: Value
    varies: bool = True

    def stacked(self, builder: GraphBuilder, count: int) -> Value:
        if self.varies:
            return self.value
        return builder.broadcast(self.value, (count, *self.value.shape))


def lifted(
    builder: GraphBuilder, layer: Layer[Any], given: Mapping[str, Steps], count: int
) -> Steps | None:
    """The layer's one output, given each tensor that it reads; None if it has no such form."""
    node, operation = layer.node, OPERATIONS[layer.node.op]
    if list(node.outputs) != ["output"]:
        return None
    varying = {p for p in node.inputs if any(given[name].varies for name in layer.tensors(p))}
    if any(operation.inputs[port].constant for port in varying):
        return None
    ports: dict[str, Operand] = {
        port: given[names].value if isinstance(names, str) else [given[n].value for n in names]
        for port, names in node.inputs.items()
    }
    shape, attributes = (count, *layer.shape("output")), dict(node.attributes)
    with builder.labelled(node.name):
        if not varying:
            return Steps(builder.apply(node.op, ports, **attributes), varies=False)
        for port in varying:
            parts = [given[name].stacked(builder, count) for name in layer.tensors(port)]
            ports[port] = parts if node.op == "concat" else _arranged(builder, layer, parts[0])
        if (changed := _lifted_attributes(layer, varying, count)) is None:
            return None
        return Steps(builder.reshape(builder.apply(node.op, ports, **attributes | changed), shape))


def _arranged(builder: GraphBuilder, layer: Layer[Any], steps: Value) -> Value:
    """An operand in the shape that the operation wants."""
    operation, (count, *shape) = OPERATIONS[layer.node.op], steps.shape
    if isinstance(operation, Windowed):
        return builder.reshape(steps, (-1, *shape[1:]))
    if isinstance(operation, Elementwise) or layer.node.op in ("matmul", "broadcast"):
        missing = layer.type("output").rank - len(shape)
        return builder.reshape(steps, (count, *[1] * missing, *shape))
    return steps


def _lifted_attributes(layer: Layer[Any], varying: set[str], count: int) -> dict[str, Any] | None:
    attributes, operation = layer.attributes, OPERATIONS[layer.node.op]

    def later(axis: int) -> int:
        return axis + 1 if axis >= 0 else axis

    if isinstance(operation, Reducing):
        return operation.with_axes([later(axis) for axis in operation.axes(layer)])
    match layer.node.op:
        case "reshape" | "broadcast":
            return {"shape": (count, *layer.shape("output"))}
        case "transpose":
            return {"permutation": (0, *map(later, attributes.permutation))}
        case "slice":
            steps = (1, *(taken.step for taken in attributes.ranges))
            starts, sizes = (0, *attributes.starts), (count, *attributes.sizes)
            return {"starts": starts, "sizes": sizes, "steps": steps}
        case "concat":
            return {"axis": later(attributes.axis)}
        case "gather" if varying == {"indices"} and attributes.axis == attributes.batch_dims == 0:
            return {}
        case "fully_connected" | "matmul":
            return {}
    return {} if isinstance(operation, Elementwise | RowWise | Windowed) else None
