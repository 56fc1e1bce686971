"""The geometry that convolutions and pools share: a window that slides over padded axes."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from lstmc.graph import Array, Fault, Shape, TensorType
from lstmc.ops.axes import FreeAxis, Sweep, unmoved, with_entry
from lstmc.ops.base import Attributes, Layer, Operation, expect_rank

Padding: TypeAlias = tuple[tuple[int, int], ...]


def same_padding(
    sizes: Sequence[int],
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int] | None = None,
) -> Padding:
    """The padding that gives size / stride outputs, rounded up. An odd element goes after."""
    axes = zip(sizes, window, strides, dilations or (1,) * len(sizes), strict=True)
    padding = []
    for size, taps, stride, dilation in axes:
        last_start = (size - 1) // stride * stride
        total = max(0, last_start + (taps - 1) * dilation + 1 - size)
        padding.append((total // 2, total - total // 2))
    return tuple(padding)


class WindowAttributes(Attributes):
    """Each has an entry for every axis between the batch and the channels."""

    strides: tuple[PositiveInt, ...] | None = None
    dilations: tuple[PositiveInt, ...] | None = None
    padding: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] | None = None


W = TypeVar("W", bound=WindowAttributes)


class Windowed(Operation[W]):
    """An operation on [batch, width, channels] or [batch, height, width, channels]."""

    keeps_axes = True

    @abstractmethod
    def window(self, layer: Layer[W]) -> Shape:
        """The number of taps along each axis."""

    @abstractmethod
    def channels(self, layer: Layer[W]) -> int:
        """The output's last dimension."""

    def sweeps(self, layer: Layer[W]) -> list[Sweep]:
        sizes, attributes = layer.shape("input")[1:-1], layer.attributes
        ones = (1,) * len(sizes)
        axes = zip(
            sizes,
            self.window(layer),
            attributes.strides or ones,
            attributes.dilations or ones,
            self.padding(layer),
            strict=True,
        )
        return [Sweep(n, taps, stride, gap, *padding) for n, taps, stride, gap, padding in axes]

    def free_axes(self, layer: Layer[W]) -> list[FreeAxis]:
        return unmoved([0])

    def sweep(self, layer: Layer[W], axis: int) -> Sweep | None:
        return dict(enumerate(self.sweeps(layer), 1)).get(axis)

    def with_sweep(self, layer: Layer[W], axis: int, sweep: Sweep) -> dict[str, Any]:
        return {"padding": with_entry(self.padding(layer), axis - 1, (sweep.before, sweep.after))}

    def padding(self, layer: Layer[W]) -> Padding:
        return layer.attributes.padding or ((0, 0),) * (layer.type("input").rank - 2)

    def with_padding(self, layer: Layer[W], wider: Padding, value: float) -> dict[str, Any] | None:
        """The attributes that widen its padding with this value, if any can."""
        return {"padding": wider} if value == self.padding_value(layer) else None

    def check_window(self, layer: Layer[W]) -> list[Fault]:
        """Without these faults, `sweeps` has a meaning."""
        if wrong_rank := list(expect_rank(layer, "input", 3, 4)):
            return wrong_rank
        rank, attributes = layer.type("input").rank - 2, layer.attributes
        lists = {"window": self.window(layer)}
        lists |= {name: getattr(attributes, name) for name in WindowAttributes.model_fields}
        faults = [
            Fault(f"expected {name} for {rank} spatial axes, found {len(given)}")
            for name, given in lists.items()
            if given is not None and len(given) != rank
        ]
        if faults:
            return faults
        for axis, sweep in enumerate(self.sweeps(layer), 1):
            if sweep.span > sweep.padded:
                room = f"axis {axis} has only {sweep.padded} with its padding"
                cause = f"the window spans {sweep.span} elements, but {room}"
                faults.append(Fault(cause, port="input"))
        return faults

    def infer(self, layer: Layer[W]) -> Mapping[str, TensorType]:
        sizes = (sweep.outputs for sweep in self.sweeps(layer))
        return {"output": TensorType((layer.shape("input")[0], *sizes, self.channels(layer)))}

    def taps_inside(self, layer: Layer[W]) -> int:
        """The taps that miss the padding, summed over every output element."""
        each = math.prod(int(sweep.counts.sum()) for sweep in self.sweeps(layer))
        return layer.shape("input")[0] * each * self.channels(layer)

    def taps(self, layer: Layer[W], x: Array, fill: float = 0) -> Iterator[tuple[Shape, Array]]:
        """Each tap's place in the window, and what it sees from every output position."""
        sweeps = self.sweeps(layer)
        widths = [(0, 0), *((sweep.before, sweep.after) for sweep in sweeps), (0, 0)]
        padded = np.pad(x, widths, constant_values=fill)
        for place in itertools.product(*(range(sweep.taps) for sweep in sweeps)):
            seen = [slice(None)]
            for tap, sweep in zip(place, sweeps, strict=True):
                first = tap * sweep.dilation
                seen.append(slice(first, first + sweep.outputs * sweep.stride, sweep.stride))
            yield place, padded[tuple(seen)]
