"""The guarantees of docs/c-interface.md, on the library as it is shipped."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

import lstmc
from lstmc.host.toolchain import Toolchain
from lstmc.host.tools import run_tool
from lstmc.targets import TARGETS
from tests.support import Network, random_inputs

HERE = Path(__file__).parent
WARNINGS = "-Wall -Wextra -Wconversion -Wshadow -Wpedantic -Wdouble-promotion -Wvla -Werror"
MOST_STACK_BYTES = 1024
TARGETS_OF_32_BITS = ["cortex-a7", "cortex-m55", "cortex-m7", "cortex-m4"]
STRICT_ALIGNMENT = {
    "cortex-a53": "-mstrict-align -DLSTMC_STRICT_ALIGN",
    "cortex-a76": "-mstrict-align -DLSTMC_STRICT_ALIGN",
    "cortex-a7": "-mno-unaligned-access",
}
# The Arm ABI's names for memcpy and memset.
MEMORY_HELPERS = ("mem", "__aeabi_mem")


def network(steps=5):
    """Every part of the LSTM kernel, with no size a multiple of a vector."""
    net = Network()
    ports = {
        "input": net.input("x", steps, 1, 9),
        "output_state_in": net.input("h", 1, 3),
        "cell_state_in": net.input("c", 1, 7),
        "mask": net.input("mask", steps, 1, dtype="bool"),
        **net.cell(9, 7, peepholes=True, normalized=True, projection=3, projection_bias=True),
    }
    net.node("lstm", ports, [], name="encoder", cell_clip=2, proj_clip=2)
    net.nodes[-1]["outputs"] = {"output": "e", "output_state_out": "hn", "cell_state_out": "cn"}
    ports = {"input": "e", "cell_state_in": net.input("kept", 1, 5), **net.cell(3, 5, coupled=True)}
    decoded = net.node("lstm", ports, ["output", "cell_state_out"], activation="relu6")
    net.state["kept"] = {"from": decoded["cell_state_out"], "initial": net.weight(1, 5)}
    net.apply("softmax", {"input": net.dense(decoded["output"], 5, 3)})
    net.nodes[-1]["outputs"] = {"output": "y"}
    return net.model("y", "hn", "cn")


def build(folder, target="cortex-a53", model=None, **tools):
    (model or network()).compile(name="kws", target=target).build(folder, **tools)
    return folder


@pytest.fixture(scope="module", params=["cortex-a53", *TARGETS_OF_32_BITS, "portable"])
def built(request, tmp_path_factory):
    """A target's name, and a folder that GCC built without a warning."""
    flags = f"{WARNINGS} -Wstack-usage={MOST_STACK_BYTES}"
    return request.param, build(tmp_path_factory.mktemp("kws"), request.param, cflags=flags)


def objects(folder):
    members = ("kws.o", "kws_weights.o")
    return [ELFFile(io.BytesIO(run_tool(["ar", "p", folder / "libkws.a", m]))) for m in members]


def symbols(folder, *, defined):
    return {
        symbol.name
        for member in objects(folder)
        for symbol in member.get_section_by_name(".symtab").iter_symbols()
        if symbol["st_info"]["bind"] != "STB_LOCAL"
        and (symbol["st_shndx"] != "SHN_UNDEF") == defined
    }


def section_bytes(folder, flag):
    sections = (section for member in objects(folder) for section in member.iter_sections())
    return sum(section["sh_size"] for section in sections if section["sh_flags"] & flag)


def assert_right_wherever_placed(toolchain, folder, model, atol):
    """`model` is what evaluates the library in `folder`: a Model, or its Code."""
    caller, calls = ("guarded_board.c", 18) if toolchain.target.bare_metal else ("guarded.c", 4)
    program = toolchain.link([HERE / caller, folder / "libkws.a"], folder, folder / "guarded")
    inputs = random_inputs(network()) | {"mask": np.array([[1], [1], [0], [1], [1]], bool)}
    answer = run_tool([*toolchain.launcher, program], b"".join(map(bytes, inputs.values())), 60)
    want = np.concatenate([array.ravel() for array in model.evaluate(inputs).values()])
    np.testing.assert_allclose(np.frombuffer(answer, np.float32), np.tile(want, calls), atol=atol)


def assert_right_among_guard_pages(target, folder, **tools):
    assert_right_wherever_placed(Toolchain(TARGETS[target], **tools), folder, network(), 5e-6)


def assert_calls_only_memory_helpers(folder):
    needed = symbols(folder, defined=False)
    assert not {name for name in needed if not name.startswith(("kws", *MEMORY_HELPERS))}


