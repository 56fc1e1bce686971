"""The table of targets: what each core offers, and the tools that build and run its code."""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Tool:
    """A program, and the Debian packages that provide it."""

    command: str
    packages: tuple[str, ...]


@dataclass(frozen=True)
class Tiling:
    """What limits and prices a tile of rows x vectors sums. The defaults are AArch64's."""

    # Independent multiply-adds that fill the pipes: two of latency four.
    sums_in_flight: int = 8
    most_sums: int = 16
    most_rows: int = 8
    # Vector registers beside the sums: for weights on their way in, and for each row's scalars.
    weight_registers: int = 3
    registers_per_row: int = 1
    vectors_per_load: int = 1
    scalars_per_load: int = 4


@dataclass(frozen=True)
class InstructionSet:
    """What the kernels' tiles and the vector layer depend on."""

    name: str
    header: str
    lanes: int
    registers: int
    # Clang is one program for every architecture, and has to be told which.
    triple: str | None = None
    # The preprocessor condition under which `header` compiles; None where it always does.
    condition: str | None = None
    tiling: Tiling = Tiling()
    integer_header: str = "lstmc_ints.h"


@dataclass(frozen=True)
class Dot:
    """A dot product of bytes: `step` operands to a multiply-add, their weights in runs of `run`."""

    header: str
    step: int = 4
    run: int = 4
    tiling: Tiling = Tiling()


@dataclass(frozen=True)
class Board:
    """A machine that QEMU emulates whole. `start_up` and `script` are files in runtime_c/board."""

    machine: str
    emulator: Tool
    start_up: str
    script: str
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pipeline:
    """llvm-mca's own model of an AArch64 core, which it has had `since` this release."""

    cpu: str
    since: int
    # The most float32 multiply-adds that the core starts in a cycle.
    multiply_adds: int


@dataclass(frozen=True)
class Target:
    """One core. Its code runs on `board` if `bare_metal`, and else as a process under `emulator`.

    `emulator` is None where the code runs on the host.
    """

    name: str
    isa: InstructionSet
    dot: Dot
    compiler: Tool
    emulator: Tool | None = None
    cpu_flags: tuple[str, ...] = ()
    # Tuning that only GCC understands.
    gcc_flags: tuple[str, ...] = ()
    # An in-order core hides latency only behind work that the source places next to it.
    in_order: bool = False
    half_arithmetic: bool = False
    # What /proc/cpuinfo must list for a host to run this target's code natively.
    host_features: frozenset[str] = frozenset()
    board: Board | None = None
    bare_metal: bool = False
    pipeline: Pipeline | None = None

    @property
    def release_flags(self) -> tuple[str, ...]:
        """The flags that every compiler gets, from `lstmc build` and from CMake alike."""
        return (*_COMMON_FLAGS, *_BARE_METAL_FLAGS * self.bare_metal, *self.cpu_flags)

    @property
    def emulated_cpu(self) -> str:
        """QEMU 7 has no Cortex-A55; the Cortex-A76 has the same instructions."""
        return "cortex-a76" if self.name == "cortex-a55" else self.name

    def suits_triple(self, triple: str) -> bool:
        """Whether a Clang that compiles for `triple` already makes code for this core."""
        if self.isa.triple is None:
            return True
        architecture, *platform = triple.split("-")
        if self.isa.triple.startswith("aarch64"):
            same_architecture = architecture in ("aarch64", "arm64")
        else:
            same_architecture = re.fullmatch(r"(arm|thumb)(v.+)?", architecture) is not None
        if "linux" in platform:
            return same_architecture and "linux" in self.isa.triple
        has_no_system = triple.endswith(("-elf", "-eabi", "-eabihf"))
        return same_architecture and self.bare_metal and has_no_system

    def on_bare_metal(self) -> "Target":
        """The same core with no operating system."""
        if self.board is None:
            raise ValueError(f"{self.name} runs on this machine, so it has no bare-metal form")
        emulator = self.board.emulator
        return replace(self, bare_metal=True, emulator=emulator, host_features=frozenset())


