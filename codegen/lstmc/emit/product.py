"""The product of live rows with constant weights, for every number type.

Rows are prepared if the encoding needs it, and then tile functions accumulate and finish them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lstmc.emit.c_text import c_type
from lstmc.emit.encodings.base import Argument, EncodedMatrix
from lstmc.emit.kernel import Kernel
from lstmc.emit.loops import Address, Loop, Rows, cover
from lstmc.emit.tile_function import TileFunction
from lstmc.emit.tiles import Tile, choose_tile, pack, round_up
from lstmc.graph import Array, DType, TensorType

_ONE_GROUP = Loop("group", 0, 1)


class Operand(NamedTuple):
    rows: Rows
    depth: int


class TileCall(NamedTuple):
    """The tiles of one shape in a panel: one call for each pass of `rows`."""

    rows: Loop
    function: TileFunction
    arguments: list[Argument]


class Band(NamedTuple):
    """In each pass of `loop`, `preparation` runs for each of `rows`, and then the tiles do.

    They go a panel of columns at a time, so that its weights stay in the cache for all the rows.
    """

    loop: Loop
    rows: Loop
    preparation: list[str]
    panels: dict[Loop, list[TileCall]]


@dataclass
class Resources:
    """What the products of one kernel need from the program around it."""

    weights: dict[str, Array] = field(default_factory=dict)
    scratch: dict[str, TensorType] = field(default_factory=dict)
    headers: tuple[str, ...] = ()
    tiles: dict[str, TileCall] = field(default_factory=dict)

    def reserve(self, pointer: str, kind: TensorType) -> Address:
        """Products run one after another, so they share their scratch."""
        if pointer not in self.scratch or self.scratch[pointer].size < kind.size:
            self.scratch[pointer] = kind
        return Address(pointer)

    def kernel(self, template: str, plan: object, summary: str, **rest: Any) -> Kernel:
        return Kernel(template, plan, summary, **vars(self), **rest)


def tile_for(encoding: EncodedMatrix, rows: int, groups: int = 1) -> Tile:
    columns = len(encoding.weights) // groups
    return choose_tile(rows, columns, encoding.multiply_add, encoding.planes)


class Product:
    """A matrix, stored for its tile in arrays whose names start with `prefix`.

    With `groups`, each pass of that loop takes the next equal share of the columns.
    """

    def __init__(
        self,
        resources: Resources,
        prefix: str,
        encoding: EncodedMatrix,
        tile: Tile,
        groups: Loop = _ONE_GROUP,
    ) -> None:
        self._resources, self._encoding, self._tile = resources, encoding, tile
        self._lanes = encoding.multiply_add.isa.lanes
        self._columns = len(encoding.weights) // groups.stop
        self._arrays: dict[str, Address] = {}
        resources.headers += encoding.headers
        arrays = {"weights": encoding.weights, "bias": encoding.bias, **encoding.per_column}
        for name, array in arrays.items():
            if array is not None:
                shares = [self._stored(share) for share in np.split(array, groups.stop)]
                resources.weights[prefix + name] = np.concatenate(shares)
                self._arrays[name] = Address(prefix + name).along(groups, shares[0].size)

    def _stored(self, array: Array) -> Array:
        if array.ndim > 1:
            return pack(array, self._tile, self._encoding.multiply_add)
        return np.pad(array, (0, -len(array) % self._lanes))

    def plan(
        self,
        rows: int,
        operands: Sequence[Operand],
        result: Rows,
        *,
        adds: bool = False,
        padded: bool = False,
    ) -> list[Band]:
        """It `adds` to the result or else to its bias. A `padded` result takes whole vectors."""
        start = Rows(self._arrays["bias"], 0) if "bias" in self._arrays else None
        columns = round_up(self._columns, self._lanes) if padded else self._columns
        panels = cover("column", columns, self._tile.columns)
        height = self._tile.rows if self._encoding.saves_scratch else rows
        return [
            self._band(loop, panels, operands, result if adds else start, result)
            for loop in cover("band", rows, height)
        ]

    def _band(
        self,
        loop: Loop,
        panels: Sequence[Loop],
        operands: Sequence[Operand],
        start: Rows | None,
        result: Rows,
    ) -> Band:
        operands = [Operand(rows.from_row(loop), depth) for rows, depth in operands]
        start, result = start.from_row(loop) if start else None, result.from_row(loop)
        band = Band(loop, Loop("row", 0, loop.step), [], {})
        if self._encoding.prepares:
            operands = [self._prepare(band, *operands)]
        for columns in panels:
            band.panels[columns] = [
                self._call(rows, columns, operands, start, result)
                for rows in cover("row", loop.step, self._tile.rows)
            ]
        return band

    def _prepare(self, band: Band, source: Operand) -> Operand:
        """What lies past a prepared row's end is never set, and meets only weights of zero."""
        encoding, rows = self._encoding, band.rows
        depth = round_up(source.depth, encoding.multiply_add.step)
        stride = round_up(depth, self._lanes)
        kind = TensorType((rows.stop, encoding.planes, stride), encoding.operand_type)
        prepared = self._resources.reserve(f"{kind.dtype.name}_rows", kind)
        if encoding.row_values:
            self._resources.reserve("row_values", TensorType((rows.stop, len(encoding.row_values))))
        planes = Rows(prepared.along(rows, encoding.planes * stride), stride)
        row_values = Address("row_values").along(rows, len(encoding.row_values))
        band.preparation.extend(encoding.prepare(planes, row_values, source.rows.along(rows)))
        return Operand(Rows(prepared, stride), depth)

    def _call(
        self,
        rows: Loop,
        columns: Loop,
        operands: Sequence[Operand],
        start: Rows | None,
        result: Rows,
    ) -> TileCall:
        encoding, names = self._encoding, ("x", "h")[: len(operands)]
        arguments: list[Argument] = []

        def read(name: str, dtype: DType, address: Address) -> None:
            arguments.append(Argument(f"const {c_type(dtype)} *{name}", address))

        def stride(name: str, matrix: Rows, height: int = rows.step) -> None:
            if height > 1:
                arguments.append(Argument(f"ptrdiff_t {name}_stride", matrix.stride))

        to = result.along(rows).along(columns)
        arguments.append(Argument(f"{c_type(encoding.result_type)} *result", to))
        stride("result", result)
        if start:
            read("start", encoding.start_type, start.along(rows).along(columns))
            stride("start", start)
        for name, (matrix, depth) in zip(names, operands, strict=True):
            first = matrix.address.along(rows, encoding.planes * matrix.stride)
            read(name, encoding.operand_type, first)
            stride(name, matrix, rows.step * encoding.planes)
            arguments.append(Argument(f"ptrdiff_t {name}_depth", depth))
        depth = sum(operand.depth for operand in operands)
        read("weights", encoding.weights.dtype, self._arrays["weights"].along(columns, depth))
        for name, array in encoding.per_column.items():
            read(name, array.dtype, self._arrays[name].along(columns))
        if encoding.row_values:
            row_values = Address("row_values").along(rows, len(encoding.row_values))
            arguments.append(Argument("const float *row_values", row_values))
        function = TileFunction(encoding, rows.step, columns.step, names, start is not None)
        tile_call = TileCall(rows, function, arguments + encoding.constants)
        self._resources.tiles[function.name] = tile_call
        return tile_call
