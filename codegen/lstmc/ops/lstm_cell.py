"""One direction of an LSTM: the ports of its weights, their rules, and the cell's equations."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Generic, Literal, TypeVar

import numpy as np
from pydantic import Field, PositiveFloat, StrictBool

from lstmc.graph import Array, Fault, Shape, TensorType
from lstmc.ops.activations import SIGMOID, TANH, Activation
from lstmc.ops.base import (
    OPTIONAL_FLOATS,
    OPTIONAL_WEIGHTS,
    Attributes,
    Cost,
    Layer,
    Port,
    Values,
    expect_shape,
)
from lstmc.ops.precision import Precision, check_precision, multiply
from lstmc.ops.quantization import Scale

GATES = ("input", "forget", "cell", "output")
INPUT_WEIGHTS = {gate: f"input_to_{gate}_weights" for gate in GATES}
AUX_WEIGHTS = {gate: f"aux_input_to_{gate}_weights" for gate in GATES}
RECURRENT_WEIGHTS = {gate: f"recurrent_to_{gate}_weights" for gate in GATES}
PEEPHOLES = {gate: f"cell_to_{gate}_weights" for gate in GATES if gate != "cell"}
NORM_WEIGHTS = {gate: f"{gate}_layer_norm_weights" for gate in GATES}
BIASES = {gate: "cell_bias" if gate == "cell" else f"{gate}_gate_bias" for gate in GATES}
STATES = {"output_state_in": "output_state_out", "cell_state_in": "cell_state_out"}
NORM_EPSILON = 1e-8
# The matrices that each precision attribute governs.
PRECISION_PORTS = {
    "precision": tuple(INPUT_WEIGHTS.values()),
    "recurrent_precision": tuple(RECURRENT_WEIGHTS.values()),
    "projection_precision": ("projection_weights",),
}

# All are declared optional so that `Cell.check` can report a missing one beside the other faults.
CELL_PORTS: dict[str, Port] = {
    **{
        port: OPTIONAL_WEIGHTS
        for family in (INPUT_WEIGHTS, RECURRENT_WEIGHTS, PEEPHOLES, NORM_WEIGHTS, BIASES)
        for port in family.values()
    },
    "projection_weights": OPTIONAL_WEIGHTS,
    "projection_bias": OPTIONAL_WEIGHTS,
    **dict.fromkeys(STATES, OPTIONAL_FLOATS),
}

# Zero turns a clip off.
_Clip = Annotated[float, Field(ge=0, strict=True)]


class CellScales(Attributes):
    """The integers that stand for an LSTM's tensors. `hidden` is what a projection reads."""

    input: Scale
    output: Scale
    cell: Scale
    hidden: Scale
    # Where each gate's sum saturates, after every addition to it.
    sum_limits: tuple[PositiveFloat, PositiveFloat, PositiveFloat, PositiveFloat] | None = None


class CellAttributes(Attributes):
    activation: Activation = TANH
    gate_activation: Activation = SIGMOID
    output_activation: Activation | None = None
    cell_clip: _Clip = 0
    proj_clip: _Clip = 0
    gate_clip: _Clip = 0
    # Which gate of a coupled pair is one minus the other. The forget ports always give the other.
    derived_gate: Literal["input", "forget"] = "input"
    time_major: StrictBool = True
    masked_output: Literal["zero", "hold"] = "zero"
    # Of the input weights, the recurrent weights and the projection.
    precision: Precision = "f32"
    recurrent_precision: Precision = "f32"
    projection_precision: Precision = "f32"

    @property
    def new_cell_activation(self) -> Activation:
        return self.output_activation or self.activation


C = TypeVar("C", bound=CellAttributes)


def has_usual_activations(attributes: CellAttributes) -> bool:
    chosen = (attributes.gate_activation, attributes.activation, attributes.new_cell_activation)
    return chosen == (SIGMOID, TANH, TANH)


def _clip(values: Array, limit: float) -> Array:
    return np.clip(values, -limit, limit) if limit else values


