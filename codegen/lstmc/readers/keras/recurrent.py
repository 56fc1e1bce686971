"""The recurrent layers: their loop over one cell or a stack of them, and Bidirectional."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lstmc.building.draft import Value
from lstmc.building.stacked import RecurrentResult
from lstmc.graph import format_shape, refusal
from lstmc.readers.keras.call import Call, Lowering, Tensor, flattened
from lstmc.readers.keras.cells import CELL_KINDS, KINDS, LAYER_KINDS, cell_activations, stacked_cell
from lstmc.readers.keras.core import zeroed
from lstmc.readers.keras.masked_steps import MaskedOutput, masked_output
from lstmc.readers.keras.structure import Layer

# These are read as parts of an RNN layer, and never called alone.
CELLS = (*CELL_KINDS, "StackedRNNCells")
_MERGES = {"concat": None, "sum": "add", "mul": "multiply", "ave": "add", None: None}


@dataclass(frozen=True)
class _Pass:
    """How one layer walks its sequence."""

    backward: bool
    time_axis: int
    stateful: bool
    mask: Value | None
    masked_output: MaskedOutput


def _initial_state(call: Call) -> list[Value]:
    """It comes by keyword, or after the sequence."""
    named = [given for given in flattened(call.keyword("initial_state")) if given is not None]
    return [call.as_float(tensor.value) for tensor in named or call.tensors[1:]]


def _obeyed_mask(call: Call, initial: Sequence[Value]) -> Value | None:
    """Keras 3 hands a layer its input's mask only if that input is its one tensor argument."""
    by_hand = flattened(call.keyword("mask"))[0] is not None
    if call.version == 2 or not initial or by_hand or call.mask is None:
        return call.mask
    call.builder.note(
        f"As in Keras 3, {call.layer.name!r} ignores its mask: it has an initial_state."
    )
    return None


def _cells(call: Call) -> list[Layer]:
    if call.layer.kind in LAYER_KINDS:
        return [call.layer]
    if call.layer.kind != "RNN":
        raise refusal(f"expected a recurrent layer, found {call.layer.kind!r}")
    outer = call.layer.child("cell")
    cells = outer.children.get("cells", [outer])
    for cell in cells:
        if cell.kind not in CELL_KINDS:
            raise refusal(f"expected a recurrent cell, found {cell.kind!r}")
    return cells


def _run_cell(call: Call, x: Value, initial: Sequence[Value], walk: _Pass) -> RecurrentResult:
    cell = stacked_cell(call, x.shape[-1])
    attributes: dict[str, Any] = {
        **cell_activations(call),
        "direction": "backward" if walk.backward else "forward",
        "time_major": not walk.time_axis,
    }
    if walk.mask is not None and walk.masked_output is not MaskedOutput.ZERO:
        attributes["masked_output"] = "hold"
    if walk.stateful:
        return cell.run_carried(call.builder, x, mask=walk.mask, **attributes)
    return cell.run(call.builder, x, initial, walk.mask, **attributes)


def _is_stateful(call: Call, has_initial: bool) -> bool:
    if not call.option("stateful", False):
        return False
    if has_initial and call.version == 3:
        return False  # The state is stored, and never read.
    if has_initial or call.layer.identity in call.lowerer.stateful:
        raise refusal(
            "a stateful layer that has an initial_state or is called twice is not supported",
            "Pass its state in and out instead, and keep it with --state.",
        )
    call.lowerer.stateful.add(call.layer.identity)
    call.builder.note("A stateful layer goes on from call to call; a reset is its reset_states().")
    return True


def _started(call: Call, mask: Value, walk: _Pass) -> Value:
    """Whether each step is at or after the first that the mask lets through."""
    builder, steps = call.builder, mask.shape[walk.time_axis]
    order = np.arange(steps, dtype=np.float32)
    if walk.backward:
        order = np.flip(order)
    places = builder.constant(np.expand_dims(order, 1 - walk.time_axis), "places")
    never = np.array(steps, np.float32)
    valid = builder.select(mask, places, never)
    axes = (walk.time_axis,)
    first = builder.apply("reduce", {"input": valid}, kind="min", axes=axes, keep_dims=True)
    return builder.binary("greater_equal", places, first)


def _output(call: Call, result: RecurrentResult, walk: _Pass, from_zero: bool) -> Value:
    """The sequence in the input's order, or the last output.

    The cell repeats its state in a masked step. That is the previous output, except before the
    first valid step, where the previous output is zero whatever the state.
    """
    builder, mask, rule = call.builder, walk.mask, walk.masked_output
    sequences = call.option("return_sequences", False)
    y = result.sequence if sequences else result.states[0]
    if mask is None or rule is MaskedOutput.STATE:
        return y
    if rule is MaskedOutput.ZERO:
        last = 0 if walk.backward else -1
        return y if sequences else builder.index(result.sequence, walk.time_axis, last)
    if not from_zero and sequences:
        y = zeroed(call, y, _started(call, mask, walk))
    elif not from_zero:
        any_valid = builder.apply("reduce", {"input": mask}, kind="any", axes=(walk.time_axis,))
        y = zeroed(call, y, any_valid)
    if rule is MaskedOutput.PREVIOUS_WITH_MIRRORED_ZEROS:
        y = zeroed(call, y, builder.slice(mask, {walk.time_axis: slice(None, None, -1)}))
    return y


