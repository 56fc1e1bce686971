"""Plans scratch memory: buffers whose lifetimes do not meet share addresses."""

from collections import defaultdict
from dataclasses import dataclass, field

from lstmc.emit.loops import Address
from lstmc.emit.schedule import Schedule
from lstmc.graph import DType, TensorType

# Buffers start on a vector boundary.
ALIGNMENT = 16


@dataclass(eq=False)
class Buffer:
    """`size` elements at `offset`, in use from step `first` to step `last`."""

    label: str
    dtype: DType
    size: int
    first: int
    last: int
    offset: int = 0


def aligned_size(kind: TensorType) -> int:
    """In elements."""
    return kind.size + -kind.size % (ALIGNMENT // kind.dtype.itemsize)


class Arena:
    """C forbids reading one type's memory as another's, so each element type has its own part."""

    def __init__(self, schedule: Schedule) -> None:
        self.buffers: list[Buffer] = []
        self.tensors: dict[str, Buffer] = {}
        # By step and pointer.
        self.working: dict[tuple[int, str], Buffer] = {}
        for index, step in enumerate(schedule.steps):
            for tensor in step.kernel.writes.values():
                if tensor not in schedule.destinations:
                    self.tensors[tensor] = self._buffer_for(tensor, index, schedule)
            for pointer, kind in step.kernel.scratch.items():
                self.working[index, pointer] = self._new(f"{step.label} {pointer}", kind, index)
        self._place()

    @property
    def sizes(self) -> dict[DType, int]:
        """The elements that each part needs."""
        sizes: dict[DType, int] = {}
        for buffer in self.buffers:
            sizes[buffer.dtype] = max(sizes.get(buffer.dtype, 0), buffer.offset + buffer.size)
        return sizes

    def _new(self, label: str, kind: TensorType, step: int) -> Buffer:
        self.buffers.append(Buffer(label, kind.dtype, aligned_size(kind), step, step))
        return self.buffers[-1]

    def _buffer_for(self, tensor: str, index: int, schedule: Schedule) -> Buffer:
        """That of an input which the step is done with and can overwrite, or else a new one."""
        kernel, kind = schedule.steps[index].kernel, schedule.types[tensor]
        taken = [self.tensors[name] for name in kernel.writes.values() if name in self.tensors]
        for read in kernel.reads.values():
            base, _ = schedule.locate(read)
            buffer = self.tensors.get(base)
            if buffer is None or buffer in taken:
                continue
            fits = buffer.dtype == kind.dtype and buffer.size == aligned_size(kind)
            if fits and schedule.may_overwrite(tensor, base):
                break
        else:
            buffer = self._new(tensor, kind, index)
        buffer.last = max(schedule.readers[tensor], default=index)
        return buffer

    def _place(self) -> None:
        """Largest first, each at the lowest offset that is free throughout its life."""
        alive: dict[tuple[DType, int], list[Buffer]] = defaultdict(list)
        for buffer in sorted(self.buffers, key=lambda buffer: -buffer.size):
            life = [alive[buffer.dtype, step] for step in range(buffer.first, buffer.last + 1)]
            taken = {(other.offset, other.size) for others in life for other in others}
            for offset, size in sorted(taken):
                if buffer.offset + buffer.size <= offset:
                    break
                buffer.offset = max(buffer.offset, offset + size)
            for others in life:
                others.append(buffer)


@dataclass(frozen=True)
class Frame:
    """Where a graph's memory lies, as the C function that makes its calls spells it."""

    schedule: Schedule
    arena: Arena
    scratch: dict[DType, Address]
    # Arguments and state.
    inputs: dict[str, Address]
    outputs: dict[str, Address]
    # The tensors in the arena, once their places have names.
    placed: dict[str, Address] = field(default_factory=dict)

    def address(self, base: str) -> Address:
        """Of any base but a constant."""
        if base in self.placed:
            return self.placed[base]
        destination = self.schedule.destinations.get(base)
        if destination is None:
            return self.inputs[base]
        if destination.kind == "output":
            return self.outputs[destination.name]
        return self.inputs[destination.name]
