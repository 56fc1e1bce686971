"""Moves transposes and reshapes past the layers that ignore them, or into those that can."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from lstmc.building.draft import Value
from lstmc.building.editor import Editor, LocalRule
from lstmc.ops import OPERATIONS, Layer
from lstmc.ops.axes import reshaped_axes
from lstmc.ops.elementwise import Elementwise
from lstmc.ops.normalization import RowWise
from lstmc.ops.reductions import Reducing
from lstmc.ops.windows import Windowed
from lstmc.passes.layout.shapes import keeps_order


def _inverse(permutation: Sequence[int]) -> list[int]:
    return [permutation.index(axis) for axis in range(len(permutation))]


def _permutation(editor: Editor, tensor: str) -> tuple[int, ...] | None:
    inner = editor.writer(tensor, "transpose")
    return tuple(inner.attributes.permutation) if inner else None


def _untransposed(
    editor: Editor, operands: Sequence[Value], permutation: Sequence[int]
) -> list[Value] | None:
    """Each operand as it was before the transpose, unless that takes a copy of one."""
    inverse, rank = _inverse(permutation), len(permutation)
    shapes = [(1,) * (rank - operand.rank) + operand.shape for operand in operands]
    for operand, shape in zip(operands, shapes, strict=True):
        cancels = False
        if (inner := editor.writer(operand.name, "transpose")) and operand.rank == rank:
            composed = [inner.attributes.permutation[axis] for axis in inverse]
            cancels = keeps_order(inner.shape("input"), composed)
        if not (cancels or operand.array is not None or keeps_order(shape, inverse)):
            return None
    reshaped = map(editor.reshape, operands, shapes)
    return [editor.transpose(each, inverse) if each.type.size > 1 else each for each in reshaped]


def _transpose_past_elementwise(layer: Layer[Any], editor: Editor) -> Value | None:
    operands = [editor.operand(layer, port) for port in layer.node.inputs]
    for operand in operands:
        permutation = _permutation(editor, operand.name)
        if not permutation or operand.shape != layer.shape("output"):
            continue
        if before := _untransposed(editor, operands, permutation):
            result = editor.redo(layer, dict(zip(layer.node.inputs, before, strict=True)))
            return editor.transpose(result["output"], permutation)
    return None


def _reshape_past_elementwise(layer: Layer[Any], editor: Editor) -> Value | None:
    """The live operands are all reshaped alike, and constants vary only along axes that stay."""
    shape = layer.shape("output")
    operands = {port: editor.operand(layer, port) for port in layer.node.inputs}
    sources = {}
    for port, operand in operands.items():
        if operand.array is None:
            reshape = editor.writer(operand.name, "reshape")
            if not reshape or operand.shape != shape:
                return None
            sources[port] = editor.operand(reshape)
    if len({value.shape for value in sources.values()}) != 1:
        return None
    old = next(iter(sources.values())).shape
    old_axis = reshaped_axes(old, shape)
    for port in [port for port in operands if port not in sources]:
        constant, sizes = operands[port], [1] * len(old)
        for axis, size in enumerate(constant.shape, len(shape) - constant.rank):
            if axis in old_axis:
                sizes[old_axis[axis]] = size
        if math.prod(sizes) != constant.type.size:
            return None
        while sizes[:1] == [1]:
            del sizes[0]
        sources[port] = editor.reshape(constant, sizes)
    return editor.reshape(editor.redo(layer, sources)["output"], shape)


def _past_rows(layer: Layer[Any], editor: Editor) -> Value | None:
    """A layer that works along the last axis lets pass whatever leaves that axis alone."""
    rows = editor.operand(layer)
    inner = editor.writer(rows.name, "reshape", "transpose")
    if not inner or not rows.rank or inner.shape("input")[-1:] != rows.shape[-1:]:
        return None
    permutation = _permutation(editor, rows.name)
    regrouped = layer.has("weights") and layer.shape("weights")[1] != rows.shape[-1]
    if regrouped or (permutation and permutation[-1] != rows.rank - 1):
        return None
    result = editor.redo(layer, {"input": editor.operand(inner)})["output"]
    if permutation:
        return editor.transpose(result, permutation)
    return editor.reshape(result, layer.shape("output"))


def _show_rows(layer: Layer[Any], editor: Editor) -> Value | None:
    """Spells out the reshape of a fully connected layer that cuts its own rows."""
    source, depth = editor.operand(layer), layer.shape("weights")[1]
    if source.shape[-1] == depth:
        return None
    rows = editor.reshape(source, (source.type.size // depth, depth))
    return editor.redo(layer, {"input": rows})["output"]


def _transpose_into_weights(layer: Layer[Any], editor: Editor) -> Value | None:
    """Flattening channels first or channels last differs only in the order of the columns."""
    reshape = editor.writer(layer.tensor("input"), "reshape")
    transpose = editor.writer(reshape.tensor("input"), "transpose") if reshape else None
    if not transpose or not editor.has_one_reader(layer.tensor("weights")):
        return None
    source, weights = editor.operand(transpose), layer.constant("weights")
    depth = weights.shape[1]
    places = np.arange(source.type.size).reshape(source.shape)
    rows = places.transpose(transpose.attributes.permutation).reshape(-1, depth)
    if rows[0].max() >= depth or (rows != rows[0] + depth * np.arange(len(rows))[:, None]).any():
        return None
    flat = editor.reshape(source, layer.shape("input"))
    return editor.redo(layer, {"input": flat, "weights": weights[:, np.argsort(rows[0])]})["output"]


def _transpose_past_pad(layer: Layer[Any], editor: Editor) -> Value | None:
    if not (inner := editor.writer(layer.tensor("input"), "transpose")):
        return None
    permutation = inner.attributes.permutation
    padding = tuple(layer.attributes.padding[axis] for axis in _inverse(permutation))
    padded = editor.redo(layer, {"input": editor.operand(inner)}, padding=padding)
    return editor.transpose(padded["output"], permutation)


def _absorb_pad(layer: Layer[Any], editor: Editor) -> Value | None:
    """A pad with the value that a window assumes outside its input becomes its own padding."""
    pad = editor.writer(layer.tensor("input"), "pad")
    if not pad or pad.attributes.mode != "constant":
        return None
    batch, *added, channels = pad.attributes.padding
    if any((*batch, *channels)):
        return None
    window = OPERATIONS[layer.node.op]
    assert isinstance(window, Windowed)
    wider = tuple(
        (a + c, b + d) for (a, b), (c, d) in zip(window.padding(layer), added, strict=True)
    )
    if not (changes := window.with_padding(layer, wider, pad.attributes.value)):
        return None
    return editor.redo(layer, {"input": editor.operand(pad)}, **changes)["output"]


def _transpose_past_concat(layer: Layer[Any], editor: Editor) -> Value | None:
    parts = list(map(editor.value, layer.tensors("inputs")))
    match editor.few_readers(layer.tensor("output")):
        case [reader] if reader.node.op == "transpose":
            # That one will pass into the parts, and cost nothing there.
            if all(keeps_order(part.shape, reader.attributes.permutation) for part in parts):
                return None
    permutation = next(filter(None, (_permutation(editor, part.name) for part in parts)), None)
    if not permutation or not (before := _untransposed(editor, parts, permutation)):
        return None
    joined = editor.redo(layer, {"inputs": before}, axis=permutation[layer.attributes.axis])
    return editor.transpose(joined["output"], permutation)


def _transpose_past_reduction(layer: Layer[Any], editor: Editor) -> Value | None:
    if not (inner := editor.writer(layer.tensor("input"), "transpose")):
        return None
    attributes, permutation = layer.attributes, inner.attributes.permutation
    reducing = OPERATIONS[layer.node.op]
    assert isinstance(reducing, Reducing)
    gone = sorted(permutation[axis] for axis in reducing.axes(layer))
    reduced = editor.redo(layer, {"input": editor.operand(inner)}, **reducing.with_axes(gone))[
        "output"
    ]
    kept = [axis for axis in permutation if attributes.keep_dims or axis not in gone]
    return editor.transpose(reduced, map(sorted(kept).index, kept))


def _rules() -> dict[str, list[LocalRule]]:
    rules: dict[str, list[LocalRule]] = defaultdict(list)
    for name, operation in OPERATIONS.items():
        if isinstance(operation, Elementwise):
            rules[name] += [_transpose_past_elementwise, _reshape_past_elementwise]
        elif isinstance(operation, RowWise):
            rules[name] += [_past_rows]
        elif isinstance(operation, Windowed):
            rules[name] += [_absorb_pad]
        elif isinstance(operation, Reducing):
            rules[name] += [_transpose_past_reduction]
    return {
        **rules,
        "fully_connected": [_show_rows, _past_rows, _transpose_into_weights],
        "pad": [_transpose_past_pad],
        "concat": [_transpose_past_concat],
    }


RULES = _rules()
