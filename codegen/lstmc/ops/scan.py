"""The loop with a fixed count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from lstmc.graph import Array, Fault, Graph, TensorType
from lstmc.limits import MOST_PASSES
from lstmc.ops.base import Attributes, Cost, Layer, Operation, Port, Values

_TENSORS = Port(dtypes=None, required=False, many=True)


class ScanAttributes(Attributes):
    passes: PositiveInt
    # The steps that a pass takes, on an axis that the body keeps. None is one step, without it.
    chunk: PositiveInt | None = None
    # The axis of time in each of `sequences` and of `stacked`.
    input_axes: tuple[NonNegativeInt, ...] = ()
    output_axes: tuple[NonNegativeInt, ...] = ()

    def whole(self, part: TensorType, axis: int, steps: int) -> TensorType:
        """The type of a sequence of so many steps, given that of one pass's part."""
        after = part.shape[axis:] if self.chunk is None else part.shape[axis + 1 :]
        return part.with_shape((*part.shape[:axis], steps, *after))


ScanLayer = Layer[ScanAttributes]


def connected(layer: ScanLayer, port: str) -> tuple[str, ...]:
    return layer.tensors(port) if layer.has(port) else ()


@dataclass(frozen=True)
class Part:
    """A body's `tensor`, which is `steps` steps of sequence number `index`, starting at `first`."""

    index: int
    tensor: str
    axis: int
    first: int
    steps: int

    def of_pass(self, number: int) -> range:
        start = self.first + number * self.steps
        return range(start, start + self.steps)


@dataclass(frozen=True)
class Stage:
    """One of a scan's bodies, with the parts that its first pass reads and writes."""

    graph: Graph
    passes: int
    reads: list[Part]
    writes: list[Part]


def stages(layer: ScanLayer) -> list[Stage]:
    """In running order. Each goes on in every sequence where the one before has stopped."""
    body, attributes = layer.body, layer.attributes
    found = [Stage(g, attributes.passes if g is body else 1, [], []) for g in layer.node.bodies]

    def share_out(index: int, tensor: str, axis: int, *, is_read: bool) -> None:
        first = 0
        for stage in found:
            if is_read and stage.graph is body and layer.node.ends:
                first = layer.node.ends.starts[index]
            if tensor in (stage.graph.inputs if is_read else stage.graph.outputs):
                steps = stage.graph.types[tensor].shape[axis] if attributes.chunk else 1
                parts = stage.reads if is_read else stage.writes
                parts.append(Part(index, tensor, axis, first, steps))
                first += stage.passes * steps

    for index, pair in enumerate(zip(body.arguments, attributes.input_axes, strict=False)):
        share_out(index, *pair, is_read=True)
    for index, pair in enumerate(zip(body.outputs, attributes.output_axes, strict=True)):
        share_out(index, *pair, is_read=False)
    return found


def _sequence_types(layer: ScanLayer, *, is_read: bool) -> list[TensorType]:
    """Of the steps that all the passes read, or write."""
    types = {}
    for stage in stages(layer):
        for part in stage.reads if is_read else stage.writes:
            steps = part.first + stage.passes * part.steps
            kind = stage.graph.types[part.tensor]
            types[part.index] = layer.attributes.whole(kind, part.axis, steps)
    return [types[index] for index in sorted(types)]


