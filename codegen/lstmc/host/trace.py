"""Records the instructions that one call executes, under any of QEMU's emulators."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile

from lstmc.emit.runtime import runtime_file
from lstmc.graph import Array, ToolError
from lstmc.host.executable import Executable
from lstmc.host.objects import FunctionSymbol, function_at, functions_in
from lstmc.host.tools import require, run_tool
from lstmc.targets import TARGETS

# struct block of the plugin.
_BLOCK = np.dtype([("start", "u8"), ("end", "u8"), ("count", "u8")])
# QEMU 9 dropped version 1 of its plugin interface, but none of the calls that ours makes.
_FIRST_QEMU_OF_VERSION_2 = 9


@dataclass(frozen=True)
class BasicBlock:
    """Instructions that run one after another, and the function that holds them."""

    function: str | None
    code: bytes
    count: int
    is_entry: bool


@dataclass(frozen=True)
class Trace:
    """`order` has the index in `blocks` of each that ran."""

    blocks: list[BasicBlock]
    order: Array

    def counts(self, order: Array) -> Array:
        """The number of instructions in each of these blocks."""
        return np.asarray(np.array([block.count for block in self.blocks])[order])

    @property
    def instructions(self) -> int:
        return int(self.counts(self.order).sum())


def record(executable: Executable, inputs: dict[str, Array]) -> Trace:
    """NAME_run from entry to return, with whatever it calls, on the first call after a reset."""
    folder, entry = executable.path.parent, f"{executable.program.name}_run"
    blocks, order = folder / "trace.blocks", folder / "trace.order"
    functions = functions_in(executable.path)
    start = next((function.start for function in functions if function.name == entry), None)
    if start is None:
        raise ToolError(f"the program has no function {entry}. Leave out -flto and -s.")
    settings = (_plugin(executable), f"entry={start}", f"blocks={blocks}", f"order={order}")
    plugin = ",".join(str(setting).replace(",", ",,") for setting in settings)
    tracing = replace(executable.toolchain, runner=None, emulator_options=("-plugin", plugin))
    replace(executable, toolchain=tracing).run([[inputs]])
    if not blocks.exists():
        raise ToolError(f"QEMU's trace of {entry} is incomplete. Is the disk full?")
    with executable.path.open("rb") as stream:
        elf = ELFFile(stream)
        found = [_block(elf, functions, *row) for row in np.fromfile(blocks, _BLOCK).tolist()]
    return Trace(found, np.fromfile(order, np.uint32))


def _block(
    elf: ELFFile, functions: list[FunctionSymbol], start: int, end: int, count: int
) -> BasicBlock:
    elf.stream.seek(next(elf.address_offsets(start, end - start)))
    code, function = elf.stream.read(end - start), function_at(functions, start)
    if function is None:
        return BasicBlock(None, code, count, is_entry=False)
    return BasicBlock(function.name, code, count, is_entry=start == function.start)


def _plugin(executable: Executable) -> Path:
    """Built for this machine, beside the program."""
    source = executable.path.with_name("lstmc_trace.c")
    plugin = source.with_suffix(".so")
    if not plugin.exists():
        emulator = executable.toolchain.target.emulator
        assert emulator is not None
        release = re.search(rb"version (\d+)", run_tool([require(emulator), "--version"]))
        version = 2 if release and int(release[1]) >= _FIRST_QEMU_OF_VERSION_2 else 1
        source.write_bytes(runtime_file("trace_plugin.c"))
        flags = ("-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={version}")
        run_tool([require(TARGETS["portable"].compiler), *flags, source, "-o", plugin])
    return plugin
