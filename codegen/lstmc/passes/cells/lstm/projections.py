"""A linear layer after a step is its projection, if the next step reads that in place of h."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lstmc.building.draft import Operand, Value
from lstmc.building.editor import Editor, Replacements
from lstmc.building.views import View, Views
from lstmc.graph import FLOAT32, Array, Graph
from lstmc.ops import Layer, layers
from lstmc.ops.cells.lstm import INPUT_WEIGHTS, RECURRENT_WEIGHTS, Lstm
from lstmc.passes.cells.chains import sole_reader
from lstmc.passes.cells.gates import rows_of, unclipped
from lstmc.passes.cells.sums import read_sum, side_by_side

# A product, its bias, or a clip.
_LAST_OPERATIONS = ("fully_connected", "add", "activation", "minimum", "maximum")


@dataclass(frozen=True)
class _Projection:
    step: Layer[Any]
    output: View
    weights: Array
    bias: Array
    clip: float

    def is_that_of(self, step: Layer[Any]) -> bool:
        bias = step.constant("projection_bias") if step.has("projection_bias") else 0
        return (
            Lstm(step).projected
            and step.attributes.proj_clip == self.clip
            and np.array_equal(step.constant("projection_weights"), self.weights)
            and bool(np.all(bias == self.bias))
        )


@dataclass(frozen=True, eq=False)
class _Source:
    """Rows that a step reads, with their weights: [gates, cells, width]."""

    rows: View
    weights: Array


def absorb_projections(graph: Graph) -> Graph:
    if not any(map(_is_plain_step, layers(graph))):
        return graph
    rules = dict.fromkeys(_LAST_OPERATIONS, (_absorb,))
    return Editor(graph).edit({**rules, "fully_connected": (_absorb, _step_by_step)})


def _step_by_step(layer: Layer[Any], editor: Editor) -> Value | None:
    """LiteRT's converter projects every step's h a second time, all in one product."""
    views, (width, cells) = Views(editor), layer.shape("weights")
    given = views.of(layer.tensor("input"))
    if not (concat := editor.writer(given.tensor, "concat")):
        return None
    parts = list(map(editor.value, concat.tensors("inputs")))
    if not parts[0].shape[-1] == concat.shape("output")[-1] == cells:
        return None
    # The step that runs last has no product of its own, and it may be at either end.
    if not any(_own_product(editor, views, part, layer) for part in (parts[0], parts[-1])):
        return None
    rows, columns = np.divmod(given.positions.reshape(-1, cells), cells)
    if (rows != rows[:, :1]).any() or (columns != np.arange(cells)).any():
        return None

    def projected(part: Value) -> Value:
        own = _own_product(editor, views, part, layer)
        product = own or editor.redo(layer, {"input": part})["output"]
        return editor.reshape(product, (*part.shape[:-1], width))

    steps = editor.concat(list(map(projected, parts)), concat.attributes.axis)
    wanted = View(steps.name, rows[:, :1] * width + np.arange(width))
    return editor.reshape(views.fetch(wanted), layer.shape("output"))


def _own_product(editor: Editor, views: Views, part: Value, dense: Layer[Any]) -> Value | None:
    """What `dense` would make of a part that is a step's h, if another layer has made it."""
    h = views.of(part.name)
    if not editor.writer(h.tensor, "lstm") or h.key != views.of(h.tensor).key:
        return None
    readers = editor.few_readers(h.tensor)
    while readers:
        reader = readers.pop()
        if reader.node.op == "reshape":
            readers += editor.few_readers(reader.tensor("output"))
        elif _parameters(reader) == _parameters(dense):
            return editor.operand(reader, "output")
    return None


def _parameters(layer: Layer[Any]) -> tuple[object, ...]:
    return layer.node.op, layer.attributes, {**layer.node.inputs, "input": None}


