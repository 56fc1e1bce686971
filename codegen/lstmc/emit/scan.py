"""The scan kernel: a C loop that calls the body's layers, which are planned like a model's."""

import math
from dataclasses import dataclass, field, replace

from lstmc.emit.arena import Arena, Frame, aligned_size
from lstmc.emit.kernel import Kernel, Planner, Settings
from lstmc.emit.kernels import PLANNERS as _LAYER_PLANNERS
from lstmc.emit.kernels.copy import Copy, View, strided_copy, zeroing
from lstmc.emit.loops import Address, Loop, Statements, dense_strides
from lstmc.emit.schedule import Schedule
from lstmc.graph import Array, DType, TensorType, counted
from lstmc.ops import layers
from lstmc.ops.axes import with_entry
from lstmc.ops.scan import Part, ScanLayer, Stage, connected, stages


@dataclass
class StagePlan:
    """One of a scan's bodies. `suffix` tells its functions from those of the loop itself."""

    suffix: str
    loop: Loop
    frame: Frame
    # Before and after the calls of each pass.
    before: list[Statements] = field(default_factory=list)
    after: list[Statements] = field(default_factory=list)


@dataclass
class ScanPlan:
    """The scan's scratch holds a body's arena, then what the caller gives no place for."""

    stages: list[StagePlan] = field(default_factory=list)
    # The offsets of the latter, by their names in the C.
    places: dict[str, int] = field(default_factory=dict)
    # Before the first pass.
    start: list[Statements] = field(default_factory=list)


def _pointers(layer: ScanLayer, port: str) -> dict[str, str]:
    return {f"{port}{index}": name for index, name in enumerate(connected(layer, port))}


class _Planning:
    def __init__(self, layer: ScanLayer, settings: Settings) -> None:
        self._layer, self._body, self._stages = layer, layer.body, stages(layer)
        self._plan = ScanPlan()
        self._sizes: dict[DType, int] = {}
        self._weights: dict[str, Array] = {}
        self._reads = _pointers(layer, "initial")
        in_loop = {each.node.name: each for each in layers(layer.body)}
        closing = layer.node.ends.closing if layer.node.ends else None
        at_end = {each.node.name: each for each in layers(closing)} if closing else {}
        both = {name: (in_loop[name], at_end[name]) for name in in_loop.keys() & at_end.keys()}
        for stage in self._stages:
            if stage.graph is layer.body:
                self._add_stage(stage, "", replace(settings, in_loop_and_closing=both))
            elif stage.graph is closing:
                own = replace(settings, in_loop=in_loop, in_loop_and_closing=both)
                self._add_stage(stage, "_closing", own)
            else:
                self._add_stage(stage, "_opening", replace(settings, in_loop=in_loop))

    def _add_stage(self, stage: Stage, suffix: str, settings: Settings) -> None:
        schedule = Schedule(stage.graph, settings, PLANNERS)
        arena = Arena(schedule)
        for dtype, size in arena.sizes.items():
            self._sizes[dtype] = max(self._sizes.get(dtype, 0), size)
        frame = Frame(schedule, arena, {dtype: _scratch(dtype) for dtype in arena.sizes}, {}, {})
        self._plan.stages.append(StagePlan(suffix, Loop("pass", 0, stage.passes), frame))

    def kernel(self) -> Kernel:
        layer, plan = self._layer, self._plan
        state = self._place_state()
        for stage, planned in zip(self._stages, plan.stages, strict=True):
            planned.frame.inputs.update(state)
            self._place_arguments(stage, planned)
            self._place_outputs(stage, planned)
        each = counted(layer.attributes.chunk or 1, "step")
        scratch = {_scratch(t).base: TensorType((size,), t) for t, size in self._sizes.items()}
        return Kernel(
            "scan",
            plan,
            f"{layer.attributes.passes} passes of {each} each",
            self._reads,
            _pointers(layer, "final") | _pointers(layer, "stacked"),
            scratch,
            self._weights,
        )

    def _reserve(self, name: str, kind: TensorType) -> Address:
        if f"at_{name}" not in self._plan.places:
            offset = self._sizes.get(kind.dtype, 0)
            self._sizes[kind.dtype] = offset + aligned_size(kind)
            self._plan.places[f"at_{name}"] = offset
        return _scratch(kind.dtype).at(f"at_{name}")

    def _place_state(self) -> dict[str, Address]:
        layer, plan, places = self._layer, self._plan, {}
        for index, (name, state) in enumerate(self._body.state.items()):
            kind, initial = self._body.inputs[name], Address(f"initial{index}")
            if layer.has("final"):
                place = Address(f"final{index}")
            else:
                place = self._reserve(f"state{index}", kind)
            places[name] = place
            if not layer.has("initial") and state.initial is not None:
                self._weights[initial.base] = self._body.constants[state.initial]
            if layer.has("initial") or state.initial is not None:
                plan.start.append(Copy(initial, place, kind.size).statements)
            else:
                plan.start.append(Statements([zeroing(place, kind.size)]))
        return places

    def _place_arguments(self, stage: Stage, plan: StagePlan) -> None:
        """Only those that it reads: C warns about a pointer that is not used."""
        tensors = _pointers(self._layer, "sequences") | _pointers(self._layer, "captured")
        parts = {part.tensor: part for part in stage.reads}
        for name, pointer in zip(self._body.arguments, tensors, strict=True):
            if not plan.frame.schedule.readers[name]:
                continue
            self._reads[pointer] = tensors[pointer]
            place = Address(pointer)
            if name in parts:
                place = self._part("sequences", parts[name], plan)
            plan.frame.inputs[name] = place

    def _place_outputs(self, stage: Stage, plan: StagePlan) -> None:
        for part in stage.writes:
            if self._layer.has("stacked"):
                place = self._part("stacked", part, plan)
            else:
                place = self._reserve(f"output{part.index}", stage.graph.types[part.tensor])
            plan.frame.outputs[part.tensor] = place

    def _part(self, port: str, part: Part, plan: StagePlan) -> Address:
        """A pass's part of a sequence: in place if it is one run, and else copied each pass."""
        whole, pointer = self._layer.all_types(port)[part.index], f"{port}{part.index}"
        strides = dense_strides(whole.shape)
        first = Address(pointer) + part.first * strides[part.axis]
        there = View(first.along(plan.loop, part.steps * strides[part.axis]), strides)
        if part.steps == whole.shape[part.axis] or math.prod(whole.shape[: part.axis]) == 1:
            return there.start
        every = [each for stage in self._stages for each in (*stage.reads, *stage.writes)]
        most = max(each.steps for each in every if each.tensor == part.tensor)
        room = whole.with_shape(with_entry(whole.shape, part.axis, most))
        shape = with_entry(whole.shape, part.axis, part.steps)
        here = View(self._reserve(f"part_of_{pointer}", room), dense_strides(shape))
        if port == "sequences":
            plan.before.append(strided_copy(shape, there, here).statements)
        else:
            plan.after.append(strided_copy(shape, here, there).statements)
        return here.start


def _scratch(dtype: DType) -> Address:
    return Address(f"scratch_{dtype.name}")


def _scan(layer: ScanLayer, settings: Settings) -> Kernel:
    return _Planning(layer, settings).kernel()


PLANNERS: dict[str, Planner] = {**_LAYER_PLANNERS, "scan": _scan}
