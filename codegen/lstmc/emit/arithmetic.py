"""How a core multiplies weights of each precision, and the order in which it wants them."""

from dataclasses import dataclass

import numpy as np

from lstmc.graph import FLOAT32, Array, DType
from lstmc.ops.encodings.floats import FLOATS_16
from lstmc.ops.encodings.integers import INT8, LEVELS, UINT8
from lstmc.ops.precision import Precision
from lstmc.targets import Target, Tiling

BYTE_PRECISIONS = ("int8", "uint8")
_BITS = np.dtype(np.uint16)
_BYTES = np.dtype(np.int8)


@dataclass(frozen=True)
class Arithmetic:
    """One multiply-add takes `step` operands into a sum of `width` columns.

    Its weights lie in runs of `run` for one column after another. Where `operands` is set, rows
    are first rounded to that type, and the C functions of the product start with `prefix`.
    """

    precision: Precision
    weights: DType
    width: int
    tiling: Tiling
    headers: tuple[str, ...] = ()
    operands: DType | None = None
    step: int = 1
    run: int = 1

    @staticmethod
    def of(precision: Precision, target: Target) -> "Arithmetic":
        lanes, tiling, dot = target.isa.lanes, target.isa.tiling, target.dot
        if precision == "f32":
            return Arithmetic(precision, FLOAT32, lanes, tiling)
        if precision == "half":
            return Arithmetic(precision, _BITS, 2 * lanes, tiling, ("lstmc_half.h",), _BITS)
        if precision in BYTE_PRECISIONS:
            headers = (dot.header, "lstmc_int8_rows.h")
            return Arithmetic(
                precision, _BYTES, lanes, dot.tiling, headers, _BYTES, dot.step, dot.run
            )
        return Arithmetic(precision, _BITS, lanes, tiling, ("lstmc_widen.h",))

    @property
    def prefix(self) -> str:
        return f"lstmc_{self.operand_name}" if self.operands else "lstmc"

    @property
    def operand_name(self) -> str:
        return "int8" if self.precision in BYTE_PRECISIONS else self.precision

    @property
    def in_bursts(self) -> bool:
        """Whether one instruction loads several vectors of these weights; see lstmc_burst.h."""
        return self.precision == "f32" and self.tiling.vectors_per_load > 1

    @property
    def takes_gains(self) -> bool:
        """Whether a factor per column can be folded into the weights, or into their scales."""
        return self.precision in ("f32", *BYTE_PRECISIONS)

    def encode(self, matrix: Array, gains: Array | float, *, centred: bool) -> dict[str, Array]:
        """[columns, depth] in the weights' own type and, for integers, what each column needs."""
        if self.precision == "f32":
            return {"weights": (matrix * np.reshape(gains, (-1, 1))).astype(FLOAT32)}
        if self.precision not in BYTE_PRECISIONS:
            narrow = FLOATS_16["bf16" if self.precision == "bf16" else "f16"]
            return {"weights": matrix.astype(narrow.dtype).view(_BITS)}
        grid = (UINT8 if self.precision == "uint8" else INT8).encode(matrix)
        scales = grid.scales * gains
        arrays = {"weights": grid.levels, "scales": (scales / LEVELS).astype(FLOAT32)}
        if centred:
            totals = grid.levels.sum(axis=1) + grid.offsets * matrix.shape[1]
            arrays["totals"] = (scales * totals).astype(FLOAT32)
        if self.precision == "uint8":
            arrays["offsets"] = grid.offsets.astype(FLOAT32)
        return arrays

    def interleave(self, panel: Array) -> Array:
        """[columns, depth] in the order in which one tile reads it."""
        whole = np.pad(panel, [(0, 0), (0, -panel.shape[1] % self.step)])
        sums, runs = len(whole) // self.width, self.step // self.run
        return whole.reshape(sums, self.width, -1, runs, self.run).transpose(2, 0, 3, 1, 4).ravel()