def _absorb(layer: Layer[Any], editor: Editor) -> Replacements | None:
    views = Views(editor)
    if not (projection := _read(editor, views, layer)):
        return None
    step, sources = projection.step, _sources(views, projection.step)
    if hidden := _fed_back(editor, views, projection, sources):
        return _projected(editor, views, projection, sources, hidden)
    # Only the next step shows what the first one is. It may start from a state that was folded.
    later = step.has("cell_state_out") and sole_reader(editor, step.tensor("cell_state_out"))
    if not later or not _is_plain_step(later):
        return None
    for carried in _sources(views, later):
        if carried.rows.key == projection.output.key:
            alike = (each for each in sources if np.array_equal(each.weights, carried.weights))
            return _projected(editor, views, projection, sources, next(alike, None))
    return None


def _is_plain_step(layer: Layer[Any]) -> bool:
    return (
        layer.node.op == "lstm"
        and layer.type("input").rank == 2
        and not any(map(layer.has, ("mask", "output", "projection_weights")))
        and layer.attributes.precision == layer.attributes.recurrent_precision == "f32"
    )


def _read(editor: Editor, views: Views, layer: Layer[Any]) -> _Projection | None:
    """A layer's output as a linear function of a step's h, which nothing else may need."""
    if not (output := rows_of(layer)):
        return None
    clip, linear = unclipped(views, output)
    total = read_sum(views, linear)
    if total.scaled or len(total.products) != 1:
        return None
    ((rows, weights),) = total.products.values()
    step = editor.writer(rows.tensor, "lstm")
    if not step or not _is_plain_step(step) or not sole_reader(editor, rows.tensor):
        return None
    if step.node.outputs.get("output_state_out") != rows.tensor:
        return None
    whole = views.of(rows.tensor)
    if (rows.key, rows.shape) != (whole.key, whole.shape):
        return None
    return _Projection(step, output, weights.astype(FLOAT32), total.bias.astype(FLOAT32), clip)


def _sources(views: Views, step: Layer[Any]) -> list[_Source]:
    """With no h of its own to read, a step was given any source of that width as its h."""
    gates, sources = Lstm(step).gates, []
    for port, family in (("input", INPUT_WEIGHTS), ("output_state_in", RECURRENT_WEIGHTS)):
        if step.has(port):
            weights = np.stack([step.constant(family[gate]) for gate in gates])
            parts = side_by_side(views, views.of(step.tensor(port)))
            sources += [_Source(rows, weights[..., columns]) for rows, columns in parts]
    return sources


def _fed_back(
    editor: Editor, views: Views, projection: _Projection, sources: list[_Source]
) -> _Source | None:
    """The source that is the same projection a step before: in a chain, or kept as state."""
    for source in sources:
        if source.rows.shape != projection.output.shape:
            continue
        earlier = editor.writer(source.rows.tensor, "lstm")
        if earlier and projection.is_that_of(earlier):
            return source
        state = editor.graph.state.get(source.rows.tensor)
        if state and views.of(editor.latest(state.source)).key == projection.output.key:
            return source
    return None


def _projected(
    editor: Editor,
    views: Views,
    projection: _Projection,
    sources: list[_Source],
    hidden: _Source | None,
) -> Replacements | None:
    step, fed = projection.step, [source for source in sources if source is not hidden]
    if not fed:
        return None
    gates, (width, cells) = Lstm(step).gates, projection.weights.shape
    forward = np.concatenate([source.weights for source in fed], axis=-1)
    recurrent = hidden.weights if hidden else np.zeros((len(gates), cells, width))
    ports: dict[str, Operand] = {
        "input": editor.concat([views.fetch(source.rows) for source in fed], 1),
        "output_state_in": views.fetch(hidden.rows) if hidden else None,
        "projection_weights": projection.weights,
        "projection_bias": projection.bias if projection.bias.any() else None,
    }
    for index, gate in enumerate(gates):
        ports |= {INPUT_WEIGHTS[gate]: forward[index], RECURRENT_WEIGHTS[gate]: recurrent[index]}
    finals = [state.final for state in Lstm.states]
    new_h, new_c = editor.redo(step, ports, finals, proj_clip=projection.clip).values()
    output = projection.output.tensor
    replaced = {output: editor.reshape(new_h, editor.value(output).shape)}
    if step.has("cell_state_out"):
        replaced[step.tensor("cell_state_out")] = new_c
    return replaced
