"""Each layout rule removes what it should, and leaves the golden model's answer alone."""

import pytest

from lstmc import Model
from lstmc.building.editor import Editor
from lstmc.passes import simplify
from lstmc.passes.layout import simplify_layout
from tests.passes.sketch import Sketch, operations
from tests.support import assert_c_matches_golden, assert_close, random_inputs

BACKWARDS = slice(None, None, -1)


def simplified(graph):
    result = simplify_layout(graph)
    inputs = random_inputs(Model(graph), calls=(2,))
    assert_close(Model(result).evaluate(inputs), Model(graph).evaluate(inputs), 1e-6, 1e-6)
    return result


def node_of(graph, name):
    [node] = (node for node in graph.nodes if node.name == name)
    return node


def onnx_bidirectional(s, x):
    """As PyTorch exports a batch-first layer."""
    x = s.move_axis(x, 0, 1)
    halves = [s.lstm(x, name=d, direction=d, time_major=True) for d in ("forward", "backward")]
    y = s.transpose(s.stack(halves, 1), (0, 2, 1, 3))
    return s.move_axis(s.reshape(y, (*y.shape[:2], -1)), 0, 1)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_bidirectional_export_is_two_lstms_and_a_concat(batch):
    s = Sketch()
    graph = simplified(s.graph(s.dense(onnx_bidirectional(s, s.input("x", batch, 5, 4)))))
    assert [node.name for node in graph.nodes] == ["forward", "backward", "layer.concat", "dense"]


def test_the_last_step_of_both_directions_takes_one_backward_step():
    s = Sketch()
    y = onnx_bidirectional(s, s.input("x", 2, 5, 4))
    graph = simplified(s.graph(s.dense(s.index(y, 1, -1))))
    assert list(node_of(graph, "forward").outputs) == ["output_state_out"]
    assert graph.types[node_of(graph, "backward").inputs["input"]].shape == (2, 1, 4)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("masked_output", [None, "zero", "hold"])
def test_the_last_step_stores_no_sequence_under_a_head(direction, masked_output):
    s = Sketch()
    x, ports, attributes = s.input("x", 8, 6, 4), {}, {"direction": direction}
    if masked_output:
        ports["mask"] = s.input("mask", 8, 6, dtype="bool")
        attributes["masked_output"] = masked_output
    y = s.binary("add", s.dense(s.lstm(x, ports=ports, **attributes)), s.weight(2))
    graph = simplified(s.graph(s.index(s.on("softmax", y), 1, -(direction == "forward"))))
    assert list(node_of(graph, "lstm").outputs) == ["output_state_out"]


def test_a_sequence_that_is_needed_is_not_computed_twice():
    s = Sketch()
    y = s.dense(s.lstm(s.input("x", 1, 6, 4)))
    graph = simplified(s.graph(y, s.index(y, 1, -1)))
    assert operations(graph) == {"lstm": 1, "fully_connected": 1, "slice": 1}


@pytest.mark.parametrize("batch", [1, 2])
def test_reversals_become_a_direction(batch):
    s = Sketch()
    x = s.move_axis(s.on("reverse", s.input("x", batch, 5, 4), axes=(1,)), 0, 1)
    mask = s.slice(s.input("mask", 5, batch, dtype="bool"), {0: BACKWARDS})
    y = s.slice(s.lstm(x, ports={"mask": mask}, time_major=True), {0: BACKWARDS})
    graph = simplified(s.graph(y))
    assert node_of(graph, "lstm").attributes["direction"] == "backward"
    assert "slice" not in operations(graph)


def channels_first_network(s):
    def conv(x, name):
        return s.move_axis(s.conv(s.move_axis(x, 1, -1), 4, 3, 3, name=name), -1, 1)

    y = conv(s.input("x", 1, 1, 9, 10), "first")
    y = s.binary("multiply", s.activate(s.binary("add", y, s.weight(4, 1, 1)), "sigmoid"), y)
    y = s.on("pad", y, padding=((0, 0), (0, 0), (1, 0), (0, 2)))
    y = conv(s.concat([conv(y, "left"), conv(y, "right")], 1), "last")
    mean = s.on("reduce", y, kind="mean", axes=(2,))
    return s.lstm(s.transpose(mean, (2, 0, 1)), time_major=True), s.dense(s.reshape(y, (1, -1)))


