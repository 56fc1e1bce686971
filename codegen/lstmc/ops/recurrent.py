"""The operations that a kind of cell has: one direction, that in integers, and perhaps both."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lstmc.graph import BOOL, Array, Fault, TensorType
from lstmc.ops.axes import FreeAxis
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
from lstmc.ops.fixed_point import FixedMatrix
from lstmc.ops.integer import SIGNED, check_bound, check_scale
from lstmc.ops.precision import check_precision
from lstmc.ops.quantization import Scale
from lstmc.ops.recurrence import Recurrence, States

Kind = type[Recurrence]

_MASK = Port(dtypes=(BOOL,), required=False)
_PREFIXES = ("fw_", "bw_")


def _cell_inputs(kind: Kind) -> dict[str, Port]:
    """All are optional, so that `check_ports` can report a missing one beside the other faults."""
    states = {state.initial: OPTIONAL_FLOATS for state in kind.states}
    return dict.fromkeys(kind.weight_ports, OPTIONAL_WEIGHTS) | states


def _cell_outputs(kind: Kind) -> tuple[str, ...]:
    return "output", *(state.final for state in kind.states)


def _check_mask(layer: Layer[Any]) -> Iterator[Fault]:
    yield from expect_shape(layer, "mask", layer.shape("input")[:-1], "the input's, less its width")


class Recurrent(Operation[Any]):
    tolerates_unknown_weights = True

    def __init__(self, kind: Kind) -> None:
        self.kind, self.name, self.__doc__ = kind, kind.name, kind.__doc__
        self.attributes, self.matrices = kind.attributes, kind.matrices
        self.inputs = {"input": FLOATS, **_cell_inputs(kind), "mask": _MASK}
        self.outputs = _cell_outputs(kind)

    def check(self, layer: Layer[Any]) -> Iterator[Fault]:
        yield from self.kind(layer).check_ports()
        if wrong_rank := list(expect_rank(layer, "input", 2, 3)):
            yield from wrong_rank
            return
        yield from self.kind(layer).check_shapes()
        yield from _check_mask(layer)

    def infers_despite_faults(self, layer: Layer[Any]) -> bool:
        return layer.type("input").rank in (2, 3) and self.kind(layer).output_width > 0

    def infer(self, layer: Layer[Any]) -> dict[str, TensorType]:
        return self.kind(layer).output_types()

    def evaluate(self, layer: Layer[Any], values: Values) -> Mapping[str, Array]:
        return layer.derived(self.kind).evaluate(values)

    def input_weights(self, layer: Layer[Any]) -> tuple[Array, Array]:
        cell = self.kind(layer)
        return cell.stacked(cell.input_ports), cell.stacked(cell.bias_ports)

    def free_axes(self, layer: Layer[Any]) -> list[FreeAxis]:
        cell = self.kind(layer)
        batch = 1 - cell.time_axis if layer.type("input").rank == 3 else 0
        axes = dict.fromkeys(("input", "mask", "output"), batch)
        axes |= {port: 0 for state in cell.states for port in (state.initial, state.final)}
        return [{port: axis for port, axis in axes.items() if layer.has(port)}]

    def cost(self, layer: Layer[Any]) -> Cost:
        return self.kind(layer).cost()

    def bytes_accessed(self, layer: Layer[Any]) -> int:
        return self.kind(layer).bytes_accessed()


class FixedCell(ABC):
    """A kind of cell in fixed point: one layer's constants, and its step."""

    # The gates' products, end to end, and what no input takes their sums beyond.
    input: FixedMatrix
    recurrent: FixedMatrix
    bound: float

    @abstractmethod
    def __init__(self, layer: Layer[Any]) -> None: ...

    @staticmethod
    def check(layer: Layer[Any]) -> Iterator[Fault]:
        """What else keeps a valid float layer of this kind from having an integer form."""
        yield from ()

    def output(self, state: Array) -> Array:
        """The first state, in the output's scale."""
        return state

    @abstractmethod
    def step(self, fed: Array, states: States) -> States:
        """The next states, given the product of `input` with this step's input."""


def check_power_of_two(state: str, scale: Scale) -> Iterator[Fault]:
    is_exact = abs(scale.scale * 2**scale.fraction_bits - 1) < 7e-4
    if scale.dtype != "int16" or not is_exact or scale.fraction_bits not in range(16):
        yield Fault(f"expected an int16 {state} with a scale from 2^-15 to 1, found {scale}")


