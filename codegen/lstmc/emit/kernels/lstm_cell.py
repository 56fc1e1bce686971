"""The cell's arithmetic for one batch row: from the gates' sums to the new state."""

import math
from dataclasses import dataclass

import numpy as np

from lstmc.emit.arithmetic import Arithmetic
from lstmc.emit.kernel import Settings
from lstmc.emit.loops import Address, Loop, cover
from lstmc.graph import FLOAT32, Array
from lstmc.ops.activations import Activation
from lstmc.ops.cells.lstm import (
    BIASES,
    NORM_EPSILON,
    NORM_WEIGHTS,
    PEEPHOLES,
    Lstm,
)

# LSTMC_SIGMOID_SCALE and LSTMC_TANH_SCALE of the runtime headers, which tests hold these to.
_ACCURATE_SCALE = float.fromhex("0x1.d801bep-4") / math.log(2)
_FAST_SCALE = float.fromhex("0x1.2e4468p-4") / 2
SIGMOID_SCALES = {"accurate": _ACCURATE_SCALE, "fast": _FAST_SCALE}


@dataclass(frozen=True)
class Gate:
    """One gate's sums, and what happens to them before its activation."""

    name: str
    sums: Address
    activation: Activation
    # What is left to apply of the factor that the activation wants, if the weights cannot hold it.
    scale: float
    clip: float
    peephole: Address | None
    norm_weights: Address | None
    norm_bias: Address | None


@dataclass(frozen=True)
class CellPlan:
    """`fractions` marks the usual activations, which share divisions; see lstmc_cell.h."""

    cells: int
    loops: tuple[Loop, ...]
    fractions: bool
    cell_gates: list[Gate]
    output_gate: Gate
    # The coupled gate that is one minus the gate with weights, if there is one.
    derived_gate: str | None
    cell_clip: float
    new_cell_activation: Activation
    norm_epsilon: float
    state: Address
    results: list[Address]


def _gate_scales(cell: Lstm, settings: Settings) -> dict[str, float]:
    """What each gate's sum is multiplied by on its way to the activation."""
    attributes = cell.layer.attributes
    if not cell.has_usual_activations:
        return dict.fromkeys(cell.gates, 1.0)
    scale = SIGMOID_SCALES[settings.activations]
    scales = {gate: 2 * scale if gate == "cell" else scale for gate in cell.gates}
    if cell.coupled and attributes.derived_gate == "forget":
        # 1 - sigmoid(z) is sigmoid(-z), so the kernel can always derive the input gate.
        scales["forget"] = -scale
    return scales


def folded_scales(cell: Lstm, settings: Settings) -> dict[str, float]:
    """The gates' scales where constants can take them at compile time, and else ones."""
    attributes = cell.layer.attributes
    precisions = attributes.precision, attributes.recurrent_precision
    if cell.normalized or all(Arithmetic.of(p, settings.target).takes_gains for p in precisions):
        return _gate_scales(cell, settings)
    return dict.fromkeys(cell.gates, 1.0)


def stacked(cell: Lstm, family: dict[str, str], scales: dict[str, float] | None) -> Array:
    """A family's tensors, gate after gate, each times its gate's scale."""
    gates = [gate for gate in cell.gates if gate in family]
    parts = [cell.layer.constant(family[gate]).astype(np.float64) for gate in gates]
    if scales:
        parts = [part * scales[gate] for gate, part in zip(gates, parts, strict=True)]
    return np.concatenate(parts).astype(FLOAT32)


def cell_weights(cell: Lstm, scales: dict[str, float]) -> dict[str, Array]:
    """Normalisation cancels any scale before it, so its own weights and bias take the scale."""
    weights = {}
    if cell.peepholes:
        weights["peepholes"] = stacked(cell, PEEPHOLES, None if cell.normalized else scales)
    if cell.normalized:
        weights["norm_weights"] = stacked(cell, NORM_WEIGHTS, scales)
        weights["norm_bias"] = stacked(cell, BIASES, scales)
    return weights


def plan_cell(
    cell: Lstm,
    settings: Settings,
    sums: Address,
    state: Address,
    results: list[Address],
) -> CellPlan:
    attributes, cells, target = cell.layer.attributes, cell.cells, settings.target
    fractions, scales = cell.has_usual_activations, folded_scales(cell, settings)

    def gate(name: str) -> Gate:
        offset = cell.gates.index(name) * cells
        has_peephole = name in cell.peepholes
        return Gate(
            name,
            sums + offset,
            attributes.activation if name == "cell" else attributes.gate_activation,
            _gate_scales(cell, settings)[name] / scales[name],
            attributes.gate_clip * abs(scales[name]),
            Address("peepholes") + cell.peepholes.index(name) * cells if has_peephole else None,
            Address("norm_weights") + offset if cell.normalized else None,
            Address("norm_bias") + offset if cell.normalized else None,
        )

    derived = "input" if fractions else attributes.derived_gate
    # An in-order core needs independent work to hide its latencies, and shorter fits need more.
    vectors = (4 if settings.activations == "fast" else 2) if target.in_order else 1
    return CellPlan(
        cells,
        cover("j", cells, vectors * target.isa.lanes, target.isa.lanes),
        fractions,
        [gate(name) for name in cell.gates[:-1]],
        gate("output"),
        derived if cell.coupled else None,
        attributes.cell_clip,
        attributes.new_cell_activation,
        NORM_EPSILON,
        state,
        results,
    )
