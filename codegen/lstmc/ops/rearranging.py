"""Operations that pad, repeat, reverse or regroup elements."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AllowInfNan, NonNegativeInt, PositiveInt

from lstmc.graph import Array, Fault, Shape, format_shape, is_floating
from lstmc.ops.axes import FreeAxis, unmoved
from lstmc.ops.base import Attributes, Layer, Values, expect_axis, expect_rank
from lstmc.ops.layout import Movement


def _expect_one_per_axis(layer: Layer[Any], given: tuple[Any, ...], what: str) -> Iterator[Fault]:
    if len(given) != (rank := layer.type("input").rank):
        yield Fault(f"expected {what} for each of {rank} axes, found {len(given)}")


class PadAttributes(Attributes):
    padding: tuple[tuple[NonNegativeInt, NonNegativeInt], ...]
    mode: Literal["constant", "reflect", "symmetric", "edge", "wrap"] = "constant"
    # Minus infinity is what goes before a max pool.
    value: int | Annotated[float, AllowInfNan()] = 0


class Pad(Movement[PadAttributes]):
    """Adds (before, after) elements to each axis; the modes mean what they do in NumPy."""

    name = "pad"
    attributes = PadAttributes
    keeps_axes = True

    def output_shape(self, layer: Layer[PadAttributes]) -> Shape:
        axes = zip(layer.shape("input"), layer.attributes.padding, strict=True)
        return tuple(size + sum(added) for size, added in axes)

    def check(self, layer: Layer[PadAttributes]) -> Iterator[Fault]:
        yield from _expect_one_per_axis(layer, layer.attributes.padding, "a pair of paddings")
        dtype, value = layer.type("input").dtype, layer.attributes.value
        with np.errstate(invalid="ignore"):
            if not is_floating(dtype) and np.array(value).astype(dtype).item() != value:
                yield Fault(f"attribute 'value': {value} is no {dtype}")

    def free_axes(self, layer: Layer[PadAttributes]) -> list[FreeAxis]:
        padding = layer.attributes.padding
        return unmoved(axis for axis, added in enumerate(padding) if added == (0, 0))

    def evaluate(self, layer: Layer[PadAttributes], values: Values) -> Mapping[str, Array]:
        padding, mode = layer.attributes.padding, layer.attributes.mode
        if not padding:
            return {"output": values["input"]}
        if mode != "constant":
            return {"output": np.pad(values["input"], padding, mode)}
        return {"output": np.pad(values["input"], padding, constant_values=layer.attributes.value)}


class TileAttributes(Attributes):
    repeats: tuple[PositiveInt, ...]


class Tile(Movement[TileAttributes]):
    """Repeats the whole input along each axis."""

    name = "tile"
    attributes = TileAttributes
    keeps_axes = True

    def output_shape(self, layer: Layer[TileAttributes]) -> Shape:
        axes = zip(layer.shape("input"), layer.attributes.repeats, strict=True)
        return tuple(size * times for size, times in axes)

    def check(self, layer: Layer[TileAttributes]) -> Iterator[Fault]:
        yield from _expect_one_per_axis(layer, layer.attributes.repeats, "a count")

    def free_axes(self, layer: Layer[TileAttributes]) -> list[FreeAxis]:
        return unmoved(axis for axis, times in enumerate(layer.attributes.repeats) if times == 1)

    def evaluate(self, layer: Layer[TileAttributes], values: Values) -> Mapping[str, Array]:
        return {"output": np.tile(values["input"], layer.attributes.repeats)}


class ReverseAttributes(Attributes):
    axes: tuple[int, ...]


class Reverse(Movement[ReverseAttributes]):
    """Reverses the order along each of `axes`."""

    name = "reverse"
    attributes = ReverseAttributes

    def output_shape(self, layer: Layer[ReverseAttributes]) -> Shape:
        return layer.shape("input")

    def check(self, layer: Layer[ReverseAttributes]) -> Iterator[Fault]:
        axes = layer.attributes.axes
        if wrong_axes := [fault for axis in axes for fault in expect_axis(layer, "input", axis)]:
            yield from wrong_axes
        elif len({axis % layer.type("input").rank for axis in axes}) < len(axes):
            yield Fault(f"expected each axis once, found {format_shape(axes)}")

    def evaluate(self, layer: Layer[ReverseAttributes], values: Values) -> Mapping[str, Array]:
        return {"output": np.flip(values["input"], layer.attributes.axes)}


class BlockAttributes(Attributes):
    block_size: PositiveInt


BlockLayer = Layer[BlockAttributes]


class Regrouping(Movement[BlockAttributes]):
    """Sees an image as six axes, and swaps the middle two."""

    attributes = BlockAttributes
    permutation = (0, 1, 3, 2, 4, 5)

    @abstractmethod
    def blocks(self, layer: BlockLayer) -> Shape:
        """The input's six axes."""

    def evaluate(self, layer: BlockLayer, values: Values) -> Mapping[str, Array]:
        swapped = values["input"].reshape(self.blocks(layer)).transpose(self.permutation)
        return {"output": swapped.reshape(self.output_shape(layer))}


class DepthToSpace(Regrouping):
    """Spreads the channels of [N, H, W, C] over square blocks of pixels."""

    name = "depth_to_space"

    def blocks(self, layer: BlockLayer) -> Shape:
        (*pixels, channels), block = layer.shape("input"), layer.attributes.block_size
        return (*pixels, block, block, channels // block**2)

    def output_shape(self, layer: BlockLayer) -> Shape:
        batch, height, width, block, _, channels = self.blocks(layer)
        return batch, height * block, width * block, channels

    def check(self, layer: BlockLayer) -> Iterator[Fault]:
        yield from expect_rank(layer, "input", 4)
        shape, area = layer.shape("input"), layer.attributes.block_size**2
        if len(shape) == 4 and shape[3] % area:
            cause = f"expected channels in multiples of {area}, found shape {format_shape(shape)}"
            yield Fault(cause, port="input")


class SpaceToDepth(Regrouping):
    """Gathers square blocks of the pixels of [N, H, W, C] into channels."""

    name = "space_to_depth"

    def blocks(self, layer: BlockLayer) -> Shape:
        (batch, height, width, channels), block = layer.shape("input"), layer.attributes.block_size
        return batch, height // block, block, width // block, block, channels

    def output_shape(self, layer: BlockLayer) -> Shape:
        batch, height, block, width, _, channels = self.blocks(layer)
        return batch, height, width, channels * block**2

    def check(self, layer: BlockLayer) -> Iterator[Fault]:
        yield from expect_rank(layer, "input", 4)
        shape, block = layer.shape("input"), layer.attributes.block_size
        if len(shape) == 4 and (shape[1] % block or shape[2] % block):
            found = format_shape(shape)
            cause = f"expected a height and a width in multiples of {block}, found shape {found}"
            yield Fault(cause, port="input")


OPERATIONS = (Pad(), Tile(), Reverse(), DepthToSpace(), SpaceToDepth())
