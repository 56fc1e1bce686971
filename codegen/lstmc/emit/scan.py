"""The scan kernel: a C loop that calls the body's layers, which are planned like a model's."""

from dataclasses import dataclass, field

from lstmc.emit.arena import Arena, Frame, aligned_size
from lstmc.emit.kernel import Kernel, Planner, Settings
from lstmc.emit.kernels import PLANNERS as _LAYER_PLANNERS
from lstmc.emit.kernels.copy import Copy, View, strided_copy
from lstmc.emit.loops import Address, Loop, dense_strides
from lstmc.emit.schedule import Schedule
from lstmc.graph import Array, DType, TensorType
from lstmc.ops.scan import ScanLayer, connected


@dataclass(frozen=True)
class Zeros:
    destination: Address
    size: int


@dataclass
class ScanPlan:
    """The scan's scratch holds the body's arena, then what the caller gives no place for."""

    loop: Loop
    frame: Frame
    # Before the loop, and before and after the calls of each pass.
    zeros: list[Zeros] = field(default_factory=list)
    start: list[Copy] = field(default_factory=list)
    before: list[Copy] = field(default_factory=list)
    after: list[Copy] = field(default_factory=list)


def _pointers(layer: ScanLayer, port: str) -> dict[str, str]:
    return {f"{port}{index}": name for index, name in enumerate(connected(layer, port))}


class _Planning:
    def __init__(self, layer: ScanLayer, settings: Settings) -> None:
        self._layer, self._body = layer, layer.body
        schedule = Schedule(layer.body, settings, PLANNERS)
        arena = Arena(schedule)
        self._sizes = arena.sizes
        frame = Frame(schedule, arena, {dtype: _scratch(dtype) for dtype in self._sizes}, {}, {})
        self._plan = ScanPlan(Loop("pass", 0, layer.attributes.passes), frame)
        self._weights: dict[str, Array] = {}

    def kernel(self) -> Kernel:
        layer, plan = self._layer, self._plan
        self._place_state()
        reads = _pointers(layer, "initial") | self._place_arguments()
        self._place_outputs()
        steps = layer.attributes.chunk or 1
        return Kernel(
            "scan",
            plan,
            f"{layer.attributes.passes} passes of {steps} step{'s' * (steps > 1)} each",
            reads,
            _pointers(layer, "final") | _pointers(layer, "stacked"),
            {
                _scratch(dtype).base: TensorType((size,), dtype)
                for dtype, size in self._sizes.items()
            },
            self._weights,
            passes=layer.attributes.passes,
        )

    def _reserve(self, kind: TensorType) -> Address:
        offset = self._sizes.get(kind.dtype, 0)
        self._sizes[kind.dtype] = offset + aligned_size(kind)
        return _scratch(kind.dtype) + offset

    def _place_state(self) -> None:
        layer, plan = self._layer, self._plan
        for index, (name, state) in enumerate(self._body.state.items()):
            kind, initial = self._body.inputs[name], Address(f"initial{index}")
            place = Address(f"final{index}") if layer.has("final") else self._reserve(kind)
            plan.frame.inputs[name] = place
            if not layer.has("initial") and state.initial is not None:
                self._weights[initial.base] = self._body.constants[state.initial]
            if layer.has("initial") or state.initial is not None:
                plan.start.append(Copy((), initial, place, kind.size))
            else:
                plan.zeros.append(Zeros(place, kind.size))

    def _place_arguments(self) -> dict[str, str]:
        """Returns the pointers that the body needs: C warns about one that is not used."""
        layer, plan, body = self._layer, self._plan, self._body
        tensors = _pointers(layer, "sequences") | _pointers(layer, "captured")
        axes = layer.attributes.input_axes
        reads = {}
        for index, (name, pointer) in enumerate(zip(body.arguments, tensors, strict=True)):
            if plan.frame.schedule.readers[name]:
                reads[pointer], plan.frame.inputs[name] = tensors[pointer], Address(pointer)
                if index < len(axes):
                    plan.frame.inputs[name] = self._part(
                        pointer, body.inputs[name], axes[index], read=True
                    )
        return reads

    def _place_outputs(self) -> None:
        results = zip(self._body.results.items(), self._layer.attributes.output_axes, strict=True)
        for index, ((name, kind), axis) in enumerate(results):
            self._plan.frame.outputs[name] = (
                self._part(f"stacked{index}", kind, axis, read=False)
                if self._layer.has("stacked")
                else self._reserve(kind)
            )

    def _part(self, pointer: str, kind: TensorType, axis: int, *, read: bool) -> Address:
        """A pass's part of a sequence: in place if it is one run, and else copied each pass."""
        attributes, plan = self._layer.attributes, self._plan
        whole, steps = attributes.whole(kind, axis).shape, attributes.chunk or 1
        shape, strides = (*whole[:axis], steps, *whole[axis + 1 :]), dense_strides(whole)
        there = Address(pointer).along(plan.loop, steps * strides[axis])
        if attributes.passes == 1 or all(size == 1 for size in whole[:axis]):
            return there
        here = self._reserve(kind)
        views = [View(pointer, strides), View(here.base, dense_strides(shape), here.offset)]
        copy = strided_copy(shape, *views[:: 1 if read else -1])
        source, destination = (
            address.along(plan.loop, steps * strides[axis] * (address.base == pointer))
            for address in (copy.source, copy.destination)
        )
        (plan.before if read else plan.after).append(
            Copy(copy.loops, source, destination, copy.run)
        )
        return here


def _scratch(dtype: DType) -> Address:
    return Address(f"scratch_{dtype.name}")


PLANNERS: dict[str, Planner] = {
    **_LAYER_PLANNERS,
    "scan": lambda layer, settings: _Planning(layer, settings).kernel(),
}
