"""The LSTM cell: four gates and two states, with optional peepholes, layer norm and projection."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Literal

import numpy as np
from pydantic import PositiveFloat, StrictBool

from lstmc.graph import Array, Fault
from lstmc.ops.activations import SIGMOID, TANH, Activation
from lstmc.ops.base import Attributes, Cost, Values
from lstmc.ops.precision import Precision, multiply
from lstmc.ops.quantization import Scale
from lstmc.ops.recurrence import (
    OUTPUT_STATE,
    Clip,
    Recurrence,
    RecurrentAttributes,
    ShapeRule,
    StatePorts,
    States,
    clipped,
)

GATES = ("input", "forget", "cell", "output")
INPUT_WEIGHTS = {gate: f"input_to_{gate}_weights" for gate in GATES}
AUX_WEIGHTS = {gate: f"aux_input_to_{gate}_weights" for gate in GATES}
RECURRENT_WEIGHTS = {gate: f"recurrent_to_{gate}_weights" for gate in GATES}
PEEPHOLES = {gate: f"cell_to_{gate}_weights" for gate in GATES if gate != "cell"}
NORM_WEIGHTS = {gate: f"{gate}_layer_norm_weights" for gate in GATES}
BIASES = {gate: "cell_bias" if gate == "cell" else f"{gate}_gate_bias" for gate in GATES}
# With layer norm, the usual biases come after it. Only recognised cells have these too.
BIASES_BEFORE_NORM = {gate: f"{gate}_bias_before_norm" for gate in GATES}
CELL_STATE = StatePorts("c", "cell_state_in", "cell_state_out")
# A cell that has not stopped growing by the end of the calibration data gets this much room.
_CELL_HEADROOM = 2


class LstmScales(Attributes):
    """The integers that stand for an LSTM's tensors. `hidden` is what a projection reads."""

    input: Scale
    output: Scale
    cell: Scale
    hidden: Scale
    # Where each gate's sum saturates, after every addition to it.
    sum_limits: tuple[PositiveFloat, PositiveFloat, PositiveFloat, PositiveFloat] | None = None


class _CellAttributes(RecurrentAttributes):
    activation: Activation = TANH
    gate_activation: Activation = SIGMOID
    output_activation: Activation | None = None
    cell_clip: Clip = 0
    proj_clip: Clip = 0
    gate_clip: Clip = 0
    # Which gate of a coupled pair is one minus the other. The forget ports always give the other.
    derived_gate: Literal["input", "forget"] = "input"
    projection_precision: Precision = "f32"
    norm_epsilon: PositiveFloat = 1e-8
    # Whether layer norm takes a mean and a variance of each gate's sums, or of all together.
    norm_span: Literal["gate", "all"] = "gate"

    @property
    def new_cell_activation(self) -> Activation:
        return self.output_activation or self.activation


class LstmAttributes(_CellAttributes):
    direction: Literal["forward", "backward"] = "forward"
    # With these, the layer is compiled as an `integer_lstm`.
    integers: LstmScales | None = None


class BidirectionalLstmAttributes(_CellAttributes):
    merge_outputs: StrictBool = False


