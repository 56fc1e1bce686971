"""The names in a signature, and files with several, against LiteRT's signature runner."""

import json
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import lstmc
from tests.readers.tflite.flatbuffer import Flatbuffer, table
from tests.support import assert_close, cli, refusal_of

X = np.arange(6, dtype=np.float32).reshape(1, 3, 2)
GAIN = np.array(0.5, np.float32)


def signature(key, subgraph, inputs, outputs):
    def named(indices):
        return [table("TensorMap", name=name, tensorIndex=i) for name, i in indices.items()]

    sides = {"inputs": named(inputs), "outputs": named(outputs)}
    return table("SignatureDef", signatureKey=key, subgraphIndex=subgraph, **sides)


def written(path, keys=("step",), x_name="x"):
    """In "step" an input and an output share a name, and no side is in the order of the file."""
    file = Flatbuffer()
    total, x, gain = file.input(1, 3, 2), file.input(1, 3, 2), file.input()
    file.operator("ADD", [total, x], [summed := file.tensor((1, 3, 2))], "Add")
    file.operator("MUL", [summed, gain], [score := file.tensor((1, 3, 2))], "Mul")
    file.outputs = [summed, score]
    other = file.subgraph()
    other.operator("NEG", [other.input(1, 3, 2, shapeSignature=[1, -1, 2])], [other.tensor()])
    inputs = {"gain": gain, x_name: x, "total": total}
    signatures = {
        "step": signature("step", 0, inputs, {"score": score, "total": summed}),
        "negate": signature("negate", 1, {"a": 0}, {"minus": 1}),
    }
    path.write_bytes(file.content(signatureDefs=[signatures[key] for key in keys]))
    return path


@pytest.fixture
def step(tmp_path):
    return written(tmp_path / "step.tflite")


@pytest.fixture
def both(tmp_path):
    return written(tmp_path / "both.tflite", ("step", "negate"))


def test_data_under_either_name_and_results_under_their_own(step):
    model, inputs = lstmc.load(step), {"x": X, "total": X + 1, "gain": GAIN}
    assert (list(model.inputs), list(model.outputs)) == (["t0", "t1", "t2"], ["t3", "t4"])
    want = Interpreter(str(step)).get_signature_runner()(**inputs)
    got = model.evaluate({"t1": X, "total": X + 1, "gain": GAIN})
    assert_close(got, {name: want[model.signature_names[name]] for name in got})
    code = model.compile(target="portable")
    assert code.verify(inputs, want).passed
    assert not code.verify(inputs, {"score": want["total"]}).passed


def test_state_constants_and_files(step, tmp_path):
    np.savez(tmp_path / "in.npz", x=np.stack([X, X]))
    options = "--state", "total=total", "--const", "gain=0.5", "--target", "portable"
    result = cli(
        "run", step, *options, "--input", tmp_path / "in.npz", "--output", tmp_path / "out.npz"
    )
    assert result.exit_code == 0, result.output
    assert_close(dict(np.load(tmp_path / "out.npz")), {"t4": np.stack([X / 2, X])})


def test_check_and_the_header_show_the_names(step, tmp_path):
    described = json.loads(cli("check", step, "--state", "total=t3", "--json").stdout)
    sides = [[t["signature_name"] for t in described[k]] for k in ("inputs", "outputs", "state")]
    assert sides == [["x", "gain"], ["score"], ["total"]]
    assert "score" in cli("check", step).stdout
    lstmc.load(step).compile().generate(tmp_path / "c")
    lines = (tmp_path / "c/step.h").read_text().splitlines()
    at = lines.index('/* Output "t4": float32 [1, 3, 2] */')
    assert lines[at + 1] == """/* The model's signature calls it "score". */"""


def test_a_tensors_own_name_keeps_its_meaning(tmp_path):
    model = lstmc.load(written(tmp_path / "m.tflite", x_name="t0"))
    assert "t1" not in model.signature_names
    assert_close(model.evaluate({"t0": X, "t1": 0 * X, "gain": GAIN}), {"t3": X, "t4": X / 2})


def test_wrong_names(step):
    assert "Did you mean 'score'?" in refusal_of(lstmc.load, step, state={"total": "scor"})
    assert "name the same tensor" in refusal_of(lstmc.load, step, constants={"gain": 1, "t2": 2})
    assert "name the same tensor" in refusal_of(lstmc.load(step).evaluate, {"x": X, "t1": X})


def test_one_of_several_signatures(both):
    model = lstmc.load(both, signature="negate", shapes={"a": (1, 3, 2)})
    want = Interpreter(str(both)).get_signature_runner("negate")(a=X)
    assert_close(model.evaluate({"a": X}), {"t1": want["minus"]})
    assert cli("check", both, "--signature", "step").exit_code == 0


def test_the_names_outlast_streaming():
    path = Path(__file__).parents[1] / "recorded/keras3_stacked.tflite"
    window = lstmc.load(path)
    assert window.signature_names
    assert window.stream(1).signature_names == window.signature_names


def test_a_signature_must_be_chosen_and_exist(both, tmp_path):
    assert "'step', 'negate'. Pass --signature" in refusal_of(lstmc.load, both)
    assert "Did you mean 'step'?" in refusal_of(lstmc.load, both, signature="steps")
    lstmc.load(both, signature="step").save(graph := tmp_path / "graph.json")
    assert "only TFLite files" in refusal_of(lstmc.load, graph, signature="step")
