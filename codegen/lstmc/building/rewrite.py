"""What passes share: replacing nodes one at a time, with fresh names for what they add."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lstmc.building.draft import storable
from lstmc.graph import Array, Graph, Node, UniqueNames
from lstmc.ops import Layer, layers
from lstmc.validate import validate


class Rewriter:
    """Gives a rule the graph as it was, and takes the constants and names that it adds."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.constants = dict(graph.constants)
        self._names = UniqueNames(graph.types)

    def tensor(self, name: str) -> str:
        """A name for a new tensor."""
        return self._names.claim(name)

    def constant(self, name: str, array: Array) -> str:
        name = self.tensor(name)
        self.constants[name] = storable(array)
        return name

    def finish(self, nodes: Sequence[Node]) -> Graph:
        graph = replace(self.graph, nodes=tuple(nodes), constants=self.constants)
        return validate(graph.pruned().with_unique_node_names())


Rule = Callable[[Layer[Any], Rewriter], Sequence[Node] | None]


def rewrite(graph: Graph, rules: Mapping[str, Rule]) -> Graph:
    """Apply to each node the rule for its operation, which returns its replacement or None.

    A replacement writes the tensors that the node wrote.
    """
    rewriter, changed = Rewriter(graph), False
    nodes: list[Node] = []
    for layer in layers(graph):
        rule = rules.get(layer.node.op)
        replacement = rule(layer, rewriter) if rule else None
        changed |= replacement is not None
        nodes += [layer.node] if replacement is None else replacement
    return rewriter.finish(nodes) if changed else graph


def everywhere(step: Callable[[Graph], Graph], graph: Graph) -> Graph:
    """Apply a pass to the bodies of a graph's scans, innermost first, and then to the graph."""
    return step(in_bodies(step, graph))


def in_bodies(step: Callable[[Graph], Graph], graph: Graph) -> Graph:
    if any(node.op == "scan" for node in graph.nodes):
        nodes = (
            replace(node, body=everywhere(step, node.body))
            if node.op == "scan" and node.body
            else node
            for node in graph.nodes
        )
        graph = replace(graph, nodes=tuple(nodes))
    return graph
