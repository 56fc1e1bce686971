"""Makes integer layers of the cells that a full-int8 file writes out as steps over its state.

The layer takes the file's scales, and the file's own nodes still round and saturate its states.
Only the roundings within a call go. A file's ranges may do more there than round, as when one
stands for a ReLU, so the result is measured against the file's arithmetic before it is taken.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from lstmc.building.editor import Editor
from lstmc.building.views import Views
from lstmc.golden import Calls, golden_calls
from lstmc.graph import FLOAT32, Graph, ModelError
from lstmc.ops import RECURRENT, Layer, as_recurrence
from lstmc.ops.quantization import Scale, scale_of
from lstmc.ops.recurrence import OUTPUT_STATE
from lstmc.passes.cells.rounded import recognize_rounded_steps
from lstmc.passes.precision.fusion import fuse_integers, signed

_CONVERSIONS = ("quantize", "dequantize")
_CALLS = 128
# How far fusing may move a state or an output, in its own steps: a sixteenth of its range.
_MOST_STEPS = 16
# A range spans the extremes of calibration: for some thousand normal values, this many deviations.
_DEVIATIONS_IN_RANGE = 8


def fuse_rounded_cells(graph: Graph) -> Graph:
    """All of the graph's cells get the attribute `integers`, or the graph itself comes back."""
    if not graph.state or all(node.op != "quantize" for node in graph.nodes):
        return graph
    editor, file = Editor(recognize_rounded_steps(graph)), _Roundings(graph)
    known = {node.name for node in graph.nodes if node.op in RECURRENT}
    cells = [layer for layer in editor.layers(*RECURRENT) if layer.node.name not in known]
    if not cells:
        return graph
    roundings = _Roundings(editor.graph)
    for layer in cells:
        if not (integers := _integers(layer, roundings, file)):
            return graph
        attributes = {**layer.node.attributes, "integers": integers}
        editor.substitute(layer.node, [replace(layer.node, attributes=attributes)])
    try:
        fused = editor.finished()
        steps = _departure(file, fused)
    except ModelError:
        # The layer has no integer form, for its activations, its weights or the size of its sums.
        return graph
    if steps > _MOST_STEPS:
        return graph
    names = ", ".join(repr(layer.node.name) for layer in cells)
    note = (
        f"The written-out cell of {names} was fused into one layer, which rounds and saturates "
        f"less than the file does. On made-up inputs, that moved the states and outputs by up to "
        f"{steps} of their steps. --no-optimize keeps the file's own arithmetic."
    )
    return replace(fused, notes=(*fused.notes, note))


class _Roundings:
    """The scales to which a graph rounds its tensors."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._editor = graph, Editor(graph)
        self._views = Views(self._editor)
        self._first: dict[str, Scale | None] = {}
        for layer in self._editor.layers(*_CONVERSIONS):
            self._first.setdefault(self.origin(layer.tensor("input")), scale_of(layer))

    def origin(self, tensor: str) -> str:
        """The tensor that was moved and converted into this one."""
        tensor = self._views.of(tensor).tensor
        while conversion := self._editor.writer(tensor, *_CONVERSIONS):
            tensor = self._views.of(conversion.tensor("input")).tensor
        return tensor

    def scale(self, tensor: str) -> Scale | None:
        """The first that a tensor's values are rounded to."""
        return self._first.get(self.origin(tensor)) if tensor in self.graph.types else None


def _integers(layer: Layer[Any], roundings: _Roundings, file: _Roundings) -> dict[str, Any] | None:
    """None unless the layer reads 8 bits, and its states go from one call to the next."""
    cell, scales = as_recurrence(layer), {}
    for state in cell.states:
        if not layer.has(state.initial):
            return None
        name = roundings.origin(layer.tensor(state.initial))
        kept = roundings.graph.state.get(name)
        if not kept or roundings.origin(kept.source) not in layer.node.writes:
            return None
        if not (scale := file.scale(file.graph.state[name].source)):
            return None
        scales[state] = scale
    source = roundings.origin(layer.tensor("input"))
    given = file.scale(source) or roundings.scale(source)
    if not given or any(scale.dtype == "int16" for scale in (given, *scales.values())):
        return None
    ranges = {state: _range(scale) for state, scale in scales.items()}
    output = signed(scales[OUTPUT_STATE])
    integers = cell.calibrated_scales(signed(given), ranges, lambda _low, _high: output)
    return integers.model_dump(exclude_none=True)


def _range(scale: Scale) -> tuple[float, float]:
    low, high = scale.real(np.array([scale.levels[0], scale.levels[-1]]))
    return float(low), float(high)


def _departure(file: _Roundings, fused: Graph) -> int:
    """The most steps by which a rounded state or output differs from the file's, on noise."""
    calls, names = _noise(file), _results(file.graph)
    wanted = golden_calls(_giving(file.graph, names), calls)
    got = golden_calls(fuse_integers(_giving(fused, _results(fused))), calls)
    most = 0.0
    for name, twin in zip(names, _results(fused), strict=True):
        if scale := file.scale(name):
            step = scale.scale if file.graph.types[name].dtype == FLOAT32 else 1
            theirs = np.array([call[name] for call in wanted], np.float64)
            ours = np.array([call[twin] for call in got], np.float64)
            most = max(most, np.abs(ours - theirs).max() / step)
    return round(most)


def _results(graph: Graph) -> list[str]:
    return [*graph.outputs, *(state.source for state in graph.state.values())]


def _giving(graph: Graph, outputs: Iterable[str]) -> Graph:
    return replace(graph, outputs=tuple(dict.fromkeys(outputs)))


def _noise(file: _Roundings) -> Calls:
    """Normal, and within each input's range if it has one."""
    random, calls = np.random.default_rng(0), []
    for _ in range(_CALLS):
        call = {}
        for name in file.graph.arguments:
            kind, scale = file.graph.inputs[name], file.scale(name)
            values = random.standard_normal(kind.shape)
            if scale:
                low, high = _range(scale)
                values = (low + high) / 2 + values * (high - low) / _DEVIATIONS_IN_RANGE
            if kind.dtype == FLOAT32:
                call[name] = values
            elif scale:
                call[name] = scale.integers(values)
            else:
                call[name] = np.zeros(kind.shape, kind.dtype)
        calls.append(call)
    return calls
