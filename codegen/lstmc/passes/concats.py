"""Keeps the stack small: a C function takes each part of a concat as an argument."""

from dataclasses import replace
from typing import Any

from lstmc.building.editor import Editor
from lstmc.graph import Graph, Node
from lstmc.ops import Layer

_MOST_PARTS = 32


def split_wide_concats(graph: Graph) -> Graph:
    editor = Editor(graph)
    for layer in editor.layers("concat"):
        if len(layer.tensors("inputs")) > _MOST_PARTS:
            editor.substitute(layer.node, _as_tree(layer, editor))
    return editor.finished()


def _as_tree(layer: Layer[Any], editor: Editor) -> list[Node]:
    node, parts, nodes = layer.node, layer.tensors("inputs"), list[Node]()
    while len(parts) > _MOST_PARTS:
        groups = [parts[at : at + _MOST_PARTS] for at in range(0, len(parts), _MOST_PARTS)]
        parts = tuple(editor.tensor(f"{node.name}.part") for _ in groups)
        nodes += (
            replace(node, name=part, inputs={"inputs": group}, outputs={"output": part})
            for group, part in zip(groups, parts, strict=True)
        )
    return [*nodes, replace(node, inputs={"inputs": parts})]
