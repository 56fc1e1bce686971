"""Quantized tensors, as every reader gives them: real numbers, rounded to the integers' steps.

A later pass fuses what lies between a `dequantize` and a `quantize` into integer operations.
"""

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.graph import Array, refusal
from lstmc.ops.quantization import Scale

# Scales that agree differ by their rounding to float32, which is far less than this share.
_SCALE_ROUNDING = 1e-4


def checked_scale(owner: str, dtype: str, scale: float, zero_point: int) -> Scale:
    try:
        return Scale.model_validate({"dtype": dtype, "scale": scale, "zero_point": zero_point})
    except ValueError:
        raise refusal(
            f"{owner} is {dtype} with the scale {scale:g} and the zero point {zero_point}",
            "Expected int8, uint8 or int16, a scale above 0 and a zero point of that type.",
        ) from None


def quantized(builder: GraphBuilder, real: Value, scale: Scale) -> Value:
    return builder.apply("quantize", {"input": real}, **scale.model_dump())


def dequantized(builder: GraphBuilder, integers: Value, scale: Scale) -> Value:
    attributes = scale.model_dump(exclude={"dtype"})
    return builder.apply("dequantize", {"input": integers}, **attributes)


def snapped(builder: GraphBuilder, real: Value, scale: Scale) -> Value:
    return dequantized(builder, quantized(builder, real, scale), scale)


def note_bias_scale(
    builder: GraphBuilder, runtime: str, bias: Array, stated: Array, of_sums: Array
) -> None:
    """A runtime adds a bias's integers to the integer sums, and so reads them by the sums' scale.

    lstmc reads them by the stated scale, which gives `bias`, the real values that were trained.
    """
    with np.errstate(all="ignore"):
        mismatch = np.abs(of_sums / stated - 1)
        shifts = np.abs(bias) * mismatch
    matters = (mismatch > _SCALE_ROUNDING) & (shifts > of_sums / 2)
    if matters.any():
        builder.note(
            f"A bias of {builder.label!r} has another scale than the input's times the weights', "
            "as after quantization-aware training. lstmc keeps the bias that the file states. "
            f"{runtime} reads it by that product, which moves it by up to "
            f"{shifts[matters].max():.3g}, so compare with the trained model's outputs instead."
        )