def test_transposes_around_convolutions_cancel():
    s = Sketch()
    graph = simplified(s.graph(*channels_first_network(s)))
    assert not {"transpose", "pad"} & set(operations(graph))


def test_equal_nodes_are_merged_and_outputs_keep_their_names():
    s = Sketch()
    x = s.input("x", 3, 4)
    twice = s.transpose(s.transpose(x, (1, 0)), (1, 0))
    graph = simplified(s.graph(s.activate(x, "tanh"), s.activate(twice, "tanh"), twice))
    assert operations(graph) == {"activation": 1}


def test_steps_taken_apart_and_stacked_again_vanish_in_linear_work(monkeypatch):
    visits, visit = [], Editor._visit
    monkeypatch.setattr(Editor, "_visit", lambda *given: visits.append(1) or visit(*given))

    def work(steps):
        s = Sketch()
        x = s.activate(s.input("x", 2, steps, 3), "tanh")
        y = s.reshape(s.index(x, 1, 0), (2, 1, 3))
        for step in range(1, steps):
            y = s.concat([y, s.reshape(s.index(x, 1, step), (2, 1, 3))], 1)
        visits.clear()
        assert operations(simplified(s.graph(y))) == {"activation": 1}
        return len(visits)

    assert work(200) < 11 * work(20)


def random_step(s, x, earlier):
    axis = int(s.random.integers(x.rank))
    size = x.shape[axis]
    alike = [value for value in earlier if value.shape == x.shape]
    start = int(s.random.integers(size))
    one = tuple(int(i == axis) for i in range(x.rank))
    steps = [
        lambda: s.transpose(x, s.random.permutation(x.rank)),
        lambda: s.transpose(x, s.random.permutation(x.rank)),
        lambda: s.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])[-5:] if x.rank < 5 else (-1,)),
        lambda: s.reshape(x, (*x.shape[:axis], -1, *x.shape[axis + 2 :])),
        lambda: s.reshape(x, s.random.permutation(x.shape)),
        lambda: s.slice(x, {axis: slice(start, None, s.pick(1, 2, -1))}),
        lambda: s.slice(x, {axis: s.pick(BACKWARDS, slice(-1, None), slice(1))}),
        lambda: s.concat([x, s.pick(*alike), s.weight(*x.shape)][: s.pick(2, 3)], axis),
        lambda: s.stack([x, s.pick(*alike)], axis),
        lambda: s.binary("subtract", s.pick(*alike), x),
        lambda: s.binary("multiply", x, s.weight(*(s.pick(1, n) for n in x.shape[axis:]))),
        lambda: s.on("softmax", x),
        lambda: s.dense(x, 3),
        lambda: s.on("pad", x, padding=[(n, 2 * n) for n in one], mode=s.pick("constant", "edge")),
        lambda: s.on("tile", x, repeats=[n + 1 for n in one]),
        lambda: s.on(
            "reduce", x, kind="max", axes=(axis,), keep_dims=x.rank < 2 or s.pick(True, False)
        ),
    ]
    if x.rank == 3:
        direction, major = s.pick("forward", "backward"), s.pick(True, False)
        steps += [lambda: s.lstm(x, direction=direction, time_major=major)] * 3
        kind, counted = s.pick("max", "average"), s.pick(True, False)
        window = {"window": (2,), "padding": ((1, 0),), "count_padding": counted}
        steps += [lambda: s.on("pool", x, kind=kind, **window)]
    return s.pick(*steps)()


def random_graph(seed):
    s = Sketch(seed)
    values = [s.input("x", *s.random.integers(1, 5, 3).tolist())]
    for _ in range(12):
        source = values[-1] if s.random.random() < 0.85 else s.pick(*values)
        values.append(random_step(s, source, values))
    return s.graph(values[-1], s.pick(*values))


def test_seeded_graphs_keep_their_meaning():
    for seed in range(200):
        simplified(random_graph(seed))


@pytest.mark.parametrize("optimize", [True, False])
def test_the_c_agrees_with_and_without(optimize):
    s = Sketch()
    y = onnx_bidirectional(s, s.slice(s.input("x", 2, 5, 4), {1: BACKWARDS}))
    model = s.model(s.index(s.dense(y), 1, -1))
    assert ("transpose" in operations(simplify(model._graph, optimize=optimize))) != optimize
    assert_c_matches_golden(model, optimize=optimize)
