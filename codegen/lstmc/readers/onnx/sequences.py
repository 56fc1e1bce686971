"""ONNX's sequences. Their lengths are fixed, so they are lists that exist only while reading."""

from lstmc.building.draft import Value
from lstmc.building.loops import TensorList
from lstmc.building.views import Views
from lstmc.graph import INT64, refusal
from lstmc.readers.onnx.shapes import equal_sizes, split_by
from lstmc.readers.onnx.walk import Lowering, OnnxNode


def _position(node: OnnxNode, index: int, *, last: int) -> int:
    """A place up to `last`, which is also the default."""
    count = len(node.sequence(0))
    position: int = last if node.optional(index) is None else node.scalar(index, "position")
    if not -count <= position <= last:
        raise refusal(f"position {position} leaves a sequence of {count}", port="position")
    return position + count if position < 0 else position


def _empty(node: OnnxNode) -> TensorList:
    node.attribute("dtype", None)
    return TensorList(())


def _at(node: OnnxNode) -> Value:
    items = node.sequence(0)
    return items[_position(node, 1, last=len(items) - 1)]


def _insert(node: OnnxNode) -> TensorList:
    items = node.sequence(0)
    position = _position(node, 2, last=len(items))
    return TensorList((*items[:position], node.input(1), *items[position:]))


def _erase(node: OnnxNode) -> TensorList:
    items = node.sequence(0)
    position = _position(node, 1, last=len(items) - 1)
    return TensorList(items[:position] + items[position + 1 :])


def _length(node: OnnxNode) -> Value:
    return node.builder.constant(INT64.type(len(node.sequence(0))))


def _join(node: OnnxNode) -> Value:
    if not (items := node.sequence(0)):
        raise refusal("expected tensors to join, found an empty sequence")
    new_axis = bool(node.attribute("new_axis", 0))
    return Views(node.builder).join(items, node.attribute("axis"), new_axis=new_axis)


def _split(node: OnnxNode) -> TensorList:
    value, split, keep = node.input(0), node.optional(1), node.attribute("keepdims", 1)
    axis = value.axis(node.attribute("axis", 0))
    if split is not None and split.rank:
        return TensorList(tuple(split_by(node, axis, node.integers(1, "split"))))
    size = 1 if split is None else node.scalar(1, "split")
    # The specification ignores keepdims beside any split. But PyTorch's exporter has written
    # unbind with a scalar split of 1, for which ONNX Runtime drops the axis.
    if size == 1 and not keep:
        places = range(value.shape[axis])
        return TensorList(tuple(node.builder.index(value, axis, place) for place in places))
    return TensorList(tuple(split_by(node, axis, equal_sizes(value.shape[axis], size))))


LOWERINGS: dict[str, Lowering] = {
    "ConcatFromSequence": _join,
    "SequenceAt": _at,
    "SequenceConstruct": lambda node: TensorList(tuple(node.inputs)),
    "SequenceEmpty": _empty,
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": _length,
    "SplitToSequence": _split,
}
