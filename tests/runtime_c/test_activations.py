"""tanh and the logistic function on every instruction set: alone, and as an LSTM's gates."""

import itertools
import re
from functools import cache

import numpy as np
import pytest

from lstmc.emit.cells.floats import SIGMOID_SCALES
from lstmc.emit.runtime import runtime_file
from lstmc.ops import fixed_point
from lstmc.targets import TARGETS
from tests.runtime_c.comments import stated
from tests.support import Network

ONE_TARGET_PER_ISA = list({target.isa.name: name for name, target in TARGETS.items()}.values())
WITHOUT_DIVISION = ["cortex-a7", "cortex-m55"]
# What the manual promises. A gate needs this much, because the cell rounds it a few more times.
PROMISED = {"accurate": 5e-7, "fast": 2e-3}
CASES = list(itertools.product(ONE_TARGET_PER_ISA, PROMISED))
ROW = 1024


def _arguments():
    """Every binade, the working range densely, the worst known points, and the special values."""
    patterns = np.arange(0, 0x7F800000, 0x1FFFF, dtype=np.uint32).view(np.float32)
    worst = [float.fromhex("0x1.a9c9fap-3"), float.fromhex("0x1.97e152p-1")]
    worst += [*np.linspace(2.55, 2.57, 200), *np.linspace(5.1, 5.14, 200)]
    special = [np.finfo(np.float32).max, np.inf, np.nan]
    positive = np.concatenate([patterns, np.linspace(0, 20, 30_000), worst, special])
    return np.resize(np.concatenate([positive, -positive]), (92, ROW)).astype(np.float32)


X = _arguments()
with np.errstate(over="ignore"):
    TRUE = {"tanh": np.tanh(X.astype(float)), "sigmoid": 1 / (1 + np.exp(-X.astype(float)))}


def _gate(network, x, gate):
    """A one-cell LSTM whose new cell is the activation of x, the other gates being saturated."""
    biases = {"input": 0 if gate == "input" else 50, "cell": 0 if gate == "cell" else 50}
    ports = {"input": network.apply("reshape", {"input": x}, shape=[ROW, 1])}
    for name in ("input", "forget", "cell", "output"):
        weight = 1 if name == gate else 0
        ports[f"input_to_{name}_weights"] = network.constant(np.float32([[weight]]))
        ports[f"recurrent_to_{name}_weights"] = network.constant(np.float32([[0]]))
        bias = network.constant(np.float32([biases.get(name, 0)]))
        ports["cell_bias" if name == "cell" else f"{name}_gate_bias"] = bias
    return network.node("lstm", ports, ["cell_state_out"])["cell_state_out"]


@cache
def computed(target, activations):
    network = Network()
    x = network.input("x", ROW)
    outputs = {name: network.apply("activation", {"input": x}, activation=name) for name in TRUE}
    outputs |= {"gate tanh": _gate(network, x, "cell"), "gate sigmoid": _gate(network, x, "input")}
    code = network.model(*outputs.values()).compile(target=target, activations=activations)
    results = code.run({"x": X})
    return {name: results[tensor].reshape(X.shape) for name, tensor in outputs.items()}


def stated_bounds(target, activations):
    if activations == "fast":
        tanh = stated("lstmc_sigmoid_fast.h", "are {} for tanh")
        return {"tanh": tanh, "sigmoid": tanh / 2}
    extra = stated("lstmc_sigmoid.h", "which adds {}") if target in WITHOUT_DIVISION else 0
    return {
        "tanh": stated("lstmc_sigmoid.h", "are {} for tanh") + extra,
        "sigmoid": stated("lstmc_sigmoid.h", "and {} for the logistic") + extra,
    }


@pytest.mark.parametrize(("target", "activations"), CASES)
def test_the_worst_errors_are_those_that_the_headers_state(target, activations):
    got = computed(target, activations)
    for name, bound in stated_bounds(target, activations).items():
        worst = np.abs(got[name] - TRUE[name])[~np.isnan(X)].max()
        assert bound / 2 < worst <= bound <= PROMISED[activations], name


@pytest.mark.parametrize(("target", "activations"), CASES)
def test_gates_saturation_and_nan(target, activations):
    got, finite = computed(target, activations), np.isfinite(X)
    for name, true in TRUE.items():
        assert np.abs(got[f"gate {name}"] - true)[finite].max() <= PROMISED[activations]
        assert np.array_equal(np.isnan(got[name]), np.isnan(X))
        assert np.isnan(got[f"gate {name}"][np.isnan(X)]).all()
        assert np.nanmax(np.abs(got[name])) <= 1
    assert np.nanmin(got["sigmoid"]) >= 0
    assert not got["tanh"][X == 0].any()
    if activations == "accurate":
        assert np.array_equal(got["tanh"][np.abs(X) > 10], np.sign(X[np.abs(X) > 10]))
        assert (got["sigmoid"][X > 19] == 1).all()


def test_the_fixed_point_tanh_is_within_its_stated_bound():
    """On NumPy's twin of the C, which other tests hold to the same bits."""
    x = np.arange(-(2**19), 2**19)
    error = np.abs(fixed_point.tanh(x) / 2**15 - np.tanh(x / 2**16))
    assert error.max() <= 2 ** -stated("lstmc_fixed_vectors.h", "to within 2^-{}")


def _defined(header, macro):
    literal = re.search(rf"#define {macro} (0x\S+)f\n", runtime_file(header).decode())[1]
    return np.float32(float.fromhex(literal))


def test_the_scales_in_the_weights_are_those_of_the_headers():
    accurate, fast = (np.float32(SIGMOID_SCALES[kind]) for kind in ("accurate", "fast"))
    assert _defined("lstmc_sigmoid.h", "LSTMC_SIGMOID_SCALE") == accurate
    assert _defined("lstmc_sigmoid_fast.h", "LSTMC_TANH_SCALE") == 2 * fast
