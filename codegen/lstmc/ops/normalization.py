"""Operations that rescale a tensor by its own statistics."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, StrictBool

from lstmc.graph import Array, Fault, TensorType
from lstmc.ops.axes import FreeAxis, unmoved
from lstmc.ops.base import (
    FLOATS,
    OPTIONAL_WEIGHTS,
    A,
    Attributes,
    Cost,
    Layer,
    Operation,
    Port,
    Values,
    expect_axis,
    expect_shape,
)


class RowWise(Operation[A]):
    """Works on each row of the last axis apart, and keeps the shape."""

    inputs: Mapping[str, Port] = {"input": FLOATS}

    @abstractmethod
    def row_cost(self, layer: Layer[A], width: int) -> Cost: ...

    def check(self, layer: Layer[A]) -> Iterator[Fault]:
        yield from expect_axis(layer, "input", -1)

    def infer(self, layer: Layer[A]) -> Mapping[str, TensorType]:
        return {"output": layer.type("input")}

    def free_axes(self, layer: Layer[A]) -> list[FreeAxis]:
        return unmoved(range(layer.type("input").rank - 1))

    def cost(self, layer: Layer[A]) -> Cost:
        width = layer.shape("input")[-1]
        return self.row_cost(layer, width) * (layer.type("input").size // width)


class SoftmaxAttributes(Attributes):
    log: StrictBool = False


SoftmaxLayer = Layer[SoftmaxAttributes]


class Softmax(RowWise[SoftmaxAttributes]):
    """The softmax along the last axis or, with `log`, its logarithm."""

    name = "softmax"
    attributes = SoftmaxAttributes
    keeps_axes = True

    def evaluate(self, layer: SoftmaxLayer, values: Values) -> Mapping[str, Array]:
        shifted = values["input"] - values["input"].max(axis=-1, keepdims=True)
        logarithm = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
        return {"output": logarithm if layer.attributes.log else np.exp(logarithm)}

    def row_cost(self, layer: SoftmaxLayer, width: int) -> Cost:
        # Two reductions, the shift, and the division or the second subtraction.
        transcendentals = width + 1 if layer.attributes.log else width
        return Cost(other_flops=4 * width - 2, transcendentals=transcendentals)


class LayerNormAttributes(Attributes):
    epsilon: NonNegativeFloat = 1e-5
    # Without centring the mean counts as zero, which is RMS normalisation.
    center: StrictBool = True


LayerNormLayer = Layer[LayerNormAttributes]


class LayerNorm(RowWise[LayerNormAttributes]):
    """(input - mean) / sqrt(variance + epsilon) x scale + bias, along the last axis."""

    name = "layer_norm"
    attributes = LayerNormAttributes
    inputs = {"input": FLOATS, "scale": OPTIONAL_WEIGHTS, "bias": OPTIONAL_WEIGHTS}

    def check(self, layer: LayerNormLayer) -> Iterator[Fault]:
        yield from super().check(layer)
        for port in ("scale", "bias"):
            yield from expect_shape(layer, port, layer.shape("input")[-1:], "the last axis")

    def evaluate(self, layer: LayerNormLayer, values: Values) -> Mapping[str, Array]:
        x, attributes = values["input"], layer.attributes
        centred = x - x.mean(axis=-1, keepdims=True) if attributes.center else x
        deviation = np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + attributes.epsilon)
        return {"output": centred / deviation * values.get("scale", 1) + values.get("bias", 0)}

    def row_cost(self, layer: LayerNormLayer, width: int) -> Cost:
        # Each mean costs `width`, as do the centring, the squares and every factor or term.
        sweeps = 5 if layer.attributes.center else 3
        sweeps += sum(map(layer.has, ("scale", "bias")))
        return Cost(other_flops=sweeps * width + 1, transcendentals=1)


class L2NormalizeAttributes(Attributes):
    epsilon: NonNegativeFloat = 1e-6


L2NormalizeLayer = Layer[L2NormalizeAttributes]


class L2Normalize(RowWise[L2NormalizeAttributes]):
    """input / max(its Euclidean length, epsilon), along the last axis."""

    name = "l2_normalize"
    attributes = L2NormalizeAttributes

    def evaluate(self, layer: L2NormalizeLayer, values: Values) -> Mapping[str, Array]:
        length = np.sqrt(np.square(values["input"]).sum(axis=-1, keepdims=True))
        return {"output": values["input"] / np.maximum(length, layer.attributes.epsilon)}

    def row_cost(self, layer: L2NormalizeLayer, width: int) -> Cost:
        return Cost(other_flops=3 * width, transcendentals=1)


class LocalResponseAttributes(Attributes):
    radius: NonNegativeInt
    bias: NonNegativeFloat = 1.0
    alpha: NonNegativeFloat = 1.0
    beta: float = 0.5


LocalResponseLayer = Layer[LocalResponseAttributes]


class LocalResponseNorm(RowWise[LocalResponseAttributes]):
    """input / (bias + alpha x the sum of squares within `radius` on the last axis) ^ beta."""

    name = "local_response_norm"
    attributes = LocalResponseAttributes

    def evaluate(self, layer: LocalResponseLayer, values: Values) -> Mapping[str, Array]:
        x, attributes, radius = values["input"], layer.attributes, layer.attributes.radius
        near = (x[..., max(0, i - radius) : i + radius + 1] for i in range(x.shape[-1]))
        sums = np.stack([np.square(part).sum(axis=-1) for part in near], axis=-1)
        return {"output": x / (attributes.bias + attributes.alpha * sums) ** attributes.beta}

    def row_cost(self, layer: LocalResponseLayer, width: int) -> Cost:
        # The square, the window's sum, alpha, the bias and the division.
        return Cost(other_flops=2 * layer.attributes.radius + 4, transcendentals=1) * width


OPERATIONS = (Softmax(), LayerNorm(), L2Normalize(), LocalResponseNorm())
