"""Indices from live data: which inputs hold them, and which of a user's miss their table."""

from lstmc.golden import Calls, GoldenModel
from lstmc.graph import Fault, Graph, is_floating
from lstmc.ops import OPERATIONS, bind
from lstmc.ops.lookup import Indexing, Miss, noting_misses


def valid_indices(graph: Graph, name: str) -> range | None:
    """What is valid in the largest table that a tensor indexes, through integer operations."""
    tables, seen, pending = [], {name}, [name]
    while pending:
        tensor = pending.pop()
        for node in graph.consumers[tensor]:
            if isinstance(operation := OPERATIONS[node.op], Indexing):
                lookup = operation.lookup(bind(node, graph.types, graph.constants))
                if node.inputs[lookup.indices] == tensor:
                    tables.append(lookup.valid)
                    continue
            fresh = {n for n in node.writes if not is_floating(graph.types[n].dtype)} - seen
            seen |= fresh
            pending += sorted(fresh)
    return max(tables, key=len, default=None)


def bad_indices(graph: Graph, calls: Calls) -> list[Fault]:
    """The first index that misses each table in these calls, and how many more do."""
    if not any(isinstance(OPERATIONS[n.op], Indexing) for g in graph.nested() for n in g.nodes):
        return []
    model = GoldenModel(graph)
    by_node: dict[str, list[tuple[int, Miss]]] = {}
    for number, call in enumerate(calls):
        with noting_misses() as misses:
            model.run(call)
        for miss in misses:
            by_node.setdefault(miss.node.name, []).append((number, miss))
    return [_fault(misses, several_calls=len(calls) > 1) for misses in by_node.values()]


def _fault(misses: list[tuple[int, Miss]], *, several_calls: bool) -> Fault:
    (call, first), more = misses[0], sum(miss.count for _, miss in misses) - 1
    place = f"{list(first.place)} of {first.tensor!r}"
    if several_calls:
        place += f" in call {call}"
    cause = f"the index {first.index} at {place} is outside the table, so it gives zeros"
    if more:
        cause += f", as do {more} more"
    remedy = f"Valid indices run from {first.valid[0]} to {first.valid[-1]}."
    return Fault(cause, remedy).at(first.node.name, first.node.op)
