"""Convolutions over one or two axes, with the channels last."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np
from pydantic import PositiveInt

from lstmc.graph import Array, Fault, Shape, format_shape
from lstmc.ops.activations import IDENTITY, Activation
from lstmc.ops.base import (
    FLOATS,
    OPTIONAL_WEIGHTS,
    WEIGHTS,
    Cost,
    Layer,
    Values,
    expect_rank,
    expect_shape,
    weights_and_bias,
)
from lstmc.ops.precision import Precision, check_precision, multiply
from lstmc.ops.windows import WindowAttributes, Windowed


class FilterAttributes(WindowAttributes):
    activation: Activation = IDENTITY


class ConvolutionAttributes(FilterAttributes):
    groups: PositiveInt = 1
    precision: Precision = "f32"


F = TypeVar("F", bound=FilterAttributes)
ConvolutionLayer = Layer[ConvolutionAttributes]
DepthwiseLayer = Layer[FilterAttributes]


class Filter(Windowed[F]):
    """A window with weights, a bias for each output channel, and an activation."""

    inputs = {"input": FLOATS, "weights": WEIGHTS, "bias": OPTIONAL_WEIGHTS}

    def window(self, layer: Layer[F]) -> Shape:
        return layer.shape("weights")[1:-1]

    def padding_value(self, layer: Layer[F]) -> float:
        return 0

    def check_channels(self, layer: Layer[F]) -> Iterator[Fault]:
        yield from expect_shape(layer, "bias", (self.channels(layer),), "output channels")

    def check(self, layer: Layer[F]) -> Iterator[Fault]:
        faults = list(expect_rank(layer, "input", 3, 4))
        if not faults:
            faults = list(expect_rank(layer, "weights", layer.type("input").rank))
        yield from faults or [*self.check_window(layer), *self.check_channels(layer)]

    def finished(self, layer: Layer[F], sums: Array, values: Values) -> Mapping[str, Array]:
        return {"output": layer.attributes.activation(sums + values.get("bias", 0))}

    def finishing_cost(self, layer: Layer[F]) -> Cost:
        each = Cost(other_flops=layer.has("bias")) + layer.attributes.activation.cost
        return each * layer.type("output").size


class Convolution(Filter[ConvolutionAttributes]):
    """A convolution with weights of [filters, (height,) width, channels / groups]."""

    name = "convolution"
    attributes = ConvolutionAttributes
    matrices = {"precision": ("weights",)}

    def channels(self, layer: ConvolutionLayer) -> int:
        return layer.shape("weights")[0]

    def check_channels(self, layer: ConvolutionLayer) -> Iterator[Fault]:
        weights, groups = layer.shape("weights"), layer.attributes.groups
        channels = layer.shape("input")[-1]
        if channels % groups or weights[0] % groups:
            yield Fault(
                f"expected groups that divide the {channels} input channels and the "
                f"{weights[0]} filters, found {groups}"
            )
        else:
            expected = (*weights[:-1], channels // groups)
            yield from expect_shape(layer, "weights", expected, "filters, window, channels/groups")
        yield from check_precision(layer, ["weights"], layer.attributes.precision)
        yield from super().check_channels(layer)

    def windows(self, layer: ConvolutionLayer, x: Array, fill: float = 0) -> list[Array]:
        """For each group, a row of all that it sees from each output position."""
        taps = np.stack([seen for _, seen in self.taps(layer, x, fill)], axis=-2)
        depth = layer.constant("weights")[0].size
        return [part.reshape(-1, depth) for part in np.split(taps, layer.attributes.groups, -1)]

    def evaluate(self, layer: ConvolutionLayer, values: Values) -> Mapping[str, Array]:
        windows = self.windows(layer, values["input"])
        matrices = values["weights"].reshape(len(windows), -1, windows[0].shape[1])
        precision = layer.attributes.precision
        sums = [multiply(*pair, precision) for pair in zip(windows, matrices, strict=True)]
        return self.finished(layer, np.hstack(sums).reshape(layer.shape("output")), values)

    def input_weights(self, layer: ConvolutionLayer) -> tuple[Array, Array]:
        return weights_and_bias(layer)

    def cost(self, layer: ConvolutionLayer) -> Cost:
        products = self.taps_inside(layer) * layer.shape("weights")[-1]
        return Cost(products) + self.finishing_cost(layer)


class DepthwiseConvolution(Filter[FilterAttributes]):
    """Filters each channel apart, with weights of [1, (height,) width, channels x multiplier].

    Output channel m reads input channel m // multiplier.
    """

    name = "depthwise_convolution"
    attributes = FilterAttributes

    def channels(self, layer: DepthwiseLayer) -> int:
        return layer.shape("weights")[-1]

    def check_channels(self, layer: DepthwiseLayer) -> Iterator[Fault]:
        weights, channels = layer.shape("weights"), layer.shape("input")[-1]
        if weights[0] != 1 or weights[-1] % channels:
            yield Fault(
                f"expected [1, window, a multiple of the {channels} input channels], "
                f"found {format_shape(weights)}",
                port="weights",
            )
        yield from super().check_channels(layer)

    def evaluate(self, layer: DepthwiseLayer, values: Values) -> Mapping[str, Array]:
        x, weights = values["input"], values["weights"][0]
        repeated = np.repeat(x, weights.shape[-1] // x.shape[-1], axis=-1)
        sums = sum(seen * weights[place] for place, seen in self.taps(layer, repeated))
        return self.finished(layer, np.asarray(sums), values)

    def cost(self, layer: DepthwiseLayer) -> Cost:
        return Cost(self.taps_inside(layer)) + self.finishing_cost(layer)


CONVOLUTION, DEPTHWISE_CONVOLUTION = Convolution(), DepthwiseConvolution()
OPERATIONS = (CONVOLUTION, DEPTHWISE_CONVOLUTION)
