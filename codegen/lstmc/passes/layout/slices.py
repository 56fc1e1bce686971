"""Moves slices towards the inputs, so that what they leave out is never computed."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any, TypeAlias

from lstmc.building.draft import Value
from lstmc.building.editor import Editor, LocalRule
from lstmc.ops import OPERATIONS, RECURRENT, Layer
from lstmc.ops.layout import as_slice

# The indices taken, for each axis that is not taken whole.
Cuts: TypeAlias = Mapping[int, range]


def cuts_of(layer: Layer[Any]) -> dict[int, range]:
    axes = enumerate(zip(layer.attributes.ranges, layer.shape("input"), strict=True))
    return {axis: taken for axis, (taken, size) in axes if taken != range(size)}


def cut(editor: Editor, value: Value, cuts: Cuts) -> Value:
    return editor.slice(value, {axis: as_slice(taken) for axis, taken in cuts.items()})


def _is_sampled(editor: Editor, tensor: str) -> bool:
    """Whether only a few slices read a tensor, and leave some of it out."""
    readers = editor.few_readers(tensor)
    if not readers or any(reader.node.op != "slice" for reader in readers):
        return False
    return sum(reader.type("output").size for reader in readers) < editor.value(tensor).type.size


def _reverse_as_slice(layer: Layer[Any], editor: Editor) -> Value:
    backwards = dict.fromkeys(layer.attributes.axes, slice(None, None, -1))
    return editor.slice(editor.operand(layer), backwards)


def _compose(layer: Layer[Any], editor: Editor) -> Value | None:
    source, cuts = editor.operand(layer), cuts_of(layer)
    if not cuts:
        return source
    if not (inner := editor.writer(source.name, "slice")):
        return None
    pairs = zip(inner.attributes.ranges, layer.attributes.ranges, strict=True)
    composed = {axis: first[as_slice(second)] for axis, (first, second) in enumerate(pairs)}
    return cut(editor, editor.operand(inner), composed)


def _slice_of_concat(layer: Layer[Any], editor: Editor) -> Value | None:
    concat, cuts = editor.writer(layer.tensor("input"), "concat"), cuts_of(layer)
    if not concat:
        return None
    axis = concat.attributes.axis % layer.type("input").rank
    taken, pieces, start = layer.attributes.ranges[axis], [], 0
    order = 1 if taken.step > 0 else -1
    rising = taken[::order]
    for name in concat.tensors("inputs"):
        stop = start + layer.types[name].shape[axis]
        if stop > rising[0] and start <= rising[-1]:
            own = rising[bisect_left(rising, start) : bisect_left(rising, stop)]
            if own:
                pieces.append((name, range(own.start - start, own.stop - start, own.step)[::order]))
        start = stop
    if len(pieces) > 1 and not _is_sampled(editor, layer.tensor("input")):
        return None
    parts = [cut(editor, editor.value(name), {**cuts, axis: own}) for name, own in pieces[::order]]
    with editor.labelled(concat.node.name):
        return editor.concat(parts, axis)


def _slice_first(layer: Layer[Any], editor: Editor) -> Value | None:
    """A layer that treats the positions of an axis apart needs only those that are taken."""
    tensor, cuts = layer.tensor("input"), cuts_of(layer)
    inner = editor.writer(tensor)
    if not inner or inner.node.writes != (tensor,) or inner.node.op in (*RECURRENT, "concat"):
        return None
    sampled, alone = _is_sampled(editor, tensor), editor.has_one_reader(tensor)
    # A reshape costs nothing to repeat, a transpose its copy, and the rest their code and weights.
    is_cheap = (sampled or alone) if inner.node.op == "transpose" else (sampled and alone)
    if inner.node.op != "reshape" and not is_cheap:
        return None
    axes = [
        axis for axis in OPERATIONS[inner.node.op].free_axes(inner) if axis.get("output") in cuts
    ]
    if not axes or (len(axes) < len(cuts) and not sampled):
        return None
    operands = {}
    for port in inner.node.inputs:
        operand = editor.operand(inner, port)
        own = {a[port]: cuts[a["output"]] for a in axes if port in a and operand.shape[a[port]] > 1}
        operands[port] = cut(editor, operand, own)
    sizes = {axis["output"]: len(cuts.pop(axis["output"])) for axis in axes}
    attributes = OPERATIONS[inner.node.op].resized(inner, sizes)
    return cut(editor, editor.redo(inner, operands, **attributes)["output"], cuts)


def _join_slices(layer: Layer[Any], editor: Editor) -> Value | None:
    """Neighbouring pieces of one tensor, put together again, are one slice of it."""
    axis = layer.attributes.axis % layer.type("output").rank
    pieces = [editor.writer(name, "slice") for name in layer.tensors("inputs")]
    indices: list[int] = []
    kinds: set[tuple[str, tuple[range, ...]]] = set()
    for piece in pieces:
        if piece is None:
            return None
        ranges = piece.attributes.ranges
        indices += ranges.pop(axis)
        kinds.add((piece.tensor("input"), tuple(ranges)))
    step = indices[1] - indices[0]
    if len(kinds) > 1 or not step:
        return None
    joined = range(indices[0], indices[-1] + step, step)
    if indices != list(joined):
        return None
    [(source, others)] = kinds
    cuts = dict(enumerate([*others[:axis], joined, *others[axis:]]))
    return cut(editor, editor.value(source), cuts)


RULES: dict[str, list[LocalRule]] = {
    "reverse": [_reverse_as_slice],
    "slice": [_compose, _slice_of_concat, _slice_first],
    "concat": [_join_slices],
}
