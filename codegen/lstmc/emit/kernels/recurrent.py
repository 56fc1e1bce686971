"""A recurrent layer of any kind and number type: its time loop, products, mask and states.

The update of the states comes from emit/cells/.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from lstmc.emit.c_text import call
from lstmc.emit.cells import UPDATES
from lstmc.emit.cells.base import CellUpdate, Row
from lstmc.emit.encodings.base import EncodedMatrix
from lstmc.emit.kernel import Kernel, Planner, Settings
from lstmc.emit.loops import Address, Loop, Rows
from lstmc.emit.product import Band, Operand, Product, Resources, tile_for
from lstmc.emit.tiles import round_up
from lstmc.graph import FLOAT32, DType, TensorType
from lstmc.ops import Layer, as_recurrence
from lstmc.ops.real_meaning import zero_point

# Steps whose inputs are multiplied together, sharing each weight load.
_STEPS_AHEAD = 4
# With fewer inputs, storing and reloading those sums costs more than the loads that it saves.
_LEAST_WIDTH_AHEAD = 8


class Move(NamedTuple):
    """A copy or a fill, which happens under `condition` if there is one."""

    condition: str | None
    statement: str


@dataclass(frozen=True)
class RecurrentPlan:
    """A step runs `gates` and `late`, updates each unmasked `row`, projects, and makes `moves`."""

    initial_states: list[Move]
    steps: Loop
    sums_type: DType
    sums: str
    # Products, by the condition under which each runs; and by what each computes.
    lookahead: dict[str, list[Band]]
    gates: dict[str, list[Band]]
    late: list[Band]
    batch: Loop
    mask: str | None
    cell: CellUpdate
    row: Row
    projection: list[Band]
    moves: list[Move]


def _copy(to: Address, source: Address, count: int) -> str:
    return call("memcpy", to, source, f"{count} * sizeof *{to.base}")


def _fill(to: Address, byte: int, count: int) -> str:
    return call("memset", to, byte, f"{count} * sizeof *{to.base}")


class _Planner:
    def __init__(self, layer: Layer[Any], settings: Settings) -> None:
        self.layer = layer
        self.recurrence = recurrence = as_recurrence(layer)
        self.cell = cell = UPDATES[layer.node.op](recurrence, settings)
        self.resources = Resources(dict(cell.weights), headers=cell.headers)
        steps, batch = recurrence.steps_and_batch
        self.steps, self.batch = Loop("step", 0, steps), Loop("b", 0, batch)
        self.tiled_steps, _ = as_recurrence(settings.tiled_like(layer)).steps_and_batch
        self.states = {state.initial.removesuffix("_in"): state for state in recurrence.states}
        # Gates lie end to end, and only the last one is padded.
        width = round_up(len(recurrence.gates) * recurrence.cells, settings.target.isa.lanes)
        self.sums = Rows(Address("sums"), width)
        self.dtype = layer.type("input").dtype
        # Each state's type, and the byte that stands for zero in it.
        kinds = [(FLOAT32, 0)] * len(self.states)
        if self.dtype != FLOAT32:
            kinds = [(scale.element, scale.zero_point) for scale in recurrence.state_scales()]
        self.state_types, self.zeros = {}, {}
        for (pointer, state), (dtype, zero) in zip(self.states.items(), kinds, strict=True):
            self.state_types[pointer] = TensorType(recurrence.state_shape(state), dtype)
            self.zeros[pointer] = zero
        # Integers saturate between additions. If one gate keeps its sums apart, all do: a single
        # recurrent product then serves them, at the price of one addition each.
        can_share = all(map(recurrence.shares_accumulator, recurrence.gates))
        self.keeps_apart = self.dtype != FLOAT32 or not can_share
        self.joined = None if self.keeps_apart or cell.late else cell.input.joined(cell.recurrent)
        # The last output, which the recurrent product reads.
        self.hidden = Rows(Address("output_state"), recurrence.output_width)
        if cell.has_finer_state:
            self.hidden = self._scratch_rows("last_output", recurrence.output_width, self.dtype)

    def _sequence(self, pointer: str, width: int) -> tuple[Rows, Rows]:
        """From the current step on: its batch rows, and its first row's later steps."""
        steps, batch = self.recurrence.steps_and_batch
        first, by_step, by_row = Address(pointer), width, steps * width
        if self.layer.attributes.time_major:
            by_step, by_row = batch * width, width
        if self.recurrence.is_backward:
            first, by_step = first + (steps - 1) * by_step, -by_step
        current = first.along(self.steps, by_step)
        return Rows(current, by_row), Rows(current, by_step)

    def _current(self, port: str, width: int) -> Address | None:
        return self._sequence(port, width)[0].along(self.batch) if self.layer.has(port) else None

    def _product(self, prefix: str, matrix: EncodedMatrix, rows: int) -> Product:
        return Product(self.resources, prefix, matrix, tile_for(matrix, rows))

    def _steps_ahead(self) -> int:
        is_narrow = self.joined and self.recurrence.input_width < _LEAST_WIDTH_AHEAD
        # A batch shares the weight loads already.
        if self.batch.stop > 1 or is_narrow:
            return 1
        ahead = min(self.tiled_steps, _STEPS_AHEAD)
        return tile_for(self.cell.input, ahead).rows if self.cell.input.saves_scratch else ahead

    def _lookahead(self, ahead: int) -> dict[str, list[Band]]:
        _, by_step = self._sequence("input", self.recurrence.input_width)
        x, products = Operand(by_step, self.recurrence.input_width), {}
        product, rest = self._product("input_", self.cell.input, ahead), self.steps.stop % ahead
        if rest:
            last = self.steps.stop - rest
            products[f"step == {last}"] = product.plan(rest, [x], self.sums, padded=True)
        if self.steps.stop >= ahead:
            products[f"step % {ahead} == 0"] = product.plan(ahead, [x], self.sums, padded=True)
        return products

    def _gates(self, ahead: int, *, looks_ahead: bool) -> dict[str, list[Band]]:
        cell, batch, sums, products = self.cell, self.batch.stop, self.sums, {}
        by_row, _ = self._sequence("input", self.recurrence.input_width)
        x = Operand(by_row, self.recurrence.input_width)
        h = Operand(self.hidden, self.recurrence.output_width)
        if self.joined and ahead == 1:
            product = self._product("", self.joined, batch)
            return {"sums": product.plan(batch, [x, h], sums, padded=True)}
        if not looks_ahead:
            product = self._product("input_", cell.input, batch * ahead)
            products["input sums"] = product.plan(batch, [x], sums, padded=True)
        if self.keeps_apart:
            sums = self._scratch_rows("recurrent_sums", sums.stride, cell.recurrent.result_type)
        product, adds = self._product("recurrent_", cell.recurrent, batch), not self.keeps_apart
        products["recurrent sums"] = product.plan(batch, [h], sums, adds=adds, padded=True)
        return products

    def _late_product(self, operand: Rows) -> list[Band]:
        assert self.cell.late
        array = "recurrent_sums" if self.keeps_apart else "sums"
        first = Address(array) + len(self.recurrence.early_gates) * self.recurrence.cells
        product, sums = (
            self._product("late_", self.cell.late, self.batch.stop),
            Rows(first, self.sums.stride),
        )
        rows = [Operand(operand, operand.stride)]
        return product.plan(self.batch.stop, rows, sums, adds=not self.keeps_apart)

    def _row(self, results: list[Address], late_operand: Rows | None) -> Row:
        arrays = ["sums", "recurrent_sums"] if self.keeps_apart else ["sums"]
        firsts = [Address(array).along(self.batch, self.sums.stride) for array in arrays]
        sums = {
            gate: [first + index * self.recurrence.cells for first in firsts]
            for index, gate in enumerate(self.recurrence.gates)
        }
        states = [
            Address(pointer).along(self.batch, kind.shape[-1])
            for pointer, kind in self.state_types.items()
        ]
        return Row(sums, states, results, late_operand.along(self.batch) if late_operand else None)

    def _scratch_rows(self, pointer: str, width: int, dtype: DType) -> Rows:
        kind = TensorType((self.batch.stop, width), dtype)
        return Rows(self.resources.reserve(pointer, kind), width)

    def _initial_states(self) -> list[Move]:
        moves = []
        for pointer, state in self.states.items():
            to, size = Address(pointer), self.state_types[pointer].size
            if self.layer.has(state.initial):
                copy = _copy(to, Address(state.initial), size)
                moves.append(Move(f"{pointer} != {state.initial}", copy))
            else:
                moves.append(Move(None, _fill(to, self.zeros[pointer], size)))
        if self.cell.has_finer_state:
            size = self.state_types["output_state"].size
            shown = self.cell.show_state(self.hidden.address, Address("output_state"), size)
            moves.append(Move(None, shown))
        return moves

    def plan(self) -> RecurrentPlan:
        cell, batch, width = self.cell, self.batch, self.recurrence.output_width
        ahead, sums_type = self._steps_ahead(), cell.input.result_type
        self.resources.reserve(
            "gates", TensorType((ahead, batch.stop, self.sums.stride), sums_type)
        )
        lookahead = self._lookahead(ahead) if min(ahead, self.steps.stop) > 1 else {}
        gates = self._gates(ahead, looks_ahead=bool(lookahead))
        late, late_operand = [], None
        if cell.late:
            late_operand = self._scratch_rows("late_operand", width, self.dtype)
            late = self._late_product(late_operand)
        hidden, output = self.hidden.along(batch), self._current("output", width)
        flag = self._current("mask", 1)
        mask = flag.element if flag else None
        results = [hidden, output] if output else [hidden]
        projection, moves = [], []
        if cell.projection:
            source = self._scratch_rows("unprojected", self.recurrence.cells, self.dtype)
            # A masked row keeps its state, so the projection must not write over it.
            to = self._scratch_rows("projected", width, self.dtype) if mask else self.hidden
            product = self._product("projection_", cell.projection, batch.stop)
            projection = product.plan(batch.stop, [Operand(source, source.stride)], to)
            projected = to.along(batch)
            moves = [Move(mask, _copy(at, projected, width)) for at in results if at != projected]
            results = [source.along(batch)]
        if mask and output and self.layer.attributes.masked_output == "hold":
            moves.append(Move(f"!{mask}", _copy(output, hidden, width)))
        elif mask and output:
            moves.append(Move(f"!{mask}", _fill(output, zero_point(self.layer, "output"), width)))
        return RecurrentPlan(
            self._initial_states(),
            self.steps,
            sums_type,
            f"gates + step % {ahead} * {self.sums.stride}" if lookahead else "gates",
            lookahead,
            gates,
            late,
            batch,
            mask,
            cell,
            self._row(results, late_operand),
            projection,
            moves,
        )

    def summary(self) -> str:
        recurrence = self.recurrence
        words = [recurrence.name.upper(), f"inputs {recurrence.input_width}"]
        words += [
            f"cells {recurrence.cells}",
            f"steps {self.steps.stop}",
            f"batch {self.batch.stop}",
        ]
        if recurrence.is_backward:
            words.append("backward")
        words += self.cell.traits
        if self.cell.projection:
            words.append(f"projected to {recurrence.output_width}")
        if self.layer.has("mask"):
            words.append("masked")
        return ", ".join(words)


def _recurrent(layer: Layer[Any], settings: Settings) -> Kernel:
    planner = _Planner(layer, settings)
    plan, states = planner.plan(), planner.states
    reads = ["input", "mask", *(state.initial for state in states.values())]
    writes = {"output": "output"} | {pointer: state.final for pointer, state in states.items()}
    for pointer, state in states.items():
        if not layer.has(state.final):
            planner.resources.reserve(pointer, planner.state_types[pointer])
    # The initial states are read once, before anything else is written.
    in_place = {(pointer, state.initial) for pointer, state in states.items()}
    return planner.resources.kernel(
        "recurrent",
        plan,
        planner.summary(),
        reads={port: layer.tensor(port) for port in reads if layer.has(port)},
        writes={pointer: layer.tensor(port) for pointer, port in writes.items() if layer.has(port)},
        in_place=frozenset({*in_place, ("output", "output_state_in")}),
        passes=planner.steps.stop,
        states=planner.state_types,
    )


PLANNERS: dict[str, Planner] = dict.fromkeys(UPDATES, _recurrent)
