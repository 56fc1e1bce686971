"""A window's path over an image, as the loops and addresses of convolutions and pools."""

from dataclasses import dataclass, replace
from typing import Any

from lstmc.emit.fold import Bounded, Fold, strided, vector_loops
from lstmc.emit.loops import Address, Loop
from lstmc.ops import Layer
from lstmc.ops.axes import Sweep
from lstmc.ops.windows import Windowed
from lstmc.targets import Target


@dataclass(frozen=True)
class Axis:
    """A sweep, with the elements from one position to the next in the input and in the output."""

    name: str
    sweep: Sweep
    input_stride: int
    output_stride: int

    @property
    def outputs(self) -> Loop:
        return Loop(self.name, 0, self.sweep.outputs)

    @property
    def taps(self) -> Loop:
        return Loop(f"tap_{self.name}", 0, self.sweep.taps)

    @property
    def meets_padding(self) -> bool:
        sweep = self.sweep
        return sweep.before > 0 or sweep.index(sweep.outputs - 1, sweep.taps - 1) >= sweep.size

    def origin(self, address: Address, stride: int = 1) -> Address:
        """An address moved to the first tap of the current output."""
        return address.along(self.outputs, self.sweep.stride * stride) + -self.sweep.before * stride

    def tap(self, address: Address, stride: int = 1) -> Address:
        """An address moved to the current tap of the current output."""
        return self.origin(address, stride).along(self.taps, self.sweep.dilation * stride)

    @property
    def taps_inside(self) -> Loop | Bounded:
        """The loop over the taps of the current output that miss the padding."""
        if not self.meets_padding:
            return self.taps
        sweep, origin = self.sweep, self.origin(Address("")).index
        start = f"lstmc_taps_below(0, {origin}, {sweep.taps}, {sweep.dilation})"
        stop = f"lstmc_taps_below({sweep.size}, {origin}, {sweep.taps}, {sweep.dilation})"
        return Bounded(self.taps.name, start, stop)

    def trimmed(self) -> tuple["Axis", slice]:
        """Without the taps at either end that only ever see padding, and which taps are left."""
        sweep = self.sweep
        used = [taps for taps in map(sweep.taps_inside, range(sweep.outputs)) if taps]
        first, stop = (used[-1].start, used[0].stop) if used else (0, 1)
        shorter = replace(
            sweep,
            taps=stop - first,
            before=sweep.before - first * sweep.dilation,
            after=sweep.after - (sweep.taps - stop) * sweep.dilation,
        )
        return replace(self, sweep=shorter), slice(first, stop)


@dataclass(frozen=True)
class Image:
    """The two spatial axes of a layer. One that has only a width gets a height of 1."""

    batch: Loop
    y: Axis
    x: Axis

    @staticmethod
    def of(operation: Windowed[Any], layer: Layer[Any]) -> "Image":
        height, width = [Sweep(1), *operation.sweeps(layer)][-2:]
        given, result = layer.shape("input"), layer.shape("output")
        y = Axis("y", height, width.size * given[-1], width.outputs * result[-1])
        return Image(Loop("n", 0, given[0]), y, Axis("x", width, given[-1], result[-1]))

    @property
    def input(self) -> Address:
        return Address("input").along(self.batch, self.y.sweep.size * self.y.input_stride)

    @property
    def output(self) -> Address:
        return Address("output").along(self.batch, self.y.sweep.outputs * self.y.output_stride)

    def fold(self, step: str, target: Target, weights: str | None = None) -> Fold:
        """Each channel's taps folded apart; `weights` names an array of [taps, channels]."""
        y, x, channels = self.y, self.x, self.x.input_stride
        operands = [x.tap(y.tap(self.input, y.input_stride), channels)]
        if weights:
            operands.append(strided(weights, {y.taps: x.sweep.taps * channels, x.taps: channels}))
        return Fold(
            outer=(self.batch, y.outputs, x.outputs),
            inner=(y.taps_inside, x.taps_inside),
            across=vector_loops(channels, target),
            operands=tuple(operands),
            result=self.output.along(y.outputs, y.output_stride).along(x.outputs, channels),
            step=step,
        )
