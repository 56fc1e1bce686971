"""The product of live rows with constant weights: its tile, its packing and its loops.

A tile keeps rows x vectors sums in registers. Each weight vector is loaded once for all its rows,
and multiplied by one scalar of each. The weights are packed in the order in which they are read.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lstmc.emit.arithmetic import Arithmetic
from lstmc.emit.loops import Address, Loop, Rows, Vector, cover
from lstmc.graph import Array, TensorType
from lstmc.ops.activations import IDENTITY, Activation
from lstmc.ops.precision import Precision
from lstmc.targets import Target

# Scalars come four to a load, and so the depth loop takes four steps a pass.
QUAD = 4
# A second tile shape doubles the code, so it must save this share of the time.
_PRICE_OF_A_SHAPE = 0.02
ONE_GROUP = Loop("group", 0, 1)


@dataclass(frozen=True)
class Tile:
    """`lanes` is the width of a float vector, which a sum in half precision doubles."""

    rows: int
    vectors: int
    lanes: int
    arithmetic: Arithmetic

    @property
    def columns(self) -> int:
        return self.vectors * self.arithmetic.width


def choose_tile(rows: int, columns: int, target: Target, precision: Precision = "f32") -> Tile:
    """The tile that needs the fewest issue slots among those that fit the registers."""
    arithmetic = Arithmetic.of(precision, target)
    tiling, vectors = arithmetic.tiling, math.ceil(columns / arithmetic.width)

    def step_slots(r: int, v: int) -> float:
        loads = v / tiling.vectors_per_load + r / tiling.scalars_per_load
        return max(r * v, tiling.sums_in_flight) + loads + 1

    def slots(tile: Tile) -> float:
        parts = [
            (down.passes * across.passes, down.step, across.step)
            for down in cover("", rows, tile.rows)
            for across in cover("", vectors, tile.vectors)
        ]
        total = sum(n * step_slots(r, v) for n, r, v in parts)
        return total * (1 + _PRICE_OF_A_SHAPE * len(parts))

    candidates = (
        Tile(r, v, target.isa.lanes, arithmetic)
        for r in range(1, min(rows, tiling.most_rows) + 1)
        for v in range(1, min(vectors, tiling.most_sums // r) + 1)
        if r * v + r * tiling.registers_per_row + tiling.weight_registers <= target.isa.registers
    )
    return min(candidates, key=slots)


def round_up(size: int, multiple: int) -> int:
    return size + -size % multiple


def padded(matrix: Array, lanes: int) -> Array:
    """With zeros after the first axis, up to a whole number of vectors."""
    return np.pad(matrix, [(0, -len(matrix) % lanes), *[(0, 0)] * (matrix.ndim - 1)])


def pack(matrix: Array, tile: Tile) -> Array:
    """[columns, depth] as panels of the tile's width, each holding one depth after another."""
    whole = padded(matrix, tile.arithmetic.width)
    panels = (whole[at : at + tile.columns] for at in range(0, len(whole), tile.columns))
    return np.concatenate([tile.arithmetic.interleave(panel) for panel in panels])


@dataclass(frozen=True)
class Factor:
    """Rows of `depth` scalars, `step` to a multiply-add.

    A product's factors lie side by side along the weights' depth.
    """

    name: str
    rows: Rows
    depth: int
    step: int = 1

    @property
    def quads(self) -> Loop:
        return Loop("k", 0, self.depth - self.depth % (QUAD * self.step), QUAD * self.step)

    @property
    def singles(self) -> Loop:
        return Loop("k", self.quads.stop, self.depth, self.step)


