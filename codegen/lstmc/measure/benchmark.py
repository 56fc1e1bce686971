"""`bench`: executed instructions, modelled cycles and real time, as far as each can be had."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from lstmc.emit import Program
from lstmc.graph import Array, TensorType, is_floating
from lstmc.host.executable import Executable
from lstmc.host.footprint import compiler_version
from lstmc.host.toolchain import runs_natively
from lstmc.host.tools import install_line
from lstmc.host.trace import Trace, record
from lstmc.measure.arithmetic import layer_costs, total
from lstmc.measure.cycles import Analyser, Progress, model_cycles, newest_analyser
from lstmc.measure.timing import Timing, measure_time
from lstmc.ops import time_steps
from lstmc.targets import Target

_LLVM = ("llvm-19",)


@dataclass(frozen=True)
class Count:
    """Instructions or cycles. `floor` is what a call's multiply-adds alone would take."""

    per_call: int
    per_step: float
    floor: float


@dataclass(frozen=True)
class LayerShare:
    """`share` is of the cycles, or of the instructions where no cycles are modelled."""

    name: str
    op: str
    instructions: int
    cycles: int | None
    share: float


@dataclass(frozen=True)
class Benchmark:
    """One call of `steps` time steps. What could not be had is None, and `notes` say why.

    `cycles` are those of `pipeline` in llvm-mca's version `llvm_mca`, and `modelled_seconds` are
    they at the given clock. Only `time` is a measurement.
    """

    target: str
    compiler: str
    steps: int
    instructions: Count | None = None
    cycles: Count | None = None
    pipeline: str | None = None
    llvm_mca: str | None = None
    modelled_seconds: float | None = None
    time: Timing | None = None
    layers: tuple[LayerShare, ...] = ()
    notes: list[str] = field(default_factory=list)


def typical_inputs(types: Mapping[str, TensorType]) -> dict[str, Array]:
    """Normal floats. Masks and lengths let every step run, and indices are clamped."""
    generator = np.random.default_rng(0)

    def draw(kind: TensorType) -> Array:
        if is_floating(kind.dtype):
            return np.asarray(generator.standard_normal(kind.shape), kind.dtype)
        most = 1 if kind.dtype.kind == "b" else min(np.iinfo(kind.dtype).max, 2**20)
        return np.full(kind.shape, most, kind.dtype)

    return {name: draw(kind) for name, kind in types.items()}


def benchmark(
    executable: Executable, inputs: dict[str, Array], clock: float | None, progress: Progress
) -> Benchmark:
    toolchain = executable.toolchain
    target, steps = toolchain.target, time_steps(executable.program.graph)
    result = Benchmark(target.name, compiler_version(toolchain), steps)
    if toolchain.runner is not None or runs_natively(target):
        result = replace(result, time=_real_time(executable, inputs, result.notes))
    if target.emulator is None:
        result.notes.append("Instructions and cycles are counted for the ARM targets only.")
    elif result.time and shutil.which(target.emulator.command) is None:
        remedy = install_line(target.emulator.packages)
        result.notes.append(f"Counting instructions needs QEMU. Run: {remedy}")
    else:
        result = _counted(result, executable, record(executable, inputs), progress)
    if clock is None:
        return result
    if result.cycles is None:
        result.notes.append("Without modelled cycles, the clock gives no time.")
        return result
    return replace(result, modelled_seconds=result.cycles.per_call / clock)


def _real_time(executable: Executable, inputs: dict[str, Array], notes: list[str]) -> Timing | None:
    toolchain = executable.toolchain
    if toolchain.target.bare_metal:
        notes.append("No real time: lstmc knows no clock on a board without an operating system.")
        return None
    time = measure_time(executable, inputs)
    if time is None:
        notes.append("No real time: the program runs under QEMU, whose time means nothing.")
    return time


def _counted(
    result: Benchmark, executable: Executable, trace: Trace, progress: Progress
) -> Benchmark:
    program, target = executable.program, executable.toolchain.target
    multiply_adds = total(layer_costs(program)).multiply_adds

    def count(parts: list[int], rate: float) -> Count:
        return Count(sum(parts), sum(parts) / result.steps, multiply_adds / rate)

    parts = _by_function(program, trace)
    instructions = [int(trace.counts(part).sum()) for part in parts]
    result = replace(result, instructions=count(instructions, target.isa.lanes))
    cycles = None
    if target.pipeline is None:
        result.notes.append(f"Instructions only: llvm-mca has no model of {target.name}.")
    elif analyser := _analyser(target, result.notes):
        cycles = model_cycles(trace, parts, target.pipeline, analyser, progress)
        result = replace(
            result,
            cycles=count(cycles, target.pipeline.multiply_adds),
            pipeline=target.pipeline.cpu,
            llvm_mca=analyser.version,
        )
    names = [(f.step.label, f.step.node.op if f.step.node else "copy") for f in program.definitions]
    names.append((f"{program.name}_run", "calls"))
    # A layer in chunks of time has up to three functions.
    functions: dict[tuple[str, str], list[int]] = {}
    for index, layer in enumerate(names):
        functions.setdefault(layer, []).append(index)
    work, layers = cycles or instructions, []
    for (name, op), own in functions.items():
        own_work = sum(work[index] for index in own)
        executed = sum(instructions[index] for index in own)
        layers.append(
            LayerShare(name, op, executed, own_work if cycles else None, own_work / sum(work))
        )
    return replace(result, layers=tuple(layers))


def _analyser(target: Target, notes: list[str]) -> Analyser | None:
    """An older llvm-mca accepts the core's name too, but answers with another core's model."""
    assert target.pipeline is not None
    analyser, needed = newest_analyser(), target.pipeline.since
    if analyser and analyser.release >= needed:
        return analyser
    notes.append(
        f"Instructions only: modelling {target.name} needs llvm-mca {needed} or later, "
        f"found {analyser.version if analyser else 'none'}. Run: {install_line(_LLVM)}"
    )
    return None


def _by_function(program: Program, trace: Trace) -> list[Array]:
    """The trace's order, divided among the program's functions and, last, NAME_run itself.

    A helper such as memcpy counts for the function that called it.
    """
    symbols = [*(function.symbol for function in program.definitions), f"{program.name}_run"]
    indices = {symbol: index for index, symbol in enumerate(symbols)}
    # The index of each block's function, or -1 in a helper.
    holders = np.array([indices.get(block.function or "", -1) for block in trace.blocks])
    inside = np.flatnonzero(holders[trace.order] >= 0)
    # The places in the order at which another of the program's functions takes over.
    arrivals = inside[np.diff(holders[trace.order[inside]], prepend=-1) != 0]
    executed = {block.function for block in trace.blocks}
    owners, latest = [], -1
    for block in trace.order[arrivals].tolist():
        owner = int(holders[block])
        if trace.blocks[block].is_entry and symbols[owner] != symbols[-1]:
            # GCC keeps one copy of layers with the same code, so those go by the order of calls.
            if symbols[latest + 1] not in executed:
                owner = latest + 1
            latest = owner
        owners.append(owner)
    stretches: list[list[Array]] = [[trace.order[:0]] for _ in symbols]
    for owner, stretch in zip(owners, np.split(trace.order, arrivals[1:]), strict=True):
        stretches[owner].append(stretch)
    return [np.concatenate(own) for own in stretches]
