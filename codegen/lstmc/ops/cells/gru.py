"""The GRU cell: two gates, a candidate and one state."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Literal

from lstmc.graph import Array, Fault
from lstmc.ops.activations import SIGMOID, TANH, Activation
from lstmc.ops.base import Attributes, Cost, Values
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

GATES = ("update", "reset", "candidate")
INPUT_WEIGHTS = {gate: f"input_to_{gate}_weights" for gate in GATES}
RECURRENT_WEIGHTS = {gate: f"recurrent_to_{gate}_weights" for gate in GATES}
BIASES = {"update": "update_gate_bias", "reset": "reset_gate_bias", "candidate": "candidate_bias"}
# Added to the candidate's recurrent product before the reset gate multiplies it.
RECURRENT_BIAS = "recurrent_candidate_bias"


class GruScales(Attributes):
    """The integers that stand for a GRU's tensors.

    The state has 16 bits even where the output has 8. With an update gate near 1, each step's
    change would otherwise round to nothing.
    """

    input: Scale
    output: Scale
    state: Scale


class GruAttributes(RecurrentAttributes):
    activation: Activation = TANH
    gate_activation: Activation = SIGMOID
    gate_clip: Clip = 0
    # Whether the reset gate multiplies the candidate's recurrent product, or the state before it.
    reset: Literal["after", "before"] = "after"
    direction: Literal["forward", "backward"] = "forward"
    # With these, the layer is compiled as an `integer_gru`.
    integers: GruScales | None = None


class Gru(Recurrence):
    """A GRU over one step or a sequence: h = update x h + (1 - update) x candidate."""

    name = "gru"
    attributes = GruAttributes
    states = (OUTPUT_STATE,)
    keeps_finer_state = True
    input_ports, recurrent_ports, bias_ports = INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES
    weight_ports = (
        *INPUT_WEIGHTS.values(),
        *RECURRENT_WEIGHTS.values(),
        *BIASES.values(),
        RECURRENT_BIAS,
    )
    matrices = {
        "precision": tuple(INPUT_WEIGHTS.values()),
        "recurrent_precision": tuple(RECURRENT_WEIGHTS.values()),
    }

    @property
    def resets_after(self) -> bool:
        return bool(self.layer.attributes.reset == "after")

    def shares_accumulator(self, gate: str) -> bool:
        return gate != "candidate" or not self.resets_after

    @property
    def late_gates(self) -> tuple[str, ...]:
        return () if self.resets_after else ("candidate",)

    @property
    def has_usual_activations(self) -> bool:
        attributes = self.layer.attributes
        return (attributes.gate_activation, attributes.activation) == (SIGMOID, TANH)

    def check_ports(self) -> Iterator[Fault]:
        for family in (INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES):
            yield from self.require(family, GATES, "every GRU needs it")
        if self.has(RECURRENT_BIAS) and not self.resets_after:
            yield Fault(
                "expected nothing, as the reset gate comes before the product",
                f"Add it to {BIASES['candidate']}.",
                RECURRENT_BIAS,
            )

    def other_shapes(self) -> list[ShapeRule]:
        return [([RECURRENT_BIAS], (self.cells,), "cells")]

    def idle_weights(self, zero: Collection[StatePorts]) -> list[str]:
        idle = super().idle_weights(zero)
        has_bias = self.has(RECURRENT_BIAS) and self.layer.constant(RECURRENT_BIAS).any()
        if OUTPUT_STATE in zero and not has_bias:
            idle += [INPUT_WEIGHTS["reset"], BIASES["reset"]]
        return idle

    def step(self, weights: Values, fed: Mapping[str, Array], states: States) -> States:
        attributes, [h] = self.layer.attributes, states

        def gate_sum(gate: str, recurrent: Array) -> Array:
            return clipped(fed[gate] + weights[BIASES[gate]] + recurrent, attributes.gate_clip)

        def product(gate: str, rows: Array) -> Array:
            return self.recurrent_product(weights, gate, self.stored(rows, "output"))

        update = attributes.gate_activation(gate_sum("update", product("update", h)))
        reset = attributes.gate_activation(gate_sum("reset", product("reset", h)))
        if self.resets_after:
            recalled = reset * (product("candidate", h) + weights.get(RECURRENT_BIAS, 0))
        else:
            recalled = product("candidate", reset * h)
        candidate = attributes.activation(gate_sum("candidate", recalled))
        return (update * h + (1 - update) * candidate,)

    def update_cost(self) -> Cost:
        attributes = self.layer.attributes
        # The reset takes one flop, and the blend four.
        flops = 5 + int(self.has(RECURRENT_BIAS))
        if attributes.gate_clip:
            flops += len(GATES)
        activations: Cost = attributes.gate_activation.cost * 2 + attributes.activation.cost
        return (Cost(other_flops=flops) + activations) * self.cells

    def calibrated_scales(
        self,
        given: Scale,
        ranges: Mapping[StatePorts, tuple[float, float]],
        scale_for: Callable[[float, float], Scale],
    ) -> GruScales:
        low, high = ranges[OUTPUT_STATE]
        # A blend of tanh's results leaves their range only if it starts outside it.
        whole_bits = min(math.ceil(math.log2(max(-low, high, 1))), 15)
        state = Scale(dtype="int16", scale=2.0 ** (whole_bits - 15))
        output = state if given.dtype == "int16" else scale_for(low, high)
        return GruScales(input=given, output=output, state=state)

    def state_scales(self) -> tuple[Scale, ...]:
        return (self.layer.attributes.integers.state,)
