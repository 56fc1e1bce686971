"""A recurrence as a batch of single steps, each of which starts from a state that is given.

No step then depends on the rounding of the one before it.
"""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lstmc.graph import Array, TensorType
from lstmc.ops import OPERATIONS
from lstmc.ops.base import Layer
from lstmc.ops.lstm import Lstm
from lstmc.ops.lstm_cell import RECURRENT_WEIGHTS, STATES, Cell
from lstmc.ops.real_meaning import zero_point

_SEQUENCES = ("input", "mask", "output")


def is_recurrent(layer: Layer[Any]) -> bool:
    """Whether this is a recurrent layer of one direction."""
    return isinstance(OPERATIONS[layer.node.op], Lstm)


def feedback_weights(layer: Layer[Any]) -> list[str]:
    """The matrices through which a layer's output returns to it."""
    ports = tuple(RECURRENT_WEIGHTS.values())
    return [layer.tensor(port) for port in layer.node.inputs if port.endswith(ports)]


@dataclass(frozen=True)
class SingleSteps:
    """`batch` has a row for each step of each of `whole`'s rows, in the order of running.

    Its live tensors are named as its ports.
    """

    whole: Layer[Any]
    batch: Layer[Any]
    # The type of each state, by the port at which it leaves.
    states: Mapping[str, TensorType]

    @staticmethod
    def of(layer: Layer[Any]) -> "SingleSteps":
        cell, inferred = Cell(layer), OPERATIONS[layer.node.op].infer(layer)
        steps, rows = cell.steps_and_batch
        types = {port: kind for port, kind in inferred.items() if isinstance(kind, TensorType)}
        states = {leaving: types[leaving] for leaving in STATES.values()}
        outputs = {port: port for port in types}
        types |= {entering: types[leaving] for entering, leaving in STATES.items()}
        types["input"] = layer.type("input")
        types = {port: t.with_shape((steps * rows, t.shape[-1])) for port, t in types.items()}
        if layer.has("mask"):
            types["mask"] = layer.type("mask").with_shape((steps * rows,))
        weights = {port: name for port, name in layer.node.inputs.items() if port not in types}
        inputs = {port: port for port in (*weights, *types) if port not in outputs}
        constants = {port: layer.constant(port) for port in weights}
        all_types = ChainMap(types, {port: layer.type(port) for port in weights})
        node = replace(layer.node, inputs=inputs, outputs=outputs)
        return SingleSteps(layer, Layer(node, layer.attributes, all_types, constants), states)

    @property
    def steps(self) -> int:
        return Cell(self.whole).steps_and_batch[0]

    @property
    def fed_back(self) -> str:
        """The port of the state that meets the recurrent weights."""
        return next(iter(STATES))

    def operands(
        self, tensors: Mapping[str, Array], history: Mapping[str, Array]
    ) -> dict[str, Array]:
        """`history` has each state after every step, as [steps, batch, width]."""
        given = {port: tensors[self.whole.tensor(port)] for port in self.whole.node.inputs}
        operands = given | self._sequences(given)
        for entering, leaving in STATES.items():
            after = history[leaving]
            zeros = np.full_like(after[0], zero_point(self.whole, entering))
            before = np.concatenate([given.get(entering, zeros)[None], after[:-1]])
            operands[entering] = before.reshape(self.batch.shape(entering))
        return operands

    def results(
        self, tensors: Mapping[str, Array], history: Mapping[str, Array]
    ) -> dict[str, Array]:
        """What the whole layer gave, in the batch's shapes."""
        written = {port: tensors[self.whole.tensor(port)] for port in self.whole.node.outputs}
        states = {port: after.reshape(self.batch.shape(port)) for port, after in history.items()}
        return states | self._sequences(written)

    def _sequences(self, by_port: Mapping[str, Array]) -> dict[str, Array]:
        rows = {}
        for port in _SEQUENCES:
            if port in by_port:
                by_step = Cell(self.whole).by_step(by_port[port])
                if self.whole.attributes.direction == "backward":
                    by_step = by_step[::-1]
                rows[port] = by_step.reshape(self.batch.shape(port))
        return rows
