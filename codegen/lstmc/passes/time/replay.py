"""Builds the layers of a window again, for only some of its steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.graph import Array, Graph, TensorType, tensor_names
from lstmc.ops import OPERATIONS, Layer, recurrence_of
from lstmc.ops.axes import with_entry
from lstmc.ops.real_meaning import zero_point
from lstmc.ops.scan import connected


@dataclass(frozen=True)
class CarriedState:
    """What a recurrent layer or a loop passes from step to step."""

    word: str
    type: TensorType
    # The ports of its first and its last value, and their tensors if the layer has them.
    input_port: str
    output_port: str
    first: str | None
    last: str | None
    # What it starts from without a `first`; None is zero.
    default: Array | None


def carried_states(layer: Layer[Any]) -> list[CarriedState]:
    states = []
    if cell := recurrence_of(layer):
        types = OPERATIONS[layer.node.op].infer(layer)
        for letter, initial, final in cell.states:
            kind, zero = types[final], zero_point(layer, initial)
            assert isinstance(kind, TensorType)
            default = np.full(kind.shape, zero, kind.dtype) if zero else None
            ends = _tensor(layer, initial, 0), _tensor(layer, final, 0)
            states.append(CarriedState(letter, kind, initial, final, *ends, default))
    elif body := layer.node.body:
        for index, (name, state) in enumerate(body.state.items()):
            kind = body.inputs[name]
            default = body.constants[state.initial] if state.initial else None
            ends = _tensor(layer, "initial", index), _tensor(layer, "final", index)
            states.append(CarriedState("state", kind, "initial", "final", *ends, default))
    return states


def _tensor(layer: Layer[Any], port: str, index: int) -> str | None:
    return connected(layer, port)[index] if layer.has(port) else None


class Replay(GraphBuilder):
    """`values` has what stands for each tensor of the window, whose inputs take these types."""

    def __init__(self, window: Graph, inputs: Mapping[str, TensorType]) -> None:
        super().__init__(name for name in window.outputs if name not in window.inputs)
        self.values = {name: self.state_input(name, kind) for name, kind in inputs.items()}
        self.values |= {name: self.constant(a, name) for name, a in window.constants.items()}

    def replay(
        self,
        layer: Layer[Any],
        inputs: Mapping[str, list[Value]],
        finals: Sequence[str] = (),
        **attributes: Any,
    ) -> dict[str, list[Value]]:
        """The layer with these operands and attributes. `finals` has an output port per state."""
        node, operation = layer.node, OPERATIONS[layer.node.op]
        reads: dict[str, str | tuple[str, ...]] = {}
        for port in {**node.inputs, **inputs}:
            operands = inputs.get(port) or [self.values[name] for name in layer.tensors(port)]
            names = tuple(operand.name for operand in operands)
            reads[port] = names if operation.inputs[port].many else names[0]
        counts = {port: finals.count(port) for port in finals}
        counts |= {port: len(layer.tensors(port)) for port in node.outputs}
        fresh = {port: tuple(self.fresh(port) for _ in range(n)) for port, n in counts.items()}
        writes = {p: names if operation.many_outputs else names[0] for p, names in fresh.items()}
        self.add(
            replace(
                node, inputs=reads, outputs=writes, attributes={**node.attributes, **attributes}
            )
        )
        results = {port: list(map(self.value, names)) for port, names in fresh.items()}
        for port, old in node.outputs.items():
            self.values |= zip(tensor_names(old), results[port], strict=True)
        return results

    def resume(
        self, layer: Layer[Any], inputs: dict[str, list[Value]], starts: list[Value], steps: int
    ) -> list[Value]:
        """Run a recurrence for some steps from these states, and return the states after them."""
        states = carried_states(layer)
        for port in dict.fromkeys(state.input_port for state in states):
            pairs = zip(states, starts, strict=True)
            inputs[port] = [start for state, start in pairs if state.input_port == port]
        attributes: dict[str, Any] = {"passes": steps} if layer.node.body else {}
        results = self.replay(layer, inputs, [state.output_port for state in states], **attributes)
        return [results[state.output_port].pop(0) for state in states]

    def steady(self, tensor: str, axis: int, steps: int) -> Value:
        """Some steps of an operand that is the same all along time."""
        value = self.values[tensor]
        if value.shape[axis] == 1:
            return value
        first = self.slice(value, {axis: slice(1)})
        return self.broadcast(first, with_entry(value.shape, axis, steps))
