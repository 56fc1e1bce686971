"""The C of a few models, stored so that a change to the compiler is reviewed as a change to C."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pytest

import lstmc
from tests.passes.sketch import Sketch

STORED = Path(__file__).parent / "stored"


def stream():
    net = Sketch()
    return net.model(net.dense(net.lstm(net.input("x", 1, 4, 2), 4))).stream(1)


def classifier():
    net = Sketch()
    features = net.conv(net.input("audio", 1, 8, 4), 8, 3, padding=((1, 1),), activation="relu")
    pooled = net.on("pool", features, kind="max", window=(2,), strides=(2,))
    memory = net.on("layer_norm", net.lstm(pooled, 8), epsilon=1e-5)
    mean = net.on("reduce", memory, kind="mean", axes=(1,))
    return net.model(net.on("softmax", net.dense(mean, 3)))


def sequence():
    net = Sketch()
    return net.model(net.dense(net.lstm(net.input("x", 1, 6, 8), 8), 4))


def calibration():
    return np.linspace(-1, 1, 4 * 6 * 8).reshape(4, 1, 6, 8)


MODELS = {
    "tiny": lambda: stream().compile(name="tiny"),
    "network": lambda: classifier().compile(name="network", target="cortex-a76"),
    "bytes": lambda: sequence().compile(name="bytes", target="cortex-a76", precision="int8"),
    "calibrated": lambda: sequence().compile(
        name="calibrated", target="cortex-m55", precision="int8", calibrate=calibration()
    ),
    "firmware": lambda: sequence().compile(name="firmware", target="cortex-m4"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_generated_c(tmp_path, stored_text, name):
    MODELS[name]().generate(tmp_path)
    for file in (f"{name}.h", f"{name}.c"):
        text = (tmp_path / file).read_text().replace(lstmc.__version__, "VERSION")
        stored_text(STORED / file, text)
    arrays = re.findall(r"= \{[^}]*\}", (tmp_path / f"{name}_weights.c").read_text())
    digest = hashlib.sha256("".join(sorted(arrays)).encode()).hexdigest()
    stored_text(STORED / f"{name}_weights.sha256", f"{digest}\n")


def longest_line(paths):
    return max(len(line) for path in paths for line in path.read_text().splitlines())


def test_stored_lines_are_short():
    assert longest_line(STORED.glob("*.[ch]")) <= 140


@pytest.mark.parametrize("precision", ["f32", "int16"])
def test_a_wide_model_has_short_lines_too(tmp_path, precision):
    """Many arguments, long names, and an input with a scale for each of its channels."""
    net = Sketch()
    sensors = [net.input(f"the_reading_of_sensor_number_{n}", 1, 2, 24) for n in range(12)]
    name = ";".join(["a/layer/that/was/fused/from/many"] * 20)
    units = 10.0 ** (np.arange(24) % 4)
    scaled = net.binary("divide", sensors[0], net.constant(units))
    model = net.model(*sensors[1:], net.lstm(scaled, 4, name=name))
    samples = units * np.sin(np.arange(192)).reshape(4, 1, 2, 24)
    data = dict.fromkeys(model.inputs, samples)
    calibrate = data if precision == "int16" else None
    code = model.compile(target="portable", precision=precision, calibrate=calibrate)
    code.build(tmp_path, self_test=True, cflags="-O0 -DLSTMC_DEBUG -Wall -Wpedantic -Werror")
    assert longest_line(tmp_path.glob("model*.[ch]")) <= 140
    assert ("_SCALES {" in (tmp_path / "model.h").read_text()) == (precision == "int16")
