"""A Clang keeps its own target where that suits the core, and is told ours otherwise."""

import re

import pytest

from lstmc.host.toolchain import Toolchain
from lstmc.host.tools import run_tool
from lstmc.targets import TARGETS

# More values than the other registers hold.
CROWDED = "void f(volatile long *p) {{ {loads} {stores} }}".format(
    loads=" ".join(f"long v{i} = p[{i}];" for i in range(40)),
    stores=" ".join(f"p[{i}] = v{i};" for i in range(40)),
)


def clang_for(triple, folder):
    """A script like those of Android's NDK."""
    script = folder / "cc"
    script.write_text(f'#!/bin/sh\nexec clang --target={triple} "$@"\n')
    script.chmod(0o755)
    return str(script)


@pytest.mark.parametrize(
    ("triple", "uses_x18"), [("aarch64-linux-android21", False), ("aarch64-linux-gnu", True)]
)
def test_android_keeps_its_reserved_register(tmp_path, triple, uses_x18):
    compiler = Toolchain(TARGETS["cortex-a76"], clang_for(triple, tmp_path)).compiler
    assembly = run_tool([*compiler, "-S", "-o", "-", "-x", "c", "-"], CROWDED.encode()).decode()
    assert bool(re.search(r"\bx18\b", assembly)) == uses_x18


@pytest.mark.parametrize(
    ("target", "own", "used"),
    [
        ("cortex-a53", "aarch64-linux-musl", "aarch64-unknown-linux-musl"),
        ("cortex-a53", "x86_64-linux-gnu", "aarch64-unknown-linux-gnu"),
        ("cortex-a53", "arm64-apple-darwin", "aarch64-unknown-linux-gnu"),
        ("cortex-a53", "aarch64-none-elf", "aarch64-unknown-linux-gnu"),
        ("cortex-a7", "armv7a-linux-androideabi21", "armv7a-unknown-linux-android21"),
        ("cortex-a7", "aarch64-linux-gnu", "arm-unknown-linux-gnueabihf"),
        ("cortex-m4", "arm-linux-gnueabihf", "arm-none-unknown-eabi"),
        ("cortex-m4", "thumbv7em-none-eabihf", "thumbv7em-none-unknown-eabihf"),
    ],
)
def test_which_target_is_used(tmp_path, target, own, used):
    compiler = Toolchain(TARGETS[target], clang_for(own, tmp_path)).compiler
    triples = [word for word in compiler if word.startswith("--target")]
    assert run_tool([compiler[0], *triples, "-dumpmachine"]).decode().strip() == used


def test_a_target_in_the_flags_has_the_last_word():
    compiler = Toolchain(
        TARGETS["cortex-a76"], "clang", "--target=aarch64-linux-android21"
    ).compiler
    assert b"android" in run_tool([*compiler, "-dumpmachine"])
