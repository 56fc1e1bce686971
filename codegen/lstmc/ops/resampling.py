"""Pooling and resizing: operations that change an image's size, each channel apart."""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, Literal, TypeAlias

import numpy as np
from pydantic import PositiveInt, StrictBool

from lstmc.graph import Array, Fault, Shape, TensorType
from lstmc.ops.base import (
    FLOATS,
    Attributes,
    Cost,
    Layer,
    Operation,
    Values,
    expect_rank,
)
from lstmc.ops.windows import Padding, WindowAttributes, Windowed


class PoolAttributes(WindowAttributes):
    kind: Literal["average", "max", "l2"]
    window: tuple[PositiveInt, ...]
    # Whether a mean divides by the whole window, or only by the taps inside the input.
    count_padding: StrictBool = False


PoolLayer = Layer[PoolAttributes]


class Pool(Windowed[PoolAttributes]):
    """The mean, the maximum or the root mean square (`l2`) of each window."""

    name = "pool"
    attributes = PoolAttributes
    inputs = {"input": FLOATS}

    def window(self, layer: PoolLayer) -> Shape:
        return layer.attributes.window

    def channels(self, layer: PoolLayer) -> int:
        return layer.shape("input")[-1]

    def padding_value(self, layer: PoolLayer) -> float | None:
        if layer.attributes.kind == "max":
            return -math.inf
        return 0 if layer.attributes.count_padding else None

    def with_padding(self, layer: PoolLayer, wider: Padding, value: float) -> dict[str, Any] | None:
        attributes = layer.attributes
        if attributes.kind == "max":
            # No window may hold nothing but padding.
            is_dense = max(attributes.dilations or (1,)) == 1
            is_narrow = (np.max(wider, axis=1) < attributes.window).all()
            fits = value == -math.inf and is_dense and is_narrow
        else:
            fits = value == 0 and (attributes.count_padding or not np.any(self.padding(layer)))
        return {"padding": wider, "count_padding": attributes.kind != "max"} if fits else None

    def check(self, layer: PoolLayer) -> Iterator[Fault]:
        if faults := self.check_window(layer):
            yield from faults
        elif layer.attributes.kind == "max" or not layer.attributes.count_padding:
            for axis, sweep in enumerate(self.sweeps(layer), 1):
                if not sweep.counts.all():
                    cause = f"a window on axis {axis} holds nothing but padding"
                    yield Fault(cause, "Use less padding.")

    def evaluate(self, layer: PoolLayer, values: Values) -> Mapping[str, Array]:
        x, attributes = values["input"], layer.attributes
        if attributes.kind == "max":
            return {"output": reduce(np.maximum, (v for _, v in self.taps(layer, x, -np.inf)))}

        def total(terms: Array, fill: float = 0) -> Array:
            return reduce(np.add, (seen for _, seen in self.taps(layer, terms, fill)))

        counts = total(np.ones_like(x), attributes.count_padding)
        if attributes.kind == "l2":
            return {"output": np.sqrt(total(x * x) / counts)}
        return {"output": total(x) / counts}

    def cost(self, layer: PoolLayer) -> Cost:
        taps = math.prod(layer.attributes.window)
        each = {
            "max": Cost(other_flops=taps - 1),
            "average": Cost(other_flops=taps),
            "l2": Cost(other_flops=2 * taps, transcendentals=1),
        }
        return each[layer.attributes.kind] * layer.type("output").size


Coordinates: TypeAlias = Literal["half_pixel", "align_corners", "asymmetric"]


class ResizeAttributes(Attributes):
    size: tuple[PositiveInt, PositiveInt]
    coordinates: Coordinates = "asymmetric"


ResizeLayer = Layer[ResizeAttributes]


def source_positions(old: int, new: int, coordinates: Coordinates) -> Array:
    """Where each element of a resized axis lies on the old one."""
    index = np.arange(new)
    if coordinates == "align_corners":
        return index * (old - 1) / max(new - 1, 1)
    shift = 0.5 if coordinates == "half_pixel" else 0
    return (index + shift) * old / new - shift


def neighbours(positions: Array, size: int) -> tuple[Array, Array, Array]:
    """The elements below and above each position, and the share of the one above."""
    inside = np.clip(positions, 0, size - 1)
    return np.floor(inside).astype(int), np.ceil(inside).astype(int), inside % 1


class ResizeBilinear(Operation[ResizeAttributes]):
    """Interpolates [batch, height, width, channels] to a new height and width."""

    name = "resize_bilinear"
    attributes = ResizeAttributes
    inputs = {"input": FLOATS}

    def check(self, layer: ResizeLayer) -> Iterator[Fault]:
        yield from expect_rank(layer, "input", 4)

    def infer(self, layer: ResizeLayer) -> Mapping[str, TensorType]:
        batch, _, _, channels = layer.shape("input")
        return {"output": TensorType((batch, *layer.attributes.size, channels))}

    def evaluate(self, layer: ResizeLayer, values: Values) -> Mapping[str, Array]:
        x = values["input"]
        for axis, new in enumerate(layer.attributes.size, 1):
            old = x.shape[axis]
            positions = source_positions(old, new, layer.attributes.coordinates)
            below, above, share = neighbours(positions, old)
            share = share.reshape(-1, *(1,) * (3 - axis))
            x = x.take(below, axis) * (1 - share) + x.take(above, axis) * share
        return {"output": x}

    def cost(self, layer: ResizeLayer) -> Cost:
        # Three interpolations, each a subtraction, a multiplication and an addition.
        return Cost(other_flops=9) * layer.type("output").size


POOL = Pool()
OPERATIONS = (POOL, ResizeBilinear())
