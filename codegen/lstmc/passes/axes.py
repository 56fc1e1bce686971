"""The axes along which a layer treats each position apart from the others."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from lstmc.graph import Shape
from lstmc.ops import OPERATIONS, Layer, recurrence_of
from lstmc.ops.elementwise import Elementwise
from lstmc.ops.normalization import RowWise
from lstmc.ops.windows import Windowed

# One such axis, by its number at each port that has it. An input may broadcast along it.
FreeAxis: TypeAlias = Mapping[str, int]


def free_axes(layer: Layer[Any]) -> list[FreeAxis]:
    """An operation that is not known here has none, which is always safe."""
    axes = ({p: a for p, a in axis.items() if layer.has(p) and a >= 0} for axis in _axes(layer))
    return list(axes)


def resized(layer: Layer[Any], axis: int, size: int) -> dict[str, Any]:
    """The attributes that change when a free axis of the output takes another size."""
    if layer.node.op not in ("reshape", "broadcast", "slice"):
        return {}
    shape = with_size(layer.shape("output"), axis, size)
    return {"sizes" if layer.node.op == "slice" else "shape": shape}


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def reshaped_axes(old: Shape, new: Shape) -> dict[int, int]:
    """For the axes that a reshape leaves whole, the old number by the new one."""

    def extents(shape: Shape) -> dict[tuple[int, int, int], int]:
        # Neighbouring axes of size 1 are alike, so they pair off in order.
        found: dict[tuple[int, int, int], int] = {}
        for axis, size in enumerate(shape):
            outer = math.prod(shape[:axis])
            found[outer, size, sum(key[:2] == (outer, size) for key in found)] = axis
        return found

    before = extents(old)
    return {axis: before[extent] for extent, axis in extents(new).items() if extent in before}


def _through(pairs: Mapping[int, int], port: str = "input") -> Iterator[FreeAxis]:
    return ({"output": new, port: old} for new, old in pairs.items())


def _right_aligned(layer: Layer[Any], axis: int) -> FreeAxis:
    behind = layer.type("output").rank - axis
    return {port: layer.type(port).rank - behind for port in (*layer.node.inputs, "output")}


def _axes(layer: Layer[Any]) -> Iterator[FreeAxis]:
    op, operation = layer.node.op, OPERATIONS[layer.node.op]
    if cell := recurrence_of(layer):
        batch = 1 - cell.time_axis if layer.type("input").rank == 3 else 0
        states = {port: 0 for state in cell.states for port in (state.initial, state.final)}
        yield {**dict.fromkeys(("input", "mask", "output"), batch), **states}
    elif not layer.has("output"):
        return
    elif isinstance(operation, Elementwise):
        yield from (_right_aligned(layer, axis) for axis in range(layer.type("output").rank))
    elif op == "matmul":
        rank = layer.type("output").rank
        yield from (_right_aligned(layer, axis) for axis in range(rank - 2))
        yield {"output": rank - 2, "left": layer.type("left").rank - 2}
        yield {"output": rank - 1, "right": layer.type("right").rank - 1}
    elif op in ("gather", "embedding_lookup"):
        yield from _lookup_axes(layer)
    elif op == "concat":
        rank = layer.type("output").rank
        joined = layer.attributes.axis % rank
        yield from _through({axis: axis for axis in range(rank) if axis != joined}, "inputs")
    elif layer.has("input"):
        yield from _through(_input_axes(layer))


def _lookup_axes(layer: Layer[Any]) -> Iterator[FreeAxis]:
    if layer.node.op == "embedding_lookup":
        yield {"output": 0, "lookups": 0}
        return
    rank, batch = layer.type("input").rank, layer.attributes.batch_dims
    axis, added = layer.attributes.axis % rank, layer.type("indices").rank - batch
    yield from ({"output": i, "input": i, "indices": i} for i in range(batch))
    yield from _through({axis + i: batch + i for i in range(added)}, "indices")
    others = (i for i in range(batch, rank) if i != axis)
    yield from _through({i if i < axis else i + added - 1: i for i in others})


def _input_axes(layer: Layer[Any]) -> Mapping[int, int]:
    """For an operation of one live input, its axis by the output's."""
    attributes, old, new = layer.attributes, layer.shape("input"), layer.shape("output")
    operation, every = OPERATIONS[layer.node.op], range(len(old))
    match layer.node.op:
        case "reshape":
            return reshaped_axes(old, new)
        case "transpose":
            return dict(enumerate(attributes.permutation))
        case "broadcast":
            return {i + len(new) - len(old): i for i in every}
        case "reduce" | "arg_max" | "arg_min":
            axes = attributes.axes if layer.node.op == "reduce" else (attributes.axis,)
            kept = [i for i in every if i not in axes and i - len(old) not in axes]
            return {i: i for i in kept} if attributes.keep_dims else dict(enumerate(kept))
        case "slice":
            free = [i for i in every if attributes.ranges[i] == range(old[i])]
        case "pad" | "tile":
            free = [i for i in every if old[i] == new[i]]
        case "quantize" | "dequantize":
            free = [i for i in every if attributes.axis not in (i, i - len(old))]
        case "fully_connected":
            free = list(every[:-1]) if old[-1] == layer.shape("weights")[1] else []
        case _ if isinstance(operation, RowWise):
            free = list(every[:-1])
        case _:
            free = [0] if isinstance(operation, Windowed) else []
    return {i: i for i in free}
