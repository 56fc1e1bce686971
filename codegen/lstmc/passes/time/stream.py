"""The --stream option: a model of a window becomes one that takes a few steps a call."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.graph import Graph, Ports, TensorType, Timing, refusal, tensor_names
from lstmc.ops import OPERATIONS, Layer, recurrence_of
from lstmc.ops.axes import with_entry
from lstmc.ops.real_meaning import zero_point
from lstmc.ops.recurrence import Recurrence
from lstmc.ops.scan import connected
from lstmc.passes.time.timeline import Timeline, TimePadding, Track

_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def stream(graph: Graph, steps: int) -> Graph:
    """From a reset, the calls give the window's answer. The layout must have been tidied."""
    timeline = Timeline(graph)
    if steps % timeline.granule:
        raise refusal(
            f"--stream {steps} does not suit the model, which makes one step of every "
            f"{timeline.granule}",
            f"Take a multiple of {timeline.granule}.",
        )
    if timeline.window % steps and not timeline.summaries.keys().isdisjoint(graph.outputs):
        raise refusal(
            f"with --stream {steps}, no call ends where the window of {timeline.window} steps does",
            f"Take a divisor of {timeline.window}, or change the window with --shape.",
        )
    streamed = Streamer(timeline, steps).graph()
    notes = (*graph.notes, *_notes(streamed, timeline, steps))
    return replace(streamed, notes=notes)


def _notes(graph: Graph, timeline: Timeline, steps: int) -> list[str]:
    notes = [
        f"A stream of {steps} step{'s' * (steps > 1)} a call, from a window of {timeline.window}."
    ]
    for name, timing in graph.timing.items():
        if name in graph.outputs:
            unit = "call" if timing.axis is None else "step"
            late = f"{timing.delay} {unit}{'s' * (timing.delay != 1)}"
            notes.append(
                f"The output {name!r} has a delay of {late}"
                + ": skip that much after a reset." * bool(timing.delay)
                + "." * (not timing.delay)
            )
    return notes


