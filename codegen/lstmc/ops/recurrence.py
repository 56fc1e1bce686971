"""One direction of a recurrent layer: its time loop, mask, layout, states and gates' products.

A kind of cell is a subclass in ops/cells/, and says only what differs.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from pydantic import Field, StrictBool

from lstmc.graph import Array, Fault, Shape, TensorType
from lstmc.ops.base import Attributes, Cost, Layer, Values, expect_shape
from lstmc.ops.precision import Precision, check_precision, multiply
from lstmc.ops.quantization import Scale

States: TypeAlias = tuple[Array, ...]
# Some ports, the shape that each must have, and the names of its dimensions.
ShapeRule: TypeAlias = tuple[Iterable[str], Shape, str]
# Zero turns a clip off.
Clip: TypeAlias = Annotated[float, Field(ge=0, strict=True)]


class StatePorts(NamedTuple):
    """A state's letter in the cell's equations, and the ports of its first and last values."""

    letter: str
    initial: str
    final: str


# Every kind of cell has this state first. It is the output, and meets the recurrent weights.
OUTPUT_STATE = StatePorts("h", "output_state_in", "output_state_out")


class RecurrentAttributes(Attributes):
    time_major: StrictBool = True
    masked_output: Literal["zero", "hold"] = "zero"
    # Of the input weights and of the recurrent weights.
    precision: Precision = "f32"
    recurrent_precision: Precision = "f32"


def clipped(values: Array, limit: float) -> Array:
    return np.clip(values, -limit, limit) if limit else values


@dataclass(frozen=True)
class Recurrence(ABC):
    """The ports of `layer` that start with `prefix`, fed from the port `source`.

    If it `saturates`, its step is the real arithmetic that its integer form stands for.
    """

    layer: Layer[Any]
    prefix: str = ""
    source: str = "input"
    saturates: bool = False

    name: ClassVar[str]
    attributes: ClassVar[type[RecurrentAttributes]]
    # Only for a kind that some format runs both ways in one operation.
    bidirectional_attributes: ClassVar[type[RecurrentAttributes] | None] = None
    states: ClassVar[tuple[StatePorts, ...]]
    # The ports of each gate's weights, with the gates in the order in which they are stacked.
    input_ports: ClassVar[dict[str, str]]
    recurrent_ports: ClassVar[dict[str, str]]
    bias_ports: ClassVar[dict[str, str]]
    # For a second input, which only a bidirectional layer may have.
    aux_ports: ClassVar[dict[str, str]] = {}
    # Every port of one direction's weights, those of the second input aside.
    weight_ports: ClassVar[tuple[str, ...]]
    # Whether, in 8-bit integers, the first state keeps more bits than the output shows.
    keeps_finer_state: ClassVar[bool] = False
    # The matrices that each precision attribute governs.
    matrices: ClassVar[dict[str, tuple[str, ...]]]

    @abstractmethod
    def check_ports(self) -> Iterator[Fault]:
        """The ports that are present must spell one variant of the cell."""

    @abstractmethod
    def step(self, weights: Values, fed: Mapping[str, Array], states: States) -> States:
        """The next states. `fed` has each gate's product with this step's input."""

    @abstractmethod
    def update_cost(self) -> Cost:
        """Of one step of one batch row, beyond the gates' products and biases."""

    @property
    @abstractmethod
    def has_usual_activations(self) -> bool:
        """Logistic gates and tanh, which alone have an integer form."""

    @abstractmethod
    def calibrated_scales(
        self,
        given: Scale,
        ranges: Mapping[StatePorts, tuple[float, float]],
        scale_for: Callable[[float, float], Scale],
    ) -> Attributes:
        """The attribute `integers`, for an input of this scale and states within these ranges."""

    @abstractmethod
    def state_scales(self) -> tuple[Scale, ...]:
        """Of a layer that has the attribute `integers`."""

    @property
    def gates(self) -> tuple[str, ...]:
        """Those that have weights."""
        return tuple(self.input_ports)

    def shares_accumulator(self, gate: str) -> bool:
        """Whether the step needs only the total of this gate's input and recurrent products."""
        return True

    @property
    def late_gates(self) -> tuple[str, ...]:
        """The last gates, if their recurrent product reads what the earlier ones make of h."""
        return ()

    @property
    def early_gates(self) -> tuple[str, ...]:
        return tuple(gate for gate in self.gates if gate not in self.late_gates)

    @property
    def adds_bias_to_products(self) -> bool:
        """Whether a constant share of the input products can move into the biases."""
        return True

    @property
    def product_bias_ports(self) -> dict[str, str]:
        """The biases that are added straight to the gates' input products."""
        return self.bias_ports

    @property
    def output_width(self) -> int:
        return self.cells

    def other_shapes(self) -> list[ShapeRule]:
        """For the weights that only this kind has."""
        return []

    def idle_weights(self, zero: Collection[StatePorts]) -> list[str]:
        """The ports that make no difference to a step that starts with these states at zero."""
        return list(self.recurrent_ports.values()) if OUTPUT_STATE in zero else []

    def has(self, port: str) -> bool:
        return self.layer.has(self.prefix + port)

    @property
    def is_backward(self) -> bool:
        return self.prefix == "bw_" or getattr(self.layer.attributes, "direction", "") == "backward"

    @property
    def time_axis(self) -> int:
        """Of an input that has one: a single step may come as [batch, width]."""
        return 0 if self.layer.attributes.time_major else 1

    @property
    def steps_and_batch(self) -> tuple[int, int]:
        shape = self.layer.shape(self.source)
        if len(shape) == 2:
            return 1, shape[0]
        return shape[self.time_axis], shape[1 - self.time_axis]

    @property
    def input_width(self) -> int:
        return self.layer.shape(self.source)[-1]

    @property
    def aux_width(self) -> int:
        has_weights = any(map(self.has, self.aux_ports.values()))
        return self.layer.shape("aux_input")[-1] if has_weights else 0

    @cached_property
    def cells(self) -> int:
        families = (self.bias_ports, self.input_ports, self.recurrent_ports)
        return self.commonest_size([port for ports in families for port in ports.values()], axis=0)

    def commonest_size(self, ports: Iterable[str], axis: int) -> int:
        """The size that most ports agree on, so that a fault is laid at the odd one out."""
        present = filter(self.layer.has_type, (self.prefix + port for port in ports))
        sizes = Counter(shape[axis] for shape in map(self.layer.shape, present) if shape)
        return max(sizes, key=sizes.__getitem__, default=0)

    def state_shape(self, state: StatePorts) -> Shape:
        _, batch = self.steps_and_batch
        return batch, self.output_width if state == OUTPUT_STATE else self.cells

    def output_types(self) -> dict[str, TensorType]:
        shapes = {"output": (*self.layer.shape(self.source)[:-1], self.output_width)}
        shapes |= {state.final: self.state_shape(state) for state in self.states}
        return {self.prefix + port: TensorType(shape) for port, shape in shapes.items()}

    def port_scales(self) -> dict[str, Scale]:
        """Of a layer that has the attribute `integers`."""
        integers = self.layer.attributes.integers
        scales = {"input": integers.input, "output": integers.output}
        for state, scale in zip(self.states, self.state_scales(), strict=True):
            scales[state.initial] = scales[state.final] = scale
        return scales

    def stacked(self, ports: Mapping[str, str]) -> Array:
        """The weights at these ports, gate after gate."""
        own = [self.prefix + ports[gate] for gate in self.gates if gate in ports]
        return np.concatenate([self.layer.constant(port) for port in own])

    def require(self, ports: Mapping[str, str], gates: Iterable[str], rule: str) -> Iterator[Fault]:
        for gate in gates:
            if not self.has(ports[gate]):
                cause = f"expected a tensor, found none: {rule}"
                yield Fault(cause, port=self.prefix + ports[gate])

    def check_shapes(self) -> Iterator[Fault]:
        cells, outputs = self.cells, self.output_width
        rules: list[ShapeRule] = [
            (self.input_ports.values(), (cells, self.input_width), "cells, input width"),
            (self.recurrent_ports.values(), (cells, outputs), self.recurrent_dimensions),
            (self.bias_ports.values(), (cells,), "cells"),
            *self.other_shapes(),
        ]
        for state in self.states:
            meaning = "batch, outputs" if state == OUTPUT_STATE else "batch, cells"
            rules.append(([state.initial], self.state_shape(state), meaning))
        if self.layer.has("aux_input"):
            width = self.layer.shape("aux_input")[-1]
            rules.append((self.aux_ports.values(), (cells, width), "cells, aux input width"))
        for ports, shape, meaning in rules:
            for port in ports:
                yield from expect_shape(self.layer, self.prefix + port, shape, meaning)
        for attribute, matrices in self.matrices.items():
            own = [self.prefix + port for port in matrices]
            yield from check_precision(self.layer, own, getattr(self.layer.attributes, attribute))

    @property
    def recurrent_dimensions(self) -> str:
        """As a message names them."""
        return "cells, cells"

    def by_step(self, sequence: Array) -> Array:
        """As [steps, batch, width], in the order of running."""
        if self.layer.type(self.source).rank == 3:
            sequence = sequence.swapaxes(0, self.time_axis)
        steps = sequence.reshape(*self.steps_and_batch, -1)
        return steps[::-1] if self.is_backward else steps

    def _as_sequence(self, steps: Array) -> Array:
        """The inverse of `by_step`."""
        if self.layer.type(self.source).rank == 2:
            return np.asarray(steps[0])
        return (steps[::-1] if self.is_backward else steps).swapaxes(0, self.time_axis)

    def stored(self, real: Array, tensor: str) -> Array:
        """Where the layer saturates: rounded to the scale that `integers` has under this name."""
        if not self.saturates:
            return real
        scale: Scale = getattr(self.layer.attributes.integers, tensor)
        return scale.real(scale.integers(real))

    def recurrent_product(self, weights: Values, gate: str, rows: Array) -> Array:
        precision = self.layer.attributes.recurrent_precision
        return multiply(rows, weights[self.recurrent_ports[gate]], precision, centred=False)

    def evaluate(self, values: Values, history: list[States] | None = None) -> dict[str, Array]:
        """The values at this direction's output ports. `history` gathers each step's states."""
        weights = {port.removeprefix(self.prefix): value for port, value in values.items()}
        x, fed = self.by_step(values[self.source]), {}
        for gate in self.gates:
            fed[gate] = multiply(
                x, weights[self.input_ports[gate]], self.layer.attributes.precision
            )
            if self.aux_width:
                fed[gate] += self.by_step(values["aux_input"]) @ weights[self.aux_ports[gate]].T

        def step(time: int, states: States) -> States:
            following = self.step(weights, {gate: fed[gate][time] for gate in fed}, states)
            if history is not None:
                history.append(following)
            return following

        return self.walk(values, step, zeros=[0.0] * len(self.states))

    def walk(
        self,
        values: Values,
        step: Callable[[int, States], States],
        zeros: list[Any],
        as_output: Callable[[Array], Array] = np.asarray,
    ) -> dict[str, Array]:
        """Take `step` at each time that the mask allows.

        `zeros` stand for zero in each state, and `as_output` makes an output of the first state.
        """
        states = tuple(
            values.get(self.prefix + state.initial, np.full(self.state_shape(state), zero))
            for state, zero in zip(self.states, zeros, strict=True)
        )
        masks = self.by_step(values["mask"]) if "mask" in values else None
        outputs = []
        for time in range(self.steps_and_batch[0]):
            old, states = states, step(time, states)
            output = states[0]
            if masks is not None:
                states = tuple(
                    np.where(masks[time], *each) for each in zip(states, old, strict=True)
                )
                holds = self.layer.attributes.masked_output == "hold"
                output = np.where(masks[time], output, old[0] if holds else zeros[0])
            outputs.append(output)
        results = {state.final: last for state, last in zip(self.states, states, strict=True)}
        results["output"] = self._as_sequence(as_output(np.stack(outputs)))
        return {self.prefix + port: value for port, value in results.items()}

    def _state_size(self) -> int:
        """Of one batch row."""
        return sum(self.state_shape(state)[1] for state in self.states)

    def cost(self) -> Cost:
        depth = self.input_width + self.aux_width + self.output_width
        # Each gate adds up its products and its bias.
        additions = 3 if self.aux_width else 2
        row = Cost(depth, additions) * (len(self.gates) * self.cells) + self.update_cost()
        if self.layer.has("mask"):
            row += Cost(other_flops=self._state_size())
            if self.layer.attributes.masked_output == "zero":
                row += Cost(other_flops=self.output_width)
        steps, batch = self.steps_and_batch
        return row * (steps * batch)

    def bytes_accessed(self) -> int:
        """A loop counts all its steps, and each reads the weights and passes the state on."""
        layer, (steps, batch) = self.layer, self.steps_and_batch
        ports = filter(self.has, (*self.weight_ports, *self.aux_ports.values()))
        weights = sum(layer.type(self.prefix + port).nbytes for port in ports)
        state = 4 * batch * self._state_size()
        sequences = [self.source, *filter(layer.has, ("mask", self.prefix + "output"))]
        if self.aux_width:
            sequences.append("aux_input")
        return steps * (weights + 2 * state) + sum(layer.type(port).nbytes for port in sequences)
