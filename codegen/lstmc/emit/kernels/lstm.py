"""The LSTM's time loop and products. The cell's own arithmetic is in lstm_cell.py."""

from dataclasses import dataclass, replace

import numpy as np

from lstmc.emit.kernel import Kernel, Planner, Settings
from lstmc.emit.kernels.lstm_cell import CellPlan, cell_weights, folded_scales, plan_cell, stacked
from lstmc.emit.loops import Address, Loop, Rows, cover
from lstmc.emit.product import Factor, Product, Products, choose_tile, padded, round_up
from lstmc.graph import TensorType
from lstmc.ops import OPERATIONS, Layer
from lstmc.ops.cells.lstm import BIASES, INPUT_WEIGHTS, RECURRENT_WEIGHTS, Lstm, LstmAttributes
from lstmc.ops.precision import rounds_operands

# Steps whose inputs are multiplied together, sharing each weight load.
_STEPS_AHEAD = 4
# With fewer inputs, storing and reloading those sums costs more than the loads that it saves.
_LEAST_WIDTH_AHEAD = 8


@dataclass(frozen=True)
class StatePlan:
    """`pointer` holds the state throughout, starting as a copy of `initial` or as `zero`."""

    pointer: str
    initial: str | None
    type: TensorType
    zero: int


@dataclass(frozen=True)
class Lookahead:
    """Every `steps` steps, the input products of that many; `rest` serves the last few."""

    steps: int
    whole: Product
    rest: Product | None
    whole_steps: int


@dataclass(frozen=True)
class Finish:
    """What is left to do for a batch row once the cell and the projection have run."""

    loops: tuple[Loop, ...]
    projected: Address | None
    clip: float
    hidden: Address
    output: Address | None
    zero_when_masked: bool


@dataclass(frozen=True)
class LstmPlan:
    states: list[StatePlan]
    steps: Loop
    lookahead: Lookahead | None
    sums: str
    gates: list[Product]
    batch: Loop
    mask: Address | None
    cell: CellPlan
    projection: Product | None
    finish: Finish | None


def state_plans(layer: Layer[LstmAttributes]) -> list[StatePlan]:
    kinds, scales = OPERATIONS[layer.node.op].infer(layer), layer.attributes.integers
    zeros = scales.output.zero_point if scales and layer.node.op != "lstm" else 0, 0
    plans = []
    for pointer, (_, old, new), zero in zip(("hidden", "cell"), Lstm.states, zeros, strict=True):
        kind = kinds[new]
        assert isinstance(kind, TensorType)
        plans.append(StatePlan(pointer, old if layer.has(old) else None, kind, zero))
    return plans


def sequence_rows(cell: Lstm, loop: Loop, pointer: str, width: int) -> tuple[Rows, int]:
    """The batch rows of the loop's current step, and the stride to the next step's."""
    (steps, batch), attributes = cell.steps_and_batch, cell.layer.attributes
    by_step, by_row = (batch * width, width) if attributes.time_major else (width, steps * width)
    first = Address(pointer)
    if attributes.direction == "backward":
        first, by_step = first + (steps - 1) * by_step, -by_step
    return Rows(first.along(loop, by_step), by_row), by_step


