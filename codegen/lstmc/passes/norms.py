"""Recognises layer normalisation that an exporter wrote out in arithmetic."""

from collections.abc import Iterator
from typing import Any

from lstmc.building.draft import Value
from lstmc.building.editor import Editor
from lstmc.graph import Graph
from lstmc.ops import Layer
from lstmc.ops.normalization import LayerNormLayer


def recognize_layer_norms(graph: Graph) -> Graph:
    """First the division by a root mean square, and then the centring before it."""
    if all(node.op != "reduce" for node in graph.nodes):
        return graph
    rules = {"divide": [_rescaling], "multiply": [_rescaling], "layer_norm": [_centring]}
    return Editor(graph).edit(rules)


def _sides(layer: Layer[Any], editor: Editor) -> Iterator[tuple[Value, Value]]:
    """The two operands, in each order that gives the same result."""
    left, right = editor.operand(layer, "left"), editor.operand(layer, "right")
    yield left, right
    if layer.node.op in ("add", "multiply"):
        yield right, left


def _number(value: Value) -> float | None:
    return float(value.array.item()) if value.array is not None and value.type.size == 1 else None


def _averaged(editor: Editor, value: Value) -> Value | None:
    """The tensor whose rows have this value as their means."""
    mean = editor.writer(value.name, "reduce")
    if not mean or mean.attributes.kind != "mean" or not mean.attributes.keep_dims:
        return None
    return editor.operand(mean) if mean.attributes.axes in ((-1,), (value.rank - 1,)) else None


def _is_square(editor: Editor, value: Value, root: Value) -> bool:
    layer = editor.writer(value.name, "multiply", "power")
    if not layer or layer.tensor("left") != root.name:
        return False
    right = editor.operand(layer, "right")
    return right.name == root.name if layer.node.op == "multiply" else _number(right) == 2


def _under_root(editor: Editor, value: Value, *, inverted: bool) -> Value | None:
    """x, where the value is sqrt(x) or, if `inverted`, 1 over that."""
    if root := editor.writer(value.name, "rsqrt" if inverted else "sqrt"):
        return editor.operand(root)
    ratio = editor.writer(value.name, "divide")
    if inverted and ratio and _number(editor.operand(ratio, "left")) == 1:
        return _under_root(editor, editor.operand(ratio, "right"), inverted=False)
    return None


def _rescaling(layer: Layer[Any], editor: Editor) -> Value | None:
    for rows, factor in _sides(layer, editor):
        spread = _under_root(editor, factor, inverted=layer.node.op == "multiply")
        total = editor.writer(spread.name, "add") if spread else None
        if not total or rows.shape != layer.shape("output"):
            continue
        for mean, addend in _sides(total, editor):
            squares, epsilon = _averaged(editor, mean), _number(addend) or 0
            if squares and 0 < epsilon <= 1 and _is_square(editor, squares, rows):
                return editor.apply("layer_norm", {"input": rows}, epsilon=epsilon, center=False)
    return None


def _centring(layer: LayerNormLayer, editor: Editor) -> Value | None:
    if not (apart := editor.writer(layer.tensor("input"), "subtract")):
        return None
    rows = _averaged(editor, editor.operand(apart, "right"))
    if not rows or rows.name != apart.tensor("left"):
        return None
    return editor.redo(layer, {"input": rows}, center=True)["output"]
