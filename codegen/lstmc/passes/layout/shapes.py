"""Composes and cancels reshapes, transposes and concats."""

import math
from collections.abc import Sequence
from typing import Any

from lstmc.building.draft import Value
from lstmc.building.editor import Editor, LocalRule
from lstmc.graph import Shape
from lstmc.ops import Layer


def keeps_order(shape: Shape, permutation: Sequence[int]) -> bool:
    """Whether a transpose moves only axes of size 1, and so no element."""
    moved = [axis for axis in permutation if shape[axis] > 1]
    return moved == sorted(moved)


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1]


def _compose_reshapes(layer: Layer[Any], editor: Editor) -> Value | None:
    source, shape = editor.operand(layer), layer.shape("output")
    if inner := editor.writer(source.name, "reshape"):
        return editor.reshape(editor.operand(inner), shape)
    return source if source.shape == shape else None


def _merged_axes(old: Shape, new: Shape) -> list[list[int]] | None:
    """The long axes that make up each new one, if a reshape does nothing but merge them."""
    waiting, groups = _long_axes(old), []
    for size in new:
        group: list[int] = []
        while math.prod(old[axis] for axis in group) < size:
            group.append(waiting.pop(0))
        if math.prod(old[axis] for axis in group) != size:
            return None
        groups.append(group)
    return groups


def _reshape_before_transpose(layer: Layer[Any], editor: Editor) -> Value | None:
    """Axes that were neighbours before a transpose merge there, so that it meets what follows."""
    inner, shape = editor.writer(layer.tensor("input"), "transpose"), layer.shape("output")
    groups = _merged_axes(layer.shape("input"), shape)
    if not inner or not groups or not editor.has_one_reader(layer.tensor("input")):
        return None
    origins = [[inner.attributes.permutation[axis] for axis in group] for group in groups]
    stored = sorted(_long_axes(shape), key=origins.__getitem__)
    if [axis for new in stored for axis in origins[new]] != _long_axes(inner.shape("input")):
        return None
    slot = dict(zip(stored, _long_axes(shape), strict=True))
    permutation = [slot.get(axis, axis) for axis in range(len(shape))]
    before = (shape[permutation.index(axis)] for axis in range(len(shape)))
    reshaped = editor.reshape(editor.operand(inner), before)
    return editor.redo(inner, {"input": reshaped}, permutation=tuple(permutation))["output"]


def _reshape_before_pad(layer: Layer[Any], editor: Editor) -> Value | None:
    """Axes of size 1 come and go before a pad, which then meets the window that it serves."""
    inner, shape = editor.writer(layer.tensor("input"), "pad"), layer.shape("output")
    groups = _merged_axes(layer.shape("input"), shape)
    if not inner or not groups or not editor.has_one_reader(layer.tensor("input")):
        return None
    if max(map(len, groups)) > 1:
        return None
    padding = tuple(inner.attributes.padding[group[0]] if group else (0, 0) for group in groups)
    unpadded = (size - sum(added) for size, added in zip(shape, padding, strict=True))
    reshaped = editor.reshape(editor.operand(inner), unpadded)
    return editor.redo(inner, {"input": reshaped}, padding=padding)["output"]