def _refuse_old_stack(call: Call, rule: MaskedOutput, *, has_initial: bool) -> None:
    """Early releases list the cells' states from the top, and mask with the first in the list."""
    may_reverse = call.dialect.release < (2, 2, 3)
    shows_states = has_initial or call.option("return_state", False)
    repeats_first = rule is MaskedOutput.STATE and call.version == 2
    top_is_first = may_reverse and call.dialect.is_standalone
    if (shows_states and may_reverse) or (repeats_first and not top_is_first):
        raise refusal(
            "this release of Keras mixes up the states of stacked cells",
            "Give each cell a layer of its own.",
        )


def _run(
    call: Call, initial: Sequence[Value], *, wrapped: bool = False, flipped: bool = False
) -> tuple[Tensor, list[Value]]:
    """A layer's output and final states. Bidirectional has `wrapped` both and `flipped` one."""
    x, cells = call.as_float(call.tensors[0].value), _cells(call)
    mask = call.mask if wrapped else _obeyed_mask(call, initial)
    if x.rank != 3:
        raise refusal(f"expected a sequence of 3 axes, found shape {format_shape(x.shape)}")
    counts = [len(KINDS[cell.kind].states) for cell in cells]
    if initial and len(initial) != sum(counts):
        raise refusal(f"expected {sum(counts)} initial states, found {len(initial)}")
    sequences, zero = call.option("return_sequences", False), call.option("zero_output_for_mask", 0)
    if wrapped:
        zero = sequences and call.dialect.bidirectional_zeroes_masked_steps
    stateful = _is_stateful(call, bool(initial))
    from_zero, rule = not (initial or stateful), MaskedOutput.ZERO
    if mask is not None:
        rule = masked_output(call, zero_asked=bool(zero), from_zero=from_zero)
    if len(cells) > 1:
        _refuse_old_stack(call, rule, has_initial=bool(initial))
    walk = _Pass(
        backward=bool(call.option("go_backwards", False)),
        time_axis=0 if call.option("time_major", False) else 1,
        stateful=stateful,
        mask=None if mask is None else call.builder.reshape(mask, x.shape[:2]),
        masked_output=rule,
    )
    states: list[Value] = []
    for cell, count in zip(cells, counts, strict=True):
        own = initial[len(states) : len(states) + count]
        if cell is call.layer:
            result = _run_cell(call, x, own, walk)
        else:
            with call.lowerer.reading(cell, []) as inner:
                result = _run_cell(inner, x, own, walk)
        x, states = result.sequence, [*states, *result.states]
    y = _output(call, result, walk, from_zero)
    # Keras leaves a backward layer's output in the order in which it was made, but not its mask.
    if sequences and walk.backward != flipped:
        y = call.builder.slice(y, {walk.time_axis: slice(None, None, -1)})
    output = Tensor(y, call.mask if sequences else None)
    return output, states if call.option("return_state", False) else []


def _layer(call: Call) -> list[Tensor]:
    y, states = _run(call, _initial_state(call))
    return [y, *map(Tensor, states)]


def _bidirectional(call: Call) -> list[Tensor]:
    builder, initial = call.builder, _initial_state(call)
    mode = call.choice("merge_mode", list(_MERGES))
    given, half = Tensor(call.tensors[0].value, _obeyed_mask(call, initial)), len(initial) // 2
    outputs: list[Tensor] = []
    states: list[Tensor] = []
    for side, option, own in (
        ("forward", "layer", initial[:half]),
        ("backward", "backward_layer", initial[half:]),
    ):
        with (
            builder.labelled(f"{call.layer.name}.{side}"),
            call.lowerer.reading(call.layer.child(option), [given]) as inner,
        ):
            y, final = _run(inner, own, wrapped=True, flipped=side == "backward")
        outputs.append(Tensor(y.value, call.mask if y.value.rank == 3 else None))
        states += map(Tensor, final)
    if mode is None:
        return outputs + states
    forward, backward = (y.value for y in outputs)
    if op := _MERGES[mode]:
        merged = builder.binary(op, forward, backward)
    else:
        merged = builder.concat([forward, backward], -1)
    if mode == "ave":
        merged = builder.binary("multiply", merged, 0.5)
    return [Tensor(merged, outputs[0].mask), *states]


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(LAYER_KINDS, _layer),
    "Bidirectional": _bidirectional,
    "RNN": _layer,
}
