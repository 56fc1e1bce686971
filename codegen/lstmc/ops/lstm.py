"""The LSTM operations: one direction, and both."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from pydantic import StrictBool

from lstmc.graph import BOOL, Array, Fault, TensorType
from lstmc.ops.base import (
    FLOATS,
    OPTIONAL_FLOATS,
    OPTIONAL_WEIGHTS,
    Cost,
    Layer,
    Operation,
    Port,
    Values,
    expect_rank,
    expect_shape,
)
from lstmc.ops.lstm_cell import AUX_WEIGHTS, CELL_PORTS, STATES, Cell, CellAttributes, CellScales

_MASK = Port(dtypes=(BOOL,), required=False)
_CELL_OUTPUTS = ("output", *STATES.values())
_PREFIXES = ("fw_", "bw_")


def _check_mask(layer: Layer[Any]) -> Iterator[Fault]:
    yield from expect_shape(layer, "mask", layer.shape("input")[:-1], "the input's, less its width")


class LstmAttributes(CellAttributes):
    direction: Literal["forward", "backward"] = "forward"
    # With these, the layer is compiled as an `integer_lstm`.
    integers: CellScales | None = None


class Lstm(Operation[LstmAttributes]):
    """An LSTM over one step or a sequence; the ports that are present choose the variant."""

    name = "lstm"
    attributes = LstmAttributes
    inputs = {"input": FLOATS, **CELL_PORTS, "mask": _MASK}
    outputs = _CELL_OUTPUTS
    tolerates_unknown_weights = True

    def check(self, layer: Layer[LstmAttributes]) -> Iterator[Fault]:
        yield from Cell(layer).check_ports()
        if wrong_rank := list(expect_rank(layer, "input", 2, 3)):
            yield from wrong_rank
            return
        yield from Cell(layer).check_shapes()
        yield from _check_mask(layer)

    def infers_despite_faults(self, layer: Layer[LstmAttributes]) -> bool:
        return layer.type("input").rank in (2, 3) and Cell(layer).output_width > 0

    def infer(self, layer: Layer[LstmAttributes]) -> Mapping[str, TensorType]:
        return Cell(layer).output_types()

    def evaluate(self, layer: Layer[LstmAttributes], values: Values) -> Mapping[str, Array]:
        return Cell(layer).evaluate(values, backward=layer.attributes.direction == "backward")

    def input_weights(self, layer: Layer[LstmAttributes]) -> tuple[Array, Array]:
        return Cell(layer).input_weights()

    def cost(self, layer: Layer[LstmAttributes]) -> Cost:
        return Cell(layer).cost()

    def bytes_accessed(self, layer: Layer[LstmAttributes]) -> int:
        return Cell(layer).bytes_accessed()


class BidirectionalAttributes(CellAttributes):
    merge_outputs: StrictBool = False


BidirectionalLayer = Layer[BidirectionalAttributes]


def cross_linked(layer: BidirectionalLayer) -> bool:
    """Whether both cells read the aux input beside the input, through weights of its own."""
    return any(layer.has(prefix + port) for prefix in _PREFIXES for port in AUX_WEIGHTS.values())


def directions(layer: BidirectionalLayer) -> tuple[Cell[BidirectionalAttributes], ...]:
    """The forward and the backward cell. An aux input without weights feeds the backward one."""
    parallel = layer.has("aux_input") and not cross_linked(layer)
    return Cell(layer, "fw_"), Cell(layer, "bw_", "aux_input" if parallel else "input")


class BidirectionalLstm(Operation[BidirectionalAttributes]):
    """A forward and a backward LSTM over one sequence, with an optional auxiliary input."""

    name = "bidirectional_lstm"
    attributes = BidirectionalAttributes
    inputs = {
        "input": FLOATS,
        "aux_input": OPTIONAL_FLOATS,
        **{prefix + name: port for prefix in _PREFIXES for name, port in CELL_PORTS.items()},
        **{prefix + n: OPTIONAL_WEIGHTS for prefix in _PREFIXES for n in AUX_WEIGHTS.values()},
        "mask": _MASK,
    }
    outputs = ("output", *(prefix + port for prefix in _PREFIXES for port in _CELL_OUTPUTS))
    tolerates_unknown_weights = True

    def check(self, layer: BidirectionalLayer) -> Iterator[Fault]:
        for cell in directions(layer):
            yield from cell.check_ports()
            if cross_linked(layer):
                rule = "aux weights are all present, in both directions, or all absent"
                yield from cell.require(AUX_WEIGHTS, cell.gates, rule)
        if cross_linked(layer) and not layer.has("aux_input"):
            cause = "expected a tensor, found none: aux weights need an aux input"
            yield Fault(cause, "Connect it, or remove the aux weights.", "aux_input")
        yield from self._check_outputs(layer)
        if wrong_rank := [*expect_rank(layer, "input", 3), *expect_rank(layer, "aux_input", 3)]:
            yield from wrong_rank
            return
        if layer.has("aux_input"):
            expected = (*layer.shape("input")[:2], layer.shape("aux_input")[2])
            yield from expect_shape(layer, "aux_input", expected, "the input's steps and batch")
        for cell in directions(layer):
            yield from cell.check_shapes()
        yield from _check_mask(layer)

    @staticmethod
    def _check_outputs(layer: BidirectionalLayer) -> Iterator[Fault]:
        merged = layer.attributes.merge_outputs
        expected = "'output'" if merged else "'fw_output' and 'bw_output'"
        for port in ("fw_output", "bw_output") if merged else ("output",):
            if layer.has(port):
                cause = f"expected {expected}, as merge_outputs is {str(merged).lower()}"
                yield Fault(cause, "Rename the port, or change the attribute.", port)

    def infers_despite_faults(self, layer: BidirectionalLayer) -> bool:
        return all(layer.type(c.source).rank == 3 and c.output_width for c in directions(layer))

    def infer(self, layer: BidirectionalLayer) -> Mapping[str, TensorType]:
        forward, backward = directions(layer)
        merged = (*layer.shape("input")[:2], forward.output_width + backward.output_width)
        return {**forward.output_types(), **backward.output_types(), "output": TensorType(merged)}

    def evaluate(self, layer: BidirectionalLayer, values: Values) -> Mapping[str, Array]:
        forward, backward = directions(layer)
        found = forward.evaluate(values, backward=False) | backward.evaluate(values, backward=True)
        return {**found, "output": np.concatenate([found["fw_output"], found["bw_output"]], -1)}

    def input_weights(self, layer: BidirectionalLayer) -> tuple[Array, Array]:
        return Cell(layer, "fw_").input_weights()

    def cost(self, layer: BidirectionalLayer) -> Cost:
        forward, backward = directions(layer)
        return forward.cost() + backward.cost()

    def bytes_accessed(self, layer: BidirectionalLayer) -> int:
        merged = layer.type("output").nbytes if layer.has("output") else 0
        return merged + sum(cell.bytes_accessed() for cell in directions(layer))


OPERATIONS = (Lstm(), BidirectionalLstm())
