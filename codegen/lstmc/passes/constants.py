"""Removes work that gives the same result on every call."""

from dataclasses import replace

from lstmc.building.draft import fold
from lstmc.building.rewrite import Rewriter, rewrite
from lstmc.graph import Graph, Node
from lstmc.ops import Layer
from lstmc.ops.lstm import LstmAttributes
from lstmc.ops.lstm_cell import STATES


def fold_constants(graph: Graph) -> Graph:
    """Evaluate the nodes whose inputs are all constant, and drop those that nothing needs."""
    rewriter, nodes = Rewriter(graph), []
    for node in graph.nodes:
        if all(name in rewriter.constants for name in node.reads):
            rewriter.constants |= fold(node, graph.types, rewriter.constants)
        else:
            nodes.append(node)
    return rewriter.finish(nodes)


def drop_zero_states(graph: Graph) -> Graph:
    """Exporters spell out the zeros that an LSTM starts from, which would take flash."""

    def drop(layer: Layer[LstmAttributes], _: Rewriter) -> list[Node] | None:
        inputs = {
            port: name
            for port, name in layer.node.inputs.items()
            if not (port in STATES and name in layer.constants and not layer.constant(port).any())
        }
        return None if inputs == layer.node.inputs else [replace(layer.node, inputs=inputs)]

    return rewrite(graph, {"lstm": drop})
