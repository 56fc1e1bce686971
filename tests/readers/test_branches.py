"""Branches on live data, against ONNX Runtime and LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import lstmc
from tests.readers.onnx.test_runtime_forms import assert_as_in_runtime, saved
from tests.readers.tflite.flatbuffer import Flatbuffer, interpreted
from tests.support import assert_close, random_inputs, refusal_of

ONNX_BRANCHES = {
    "a flag to clear state": """g (float[1, 1, 3] x, float[1, 1, 4] h0, bool[1] first) => (h) {
        start = If(first)<
            then_branch = t () => (a) {zero = Constant<value = float {0}>()  a = Mul(h0, zero)},
            else_branch = e () => (b) {b = Identity(h0)}>
        "", h = LSTM<hidden_size = 4>(x, W, R, "", "", start)
    }""",
    "NaN on the side not taken": """g (float x) => (y) <float zero = {0}> {
        positive = Greater(x, zero)
        y = If(positive)<then_branch = t () => (a) {a = Log(x)},
                         else_branch = e () => (b) {n = Neg(x)  b = Sqrt(n)}>
    }""",
    "nested, with a shape that both give": """g (float[2, 3] x, bool p, bool q) => (y) {
        z, shape = If(p)<
            then_branch = t () => (a, s) {
                a = If(q)<then_branch = tt () => (c) {c = Tanh(x)},
                          else_branch = te () => (d) {d = Relu(x)}>
                s = Constant<value = int64[1] {6}>()
            },
            else_branch = e () => (b, r) {b = Neg(x)  r = Constant<value = int64[1] {6}>()}>
        y = Reshape(z, shape)
    }""",
    "in a loop": """g (float[5, 2] x, bool[5] resets, float[2] start) => (last, y) {
        last, y = Scan(start, x, resets)<num_scan_inputs = 2,
            body = b (float[2] h, float[2] row, bool reset) => (float[2] next, float[2] out) {
                next = If(reset)<then_branch = t () => (a) {a = Identity(row)},
                                 else_branch = e () => (b) {b = Add(h, row)}>
                out = Tanh(next)
            }>
    }""",
}


@pytest.mark.parametrize("name", ONNX_BRANCHES)
def test_onnx(tmp_path, name):
    path = saved(tmp_path / "if.onnx", ONNX_BRANCHES[name], W=(1, 16, 3), R=(1, 16, 4))
    code = assert_as_in_runtime(path, in_c=True)
    assert any("computes both branches" in note for note in code.notes)


def test_branches_of_other_shapes_are_refused_with_a_remedy_that_works(tmp_path):
    text = """g (float[2] x, bool twice) => (y) {
        y = If(twice)<then_branch = t () => (a) {a = Concat<axis = 0>(x, x)},
                      else_branch = e () => (b) {b = Identity(x)}>
    }"""
    message = refusal_of(lstmc.load, path := saved(tmp_path / "if.onnx", text))
    assert "Pass --const twice=VALUE" in message
    assert "float32 [4] where the other gives float32 [2]" in message
    assert lstmc.load(path, constants={"twice": 1}).outputs["y"].shape == (4,)


def assert_as_in_litert(path, file):
    path.write_bytes(file.content())
    model = lstmc.load(path)
    stream = random_inputs(model, calls=(12,))
    assert 2 < stream["t1"].sum() < 10
    assert_close(model.compile().run(stream), interpreted(file.content(), stream))


def test_tflite(tmp_path):
    file = Flatbuffer()
    x, flag = file.input(2, 3), file.input(1, dtype="bool")
    for kind in ("TANH", "NEG"):
        branch = file.subgraph()
        branch.operator(kind, [branch.input(2, 3)], [branch.tensor((2, 3))])
    y = file.tensor((2, 3))
    file.operator("IF", [flag, x], [y], "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    assert_as_in_litert(tmp_path / "if.tflite", file)


def handle(graph):
    made = graph.tensor((), "int32")
    graph.tensors[made].type = schema.TensorType.RESOURCE
    graph.operator("VAR_HANDLE", [], [made], "VarHandle", container="", sharedName="total")
    return made


def add_to_variable(graph, x):
    variable, old, new = handle(graph), graph.tensor((3,)), graph.tensor((3,))
    graph.operator("READ_VARIABLE", [variable], [old])
    graph.operator("ADD", [old, x], [new], "Add")
    graph.operator("ASSIGN_VARIABLE", [variable, new], [])
    return new


@pytest.mark.parametrize("adds_in_the_branch", [False, True])
def test_a_tflite_flag_that_clears_a_variable(tmp_path, adds_in_the_branch):
    file = Flatbuffer()
    start, then, otherwise = (file.subgraph() for _ in range(3))
    start.operator("ASSIGN_VARIABLE", [handle(start), np.ones(3, np.float32)], [])
    then.outputs = [then.input(3)]
    then.operator("ASSIGN_VARIABLE", [handle(then), np.zeros(3, np.float32)], [])
    otherwise.outputs = [otherwise.input(3)]
    if adds_in_the_branch:
        otherwise.outputs = [add_to_variable(otherwise, *otherwise.inputs)]
    x, flag, y = file.input(3), file.input(1, dtype="bool"), file.tensor((3,))
    file.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    file.operator("IF", [flag, x], [y], "If", thenSubgraphIndex=2, elseSubgraphIndex=3)
    file.outputs = [y if adds_in_the_branch else add_to_variable(file, y)]
    assert_as_in_litert(tmp_path / "if.tflite", file)
