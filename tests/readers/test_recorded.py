"""Files that Keras and its TFLite converter wrote, against what those frameworks gave for them."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import lstmc
from tests.passes.sketch import operations
from tests.support import refusal_of

FOLDER = Path(__file__).parent / "recorded"
NAMES = sorted(path.stem for path in FOLDER.glob("keras*.npz") if "lambda" not in path.name)
LSTMS = {"stacked": 2, "stateful": 1, "sequence": 3, "unrolled": 3}


def recorded(name, **options):
    """The model, the inputs of two calls, and their outputs."""
    arrays = np.load(FOLDER / f"{name}.npz")
    inputs, outputs = ([arrays[k] for k in arrays if k.startswith(side)] for side in ("in", "out"))
    names = lstmc.load(FOLDER / name).inputs
    shapes = {name: array.shape[1:] for name, array in zip(names, inputs, strict=True)}
    return (
        lstmc.load(FOLDER / name, shapes=shapes, **options),
        dict(zip(names, inputs, strict=True)),
        outputs,
    )


def assert_all_close(got, outputs):
    for (name, array), want in zip(got.items(), outputs, strict=True):
        assert array.shape == want.shape, name
        np.testing.assert_allclose(array, want, atol=1e-5, rtol=1e-4, err_msg=name)


def test_the_recordings_are_there():
    assert {Path(name).suffix for name in NAMES} == {".h5", ".keras", ".tflite"}


@pytest.mark.parametrize("name", NAMES)
def test_the_golden_model(name):
    model, inputs, outputs = recorded(name)
    assert_all_close(model.evaluate(inputs), outputs)


@pytest.mark.parametrize("name", [n for n in NAMES if n.endswith(".tflite") or "keras3_masks" in n])
def test_the_c_runs_on_the_tuned_kernel(name):
    model, inputs, outputs = recorded(name)
    code = model.compile()
    assert_all_close(code.run(inputs), outputs)
    if count := LSTMS.get(Path(name).stem.split("_")[1]):
        assert operations(code._program.graph)["lstm"] == count


@pytest.mark.parametrize("name", [n for n in NAMES if re.search("stateful|stacked|dropping", n)])
def test_they_stream(name):
    model, inputs, outputs = recorded(name, stream=2)
    [window] = inputs.values()
    [got] = model.evaluate(np.stack(np.split(window[0], window.shape[2] // 2, axis=1))).values()
    joined = np.concatenate(got, axis=1) if "stateful" in name else got[-1]
    np.testing.assert_allclose(joined, outputs[0][0], atol=1e-5)


def test_only_variables_that_matter_become_state():
    assert lstmc.load(FOLDER / "keras3_dropping.tflite").notes == ()
    assert "variables go on" in lstmc.load(FOLDER / "keras3_stateful.tflite").notes[0]


def test_a_lambda_and_bare_weights_are_refused():
    assert "node 'doubler' (Lambda)" in refusal_of(lstmc.load, FOLDER / "keras3_with_lambda.keras")
    assert "only weights" in refusal_of(lstmc.load, FOLDER / "keras3.weights.h5")


def test_attention_under_a_mask_is_refused():
    message = refusal_of(lstmc.load, FOLDER / "keras3_masked_attention.keras")
    assert "node 'focus' (Attention): it has a mask" in message


def test_a_custom_layer_called_attention_is_not_taken_for_that_of_keras(tmp_path):
    path = shutil.copy(FOLDER / "keras2_decoder.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace('"use_scale": false, ', "")
    assert "'custom.Attention' is a custom layer" in refusal_of(lstmc.load, path)
