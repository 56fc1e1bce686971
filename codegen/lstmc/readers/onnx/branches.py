"""ONNX's If, which is decided while reading if its condition is constant."""

from lstmc.building.branches import computing_both_branches, merged
from lstmc.building.loops import Item
from lstmc.readers.onnx.walk import Lowering, OnnxNode


def _if(node: OnnxNode) -> list[Item]:
    builder, run = node.builder, node.walker.run_items
    otherwise, then = node.attribute("else_branch"), node.attribute("then_branch")
    if node.input(0).array is not None:
        return run(then if node.scalar(0, "cond") else otherwise, node.scope)
    with computing_both_branches(builder, node.input(0)) as condition:
        pairs = zip(run(then, node.scope), run(otherwise, node.scope), strict=True)
        return [merged(builder, condition, *pair) for pair in pairs]


LOWERINGS: dict[str, Lowering] = {"If": _if}