def test_nothing_outside_the_callers_arrays_is_touched(built):
    assert_right_among_guard_pages(*built)


@pytest.mark.parametrize("target", ["cortex-a7", "cortex-m55", "cortex-m4"])
@pytest.mark.parametrize("stray", ["x[KWS_X_SIZE]", "x[-1]"])
def test_the_guards_catch_a_stray_read(tmp_path, target, stray):
    network().compile(name="kws", target=target).generate(tmp_path)
    source = tmp_path / "kws.c"
    head, run, rest = source.read_text().partition("void kws_run(")
    read = f"{{ volatile float stray = {stray}; (void)stray;"
    source.write_text(head + run + rest.replace("{", read, 1))
    Toolchain(TARGETS[target]).library(tmp_path, "kws")
    with pytest.raises(lstmc.ToolError, match=r"fault|SEGV|signal"):
        assert_right_among_guard_pages(target, tmp_path)


def assert_right_where_unaligned_access_faults(folder, target, precision, cflags):
    options = {"precision": precision}
    if precision == "calibrated":
        options = {"precision": "int8", "calibrate": random_inputs(network(), 7, (24,))}
    code = network().compile(name="kws", target=target, bare_metal=True, **options)
    code.build(folder, cflags=f"{cflags} {WARNINGS}")
    callers_flags = f"{STRICT_ALIGNMENT[target]} -DTRAP_UNALIGNED"
    toolchain = Toolchain(TARGETS[target].on_bare_metal(), cflags=callers_flags)
    assert_right_wherever_placed(toolchain, folder, code, 5e-6 if precision == "f32" else 3e-3)


@pytest.mark.parametrize("precision", ["f32", "f16", "int8", "calibrated"])
@pytest.mark.parametrize("target", STRICT_ALIGNMENT)
def test_a_flag_suits_memory_that_forbids_unaligned_access(tmp_path, target, precision):
    flag = STRICT_ALIGNMENT[target]
    assert_right_where_unaligned_access_faults(tmp_path, target, precision, flag)


def test_without_that_flag_such_memory_faults(tmp_path):
    # ESR's last six bits are 0x21 for an alignment fault, and the next says whether of a write.
    with pytest.raises(lstmc.ToolError, match=r"status 0x960000[26]1"):
        assert_right_where_unaligned_access_faults(tmp_path, "cortex-a53", "f32", "")


def test_only_memcpy_and_memset_come_from_outside(built):
    _, folder = built
    needed = symbols(folder, defined=False) - symbols(folder, defined=True)
    assert needed <= {"memcpy", "memset", "_GLOBAL_OFFSET_TABLE_"}


def test_every_global_symbol_has_the_models_prefix(built):
    names = symbols(built[1], defined=True)
    assert {name for name in names if not name.startswith("kws_w_")} == {"kws_reset", "kws_run"}


def test_there_is_no_writable_data(built):
    assert section_bytes(built[1], SH_FLAGS.SHF_WRITE) == 0


def test_the_header_needs_only_stdint_and_its_context_has_no_pointer(built):
    header = (built[1] / "kws.h").read_text()
    assert re.findall(r"#\s*include\s*(\S+)", header) == ["<stdint.h>"]
    [members] = re.findall(r"struct kws_context \{(.*?)\}", header, re.DOTALL)
    assert re.fullmatch(r"(\s*(float|u?int\d+_t) \w+\[\d+\]; /\*.*\*/)+\s*", members)
    assert re.search(r"void kws_run\([^;]*const uint8_t \*mask,\s+float \*y,", header)


def test_the_source_names_its_layers_and_gates(built):
    source = (built[1] / "kws.c").read_text()
    assert "void kws_encoder(" in source
    assert "input, forget, cell, output" in source


@pytest.mark.parametrize("target", ["cortex-a76", *TARGETS_OF_32_BITS, "portable"])
def test_clang_builds_it_right_without_a_warning(tmp_path, target):
    build(tmp_path, target, cc="clang", cflags=WARNINGS)
    assert_right_among_guard_pages(target, tmp_path)
    assert_calls_only_memory_helpers(tmp_path)


@pytest.mark.parametrize(
    ("cc", "cflags"),
    [(None, "-O0 -ffast-math"), (None, "-Os -std=gnu11"), (None, "-Ofast"), ("clang", "-Ofast")],
)
@pytest.mark.parametrize("target", ["cortex-a53", "cortex-m4"])
def test_the_users_own_optimisation_level_is_right(tmp_path, target, cc, cflags):
    build(tmp_path, target, cc=cc, cflags=f"{cflags} {WARNINGS}")
    assert_right_among_guard_pages(target, tmp_path)
    assert_calls_only_memory_helpers(tmp_path)


