"""A step whose new state is kept only where a mask holds becomes a step with that mask."""

from typing import Any

import numpy as np

from lstmc.building.draft import Value
from lstmc.building.editor import Editor, Replacements
from lstmc.building.views import View, Views, broadcast_positions
from lstmc.graph import BOOL
from lstmc.ops import RECURRENT, Layer, as_recurrence
from lstmc.ops.recurrence import StatePorts
from lstmc.passes.cells.sums import operand, operands


def blend_as_select(layer: Layer[Any], editor: Editor) -> Value | None:
    """tf2onnx writes a select as cast(m) x a + cast(not m) x b."""
    if not all(editor.writer(name, "multiply", "reshape") for name in layer.node.reads):
        return None
    views = Views(editor)
    for sides in operands(views, views.of(layer.tensor("output")), "add"):
        on, off = (_switched(views, side) for side in sides)
        negation = editor.writer(off[0].tensor, "not") if off else None
        if on and off and negation and operand(views, negation, "input", off[0]).key == on[0].key:
            return editor.select(*map(views.fetch, (on[0], on[1], off[1])))
    return None


def _switched(views: Views, view: View) -> tuple[View, View] | None:
    """The boolean and the number, where the view is their product."""
    for switch, number in operands(views, view, "multiply"):
        cast = views.builder.writer(switch.tensor, "cast")
        if cast and cast.type("input").dtype == BOOL:
            return operand(views, cast, "input", switch), number
    return None


def row_mask(views: Views, select: Layer[Any]) -> View | None:
    """The condition, if a select of [batch, width] has one for each row."""
    shape = select.shape("output")
    if len(shape) != 2:
        return None
    places = np.arange(select.type("output").size).reshape(shape)
    places = broadcast_positions(places, shape, select.shape("condition"))
    view = views.traced(select.tensor("condition"), places)
    first = view.positions[:, 0]
    return View(view.tensor, first) if (first == view.positions.T).all() else None


def _keeps_old(editor: Editor, select: Layer[Any], step: Layer[Any], port: str) -> bool:
    views, otherwise = Views(editor), editor.operand(select, "otherwise")
    if not step.has(port):
        return otherwise.array is not None and not otherwise.array.any()
    old = editor.operand(step, port)
    if old.array is not None and otherwise.array is not None:
        return bool((old.array == otherwise.array).all())
    return old.shape == otherwise.shape and views.of(old.name).key == views.of(otherwise.name).key


def _state_behind(editor: Editor, select: Layer[Any]) -> tuple[Layer[Any], StatePorts] | None:
    """The single step whose new state a select takes, and which state that is."""
    new = select.tensor("then")
    step = editor.writer(new, *RECURRENT)
    if not step or step.has("output") or step.type("input").rank != 2:
        return None
    if select.shape("output") != select.shape("then"):
        return None
    states = as_recurrence(step).states
    return step, next(state for state in states if step.node.outputs.get(state.final) == new)


def unreshape(layer: Layer[Any], editor: Editor) -> Value | None:
    """A select of a step's result, in that result's own shape."""
    then = layer.tensor("then")
    while reshape := editor.writer(then, "reshape"):
        then = reshape.tensor("input")
    step, whole = editor.writer(then, *RECURRENT), layer.shape("then") == layer.shape("output")
    if not step or step.has("output") or then == layer.tensor("then") or not whole:
        return None
    views, shape = Views(editor), editor.value(then).shape
    result = View(layer.tensor("output"), np.arange(layer.type("output").size).reshape(shape))
    ports = ("condition", "then", "otherwise")
    sides = [views.fetch(operand(views, layer, port, result)) for port in ports]
    return editor.reshape(editor.select(*sides), layer.shape("output"))


def absorb(layer: Layer[Any], editor: Editor) -> Replacements | None:
    """The last state must be kept. Others may then be too, if no masked row of them is read."""
    views, behind = Views(editor), _state_behind(editor, layer)
    if not behind or behind[0].has("mask") or not (mask := row_mask(views, layer)):
        return None
    step, memory = behind[0], as_recurrence(behind[0]).states[-1]

    def is_masked(port: str, reader: Layer[Any]) -> bool:
        if reader.node.op != "select" or reader.tensor("otherwise") == step.tensor(port):
            return False
        own = row_mask(views, reader)
        return own is not None and own.key == mask.key

    for port in step.node.outputs:
        readers = editor.few_readers(step.tensor(port))
        if not readers or not all(is_masked(port, reader) for reader in readers):
            return None
        # Where the last state is the output too, a second select may give zeros in its place.
        keeps = (_keeps_old(editor, reader, step, memory.initial) for reader in readers)
        if port == memory.final and not any(keeps):
            return None
    ports = tuple(step.node.outputs)
    results = editor.redo(step, {"mask": views.fetch(mask)}, ports, masked_output="hold")
    return {step.tensor(port): value for port, value in results.items()}


def drop_repeat(layer: Layer[Any], editor: Editor) -> Value | None:
    """A masked step has made this choice already."""
    if not (behind := _state_behind(editor, layer)):
        return None
    views, (step, state) = Views(editor), behind
    if not step.has("mask") or not _keeps_old(editor, layer, step, state.initial):
        return None
    mask = row_mask(views, layer)
    is_same_mask = mask and mask.key == views.of(step.tensor("mask")).key
    return editor.operand(layer, "then") if is_same_mask else None
