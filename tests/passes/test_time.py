"""--stream, against the whole window."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lstmc import ModelError
from lstmc.building.loops import loop
from lstmc.verify.compare import Tolerance
from lstmc.verify.window import compare_with_window
from tests.passes.sketch import Sketch, operations
from tests.support import cli, random_inputs, refusal_of


def assert_streams(model, steps):
    stream = model.stream(steps)

    comparisons = compare_with_window(stream._graph, model._graph, Tolerance(1e-9, 1e-9))
    assert comparisons
    for comparison in comparisons:
        assert comparison.passed, comparison
    return stream


def causal(net, x, taps, dilation=1):
    padding = (((taps - 1) * dilation, 0),)
    return net.conv(x, 3, taps, dilations=(dilation,), padding=padding)


def chomped(net, x):
    return net.slice(net.conv(x, 3, 3, padding=((2, 2),)), {1: slice(-2)})


def difference(net, x):
    return net.binary("subtract", net.slice(x, {1: slice(1, None)}), net.slice(x, {1: slice(-1)}))


def padded(net, x, steps, value=0):
    return net.on("pad", x, padding=((0, 0), (steps, 0), (0, 0)), value=value)


def delta(net, x):
    return net.binary("subtract", x, net.slice(padded(net, x, 1), {1: slice(-1)}))


def shifted(net, x):
    start = net.constant(np.full((x.shape[0], 2, x.shape[2]), 0.5))
    return net.concat([start, net.slice(x, {1: slice(-2)})], 1)


def left_pool(kind, **attributes):
    attributes = {"window": (3,), "padding": ((2, 0),), **attributes}
    return lambda net, x: net.on("pool", x, kind=kind, **attributes)


# Each gives a step for every step, from that step and earlier ones.
PADDED = {
    "delta": delta,
    "shifted": shifted,
    "previous": lambda net, x: net.slice(padded(net, x, 2, 1), {1: slice(-2)}),
    "padded difference": lambda net, x: difference(net, padded(net, x, 1, -1)),
    "padded with ones": lambda net, x: net.conv(padded(net, x, 1, 1), 3, 3, padding=((1, 0),)),
    "maximum with zeros": lambda net, x: net.on("pool", padded(net, x, 2), kind="max", window=(3,)),
    "maximum": left_pool("max"),
    "mean": left_pool("average"),
    "mean with zeros": left_pool("average", count_padding=True),
    "mean of a padded": lambda net, x: left_pool("average", padding=((1, 0),))(
        net, padded(net, x, 1, 2)
    ),
    "l2": left_pool("l2"),
}
LAYERS = {
    **PADDED,
    "strided maximum": left_pool("max", padding=((1, 0),), strides=(2,)),
    "strided mean": left_pool("average", padding=((1, 0),), strides=(2,)),
    "lstm": lambda net, x: net.lstm(x),
    "valid": lambda net, x: net.conv(x, 3, 4),
    "causal": lambda net, x: causal(net, x, 3, dilation=2),
    "strided": lambda net, x: net.conv(x, 3, 3, strides=(2,)),
    "pool": lambda net, x: net.on("pool", x, kind="max", window=(2,), strides=(2,)),
    "sparse": lambda net, x: net.slice(x, {1: slice(1, None, 2)}),
    "chomped": chomped,
    "difference": difference,
    "residual": lambda net, x: net.binary(
        "add", net.conv(x, 3, 2), net.slice(x, {1: slice(1, None)})
    ),
    "rows": lambda net, x: net.on("softmax", net.dense(x, 3)),
    "turned": lambda net, x: net.move_axis(net.lstm(net.move_axis(x, 0, 1), time_major=True), 0, 1),
}


@st.composite
def stacks(draw, steps):
    net = Sketch(draw(st.integers(0, 9)))
    x = net.input("x", draw(st.integers(1, 2)), steps, 3)
    names = draw(st.lists(st.sampled_from(list(LAYERS)), min_size=1, max_size=3))
    for name in draw(st.permutations([*names, "lstm"])):
        x = LAYERS[name](net, x)
    return net.model(*draw(st.sampled_from([[x], [net.dense(net.index(x, 1, -1))]])))


@settings(max_examples=60)
@given(stacks(48), st.sampled_from([1, 2, 3]))
def test_from_a_reset_the_calls_give_the_window(model, multiple):
    steps = next(s for s in (1, 2, 4, 8) if _suits(model, s)) * multiple
    assert_streams(model, steps)


def _suits(model, steps):
    try:
        return bool(model.stream(steps))
    except ModelError as error:
        assert "Take a multiple" in str(error)  # noqa: PT017


@pytest.mark.parametrize("steps", [1, 4])
@pytest.mark.parametrize("before", ["rows", "valid"])
@pytest.mark.parametrize("name", PADDED)
def test_padding_on_the_left_adds_no_delay(name, before, steps):
    net = Sketch()
    x = PADDED[name](net, LAYERS[before](net, net.input("x", 2, 12, 3)))
    stream = assert_streams(net.model(x, net.lstm(x), net.index(x, 1, -1)), steps)
    assert stream._graph.timing["y1"].delay == (3 if before == "valid" else 0)


@pytest.mark.parametrize("options", [{}, {"precision": "int8", "calibrate": np.ones((1, 12, 3))}])
def test_the_c_of_padding_on_the_left(options):
    net = Sketch()
    x = net.input("x", 1, 12, 3)
    for name in ("valid", "maximum", "shifted", "mean", "delta", "lstm"):
        x = LAYERS[name](net, x)
    assert net.model(x).stream(2).compile(**options).verify().passed


def cut_and_padded(net, x):
    return net.conv(net.slice(x, {1: slice(-1)}), 3, 2, name="culprit", padding=((0, 1),))


def pad(**attributes):
    return lambda net, x: net.on("pad", x, "culprit", **attributes)


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (pad(padding=((0, 0), (1, 0), (0, 0))), "adds steps to the window"),
        (pad(padding=((0, 0), (0, 1), (0, 0))), "would need the future"),
        (pad(padding=((0, 0), (1, 0), (0, 0)), mode="reflect"), "copies of other steps"),
        (cut_and_padded, "pads before the window's end"),
    ],
)
@pytest.mark.parametrize("port", ["output", "output_state_out"])
def test_padding_that_cannot_stream_is_refused_for_its_own_reason(layer, cause, port):
    net = Sketch()
    model = net.model(net.lstm(layer(net, net.input("x", 1, 8, 3)), port=port))
    message = refusal_of(model.stream, 1)
    assert "node 'culprit'" in message
    assert cause in message


def classifier(steps, batch=1):
    net = Sketch()
    x = net.conv(net.input("x", batch, steps, 3), 4, 3)
    return net.model(net.dense(net.index(net.lstm(net.lstm(x, 8), 8), 1, -1)))


def test_verify_the_header_and_check_tell_of_the_stream(tmp_path):
    classifier(12).save(path := tmp_path / "kws.json")
    assert "a delay of 2 calls" in cli("check", path, "--stream", 1).stdout
    cli("generate", path, "--stream", 2, "-o", tmp_path)
    assert "#define KWS_Y0_DELAY 1 /* calls" in (tmp_path / "kws.h").read_text()
    result = classifier(12).stream(3).compile().verify()
    assert result.passed
    assert [comparison.against for comparison in result.comparisons] == ["golden", "window"]


def test_given_states_masks_and_steady_inputs():
    net = Sketch()
    x, condition = net.input("x", 2, 8, 3), net.input("condition", 2, 1, 2)
    x = net.concat([net.conv(x, 3, 2), net.broadcast(condition, (2, 7, 2))], 2)
    mask = net.slice(net.input("m", 2, 8, dtype="bool"), {1: slice(1, None)})
    ports = {
        "output_state_in": net.input("h", 2, 3),
        "cell_state_in": net.weight(2, 3),
        "mask": mask,
    }
    stream = assert_streams(net.model(*net.lstm(x, port=None, ports=ports).values()), 2)
    assert [kind.shape for kind in stream.inputs.values()] == [(2, 2, 3), (2, 1, 2), (2, 2), (2, 3)]


def test_a_loop_that_is_no_lstm():
    net = Sketch()
    x = net.input("x", 6, 3)

    def body(variables):
        t, total = int(variables[0].array), variables[1]
        return [
            net.constant(t + 1),
            net.activate(net.binary("add", total, net.index(x, 0, t)), "tanh"),
        ]

    start = [net.constant(0), net.weight(3)]
    model = net.model(loop(net, start, lambda v: net.constant(v[0].array < 6), body)[1])
    assert operations(assert_streams(model, 2)._graph) == {"scan": 1}


def attention(net, x):
    with net.labelled("culprit"):
        return net.apply("matmul", {"left": x, "right": net.transpose(x, (0, 2, 1))})


def with_the_end(net, x):
    last = net.slice(net.lstm(x), {1: slice(-1, None)})
    with net.labelled("culprit"):
        return net.binary("add", x, last)


def positions(net, x):
    with net.labelled("culprit"):
        return net.binary("add", x, net.weight(8, 3))


@pytest.mark.parametrize(
    "needs_the_future",
    [
        lambda net, x: net.lstm(x, name="culprit", direction="backward"),
        lambda net, x: net.on("reduce", x, "culprit", kind="mean", axes=(1,)),
        lambda net, x: net.lstm(net.conv(x, 3, 3, name="culprit", padding=((1, 1),))),
        attention,
        with_the_end,
        positions,
    ],
)
def test_a_layer_that_needs_the_future_is_named(needs_the_future):
    net = Sketch()
    model = net.model(needs_the_future(net, net.lstm(net.input("x", 1, 8, 3))))
    assert "node 'culprit'" in refusal_of(model.stream, 1)


def test_steps_that_do_not_suit():
    assert "Take a divisor of 12" in refusal_of(classifier(12).stream, 5)
    net = Sketch()
    assert "--state" in refusal_of(net.model(net.lstm(net.input("x", 1, 3))).stream, 1)


def test_a_stream_goes_on_past_the_window():
    inputs = random_inputs(classifier(24))
    calls = np.stack(np.split(inputs["x"], 12, axis=1))
    got = classifier(8).stream(2).evaluate(calls)["y0"][-1]
    np.testing.assert_allclose(got, classifier(24).evaluate(inputs)["y0"], atol=1e-7)


def dual_path(steps=6, port="output", backward_in_time=False, kept=False):
    """Backwards across five bands, and then along time."""
    net = Sketch()
    x = net.input("x", steps, 5, 2)
    ports = {"output_state_in": net.input("h", steps, 3)} if kept else None
    across = net.lstm(x, name="across", port=None, ports=ports, direction="backward")
    if kept:
        net.carry(ports["output_state_in"], across["output_state_out"], None)
    y = across[port] if port == "output" else net.reshape(across[port], (steps, 1, 3))
    direction = "backward" if backward_in_time else "forward"
    return net.model(net.lstm(y, name="along", time_major=True, direction=direction))


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("port", ["output", "output_state_out"])
def test_a_recurrence_across_frequency_treats_steps_apart(port, steps):
    stream = assert_streams(dual_path(port=port), steps)
    assert stream._graph.inputs["x"].shape == (steps, 5, 2)


@pytest.mark.parametrize("fault", ["backward_in_time", "kept"])
def test_a_dual_path_that_cannot_stream_along_either_axis_is_refused(fault):
    with pytest.raises(ModelError, match="cannot stream"):
        dual_path(**{fault: True}).stream(1)