class _LstmPlanner(Products):
    def __init__(self, layer: Layer[LstmAttributes], settings: Settings) -> None:
        super().__init__()
        self.layer, self.settings, self.cell = layer, settings, Lstm(layer)
        self.lanes = settings.target.isa.lanes
        steps, batch = self.cell.steps_and_batch
        self.steps, self.batch = Loop("step", 0, steps), Loop("b", 0, batch)
        # Gates lie end to end, and only the last one is padded.
        self.width = round_up(len(self.cell.gates) * self.cell.cells, self.lanes)
        self.hidden = Rows(Address("hidden"), self.cell.output_width)
        self.headers = ("lstmc_cell.h", *["lstmc_normalize.h"] * self.cell.normalized)

    def sequence(self, pointer: str, width: int) -> tuple[Rows, int]:
        return sequence_rows(self.cell, self.steps, pointer, width)

    def gate_products(self) -> tuple[Lookahead | None, list[Product]]:
        cell, steps, batch = self.cell, self.steps.stop, self.batch.stop
        scales, attributes = folded_scales(cell, self.settings), self.layer.attributes
        self.weights |= cell_weights(cell, scales)
        start, sums = None, Rows(Address("sums"), self.width)
        if not cell.normalized:
            self.weights["bias"] = padded(stacked(cell, BIASES, scales), self.lanes)
            start = Rows(Address("bias"), 0)
        by_gate = [1 if cell.normalized else scales[gate] for gate in cell.gates]
        gains = padded(np.repeat(by_gate, cell.cells), self.lanes)

        def product(name: str, rows: int, factors: list[Factor], start: Rows | None) -> Product:
            families = (INPUT_WEIGHTS if f.name == "x" else RECURRENT_WEIGHTS for f in factors)
            matrix = padded(np.hstack([stacked(cell, f, None) for f in families]), self.lanes)
            is_input = factors[0].name == "x"
            precision = attributes.precision if is_input else attributes.recurrent_precision
            tile = choose_tile(rows, len(matrix), self.settings.target, precision)
            return self.plan(
                name, matrix, tile, rows, factors, start, sums, gains=gains, centred=is_input
            )

        inputs, by_step = self.sequence("input", cell.input_width)
        x, h = Factor("x", inputs, cell.input_width), Factor("h", self.hidden, cell.output_width)
        together = attributes.precision == attributes.recurrent_precision
        together &= not rounds_operands(attributes.precision)
        if batch > 1 or steps == 1 or (together and cell.input_width < _LEAST_WIDTH_AHEAD):
            self.scratch["gates"] = TensorType((batch, self.width))
            if together:
                return None, [product("weights", batch, [x, h], start)]
            first = product("input_weights", batch, [x], start)
            return None, [first, product("recurrent_weights", batch, [h], sums)]
        ahead = min(steps, _STEPS_AHEAD)
        self.scratch["gates"] = TensorType((ahead, self.width))
        whole = product(
            "input_weights", ahead, [replace(x, rows=Rows(inputs.address, by_step))], start
        )
        rest = replace(whole, rows=steps % ahead) if steps % ahead else None
        lookahead = Lookahead(ahead, whole, rest, steps - steps % ahead)
        return lookahead, [product("recurrent_weights", 1, [h], sums)]

    def projection(self, to: Rows) -> Product:
        layer, cells, batch = self.layer, self.cell.cells, self.batch.stop
        self.scratch["unprojected"] = TensorType((batch, cells))
        start, matrix = None, layer.constant("projection_weights")
        if layer.has("projection_bias"):
            self.weights["projection_bias"] = layer.constant("projection_bias")
            start = Rows(Address("projection_bias"), 0)
        m = Factor("m", Rows(Address("unprojected"), cells), cells)
        precision = layer.attributes.projection_precision
        tile = choose_tile(batch, len(matrix), self.settings.target, precision)
        return self.plan("projection", matrix, tile, batch, [m], start, to, centred=False)

    def whole(self) -> LstmPlan:
        layer, cell, batch = self.layer, self.cell, self.batch
        lookahead, gates = self.gate_products()
        width, hidden = cell.output_width, self.hidden.along(batch)
        output = self.sequence("output", width)[0].along(batch) if layer.has("output") else None
        mask = self.sequence("mask", 1)[0].along(batch) if layer.has("mask") else None
        results, projection, projected, finish = [hidden], None, None, None
        if cell.projected:
            # A masked row keeps its state, so the projection must not write over it.
            if mask:
                self.scratch["projected"] = TensorType((batch.stop, width))
            projection = self.projection(Rows(Address("projected"), width) if mask else self.hidden)
            if mask or layer.attributes.proj_clip:
                projected = projection.result.along(batch)
            results = [Address("unprojected").along(batch, cell.cells)]
        if projected or (output and (mask or projection)):
            zero = mask is not None and layer.attributes.masked_output == "zero"
            loops = cover("j", width, self.lanes, self.lanes)
            finish = Finish(loops, projected, layer.attributes.proj_clip, hidden, output, zero)
        elif output:
            results.append(output)
        sums, state = gates[0].result.along(batch), Address("cell").along(batch, cell.cells)
        return LstmPlan(
            state_plans(layer),
            self.steps,
            lookahead,
            f"gates + step % {lookahead.steps} * {self.width}" if lookahead else "gates",
            gates,
            batch,
            mask,
            plan_cell(cell, self.settings, sums, state, results),
            projection,
            finish,
        )


def _summary(cell: Lstm) -> str:
    steps, batch = cell.steps_and_batch
    traits = {
        "backward": cell.layer.attributes.direction == "backward",
        "coupled gates": cell.coupled,
        "peepholes": bool(cell.peepholes),
        "layer norm": cell.normalized,
        f"projected to {cell.output_width}": cell.projected,
        "masked": cell.layer.has("mask"),
    }
    sizes = f"LSTM, inputs {cell.input_width}, cells {cell.cells}, steps {steps}, batch {batch}"
    return ", ".join([sizes, *(trait for trait, present in traits.items() if present)])


def _lstm(layer: Layer[LstmAttributes], settings: Settings) -> Kernel:
    planner = _LstmPlanner(layer, settings)
    return lstm_kernel(layer, planner.whole(), planner)


def lstm_kernel(layer: Layer[LstmAttributes], plan: object, products: Products) -> Kernel:
    writes = {"output": layer.tensor("output")} if layer.has("output") else {}
    for state, port in zip(state_plans(layer), [state.final for state in Lstm.states], strict=True):
        if layer.has(port):
            writes[state.pointer] = layer.tensor(port)
        else:
            products.scratch[state.pointer] = state.type
    live = ("input", "mask", *(state.initial for state in Lstm.states))
    return Kernel(
        layer.node.op,
        plan,
        _summary(Lstm(layer)),
        reads={port: layer.tensor(port) for port in live if layer.has(port)},
        writes=writes,
        scratch=products.scratch,
        weights=products.weights,
        # The initial states are read once, before anything else is written.
        in_place=frozenset(
            {
                ("hidden", "output_state_in"),
                ("output", "output_state_in"),
                ("cell", "cell_state_in"),
            }
        ),
        headers=products.headers,
        passes=Lstm(layer).steps_and_batch[0],
        states={state.pointer: state.type for state in state_plans(layer)},
    )


PLANNERS: dict[str, Planner] = {"lstm": _lstm}
