"""Lowers a bidirectional layer to one for each direction, so that one kernel serves both."""

from typing import Any

import numpy as np

from lstmc.building.editor import Editor
from lstmc.graph import Graph, Node
from lstmc.ops import OPERATIONS, RECURRENT, Layer
from lstmc.ops.recurrent import Bidirectional


def split_bidirectional(graph: Graph) -> Graph:
    editor = Editor(graph)
    for layer in editor.layers(*(f"bidirectional_{op}" for op in RECURRENT)):
        editor.substitute(layer.node, _split(layer, editor))
    return editor.finished()


def _concat(name: str, parts: tuple[str, ...], result: str) -> Node:
    return Node(name, "concat", {"inputs": parts}, {"output": result}, {"axis": -1})


def _split(layer: Layer[Any], editor: Editor) -> list[Node]:
    operation = OPERATIONS[layer.node.op]
    assert isinstance(operation, Bidirectional)
    is_cross_linked = operation.is_cross_linked(layer)
    name, nodes, sequences = layer.node.name, [], []
    attributes = {k: v for k, v in layer.node.attributes.items() if k != "merge_outputs"}
    joined = editor.tensor(f"{name}.inputs")
    if is_cross_linked:
        # W x + A aux is one product over the two inputs side by side.
        parts = layer.tensor("input"), layer.tensor("aux_input")
        nodes.append(_concat(f"{name}.inputs", parts, joined))
    for cell, direction in zip(operation.directions(layer), ("forward", "backward"), strict=True):
        inputs = {"input": joined if is_cross_linked else layer.tensor(cell.source)}
        own_ports = (*cell.weight_ports, *(state.initial for state in cell.states))
        inputs |= {port: layer.tensor(cell.prefix + port) for port in own_ports if cell.has(port)}
        if layer.has("mask"):
            inputs["mask"] = layer.tensor("mask")
        if is_cross_linked:
            for gate in cell.gates:
                ports = cell.input_ports[gate], cell.aux_ports[gate]
                matrix = np.hstack([layer.constant(cell.prefix + port) for port in ports])
                inputs[ports[0]] = editor.constant(matrix, f"{name}.{direction}.{gate}").name
        wanted = filter(cell.has, ("output", *(state.final for state in cell.states)))
        outputs = {port: layer.tensor(cell.prefix + port) for port in wanted}
        sequences.append(outputs.setdefault("output", editor.tensor(f"{name}.{direction}")))
        own = {**attributes, "direction": direction}
        nodes.append(Node(f"{name}.{direction}", cell.name, inputs, outputs, own))
    if layer.has("output"):
        nodes.append(_concat(f"{name}.merge", tuple(sequences), layer.tensor("output")))
    return nodes
