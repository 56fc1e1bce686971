"""Keeps the stack small: a C function takes each part of a concat as an argument."""

from dataclasses import replace
from typing import Any

from lstmc.building.rewrite import Rewriter, rewrite
from lstmc.graph import Graph, Node
from lstmc.ops import Layer

_MOST_PARTS = 32


def split_wide_concats(graph: Graph) -> Graph:
    return rewrite(graph, {"concat": _as_tree})


def _as_tree(layer: Layer[Any], rewriter: Rewriter) -> list[Node] | None:
    node, parts, nodes = layer.node, layer.tensors("inputs"), list[Node]()
    while len(parts) > _MOST_PARTS:
        groups = [parts[at : at + _MOST_PARTS] for at in range(0, len(parts), _MOST_PARTS)]
        parts = tuple(rewriter.tensor(f"{node.name}.part") for _ in groups)
        nodes += (
            replace(node, name=part, inputs={"inputs": group}, outputs={"output": part})
            for group, part in zip(groups, parts, strict=True)
        )
    return [*nodes, replace(node, inputs={"inputs": parts})] if nodes else None
