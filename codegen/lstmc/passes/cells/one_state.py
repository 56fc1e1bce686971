"""A step of a cell whose only state is its output, between reading it and making it a layer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lstmc.building.draft import Operand
from lstmc.building.editor import Replacements
from lstmc.building.views import View, Views
from lstmc.graph import Array
from lstmc.ops.activations import Activation
from lstmc.ops.recurrence import OUTPUT_STATE, Recurrence
from lstmc.passes.cells.gates import Gate
from lstmc.passes.cells.sums import operand


@dataclass(frozen=True)
class GateWeights:
    """`recurrent` is None in a step that has no state to read."""

    activation: Activation
    clip: float
    input: Array
    recurrent: Array | None
    bias: Array

    def starts_as(self, other: "GateWeights") -> bool:
        """Whether both give the same from a zero state."""
        return (
            (self.activation, self.clip) == (other.activation, other.clip)
            and are_close(self.input, other.input)
            and are_close(self.bias, other.bias)
        )


def gate_weights(gate: Gate | None, inputs: list[View], state: View | None) -> GateWeights | None:
    """None unless the gate has a product with each of these, and no other term."""
    if not gate or gate.sum.scaled or not inputs:
        return None
    products, sources = gate.sum.products, [*inputs, state] if state else inputs
    if products.keys() != {source.key for source in sources}:
        return None
    forward = np.hstack([products[source.key][1] for source in inputs])
    recurrent = products[state.key][1] if state else None
    return GateWeights(gate.activation, gate.clip, forward, recurrent, gate.sum.bias)


@dataclass(frozen=True)
class Step:
    """`inputs` lie side by side in the layer's input. A `state` of None is zero."""

    kind: type[Recurrence]
    attributes: dict[str, Any]
    gates: dict[str, GateWeights]
    other_weights: dict[str, Array]
    inputs: list[View]
    state: View | None
    result: View

    def starts_as(self, name: str, gate: Gate | None, inputs: list[View]) -> bool:
        """Whether a gate is what this step's gate of that name becomes for a zero state."""
        found = gate_weights(gate, inputs, None)
        return found is not None and found.starts_as(self.gates[name])

    def moved(
        self, views: Views, inputs: list[View], state: View | None, result: View
    ) -> "Step | None":
        """The same cell at another time, if its result can take a tensor's place."""
        if not is_whole(views, result):
            return None
        return replace(self, inputs=inputs, state=state, result=result)

    def built(self, views: Views) -> Replacements:
        builder, kind = views.builder, self.kind
        ports: dict[str, Operand] = {
            "input": builder.concat(list(map(views.fetch, self.inputs)), 1),
            OUTPUT_STATE.initial: views.fetch(self.state) if self.state else None,
            **self.other_weights,
        }
        for name, gate in self.gates.items():
            ports[kind.input_ports[name]] = gate.input
            ports[kind.recurrent_ports[name]] = gate.recurrent
            ports[kind.bias_ports[name]] = gate.bias
        [new] = builder.node(kind.name, ports, [OUTPUT_STATE.final], **self.attributes).values()
        return {self.result.tensor: builder.reshape(new, builder.value(self.result.tensor).shape)}


def is_whole(views: Views, view: View) -> bool:
    size = views.builder.value(view.tensor).type.size
    return np.array_equal(view.positions.ravel(), np.arange(size))


def unmasked(views: Views, state: View) -> View:
    """The result that a state takes wherever its mask holds, if it has one."""
    select = views.builder.writer(state.tensor, "select")
    return operand(views, select, "then", state) if select else state


def are_close(one: Array, other: Array) -> bool:
    """Equal, but for the rounding to float32 of constants that an exporter has folded."""
    return one.shape == other.shape and np.allclose(one, other, 2**-22, 2**-24)
