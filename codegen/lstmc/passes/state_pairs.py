"""Finds the inputs and outputs that the caller may pass as one array: a state and its next value.

Precision and chunking hide where a state starts and ends, so the pairs are found before them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from lstmc.graph import Graph, Node, tensor_names
from lstmc.ops import OPERATIONS
from lstmc.ops.cells import KINDS
from lstmc.ops.layout import Movement
from lstmc.ops.recurrent import Recurrent

Pair = tuple[str, str]

# The ports from which a recurrence starts, each with the port that has its last value.
_STATE_PORTS = {state.initial: state.final for kind in KINDS for state in kind.states}
_STATE_PORTS["initial"] = "final"
# After a single step, or sliced, the output is the last state too.
_OUTPUT_PORTS = {"output_state_in": "output"}
_CONVERSIONS = ("quantize", "dequantize", "cast")


def state_pairs(forms: Sequence[Graph]) -> tuple[Pair, ...]:
    """The pairs that show in any of one model's `forms`, the surest first.

    The last form is the one with the most cells recognised. None has a bidirectional layer.
    """
    states = [pair for graph in forms for pair in _pairs_at(graph, _STATE_PORTS)]
    outputs = [pair for graph in forms for pair in _pairs_at(graph, _OUTPUT_PORTS)]
    computed = _pairs_through_arithmetic(forms[-1], states)
    return tuple(dict.fromkeys((*states, *outputs, *computed)))


def _pairs_at(graph: Graph, ports: dict[str, str]) -> Iterator[Pair]:
    """What reaches and leaves these ports of a recurrence with its values unchanged."""
    for node in graph.nodes:
        for first, last in ports.items():
            if first not in node.inputs or last not in node.outputs:
                continue
            starts, ends = tensor_names(node.inputs[first]), tensor_names(node.outputs[last])
            for start, end in zip(starts, ends, strict=True):
                sources = _upstream(graph, [start], _keeps_values)
                yield from _alike(graph, sources, _downstream(graph, [end], _keeps_values))


def _pairs_through_arithmetic(graph: Graph, known: Sequence[Pair]) -> Iterator[Pair]:
    """The states of cells that were not recognised, and those scaled or masked on their way.

    Such a state is an input that is no layer's sequence, and that reaches an output of its own
    size through a gate or a recurrence. A pair too many costs a copy at most.
    """
    free_inputs = graph.arguments.keys() - {source for source, _ in known}
    free_outputs = set(graph.outputs) - {result for _, result in known}
    if len(graph.arguments) < 2 or not any(_alike(graph, free_inputs, free_outputs)):
        return
    recurrences = [node for node in graph.nodes if _is_recurrence(node)]
    sequences = [
        tensor
        for node in recurrences
        for port, tensors in node.inputs.items()
        if port not in _STATE_PORTS
        for tensor in tensor_names(tensors)
    ]
    free_inputs -= _upstream(graph, sequences, lambda node: not _is_recurrence(node))
    updates = [*recurrences, *(node for node in graph.nodes if _is_gate(graph, node))]
    for name in graph.arguments:
        if name in free_inputs:
            reached = _downstream(graph, [name], lambda _: True)
            updated = [
                t for node in updates if reached.intersection(node.reads) for t in node.writes
            ]
            results = _downstream(graph, updated, lambda _: True)
            yield from _alike(graph, {name}, results & free_outputs)


def _alike(graph: Graph, sources: set[str], results: set[str]) -> Iterator[Pair]:
    """The inputs among `sources` and outputs among `results` that one C array could hold."""
    for source, taken in graph.arguments.items():
        for result, given in graph.results.items():
            same_array = (taken.dtype, taken.size) == (given.dtype, given.size)
            if same_array and source in sources and result in results:
                yield source, result


def _keeps_values(node: Node) -> bool:
    return node.op in _CONVERSIONS or isinstance(OPERATIONS[node.op], Movement)


def _is_recurrence(node: Node) -> bool:
    return node.op == "scan" or isinstance(OPERATIONS[node.op], Recurrent)


def _is_gate(graph: Graph, node: Node) -> bool:
    """A product with an activation's result."""
    if node.op != "multiply":
        return False
    factors = _upstream(graph, node.reads, _keeps_values) & graph.producers.keys()
    return any(graph.producers[factor].op == "activation" for factor in factors)


def _upstream(graph: Graph, tensors: Iterable[str], passes: Callable[[Node], bool]) -> set[str]:
    def sources(tensor: str) -> Iterable[str]:
        node = graph.producers.get(tensor)
        return node.reads if node and passes(node) else ()

    return _closure(tensors, sources)


def _downstream(graph: Graph, tensors: Iterable[str], passes: Callable[[Node], bool]) -> set[str]:
    def results(tensor: str) -> Iterable[str]:
        return [name for node in graph.consumers[tensor] if passes(node) for name in node.writes]

    return _closure(tensors, results)


def _closure(tensors: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(tensors)
    pending = list(found)
    while pending:
        fresh = set(neighbours(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found
