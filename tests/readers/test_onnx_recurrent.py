"""ONNX's LSTM, GRU and RNN: the reader and the golden model against onnxruntime."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import lstmc
from tests.support import assert_c_matches_golden, assert_close, refusal_of

STEPS, BATCH, WIDTH, CELLS = 5, 3, 4, 6
PORTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
WEIGHTS, STATES = ("W", "R", "B", "P"), ("initial_h", "initial_c")
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def lstm(op="LSTM", without=(), lengths=None, stored=WEIGHTS, replaced=None, **attributes):
    """A model's bytes, and inputs for it."""
    random = np.random.default_rng(0)
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    shapes = {
        "X": (STEPS, BATCH, WIDTH),
        "W": (count, GATES[op] * CELLS, WIDTH),
        "R": (count, GATES[op] * CELLS, CELLS),
        "B": (count, 2 * GATES[op] * CELLS),
        "P": (count, 3 * CELLS),
        **dict.fromkeys(STATES, (count, BATCH, CELLS)),
        **(replaced or {}),
    }
    arrays = {k: random.uniform(-0.6, 0.6, shape).astype(np.float32) for k, shape in shapes.items()}
    if attributes.get("layout"):
        arrays |= {port: arrays[port].swapaxes(0, 1) for port in ("X", *STATES)}
    arrays = {port: array for port, array in arrays.items() if port not in without}
    if lengths is not None:
        arrays["sequence_lens"] = np.array(lengths, np.int32)
    inputs = {port: array for port, array in arrays.items() if port not in stored}
    ports, outputs = [port * (port in arrays) for port in PORTS], ["Y", "Y_h", "Y_c"]
    if op != "LSTM":
        ports, outputs = ports[:6], outputs[:2]
        inputs.pop("initial_c", None)
        arrays.pop("P", None)
        arrays.pop("initial_c", None)
    graph = helper.make_graph(
        [helper.make_node(op, ports, outputs, "cell", hidden_size=CELLS, **attributes)],
        "lstm",
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for k, a in inputs.items()
        ],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(a, port) for port, a in arrays.items() if port in stored],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    return model.SerializeToString(), inputs


def onnxruntime_outputs(**options):
    content, inputs = lstm(**options)
    session = onnxruntime.InferenceSession(content)
    return dict(zip(("Y", "Y_h", "Y_c"), session.run(None, inputs), strict=False))


@pytest.fixture
def load(tmp_path):
    def load(**options):
        content, inputs = lstm(**options)
        (tmp_path / "lstm.onnx").write_bytes(content)
        return lstmc.load(tmp_path / "lstm.onnx"), inputs

    return load


def activations(*names, **parameters):
    return {"activations": names} | {f"activation_{k}": v for k, v in parameters.items()}


OPTIONS = {
    "everything given": {},
    "nothing optional": {"without": ("B", "P", *STATES)},
    "only the cell state": {"without": ("initial_h",)},
    "stored states": {"stored": (*WEIGHTS, *STATES)},
    "clip": {"clip": 0.3},
    "input_forget": {"input_forget": 1},
    "input_forget and clip": {"input_forget": 1, "clip": 0.3, "without": ("P",)},
    "lengths": {"lengths": [5, 1, 3]},
    "a length of 0": {"lengths": [0, 5, 2]},
    "a length of 0 from zero states": {"lengths": [2, 0, 2], "without": STATES},
    "only lengths of 0": {"lengths": [0, 0, 0]},
    "stored lengths": {"lengths": [4, 0, 5], "stored": (*WEIGHTS, "sequence_lens")},
    "stored whole lengths": {"lengths": [5] * 3, "stored": (*WEIGHTS, "sequence_lens")},
}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_options_in_both_layouts(load, options, direction):
    want = onnxruntime_outputs(direction=direction, **options)
    model, inputs = load(direction=direction, **options)
    assert_close(model.evaluate(inputs), want)
    # onnxruntime has no layout 1, which only moves the batch to the front.
    model, inputs = load(direction=direction, layout=1, **options)
    assert_close(model.evaluate(inputs), {k: np.moveaxis(a, -2, 0) for k, a in want.items()})


OTHER_CELLS = {
    "reset before": {"op": "GRU"},
    "reset after": {"op": "GRU", "linear_before_reset": 1},
    "plain": {"op": "RNN"},
}


@pytest.mark.parametrize("direction", ["reverse", "bidirectional"])
@pytest.mark.parametrize("case", [case for case in OPTIONS if "input_forget" not in case])
@pytest.mark.parametrize("cell", OTHER_CELLS.values(), ids=OTHER_CELLS)
def test_the_other_cells_have_the_same_options(load, cell, case, direction):
    test_options_in_both_layouts(load, cell | OPTIONS[case], direction)


