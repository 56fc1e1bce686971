"""Removes work that gives the same result on every call."""

from dataclasses import replace

from lstmc.building.draft import fold
from lstmc.building.editor import Editor
from lstmc.graph import Graph
from lstmc.ops import RECURRENT, as_recurrence
from lstmc.validate import validate


def fold_constants(graph: Graph) -> Graph:
    """Evaluate the nodes whose inputs are all constant, and drop those that nothing needs."""
    constants, nodes = dict(graph.constants), []
    for node in graph.nodes:
        if all(name in constants for name in node.reads):
            constants |= fold(node, graph.types, constants)
        else:
            nodes.append(node)
    return validate(replace(graph, nodes=tuple(nodes), constants=constants).pruned())


def drop_zero_states(graph: Graph) -> Graph:
    """Exporters spell out the zeros that a recurrence starts from, which would take flash."""
    editor = Editor(graph)
    for layer in editor.layers(*RECURRENT):
        inputs = dict(layer.node.inputs)
        for _, port, _ in as_recurrence(layer).states:
            if inputs.get(port) in layer.constants and not layer.constant(port).any():
                del inputs[port]
        if inputs != layer.node.inputs:
            editor.substitute(layer.node, [replace(layer.node, inputs=inputs)])
    return editor.finished()
