"""What every operation defines: ports, attributes, validity, output types, meaning and cost."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from lstmc.graph import (
    FLOAT32,
    Array,
    DType,
    Fault,
    Graph,
    Node,
    Shape,
    TensorType,
    format_shape,
    tensor_names,
)
from lstmc.ops.axes import FreeAxis, Sweep


class Attributes(BaseModel):
    """An operation's attributes, with their types and defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


A = TypeVar("A", bound=Attributes)
T = TypeVar("T")

# Arrays by port; a port that takes several tensors holds a list. Under "bodies" is a
# golden model of each of the node's bodies, freshly reset.
Values: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Port:
    """An input port. `dtypes` of None takes any element type."""

    dtypes: tuple[DType, ...] | None = (FLOAT32,)
    required: bool = True
    constant: bool = False
    many: bool = False


FLOATS = Port()
ANY_TYPE = Port(dtypes=None)
OPTIONAL_FLOATS = Port(required=False)
WEIGHTS = Port(constant=True)
OPTIONAL_WEIGHTS = Port(required=False, constant=True)

TRANSPOSED = "It looks transposed: store its transpose."


@dataclass(frozen=True)
class Cost:
    """Arithmetic by XLA's rules: a multiply-add is two flops, a transcendental is none."""

    multiply_adds: int = 0
    other_flops: int = 0
    transcendentals: int = 0

    @property
    def flops(self) -> int:
        return 2 * self.multiply_adds + self.other_flops

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.multiply_adds + other.multiply_adds,
            self.other_flops + other.other_flops,
            self.transcendentals + other.transcendentals,
        )

    def __mul__(self, times: int) -> "Cost":
        return Cost(
            self.multiply_adds * times, self.other_flops * times, self.transcendentals * times
        )


@dataclass(frozen=True)
class Layer(Generic[A]):
    """A node with its parsed attributes, among the tensors of its graph."""

    node: Node
    attributes: A
    types: Mapping[str, TensorType]
    constants: Mapping[str, Array]
    # For each of the node's bodies, its layers with their operations.
    inner: Sequence[Sequence[tuple["Operation[Any]", "Layer[Any]"]]] = ()
    _derived: dict[object, Any] = field(default_factory=dict, init=False, compare=False)

    def derived(self, function: Callable[["Layer[A]"], T]) -> T:
        """A function of the layer, computed once for all the calls that evaluate it."""
        if function not in self._derived:
            self._derived[function] = function(self)
        result: T = self._derived[function]
        return result

    @property
    def body(self) -> Graph:
        assert self.node.body is not None
        return self.node.body

    def has(self, port: str) -> bool:
        return port in self.node.inputs or port in self.node.outputs

    def has_type(self, port: str) -> bool:
        """False also for a port whose tensor does not exist, which only `check` can meet."""
        return self.has(port) and self.tensor(port) in self.types

    def tensors(self, port: str) -> tuple[str, ...]:
        inputs = self.node.inputs
        return tensor_names(inputs[port] if port in inputs else self.node.outputs[port])

    def tensor(self, port: str) -> str:
        return self.tensors(port)[0]

    def type(self, port: str) -> TensorType:
        return self.types[self.tensor(port)]

    def all_types(self, port: str) -> list[TensorType]:
        return [self.types[name] for name in self.tensors(port)]

    def shape(self, port: str) -> Shape:
        return self.type(port).shape

    def by_tensor(self, by_port: Mapping[str, Any]) -> dict[str, Any]:
        """What an operation gives for its output ports, under the names of the node's tensors."""
        results: dict[str, Any] = {}
        for port, names in self.node.outputs.items():
            given = [by_port[port]] if isinstance(names, str) else by_port[port]
            results.update(zip(tensor_names(names), given, strict=True))
        return results

    def constant(self, port: str) -> Array:
        return self.constants[self.tensor(port)]


