"""Stacks tensors that an exporter made step by step, with one layer in place of each repeat."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lstmc.building.draft import Value
from lstmc.building.editor import Editor
from lstmc.building.views import View, Views
from lstmc.ops import RECURRENT, Layer
from lstmc.passes.cells.lifting import Steps, lifted

# A first step that differs from the others leaves a sequence in two pieces.
_MOST_PIECES = 2
_DEEPEST = 64


def roll_concat(layer: Layer[Any], editor: Editor) -> Value | None:
    """Such as a head that is repeated after every step."""
    parts = list(map(editor.value, layer.tensors("inputs")))
    if len(parts) <= _MOST_PIECES or len({part.type for part in parts}) > 1:
        return None
    if not (steps := Repeats(editor).rolled(parts)):
        return None
    axis = parts[0].axis(layer.attributes.axis)
    joined = editor.move_axis(steps.stacked(editor, len(parts)), 0, axis)
    return editor.reshape(joined, layer.shape("output"))


class Repeats:
    def __init__(self, editor: Editor) -> None:
        self._editor, self._views = editor, Views(editor)
        self._lifted: dict[tuple[str, ...], Steps | None] = {}

    def stacked(self, values: Sequence[Value]) -> Value:
        if steps := self.rolled(values):
            return steps.stacked(self._editor, len(values))
        return self._editor.stack(values, 0)

    def rolled(self, values: Sequence[Value], depth: int = _DEEPEST) -> Steps | None:
        """None unless the values, of one type, lead back through like layers to whole sequences."""
        first = values[0]
        if all(is_same(value, first) for value in values):
            return Steps(first, varies=False)
        if all(value.array is not None for value in values):
            return Steps(self._editor.stack(values, 0))
        views = [self._views.of(value.name) for value in values]
        runs = [list(run) for _, run in itertools.groupby(views, lambda view: view.tensor)]
        if len(runs) <= _MOST_PIECES and len(runs) < len(views):
            pieces = [self._views.rejoined(run, 0, new_axis=True) for run in runs]
            whole = [piece for piece in pieces if piece]
            return Steps(self._editor.concat(whole, 0)) if len(whole) == len(runs) else None
        places, tensors = views[0].positions, tuple(view.tensor for view in views)
        if not depth or not all(np.array_equal(view.positions, places) for view in views):
            return None
        if tensors not in self._lifted:
            self._lifted[tensors] = self._like_layers(tensors, depth - 1)
        if not (steps := self._lifted[tensors]):
            return None
        source = steps.stacked(self._editor, len(values))
        starts = np.arange(0, source.type.size, source.type.size // len(values))
        return Steps(self._views.fetch(View(source.name, np.add.outer(starts, places))))

    def _like_layers(self, tensors: Sequence[str], depth: int) -> Steps | None:
        layers = [layer for tensor in tensors if (layer := self._editor.writer(tensor))]
        if len(layers) < len(tensors) or any(_form(each) != _form(layers[0]) for each in layers):
            return None
        if list(layers[0].node.outputs) != ["output"] or layers[0].node.op in RECURRENT:
            return None
        given: dict[str, Steps] = {}
        for names in dict.fromkeys(zip(*(layer.node.reads for layer in layers), strict=True)):
            steps = self.rolled(list(map(self._editor.value, names)), depth)
            if not steps or names[0] in given:
                return None
            given[names[0]] = steps
        return lifted(self._editor, layers[0], given, len(tensors))


def _form(layer: Layer[Any]) -> tuple[object, ...]:
    types = [layer.types[name] for name in layer.node.reads]
    return layer.node.op, layer.attributes, list(layer.node.inputs), types


def is_same(one: Value, other: Value) -> bool:
    if one.array is None or other.array is None:
        return one.name == other.name
    return one.array is other.array or np.array_equal(one.array, other.array)
