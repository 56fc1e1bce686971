"""Keras models in bfloat16 and after `model.quantize`, against the outputs that Keras gave."""

from pathlib import Path

import numpy as np
import pytest

import lstmc
from tests.support import assert_close, refusal_of

FOLDER = Path(__file__).parent / "recorded" / "reduced"


@pytest.mark.parametrize(
    ("name", "atol"),
    [
        # Keras rounds what these compute with: to bfloat16, or each row to int8.
        ("bfloat16", 0.01),
        ("int8", 0.01),
        ("int8_attention", 0.01),
        ("int4_keras3.11", 0.01),
        ("int4_blocks", 1e-5),
        ("int4_channels", 1e-5),
    ],
)
def test_the_outputs_are_those_of_keras(name, atol):
    recorded = np.load(FOLDER / f"{name}.npz")
    got = lstmc.load(FOLDER / f"{name}.keras").evaluate(recorded["input"])
    assert_close(got, {"output": recorded["output"]}, atol=atol)


@pytest.mark.parametrize(("name", "precision"), [("bfloat16", "bf16"), ("int8", "int8")])
def test_the_weights_stay_small_in_the_c(name, precision):
    recorded = np.load(FOLDER / f"{name}.npz")
    code = lstmc.load(FOLDER / f"{name}.keras").compile()
    assert_close(code.run(recorded["input"]), {"output": recorded["output"]}, atol=0.015)
    dense = [layer for layer in code.report().layers if layer.op == "fully_connected"]
    assert {layer.precision for layer in dense} == {precision}


def test_where_keras_leaves_the_scales_out_is_noted():
    [note] = lstmc.load(FOLDER / "int8.keras").notes
    assert "without its scales" in note


def test_float8_is_refused():
    assert 'model.quantize("int8")' in refusal_of(lstmc.load, FOLDER / "float8.keras")
