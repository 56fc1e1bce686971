"""Rolls single steps that share their weights and pass their state on into one sequence."""

from collections import defaultdict
from typing import Any

import numpy as np

from lstmc.building.draft import Operand, Value
from lstmc.building.editor import Editor, Replacements
from lstmc.building.views import Views
from lstmc.graph import Graph
from lstmc.ops import RECURRENT, Layer, as_recurrence, layers
from lstmc.ops.recurrence import OUTPUT_STATE
from lstmc.passes.cells.repeats import Repeats, is_same, roll_concat

_SEQUENCES = ("input", "mask")


def roll_chains(graph: Graph) -> Graph:
    steps = sum(map(_is_one_step, layers(graph)))
    if steps < 2 and all(node.op != "concat" or len(node.reads) < 3 for node in graph.nodes):
        return graph
    editor = Editor(graph)
    lengths = _chain_lengths(graph, editor)

    def roll(layer: Layer[Any], _: Editor) -> Replacements | None:
        chain = [layer]
        for _step in range(lengths.pop(layer.node.name, 1) - 1):
            if earlier := _predecessor(editor, chain[-1]):
                chain.append(earlier)
        return _sequence(editor, chain[::-1]) if len(chain) > 1 else None

    return editor.edit({**{op: [roll] for op in RECURRENT}, "concat": [roll_concat]})


def _is_one_step(layer: Layer[Any]) -> bool:
    return layer.node.op in RECURRENT and as_recurrence(layer).steps_and_batch[0] == 1


def _chain_lengths(graph: Graph, editor: Editor) -> dict[str, int]:
    """The steps of each chain, by the name of its last. No chain may feed its own input.

    A set of chains is an integer with a bit for each.
    """
    behind: dict[str, int] = defaultdict(int)
    chain_of: dict[str, int] = {}
    members: list[list[str]] = []
    needs: list[int] = []

    def depends_on(chains: int, wanted: int) -> bool:
        seen = 0
        while fresh := chains & ~seen:
            number = fresh.bit_length() - 1
            seen, chains = seen | 1 << number, chains | needs[number]
            if number == wanted:
                return True
        return False

    for layer in layers(graph):
        node, sources = layer.node, 0
        for name in node.reads:
            sources |= behind[name]
        if _is_one_step(layer):
            fed = behind[layer.tensor("input")]
            if layer.has("mask"):
                fed |= behind[layer.tensor("mask")]
            earlier = _predecessor(editor, layer)
            number = chain_of[earlier.node.name] if earlier else None
            if number is None or depends_on(fed, number):
                number, fed = len(members), sources
                members.append([])
                needs.append(0)
            chain_of[node.name], sources = number, 1 << number
            members[number].append(node.name)
            needs[number] |= fed
        behind |= dict.fromkeys(node.writes, sources)
    return {names[-1]: len(names) for names in members if len(names) > 1}


def _source(editor: Editor, layer: Layer[Any], port: str) -> str | None:
    """The tensor that arrives whole and in order at a port."""
    if not layer.has(port):
        return None
    view = Views(editor).of(layer.tensor(port))
    size = editor.value(view.tensor).type.size
    return view.tensor if np.array_equal(view.positions.ravel(), np.arange(size)) else None


def _predecessor(editor: Editor, step: Layer[Any]) -> Layer[Any] | None:
    """The step that this one continues. Nothing else may read its states, but for its output."""
    hidden_state, *inner_states = as_recurrence(step).states
    source = _source(editor, step, hidden_state.initial)
    earlier = editor.writer(source, step.node.op) if source else None
    if not earlier or not _is_one_step(earlier):
        return None
    hidden = [earlier.node.outputs.get(hidden_state.final)]
    if not earlier.has("mask") or earlier.attributes.masked_output == "hold":
        hidden.append(earlier.node.outputs.get("output"))
    elif earlier.has("output"):
        return None
    if source not in hidden:
        return None
    for state in inner_states:
        carried = _source(editor, step, state.initial)
        if not carried or earlier.node.outputs.get(state.final) != carried:
            return None
        reader = sole_reader(editor, carried)
        if reader is None or reader.node.name != step.node.name:
            return None
    return earlier if _alike(editor, earlier, step) else None


def sole_reader(editor: Editor, tensor: str) -> Layer[Any] | None:
    """The one layer that needs a tensor, in whatever shape."""
    while len(readers := editor.few_readers(tensor)) == 1 and readers[0].node.op == "reshape":
        tensor = readers[0].tensor("output")
    return readers[0] if len(readers) == 1 else None


def _alike(editor: Editor, first: Layer[Any], second: Layer[Any]) -> bool:
    cell = as_recurrence(first)
    biases = {*cell.bias_ports.values(), *cell.product_bias_ports.values()}

    def form(step: Layer[Any]) -> tuple[object, ...]:
        return step.attributes, step.shape("input"), step.has("mask"), as_recurrence(step).gates

    def same(port: str) -> bool:
        if not (first.has(port) and second.has(port)):
            return first.has(port) == second.has(port)
        one, other = (editor.operand(step, port) for step in (first, second))
        # A folded first step has summed its biases in float32.
        if port in biases and one.shape == other.shape:
            return np.allclose(first.constant(port), second.constant(port), 2**-23, 2**-26)
        return is_same(one, other)

    # An exporter may have folded away the weights that only meet a zero state.
    idle = cell.idle_weights([state for state in cell.states if _is_zero(first, state.initial)])
    used = [port for port in cell.weight_ports if port not in idle]
    return form(first) == form(second) and all(map(same, used))


def _is_zero(step: Layer[Any], port: str) -> bool:
    if not step.has(port):
        return True
    return step.tensor(port) in step.constants and not step.constant(port).any()


def _sequence(editor: Editor, chain: list[Layer[Any]]) -> Replacements:
    first, last, repeats = chain[0], chain[-1], Repeats(editor)
    cell = as_recurrence(last)
    _, batch = cell.steps_and_batch
    ports: dict[str, Operand] = {
        state.initial: editor.operand(first, state.initial) if first.has(state.initial) else None
        for state in cell.states
    }
    inner = [state.final for state in cell.states if state != OUTPUT_STATE]
    with editor.labelled(first.node.name):
        for port in filter(last.has, _SEQUENCES):
            steps = repeats.stacked([editor.operand(step, port) for step in chain])
            shape = (len(chain), batch, -1) if port == "input" else (len(chain), batch)
            ports[port] = editor.reshape(steps, shape)
        options = {"time_major": True, "direction": "forward", "masked_output": "hold"}
        results = editor.redo(last, ports, ("output", *inner), **options)
        replaced: dict[str, Value] = {}
        for index, step in enumerate(chain):
            for port in step.node.outputs:
                if port not in inner:
                    hidden = editor.index(results["output"], 0, index)
                    replaced[step.tensor(port)] = editor.reshape(hidden, step.shape(port))
                elif step is last:
                    replaced[step.tensor(port)] = results[port]
    return replaced