class Operation(ABC, Generic[A]):
    """The first line of a subclass's docstring describes the operation in the manual."""

    name: str
    attributes: type[A]
    inputs: Mapping[str, Port]
    # A node names the outputs that it wants, and at least one.
    outputs: tuple[str, ...] = ("output",)
    # Whether each output port is a list of tensors.
    many_outputs = False
    has_body = False
    # Whether `check` and `infer` can work around weights whose tensors do not exist.
    tolerates_unknown_weights = False
    # Whether every axis of the output continues that of the first operand, free or not.
    keeps_axes = False
    # The attributes that choose a precision, each with the ports of the matrices that it governs.
    matrices: Mapping[str, tuple[str, ...]] = {}

    def check(self, layer: Layer[A]) -> Iterator[Fault]:
        """Every fault beyond those that the ports' and attributes' declarations catch."""
        yield from ()

    def infers_despite_faults(self, layer: Layer[A]) -> bool:
        """Whether `infer` serves this faulty layer too, so that later layers can be checked."""
        return False

    @abstractmethod
    def infer(self, layer: Layer[A]) -> Mapping[str, TensorType | Sequence[TensorType]]:
        """The type at each output port of a valid layer."""

    @abstractmethod
    def evaluate(self, layer: Layer[A], values: Values) -> Mapping[str, Array | Sequence[Array]]:
        """The meaning in NumPy. Floating values arrive, and leave, as float64."""

    @abstractmethod
    def cost(self, layer: Layer[A]) -> Cost:
        """The arithmetic of one call."""

    def free_axes(self, layer: Layer[A]) -> list[FreeAxis]:
        """Those along which it streams, and lets a slice pass. Naming none is always safe."""
        return []

    def resized(self, layer: Layer[A], sizes: Mapping[int, int]) -> dict[str, Any]:
        """The attributes that change when free axes of the output take these sizes."""
        return {}

    def sweep(self, layer: Layer[A], axis: int) -> Sweep | None:
        """The window that it slides along an axis of the port "input", if it does so."""
        return None

    def with_sweep(self, layer: Layer[A], axis: int, sweep: Sweep) -> dict[str, Any]:
        """The attributes that change when that window slides over another size and padding."""
        return {}

    def padding_value(self, layer: Layer[A]) -> float | None:
        """The element that has the effect of that window's padding, if there is one."""
        return None

    def input_weights(self, layer: Layer[A]) -> tuple[Array, Array] | None:
        """The weights that multiply the port "input", as [sums, ..., channels], and their bias."""
        return None

    def bytes_accessed(self, layer: Layer[A]) -> int:
        """The operands' sizes plus the outputs', with no model of a cache."""
        return sum(layer.types[name].nbytes for name in (*layer.node.reads, *layer.node.writes))


def right_aligned(layer: Layer[Any]) -> list[FreeAxis]:
    """Every axis of the output, for inputs that broadcast against each other."""
    ranks = {port: layer.type(port).rank for port in (*layer.node.inputs, "output")}
    return [
        {port: rank - behind for port, rank in ranks.items() if rank >= behind}
        for behind in range(ranks["output"], 0, -1)
    ]


def weights_and_bias(layer: Layer[Any]) -> tuple[Array, Array]:
    """Of a layer with those two ports, of which the bias may be missing."""
    weights = layer.constant("weights")
    return weights, layer.constant("bias") if layer.has("bias") else np.zeros(len(weights))


def expect_shape(layer: Layer[Any], port: str, expected: Shape, meaning: str) -> Iterator[Fault]:
    """A fault if the port is there with another shape; `meaning` names the dimensions."""
    if not layer.has_type(port) or (found := layer.shape(port)) == expected:
        return
    cause = f"expected shape {format_shape(expected)} ({meaning}), found {format_shape(found)}"
    yield Fault(cause, TRANSPOSED if found[::-1] == expected else "", port)


def expect_rank(layer: Layer[Any], port: str, *ranks: int) -> Iterator[Fault]:
    if layer.has(port) and layer.type(port).rank not in ranks:
        expected = " or ".join(map(str, ranks))
        found = format_shape(layer.shape(port))
        yield Fault(f"expected rank {expected}, found shape {found}", port=port)


def expect_axis(layer: Layer[Any], port: str, axis: int) -> Iterator[Fault]:
    """Axes may count from the end, as in NumPy."""
    rank = layer.type(port).rank
    if not -rank <= axis < rank:
        found = format_shape(layer.shape(port))
        yield Fault(f"axis {axis} does not exist in shape {found}", port=port)
