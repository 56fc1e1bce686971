"""Cells written out in arithmetic become `lstm` nodes, and keep their meaning."""

import itertools

import numpy as np
import pytest

from lstmc import Model
from lstmc.building.loops import TensorList, loop
from lstmc.building.views import Views
from lstmc.ops.encodings.integers import INT8
from lstmc.passes import simplify
from tests.passes.sketch import Sketch, operations
from tests.support import assert_c_matches_golden, assert_close, random_inputs

BATCH, WIDTH, CELLS = 2, 3, 5


class Written:
    """One layer's weights, and its step as an exporter would spell it."""

    def __init__(self, net, width=WIDTH, order="ifgo", style="fused", **options):
        self.net, self.order, self.style, self.options = net, order, style, options
        self.outputs = options.get("projected", CELLS)
        self.w, self.r = net.weight(4 * CELLS, width), net.weight(4 * CELLS, self.outputs)
        self.bias, self.peepholes = net.weight(4 * CELLS), [net.weight(CELLS) for _ in range(3)]
        if "projected" in options:
            self.projection = net.weight(self.outputs, CELLS), net.weight(self.outputs)

    def sums(self, x, h):
        net = self.net

        def dense(value, weights):
            return net.apply("fully_connected", {"input": value, "weights": weights})

        def cut(value, axis, k):
            return net.slice(value, {axis: slice(k * CELLS, (k + 1) * CELLS)})

        if self.style == "apart":
            parts = [
                net.binary("add", dense(x, cut(self.w, 0, k)), dense(h, cut(self.r, 0, k)))
                for k in range(4)
            ]
            return [net.binary("add", z, cut(self.bias, 0, k)) for k, z in enumerate(parts)]
        if self.style == "joined":
            z = dense(net.concat([h, x], 1), net.concat([self.r, self.w], 1))
        else:
            z = net.binary("add", dense(x, self.w), dense(h, self.r))
        return [cut(net.binary("add", z, self.bias), 1, k) for k in range(4)]

    def gate(self, z):
        if not self.options.get("hard"):
            return self.net.activate(z, "sigmoid")
        if self.options["hard"] == "clamps":
            line = self.net.binary("add", self.net.binary("multiply", z, 0.2), 0.5)
            return self.net.activate(self.net.binary("minimum", line, 1), "relu")
        ramp = self.net.activate(self.net.binary("add", z, 3), "relu6")
        return self.net.binary("divide", ramp, 6)

    def step(self, x, h, c):
        net, z = self.net, dict(zip(self.order, self.sums(x, h), strict=True))
        squash = self.options.get("activation", "tanh")

        def gate(name, cell):
            if not self.options.get("peepholes"):
                return self.gate(z[name])
            seen = net.binary("multiply", cell, self.peepholes["ifo".index(name)])
            return self.gate(net.binary("add", z[name], seen))

        f = gate("f", c)
        i = net.binary("subtract", 1, f) if self.options.get("coupled") else gate("i", c)
        new = net.binary("multiply", net.activate(z["g"], squash), i)
        if c.array is None or c.array.any() or not self.options.get("folded"):
            new = net.binary("add", net.binary("multiply", c, f), new)
        if self.options.get("clipped"):
            new = net.activate(new, {"name": "clip", "alpha": -0.4, "beta": 0.4})
        h = net.binary("multiply", net.activate(new, squash), gate("o", new))
        return self.project(h) if "projected" in self.options else h, new

    def project(self, h):
        net, (weights, bias) = self.net, self.projection
        h = net.apply("fully_connected", {"input": h, "weights": weights})
        if self.options.get("biased"):
            h = net.binary("add", h, bias)
        if self.options.get("clipped"):
            h = net.binary("maximum", net.binary("minimum", h, 0.125), -0.125)
        return h


def zeros(net, width=CELLS):
    return net.constant(np.zeros((BATCH, width)))


def given(net, width):
    return net.input("s", BATCH, width)


def unrolled(net, steps, layers, *, backward=False, start=zeros, between=None, head=None):
    x = net.input("x", BATCH, steps, WIDTH)
    states, outputs = [(start(net, layer.outputs), start(net, CELLS)) for layer in layers], {}
    for t in reversed(range(steps)) if backward else range(steps):
        value = net.index(x, 1, t)
        for number, layer in enumerate(layers):
            states[number] = layer.step(value, *states[number])
            value = between(states[number][0]) if between else states[number][0]
        outputs[t] = head(value) if head else value
    return net.graph(net.stack([outputs[t] for t in range(steps)], 1), states[-1][1])


def recognized(graph):
    """The operations that are left, once the meaning has been checked."""
    simple, inputs = simplify(graph, optimize=True), random_inputs(Model(graph))
    assert_close(Model(simple).evaluate(inputs), Model(graph).evaluate(inputs), atol=1e-6)
    return operations(simple)


