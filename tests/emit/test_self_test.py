"""NAME_self_test, run on an emulated board as firmware would at boot."""

import re

import numpy as np
import pytest

from lstmc.host.toolchain import Toolchain
from lstmc.host.tools import run_tool
from lstmc.targets import TARGETS
from tests.support import Network, cli

WRONG_OUTPUTS, DAMAGED_WEIGHTS = 1, 2
BOOT = """
#include "net.h"
#include "lstmc_board.h"

static net_context context;

int main(void)
{
    context.h[0] = 5.0f;
    uint8_t said[] = {(uint8_t)net_self_test(&context), 0};
    said[1] = context.h[0] == 0.0f;
    return !lstmc_board_write(said, sizeof said);
}
"""
TOOLCHAIN = Toolchain(TARGETS["cortex-m4"], cflags="-Wall -Wextra -Wconversion -Wshadow -Werror")


@pytest.fixture
def folder(tmp_path):
    """A stateful LSTM, with outputs that are integers, infinite and NaN beside it."""
    net = Network()
    ports = {"input": net.input("x", 1, 3), "output_state_in": net.input("h", 1, 4)}
    cell = net.node(
        "lstm", ports | net.cell(3, 4), ["output", "output_state_out"], name="self_test"
    )
    net.state["h"] = {"from": cell["output_state_out"]}
    turned = net.apply(
        "transpose", {"input": net.input("n", 2, 2, dtype="int32")}, permutation=[1, 0]
    )
    special = net.constant(np.float32([np.inf, -np.inf, np.nan]))
    unbounded = net.apply("add", {"left": "x", "right": special})
    net.model(cell["output"], turned, unbounded).save(tmp_path / "net.json")
    words = ["generate", tmp_path / "net.json", "-o", tmp_path, "--target", "cortex-m4"]
    assert cli(*words, "--self-test").exit_code == 0
    (tmp_path / "boot.c").write_text(BOOT)
    return tmp_path


def boot(folder):
    files = [folder / "boot.c", TOOLCHAIN.library(folder, "net")]
    verdict, was_reset = run_tool(
        [*TOOLCHAIN.launcher, TOOLCHAIN.link(files, folder, folder / "boot")]
    )
    assert was_reset
    return verdict


def replace_first(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count == 1
    path.write_text(text)


def test_it_passes_as_generated(folder):
    assert boot(folder) == 0


@pytest.mark.parametrize(
    ("change", "verdict"), [(0.25, WRONG_OUTPUTS | DAMAGED_WEIGHTS), (1e-7, DAMAGED_WEIGHTS)]
)
def test_it_fails_on_a_damaged_weight_however_slight(folder, change, verdict):
    weight = r"-?\d\.\d+e-\d+(?=f)"
    replace_first(folder / "net_weights.c", weight, lambda m: f"{float(m[0]) + change:.8e}")
    assert boot(folder) == verdict


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("lstmc_vfp.h", r"fmaf\(-a", "fmaf(a"),
        ("net.c", "-LSTMC_INFINITY", "LSTMC_INFINITY"),
        ("net.c", "LSTMC_NAN", "0.0f"),
        ("net.c", r"(int32_t wanted[^{]+\{\s+)", r"\g<1>99"),
    ],
)
def test_it_fails_on_any_kind_of_wrong_output(folder, file, right, wrong):
    replace_first(folder / file, right, wrong)
    assert boot(folder) == WRONG_OUTPUTS
