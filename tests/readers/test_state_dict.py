"""Networks built from PyTorch's weights, against PyTorch's own outputs."""

from pathlib import Path

import numpy as np
import pytest

import lstmc
from tests.support import assert_close, cli, refusal_of


def recording(name):
    arrays = dict(np.load(Path(__file__).parent / f"recorded/torch_{name}.npz"))
    return {key: arrays.pop(key) for key in list(arrays) if "." in key}, arrays


def built(name, layers=("rec", "lin"), **options):
    weights, arrays = recording(name)
    shape, batch_first = arrays["x"].shape, name != "projected"
    return lstmc.from_state_dict(
        weights, layers, input_shape=shape, batch_first=batch_first, **options
    ), arrays


@pytest.mark.parametrize("name", ["stacked", "projected"])
def test_the_c_gives_pytorchs_outputs(name):
    model, arrays = built(name)
    assert_close(model.compile().run(arrays["x"]), {"output": arrays["y"]})


@pytest.mark.parametrize("name", ["stacked", "projected"])
def test_states_as_arguments(name):
    model, arrays = built(name, state="arguments")
    got = model.evaluate(
        {"input": arrays["x"], "rec.h_0": 0 * arrays["h"], "rec.c_0": 0 * arrays["c"]}
    )
    assert_close(got, {"output": arrays["y"], "rec.h_n": arrays["h"], "rec.c_n": arrays["c"]})
    got = model.evaluate({"input": arrays["x"], "rec.h_0": arrays["h"], "rec.c_0": arrays["c"]})
    np.testing.assert_allclose(got["output"], arrays["again"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"), [("gru", {}), ("rnn", {}), ("rnn_relu", {"nonlinearity": "relu"})]
)
def test_a_gru_or_rnn_has_one_state(name, options):
    model, arrays = built(name, state="arguments", **options)
    got = model.evaluate({"input": arrays["x"], "rec.h_0": 0 * arrays["h"]})
    assert_close(got, {"output": arrays["y"], "rec.h_n": arrays["h"]})
    model, _ = built(name, state="context", **options)
    got = model.evaluate(np.stack([arrays["x"], arrays["x"]]))
    assert_close(got, {"output": np.stack([arrays["y"], arrays["again"]])})


def test_the_nonlinearity_that_weights_cannot_show_is_noted():
    assert built("rnn")[0].notes == ("Each nn.RNN is taken to have nonlinearity='tanh'.",)
    assert built("gru")[0].notes == ()
    with pytest.raises(ValueError, match="unknown nonlinearity 'elu'"):
        built("rnn", nonlinearity="elu")


@pytest.mark.parametrize("name", ["gru", "rnn_relu"])
def test_a_gru_or_rnn_comes_back_from_the_graph_format(tmp_path, name):
    model, arrays = built(name, nonlinearity="relu")
    model.save(tmp_path / "m.json")
    # The stored file must never be made again: users have such files.
    for path in (tmp_path / "m.json", Path(__file__).parents[1] / f"stored/format1_{name}.json"):
        assert_close(lstmc.load(path).evaluate(arrays["x"]), {"output": arrays["y"]})


def test_the_last_step():
    model, arrays = built("stacked", ["rec", "last_step", "lin"])
    assert_close(model.evaluate(arrays["x"]), {"output": arrays["y"][:, -1]})


def test_a_misspelt_or_forgotten_layer_is_refused():
    assert "'rec'" in refusal_of(built, "stacked", ["recc", "lin"])
    assert "lin.weight" in refusal_of(built, "stacked", ["rec"])


@pytest.mark.parametrize("extension", [".pt", ".PTH", ".safetensors"])
def test_the_command_refuses_a_state_dict_unread(tmp_path, extension):
    (path := tmp_path / f"model{extension}").write_bytes(b"cos\nsystem\n(S'exit 9'\ntR.")
    done = cli("check", path)
    assert done.exit_code == 1
    assert all(words in done.stderr for words in ("state dict", "onnx.export", "from_state_dict"))


def in_parts(method):
    """A state dict, and PyTorch's input and output."""
    stored = np.load(Path(__file__).parent / "recorded/torch_parts.npz")
    weights = {k.partition("/")[2]: stored[k] for k in stored if k.startswith(f"{method}/")}
    return weights, weights.pop("x"), weights.pop("y")


def network(weights, layers=("rec", "lin")):
    return lstmc.from_state_dict(weights, layers, input_shape=(2, 5, 3), batch_first=True)


@pytest.mark.parametrize(
    "method",
    [
        *("prune", "weight_norm", "weight_norm_columns", "weight_norm_whole", "weight_norm_pruned"),
        *("spectral_norm", "spectral_norm_columns", "new_weight_norm", "new_spectral_norm"),
    ],
)
def test_weights_in_parts_are_computed(method):
    weights, x, y = in_parts(method)
    keys = list(weights)
    assert_close(network(weights).evaluate(x), {"output": y})
    assert list(weights) == keys


@pytest.mark.parametrize("method", ["prune", "new_weight_norm"])
def test_a_bare_module_in_parts(method):
    weights, x, _ = in_parts(method)
    named = {key: value for key, value in weights.items() if key.startswith("rec.")}
    bare = {key.removeprefix("rec."): value for key, value in named.items()}
    assert_close(network(bare, [""]).evaluate(x), network(named, ["rec"]).evaluate(x))


@pytest.mark.parametrize(
    ("method", "weight"), [("orthogonal", "rec.weight_ih_l1"), ("square_columns", "lin.weight")]
)
def test_parts_that_do_not_settle_the_weight_are_refused(method, weight):
    message = refusal_of(network, in_parts(method)[0])
    assert f"{weight!r} cannot be computed" in message
    assert "remove_parametrizations" in message


@pytest.mark.parametrize(
    ("method", "part"),
    [
        ("prune", "rec.weight_ih_l1_mask"),
        ("weight_norm", "rec.weight_ih_l1_g"),
        ("spectral_norm", "rec.weight_ih_l1_u"),
        ("new_weight_norm", "rec.parametrizations.weight_ih_l1.original0"),
    ],
)
def test_a_missing_or_misshapen_part_drops_no_layer(method, part):
    weights, *_ = in_parts(method)
    cut = weights | {part: weights[part][:3]}
    del weights[part]
    for message in (refusal_of(network, cut), refusal_of(network, weights)):
        assert "weight_ih_l1" in message
        assert "take them out" not in message


def test_a_norm_of_zero_is_refused():
    weights, *_ = in_parts("weight_norm")
    weights["lin.weight_v"][0] = 0
    assert "'lin.weight_v', is not finite" in refusal_of(network, weights)
