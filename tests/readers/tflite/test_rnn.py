"""TFLite's fused plain RNNs against LiteRT."""

import numpy as np
import pytest

from tests.readers.tflite.flatbuffer import interpreted
from tests.readers.tflite.test_lstm import (
    ACTIVATIONS,
    BATCH,
    CELLS,
    STEPS,
    WIDTH,
    File,
    assert_matches_litert,
)
from tests.support import assert_close, random_inputs, refusal_of


def floats(file, *shape):
    return file.random.uniform(-0.4, 0.4, shape).astype(np.float32)


def cell(file, cells=CELLS):
    weights = floats(file, cells, WIDTH), floats(file, cells, cells), floats(file, cells)
    return [*weights, file.tensor((BATCH, cells), isVariable=True)]


@pytest.mark.parametrize("activation", [0, *ACTIVATIONS.values()])
@pytest.mark.parametrize("leading", [(BATCH,), (BATCH, STEPS), (STEPS, BATCH)])
def test_one_direction_keeps_its_state(tmp_path, leading, activation):
    file = File()
    operands = [file.input(*leading, WIDTH), *cell(file)]
    kind, table = "UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN"
    if len(leading) == 1:
        kind = table = "RNN"
    options = {"fusedActivationFunction": activation, "timeMajor": leading[0] == STEPS}
    file.operator(kind, operands, [file.tensor()], table, **options)
    assert "keep their state" in assert_matches_litert(file, tmp_path).notes[0]


@pytest.mark.parametrize("aux", ["none", "cross-linked", "parallel"])
@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("leading", [(BATCH, STEPS), (STEPS, BATCH)])
def test_both_directions(tmp_path, aux, merged, leading):
    file, sizes = File(), (CELLS, 5)
    x, other = file.input(*leading, WIDTH), None if aux == "none" else file.input(*leading, WIDTH)
    linked = [floats(file, cells, WIDTH) if aux == "cross-linked" else None for cells in sizes]
    file.operator(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        [x, *cell(file, sizes[0]), *cell(file, sizes[1]), other, *linked],
        [file.tensor() for _ in range(1 if merged else 2)],
        "BidirectionalSequenceRNN",
        fusedActivationFunction=ACTIVATIONS["tanh"],
        mergeOutputs=merged,
        timeMajor=leading[0] == STEPS,
    )
    if aux == "parallel" and leading[0] == BATCH:
        assert "LiteRT ignores it" in refusal_of(file.model, tmp_path)
        return
    model = file.model(tmp_path)
    stream = random_inputs(model, calls=(3,))
    # LiteRT labels a separate backward output batch first, even where it fills it time first.
    want = {
        name: array.reshape(3, *leading, -1)
        for name, array in interpreted(file.content(), stream).items()
    }
    assert_close(model.evaluate(stream), want, atol=2e-5, rtol=1e-4)


def with_8_bit_weights(kind, dtype):
    file, step = File(), 0.4 / 127

    def weights(*shape):
        return file.constant(
            np.rint(floats(file, *shape) / step).astype("int8").view(dtype), scale=step
        )

    def state():
        return file.tensor((BATCH, CELLS), isVariable=True)

    bias, y = floats(file, CELLS), [file.tensor()]
    if kind == "EMBEDDING_LOOKUP":
        file.operator(kind, [np.array([2, 0], np.int32), weights(3, WIDTH)], y)
        file.operator("ADD", [*y, file.input(BATCH, WIDTH)], [file.tensor()], "Add")
    elif kind == "CONV_2D":
        operands = [file.input(1, 2, 2, WIDTH), weights(CELLS, 1, 1, WIDTH), bias]
        file.operator(kind, operands, y, "Conv2D", strideW=1, strideH=1)
    elif kind == "FULLY_CONNECTED":
        operands = [file.input(BATCH, WIDTH), weights(CELLS, WIDTH), bias]
        file.operator(kind, operands, y, "FullyConnected")
    elif kind == "RNN":
        operands = [file.input(BATCH, WIDTH), weights(CELLS, WIDTH), weights(CELLS, CELLS), bias]
        file.operator(kind, [*operands, state()], y, kind, fusedActivationFunction=4)
    else:
        matrices = [weights(CELLS, width) for width in (WIDTH, CELLS) for _ in range(4)]
        operands = [file.input(BATCH, WIDTH), *matrices, *[None] * 3, *[bias] * 4, None, None]
        file.operator(kind, [*operands, state(), state()], y, kind, fusedActivationFunction=4)
    return file


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("kind", ["RNN", "LSTM", "FULLY_CONNECTED", "CONV_2D", "EMBEDDING_LOOKUP"])
def test_8_bit_weights_beside_floats(tmp_path, kind, dtype):
    """Early converters label the same signed bytes uint8."""
    file = with_8_bit_weights(kind, dtype)
    model = file.model(tmp_path)
    stream = random_inputs(model, calls=(3,))
    # The interpreter rounds the input and the state to 8 bits too.
    assert_close(model.evaluate(stream), interpreted(file.content(), stream), atol=0.03)


def test_weights_of_another_width_are_refused(tmp_path):
    file = File()
    file.operator("RNN", [file.input(BATCH, WIDTH + 1), *cell(file)], [file.tensor()], "RNN")
    assert "(RNN): expected shape [12, 10] for the weights" in refusal_of(file.model, tmp_path)
