"""LSTM weights as PyTorch, Keras and the audio formats hold them: four gates in one matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Operand, Value
from lstmc.graph import Array, Shape, TensorType, format_shape, refusal
from lstmc.ops.lstm_cell import BIASES, GATES, INPUT_WEIGHTS, RECURRENT_WEIGHTS, STATES


def sized(name: str, array: Array, shape: Shape) -> Array:
    """The array, if it has the shape that the rest of the model asks of it."""
    if array.shape != shape:
        raise refusal(
            f"expected shape {format_shape(shape)} for {name}, found {format_shape(array.shape)}",
            "The sizes disagree with the weights: check the input's shape, or export again.",
        )
    return array


class LstmResult(NamedTuple):
    sequence: Value
    h: Value
    c: Value


@dataclass(frozen=True)
class StackedCell:
    """The rows are those of the input, forget, cell and output gates, in that order."""

    input: Array
    recurrent: Array
    bias: Array | None = None
    projection: Array | None = None

    @property
    def state_widths(self) -> tuple[int, int]:
        """Of h and of c."""
        return self.recurrent.shape[1], len(self.recurrent) // 4

    @property
    def ports(self) -> dict[str, Operand]:
        bias = np.zeros(len(self.input), np.float32) if self.bias is None else self.bias
        families = (INPUT_WEIGHTS, self.input), (RECURRENT_WEIGHTS, self.recurrent), (BIASES, bias)
        ports: dict[str, Operand] = {
            family[gate]: rows
            for family, matrix in families
            for gate, rows in zip(GATES, np.split(matrix, 4), strict=True)
        }
        return ports | {"projection_weights": self.projection}

    def run(
        self,
        builder: GraphBuilder,
        x: Value,
        initial: Sequence[Value] = (),
        mask: Value | None = None,
        **attributes: Any,
    ) -> LstmResult:
        """Add an `lstm` node, batch first unless told otherwise. `initial` is h and c, or empty."""
        states: Mapping[str, Operand] = dict(zip(STATES, initial, strict=False))
        ports = {"input": x, **self.ports, **states, "mask": mask}
        outputs = ("output", *STATES.values())
        found = builder.node("lstm", ports, outputs, **{"time_major": False, **attributes})
        return LstmResult(*found.values())

    def run_carried(
        self,
        builder: GraphBuilder,
        x: Value,
        start: Sequence[Array] = (),
        mask: Value | None = None,
        **attributes: Any,
    ) -> LstmResult:
        """`run`, with the state kept in the context. A reset restores `start`, or else zero."""
        batch = x.shape[1 if attributes.get("time_major") else 0]
        states = [
            builder.state_input(f"{builder.label}.{name}", TensorType((batch, width)))
            for name, width in zip("hc", self.state_widths, strict=True)
        ]
        result = self.run(builder, x, states, mask, **attributes)
        stored = [
            builder.constant(np.broadcast_to(row, state.shape), f"{state.name}.initial")
            for state, row in zip(states, start, strict=False)
        ]
        for state, source, initial in zip(states, result[1:], stored or (None, None), strict=True):
            builder.carry(state, source, initial)
        return result
