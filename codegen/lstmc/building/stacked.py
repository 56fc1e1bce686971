"""Recurrent weights as most frameworks hold them: gates in one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Operand, Value
from lstmc.graph import Array, Shape, TensorType, format_shape, refusal
from lstmc.ops.cells.gru import RECURRENT_BIAS, Gru
from lstmc.ops.recurrence import Recurrence


def sized(name: str, array: Array, shape: Shape) -> Array:
    """The array, if it has the shape that the rest of the model asks of it."""
    if array.shape != shape:
        raise refusal(
            f"expected shape {format_shape(shape)} for {name}, found {format_shape(array.shape)}",
            "The sizes disagree with the weights: check the input's shape, or export again.",
        )
    return array


class RecurrentResult(NamedTuple):
    sequence: Value
    # The last value of each state, the output's first.
    states: list[Value]


@dataclass(frozen=True)
class StackedCell:
    """One direction of a layer. Each array has the rows of one gate after those of another."""

    kind: type[Recurrence]
    input: Array
    recurrent: Array
    bias: Array | None = None
    projection: Array | None = None
    # A second bias, which the framework adds to the recurrent products.
    recurrent_bias: Array | None = None
    # The order of the gates, where it is not the kind's own.
    gates: Sequence[str] = ()
    # Only a GRU has this attribute.
    reset: Literal["after", "before"] = "after"

    @property
    def state_widths(self) -> list[int]:
        cells = len(self.recurrent) // len(self.kind.input_ports)
        return [self.recurrent.shape[1], *(cells for _ in self.kind.states[1:])]

    @property
    def ports(self) -> dict[str, Operand]:
        kind, ports = self.kind, dict[str, Operand]()
        for family, rows in (
            (kind.input_ports, self.input),
            (kind.recurrent_ports, self.recurrent),
        ):
            ports |= {family[gate]: part for gate, part in self._by_gate(rows).items()}
        return ports | self._bias_ports() | {"projection_weights": self.projection}

    @property
    def attributes(self) -> dict[str, Any]:
        """Those that the weights depend on."""
        return {"reset": self.reset} if self.kind is Gru else {}

    def _by_gate(self, rows: Array) -> dict[str, Array]:
        gates = self.gates or tuple(self.kind.input_ports)
        return dict(zip(gates, np.split(rows, len(gates)), strict=True))

    def _bias_ports(self) -> dict[str, Array]:
        """A gate's two biases add up, unless a reset gate multiplies one of them."""
        bias = np.zeros(len(self.input), np.float32) if self.bias is None else self.bias
        ports = {self.kind.bias_ports[gate]: part for gate, part in self._by_gate(bias).items()}
        if self.recurrent_bias is None:
            return ports
        for gate, part in self._by_gate(self.recurrent_bias).items():
            if self.kind is Gru and gate == "candidate" and self.reset == "after":
                ports[RECURRENT_BIAS] = part
            else:
                port = self.kind.bias_ports[gate]
                ports[port] = ports[port] + part
        return ports

    def run(
        self,
        builder: GraphBuilder,
        x: Value,
        initial: Sequence[Value] = (),
        mask: Value | None = None,
        **attributes: Any,
    ) -> RecurrentResult:
        """Add the layer, batch first unless told otherwise. `initial` has every state, or none."""
        ports = {"input": x, **self.ports}
        ports.update(zip((state.initial for state in self.kind.states), initial, strict=False))
        ports["mask"] = mask
        outputs = ["output", *(state.final for state in self.kind.states)]
        attributes = {"time_major": False, **self.attributes, **attributes}
        sequence, *states = builder.node(self.kind.name, ports, outputs, **attributes).values()
        return RecurrentResult(sequence, states)

    def run_carried(
        self,
        builder: GraphBuilder,
        x: Value,
        start: Sequence[Array] = (),
        mask: Value | None = None,
        **attributes: Any,
    ) -> RecurrentResult:
        """`run`, with the state kept in the context. A reset restores `start`, or else zero."""
        batch = x.shape[1 if attributes.get("time_major") else 0]
        states = [
            builder.state_input(f"{builder.label}.{state.letter}", TensorType((batch, width)))
            for state, width in zip(self.kind.states, self.state_widths, strict=True)
        ]
        result = self.run(builder, x, states, mask, **attributes)
        for index, state in enumerate(states):
            initial = None
            if start:
                rows = np.broadcast_to(start[index], state.shape)
                initial = builder.constant(rows, f"{state.name}.initial")
            builder.carry(state, result.states[index], initial)
        return result