class Streamer:
    """Builds the graph of one call, layer by layer."""

    def __init__(self, timeline: Timeline, steps: int) -> None:
        self._timeline, self._steps, old = timeline, steps, timeline.graph
        self._builder = builder = GraphBuilder(
            name for name in old.outputs if name not in old.inputs
        )
        self._values = {
            name: builder.state_input(name, self._per_call(name)) for name in old.inputs
        }
        self._values |= {name: builder.constant(a, name) for name, a in old.constants.items()}

    def graph(self) -> Graph:
        timeline, old, values = self._timeline, self._timeline.graph, self._values
        for layer in timeline.layers:
            with self._builder.labelled(layer.node.name):
                self._lower(layer)
        for name, state in old.state.items():
            initial = values[state.initial] if state.initial else None
            self._builder.carry(values[name], values[state.source], initial)
        graph = self._builder.finish({name: self._output(name) for name in old.outputs})
        timing = {name: self._timing(name) for name in (*old.arguments, *old.outputs)}
        return replace(graph, timing=timing)

    def _output(self, tensor: str) -> Value:
        track = self._timeline.tracks.get(tensor)
        if track is None or track.delay >= 0:
            return self._values[tensor]
        with self._builder.labelled(tensor):
            return self._delayed(self._values[tensor], track, 0)

    def _timing(self, tensor: str) -> Timing:
        if track := self._timeline.tracks.get(tensor):
            return Timing(track.axis, track.lag)
        ends = self._timeline.summaries.get(tensor, ())
        return Timing(None, max((t.lag * t.stride // self._steps for t in ends), default=0))

    def _per_call(self, tensor: str) -> TensorType:
        kind, track = self._timeline.graph.types[tensor], self._timeline.tracks.get(tensor)
        if track is None:
            return kind
        return kind.with_shape(with_entry(kind.shape, track.axis, self._steps // track.stride))

    def _lower(self, layer: Layer[Any]) -> None:
        timeline, node = self._timeline, layer.node
        if not timeline.is_timed(layer):
            self._add(layer, {})
        elif cell := recurrence_of(layer):
            self._recur(cell)
        elif node.op == "scan":
            self._scan(layer)
        elif free := timeline.axes.get(node.name):
            size = self._per_call(node.writes[0]).shape[free["output"]]
            changes = OPERATIONS[node.op].resized(layer, {free["output"]: size})
            self._add(layer, self._aligned(layer, free), **changes)
        elif padding := timeline.paddings.get(node.name):
            self._pad(layer, padding)
        elif node.name in timeline.ages:
            self._one_step(layer)
        else:
            self._look_back(layer)

    def _add(
        self,
        layer: Layer[Any],
        inputs: Mapping[str, list[Value]],
        more: Mapping[str, int] = {},
        **attributes: Any,
    ) -> dict[str, list[Value]]:
        """The layer with these operands replaced. `more` counts the tensors of further outputs."""
        node, builder = layer.node, self._builder
        operands = {p: [self._values[n] for n in layer.tensors(p)] for p in node.inputs}
        operands.update(inputs)
        names = {port: [value.name for value in values] for port, values in operands.items()}
        counts = {**more, **{port: len(layer.tensors(port)) for port in node.outputs}}
        fresh = {port: [builder.fresh(port) for _ in range(n)] for port, n in counts.items()}

        def ports(tensors: Mapping[str, list[str]]) -> Ports:
            many = node.op in ("scan", "concat", "fused")
            return {
                port: tuple(given) if many and port != "output" else given[0]
                for port, given in tensors.items()
            }

        changed = {**node.attributes, **attributes}
        builder.add(replace(node, inputs=ports(names), outputs=ports(fresh), attributes=changed))
        results = {port: list(map(builder.value, given)) for port, given in fresh.items()}
        for port, old in node.outputs.items():
            self._values |= zip(tensor_names(old), results[port], strict=True)
        return results

    def _delay(self, layer: Layer[Any]) -> int:
        tracks = self._timeline.tracks
        return max(tracks[name].lag for name in layer.node.reads if name in tracks)

    def _count(self, layer: Layer[Any]) -> int:
        """The steps that a layer reads in each call."""
        tracks = self._timeline.tracks
        return next(self._steps // tracks[n].stride for n in layer.node.reads if n in tracks)

    def _aligned(self, layer: Layer[Any], axes: Mapping[str, int]) -> dict[str, list[Value]]:
        return {
            port: [self._in_step(layer, name, axes[port]) for name in layer.tensors(port)]
            for port in layer.node.inputs
            if port in axes
        }

    def _in_step(self, layer: Layer[Any], tensor: str, axis: int) -> Value:
        """An operand that is as late as the layer's others, or else that is the same throughout."""
        value, builder, count = self._values[tensor], self._builder, self._count(layer)
        if track := self._timeline.tracks.get(tensor):
            return self._delayed(value, track, self._delay(layer))
        if value.shape[axis] == 1:
            return value
        first = builder.slice(value, {axis: slice(1)})
        return builder.broadcast(first, with_entry(value.shape, axis, count))

    def _delayed(self, value: Value, track: Track, delay: int) -> Value:
        extended = self._with_history(value, track, delay - track.delay)
        return self._builder.slice(extended, {track.axis: slice(value.shape[track.axis])})

    def _with_history(self, value: Value, track: Track, steps: int, outside: float = 0) -> Value:
        """After a reset, the history is the track's own padding, and `outside` before that."""
        if not steps:
            return value
        builder, axis = self._builder, track.axis
        shape = with_entry(value.shape, axis, steps)
        start = np.where(np.arange(-steps, 0) < track.delay, outside, track.fill)
        # A state starts from finite values.
        start = start.clip(-_LARGEST_FLOAT, _LARGEST_FLOAT)
        along = start.reshape(with_entry((1,) * len(shape), axis, steps)).astype(value.dtype)
        initial = builder.constant(np.broadcast_to(along, shape)) if start.any() else None
        history = builder.state_input(f"{builder.label}.history", value.type.with_shape(shape))
        extended = builder.concat([history, value], axis)
        builder.carry(history, builder.slice(extended, {axis: slice(-steps, None)}), initial)
        return extended

    @cached_property
    def _calls(self) -> Value:
        """The calls since the reset, counted until nothing waits any longer."""
        builder, tracks = self._builder, self._timeline.tracks.values()
        most = max(math.ceil(track.delay * track.stride / self._steps) for track in tracks)
        with builder.labelled("count calls"):
            calls = builder.state_input("calls", TensorType(()))
            following = builder.binary("add", calls, 1)
            builder.carry(calls, builder.binary("minimum", following, max(most, 1)))
        return calls

    def _begun(self, layer: Layer[Any], delay: int, shape: tuple[int, ...], axis: int) -> Value:
        """Whether each of a call's steps is past the delay."""
        count = shape[axis]
        first_calls = np.ceil((delay - np.arange(count)) / count)
        along = first_calls.reshape(with_entry((1,) * len(shape), axis, count))
        calls = self._calls
        with self._builder.labelled(f"{layer.node.name}.wait"):
            return self._builder.binary("greater_equal", calls, self._builder.constant(along))

    def _filled(self, layer: Layer[Any], value: Value, track: Track, fill: float) -> Value:
        """With `fill` in place of the steps that come before the track has begun."""
        if track.delay <= 0:
            return value
        begun = self._begun(layer, track.delay, value.shape, track.axis)
        return self._builder.select(begun, value, np.array(fill, value.dtype))

    def _pad(self, layer: Layer[Any], padding: TimePadding) -> None:
        """The added steps are no part of any call: readers find them in their history."""
        track = self._timeline.tracks[padding.tensor]
        x = self._in_step(layer, padding.tensor, track.axis)
        if padding.before:
            x = self._filled(layer, x, track, padding.fill)
        padded = self._timeline.tracks[layer.tensor("output")]
        x = self._delayed(x, replace(padded, delay=track.lag - padding.before), padded.delay)
        self._values[layer.tensor("output")] = x
        if layer.node.op == "pad":
            others = with_entry(layer.attributes.padding, track.axis, (0, 0))
            if np.any(others):
                self._add(layer, {"input": [x]}, padding=others)

    def _one_step(self, layer: Layer[Any]) -> None:
        track = self._timeline.tracks[layer.tensor("input")]
        age = self._timeline.ages[layer.node.name]
        history = max(age + 1 - self._count(layer), 0)
        x = self._with_history(self._values[layer.tensor("input")], track, history)
        starts = with_entry(layer.attributes.starts, track.axis, x.shape[track.axis] - 1 - age)
        self._add(layer, {"input": [x]}, starts=starts)

    def _seen(self, layer: Layer[Any], value: Value, track: Track, outside: float) -> Value:
        """The steps that a layer's windows cover in this call."""
        back = self._timeline.lookbacks[layer.node.name]
        if back.sweep.before > 0:
            value = self._filled(layer, value, track, outside)
        extended = self._with_history(value, track, max(back.history, 0), outside)
        first = max(-back.history, 0)
        last = first + self._count(layer) - back.sweep.stride + back.sweep.span
        return self._builder.slice(extended, {track.axis: slice(first, last)})

    def _look_back(self, layer: Layer[Any]) -> None:
        source, result = layer.tensor("input"), layer.tensor("output")
        operation, track = OPERATIONS[layer.node.op], self._timeline.tracks[source]
        sweep = self._timeline.lookbacks[layer.node.name].sweep
        outside = operation.padding_value(layer) if sweep.before > 0 else 0
        x = self._seen(layer, self._values[source], track, outside or 0)
        unpadded = replace(sweep, size=x.shape[track.axis], before=0, after=0)
        changes = operation.with_sweep(layer, track.axis, unpadded)
        [y] = self._add(layer, {"input": [x]}, **changes)["output"]
        if outside is None:
            self._values[result] = self._builder.binary("divide", y, self._share(layer, changes))
        elif math.isinf(outside):
            # Until it has begun, it sees only padding, and later layers can do without infinities.
            self._values[result] = self._filled(layer, y, self._timeline.tracks[result], 0)

    def _share(self, pool: Layer[Any], changes: Mapping[str, Any]) -> Value:
        """The same mean of ones and zeros. Dividing by it leaves the padding out of a mean."""
        builder, source = self._builder, pool.tensor("input")
        ones = builder.constant(np.ones((1, *self._values[source].shape[1:-1], 1)))
        with builder.labelled(f"{pool.node.name}.share"):
            seen = self._seen(pool, ones, replace(self._timeline.tracks[source], fill=1), 0)
            attributes = {**pool.node.attributes, **changes}
            share = builder.apply("pool", {"input": seen}, **attributes)
            # No window that counts has less than one tap.
            return builder.binary("maximum", share, 0.5 / math.prod(pool.attributes.window))

    def _kept(
        self, word: str, kind: TensorType, start: str | None, end: str | None
    ) -> tuple[Value, Value | None, Value | None]:
        """What a recurrence starts a call from, the state to carry, and its first value."""
        builder, state = self._builder, self._timeline.graph.state.get(start or "")
        given = self._values[start] if start else None
        if given and state and state.source == end:
            return given, None, None
        kept = builder.state_input(f"{builder.label}.{word}", kind)
        if given is None or given.array is not None:
            return kept, kept, given
        is_first = builder.binary("equal", self._calls, 0)
        return builder.select(is_first, given, kept), kept, None

    def _recur(self, cell: Recurrence) -> None:
        builder, layer, axis = self._builder, cell.layer, cell.time_axis
        inputs = self._aligned(layer, {"input": axis, "mask": axis})
        if self._delay(layer):
            shape = inputs["input"][0].shape[:2]
            mask = builder.broadcast(self._begun(layer, self._delay(layer), shape, axis), shape)
            if "mask" in inputs:
                mask = builder.binary("and", mask, inputs["mask"][0])
            inputs["mask"] = [mask]
        types, states = OPERATIONS[layer.node.op].infer(layer), {}
        for letter, first, last in cell.states:
            kind = types[last]
            assert isinstance(kind, TensorType)
            start = layer.tensor(first) if layer.has(first) else None
            end = layer.tensor(last) if layer.has(last) else None
            begin, kept, initial = self._kept(letter, kind, start, end)
            if start is None and (zero := zero_point(layer, first)):
                initial = builder.constant(np.full(kind.shape, zero, kind.dtype))
            inputs[first], states[last] = [begin], (kept, initial)
        results = self._add(layer, inputs, dict.fromkeys(states, 1))
        for port, (kept, initial) in states.items():
            if kept:
                builder.carry(kept, results[port][0], initial)

    def _scan(self, layer: Layer[Any]) -> None:
        body, builder = layer.body, self._builder
        sequences = zip(connected(layer, "sequences"), layer.attributes.input_axes, strict=True)
        inputs = {"sequences": [self._in_step(layer, *sequence) for sequence in sequences]}
        starts, ends = iter(connected(layer, "initial")), iter(connected(layer, "final"))
        states = []
        for name, state in body.state.items():
            begin, kept, initial = self._kept(
                "state", body.inputs[name], next(starts, None), next(ends, None)
            )
            if state.initial and not layer.has("initial"):
                initial = builder.constant(body.constants[state.initial])
            inputs.setdefault("initial", []).append(begin)
            states.append((kept, initial))
        more = {"final": len(states)} if states else {}
        results = self._add(layer, inputs, more, passes=self._count(layer))
        for (kept, initial), final in zip(states, results.get("final", ()), strict=True):
            if kept:
                builder.carry(kept, final, initial)
