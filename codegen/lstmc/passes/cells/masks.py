"""A step whose new state is kept only where a mask holds becomes a step with that mask."""

from typing import Any

import numpy as np

from lstmc.building.draft import Value
from lstmc.building.editor import Editor, Replacements
from lstmc.building.views import View, Views, broadcast_positions
from lstmc.graph import BOOL
from lstmc.ops import Layer
from lstmc.ops.lstm_cell import STATES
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


def _step_behind(editor: Editor, select: Layer[Any], port: str) -> Layer[Any] | None:
    step = editor.writer(select.tensor("then"), "lstm")
    if not step or step.node.outputs.get(port) != select.tensor("then") or step.has("output"):
        return None
    whole = step.type("input").rank == 2 and select.shape("output") == step.shape(port)
    return step if whole else None


def unreshape(layer: Layer[Any], editor: Editor) -> Value | None:
    """A select of a step's result, in that result's own shape."""
    then = layer.tensor("then")
    while reshape := editor.writer(then, "reshape"):
        then = reshape.tensor("input")
    step, whole = editor.writer(then, "lstm"), layer.shape("then") == layer.shape("output")
    if not step or step.has("output") or then == layer.tensor("then") or not whole:
        return None
    views, shape = Views(editor), editor.value(then).shape
    result = View(layer.tensor("output"), np.arange(layer.type("output").size).reshape(shape))
    sides = (
        views.fetch(operand(views, layer, port, result))
        for port in ("condition", "then", "otherwise")
    )
    return editor.reshape(editor.select(*sides), layer.shape("output"))


def absorb(layer: Layer[Any], editor: Editor) -> Replacements | None:
    """The old cell must be kept. The old output may then be too, if no masked row of it is read."""
    step = _step_behind(editor, layer, "cell_state_out") or _step_behind(
        editor, layer, "output_state_out"
    )
    if not step or step.has("mask") or not (mask := row_mask(views := Views(editor), layer)):
        return None

    def is_masked(port: str, reader: Layer[Any]) -> bool:
        if reader.node.op != "select" or reader.tensor("otherwise") == step.tensor(port):
            return False
        own = row_mask(views, reader)
        kept = port != "cell_state_out" or _keeps_old(editor, reader, step, "cell_state_in")
        return kept and own is not None and own.key == mask.key

    for port in step.node.outputs:
        readers = editor.few_readers(step.tensor(port))
        if not readers or not all(is_masked(port, reader) for reader in readers):
            return None
    ports = tuple(step.node.outputs)
    results = editor.redo(step, {"mask": views.fetch(mask)}, ports, masked_output="hold")
    return {step.tensor(port): value for port, value in results.items()}


def drop_repeat(layer: Layer[Any], editor: Editor) -> Value | None:
    """A masked step has made this choice already."""
    views = Views(editor)
    for old, new in STATES.items():
        step = _step_behind(editor, layer, new)
        if step and step.has("mask") and _keeps_old(editor, layer, step, old):
            mask = row_mask(views, layer)
            if mask and mask.key == views.of(step.tensor("mask")).key:
                return editor.operand(layer, "then")
    return None
