"""Recognises one step of a cell: h = gate(zo) x act(c), where c = gate(zf) x old + gate(zi) x g.

Elements are followed one by one, so the gates' order and the way they are cut apart do not matter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lstmc.building.draft import Operand
from lstmc.building.editor import Editor, Replacements
from lstmc.building.views import View, Views
from lstmc.graph import Array
from lstmc.ops import Layer
from lstmc.ops.activations import IDENTITY, Activation
from lstmc.ops.cells.lstm import (
    BIASES,
    BIASES_BEFORE_NORM,
    GATES,
    INPUT_WEIGHTS,
    NORM_WEIGHTS,
    PEEPHOLES,
    RECURRENT_WEIGHTS,
    Lstm,
)
from lstmc.passes.cells.gates import Gate, activated, read_gate, rows_of, spelt, unclipped
from lstmc.passes.cells.lstm.norms import (
    NormalizedGate,
    fill_their_rows,
    left_over,
    read_normalized_gate,
)
from lstmc.passes.cells.sums import Sum, constant_row, operands, read_sum


@dataclass(frozen=True)
class _Update:
    """A new cell. It has no forget gate where a zero state was folded, or no input gate (CIFG)."""

    gates: dict[str, Gate]
    old: View | None
    clip: float = 0


def recognize_step(layer: Layer[Any], editor: Editor) -> Replacements | None:
    if not (hidden := rows_of(layer)):
        return None
    views = Views(editor)
    for opening, squashed in operands(views, hidden, "multiply"):
        activation, cell = activated(views, squashed)
        if not np.array_equal(cell.positions, hidden.positions):
            continue
        if editor.value(cell.tensor).type.size != hidden.positions.size:
            continue
        if not (output_gate := _read_gate(views, opening)) or output_gate.activation == IDENTITY:
            continue
        for update in _updates(views, cell, output_gate.activation):
            gates = {**update.gates, "output": output_gate}
            if not (normalized := _normalized(views, gates)):
                continue
            gates, norm_attributes = normalized
            if not (ports := _ports(editor, views, gates, update.old, cell)):
                continue
            results = editor.node(
                "lstm",
                ports,
                [state.final for state in Lstm.states],
                activation=spelt(gates["cell"].activation),
                gate_activation=spelt(output_gate.activation),
                output_activation=spelt(activation),
                cell_clip=update.clip,
                **norm_attributes,
            )
            return {
                view.tensor: editor.reshape(value, editor.value(view.tensor).shape)
                for view, value in zip((hidden, cell), results.values(), strict=True)
            }
    return None


def _read_gate(views: Views, view: View) -> Gate | None:
    return read_gate(views, view) or read_normalized_gate(views, view)


def _updates(views: Views, cell: View, gating: Activation) -> Iterator[_Update]:
    clip, inner = unclipped(views, cell)
    if clip:
        yield from (replace(update, clip=clip) for update in _updates(views, inner, gating))
    yield from (_Update(gates, None) for gates, _ in _admissions(views, cell, gating))
    for kept, added in operands(views, cell, "add"):
        for opening, old in operands(views, kept, "multiply"):
            if not (forget := _read_gate(views, opening)) or forget.activation != gating:
                continue
            for gates, coupled_to in _admissions(views, added, gating):
                if coupled_to is None or coupled_to.key == opening.key:
                    yield _Update({**gates, "forget": forget}, old)


def _admissions(
    views: Views, added: View, gating: Activation
) -> Iterator[tuple[dict[str, Gate], View | None]]:
    """The gates of what enters the cell, and the forget gate if the input gate is 1 less that."""
    for opening, news in operands(views, added, "multiply"):
        coupled_to = None
        for one, other in operands(views, opening, "subtract"):
            if (row := constant_row(views, one)) is not None and (row == 1).all():
                opening = coupled_to = other
        gate = _read_gate(views, opening)
        if gate and gate.activation == gating and (candidate := _read_gate(views, news)):
            yield {"forget" if coupled_to else "input": gate, "cell": candidate}, coupled_to


def _normalized(
    views: Views, gates: dict[str, Gate]
) -> tuple[dict[str, Gate], dict[str, Any]] | None:
    """The gates and the attributes of their normalisation. None unless the layer has that form."""
    norms = [gate.norm for gate in gates.values() if isinstance(gate, NormalizedGate)]
    if not norms:
        return gates, {}
    if len(norms) < len(gates) or len({norm.epsilon for norm in norms}) > 1:
        return None
    attributes: dict[str, Any] = {"norm_epsilon": norms[0].epsilon}
    if all(fill_their_rows([norm]) for norm in norms):
        return gates, attributes
    # A forget gate that was folded away with a zero state still counts in the mean.
    if "forget" not in gates and (sums := left_over(norms)):
        nothing = np.zeros(sums.shape[1])
        norms.append(replace(norms[0], sums=sums, gain=nothing, shift=nothing))
        forget = NormalizedGate(IDENTITY, read_sum(views, sums), norm=norms[-1])
        gates = {**gates, "forget": forget}
    if not fill_their_rows(norms) or any(gate.sum.scaled for gate in gates.values()):
        return None
    return gates, {**attributes, "norm_span": "all"}


def _norm_ports(gates: dict[str, Gate], names: Sequence[str], cells: int) -> dict[str, Operand]:
    """A normalised gate's own bias comes after the normalisation."""
    ports: dict[str, Operand] = {}
    has_bias_before = any(gate.sum.bias.any() for gate in gates.values())
    for name in names:
        gain = shift = before = np.zeros(cells)
        if isinstance(gate := gates.get(name), NormalizedGate):
            gain, shift, before = gate.norm.gain, gate.norm.shift, gate.sum.bias
        ports[NORM_WEIGHTS[name]], ports[BIASES[name]] = gain, shift
        if has_bias_before:
            ports[BIASES_BEFORE_NORM[name]] = before
    return ports


