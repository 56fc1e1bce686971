"""What NAME_self_test holds: a few calls with their right outputs, and a sum of the weights."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from lstmc.emit.c_text import definition, float_literal
from lstmc.emit.interface import Argument
from lstmc.emit.loops import Address, Loop, Statements
from lstmc.emit.program import Program
from lstmc.graph import FLOAT32, Array

# As in lstmc_self_test.h.
_CHECKSUM_FACTOR = 0x9E3779B1


@dataclass(frozen=True)
class SelfTest:
    """Consecutive calls from a reset: every array has a leading axis of `calls`."""

    calls: int
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    # What each output is allowed; a float is allowed `rtol` of its size as well.
    atol: Mapping[str, float]
    rtol: float


@dataclass(frozen=True)
class SelfTestPlan:
    """`vectors` are static arrays, by name, each with the argument that it is for."""

    calls: int
    vectors: dict[str, tuple[Argument, Array]]
    arguments: list[str]
    comparisons: list[Statements]
    checksum: str


def plan_self_test(test: SelfTest, program: Program) -> SelfTestPlan:
    vectors, arguments, comparisons = {}, ["context"], []
    for index, argument in enumerate(program.inputs):
        vectors[f"given{index}"] = argument, test.inputs[argument.tensor]
        arguments.append(f"given{index} + call * {argument.macro}_SIZE")
    for index, argument in enumerate(program.outputs):
        vectors[f"wanted{index}"] = argument, test.outputs[argument.tensor]
        got = f"context->lstmc_self_test.{argument.variable}"
        wanted = f"wanted{index} + call * {argument.macro}_SIZE"
        arguments.append(got)
        comparisons.append(_comparison(test, argument, got, wanted))
    weights = f"{_checksum(program.weights.values()):#010x}u"
    return SelfTestPlan(test.calls, vectors, arguments, comparisons, weights)


def _comparison(test: SelfTest, output: Argument, got: str, wanted: str) -> Statements:
    atol = test.atol[output.tensor]
    if output.type.dtype == FLOAT32:
        limits = f"{output.macro}_SIZE, {float_literal(atol)}, {float_literal(test.rtol)}"
        return Statements([f"right &= lstmc_all_close({got}, {wanted}, {limits});"])
    if not atol:
        return Statements([f"right &= lstmc_all_equal({got}, {wanted}, sizeof {got});"])
    loop = Loop("i", 0, output.type.size)
    apart = f"{Address(got).along(loop).element} - {Address(f'({wanted})').along(loop).element}"
    within = f"right &= apart >= -{int(atol)} && apart <= {int(atol)};"
    return Statements([definition("int", "apart", apart), within], (loop,), scoped=True)


def _checksum(arrays: Iterable[Array]) -> int:
    """The arrays' bytes as the digits of a number in an odd base, modulo 2^32."""
    digits = np.frombuffer(b"".join(array.tobytes() for array in arrays), np.uint8)
    powers = np.cumprod(np.full(len(digits), _CHECKSUM_FACTOR, np.uint32), dtype=np.uint32)
    return int(np.sum(powers * digits[::-1], dtype=np.uint32))
