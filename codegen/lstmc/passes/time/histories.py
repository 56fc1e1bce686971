"""A history that a model keeps for itself, from window to window, is padding to a stream."""

from dataclasses import replace

from lstmc.graph import Graph
from lstmc.ops import bind
from lstmc.validate import validate


def histories_as_padding(graph: Graph) -> Graph:
    """Such a state starts as zeros, goes before a tensor, and becomes the end of the two."""
    nodes, state = {node.name: node for node in graph.nodes}, dict(graph.state)
    for name, kept in graph.state.items():
        tail = graph.producers.get(kept.source)
        if kept.initial or [node.op for node in graph.consumers[name]] != ["concat"]:
            continue
        [concat] = graph.consumers[name]
        if not tail or tail.op != "slice" or tail.reads != concat.writes:
            continue
        if concat.reads[:-1] != (name,):
            continue
        whole, axis = graph.types[concat.writes[0]].shape, concat.attributes["axis"]
        ranges, steps = list(map(range, whole)), graph.types[name].shape[axis]
        ranges[axis] = ranges[axis][-steps:]
        if bind(tail, graph.types, graph.constants).attributes.ranges == ranges:
            padding = [(0, 0)] * len(whole)
            padding[axis] = (steps, 0)
            ports, attributes = {"input": concat.reads[1]}, {"padding": padding}
            nodes[concat.name] = replace(concat, op="pad", inputs=ports, attributes=attributes)
            del state[name]
    if len(state) == len(graph.state):
        return graph
    inputs = {k: kind for k, kind in graph.inputs.items() if k in state or k not in graph.state}
    padded = replace(graph, inputs=inputs, nodes=tuple(nodes.values()), state=state)
    return validate(padded.pruned())
