"""Between the nodes of format 1 and those of the graph inside, which is free to change."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

from lstmc.graph import Fault, Graph, ModelError, Node, suggest
from lstmc.readers.graph_format.operations import CHOICES, SIGNATURES
from lstmc.validate import validate

# By operation, the nodes that take the place of one. Without an entry, both sides spell it alike:
# whoever changes an inner operation that format 1 has adds one to each table.
Translations: TypeAlias = dict[str, Callable[[Node], list[Node]]]
INWARD: Translations = {}
OUTWARD: Translations = {}


def from_format(graph: Graph) -> Graph:
    """The validated inner graph of one whose nodes are those of a file."""
    unknown = {_finding(fault): fault for fault in _faults(graph, _unknown_names)}
    try:
        inner = validate(_translated(graph, INWARD))
    except ModelError as error:
        # Validation would suggest the inner graph's names.
        raise ModelError(unknown.get(_finding(fault), fault) for fault in error.faults) from None
    if unknown:
        raise ModelError(unknown.values())
    return inner


def to_format(graph: Graph) -> Graph:
    """With the nodes of a file, wherever there are such; `check_writable` finds the others."""
    return _translated(graph, OUTWARD)


def check_writable(graph: Graph) -> None:
    """Of what `to_format` gave."""
    remedy = "Keep the model's own file, and compile from that."
    faults = [*_faults(graph, _unknown_names), *_faults(graph, _unknown_choices)]
    for encoding in sorted(graph.encodings - set(CHOICES["precision"].split())):
        faults.append(Fault(f"its weights are {encoding}"))
    if faults:
        raise ModelError(
            replace(fault, cause=f"format 1 cannot hold it: {fault.cause}", remedy=remedy)
            for fault in faults
        )


def _translated(graph: Graph, translations: Translations) -> Graph:
    nodes = []
    for node in graph.nodes:
        whole = replace(node, body=_translated(node.body, translations)) if node.body else node
        nodes += translations[node.op](whole) if node.op in translations else [whole]
    return replace(graph, nodes=tuple(nodes))


def _finding(fault: Fault) -> tuple[str | None, str | None, str]:
    return fault.node, fault.port, fault.cause


def _faults(graph: Graph, check: Callable[[Node], Iterator[Fault]]) -> Iterator[Fault]:
    for node in graph.nodes:
        yield from (fault.at(node.name, node.op) for fault in check(node))
        if node.body:
            for fault in _faults(node.body, check):
                yield replace(fault, node=f"{node.name}/{fault.node}")


def unknown_operation(op: str) -> Fault:
    return Fault(f"unknown operation {op!r}", suggest(op, SIGNATURES))


def _unknown_names(node: Node) -> Iterator[Fault]:
    if (signature := SIGNATURES.get(node.op)) is None:
        yield unknown_operation(node.op)
        return
    known = signature.names("attributes")
    for name in node.attributes:
        if name not in known:
            yield Fault(f"unknown attribute {name!r}", suggest(name, known))
    for side, ports in (("input", node.inputs), ("output", node.outputs)):
        known = signature.names(f"{side}s")
        for port in ports:
            if port not in known:
                yield Fault(f"unknown {side} port", suggest(port, known), port)


def _unknown_choices(node: Node) -> Iterator[Fault]:
    for attribute, value in node.attributes.items():
        kind = attribute.rpartition("_")[2]
        choice = value.get("name") if isinstance(value, Mapping) else value
        if kind in CHOICES and isinstance(choice, str) and choice not in CHOICES[kind].split():
            yield Fault(f"unknown {kind} {choice!r}")
