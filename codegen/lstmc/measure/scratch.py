"""Who uses which bytes of scratch when, with the layers of loops laid out among the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from lstmc.emit import Program
from lstmc.emit.arena import Arena
from lstmc.emit.program import Function
from lstmc.emit.scan import StagePlan
from lstmc.graph import DType


@dataclass(frozen=True)
class Use:
    """`size` bytes at `offset`, which `layer` writes. They live through the steps of `life`."""

    layer: str
    label: str
    offset: int
    size: int
    life: range


def scratch_uses(program: Program) -> list[Use]:
    starts, start = {}, 0
    for dtype, member in program.scratch.items():
        starts[dtype] = start
        start += member.nbytes
    return list(_uses(program.calls, program.arena, starts, 0))


def step_count(calls: Sequence[Function]) -> int:
    """A loop's body counts once."""
    return sum(step_count(_repeated(function)[1]) if function.stages else 1 for function in calls)


def _repeated(scan: Function) -> tuple[StagePlan, list[Function]]:
    """The passes before and after the loop use its memory in much the same way."""
    return next((stage, calls) for stage, calls in scan.stages if not stage.suffix)


def _uses(
    calls: Sequence[Function], arena: Arena, starts: Mapping[DType, int], clock: int
) -> Iterator[Use]:
    times = list(accumulate((step_count([function]) for function in calls), initial=clock))
    # The elements at the start of a loop's buffer that are the arena of its body.
    lent = {}
    for index, function in enumerate(calls):
        if function.stages:
            plan, within = _repeated(function)
            body, inner = plan.frame.arena, {}
            for dtype, size in body.sizes.items():
                buffer = arena.working[index, plan.frame.scratch[dtype].base]
                inner[dtype] = starts[dtype] + buffer.offset * dtype.itemsize
                lent[buffer] = size
            yield from _uses(within, body, inner, times[index])
    for buffer in arena.buffers:
        skipped, width = lent.get(buffer, 0), buffer.dtype.itemsize
        if buffer.size > skipped:
            yield Use(
                calls[buffer.first].step.label,
                buffer.label,
                starts[buffer.dtype] + (buffer.offset + skipped) * width,
                (buffer.size - skipped) * width,
                range(times[buffer.first], times[buffer.last + 1]),
            )