@dataclass(frozen=True)
class Cell(Generic[C]):
    """The ports of `layer` that start with `prefix`, fed from the port `source`."""

    layer: Layer[C]
    prefix: str = ""
    source: str = "input"

    def has(self, port: str) -> bool:
        return self.layer.has(self.prefix + port)

    @property
    def coupled(self) -> bool:
        return not (self.has(INPUT_WEIGHTS["input"]) or self.has(RECURRENT_WEIGHTS["input"]))

    @property
    def gates(self) -> tuple[str, ...]:
        """The gates that have weights."""
        return GATES[1:] if self.coupled else GATES

    @property
    def peepholes(self) -> tuple[str, ...]:
        """The gates that look at the cell."""
        return tuple(g for g in self.gates if g in PEEPHOLES and self.has(PEEPHOLES[g]))

    @property
    def normalized(self) -> bool:
        return self.has(NORM_WEIGHTS["output"])

    @property
    def projected(self) -> bool:
        return self.has("projection_weights")

    @property
    def steps_and_batch(self) -> tuple[int, int]:
        *leading, _ = self.layer.shape(self.source)
        if len(leading) == 1:
            return 1, leading[0]
        first, second = leading
        return (first, second) if self.layer.attributes.time_major else (second, first)

    @property
    def input_width(self) -> int:
        return self.layer.shape(self.source)[-1]

    @cached_property
    def cells(self) -> int:
        """The size that most ports agree on, so that a fault is laid at the odd one out."""
        families = (BIASES, INPUT_WEIGHTS, RECURRENT_WEIGHTS)
        return self._commonest([port for family in families for port in family.values()], axis=0)

    @property
    def output_width(self) -> int:
        if not self.projected:
            return self.cells
        return self._commonest(list(RECURRENT_WEIGHTS.values()), axis=-1)

    def _commonest(self, ports: list[str], axis: int) -> int:
        own = (self.prefix + port for port in ports)
        shapes = (self.layer.shape(port) for port in own if self.layer.has_type(port))
        sizes = Counter(shape[axis] for shape in shapes if shape)
        return max(sizes, key=sizes.__getitem__, default=0)

    def output_types(self) -> dict[str, TensorType]:
        _, batch = self.steps_and_batch
        shapes = {
            "output": (*self.layer.shape(self.source)[:-1], self.output_width),
            "output_state_out": (batch, self.output_width),
            "cell_state_out": (batch, self.cells),
        }
        return {self.prefix + port: TensorType(shape) for port, shape in shapes.items()}

    def check_ports(self) -> Iterator[Fault]:
        """The ports that are present must spell one variant."""
        for family in (INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES):
            yield from self.require(family, GATES[1:], "every LSTM needs it")
            if not self.coupled:
                yield from self.require(
                    family,
                    ("input",),
                    "the input gate needs both matrices and a bias, or none when coupled (CIFG)",
                )
        for family in (BIASES, NORM_WEIGHTS, AUX_WEIGHTS):
            if self.coupled and self.has(family["input"]):
                yield Fault(
                    "expected nothing, as the input gate has no matrices and so is coupled (CIFG)",
                    "Remove it, or give the input gate its weights.",
                    self.prefix + family["input"],
                )
        if any(map(self.has, PEEPHOLES.values())):
            gates = tuple(gate for gate in self.gates if gate in PEEPHOLES)
            yield from self.require(PEEPHOLES, gates, "peepholes are all present or all absent")
        if any(self.has(NORM_WEIGHTS[gate]) for gate in self.gates):
            rule = "layer norm weights are all present or all absent"
            yield from self.require(NORM_WEIGHTS, self.gates, rule)
        if self.has("projection_bias") and not self.projected:
            yield Fault(
                f"expected {self.prefix}projection_weights beside it, found none",
                "Add the weights, or remove the bias.",
                self.prefix + "projection_bias",
            )

    def require(self, family: dict[str, str], gates: tuple[str, ...], rule: str) -> Iterator[Fault]:
        for gate in gates:
            if not self.has(family[gate]):
                cause = f"expected a tensor, found none: {rule}"
                yield Fault(cause, port=self.prefix + family[gate])

    def check_shapes(self) -> Iterator[Fault]:
        cells, outputs, (_, batch) = self.cells, self.output_width, self.steps_and_batch
        recurrent = "cells, outputs" if self.projected else "cells, cells: there is no projection"
        rules: list[tuple[Any, Shape, str]] = [
            (INPUT_WEIGHTS.values(), (cells, self.input_width), "cells, input width"),
            (RECURRENT_WEIGHTS.values(), (cells, outputs), recurrent),
            ([*BIASES.values(), *PEEPHOLES.values(), *NORM_WEIGHTS.values()], (cells,), "cells"),
            (["projection_weights"], (outputs, cells), "outputs, cells"),
            (["projection_bias"], (outputs,), "outputs"),
            (["output_state_in"], (batch, outputs), "batch, outputs"),
            (["cell_state_in"], (batch, cells), "batch, cells"),
        ]
        if self.layer.has("aux_input"):
            width = self.layer.shape("aux_input")[-1]
            rules.append((AUX_WEIGHTS.values(), (cells, width), "cells, aux input width"))
        for ports, shape, meaning in rules:
            for port in ports:
                yield from expect_shape(self.layer, self.prefix + port, shape, meaning)
        for attribute, matrices in PRECISION_PORTS.items():
            own = (self.prefix + port for port in matrices)
            yield from check_precision(self.layer, own, getattr(self.layer.attributes, attribute))

    @property
    def _is_swapped(self) -> bool:
        return self.layer.type(self.source).rank == 3 and not self.layer.attributes.time_major

    def by_step(self, array: Array) -> Array:
        """A sequence as [steps, batch, width]."""
        return (array.swapaxes(0, 1) if self._is_swapped else array).reshape(
            *self.steps_and_batch, -1
        )

    def evaluate(
        self, values: Values, *, backward: bool, watch: Callable[[Array, Array], None] | None = None
    ) -> dict[str, Array]:
        """The values at this direction's output ports. `watch` is shown each new h and c."""
        own = {port.removeprefix(self.prefix): value for port, value in values.items()}
        (_, batch), precision = self.steps_and_batch, self.layer.attributes.precision
        x = self.by_step(values[self.source])
        fed = {gate: multiply(x, own[INPUT_WEIGHTS[gate]], precision) for gate in self.gates}
        for gate in self.gates:
            if AUX_WEIGHTS[gate] in own:
                fed[gate] += self.by_step(values["aux_input"]) @ own[AUX_WEIGHTS[gate]].T

        def step(t: int, h: Array, c: Array) -> tuple[Array, Array]:
            state = self._step(own, {gate: sums[t] for gate, sums in fed.items()}, h, c)
            if watch:
                watch(*state)
            return state

        h = own.get("output_state_in", np.zeros((batch, self.output_width)))
        c = own.get("cell_state_in", np.zeros((batch, self.cells)))
        return {self.prefix + p: v for p, v in self.walk(values, step, h, c, backward).items()}

    def walk(
        self,
        values: Values,
        step: Callable[[int, Array, Array], tuple[Array, Array]],
        h: Array,
        c: Array,
        backward: bool,
        zero: int = 0,
    ) -> dict[str, Array]:
        """Take `step` at each time that the mask allows."""
        (steps, _), leading = self.steps_and_batch, values[self.source].shape[:-1]
        mask = self.by_step(values.get("mask", np.ones(leading, bool)))
        output, holds = np.empty((steps, *h.shape)), self.layer.attributes.masked_output == "hold"
        for t in reversed(range(steps)) if backward else range(steps):
            new_h, new_c = step(t, h, c)
            h, c = np.where(mask[t], new_h, h), np.where(mask[t], new_c, c)
            output[t] = h if holds else np.where(mask[t], h, zero)
        output = (output.swapaxes(0, 1) if self._is_swapped else output).reshape(*leading, -1)
        return {"output": output, "output_state_out": h, "cell_state_out": c}

    def _step(self, own: Values, fed: Values, h: Array, c: Array) -> tuple[Array, Array]:
        attributes = self.layer.attributes

        def gate_sum(gate: str, cell: Array) -> Array:
            weights = own[RECURRENT_WEIGHTS[gate]]
            z = fed[gate] + multiply(h, weights, attributes.recurrent_precision, centred=False)
            if gate in PEEPHOLES and PEEPHOLES[gate] in own:
                z = z + own[PEEPHOLES[gate]] * cell
            if NORM_WEIGHTS[gate] in own:
                spread = np.sqrt(z.var(axis=1, keepdims=True) + NORM_EPSILON)
                z = own[NORM_WEIGHTS[gate]] * (z - z.mean(axis=1, keepdims=True)) / spread
            return _clip(z + own[BIASES[gate]], attributes.gate_clip)

        f = attributes.gate_activation(gate_sum("forget", c))
        if "input" in fed:
            i = attributes.gate_activation(gate_sum("input", c))
        else:
            i, f = (1 - f, f) if attributes.derived_gate == "input" else (f, 1 - f)
        c = _clip(f * c + i * attributes.activation(gate_sum("cell", c)), attributes.cell_clip)
        h = attributes.gate_activation(gate_sum("output", c)) * attributes.new_cell_activation(c)
        if "projection_weights" in own:
            h = multiply(
                h, own["projection_weights"], attributes.projection_precision, centred=False
            )
            h = _clip(h + own.get("projection_bias", 0), attributes.proj_clip)
        return h, c

    def input_weights(self) -> tuple[Array, Array]:
        """The input's weights and the biases, gate after gate."""
        weights, biases = (
            np.concatenate([self.layer.constant(self.prefix + family[g]) for g in self.gates])
            for family in (INPUT_WEIGHTS, BIASES)
        )
        return weights, biases

    def cost(self) -> Cost:
        attributes, gates = self.layer.attributes, len(self.gates)
        aux = self.layer.shape("aux_input")[-1] if self.has(AUX_WEIGHTS["output"]) else 0
        # Each gate adds its products and its bias; c' and m take four more.
        flops = gates * (2 + bool(aux) + bool(attributes.gate_clip)) + 4
        flops += self.coupled + 2 * len(self.peepholes) + bool(attributes.cell_clip)
        per_cell = Cost(gates * (self.input_width + aux + self.output_width), flops)
        per_cell += attributes.gate_activation.cost * (gates - 1)
        per_cell += attributes.activation.cost + attributes.new_cell_activation.cost
        row = per_cell * self.cells
        if self.normalized:
            # Two sums of C - 1 additions, four elementwise steps, two means, epsilon, one rsqrt.
            row += Cost(other_flops=6 * self.cells + 1, transcendentals=1) * gates
        if self.projected:
            extras = self.has("projection_bias") + bool(attributes.proj_clip)
            row += Cost(self.cells, extras) * self.output_width
        if self.layer.has("mask"):
            selects = self.cells + self.output_width * (1 + (attributes.masked_output == "zero"))
            row += Cost(other_flops=selects)
        steps, batch = self.steps_and_batch
        return row * (steps * batch)

    def bytes_accessed(self) -> int:
        """A loop counts all its steps, and each reads the weights and passes the state on."""
        layer, (steps, batch) = self.layer, self.steps_and_batch
        ports = [p for p in (*CELL_PORTS, *AUX_WEIGHTS.values()) if self.has(p) and p not in STATES]
        weights = sum(layer.type(self.prefix + port).nbytes for port in ports)
        state = 4 * batch * (self.cells + self.output_width)
        sequences = [self.source, *(["aux_input"] if self.has(AUX_WEIGHTS["output"]) else [])]
        sequences += [p for p in ("mask", self.prefix + "output") if layer.has(p)]
        return steps * (weights + 2 * state) + sum(layer.type(p).nbytes for p in sequences)