@pytest.mark.parametrize("order", list(map("".join, itertools.permutations("ifgo"))))
def test_any_order_of_gates(order):
    net = Sketch()
    assert recognized(unrolled(net, 3, [Written(net, order=order)])) == {"lstm": 1}


@pytest.mark.parametrize("style", ["fused", "apart", "joined"])
@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"peepholes": True},
        {"coupled": True},
        {"clipped": True},
        {"hard": "relu6"},
        {"hard": "clamps"},
        {"activation": "relu"},
        {"activation": "none"},
    ],
    ids=str,
)
def test_every_spelling_of_a_stack(style, folded, variant):
    net = Sketch()
    layers = [
        Written(net, width, style=style, folded=folded, **variant) for width in (WIDTH, CELLS)
    ]
    assert recognized(unrolled(net, 4, layers)) == {"lstm": 2}


def test_backwards_from_a_given_state():
    net = Sketch()
    assert recognized(unrolled(net, 4, [Written(net)], backward=True, start=given)) == {"lstm": 1}


def test_a_learnt_first_state_may_leave_the_first_step_apart():
    net = Sketch()
    graph = unrolled(
        net, 9, [Written(net)], start=lambda net, n: net.broadcast(net.weight(n), (BATCH, n))
    )
    assert recognized(graph)["lstm"] == 2


@pytest.mark.parametrize("style", ["fused", "apart", "joined"])
@pytest.mark.parametrize("start", [zeros, given])
@pytest.mark.parametrize(("width", "outputs"), [(WIDTH, 2), (CELLS, 2), (CELLS, CELLS), (2, 2)])
@pytest.mark.parametrize(
    "variant",
    [{}, {"biased": True, "folded": True}, {"clipped": True, "peepholes": True, "coupled": True}],
    ids=str,
)
def test_a_projection_joins_its_cell(style, start, width, outputs, variant):
    net = Sketch()
    layers = [
        Written(net, WIDTH, projected=width, style=style, **variant),
        Written(net, width, projected=outputs, style=style, **variant),
    ]
    assert recognized(unrolled(net, 4, layers, start=start)) == {"lstm": 2}


def test_a_projection_in_a_loop_joins_its_cell_and_a_head_does_not():
    net, steps = Sketch(), 5
    layer, x = Written(net, projected=2, biased=True), net.input("x", steps, BATCH, WIDTH)
    weights = net.weight(2, 2)

    def body(variables):
        counter, h, c, outputs = variables
        t = int(counter.array)
        h, c = layer.step(net.index(x, 0, t), h, c)
        head = net.apply("fully_connected", {"input": h, "weights": weights})
        return [net.constant(t + 1), h, c, outputs.with_item(t, head)]

    variables = [net.constant(0), zeros(net, 2), zeros(net), TensorList(())]
    *_, outputs = loop(net, variables, lambda v: net.constant(v[0].array < steps), body)
    graph = net.graph(Views(net).join(outputs.items, 0, new_axis=True))
    assert recognized(graph) == {"lstm": 1, "fully_connected": 1}
    assert_c_matches_golden(Model(graph))


