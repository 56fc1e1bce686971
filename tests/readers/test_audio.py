"""The amplifier formats, each written from one PyTorch network, against that network's outputs."""

import json

import numpy as np
import pytest

import lstmc
from tests.readers.test_state_dict import recording
from tests.support import assert_close, refusal_of

WEIGHTS, ARRAYS = recording("amp")
X = ARRAYS["x"]


def cell(layer):
    w, r, *biases = (
        WEIGHTS[f"rec.{k}_l{layer}"] for k in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    return w, r, sum(biases)


def nam(**config):
    parts = []
    for layer in range(2):
        w, r, bias = cell(layer)
        parts += np.hstack([w, r]), bias, ARRAYS["h"][layer], ARRAYS["c"][layer]
    weights = [
        float(w) for p in (*parts, WEIGHTS["lin.weight"], WEIGHTS["lin.bias"]) for w in p.ravel()
    ]
    sizes = {"input_size": 1, "hidden_size": 5, "num_layers": 2, **config}
    return {"version": "0.5.4", "architecture": "LSTM", "config": sizes, "weights": weights}


def rtneural(width=5, **extras):
    def layer(kind, width, *arrays):
        return {
            "type": kind,
            "shape": [None, None, width],
            "weights": [a.T.tolist() for a in arrays],
        }

    layers = [layer("lstm", width, *cell(number)) for number in range(2)]
    layers.append(layer("dense", 1, WEIGHTS["lin.weight"], WEIGHTS["lin.bias"]))
    return {"in_shape": [None, None, 1], "layers": layers, **extras}


def guitarml():
    sizes = {"input_size": 1, "hidden_size": 5, "output_size": 1, "num_layers": 2}
    data = {**sizes, "unit_type": "LSTM", "skip": 1}
    return {"model_data": data, "state_dict": {key: a.tolist() for key, a in WEIGHTS.items()}}


@pytest.fixture
def load(tmp_path):
    def load(document, extension, **options):
        (path := tmp_path / f"amp{extension}").write_text(json.dumps(document))
        return lstmc.load(path, **(options or {"shapes": {"input": X.shape}}))

    return load


def test_nam_starts_from_its_stored_state(load):
    assert_close(load(nam(), ".nam").compile().run(X), {"output": ARRAYS["again"]})


@pytest.mark.parametrize(
    ("document", "skip"), [(rtneural(), 0), (rtneural(in_skip=1), 1), (guitarml(), 1)]
)
def test_rtneural_goes_on_from_call_to_call(load, document, skip):
    want = np.stack([ARRAYS["y"], ARRAYS["again"]]) + skip * X
    assert_close(load(document, ".json").evaluate(np.stack([X, X])), {"output": want})


def gru_documents():
    """RTNeural has Keras's order of gates, which swaps PyTorch's first two."""
    weights, _ = recording("gru_amp")
    rows, layers = np.r_[5:10, 0:5, 10:15], []
    for number in range(2):
        parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        w, r, *biases = (weights[f"rec.{part}_l{number}"][rows].T.tolist() for part in parts)
        layers.append({"type": "gru", "shape": [None, None, 5], "weights": [w, r, biases]})
    head = [weights["lin.weight"].T.tolist(), weights["lin.bias"].tolist()]
    layers.append({"type": "dense", "shape": [None, None, 1], "weights": head})
    state_dict = {key: array.tolist() for key, array in weights.items()}
    data = guitarml()["model_data"] | {"unit_type": "GRU"}
    return {
        ".aidax": {"in_shape": [None, None, 1], "in_skip": 1, "layers": layers},
        ".json": {"model_data": data, "state_dict": state_dict},
    }


@pytest.mark.parametrize("extension", [".aidax", ".json"])
def test_a_gru_goes_on_from_call_to_call(load, extension):
    _, arrays = recording("gru_amp")
    x, model = arrays["x"], load(gru_documents()[extension], extension)
    want = np.stack([arrays["y"], arrays["again"]]) + x
    assert_close(model.evaluate(np.stack([x, x])), {"output": want})


def test_a_stream_needs_no_shape(load):
    got = load(nam(), ".nam", stream=2).evaluate(X.reshape(3, 1, 2, 1))["output"]
    np.testing.assert_allclose(got.ravel(), ARRAYS["again"].ravel(), atol=1e-6)


def test_a_causal_convolution_streams(load):
    document = rtneural()
    taps = {"type": "conv1d", "shape": [None, None, 1], "kernel_size": [2], "dilation": [2]}
    document["layers"].append({**taps, "weights": [[[[1]], [[0]]], [0]]})
    got = load(document, ".json", stream=3).evaluate(X.reshape(2, 1, 3, 1))["output"]
    np.testing.assert_allclose(got.ravel(), [0, 0, *ARRAYS["y"].ravel()[:-2]], atol=1e-6)


def test_what_disagrees_is_refused(load):
    assert "sizes disagree" in refusal_of(load, nam(hidden_size=4), ".nam")
    assert "sizes disagree" in refusal_of(load, rtneural(width=4), ".json")
    resets_before = gru_documents()[".aidax"]
    resets_before["layers"][0]["weights"][2] = [0] * 15
    assert "reset_after=False" in refusal_of(load, resets_before, ".json")
    mislabelled = gru_documents()[".json"] | {"model_data": guitarml()["model_data"]}
    assert "sizes disagree" in refusal_of(load, mislabelled, ".json")
    assert "'WaveNet' is not" in refusal_of(load, nam() | {"architecture": "WaveNet"}, ".nam")
