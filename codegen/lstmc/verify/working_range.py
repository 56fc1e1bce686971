"""Where a model expects its inputs to lie, as far as its first layers tell.

A model that computes (x - 101325) / 50 learns nothing from inputs near zero. So noise is drawn
where the first weights read it, and taken back to the input through the inverse of each step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from lstmc.graph import Array, Graph, Shape, is_floating
from lstmc.ops import OPERATIONS, Layer, bind

Inverse: TypeAlias = Callable[[Array], Array]

# Weights made for operands near 1 give sums within this factor of 1, and have smaller biases.
_USUAL_GAIN = 16
_USUAL_BIAS = 30
# Keeps the inverse of a logarithm well within float32.
_MOST_EXPONENT = 30
_INVERSES: dict[str, Inverse] = {
    "log": lambda y: np.exp(y.clip(-_MOST_EXPONENT, _MOST_EXPONENT)),
    "log1p": lambda y: np.exp(y.clip(-_MOST_EXPONENT, _MOST_EXPONENT)),
    "sqrt": np.square,
}
# What is within their limits passes through these as it is.
_CLAMPS = ("relu", "clip")
_MOVES = ("reshape", "transpose")


@dataclass(frozen=True)
class WorkingRange:
    """Turns noise of `shape`, near 1 in size, into an input."""

    shape: Shape
    inverses: list[Inverse]
    # False if the input is only moved on its way to weights of a usual size.
    is_known: bool

    def __call__(self, noise: Array) -> Array:
        for inverse in reversed(self.inverses):
            noise = inverse(noise)
        return noise


def working_range(graph: Graph, tensor: str) -> WorkingRange:
    inverses: list[Inverse] = []
    is_known = False
    while True:
        readers = [bind(node, graph.types, graph.constants) for node in graph.consumers[tensor]]
        steps = [(layer, inverse) for layer in readers if (inverse := _inverse(layer, tensor))]
        if not steps:
            break
        layer, inverse = steps[0]
        inverses.append(inverse)
        is_known |= layer.node.op not in _MOVES
        tensor = layer.tensor("output")
    for layer in readers:
        if layer.node.inputs.get("input") == tensor and (inverse := _inverse_of_weights(layer)):
            return WorkingRange(graph.types[tensor].shape, [*inverses, inverse], is_known=True)
    return WorkingRange(graph.types[tensor].shape, inverses, is_known)


def _inverse(layer: Layer[Any], tensor: str) -> Inverse | None:
    op, shape = layer.node.op, layer.types[tensor].shape
    if op == "reshape":
        return lambda y: y.reshape(shape)
    if op == "transpose":
        return lambda y: y.transpose(np.argsort(layer.attributes.permutation))
    if not layer.has("output") or not is_floating(layer.type("output").dtype):
        return None
    if op == "cast" or (op == "activation" and layer.attributes.activation.name in _CLAMPS):
        return np.asarray
    if layer.has("left") and layer.shape("output") == shape:
        return _inverse_of_binary(layer, tensor)
    return _INVERSES.get(op)


def _inverse_of_binary(layer: Layer[Any], tensor: str) -> Inverse | None:
    op, is_left = layer.node.op, layer.tensor("left") == tensor
    other = layer.constants.get(layer.tensor("right" if is_left else "left"))
    if other is None or not np.isfinite(other).all():
        return None
    if op == "add":
        return lambda y: y - other
    if op == "subtract":
        return lambda y: other + (y if is_left else -y)
    if op == "multiply":
        return lambda y: y / np.where(other == 0, 1, other)
    if op == "divide" and is_left:
        return lambda y: y * other
    return np.asarray if op in ("maximum", "minimum") else None


def _inverse_of_weights(layer: Layer[Any]) -> Inverse | None:
    """For weights that a normalisation was folded into."""
    found = OPERATIONS[layer.node.op].input_weights(layer)
    if found is None or not all(np.isfinite(array).all() for array in found):
        return None
    weights, bias = (array.astype(np.float64) for array in found)
    gain = float(np.sqrt(np.square(weights).sum() / len(weights)))
    spread = 1 / gain if gain and not 1 / _USUAL_GAIN < gain < _USUAL_GAIN else 1.0
    centre = np.zeros(())
    channels = weights.shape[-1]
    if np.abs(bias).max() > _USUAL_BIAS and layer.shape("input")[-1] == channels:
        by_channel = weights.reshape(len(weights), -1, channels).sum(axis=1)
        cancelling = np.linalg.lstsq(by_channel, -bias)[0]
        if np.abs(by_channel @ cancelling + bias).max() < _USUAL_BIAS:
            centre = cancelling
    if spread == 1 and not centre.any():
        return None
    return lambda y: centre + spread * y
