"""The scan kernel: a C loop that calls the body's layers, which are planned like a model's."""

from dataclasses import dataclass, field

from lstmc.emit.arena import Arena, Frame, aligned_size
from lstmc.emit.kernel import Kernel, Planner, Settings
from lstmc.emit.kernels import PLANNERS as _LAYER_PLANNERS
from lstmc.emit.kernels.copy import Copy, View, strided_copy, zeroing
from lstmc.emit.loops import Address, Loop, Statements, dense_strides
from lstmc.emit.schedule import Schedule
from lstmc.graph import Array, DType, TensorType
from lstmc.ops.scan import ScanLayer, connected


@dataclass
class ScanPlan:
    """The scan's scratch holds the body's arena, then what the caller gives no place for."""

    loop: Loop
    frame: Frame
    # The offsets of the latter, by their names in the C.
    places: dict[str, int] = field(default_factory=dict)
    # Before the loop, and before and after the calls of each pass.
    start: list[Statements] = field(default_factory=list)
    before: list[Statements] = field(default_factory=list)
    after: list[Statements] = field(default_factory=list)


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
        each = "1 step" if steps == 1 else f"{steps} steps"
        scratch = {_scratch(t).base: TensorType((size,), t) for t, size in self._sizes.items()}
        return Kernel(
            "scan",
            plan,
            f"{layer.attributes.passes} passes of {each} each",
            reads,
            _pointers(layer, "final") | _pointers(layer, "stacked"),
            scratch,
            self._weights,
            passes=layer.attributes.passes,
        )

    def _reserve(self, name: str, kind: TensorType) -> Address:
        offset = self._sizes.get(kind.dtype, 0)
        self._sizes[kind.dtype] = offset + aligned_size(kind)
        self._plan.places[f"at_{name}"] = offset
        return _scratch(kind.dtype).at(f"at_{name}")

    def _place_state(self) -> None:
        layer, plan = self._layer, self._plan
        for index, (name, state) in enumerate(self._body.state.items()):
            kind, initial = self._body.inputs[name], Address(f"initial{index}")
            if layer.has("final"):
                place = Address(f"final{index}")
            else:
                place = self._reserve(f"state{index}", kind)
            plan.frame.inputs[name] = place
            if not layer.has("initial") and state.initial is not None:
                self._weights[initial.base] = self._body.constants[state.initial]
            if layer.has("initial") or state.initial is not None:
                plan.start.append(Copy(initial, place, kind.size).statements)
            else:
                plan.start.append(Statements([zeroing(place, kind.size)]))

    def _place_arguments(self) -> dict[str, str]:
        """Returns the pointers that the body needs: C warns about one that is not used."""
        layer, plan, body = self._layer, self._plan, self._body
        tensors = _pointers(layer, "sequences") | _pointers(layer, "captured")
        axes = layer.attributes.input_axes
        reads = {}
        for index, (name, pointer) in enumerate(zip(body.arguments, tensors, strict=True)):
            if not plan.frame.schedule.readers[name]:
                continue
            reads[pointer] = tensors[pointer]
            place = Address(pointer)
            if index < len(axes):
                place = self._part(pointer, body.inputs[name], axes[index], read=True)
            plan.frame.inputs[name] = place
        return reads

    def _place_outputs(self) -> None:
        axes = self._layer.attributes.output_axes
        for index, (name, kind) in enumerate(self._body.results.items()):
            if self._layer.has("stacked"):
                place = self._part(f"stacked{index}", kind, axes[index], read=False)
            else:
                place = self._reserve(f"output{index}", kind)
            self._plan.frame.outputs[name] = place

    def _part(self, pointer: str, kind: TensorType, axis: int, *, read: bool) -> Address:
        """A pass's part of a sequence: in place if it is one run, and else copied each pass."""
        attributes, plan = self._layer.attributes, self._plan
        whole, steps = attributes.whole(kind, axis).shape, attributes.chunk or 1
        shape, strides = (*whole[:axis], steps, *whole[axis + 1 :]), dense_strides(whole)
        there = View(Address(pointer).along(plan.loop, steps * strides[axis]), strides)
        if attributes.passes == 1 or all(size == 1 for size in whole[:axis]):
            return there.start
        here = View(self._reserve(f"part_of_{pointer}", kind), dense_strides(shape))
        if read:
            plan.before.append(strided_copy(shape, there, here).statements)
        else:
            plan.after.append(strided_copy(shape, here, there).statements)
        return here.start


def _scratch(dtype: DType) -> Address:
    return Address(f"scratch_{dtype.name}")


def _scan(layer: ScanLayer, settings: Settings) -> Kernel:
    return _Planning(layer, settings).kernel()


PLANNERS: dict[str, Planner] = {**_LAYER_PLANNERS, "scan": _scan}
