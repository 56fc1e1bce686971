"""Recognises one step of a GRU: a blend of the state with a candidate that has a reset gate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from lstmc.building.editor import Editor, Replacements
from lstmc.building.views import View, Views
from lstmc.graph import Array
from lstmc.ops import Layer
from lstmc.ops.activations import IDENTITY, SIGMOID
from lstmc.ops.cells.gru import RECURRENT_BIAS, Gru
from lstmc.ops.fixed_point import clamp_of
from lstmc.passes.cells.gates import (
    SIXTH_OF_RELU6,
    UNIT_CLIP,
    Gate,
    read_clipped_gate,
    rows_of,
    spelt,
)
from lstmc.passes.cells.gru.blends import Blend, blends
from lstmc.passes.cells.one_state import Step, are_close, gate_weights, unmasked
from lstmc.passes.cells.sums import Sum, is_zero, operands, read_sum


@dataclass(frozen=True)
class _Recall:
    """How a candidate reads the state. It has a bias if the reset gate comes after the product."""

    reset: View
    weights: Array
    bias: Array | None
    # The rest of the candidate's sum.
    fed: Sum


def recognize_step(layer: Layer[Any], editor: Editor) -> Replacements | None:
    if not any(editor.writer(name, "multiply", "reshape") for name in layer.node.reads):
        return None
    if not (result := rows_of(layer)):
        return None
    views = Views(editor)
    for blend in blends(views, result):
        if blend.old and (step := _read_step(views, blend, blend.old, result)):
            first = _first_step(views, unmasked(views, blend.old), step)
            return {**(first.built(views) if first else {}), **step.built(views)}
    return None


def _read_step(views: Views, blend: Blend, state: View, result: View) -> Step | None:
    if not (candidate := read_clipped_gate(views, blend.new)):
        return None
    for recall in _recalls(views, candidate.sum, state):
        inputs = recall.fed.sources
        if not inputs or state.key in recall.fed.products:
            continue
        products = {**recall.fed.products, state.key: (state, recall.weights)}
        whole = replace(candidate, sum=replace(recall.fed, products=products))
        update = gate_weights(_update_gate(views, blend), inputs, state)
        reset = gate_weights(read_clipped_gate(views, recall.reset), inputs, state)
        new = gate_weights(whole, inputs, state)
        if not (update and reset and new) or update.activation == IDENTITY:
            continue
        if (update.activation, update.clip) != (reset.activation, reset.clip):
            continue
        if not _suits_clip(candidate, update.clip):
            continue
        attributes = {
            "activation": spelt(new.activation),
            "gate_activation": spelt(update.activation),
            "gate_clip": update.clip,
            "reset": "before" if recall.bias is None else "after",
        }
        others = {}
        if recall.bias is not None and recall.bias.any():
            others[RECURRENT_BIAS] = recall.bias
        gates = {"update": update, "reset": reset, "candidate": new}
        return Step(Gru, attributes, gates, others, inputs, state, result)
    return None


def _recalls(views: Views, total: Sum, state: View) -> Iterator[_Recall]:
    # reset x (R h + bias)
    for key, (term, factor) in total.scaled.items():
        for reset, recalled in operands(views, term, "multiply"):
            inner = read_sum(views, recalled)
            if not inner.scaled and list(inner.products) == [state.key]:
                weights = inner.products[state.key][1] * factor[:, None]
                yield _Recall(reset, weights, inner.bias * factor, total.without(key))
    # R (reset x h)
    for key, (rows, weights) in total.products.items():
        for reset, recalled in operands(views, rows, "multiply"):
            if recalled.key == state.key:
                yield _Recall(reset, weights, None, total.without(key))


def _update_gate(views: Views, blend: Blend) -> Gate | None:
    """The gate that keeps the state. 1 - f(s) is f(c - s), for an f that is symmetric."""
    gate = read_clipped_gate(views, blend.gate)
    if not gate or not blend.admits:
        return gate
    if gate.activation == SIGMOID:
        mirror = 0.0
    elif gate.activation == UNIT_CLIP:
        mirror = 1.0
    elif gate.activation.name == "hard_sigmoid" and gate.activation.parameters[0]:
        slope, offset = gate.activation.parameters
        mirror = (1 - 2 * offset) / slope
    else:
        return None
    if gate.clip and mirror:
        return None
    return replace(gate, sum=gate.sum.subtracted_from(mirror))


def _suits_clip(candidate: Gate, clip: float) -> bool:
    """The layer has one clip for all its sums. A clamp that lies within it hides it."""
    if candidate.clip:
        return candidate.clip == clip
    limits = clamp_of(candidate.activation)
    return not clip or (limits is not None and -clip <= limits[0] <= limits[1] <= clip)


def _first_step(views: Views, result: View, later: Step) -> Step | None:
    """The same cell from a zero state. Taken alone, it would be any gated dense layer."""
    for blend in blends(views, result):
        if blend.old or not (candidate := read_clipped_gate(views, blend.new)):
            continue
        total = _without_zeros(views, candidate.sum)
        inputs = total.sources
        fed = replace(candidate, sum=replace(total, scaled={}))
        if (
            later.starts_as("candidate", fed, inputs)
            and later.starts_as("update", _update_gate(views, blend), inputs)
            and _recalls_only_bias(views, total, later)
        ):
            return later.moved(views, inputs, None, result)
    return None


def _without_zeros(views: Views, total: Sum) -> Sum:
    """Less the terms in which the reset gate multiplies a zero."""
    for key, (_, factor) in total.scaled.items():
        if not factor.any():
            total = total.without(key)
    for key, (rows, _) in total.products.items():
        if any(is_zero(views, side) for side, _ in operands(views, rows, "multiply")):
            total = total.without(key)
    return total


def _recalls_only_bias(views: Views, total: Sum, later: Step) -> bool:
    """Whether a candidate's sum has reset x (R h + bias) for a zero h, and no other such term."""
    bias = later.other_weights.get(RECURRENT_BIAS)
    if bias is None or len(total.scaled) != 1:
        return bias is None and not total.scaled
    [(term, factor)] = total.scaled.values()
    reset = read_clipped_gate(views, term)
    is_divided = later.gates["reset"].activation == SIXTH_OF_RELU6
    if reset and is_divided and clamp_of(reset.activation) == (0, 6):
        # The sum has taken this gate's division into its factor.
        reset, factor = replace(reset, activation=SIXTH_OF_RELU6), factor * 6
    return are_close(factor, bias) and later.starts_as("reset", reset, total.sources)
