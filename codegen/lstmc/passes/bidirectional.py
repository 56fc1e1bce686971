"""Lowers `bidirectional_lstm` to two `lstm` nodes, so that one kernel serves both."""

import numpy as np

from lstmc.building.editor import Editor
from lstmc.graph import Graph, Node
from lstmc.ops.lstm import BidirectionalLayer, cross_linked, directions
from lstmc.ops.lstm_cell import AUX_WEIGHTS, CELL_PORTS, INPUT_WEIGHTS, STATES


def split_bidirectional(graph: Graph) -> Graph:
    editor = Editor(graph)
    for layer in editor.layers("bidirectional_lstm"):
        editor.substitute(layer.node, _split(layer, editor))
    return editor.finished()


def _concat(name: str, parts: tuple[str, ...], result: str) -> Node:
    return Node(name, "concat", {"inputs": parts}, {"output": result}, {"axis": -1})


def _split(layer: BidirectionalLayer, editor: Editor) -> list[Node]:
    name, nodes, sequences = layer.node.name, [], []
    attributes = {k: v for k, v in layer.node.attributes.items() if k != "merge_outputs"}
    joined = editor.tensor(f"{name}.inputs")
    if cross_linked(layer):
        # W x + A aux is one product over the two inputs side by side.
        parts = layer.tensor("input"), layer.tensor("aux_input")
        nodes.append(_concat(f"{name}.inputs", parts, joined))
    for cell, direction in zip(directions(layer), ("forward", "backward"), strict=True):
        inputs = {"input": joined if cross_linked(layer) else layer.tensor(cell.source)}
        inputs |= {port: layer.tensor(cell.prefix + port) for port in CELL_PORTS if cell.has(port)}
        if layer.has("mask"):
            inputs["mask"] = layer.tensor("mask")
        for gate in cell.gates if cross_linked(layer) else ():
            ports = (cell.prefix + family[gate] for family in (INPUT_WEIGHTS, AUX_WEIGHTS))
            matrix = np.hstack([layer.constant(port) for port in ports])
            inputs[INPUT_WEIGHTS[gate]] = editor.constant(matrix, f"{name}.{direction}.{gate}").name
        wanted = (port for port in ("output", *STATES.values()) if cell.has(port))
        outputs = {port: layer.tensor(cell.prefix + port) for port in wanted}
        sequences.append(outputs.setdefault("output", editor.tensor(f"{name}.{direction}")))
        own = {**attributes, "direction": direction}
        nodes.append(Node(f"{name}.{direction}", "lstm", inputs, outputs, own))
    if layer.has("output"):
        nodes.append(_concat(f"{name}.merge", tuple(sequences), layer.tensor("output")))
    return nodes
