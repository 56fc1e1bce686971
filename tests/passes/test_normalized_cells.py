"""Written-out LSTMs with layer normalisation become `lstm` nodes, whose C is right."""

import numpy as np
import pytest

from lstmc import Model
from lstmc.passes import simplify
from tests.passes.sketch import Sketch, operations
from tests.passes.test_cells import BATCH, CELLS, WIDTH, Written, given, recognized, unrolled
from tests.support import assert_c_matches_golden, assert_close, random_inputs

SPANS = ["gate", "all"]


class Normalized(Written):
    """`fault` names the one thing that a near miss gets wrong."""

    def __init__(self, net, span, spelling="plain", fault=None, **options):
        super().__init__(net, **options)
        self.span, self.spelling, self.fault = span, spelling, fault
        self.gain, self.shift = net.weight(4 * CELLS), net.weight(4 * CELLS)
        if options.get("unbiased"):
            self.bias = net.constant(np.zeros(4 * CELLS))

    def sums(self, x, h):
        net = self.net

        def dense(value, weights):
            return net.apply("fully_connected", {"input": value, "weights": weights})

        def cut(value, count):
            width = value.shape[-1] // count
            cuts = [slice(k * width, (k + 1) * width) for k in range(count)]
            return [net.slice(value, {value.rank - 1: each}) for each in cuts]

        z = net.binary("add", net.binary("add", dense(x, self.w), dense(h, self.r)), self.bias)
        count = {"gate": 4, "pairs": 2, "all": 1}[self.span]
        groups = zip(*(cut(value, count) for value in (z, self.gain, self.shift)), strict=True)
        parts = []
        for number, (rows, gain, shift) in enumerate(groups):
            epsilon = 0.02 if number and self.fault == "two epsilons" else 0.01
            skips = number and self.fault == "one gate alone"
            parts += cut(rows if skips else self.norm(rows, gain, shift, epsilon), 4 // count)
        return parts

    def mean(self, value, axis=1):
        return self.net.on("reduce", value, kind="mean", axes=(axis,), keep_dims=True)

    def norm(self, z, gain, shift, epsilon):
        net, binary = self.net, self.net.binary
        if self.spelling == "operation":
            ports = {"input": z, "scale": gain, "bias": shift}
            center = self.fault != "no centring"
            return net.apply("layer_norm", ports, epsilon=epsilon, center=center)
        mean = self.mean(z, axis=0 if self.fault == "mean of the batch" else 1)
        centred = binary("subtract", z, mean)
        spread = z if self.spelling == "moments" or self.fault == "no centring" else centred
        variance = self.mean(binary("multiply", spread, spread))
        if self.spelling == "moments":
            variance = binary("subtract", variance, binary("multiply", mean, mean))
            variance = net.activate(variance, "relu")
        variance = binary("add", variance, epsilon)
        if self.spelling == "plain":
            unit = binary("divide", centred, net.unary("sqrt", variance))
            return binary("add", binary("multiply", unit, gain), shift)
        inverse = net.unary("rsqrt", variance)
        scale = binary("multiply", inverse, gain)
        offset = binary("multiply", mean, inverse if self.fault == "mean without gain" else scale)
        if self.spelling == "unshifted":
            return binary("subtract", binary("multiply", z, scale), offset)
        return binary("add", binary("multiply", z, scale), binary("subtract", shift, offset))


@pytest.mark.parametrize("span", SPANS)
@pytest.mark.parametrize(
    "variant",
    [
        *({"spelling": name} for name in ("plain", "operation", "keras", "moments", "unshifted")),
        {"folded": True, "order": "gofi"},
        {"unbiased": True},
        {"projected": 2},
    ],
    ids=str,
)
def test_every_spelling(span, variant):
    net = Sketch()
    assert recognized(unrolled(net, 3, [Normalized(net, span, **variant)])) == {"lstm": 1}


@pytest.mark.parametrize(
    ("span", "variant"),
    [
        ("pairs", {}),
        ("gate", {"fault": "two epsilons"}),
        ("gate", {"fault": "one gate alone"}),
        ("gate", {"peepholes": True}),
        ("all", {"coupled": True}),
        ("all", {"fault": "mean of the batch"}),
        ("all", {"fault": "no centring"}),
        ("all", {"fault": "no centring", "spelling": "operation"}),
        ("all", {"fault": "mean without gain", "spelling": "keras"}),
    ],
    ids=str,
)
def test_a_near_miss_stays_arithmetic(span, variant):
    net = Sketch()
    assert "lstm" not in recognized(
        unrolled(net, 2, [Normalized(net, span, **variant)], start=given)
    )


def test_a_forget_gate_that_meets_a_zero_state_still_counts_in_the_mean():
    net = Sketch()
    layer, x = Normalized(net, "all", folded=True), net.input("x", BATCH, WIDTH)
    zeros = net.constant(np.zeros((BATCH, CELLS)))
    state = layer.step(x, zeros, zeros)
    layer.w = net.binary(
        "multiply", layer.w, net.constant(np.repeat([1.0, 2, 1, 1], CELLS)[:, None])
    )
    assert recognized(net.graph(*layer.step(x, *state)))["lstm"] == 2


@pytest.mark.parametrize("span", SPANS)
def test_the_c_is_right_in_floats_and_in_integers(span):
    net = Sketch()
    graph = unrolled(net, 3, [Normalized(net, span, "keras")])
    assert operations(simplify(graph, optimize=True)) == {"lstm": 1}
    model = Model(graph)
    inputs = random_inputs(model)
    assert_c_matches_golden(model, inputs)
    code = model.compile(precision="int16", calibrate=inputs)
    assert "integer_lstm" in [layer.op for layer in code.report().layers]
    got = code.run(inputs)
    assert_close(got, code.evaluate(inputs), atol=1e-7)
    assert_close(got, model.evaluate(inputs), atol=0.01)
