"""What a kind of cell gives the recurrent kernel: its matrices, and its update of the states."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lstmc.emit.encodings import encode
from lstmc.emit.encodings.base import EncodedMatrix, Matrix
from lstmc.emit.kernel import Settings
from lstmc.emit.loops import Address
from lstmc.graph import FLOAT32, Array
from lstmc.ops.recurrence import Recurrence


@dataclass(frozen=True)
class Row:
    """The memory of one batch row, as the update finds it."""

    # For each gate, its total; or else its input sums and its recurrent sums, kept apart.
    sums: Mapping[str, list[Address]]
    states: list[Address]
    # The places that the update writes its output to.
    results: list[Address]


class CellUpdate:
    """templates/cells/TEMPLATE.c.jinja prints it, given this object as `cell`, and a `row`."""

    template: ClassVar[str]
    # The gates' matrices, gate after gate; and the one that the cell's output goes through, if any.
    input: EncodedMatrix
    recurrent: EncodedMatrix
    projection: EncodedMatrix | None = None

    def __init__(self, recurrence: Recurrence, settings: Settings) -> None:
        self.recurrence, self.target = recurrence, settings.target
        # What the template reads, and whether each trait of a variant is present.
        self.weights: dict[str, Array] = {}
        self.headers: tuple[str, ...] = ()
        self.traits: dict[str, bool] = {}

    def scaled(self, ports: Mapping[str, str], gains: Mapping[str, float]) -> Array:
        """The vectors at these ports, gate after gate, each times its gate's gain."""
        own = [gains[gate] for gate in self.recurrence.gates if gate in ports]
        values = self.recurrence.stacked(ports) * np.repeat(own, self.recurrence.cells)
        return np.asarray(values, FLOAT32)

    def encode_float_gates(self, gains: Mapping[str, float]) -> None:
        """Set `input` and `recurrent`, so that each gate's sums come out times its gain."""
        recurrence, attributes = self.recurrence, self.recurrence.layer.attributes
        by_column = np.repeat([gains[gate] for gate in recurrence.gates], recurrence.cells)
        bias = None
        if recurrence.adds_bias_to_products:
            bias = self.scaled(recurrence.bias_ports, gains)
        weights, precision = recurrence.stacked(recurrence.input_ports), attributes.precision
        self.input = encode(Matrix(weights, precision, bias, gains=by_column), self.target)
        weights = recurrence.stacked(recurrence.recurrent_ports)
        matrix = Matrix(weights, attributes.recurrent_precision, gains=by_column, centred=False)
        self.recurrent = encode(matrix, self.target)
