"""A recurrence as a batch of single steps, each of which starts from a state that is given.

No step then depends on the rounding of the one before it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lstmc.graph import Array
from lstmc.ops import OPERATIONS
from lstmc.ops.base import Layer
from lstmc.ops.real_meaning import zero_point
from lstmc.ops.recurrent import Recurrent


class SingleSteps:
    """`batch` has a row for each step of each of `whole`'s rows, in the order of running.

    Its tensors are named as its ports. `states` has their types in `whole`, by their final ports.
    """

    def __init__(self, whole: Layer[Any]) -> None:
        operation = OPERATIONS[whole.node.op]
        assert isinstance(operation, Recurrent)
        self.whole, self._cell, results = whole, operation.kind(whole), operation.infer(whole)
        self.steps, batch = self._cell.steps_and_batch
        self.states = {state.final: results[state.final] for state in self._cell.states}
        live = {state.initial: results[state.final] for state in self._cell.states}
        live |= {"input": whole.type("input"), **results}
        rows = self.steps * batch
        types = {port: kind.with_shape((rows, kind.shape[-1])) for port, kind in live.items()}
        if whole.has("mask"):
            types["mask"] = whole.type("mask").with_shape((rows,))
        weights = [port for port in whole.node.inputs if port not in types]
        types |= {port: whole.type(port) for port in weights}
        node = replace(
            whole.node,
            inputs={port: port for port in types if port not in results},
            outputs={port: port for port in results},
        )
        constants = {port: whole.constant(port) for port in weights}
        self.batch = Layer(node, whole.attributes, types, constants)

    def operands(
        self, tensors: Mapping[str, Array], history: Mapping[str, Array]
    ) -> dict[str, Array]:
        """`history` has each state after every step, as [steps, batch, width]."""
        given = {port: tensors[self.whole.tensor(port)] for port in self.whole.node.inputs}
        operands = given | self._sequences(given)
        for _, initial, final in self._cell.states:
            zeros = np.full_like(history[final][0], zero_point(self.whole, initial))
            before = np.concatenate([given.get(initial, zeros)[None], history[final][:-1]])
            operands[initial] = before.reshape(self.batch.shape(initial))
        return operands

    def results(
        self, tensors: Mapping[str, Array], history: Mapping[str, Array]
    ) -> dict[str, Array]:
        """What the whole layer gave, in the batch's shapes."""
        written = {port: tensors[self.whole.tensor(port)] for port in self.whole.node.outputs}
        states = {port: after.reshape(self.batch.shape(port)) for port, after in history.items()}
        return states | self._sequences(written)

    def _sequences(self, by_port: Mapping[str, Array]) -> dict[str, Array]:
        return {
            port: self._cell.by_step(by_port[port]).reshape(self.batch.shape(port))
            for port in ("input", "mask", "output")
            if port in by_port
        }
