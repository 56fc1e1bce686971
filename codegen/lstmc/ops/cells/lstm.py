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
CELL_STATE = StatePorts("c", "cell_state_in", "cell_state_out")
NORM_EPSILON = 1e-8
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
        if self.has("projection_bias") and not self.projected:
            yield Fault(
                f"expected {self.prefix}projection_weights beside it, found none",
                "Add the weights, or remove the bias.",
                self.prefix + "projection_bias",
            )

    def other_shapes(self) -> list[ShapeRule]:
        return [
            ([*PEEPHOLES.values(), *NORM_WEIGHTS.values()], (self.cells,), "cells"),
            (["projection_weights"], (self.output_width, self.cells), "outputs, cells"),
            (["projection_bias"], (self.output_width,), "outputs"),
        ]

    def idle_weights(self, zero: Collection[StatePorts]) -> list[str]:
        idle = super().idle_weights(zero)
        if CELL_STATE in zero:
            idle += [PEEPHOLES["input"], PEEPHOLES["forget"]]
            if not self.coupled:
                idle += [INPUT_WEIGHTS["forget"], RECURRENT_WEIGHTS["forget"], BIASES["forget"]]
        return idle

    def step(self, weights: Values, fed: Mapping[str, Array], states: States) -> States:
        attributes, (old_h, old_c) = self.layer.attributes, states

        def gate_sum(gate: str, c: Array) -> Array:
            return self._gate_sum(weights, gate, fed[gate], old_h, c)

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

    def _gate_sum(self, weights: Values, gate: str, fed: Array, h: Array, c: Array) -> Array:
        attributes, bias = self.layer.attributes, weights[BIASES[gate]]
        limit = 0
        if self.saturates and attributes.integers.sum_limits:
            limit = attributes.integers.sum_limits[GATES.index(gate)]
        norm_weights = weights.get(NORM_WEIGHTS[gate])
        z = clipped(fed + bias if norm_weights is None else fed, limit)
        z = clipped(z + self.recurrent_product(weights, gate, h), limit)
        if PEEPHOLES.get(gate) in weights:
            z = clipped(z + weights[PEEPHOLES[gate]] * c, limit)
        if norm_weights is not None:
            deviation = np.sqrt(z.var(axis=1, keepdims=True) + NORM_EPSILON)
            z = norm_weights * (z - z.mean(axis=1, keepdims=True)) / deviation + bias
        return clipped(z, attributes.gate_clip)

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
            row += Cost(other_flops=6 * self.cells + 1, transcendentals=1) * gates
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