# Distributions turn on stack protection and fortified memcpy, which would call into libc.
_COMMON_FLAGS = ("-std=c99", "-O2", "-fno-stack-protector", "-U_FORTIFY_SOURCE")
_BARE_METAL_FLAGS = ("-ffreestanding", "-fno-pie", "-ffunction-sections", "-fdata-sections")

_NEON64 = InstructionSet(
    "AArch64 NEON",
    "lstmc_neon64.h",
    lanes=4,
    registers=32,
    triple="aarch64-linux-gnu",
    condition="defined(__aarch64__) && defined(__ARM_NEON)",
    integer_header="lstmc_ints_neon.h",
)
_NEON32 = InstructionSet(
    "ARMv7 NEON",
    "lstmc_neon32.h",
    lanes=4,
    registers=16,
    triple="arm-linux-gnueabihf",
    condition="defined(__arm__) && defined(__ARM_NEON) && defined(__ARM_FEATURE_FMA)",
    # A multiply-add reaches the lanes of only the first eight registers.
    tiling=Tiling(sums_in_flight=3, most_rows=4, weight_registers=4, vectors_per_load=4),
    integer_header="lstmc_ints_neon.h",
)
_HELIUM = InstructionSet(
    "Helium",
    "lstmc_helium.h",
    lanes=4,
    registers=8,
    triple="arm-none-eabi",
    condition="defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)",
    # Scalars and their rows' addresses live in the core's registers, of which there are few too.
    tiling=Tiling(
        sums_in_flight=2, most_rows=3, weight_registers=1, registers_per_row=0, scalars_per_load=1
    ),
    integer_header="lstmc_ints_helium.h",
)
_SCALAR_FPU = InstructionSet(
    "scalar FPU",
    "lstmc_fpu.h",
    lanes=1,
    registers=32,
    triple="arm-none-eabi",
    condition="defined(__arm__) && defined(__ARM_FP) && defined(__ARM_FEATURE_FMA)",
    # Weights come four to a load. Three more registers stay free, or GCC spills in a full tile.
    tiling=Tiling(
        sums_in_flight=4, most_sums=24, weight_registers=7, vectors_per_load=4, scalars_per_load=1
    ),
)
_PLAIN_C = InstructionSet(
    "plain C", "lstmc_portable.h", lanes=1, registers=16, tiling=Tiling(scalars_per_load=1)
)

_SDOT = Dot("lstmc_dot_sdot.h")
# The in-order schedule starts loads early, which needs the registers that fewer sums leave.
_IN_ORDER_SDOT = replace(_SDOT, tiling=Tiling(sums_in_flight=4, most_sums=8))
# Each row keeps two more vectors of operands, and each sum a vector of products.
_NEON64_DOT = Dot("lstmc_dot_neon.h", run=2, tiling=Tiling(4, 12, 4, 8, registers_per_row=3))
_NEON32_DOT = Dot("lstmc_dot_neon.h", run=2, tiling=Tiling(3, 6, 2, 4, registers_per_row=3))
# These sum in the core's registers: Helium has four to a vector, and room for one such.
_HELIUM_DOT = Dot("lstmc_dot_helium.h", 16, 16, Tiling(1, most_sums=1, most_rows=1))
_DSP_DOT = Dot("lstmc_dot_dsp.h", tiling=Tiling(2, most_sums=4, most_rows=2, scalars_per_load=1))
_PLAIN_DOT = Dot("lstmc_dot.h", tiling=Tiling(4, most_sums=8, most_rows=2, scalars_per_load=1))