@pytest.mark.parametrize(
    "options",
    [
        activations("HardSigmoid", "Relu", alpha=[0.3], beta=[0.4]) | {"op": "GRU"},
        activations("Sigmoid", "LeakyRelu") | OTHER_CELLS["reset after"],
        activations("HardSigmoid", "Elu", "Sigmoid", "LeakyRelu", alpha=[0.3, 0.5, 0.2])
        | {"op": "GRU", "direction": "bidirectional"},
        activations("Relu") | {"op": "RNN"},
        activations("Relu", "Tanh") | {"op": "RNN"},
        activations("Affine", alpha=[0.5], beta=[0.2]) | {"op": "RNN"},
        activations("Tanh", "LeakyRelu", alpha=[0.3]) | {"op": "RNN", "direction": "bidirectional"},
        activations("HardSigmoid", "LeakyRelu", "Elu"),
        activations("Sigmoid", "Softsign", "Softplus"),
        activations("Tanh", "Relu", "Sigmoid") | {"clip": 0.4},
        activations("Sigmoid", "ThresholdedRelu", "Tanh", alpha=[0.1]),
        activations("Sigmoid", "Affine", "ScaledTanh", alpha=[0.5, 1.5], beta=[0.1, 0.7]),
        activations("HardSigmoid", "LeakyRelu", "HardSigmoid", alpha=[0.3, 0.2], beta=[0.4]),
        activations("HardSigmoid", "Tanh", "Tanh") | {"input_forget": 1},
        activations("Sigmoid", "Elu", "Tanh", "HardSigmoid", "Relu", "Elu", alpha=[0.5, 0.4, 0.3])
        | {"direction": "bidirectional"},
        activations("Sigmoid", "Tanh", "Affine", alpha=[0.5]),
    ],
    ids=lambda options: "-".join(options["activations"]),
)
def test_activations_with_their_alphas_and_betas(load, options):
    model, inputs = load(**options)
    assert_close(model.evaluate(inputs), onnxruntime_outputs(**options))


@pytest.mark.parametrize(("layout", "gates"), [(0, "Sigmoid"), (1, "HardSigmoid")])
def test_the_c_has_every_option(load, layout, gates):
    options = activations(gates, "Tanh", "Tanh", "Sigmoid", "Elu", "Softsign")
    options |= {"direction": "bidirectional", "clip": 0.7, "input_forget": 1, "layout": layout}
    assert_c_matches_golden(*load(lengths=[0, 5, 2], **options))


@pytest.mark.parametrize("cell", OTHER_CELLS.values(), ids=OTHER_CELLS)
def test_the_c_of_the_other_cells(load, cell):
    names = ("Tanh", "Elu") if cell["op"] == "RNN" else ("Sigmoid", "Tanh", "HardSigmoid", "Elu")
    options = cell | activations(*names) | {"direction": "bidirectional", "clip": 0.7}
    model, inputs = load(lengths=[0, 5, 2], **options)
    assert_close(model.compile().run(inputs), onnxruntime_outputs(lengths=[0, 5, 2], **options))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"direction": "backward"}, "unknown direction 'backward'"),
        ({"layout": 2}, "expected layout 0 or 1, found 2"),
        ({"clip": -1.0}, "found -1.0"),
        ({"peephole": 1}, "peephole"),
        (activations("Sigmoid", "Tanh"), "expected 3 activations"),
        (activations("Sigmoid", "Tanh", "Swish"), "unknown activation 'Swish'"),
        (activations("Sigmoid", "Tanh", "ScaledTanh", alpha=[1.0]), "'ScaledTanh' has no beta"),
        (activations("Sigmoid", "Tanh", "Affine"), "'Affine' has no alpha"),
        (activations("Sigmoid", "ThresholdedRelu", "Tanh"), "'ThresholdedRelu' has no alpha"),
        (activations("Affine") | {"op": "RNN"}, "'Affine' has no alpha"),
        ({"op": "GRU", "input_forget": 1}, "unsupported attribute 'input_forget'"),
        ({"op": "GRU", "replaced": {"B": (1, 18)}}, "port 'B': expected shape [1, 36]"),
        ({"stored": ("R", "B", "P")}, "run time"),
        ({"without": ("R",)}, "input 2"),
        ({"replaced": {"B": (1, 24)}}, "port 'B': expected shape [1, 48]"),
        ({"replaced": {"R": (1, 24, 2)}}, "lstmc.from_state_dict"),
        ({"replaced": {"initial_c": (1, BATCH, 30)}}, "lstmc.from_state_dict"),
        ({"replaced": {"initial_c": (1, 2, CELLS)}}, "Check --shape"),
        ({"replaced": {"X": (5, 4)}}, "port 'X': expected rank 3"),
    ],
)
def test_refusals_name_the_node(load, options, words):
    message = refusal_of(load, **options)
    assert f"lstm.onnx: node 'cell' ({options.get('op', 'LSTM')})" in message
    assert words in message
