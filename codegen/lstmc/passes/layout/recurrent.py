"""What a recurrent layer absorbs: its axes' order, the direction of time, and unused steps."""

from collections.abc import Callable, Mapping
from typing import Any

from lstmc.building.draft import Operand, Value
from lstmc.building.editor import Editor, LocalRule, Replacements
from lstmc.ops import RECURRENT, Layer, as_recurrence
from lstmc.ops.axes import reshaped_axes
from lstmc.ops.recurrence import OUTPUT_STATE
from lstmc.passes.layout.slices import cut, cuts_of

_REVERSED = slice(None, None, -1)


def _sequences(
    layer: Layer[Any], editor: Editor, change: Callable[[Value], Value]
) -> Mapping[str, Operand]:
    ports = filter(layer.has, ("input", "mask"))
    return {port: change(editor.operand(layer, port)) for port in ports}


def _undone_around(
    layer: Layer[Any], editor: Editor, change: Callable[[Value], Value], **attributes: Any
) -> Replacements:
    """Apply a change that is its own inverse to the sequences on both sides of the layer."""
    inputs, ports = _sequences(layer, editor, change), tuple(layer.node.outputs)
    results = editor.redo(layer, inputs, ports, **attributes)
    return {layer.tensor(p): change(v) if p == "output" else v for p, v in results.items()}


def _absorb_transpose(layer: Layer[Any], editor: Editor) -> Replacements | None:
    inner = editor.writer(layer.tensor("input"), "transpose", "reshape")
    shape = layer.shape("input")
    if not inner or len(shape) != 3 or inner.shape("input") != (shape[1], shape[0], shape[2]):
        return None
    if inner.node.op == "reshape":
        swaps = 1 in shape[:2]
    else:
        swaps = inner.attributes.permutation == (1, 0, 2)
    if not swaps:
        return None
    time_major = not layer.attributes.time_major
    return _undone_around(layer, editor, lambda v: editor.move_axis(v, 0, 1), time_major=time_major)


def _absorb_reversal(layer: Layer[Any], editor: Editor) -> Replacements | None:
    tensor, time = layer.tensor("input"), as_recurrence(layer).time_axis
    axis: int | None = time
    if reshape := editor.writer(tensor, "reshape"):
        tensor = reshape.tensor("input")
        axis = reshaped_axes(reshape.shape("input"), reshape.shape("output")).get(time)
    inner = editor.writer(tensor, "slice")
    if not inner or axis is None or layer.type("input").rank != 3:
        return None
    if (taken := inner.attributes.ranges[axis])[0] <= taken[-1]:
        return None
    direction = "backward" if layer.attributes.direction == "forward" else "forward"
    return _undone_around(
        layer, editor, lambda v: editor.slice(v, {time: _REVERSED}), direction=direction
    )


def _last_step_from_state(layer: Layer[Any], editor: Editor) -> Replacements | None:
    """The output of the step that runs last is the final state, so no sequence need be stored."""
    tensor = layer.tensor("input")
    source = editor.writer(tensor, *RECURRENT)
    if not source or source.node.outputs.get("output") != tensor or source.type("input").rank != 3:
        return None
    cell, cuts = as_recurrence(source), cuts_of(layer)
    (steps, _), time = cell.steps_and_batch, cell.time_axis
    last = steps - 1 if source.attributes.direction == "forward" else 0
    if cuts.pop(time, None) != range(last, last + 1):
        return None
    replaced = {}
    if source.has(OUTPUT_STATE.final):
        state = editor.operand(source, OUTPUT_STATE.final)
    else:
        results = editor.redo(source, {}, (*source.node.outputs, OUTPUT_STATE.final))
        state = results.pop(OUTPUT_STATE.final)
        replaced = {source.tensor(port): value for port, value in results.items()}
    step = editor.reshape(state, (*state.shape[:time], 1, *state.shape[time:]))
    if source.has("mask") and source.attributes.masked_output == "zero":
        mask = cut(editor, editor.operand(source, "mask"), {time: range(last, last + 1)})
        zero = editor.constant(0.0)
        step = editor.select(editor.reshape(mask, (*mask.shape, 1)), step, zero)
    return {**replaced, layer.tensor("output"): cut(editor, step, cuts)}


def _single_step_as_state(layer: Layer[Any], editor: Editor) -> Replacements | None:
    """Such an output may be carried to the next step, and then needs all the state's bits."""
    cell = as_recurrence(layer)
    is_zeroed = layer.has("mask") and layer.attributes.masked_output == "zero"
    if not cell.keeps_finer_state or cell.steps_and_batch[0] > 1 or is_zeroed:
        return None
    if list(layer.node.outputs) != ["output"] or not layer.has(OUTPUT_STATE.initial):
        return None
    state = editor.redo(layer, {}, [OUTPUT_STATE.final])[OUTPUT_STATE.final]
    return {layer.tensor("output"): editor.reshape(state, layer.shape("output"))}


def stop_early(layer: Layer[Any], editor: Editor) -> Replacements | None:
    """Such as the backward half of a bidirectional layer whose last step alone is used."""
    if list(layer.node.outputs) != ["output"] or layer.type("input").rank != 3:
        return None
    readers = editor.few_readers(layer.tensor("output"))
    if not readers or any(reader.node.op != "slice" for reader in readers):
        return None
    cell = as_recurrence(layer)
    (steps, _), time = cell.steps_and_batch, cell.time_axis
    ends = [reader.attributes.ranges[time][end] for reader in readers for end in (0, -1)]
    forward = layer.attributes.direction == "forward"
    needed = range(max(ends) + 1) if forward else range(min(ends), steps)
    if len(needed) == steps:
        return None
    shorter = editor.redo(
        layer, _sequences(layer, editor, lambda v: cut(editor, v, {time: needed}))
    )
    replaced = {}
    for reader in readers:
        old = reader.attributes.ranges[time]
        moved = range(old.start - needed.start, old.stop - needed.start, old.step)
        cuts = {**cuts_of(reader), time: moved}
        replaced[reader.tensor("output")] = cut(editor, shorter["output"], cuts)
    return replaced


RULES: dict[str, list[LocalRule]] = {
    **{op: [_absorb_transpose, _absorb_reversal, _single_step_as_state] for op in RECURRENT},
    "slice": [_last_step_from_state],
}