_AARCH64_GCC = Tool("aarch64-linux-gnu-gcc", ("gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"))
_QEMU_AARCH64 = Tool("qemu-aarch64", ("qemu-user",))
_ARMHF_GCC = Tool("arm-linux-gnueabihf-gcc", ("gcc-arm-linux-gnueabihf", "libc6-dev-armhf-cross"))
_QEMU_ARM = Tool("qemu-arm", ("qemu-user",))
_EMBEDDED_GCC = Tool("arm-none-eabi-gcc", ("gcc-arm-none-eabi",))
_QEMU_SYSTEM_AARCH64 = Tool("qemu-system-aarch64", ("qemu-system-arm",))
_QEMU_SYSTEM_ARM = Tool("qemu-system-arm", ("qemu-system-arm",))
_VIRT_MEMORY = ("-m", "512M")
# llvm-mca takes the names cortex-a7, -a72 and -a76 too, but answers for other cores. Neoverse N1
# is the Cortex-A76's pipeline. Its Cortex-M models lack common instructions (M7, M55), or price
# a load of eight registers like one (M4).
_PIPELINES = {
    "cortex-a53": Pipeline("cortex-a53", since=14, multiply_adds=4),
    "cortex-a55": Pipeline("cortex-a55", since=14, multiply_adds=4),
    "cortex-a76": Pipeline("neoverse-n1", since=17, multiply_adds=8),
}
_ARMV8_0 = frozenset({"asimd"})
_ARMV8_2 = _ARMV8_0 | {"asimdhp", "asimddp"}
# GCC's own model of the small cores takes a vector load for faster than it is; with the A73's it
# starts loads earlier. Renaming frees that schedule from false dependencies.
_IN_ORDER_TUNING = ("-mtune=cortex-a73", "-frename-registers")
# These cores reorder for themselves, and scheduling before register allocation only adds spills.
_OUT_OF_ORDER_TUNING = ("-fno-schedule-insns",)


def _aarch64(name: str, features: frozenset[str], *, in_order: bool) -> Target:
    return Target(
        name,
        _NEON64,
        (_IN_ORDER_SDOT if in_order else _SDOT) if "asimddp" in features else _NEON64_DOT,
        _AARCH64_GCC,
        _QEMU_AARCH64,
        cpu_flags=(f"-mcpu={name}",),
        gcc_flags=("-fpeel-loops", *(_IN_ORDER_TUNING if in_order else _OUT_OF_ORDER_TUNING)),
        in_order=in_order,
        half_arithmetic="asimdhp" in features,
        host_features=features,
        board=Board("virt", _QEMU_SYSTEM_AARCH64, "start_aarch64.S", "virt.ld", _VIRT_MEMORY),
        pipeline=_PIPELINES.get(name),
    )


def _cortex_m(name: str, isa: InstructionSet, machine: str, script: str, *fpu: str) -> Target:
    return Target(
        name,
        isa,
        _HELIUM_DOT if isa is _HELIUM else _DSP_DOT,
        _EMBEDDED_GCC,
        cpu_flags=(f"-mcpu={name}", "-mthumb", *fpu, "-mfloat-abi=hard"),
        # A tile fills the registers, so scheduling before their allocation only adds spills.
        gcc_flags=("-fno-schedule-insns",),
        half_arithmetic=isa is _HELIUM,
        board=Board(machine, _QEMU_SYSTEM_ARM, "start_cortex_m.S", script),
    ).on_bare_metal()


_CORTEX_A7 = Target(
    "cortex-a7",
    _NEON32,
    _NEON32_DOT,
    _ARMHF_GCC,
    _QEMU_ARM,
    cpu_flags=("-mcpu=cortex-a7", "-mfpu=neon-vfpv4", "-mfloat-abi=hard"),
    board=Board("virt", _QEMU_SYSTEM_ARM, "start_armv7a.S", "virt.ld", _VIRT_MEMORY),
)


TARGETS = {
    target.name: target
    for target in (
        _aarch64("cortex-a53", _ARMV8_0, in_order=True),
        _aarch64("cortex-a55", _ARMV8_2, in_order=True),
        _aarch64("cortex-a72", _ARMV8_0, in_order=False),
        _aarch64("cortex-a76", _ARMV8_2, in_order=False),
        _CORTEX_A7,
        _cortex_m("cortex-m55", _HELIUM, "mps3-an547", "mps3.ld"),
        # Some Cortex-M7 parts have no double precision, and nothing here needs it.
        _cortex_m("cortex-m7", _SCALAR_FPU, "mps2-an500", "mps2.ld", "-mfpu=fpv5-sp-d16"),
        _cortex_m("cortex-m4", _SCALAR_FPU, "mps2-an386", "mps2.ld", "-mfpu=fpv4-sp-d16"),
        Target("portable", _PLAIN_C, _PLAIN_DOT, Tool("cc", ("gcc", "libc6-dev"))),
    )
}
DEFAULT_TARGET = "cortex-a53"