class IntegerRecurrent(Recurrent):
    tolerates_unknown_weights = False

    def __init__(self, kind: Kind, fixed: type[FixedCell]) -> None:
        super().__init__(kind)
        self.fixed, self.name, self.matrices = fixed, f"integer_{kind.name}", {}
        self.__doc__ = (
            f"`{kind.name}` between the quantized tensors that `integers` describes, "
            "with 8-bit weights."
        )
        states = {state.initial: replace(SIGNED, required=False) for state in kind.states}
        self.inputs = {**self.inputs, "input": SIGNED, **states}

    def check(self, layer: Layer[Any]) -> Iterator[Fault]:
        yield from list(self._check_form(layer)) or check_bound(self.fixed(layer).bound)

    def _check_form(self, layer: Layer[Any]) -> Iterator[Fault]:
        yield from super().check(layer)
        for ports in self.kind.matrices.values():
            yield from check_precision(layer, ports, "int8")
        if not self.kind(layer).has_usual_activations:
            yield Fault("expected logistic gates and tanh, which alone have an integer form")
        if not (integers := layer.attributes.integers):
            yield Fault("the attribute 'integers' is missing")
            return
        for port, scale in self.kind(layer).port_scales().items():
            if port in layer.node.inputs:
                yield from check_scale(layer, port, scale)
        if not integers.input.dtype == integers.output.dtype != "uint8":
            yield Fault("expected int8 or int16, and the same for the input and the output")
        yield from self.fixed.check(layer)

    def infers_despite_faults(self, layer: Layer[Any]) -> bool:
        return False

    def infer(self, layer: Layer[Any]) -> dict[str, TensorType]:
        scales, real = self.kind(layer).port_scales(), super().infer(layer)
        return {port: replace(real[port], dtype=scales[port].element) for port in real}

    def evaluate(self, layer: Layer[Any], values: Values) -> Mapping[str, Array]:
        cell, fixed = layer.derived(self.kind), layer.derived(self.fixed)
        fed = fixed.input(cell.by_step(values["input"]))

        def step(time: int, states: States) -> States:
            return fixed.step(fed[time], tuple(state.astype(np.int64) for state in states))

        zeros = [scale.zero_point for scale in cell.state_scales()]
        results = cell.walk(values, step, zeros, fixed.output)
        scales = cell.port_scales()
        return {port: result.astype(scales[port].element) for port, result in results.items()}


class Bidirectional(Operation[Any]):
    tolerates_unknown_weights = True

    def __init__(self, kind: Kind) -> None:
        self.kind, self.name = kind, f"bidirectional_{kind.name}"
        self.__doc__ = (
            f"A forward and a backward {kind.name.upper()} over one sequence, "
            "with an optional auxiliary input."
        )
        assert kind.bidirectional_attributes
        self.attributes = kind.bidirectional_attributes
        self._aux_ports = [side + port for side in _PREFIXES for port in kind.aux_ports.values()]
        cells = {side + k: port for side in _PREFIXES for k, port in _cell_inputs(kind).items()}
        aux = dict.fromkeys(self._aux_ports, OPTIONAL_WEIGHTS)
        self.inputs = {"input": FLOATS, "aux_input": OPTIONAL_FLOATS, **cells, **aux, "mask": _MASK}
        self.outputs = ("output", *(side + k for side in _PREFIXES for k in _cell_outputs(kind)))

    def is_cross_linked(self, layer: Layer[Any]) -> bool:
        """Whether both cells read the aux input beside the input, through weights of its own."""
        return any(map(layer.has, self._aux_ports))

    def directions(self, layer: Layer[Any]) -> tuple[Recurrence, Recurrence]:
        """The forward and the backward cell. An aux input without weights feeds the latter."""
        parallel = layer.has("aux_input") and not self.is_cross_linked(layer)
        return self.kind(layer, "fw_"), self.kind(
            layer, "bw_", "aux_input" if parallel else "input"
        )

    def check(self, layer: Layer[Any]) -> Iterator[Fault]:
        for cell in self.directions(layer):
            yield from cell.check_ports()
            if self.is_cross_linked(layer):
                rule = "aux weights are all present, in both directions, or all absent"
                yield from cell.require(cell.aux_ports, cell.gates, rule)
        if self.is_cross_linked(layer) and not layer.has("aux_input"):
            cause = "expected a tensor, found none: aux weights need an aux input"
            yield Fault(cause, "Connect it, or remove the aux weights.", "aux_input")
        yield from self._check_outputs(layer)
        if wrong_rank := [*expect_rank(layer, "input", 3), *expect_rank(layer, "aux_input", 3)]:
            yield from wrong_rank
            return
        if layer.has("aux_input"):
            expected = (*layer.shape("input")[:2], layer.shape("aux_input")[2])
            yield from expect_shape(layer, "aux_input", expected, "the input's steps and batch")
        for cell in self.directions(layer):
            yield from cell.check_shapes()
        yield from _check_mask(layer)

    @staticmethod
    def _check_outputs(layer: Layer[Any]) -> Iterator[Fault]:
        if layer.attributes.merge_outputs:
            cause, wrong = "expected 'output', as merge_outputs is true", ["fw_output", "bw_output"]
        else:
            cause = "expected 'fw_output' and 'bw_output', as merge_outputs is false"
            wrong = ["output"]
        for port in filter(layer.has, wrong):
            yield Fault(cause, "Rename the port, or change the attribute.", port)

    def infers_despite_faults(self, layer: Layer[Any]) -> bool:
        cells = self.directions(layer)
        return all(layer.type(cell.source).rank == 3 and cell.output_width for cell in cells)

    def infer(self, layer: Layer[Any]) -> Mapping[str, TensorType]:
        forward, backward = self.directions(layer)
        merged = (*layer.shape("input")[:2], forward.output_width + backward.output_width)
        return {**forward.output_types(), **backward.output_types(), "output": TensorType(merged)}

    def evaluate(self, layer: Layer[Any], values: Values) -> Mapping[str, Array]:
        forward, backward = self.directions(layer)
        found = forward.evaluate(values) | backward.evaluate(values)
        return {**found, "output": np.concatenate([found["fw_output"], found["bw_output"]], -1)}

    def input_weights(self, layer: Layer[Any]) -> tuple[Array, Array]:
        forward, _ = self.directions(layer)
        return forward.stacked(forward.input_ports), forward.stacked(forward.bias_ports)

    def cost(self, layer: Layer[Any]) -> Cost:
        forward, backward = self.directions(layer)
        return forward.cost() + backward.cost()

    def bytes_accessed(self, layer: Layer[Any]) -> int:
        merged = layer.type("output").nbytes if layer.has("output") else 0
        return merged + sum(cell.bytes_accessed() for cell in self.directions(layer))
