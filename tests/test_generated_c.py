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