@dataclass(frozen=True)
class Block:
    """The tiles of one shape. A narrow one sums in several `ways`, to have enough in flight."""

    rows: Loop
    columns: Loop
    width: int
    ways: int

    @property
    def sums(self) -> range:
        """Those of one row."""
        return range(math.ceil(self.columns.step / self.width))

    def sum(self, row: int, index: int, step: int = 0) -> str:
        """The accumulator that takes a step of the depth."""
        way = step % self.ways
        return f"sum{row}_{index}{f'_{way}' if way else ''}"

    def holder(self, vector: Vector) -> tuple[int, int]:
        """Which sum holds a float vector's columns, and in which of its parts."""
        return divmod(vector.index, self.width // self.columns.lanes)

    def burst(self, step: int, index: int) -> tuple[int, int]:
        """Weights come four vectors to a burst: which of a pass's holds this one, and where."""
        return divmod(step * len(self.sums) + index, QUAD)


@dataclass(frozen=True)
class Rounding:
    """Each row of `source` goes to the product's own factor, and its range to `ranges`."""

    rows: Loop
    source: Factor
    ranges: Rows
    centred: bool
    summed: bool


def _range_size(arithmetic: Arithmetic) -> int:
    """A rounded row has its reach, its centre and, where weights have offsets, its bytes' sum."""
    return 3 if arithmetic.precision == "uint8" else 2


@dataclass(frozen=True)
class Product:
    """result = activation(start + factors x weights); a start of None is zero.

    Bytes that were not `rounded_from` floats give their sums as they are, in 32 bits.
    `arrays` has the "weights" and, for integers, each column's "scales", "totals" and "offsets".
    """

    tile: Tile
    rows: int
    columns: int
    arrays: Mapping[str, Address]
    factors: tuple[Factor, ...]
    start: Rows | None
    result: Rows
    activation: Activation = IDENTITY
    rounded_from: Factor | None = None

    @property
    def depth(self) -> int:
        return sum(factor.depth for factor in self.factors)

    @property
    def rounding(self) -> Rounding | None:
        if self.rounded_from is None:
            return None
        return Rounding(
            Loop("row", 0, self.rows),
            self.rounded_from,
            Rows(Address("ranges"), _range_size(self.tile.arithmetic)),
            centred="totals" in self.arrays,
            summed="offsets" in self.arrays,
        )

    @property
    def panels(self) -> list[tuple[Loop, list[Block]]]:
        """Columns go outermost, so that a panel stays in the cache for all the rows."""
        rows, width = cover("row", self.rows, self.tile.rows), self.tile.arithmetic.width
        return [
            (columns, [Block(down, columns, width, self._ways(down, columns)) for down in rows])
            for columns in cover("column", self.columns, self.tile.columns, self.tile.lanes)
        ]

    def _ways(self, rows: Loop, columns: Loop) -> int:
        if self.depth < 4 * QUAD or self.tile.arithmetic.operands:
            return 1
        sums, in_flight = (
            rows.step * len(columns.vectors),
            self.tile.arithmetic.tiling.sums_in_flight,
        )
        return next((ways for ways in (4, 2) if ways * sums <= in_flight), 1)


class Products:
    """Plans the products of one kernel, and gathers the weights, scratch and headers they need."""

    def __init__(self) -> None:
        self.weights: dict[str, Array] = {}
        self.scratch: dict[str, TensorType] = {}
        self.headers: tuple[str, ...] = ()

    def plan(
        self,
        name: str,
        matrix: Array,
        tile: Tile,
        rows: int,
        factors: Sequence[Factor],
        start: Rows | None,
        result: Rows,
        *,
        activation: Activation = IDENTITY,
        gains: Array | float = 1.0,
        centred: bool = True,
        groups: Loop = ONE_GROUP,
    ) -> Product:
        """`matrix` is [columns, depth], with each group's columns after the last one's."""
        arithmetic = tile.arithmetic
        arrays = self.store(name, arithmetic.encode(matrix, gains, centred=centred), tile, groups)
        self.headers += arithmetic.headers
        source = None
        if arithmetic.operands:
            [source] = factors
            factors = [self._rounded(source, rows, tile)]
        columns = len(matrix) // groups.stop
        return Product(
            tile, rows, columns, arrays, tuple(factors), start, result, activation, source
        )

    def store(
        self, name: str, arrays: Mapping[str, Array], tile: Tile, groups: Loop
    ) -> dict[str, Address]:
        """Pack the "weights", and pad the arrays that have an element for each column."""
        addresses = {}
        for kind, array in arrays.items():
            parts = [
                pack(part, tile) if kind == "weights" else padded(part, tile.lanes)
                for part in np.split(array, groups.stop)
            ]
            pointer = name if kind == "weights" else f"{name}_{kind}"
            self.weights[pointer] = np.concatenate(parts)
            addresses[kind] = Address(pointer).along(groups, parts[0].size)
        return addresses

    def _rounded(self, source: Factor, rows: int, tile: Tile) -> Factor:
        """What lies past a row's end is never set, and meets only weights of zero."""
        arithmetic = tile.arithmetic
        assert arithmetic.operands
        depth = round_up(source.depth, arithmetic.step)
        pointer, stride = f"{arithmetic.operand_name}_rows", round_up(depth, tile.lanes)
        self.reserve(pointer, TensorType((rows * stride,), arithmetic.operands))
        self.reserve("ranges", TensorType((rows * _range_size(arithmetic),)))
        return Factor(source.name, Rows(Address(pointer), stride), depth, arithmetic.step)

    def reserve(self, pointer: str, kind: TensorType) -> None:
        """Products run one after another, so they share their scratch."""
        self.scratch[pointer] = max(kind, self.scratch.get(pointer, kind), key=lambda t: t.size)