@pytest.mark.parametrize("target", ["portable", "cortex-a53"])
def test_the_sanitizers_find_nothing_in_plain_c(tmp_path, target, monkeypatch):
    # The leak check has no heap to watch here, and cannot run where tracing is forbidden.
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    flags = "-O0 -DLSTMC_DEBUG -DLSTMC_PORTABLE"
    flags += " -fsanitize=address,undefined -fno-sanitize-recover=all"
    network().compile(name="kws", target=target).generate(tmp_path)
    Toolchain(TARGETS["portable"], cflags=f"{flags} {WARNINGS}").library(tmp_path, "kws")
    assert_right_among_guard_pages("portable", tmp_path, cflags=flags)


def test_the_wrong_cpu_is_a_compile_error_that_names_the_flag(tmp_path):
    network().compile(name="kws", target="cortex-a55").generate(tmp_path)
    compiler = ["aarch64-linux-gnu-gcc", "-mcpu=cortex-a55+nosimd"]
    with pytest.raises(lstmc.ToolError, match=r"-mcpu=cortex-a55, or define LSTMC_PORTABLE"):
        run_tool([*compiler, "-fsyntax-only", tmp_path / "kws.c"])


@pytest.mark.parametrize("target", TARGETS_OF_32_BITS)
def test_a_core_without_an_fpu_is_a_compile_error_that_names_the_flag(tmp_path, target):
    network().compile(name="kws", target=target).generate(tmp_path)
    compiler = ["arm-none-eabi-gcc", "-mcpu=cortex-m3", "-ffreestanding"]
    with pytest.raises(lstmc.ToolError, match=rf"-mcpu={target} .*, or define LSTMC_PORTABLE"):
        run_tool([*compiler, "-fsyntax-only", tmp_path / "kws.c"])


@pytest.mark.parametrize("macro", ["LSTMC_RUNTIME", "LSTMC_REVISION"])
def test_another_versions_runtime_is_a_compile_error(tmp_path, macro):
    network().compile(name="kws", target="portable").generate(tmp_path)
    base = tmp_path / "lstmc_base.h"
    base.write_text(re.sub(rf"define {macro} \d+", f"define {macro} 0", base.read_text()))
    with pytest.raises(lstmc.ToolError, match="another version of lstmc"):
        run_tool(["cc", "-fsyntax-only", tmp_path / "kws.c"])


def test_models_and_contexts_live_together_in_a_cpp_program(tmp_path):
    for seed, name in enumerate(("left", "right")):
        net = Network(seed)
        ports = {"input": net.input("x", 2, 1, 3), "cell_state_in": net.input("c", 1, 5)}
        net.node("lstm", ports | net.cell(3, 5), [])
        net.nodes[0]["outputs"], net.state["c"] = (
            {"output": "y", "cell_state_out": "n"},
            {"from": "n"},
        )
        net.model("y").compile(name=name, target="portable").build(tmp_path)
    files = [HERE / "together.cpp", tmp_path / "libleft.a", tmp_path / "libright.a"]
    run_tool(["g++", "-std=c++11", *WARNINGS.split(), "-I", tmp_path, *files, "-o", tmp_path / "a"])
    assert subprocess.run([tmp_path / "a"], check=False).returncode == 0


def test_code_size_does_not_follow_the_steps(built, tmp_path):
    target, folder = built
    folders = [build(tmp_path / str(steps), target, network(steps)) for steps in (1001, 100_001)]
    short, long, longer = (section_bytes(f, SH_FLAGS.SHF_EXECINSTR) for f in (folder, *folders))
    # A long window adds code for the steps that its blocks leave over, once.
    assert long < (1.4 if target in TARGETS_OF_32_BITS else 1.25) * short
    assert longer < 1.25 * long


def test_the_same_input_gives_the_same_bytes_in_any_process_and_folder(tmp_path):
    def generated(seed):
        folder = tmp_path / seed
        network().save(folder / "kws.json")
        command = [
            Path(sys.executable).with_name("lstmc"),
            "build",
            folder / "kws.json",
            "-o",
            folder,
        ]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    assert generated("1") == generated("2")


def test_the_banner_gives_the_options_and_a_hash_that_follows_the_weights(tmp_path):
    def banner(seed):
        net = Network(seed)
        model = net.model(net.dense(net.input("x", 1, 3), 3, 2))
        model.compile(name="m", target="cortex-a72").generate(tmp_path)
        return (tmp_path / "m.h").read_text().partition("*/")[0]

    assert re.search(r"[0-9a-f]{64}\n.*--target cortex-a72 --name m", banner(0))
    assert banner(0) != banner(1)