@pytest.mark.parametrize("shape", [(BATCH, CELLS), (1, BATCH, CELLS)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_projection_that_is_repeated_over_the_whole_sequence_joins_its_cell(order, shape):
    net = Sketch()
    layer, x = Written(net, projected=2), net.input("x", BATCH, 4, WIDTH)
    project, unprojected, state = layer.project, [], (zeros(net, 2), zeros(net))

    def noted(h):
        unprojected.append(h)
        return net.reshape(project(net.reshape(h, shape)), (BATCH, 2))

    layer.project = noted
    for t in range(4)[::order]:
        state = layer.step(net.index(x, 1, t), *state)
    sequence = net.transpose(net.stack(unprojected[::order], 0), (1, 0, 2))
    assert recognized(net.graph(project(sequence))) == {"lstm": 1}


def test_steps_with_projections_of_their_own_keep_them():
    net = Sketch()
    layer, x = Written(net, projected=2), net.input("x", BATCH, WIDTH)
    state = zeros(net, 2), zeros(net)
    for _ in range(3):
        layer.projection = net.weight(2, CELLS), None
        state = layer.step(x, *state)
    assert recognized(net.graph(*state))["lstm"] == 3


def test_a_product_that_rounds_its_operands_is_no_part_of_a_cell():
    net = Sketch()
    weights = INT8.rounded(net.weight(CELLS, WIDTH).array)
    ports = {"input": net.input("x", BATCH, WIDTH), "weights": weights}
    z = net.apply("fully_connected", ports, precision="int8")
    gate = net.activate(z, "sigmoid")
    cell = net.binary("multiply", gate, net.activate(z, "tanh"))
    graph = net.graph(net.binary("multiply", gate, net.activate(cell, "tanh")))
    assert "lstm" not in recognized(graph)


def with_repeats(steps):
    net = Sketch()
    weights = net.weight(2, CELLS)

    def between(h):
        return net.binary("add", net.on("layer_norm", h), h)

    def head(h):
        return net.on("softmax", net.apply("fully_connected", {"input": h, "weights": weights}))

    layers = [Written(net, width, folded=True) for width in (WIDTH, CELLS)]
    return unrolled(net, steps, layers, between=between, head=head)


def test_what_is_repeated_around_the_steps_is_rolled_too():
    counts = recognized(with_repeats(6))
    counts.pop("transpose", None)
    assert counts == {"lstm": 2, "layer_norm": 2, "add": 2, "fully_connected": 1, "softmax": 1}


def test_a_head_that_is_repeated_after_a_whole_lstm_is_rolled():
    net = Sketch()
    y, weights = net.lstm(net.input("x", 1, 5, 4), 3), net.weight(2, 3)
    heads = [
        net.apply("fully_connected", {"input": net.index(y, 1, step), "weights": weights})
        for step in range(5)
    ]
    counts = recognized(net.graph(net.stack(heads, 1)))
    assert counts == {"lstm": 1, "fully_connected": 1}


@pytest.mark.parametrize("optimize", [True, False])
def test_the_c_is_right_both_ways(optimize):
    assert_c_matches_golden(Model(with_repeats(3)), optimize=optimize)


def test_a_hundred_steps_take_the_code_of_ten():
    def code_bytes(steps):
        net = Sketch()
        graph = unrolled(net, steps, [Written(net, folded=True)])
        return Model(graph).compile().report().memory.code

    assert code_bytes(100) == pytest.approx(code_bytes(10), rel=0.1)


def test_steps_that_feed_themselves_stay_apart():
    net = Sketch()
    layer, weights = Written(net), net.weight(WIDTH, CELLS)
    x, state, outputs = net.input("x", BATCH, WIDTH), (zeros(net), zeros(net)), []
    for _ in range(4):
        state = layer.step(x, *state)
        outputs.append(x := net.apply("fully_connected", {"input": state[0], "weights": weights}))
    counts = recognized(net.graph(net.stack(outputs, 1)))
    assert (counts["lstm"], counts["fully_connected"]) == (4, 4)


def test_two_chains_that_feed_each_other_make_no_cycle():
    net = Sketch()
    layers = [Written(net, CELLS), Written(net, CELLS)]
    states = [layer.step(net.input("x", BATCH, CELLS), zeros(net), zeros(net)) for layer in layers]
    for _ in range(3):
        states = [layers[k].step(states[1 - k][0], *states[k]) for k in range(2)]
    assert "multiply" not in recognized(net.graph(states[0][0], states[1][0]))


def test_steps_with_other_weights_or_a_watched_cell_do_not_join():
    net = Sketch()
    x, first, second = net.input("x", BATCH, WIDTH), Written(net), Written(net)
    one = first.step(x, zeros(net), zeros(net))
    two = second.step(x, *one)
    assert recognized(net.graph(second.step(x, *two)[0], two[1]))["lstm"] == 3


def blend(net, mask, new, old):
    on, off = (net.cast(m, new.dtype) for m in (mask, net.unary("not", mask)))
    return net.binary("add", net.binary("multiply", on, new), net.binary("multiply", old, off))


@pytest.mark.parametrize("rolled", [True, False])
@pytest.mark.parametrize("choose", [None, Sketch.select, blend])
def test_loops_and_masks_as_keras_writes_them(rolled, choose):
    net, steps = Sketch(), 5
    layer, x = Written(net), net.input("x", steps, BATCH, WIDTH)
    masks = net.input("m", steps, BATCH, 1, dtype="bool")

    def body(variables):
        counter, *old, outputs = variables
        t = int(counter.array)
        h, c = layer.step(net.index(x, 0, t), *old[1:])
        new, mask = [h, h, c], net.index(masks, 0, t)
        if choose:
            new = [choose(net, mask, *pair) for pair in zip(new, old, strict=True)]
        return [net.constant(t + 1), *new, outputs.with_item(t, new[0])]

    variables = [net.constant(0), zeros(net), zeros(net), zeros(net), TensorList(())]
    if rolled:
        variables = loop(net, variables, lambda v: net.constant(v[0].array < steps), body)
    for _ in range(0 if rolled else steps):
        variables = body(variables)
    graph = net.graph(Views(net).join(variables[-1].items, 0, new_axis=True), variables[3])
    assert ("scan" in operations(graph)) == rolled
    assert recognized(graph) == {"lstm": 1}
