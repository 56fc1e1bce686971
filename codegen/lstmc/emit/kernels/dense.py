"""The fully connected layer."""

from typing import Any

from lstmc.emit.encodings import encode_layer
from lstmc.emit.kernel import Kernel, Planner, Settings
from lstmc.emit.loops import Address, Rows
from lstmc.emit.product import Operand, Product, Resources, tile_for
from lstmc.ops import Layer


def _fully_connected(layer: Layer[Any], settings: Settings) -> Kernel:
    units, depth = layer.shape("weights")
    rows = layer.type("input").size // depth
    resources, encoding = Resources(), encode_layer(layer, settings.target)
    tile = tile_for(encoding, settings.tiled_like(layer).type("output").size // units)
    product = Product(resources, "", encoding, tile)
    source = Operand(Rows(Address("input"), depth), depth)
    return resources.kernel(
        "dense",
        product.plan(rows, [source], Rows(Address("output"), units)),
        f"{layer.node.op.replace('_', ' ')}, {rows} x {depth} to {units} units",
        reads={"input": layer.tensor("input")},
        writes={"output": layer.tensor("output")},
    )


PLANNERS: dict[str, Planner] = {
    "fully_connected": _fully_connected,
    "integer_fully_connected": _fully_connected,
}
