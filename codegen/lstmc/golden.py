"""The golden model: evaluates any graph in NumPy, floats in float64 and integers exactly."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from lstmc.graph import Array, Graph, is_floating
from lstmc.ops import OPERATIONS, Layer, layers

# Consecutive calls from a reset, each with its arrays by name.
Calls: TypeAlias = list[dict[str, Array]]
Evaluator: TypeAlias = Callable[[Layer[Any], Mapping[str, Array]], dict[str, Array]]


def widened(array: Array) -> Array:
    return np.asarray(array, np.float64) if is_floating(array.dtype) else array


def evaluate_layer(
    layer: Layer[Any], tensors: Mapping[str, Array], inner: Evaluator | None = None
) -> dict[str, Array]:
    """The values of a layer's output tensors, given widened values of its inputs.

    `inner` evaluates the layers of its body, in place of this function.
    """
    values: dict[str, Any] = {
        port: tensors[names] if isinstance(names, str) else [tensors[name] for name in names]
        for port, names in layer.node.inputs.items()
    }
    if layer.node.body is not None:
        values["bodies"] = [GoldenModel(g, inner or evaluate_layer) for g in layer.node.bodies]
    # Infinities and NaN are values like any other, in C too.
    with np.errstate(all="ignore"):
        results = OPERATIONS[layer.node.op].evaluate(layer, values)
    return {name: np.asanyarray(value) for name, value in layer.by_tensor(results).items()}


class GoldenModel:
    """Mirrors the generated interface: `reset`, then `run` for each call."""

    def __init__(self, graph: Graph, evaluate: Evaluator = evaluate_layer) -> None:
        self._graph, self._evaluate = graph, evaluate
        self._layers = layers(graph)
        self._constants = {name: widened(array) for name, array in graph.constants.items()}
        self.reset()

    def reset(self) -> None:
        self.state: dict[str, Array] = {}
        for name, state in self._graph.state.items():
            kind = self._graph.inputs[name]
            zeros = widened(np.zeros(kind.shape, kind.dtype))
            self.state[name] = zeros if state.initial is None else self._constants[state.initial]

    def trace(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Make one call, and return every tensor's value."""
        tensors = self._constants | self.state | {k: widened(v) for k, v in inputs.items()}
        for layer in self._layers:
            tensors |= self._evaluate(layer, tensors)
        self.state = {name: tensors[state.source] for name, state in self._graph.state.items()}
        return tensors

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        tensors = self.trace(inputs)
        return {name: tensors[name] for name in self._graph.outputs}


def golden_calls(graph: Graph, calls: Calls) -> Calls:
    model = GoldenModel(graph)
    return [model.run(call) for call in calls]