class Lstm(Recurrence):
    """An LSTM over one step or a sequence; the ports that are present choose the variant."""

    name = "lstm"
    attributes, bidirectional_attributes = LstmAttributes, BidirectionalLstmAttributes
    states = (OUTPUT_STATE, CELL_STATE)
    input_ports, recurrent_ports, bias_ports = INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES
    aux_ports = AUX_WEIGHTS
    weight_ports = (
        *INPUT_WEIGHTS.values(),
        *RECURRENT_WEIGHTS.values(),
        *PEEPHOLES.values(),
        *NORM_WEIGHTS.values(),
        *BIASES.values(),
        *BIASES_BEFORE_NORM.values(),
        "projection_weights",
        "projection_bias",
    )
    matrices = {
        "precision": tuple(INPUT_WEIGHTS.values()),
        "recurrent_precision": tuple(RECURRENT_WEIGHTS.values()),
        "projection_precision": ("projection_weights",),
    }

    @property
    def coupled(self) -> bool:
        return not (self.has(INPUT_WEIGHTS["input"]) or self.has(RECURRENT_WEIGHTS["input"]))

    @property
    def gates(self) -> tuple[str, ...]:
        return GATES[1:] if self.coupled else GATES

    @property
    def peepholes(self) -> tuple[str, ...]:
        """The gates that look at the cell."""
        return tuple(gate for gate in self.gates if gate in PEEPHOLES and self.has(PEEPHOLES[gate]))

    @property
    def normalized(self) -> bool:
        return self.has(NORM_WEIGHTS["output"])

    @property
    def normalizes_together(self) -> bool:
        return self.normalized and self.layer.attributes.norm_span == "all"

    @property
    def norm_groups(self) -> list[tuple[str, ...]]:
        """The gates that share a mean and a variance."""
        if self.normalizes_together:
            return [self.gates]
        return [(gate,) for gate in self.gates] if self.normalized else []

    @property
    def product_bias_ports(self) -> dict[str, str]:
        if not self.normalized:
            return BIASES
        return BIASES_BEFORE_NORM if self.has(BIASES_BEFORE_NORM["output"]) else {}

    @property
    def projected(self) -> bool:
        return self.has("projection_weights")

    @property
    def has_usual_activations(self) -> bool:
        attributes = self.layer.attributes
        chosen = attributes.gate_activation, attributes.activation, attributes.new_cell_activation
        return chosen == (SIGMOID, TANH, TANH)

    @property
    def adds_bias_to_products(self) -> bool:
        return not self.normalized

    @property
    def output_width(self) -> int:
        if not self.projected:
            return self.cells
        return self.commonest_size(RECURRENT_WEIGHTS.values(), axis=-1)

    @property
    def recurrent_dimensions(self) -> str:
        return "cells, outputs" if self.projected else "cells, cells: there is no projection"

    def check_ports(self) -> Iterator[Fault]:
        for family in (INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES):
            yield from self.require(family, GATES[1:], "every LSTM needs it")
            if not self.coupled:
                rule = "the input gate needs both matrices and a bias, or none when coupled (CIFG)"
                yield from self.require(family, ["input"], rule)
        for family in (BIASES, NORM_WEIGHTS, AUX_WEIGHTS):
            if self.coupled and self.has(family["input"]):
                yield Fault(
                    "expected nothing, as the input gate has no matrices and so is coupled (CIFG)",
                    "Remove it, or give the input gate its weights.",
                    self.prefix + family["input"],
                )
        if any(map(self.has, PEEPHOLES.values())):
            gates = [gate for gate in self.gates if gate in PEEPHOLES]
            yield from self.require(PEEPHOLES, gates, "peepholes are all present or all absent")
        if any(self.has(NORM_WEIGHTS[gate]) for gate in self.gates):
            rule = "layer norm weights are all present or all absent"
            yield from self.require(NORM_WEIGHTS, self.gates, rule)
        if any(map(self.has, BIASES_BEFORE_NORM.values())):
            for family in (BIASES_BEFORE_NORM, NORM_WEIGHTS):
                yield from self.require(family, self.gates, "a gate has a bias before layer norm")
        if self.normalizes_together and self.peepholes:
            yield Fault("expected no peepholes, as all gates are normalised before the cell is new")
        if self.has("projection_bias") and not self.projected:
            yield Fault(
                f"expected {self.prefix}projection_weights beside it, found none",
                "Add the weights, or remove the bias.",
                self.prefix + "projection_bias",
            )

    def other_shapes(self) -> list[ShapeRule]:
        return [
            ([*PEEPHOLES.values(), *NORM_WEIGHTS.values()], (self.cells,), "cells"),
            (BIASES_BEFORE_NORM.values(), (self.cells,), "cells"),
            (["projection_weights"], (self.output_width, self.cells), "outputs, cells"),
            (["projection_bias"], (self.output_width,), "outputs"),
        ]

    def idle_weights(self, zero: Collection[StatePorts]) -> list[str]:
        idle = super().idle_weights(zero)
        if CELL_STATE in zero:
            idle += [PEEPHOLES["input"], PEEPHOLES["forget"]]
            if not self.coupled:
                families = [NORM_WEIGHTS, BIASES]
                if not self.normalizes_together:
                    families += [INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES_BEFORE_NORM]
                idle += [ports["forget"] for ports in families]
        return idle

    def step(self, weights: Values, fed: Mapping[str, Array], states: States) -> States:
        attributes, (old_h, old_c) = self.layer.attributes, states

        def gate_sum(gate: str, c: Array) -> Array:
            return self._gate_sum(weights, gate, fed, old_h, c)

        f = attributes.gate_activation(gate_sum("forget", old_c))
        if "input" in fed:
            i = attributes.gate_activation(gate_sum("input", old_c))
        elif attributes.derived_gate == "input":
            i = 1 - f
        else:
            i, f = f, 1 - f
        g = attributes.activation(gate_sum("cell", old_c))
        c = self.stored(clipped(f * old_c + i * g, attributes.cell_clip), "cell")
        h = attributes.gate_activation(gate_sum("output", c)) * attributes.new_cell_activation(c)
        if "projection_weights" in weights:
            matrix, precision = weights["projection_weights"], attributes.projection_precision
            h = multiply(self.stored(h, "hidden"), matrix, precision, centred=False)
            h = clipped(h + weights.get("projection_bias", 0), attributes.proj_clip)
        return h, c

    def _gate_sum(
        self, weights: Values, gate: str, fed: Mapping[str, Array], h: Array, c: Array
    ) -> Array:
        attributes = self.layer.attributes
        z = self._total(weights, gate, fed[gate], h, c)
        if self.normalized:
            rows = z
            if self.normalizes_together:
                rows = np.hstack([self._total(weights, each, fed[each], h, c) for each in fed])
            deviation = np.sqrt(rows.var(axis=1, keepdims=True) + attributes.norm_epsilon)
            centred = z - rows.mean(axis=1, keepdims=True)
            z = weights[NORM_WEIGHTS[gate]] * centred / deviation + weights[BIASES[gate]]
        return clipped(z, attributes.gate_clip)

    def _total(self, weights: Values, gate: str, fed: Array, h: Array, c: Array) -> Array:
        """A gate's sum before any normalisation."""
        attributes, limit = self.layer.attributes, 0
        if self.saturates and attributes.integers.sum_limits:
            limit = attributes.integers.sum_limits[GATES.index(gate)]
        biases = self.product_bias_ports
        z = clipped(fed + weights[biases[gate]] if biases else fed, limit)
        z = clipped(z + self.recurrent_product(weights, gate, h), limit)
        if PEEPHOLES.get(gate) in weights:
            z = clipped(z + weights[PEEPHOLES[gate]] * c, limit)
        return z

    def update_cost(self) -> Cost:
        attributes, gates = self.layer.attributes, len(self.gates)
        # The new cell takes three flops, and its output one.
        flops = 4 + 2 * len(self.peepholes) + int(self.coupled)
        if attributes.gate_clip:
            flops += gates
        if attributes.cell_clip:
            flops += 1
        per_cell = Cost(other_flops=flops) + attributes.gate_activation.cost * (gates - 1)
        per_cell += attributes.activation.cost + attributes.new_cell_activation.cost
        row: Cost = per_cell * self.cells
        if self.normalized:
            # Two sums of C - 1 additions, four elementwise steps, two means, epsilon, one rsqrt.
            for group in self.norm_groups:
                row += Cost(other_flops=6 * len(group) * self.cells + 1, transcendentals=1)
        if self.projected:
            extras = int(self.has("projection_bias")) + int(attributes.proj_clip > 0)
            row += Cost(self.cells, extras) * self.output_width
        return row

    def calibrated_scales(
        self,
        given: Scale,
        ranges: Mapping[StatePorts, tuple[float, float]],
        scale_for: Callable[[float, float], Scale],
    ) -> LstmScales:
        low, high = ranges[CELL_STATE]
        whole_bits = math.ceil(math.log2(max(-low, high, 0.5) * _CELL_HEADROOM))
        cell = Scale(dtype="int16", scale=2.0 ** (min(whole_bits, 15) - 15))
        output = scale_for(*ranges[OUTPUT_STATE])
        return LstmScales(input=given, output=output, cell=cell, hidden=scale_for(-1, 1))

    def state_scales(self) -> tuple[Scale, ...]:
        return self.layer.attributes.integers.output, self.layer.attributes.integers.cell
