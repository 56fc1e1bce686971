"""Half-precision weights and arithmetic. Each row is divided by its range, and then rounded."""

import numpy as np

from lstmc.emit.c_text import call
from lstmc.emit.encodings.base import FloatResult, Matrix, Output
from lstmc.emit.loops import Address, Rows
from lstmc.emit.tiles import MultiplyAdd
from lstmc.targets import Target


class Half(FloatResult):
    headers = ("lstmc_half.h",)
    operand_type = np.dtype(np.uint16)
    prepares = True
    row_values = ("range",)

    def __init__(self, matrix: Matrix, target: Target) -> None:
        super().__init__(matrix, target)
        isa = target.isa
        self.multiply_add = MultiplyAdd("lstmc_half", isa, isa.tiling, 2 * isa.lanes)
        self.weights = matrix.weights.astype(np.float16).view(np.uint16)

    def prepare(self, to: Rows, row_values: Address, source: Address) -> list[str]:
        return [call("lstmc_half_round_row", to.address, row_values, source, self.weights.shape[1])]

    def finish(self, output: Output) -> list[str]:
        wide = call("lstmc_half_widen", *output.accumulators, output.part)
        scaled = call("lstmc_fma_scalar", output.name, wide, f"range{output.row}")
        return [self.start(output), scaled]
