"""The all-integer LSTM: a step of one batch row at a time."""

from dataclasses import dataclass

from lstmc.emit.fixed_product import SCALAR_HEADER, FixedProduct, FixedProducts
from lstmc.emit.kernel import Kernel, Planner, Settings
from lstmc.emit.kernels.lstm import StatePlan, lstm_kernel, sequence_rows, state_plans
from lstmc.emit.loops import Address, Loop, Rows, cover
from lstmc.graph import INT32, TensorType
from lstmc.ops import Layer
from lstmc.ops.cells.lstm import LstmAttributes
from lstmc.ops.cells.lstm_fixed_point import FixedLstm
from lstmc.ops.fixed_point import TANH_REACH, TANH_TABLE

_ONCE = Loop("", 0, 1)


@dataclass(frozen=True)
class FixedGate:
    """`offset` is its place among the gates. Its function's argument is held within `most`."""

    name: str
    function: str
    offset: int
    # What the partial sums are held within, if they can reach it.
    limit: int | None
    most: int
    peephole: Address | None


@dataclass(frozen=True)
class IntegerLstmPlan:
    fixed: FixedLstm
    states: list[StatePlan]
    steps: Loop
    batch: Loop
    products: list[FixedProduct]
    cells: tuple[Loop, ...]
    gates: dict[str, FixedGate]
    # The gates that multiply the old cell and the new value.
    keeps: str
    admits: str
    most_cell: int
    projection: FixedProduct | None
    hidden: Address
    state: Address
    # Where the cell's output goes: the hidden state, or what the projection reads.
    squashed: Address
    mask: Address | None
    output: Address | None


def _gate(fixed: FixedLstm, name: str) -> FixedGate:
    cell, limit = fixed.cell, fixed.limits[name]
    function, reach = (
        ("tanh", TANH_REACH << 16) if name == "cell" else ("sigmoid", TANH_REACH << 17)
    )
    return FixedGate(
        name,
        function,
        cell.gates.index(name) * cell.cells,
        limit if limit < fixed.bound else None,
        min(reach, fixed.gate_limit, reach if cell.normalized else limit),
        Address(f"{name}_peephole") if name in fixed.peepholes else None,
    )


def _integer_lstm(layer: Layer[LstmAttributes], settings: Settings) -> Kernel:
    fixed, products = FixedLstm(layer), FixedProducts(settings.target)
    cell, scales = fixed.cell, fixed.scales
    steps, batch = (
        Loop(name, 0, n) for name, n in zip(("step", "b"), cell.steps_and_batch, strict=True)
    )

    def row(pointer: str, width: int) -> Address:
        return sequence_rows(cell, steps, pointer, width)[0].along(batch)

    squashed = hidden = Address("hidden").along(batch, cell.output_width)
    planned = []
    for name, matrix, scale, source in (
        ("input", fixed.input, scales.input, row("input", cell.input_width)),
        ("recurrent", fixed.recurrent, scales.output, hidden),
    ):
        products.reserve(
            sums := "gates" if name == "input" else name, TensorType(matrix.bias.shape, INT32)
        )
        rows = Rows(source, 0), Rows(Address(sums), 0)
        planned.append(products.fixed(f"{name}_weights", matrix, scale, _ONCE, *rows))
    projection = None
    if cell.projected:
        products.reserve("unprojected", TensorType((cell.cells,), scales.hidden.element))
        rows = Rows(squashed := Address("unprojected"), 0), Rows(hidden, 0)
        narrowing = fixed.projected, scales.output
        projection = products.fixed(
            "projection", fixed.projection, scales.hidden, _ONCE, *rows, narrowing
        )
    products.weights["curve"] = TANH_TABLE.astype(INT32)
    for gate, gain in fixed.peepholes.items():
        products.weights[f"{gate}_peephole"] = gain.factor.astype(INT32)
    if cell.normalized:
        products.weights["norm_weights"] = fixed.norm_weights.astype(INT32)
        products.weights["norm_bias"] = fixed.norm_bias.astype(INT32)
        products.headers += (SCALAR_HEADER,)
    is_swapped = cell.coupled and layer.attributes.derived_gate == "forget"
    plan = IntegerLstmPlan(
        fixed,
        state_plans(layer),
        steps,
        batch,
        planned,
        cover("j", cell.cells, settings.target.isa.lanes),
        {gate: _gate(fixed, gate) for gate in cell.gates},
        "input" if is_swapped else "forget",
        "forget" if is_swapped else "input",
        TANH_REACH << fixed.cell_bits,
        projection,
        hidden,
        Address("cell").along(batch, cell.cells),
        squashed,
        row("mask", 1) if layer.has("mask") else None,
        row("output", cell.output_width) if layer.has("output") else None,
    )
    return lstm_kernel(layer, plan, products)


PLANNERS: dict[str, Planner] = {"integer_lstm": _integer_lstm}