class Scan(Operation[ScanAttributes]):
    """Calls a body graph `passes` times, along an axis of its sequences, carrying its state.

    The body's arguments are a part of each of `sequences`, then each of `captured` whole. Its
    outputs are joined into `stacked`. Its state starts from `initial`, or from a reset if that
    port is left out, and ends in `final`. All are matched by position.
    """

    name = "scan"
    attributes = ScanAttributes
    inputs = {"initial": _TENSORS, "sequences": _TENSORS, "captured": _TENSORS}
    outputs = ("final", "stacked")
    has_body = True
    many_outputs = True

    def check(self, layer: ScanLayer) -> Iterator[Fault]:
        if faults := list(self._check_counts(layer)) or list(self._check_axes(layer)):
            yield from faults
            return
        body, sequences = layer.body, _sequence_types(layer, is_read=True)
        if layer.node.ends:
            # A stride may leave the last steps of a window unread.
            given = layer.all_types("sequences")
            for index, axis in enumerate(layer.attributes.input_axes):
                steps = max(sequences[index].shape[axis], given[index].shape[axis])
                sequences[index] = layer.attributes.whole(sequences[index], axis, steps)
        expected = {
            "initial": [body.inputs[name] for name in body.state],
            "sequences": sequences,
            "captured": list(body.arguments.values())[len(sequences) :],
        }
        for port, kinds in expected.items():
            for name, kind in zip(connected(layer, port), kinds, strict=False):
                if layer.types[name] != kind:
                    cause = f"expected {kind} for the body, found {layer.types[name]} in {name!r}"
                    yield Fault(cause, port=port)

    @staticmethod
    def _check_counts(layer: ScanLayer) -> Iterator[Fault]:
        body, attributes = layer.body, layer.attributes
        sequences = len(connected(layer, "sequences"))
        rules = [
            ("sequences", len(attributes.input_axes), "input axis"),
            ("captured", max(len(body.arguments) - sequences, 0), "other input of the body"),
        ]
        if layer.has("initial"):
            rules.append(("initial", len(body.state), "state of the body"))
        for port, count, meaning in rules:
            if (found := len(connected(layer, port))) != count:
                cause = f"expected a tensor for each {meaning}, {count} in all, found {found}"
                yield Fault(cause, port=port)
        if not sequences and attributes.passes > MOST_PASSES:
            yield Fault(
                f"the loop makes {attributes.passes:,} passes, and the limit is {MOST_PASSES:,}"
            )
        if sequences > len(body.arguments):
            yield Fault(f"the body has too few inputs for {sequences} sequences", port="sequences")
        if len(attributes.output_axes) != len(body.outputs):
            yield Fault(f"expected an output axis for each of {len(body.outputs)} outputs")

    @staticmethod
    def _check_axes(layer: ScanLayer) -> Iterator[Fault]:
        body, attributes, chunk = layer.body, layer.attributes, layer.attributes.chunk
        for name, axis in (
            *zip(body.arguments, attributes.input_axes, strict=False),
            *zip(body.outputs, attributes.output_axes, strict=True),
        ):
            part = body.types[name]
            if chunk is None and axis > part.rank:
                yield Fault(f"axis {axis} does not exist in a sequence of {name!r}, {part} each")
            elif chunk is not None and part.shape[axis : axis + 1] != (chunk,):
                yield Fault(f"expected {chunk} steps on axis {axis} of {name!r}, found {part}")

    def infer(self, layer: ScanLayer) -> Mapping[str, Sequence[TensorType]]:
        return {
            "final": [layer.body.inputs[name] for name in layer.body.state],
            "stacked": _sequence_types(layer, is_read=False),
        }

    def evaluate(self, layer: ScanLayer, values: Values) -> Mapping[str, Sequence[Array]]:
        body, axes = layer.body, layer.attributes.output_axes
        models = dict(zip(layer.node.bodies, values["bodies"], strict=True))
        # The state and what is captured, by the body's names.
        held = dict(models[body].state)
        held |= zip(body.state, values.get("initial", ()), strict=False)
        captured = list(body.arguments)[len(layer.attributes.input_axes) :]
        held |= zip(captured, values.get("captured", ()), strict=True)
        results: list[list[Array]] = [[] for _ in body.outputs]
        for stage in stages(layer):
            model, graph = models[stage.graph], stage.graph
            for number in range(stage.passes):
                given = {name: held[name] for name in graph.inputs if name in held}
                for part in stage.reads:
                    steps = values["sequences"][part.index].take(part.of_pass(number), part.axis)
                    given[part.tensor] = steps.reshape(graph.inputs[part.tensor].shape)
                outputs = model.run(given)
                held |= model.state
                for part in stage.writes:
                    results[part.index].append(outputs[part.tensor])
        join = np.stack if layer.attributes.chunk is None else np.concatenate
        return {
            "final": [held[name] for name in body.state],
            "stacked": [join(parts, axis) for parts, axis in zip(results, axes, strict=True)],
        }

    def cost(self, layer: ScanLayer) -> Cost:
        return sum((op.cost(inner) * passes for op, inner, passes in _runs(layer)), Cost())

    def bytes_accessed(self, layer: ScanLayer) -> int:
        return sum(op.bytes_accessed(inner) * passes for op, inner, passes in _runs(layer))


def _runs(layer: ScanLayer) -> Iterator[tuple[Operation[Any], Layer[Any], int]]:
    """Each layer within a scan, with how often it runs."""
    for stage, inner in zip(stages(layer), layer.inner, strict=True):
        for operation, each in inner:
            yield operation, each, stage.passes


OPERATIONS = (Scan(),)
