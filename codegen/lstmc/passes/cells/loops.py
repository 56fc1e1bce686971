"""Replaces a scan whose only recurrences are single steps with layers over the whole sequence."""

from typing import Any

from lstmc.building.draft import Operand, Value
from lstmc.building.editor import Editor, Replacements
from lstmc.building.views import Views
from lstmc.graph import Graph
from lstmc.ops import RECURRENT, Layer, as_recurrence, layers
from lstmc.ops.recurrence import OUTPUT_STATE
from lstmc.ops.scan import ScanLayer, connected
from lstmc.passes.cells.lifting import Steps, lifted
from lstmc.passes.cells.masks import row_mask
from lstmc.passes.cells.repeats import is_same


def lift_loops(graph: Graph) -> Graph:
    if all(node.op != "scan" for node in graph.nodes):
        return graph
    return Editor(graph).edit({"scan": [_lift]})


def _lift(layer: ScanLayer, editor: Editor) -> Replacements | None:
    if layer.attributes.chunk or all(node.op not in RECURRENT for node in layer.body.nodes):
        return None
    return _Lifter(layer, editor).results()


class _Lifter:
    def __init__(self, scan: ScanLayer, editor: Editor) -> None:
        self._scan, self._editor, self._body = scan, editor, scan.body
        self._count, self._views = scan.attributes.passes, Views(Editor(scan.body))
        self._steps = {
            name: Steps(editor.constant(array, name), varies=False)
            for name, array in scan.body.constants.items()
        }
        axes = iter(scan.attributes.input_axes)
        given = (*connected(scan, "sequences"), *connected(scan, "captured"))
        for name, tensor in zip(scan.body.arguments, given, strict=True):
            value, axis = editor.value(tensor), next(axes, None)
            if axis is not None:
                value = editor.move_axis(value, axis, 0)
            self._steps[name] = Steps(value, varies=axis is not None)
        self._initial: dict[str, Value | None] = {
            name: self._steps[state.initial].value if state.initial else None
            for name, state in scan.body.state.items()
        }
        for name, tensor in zip(scan.body.state, connected(scan, "initial"), strict=False):
            self._initial[name] = editor.value(tensor)
        self._final: dict[str, Value] = {}

    def results(self) -> Replacements | None:
        body, editor = self._body, self._editor
        for layer in layers(body):
            if layer.node.op in RECURRENT:
                self._recur(layer)
            elif layer.node.op == "select" and self._repeats_output(layer):
                continue
            elif self._steps.keys() >= set(layer.node.reads):
                steps = lifted(editor, layer, self._steps, self._count)
                if steps:
                    self._steps[layer.tensor("output")] = steps
        replaced = {}
        for tensor, name in zip(connected(self._scan, "final"), body.state, strict=False):
            if name not in self._final and body.state[name].source not in self._steps:
                return None
            final = self._final.get(name) or editor.index(self._all(body.state[name].source), 0, -1)
            replaced[tensor] = editor.reshape(final, body.inputs[name].shape)
        stacked = connected(self._scan, "stacked"), body.outputs, self._scan.attributes.output_axes
        for tensor, name, axis in zip(*stacked, strict=False):
            if name not in self._steps:
                return None
            replaced[tensor] = editor.move_axis(self._all(name), 0, axis)
        return replaced

    def _all(self, tensor: str) -> Value:
        return self._steps[tensor].stacked(self._editor, self._count)

    def _unshaped(self, tensor: str) -> str:
        while reshape := self._views.builder.writer(tensor, "reshape"):
            tensor = reshape.tensor("input")
        return tensor

    def _carrier(self, step: Layer[Any], old: str, *new: str) -> str | None:
        """The body's state that brings one of these outputs of a step back to this input."""
        name = self._unshaped(step.tensor(old)) if step.has(old) else ""
        state = self._body.state.get(name)
        ends = [step.tensor(port) for port in new if step.has(port)]
        return name if state and self._unshaped(state.source) in ends else None

    def _recur(self, step: Layer[Any]) -> None:
        editor, cell = self._editor, as_recurrence(step)
        (steps, batch), carriers = cell.steps_and_batch, {}
        for state in cell.states:
            ends = [state.final, "output"] if state == OUTPUT_STATE else [state.final]
            if not (carrier := self._carrier(step, state.initial, *ends)):
                return
            carriers[state] = carrier
        initials = [state.initial for state in cell.states]
        fed = {port: step.tensor(port) for port in step.node.inputs if port not in initials}
        if steps > 1 or not self._steps.keys() >= set(fed.values()):
            return
        if step.has("mask") and step.has("output") and step.attributes.masked_output != "hold":
            return
        ports: dict[str, Operand] = {port: self._steps[name].value for port, name in fed.items()}
        ports["input"] = editor.reshape(self._all(fed["input"]), (self._count, batch, -1))
        if "mask" in fed:
            ports["mask"] = editor.reshape(self._all(fed["mask"]), (self._count, batch))
        for state, carrier in carriers.items():
            start = self._initial[carrier]
            ports[state.initial] = start and editor.reshape(start, step.shape(state.initial))
        options = {"time_major": True, "direction": "forward", "masked_output": "hold"}
        outputs = ("output", *(state.final for state in cell.states))
        results = editor.node(step.node.op, ports, outputs, **{**step.node.attributes, **options})
        self._final |= {carrier: results[state.final] for state, carrier in carriers.items()}
        for port in filter(step.has, ("output", OUTPUT_STATE.final)):
            shape = (self._count, *step.shape(port))
            self._steps[step.tensor(port)] = Steps(editor.reshape(results["output"], shape))

    def _repeats_output(self, select: Layer[Any]) -> bool:
        """Keras carries the last unmasked output beside h, which it equals if both start alike."""
        new, previous, result = (select.tensor(p) for p in ("then", "otherwise", "output"))
        step, state = self._views.builder.writer(new, *RECURRENT), self._body.state.get(previous)
        if not (step and step.has("mask") and state and state.source == result):
            return False
        mask = row_mask(self._views, select)
        hidden = self._carrier(step, OUTPUT_STATE.initial, OUTPUT_STATE.final)
        if not mask or mask.key != self._views.of(step.tensor("mask")).key:
            return False
        if not hidden or new not in self._steps:
            return False
        one, other = self._initial[hidden], self._initial[previous]
        if not (is_same(one, other) if one and other else one is other):
            return False
        self._steps[result] = self._steps[new]
        return True
