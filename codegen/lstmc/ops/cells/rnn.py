"""The plain recurrent cell, which has no gate."""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from lstmc.graph import Array, Fault
from lstmc.ops.activations import TANH, Activation
from lstmc.ops.base import Attributes, Cost, Values
from lstmc.ops.quantization import Scale
from lstmc.ops.recurrence import (
    OUTPUT_STATE,
    Clip,
    Recurrence,
    RecurrentAttributes,
    StatePorts,
    States,
    clipped,
)

# Its one sum counts as a gate, so that the layer can treat it as it does any other cell's.
GATE = "hidden"


class RnnScales(Attributes):
    """The integers that stand for an RNN's tensors."""

    input: Scale
    output: Scale


class RnnAttributes(RecurrentAttributes):
    activation: Activation = TANH
    gate_clip: Clip = 0
    direction: Literal["forward", "backward"] = "forward"
    # With these, the layer is compiled as an `integer_rnn`.
    integers: RnnScales | None = None


class Rnn(Recurrence):
    """A plain RNN over one step or a sequence: h = activation(W x + R h + bias)."""

    name = "rnn"
    attributes = RnnAttributes
    states = (OUTPUT_STATE,)
    input_ports = {GATE: "input_weights"}
    recurrent_ports = {GATE: "recurrent_weights"}
    bias_ports = {GATE: "bias"}
    weight_ports = ("input_weights", "recurrent_weights", "bias")
    matrices = {"precision": ("input_weights",), "recurrent_precision": ("recurrent_weights",)}

    @property
    def has_usual_activations(self) -> bool:
        return bool(self.layer.attributes.activation == TANH)

    def check_ports(self) -> Iterator[Fault]:
        for family in (self.input_ports, self.recurrent_ports, self.bias_ports):
            yield from self.require(family, [GATE], "every RNN needs it")

    def step(self, weights: Values, fed: Mapping[str, Array], states: States) -> States:
        attributes, [h] = self.layer.attributes, states
        total = fed[GATE] + weights["bias"] + self.recurrent_product(weights, GATE, h)
        return (attributes.activation(clipped(total, attributes.gate_clip)),)

    def update_cost(self) -> Cost:
        attributes = self.layer.attributes
        each: Cost = attributes.activation.cost + Cost(other_flops=int(attributes.gate_clip > 0))
        return each * self.cells

    def calibrated_scales(
        self,
        given: Scale,
        ranges: Mapping[StatePorts, tuple[float, float]],
        scale_for: Callable[[float, float], Scale],
    ) -> RnnScales:
        return RnnScales(input=given, output=scale_for(*ranges[OUTPUT_STATE]))

    def state_scales(self) -> tuple[Scale, ...]:
        return (self.layer.attributes.integers.output,)