def _ports(
    editor: Editor, views: Views, gates: dict[str, Gate], old: View | None, new: View
) -> dict[str, Operand] | None:
    """None unless all gates read the same rows, and beside them at most the cell."""
    sources = [view for view, _ in gates["cell"].sum.products.values()]
    seen = {"input": old, "forget": old, "cell": None, "output": new}
    for name, gate in gates.items():
        allowed = {view.key for view in (seen[name],) if view}
        if gate.sum.products.keys() != {s.key for s in sources} or gate.sum.scaled.keys() - allowed:
            return None
    (batch, cells), hidden = new.shape, _hidden_among(editor, sources, old)
    fed = [source for source in sources if source is not hidden]
    x = editor.concat([views.fetch(s) for s in fed] or [editor.constant(np.zeros((batch, 1)))], 1)
    ports: dict[str, Operand] = {
        "input": x,
        "output_state_in": views.fetch(hidden) if hidden else None,
        "cell_state_in": views.fetch(old) if old else None,
    }
    peeps = any(gate.sum.scaled for gate in gates.values())
    names = GATES if "input" in gates else GATES[1:]
    for name in names:
        total = gates[name].sum if name in gates else Sum(np.zeros(cells))
        ports[INPUT_WEIGHTS[name]] = _weights(total, fed, (cells, x.shape[1]))
        ports[RECURRENT_WEIGHTS[name]] = _weights(total, [hidden] if hidden else [], (cells, cells))
        ports[BIASES[name]] = total.bias
        if peeps and name in PEEPHOLES:
            ports[PEEPHOLES[name]] = sum((w for _, w in total.scaled.values()), np.zeros(cells))
    if isinstance(gates["cell"], NormalizedGate):
        ports |= _norm_ports(gates, names, cells)
    return ports


def _weights(total: Sum, sources: list[View], shape: tuple[int, int]) -> Array:
    parts = [total.products[source.key][1] for source in sources if total.products]
    return np.hstack(parts) if parts else np.zeros(shape)


def _hidden_among(editor: Editor, sources: list[View], old: View | None) -> View | None:
    """Any source of the cell's width would compute the same; the true one lets steps join up."""
    if old is None:
        return None
    fitting = [source for source in sources if source.shape == old.shape]
    earlier = editor.writer(old.tensor, "lstm")
    for source in fitting:
        if earlier and source.tensor in earlier.node.writes:
            return source
    if len(sources) == 1:
        return None

    def likelihood(source: View) -> tuple[bool, ...]:
        given = editor.writer(source.tensor) is None
        return source.tensor in editor.graph.state, source.tensor == old.tensor, given

    if editor.value(old.tensor).array is not None:
        fitting = [source for source in fitting if any(likelihood(source))]
    return max(reversed(fitting), key=likelihood, default=None)