def _reshape_parts(layer: Layer[Any], editor: Editor) -> Value | None:
    """A reshape of a concat of reshapes is a concat of the parts, reshaped once."""
    concat, shape = editor.writer(layer.tensor("input"), "concat"), layer.shape("output")
    if not concat or not editor.has_one_reader(layer.tensor("input")):
        return None
    parts = list(map(editor.value, concat.tensors("inputs")))
    if not all(part.array is not None or editor.writer(part.name, "reshape") for part in parts):
        return None
    outer = math.prod(layer.shape("input")[: concat.attributes.axis])
    for axis in _long_axes(shape):
        others = math.prod(shape) // shape[axis]
        if math.prod(shape[:axis]) == outer and not any(p.type.size % others for p in parts):
            before, after = shape[:axis], shape[axis + 1 :]
            parts = [editor.reshape(p, (*before, p.type.size // others, *after)) for p in parts]
            return editor.redo(concat, {"inputs": parts}, axis=axis)["output"]
    return None


def _compose_transposes(layer: Layer[Any], editor: Editor) -> Value | None:
    source, permutation = editor.operand(layer), layer.attributes.permutation
    if inner := editor.writer(source.name, "transpose"):
        composed = (inner.attributes.permutation[axis] for axis in permutation)
        return editor.transpose(editor.operand(inner), composed)
    if keeps_order(source.shape, permutation):
        return editor.reshape(source, layer.shape("output"))
    return None


def _transpose_across_merge(layer: Layer[Any], editor: Editor) -> Value | None:
    """Two transposes compose across a reshape that only merges axes."""
    reshape = editor.writer(layer.tensor("input"), "reshape")
    if not reshape or not editor.writer(reshape.tensor("input"), "transpose"):
        return None
    source = editor.operand(reshape)
    if not (groups := _merged_axes(source.shape, layer.shape("input"))):
        return None
    order = [axis for group in layer.attributes.permutation for axis in groups[group]]
    order += (axis for axis, size in enumerate(source.shape) if size == 1)
    return editor.reshape(editor.transpose(source, order), layer.shape("output"))


def _transpose_parts(layer: Layer[Any], editor: Editor) -> Value | None:
    """A transpose of a stack that moves nothing within a part is a stack along another axis."""
    concat = editor.writer(layer.tensor("input"), "concat")
    permutation = layer.attributes.permutation
    if not concat or not editor.has_one_reader(layer.tensor("input")):
        return None
    parts = list(map(editor.value, concat.tensors("inputs")))
    if not all(keeps_order(part.shape, permutation) for part in parts):
        return None
    parts = [editor.reshape(part, (part.shape[axis] for axis in permutation)) for part in parts]
    axis = permutation.index(concat.attributes.axis % len(permutation))
    return editor.redo(concat, {"inputs": parts}, axis=axis)["output"]


def _flatten_concats(layer: Layer[Any], editor: Editor) -> Value | None:
    """A chain that grows by a part at a time is joined once, from its end."""
    rank = layer.type("output").rank

    def continues(other: Layer[Any] | None) -> bool:
        if other is None or other.node.op != "concat":
            return False
        return bool((other.attributes.axis - layer.attributes.axis) % rank == 0)

    def absorbed(tensor: str) -> bool:
        readers = editor.few_readers(tensor)
        if len(readers) != 1:
            return False
        return continues(readers[0]) and readers[0].node.reads.count(tensor) == 1

    if absorbed(layer.tensor("output")):
        return None
    parts, waiting = [], list(reversed(layer.tensors("inputs")))
    while waiting:
        tensor = waiting.pop()
        inner = editor.writer(tensor)
        if inner and continues(inner) and absorbed(tensor):
            waiting += reversed(inner.tensors("inputs"))
        else:
            parts.append(editor.value(tensor))
    if len(parts) == len(layer.tensors("inputs")) > 1:
        return None
    return editor.concat(parts, layer.attributes.axis)


def _drop_idle(layer: Layer[Any], editor: Editor) -> Value | None:
    """A broadcast, pad or tile that adds no element is a reshape."""
    source, result = editor.operand(layer), layer.type("output")
    return editor.reshape(source, result.shape) if source.type.size == result.size else None


def _tile_as_broadcast(layer: Layer[Any], editor: Editor) -> Value | None:
    source = editor.operand(layer)
    if any(min(pair) > 1 for pair in zip(source.shape, layer.attributes.repeats, strict=True)):
        return None
    return editor.broadcast(source, layer.shape("output"))


RULES: dict[str, list[LocalRule]] = {
    "reshape": [_compose_reshapes, _reshape_before_transpose, _reshape_before_pad, _reshape_parts],
    "transpose": [_compose_transposes, _transpose_across_merge, _transpose_parts],
    "concat": [_flatten_concats],
    "broadcast": [_drop_idle],
    "pad": [_drop_idle],
    "tile": [_drop_idle, _tile_as_broadcast],
}
