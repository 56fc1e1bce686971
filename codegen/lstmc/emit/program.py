"""The whole C program as data: its interface, context, weights and functions, all named."""

import hashlib
from dataclasses import dataclass, replace

from lstmc.emit import c_text
from lstmc.emit.arena import Arena, Frame, aligned_size
from lstmc.emit.kernel import Settings
from lstmc.emit.loops import Address
from lstmc.emit.scan import PLANNERS, ScanPlan
from lstmc.emit.schedule import Schedule, Step
from lstmc.graph import FLOAT32, Array, DType, Graph, Node, TensorType, UniqueNames
from lstmc.ops.quantization import ChannelScales, Scale

_ACTIVATION_HEADERS = {"accurate": "lstmc_sigmoid.h", "fast": "lstmc_sigmoid_fast.h"}


@dataclass(frozen=True)
class ScaleConstant:
    suffix: str
    value: str
    comment: str = ""


@dataclass(frozen=True)
class Argument:
    """A tensor of the interface. `macro` starts its constants in the header."""

    tensor: str
    type: TensorType
    variable: str
    macro: str
    scale: Scale | ChannelScales | None = None

    @property
    def scale_constants(self) -> list[ScaleConstant]:
        """What the header says that the integers stand for."""
        if self.scale is None:
            return []
        if isinstance(self.scale, Scale):
            scales, zero_points, axis = [self.scale.scale], [float(self.scale.zero_point)], None
        else:
            scales, zero_points = list(self.scale.scales), list(self.scale.zero_points)
            axis = self.scale.axis
        if axis is None:
            formula = f"real = SCALE * ({self.scale.dtype} - ZERO_POINT)"
            return [
                ScaleConstant("SCALE", c_text.float_literal(scales[0]), formula),
                ScaleConstant("ZERO_POINT", f"({round(zero_points[0])})"),
            ]
        formula = f"real = SCALES[i] * ({self.scale.dtype} - ZERO_POINTS[i]), i along DIM{axis}"
        return [
            ScaleConstant("SCALES", _initializer(scales), formula),
            ScaleConstant("ZERO_POINTS", _initializer(zero_points)),
        ]

    @property
    def is_converted(self) -> bool:
        """Whether NAME_run takes floats here, and NAME_run_quantized integers."""
        return self.scale is not None and self.type.dtype == FLOAT32


@dataclass(frozen=True)
class Member:
    """An array in the context. State has a `tensor`, and may have a weight to start from."""

    name: str
    dtype: DType
    size: int
    tensor: Argument | None = None
    initial: str | None = None

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True)
class Pointer:
    """A function's parameter with what the call passes, or its name for an array of weights."""

    name: str
    dtype: DType
    writable: bool
    value: str


@dataclass(frozen=True)
class Function:
    symbol: str
    step: Step
    parameters: list[Pointer]
    weights: list[Pointer]
    # The layers of a scan's body.
    calls: list["Function"]
    # The address and the bytes of each tensor of the graph that the call writes.
    results: list[tuple[str, int]]


