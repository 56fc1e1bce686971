"""The product of two live tensors, neither of which can be packed ahead of time."""

from dataclasses import dataclass

from lstmc.emit import fold
from lstmc.emit.c_text import definition
from lstmc.emit.kernel import Kernel, Planner, Settings
from lstmc.emit.loops import Loop, Nest, Rows, broadcast_strides, cover
from lstmc.emit.tiles import MultiplyAdd, choose_tile
from lstmc.graph import format_shape
from lstmc.ops import Layer
from lstmc.ops.base import Attributes


@dataclass(frozen=True)
class MatMulTile:
    """Each step of the depth adds a scalar of each row of `left` times a row of `right`."""

    rows: Loop
    accumulators: list[str]
    step: list[str]
    stores: list[str]


@dataclass(frozen=True)
class MatMulPlan:
    """`panels` has each loop over columns, with the tiles that cover its rows."""

    batch: tuple[Loop, ...]
    panels: dict[Loop, list[MatMulTile]]
    depth: Loop


def _tile(
    rows: Loop, columns: Loop, depth: Loop, left: Rows, right: Rows, result: Rows
) -> MatMulTile:
    tile = MatMulTile(rows, [], [], [])
    for row in range(rows.step):
        scalar = left.along(rows).along(depth) + row * left.stride
        tile.step.append(definition("float", f"left{row}", scalar.element))
        destination = result.along(rows).along(columns) + row * result.stride
        for vector in columns.vectors:
            tile.accumulators.append(f"sum{row}_{vector.index}")
            tile.stores.append(vector.store(destination, tile.accumulators[-1]))
    for vector in columns.vectors:
        operand, loaded = f"right{vector.index}", vector.load(right.along(depth).along(columns))
        tile.step.append(definition("lstmc_vec", operand, loaded))
        for row in range(rows.step):
            total = f"sum{row}_{vector.index}"
            tile.step.append(f"{total} = lstmc_fma_scalar({total}, {operand}, left{row});")
    return tile


def _matmul(layer: Layer[Attributes], settings: Settings) -> Kernel:
    shapes = {port: layer.shape(port) for port in ("left", "right", "output")}
    *leading, rows, columns = shapes["output"]
    depth = Loop("k", 0, shapes["left"][-1])
    strides = {k: broadcast_strides(shape, len(leading) + 2)[:-2] for k, shape in shapes.items()}
    nest = Nest.over(tuple(leading), strides)

    def matrix(port: str) -> Rows:
        return Rows(nest.row(port).along(nest.loops[-1], nest.strides[port][-1]), shapes[port][-1])

    left, right, result = matrix("left"), matrix("right"), matrix("output")
    plan: fold.Fold | MatMulPlan
    if columns == 1:
        # Each result is a dot product of two runs, so the vectors lie along the depth.
        row = Loop("row", 0, rows)
        across = fold.vector_loops(depth.stop, settings.target)
        operands, outer = (left.along(row), right.address), (*nest.loops, row)
        plan = fold.Fold(
            outer, (), across, operands, result.along(row), "lstmc_fma", combine="lstmc_add"
        )
    else:
        tile = choose_tile(rows, columns, MultiplyAdd.of_floats(settings.target.isa))
        down = cover("row", rows, tile.rows)
        panels = {}
        for panel in cover("column", columns, tile.columns, settings.target.isa.lanes):
            panels[panel] = [_tile(loop, panel, depth, left, right, result) for loop in down]
        plan = MatMulPlan(nest.loops, panels, depth)
    return Kernel(
        "fold" if columns == 1 else "matmul",
        plan,
        f"the product of {format_shape(shapes['left'])} and {format_shape(shapes['right'])}",
        reads={port: layer.tensor(port) for port in ("left", "right")},
        writes={"output": layer.tensor("output")},
        headers=fold.HEADERS,
    )


PLANNERS: dict[str, Planner] = {"matmul": _matmul}
