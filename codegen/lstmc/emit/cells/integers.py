"""What the updates of all kinds of cell share in integers. They give the bits of ops/cells/."""

from dataclasses import astuple

from lstmc.emit.c_text import call
from lstmc.emit.cells.base import CellUpdate
from lstmc.emit.encodings.fixed_point import FixedPoint
from lstmc.emit.kernel import Settings
from lstmc.emit.loops import Address, Loop, cover
from lstmc.graph import INT32
from lstmc.ops.fixed_point import TANH_RANGE, TANH_TABLE, FixedMatrix, Rescaling
from lstmc.ops.recurrence import Recurrence
from lstmc.ops.recurrent import FixedCell


class IntegerUpdate(CellUpdate):
    def __init__(self, recurrence: Recurrence, settings: Settings, fixed: FixedCell) -> None:
        super().__init__(recurrence, settings)
        self.dtype = recurrence.layer.type("input").dtype
        self.input, self.recurrent = self.encoded(fixed.input), self.encoded(fixed.recurrent)
        self.headers = ("lstmc_fixed_cell.h",)
        self.weights["tanh_table"] = TANH_TABLE.astype(INT32)
        self.loops = cover("j", recurrence.cells, self.target.isa.lanes)

    def encoded(self, matrix: FixedMatrix) -> FixedPoint:
        return FixedPoint(matrix, self.dtype, self.target)

    def activate(self, function: str, total: str, limit: int) -> str:
        """tanh or sigmoid of a sum that is held within the limit."""
        flat_beyond = TANH_RANGE << (16 if function == "tanh" else 17)
        return call(f"lstmc_fixed_{function}", "tanh_table", total, 16, min(flat_beyond, limit))


def load_sums(address: Address, j: Loop) -> str:
    return call("lstmc_ints_load_int32", address.along(j), j.step)


def rescaled(variable: str, rescaling: Rescaling) -> list[str]:
    """The values that the variable takes in turn."""
    factor, shift, *narrowing = rescaling_arguments(rescaling)
    scaled = call("lstmc_ints_gain", variable, factor, shift)
    return [scaled, call("lstmc_ints_narrow", variable, *narrowing)]


def rescaling_arguments(rescaling: Rescaling) -> tuple[int, ...]:
    multiplier = rescaling.multiplier
    return int(multiplier.factor), multiplier.shift, *astuple(rescaling.requantizer)