class Program:
    """Everything that the templates print, and that reports measure.

    `in_place` has the pairs of an input and an output that the caller may pass as one array.
    """

    def __init__(
        self, graph: Graph, settings: Settings, in_place: tuple[tuple[str, str], ...] = ()
    ) -> None:
        self.in_place = in_place
        graph = _converting_last(graph, {result for _, result in in_place} & settings.scales.keys())
        self.graph, self.settings, self.name = graph, settings, settings.name
        self.weights: dict[str, Array] = {}
        self._by_content: dict[tuple[DType, bytes], str] = {}
        own = (
            f"{self.name}_{word}"
            for word in ("context", "reset", "run", "run_quantized", "self_test")
        )
        self._identifiers = UniqueNames(["context", *own])
        self._macros = UniqueNames()
        self._schedule = Schedule(graph, settings, PLANNERS, in_place)
        self.arena = Arena(self._schedule)
        self.inputs = [self._argument(name, kind) for name, kind in graph.arguments.items()]
        self.outputs = [self._argument(name, kind) for name, kind in graph.results.items()]
        self.scratch = {
            dtype: Member(self._identifiers.claim(_scratch_name(dtype)), dtype, size)
            for dtype, size in self.arena.sizes.items()
        }
        self.state = {name: self._state_member(name) for name in graph.state}
        # Every function, each after those that it calls; and those that NAME_run calls.
        self.functions: list[Function] = []
        self.calls = self._calls(self._model_frame())

    @property
    def sigmoid_header(self) -> str:
        return _ACTIVATION_HEADERS[self.settings.activations]

    @property
    def headers(self) -> list[str]:
        """The runtime headers that the layers use, beside the vector layer."""
        headers = {"lstmc_activations.h", "lstmc_burst.h", "lstmc_math.h", self.sigmoid_header}
        for function in self.functions:
            headers.update(function.step.kernel.headers)
        return sorted(headers)

    @property
    def shared_arguments(self) -> list[tuple[Argument, Argument]]:
        """The arguments of each pair in `in_place`."""
        inputs = {argument.tensor: argument for argument in self.inputs}
        outputs = {argument.tensor: argument for argument in self.outputs}
        return [(inputs[source], outputs[result]) for source, result in self.in_place]

    @property
    def takes_integers_too(self) -> bool:
        return any(argument.is_converted for argument in (*self.inputs, *self.outputs))

    def conversion(self, function: Function) -> Argument | None:
        """The input or output that this call converts, and that NAME_run_quantized only copies."""
        node = function.step.node
        tensors = (*node.reads, *node.writes) if node else ()
        return next(
            (a for a in (*self.inputs, *self.outputs) if a.is_converted and a.tensor in tensors),
            None,
        )

    @property
    def unused(self) -> list[str]:
        """The parameters of NAME_run that no layer needs."""
        passed = [p.value for function in self.calls for p in function.parameters]
        used = {value.split()[0].split("->")[0] for value in passed}
        return [
            name for name in ("context", *(a.variable for a in self.inputs)) if name not in used
        ]

    def _argument(self, tensor: str, kind: TensorType) -> Argument:
        variable = self._identifiers.claim(c_text.variable(tensor))
        macro = self._macros.claim(c_text.words(tensor) or "tensor")
        scale = self.settings.scales.get(tensor) or self.settings.channel_scales.get(tensor)
        return Argument(tensor, kind, variable, f"{self.name}_{macro}".upper(), scale)

    def _state_member(self, tensor: str) -> Member:
        kind, initial = self.graph.inputs[tensor], self.graph.state[tensor].initial
        argument = self._argument(tensor, kind)
        start = None if initial is None else self._weight(initial, self.graph.constants[initial])
        return Member(argument.variable, kind.dtype, aligned_size(kind), argument, start)

    def _symbol(self, label: str) -> str:
        return self._identifiers.claim(f"{self.name}_{c_text.words(label) or 'layer'}")

    def _weight(self, label: str, array: Array) -> str:
        """The symbol of a constant array. Equal arrays are stored once."""
        key = array.dtype, hashlib.sha256(array.tobytes()).digest()
        if key not in self._by_content:
            self._by_content[key] = self._symbol(f"w_{label}")
            self.weights[self._by_content[key]] = array
        return self._by_content[key]

    def _model_frame(self) -> Frame:
        inputs = {a.tensor: Address(a.variable) for a in self.inputs}
        inputs |= {name: Address(f"context->{member.name}") for name, member in self.state.items()}
        outputs = {a.tensor: Address(a.variable) for a in self.outputs}
        scratch = {dtype: Address(f"context->{m.name}") for dtype, m in self.scratch.items()}
        return Frame(self._schedule, self.arena, scratch, inputs, outputs)

    def _address(self, frame: Frame, tensor: str) -> Address:
        base, offset = frame.schedule.locate(tensor)
        if (array := frame.schedule.graph.constants.get(base)) is not None:
            return Address(self._weight(base, array)) + offset
        return frame.address(base) + offset

    def _calls(self, frame: Frame) -> list[Function]:
        return [self._function(frame, i, step) for i, step in enumerate(frame.schedule.steps)]

    def _function(self, frame: Frame, index: int, step: Step) -> Function:
        kernel, symbol, parameters = step.kernel, self._symbol(step.label), []
        for writable, pointers in ((False, kernel.reads), (True, kernel.writes)):
            for name, tensor in pointers.items():
                dtype, address = frame.schedule.types[tensor].dtype, self._address(frame, tensor)
                parameters.append(Pointer(name, dtype, writable, str(address)))
        for name, kind in kernel.scratch.items():
            address = frame.in_arena(frame.arena.working[index, name])
            parameters.append(Pointer(name, kind.dtype, True, str(address)))
        weights = [
            Pointer(name, array.dtype, False, self._weight(f"{step.label}_{name}", array))
            for name, array in kernel.weights.items()
        ]
        calls = self._calls(kernel.plan.frame) if isinstance(kernel.plan, ScanPlan) else []
        results = [
            (str(self._address(frame, tensor)), frame.schedule.types[tensor].nbytes)
            for tensor in kernel.writes.values()
            if step.node
        ]
        self.functions.append(Function(symbol, step, parameters, weights, calls, results))
        return self.functions[-1]


def _converting_last(graph: Graph, outputs: set[str]) -> Graph:
    """With the `dequantize` nodes of these outputs at the end, where every input has been read.

    They then write straight to the caller, as NAME_run_quantized needs: it puts copies of the
    integers in their place.
    """

    def is_conversion(node: Node) -> bool:
        return node.op == "dequantize" and not outputs.isdisjoint(node.writes)

    return replace(graph, nodes=tuple(sorted(graph.nodes, key=is_conversion)))


def _initializer(values: list[float]) -> str:
    return "{" + ", ".join(map(c_text.float_literal, values)) + "}"


def _scratch_name(dtype: DType) -> str:
    return "scratch" if dtype == FLOAT32 else f"scratch_{dtype.name}"
