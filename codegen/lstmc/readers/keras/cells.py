"""Keras's recurrent cells: their weights and activations. Their gates come in the graph's order."""

from typing import Any

import numpy as np

from lstmc.building.stacked import StackedCell
from lstmc.graph import Array
from lstmc.ops.cells.gru import Gru
from lstmc.ops.cells.lstm import Lstm
from lstmc.ops.cells.rnn import Rnn
from lstmc.ops.recurrence import Recurrence
from lstmc.readers.keras.activations import elementwise
from lstmc.readers.keras.call import Call

# The layers that are a cell and its loop in one, and the cells that an RNN layer may hold.
LAYER_KINDS: dict[str, type[Recurrence]] = {
    "CuDNNGRU": Gru,
    "CuDNNLSTM": Lstm,
    "GRU": Gru,
    "LSTM": Lstm,
    "SimpleRNN": Rnn,
}
CELL_KINDS: dict[str, type[Recurrence]] = {"GRUCell": Gru, "LSTMCell": Lstm, "SimpleRNNCell": Rnn}
KINDS = LAYER_KINDS | CELL_KINDS


def stacked_cell(call: Call, width: int) -> StackedCell:
    """For inputs of this width."""
    kind, units = KINDS[call.layer.kind], call.option("units")
    gates = len(kind.input_ports)
    rows = gates * units
    matrices = (width, rows), (units, rows)
    if call.layer.kind.startswith("CuDNN"):
        kernel, recurrent, biases = call.weights(*matrices, (2 * rows,))
        bias, recurrent_bias = np.split(biases, 2)
        kernel, recurrent = _cudnn_rows(kernel, gates), _cudnn_rows(recurrent, gates)
        return StackedCell(kind, kernel, recurrent, bias, recurrent_bias=recurrent_bias)
    # Releases before 2.1.5 have no such option.
    if kind is Gru and call.option("reset_after", False):
        if not call.option("use_bias", True):
            kernel, recurrent = call.weights(*matrices)
            return StackedCell(kind, kernel.T, recurrent.T)
        kernel, recurrent, biases = call.weights(*matrices, (2, rows))
        return StackedCell(kind, kernel.T, recurrent.T, biases[0], recurrent_bias=biases[1])
    kernel, recurrent, bias = call.weights(*matrices, call.bias_shape(rows))
    return StackedCell(kind, kernel.T, recurrent.T, bias, reset="before")


def _cudnn_rows(kernel: Array, gates: int) -> Array:
    """cuDNN is handed each gate's columns as a flat list, and reads it as [units, width]."""
    return np.concatenate([part.reshape(-1, len(kernel)) for part in np.hsplit(kernel, gates)])


def cell_activations(call: Call) -> dict[str, Any]:
    """As attributes. The CuDNN layers have no options for them, and so get the defaults."""
    attributes = {"activation": elementwise(call, "activation", "tanh")}
    if KINDS[call.layer.kind] is not Rnn:
        attributes["gate_activation"] = elementwise(call, "recurrent_activation", "sigmoid")
    return attributes
