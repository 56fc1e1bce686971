"""ONNX's If, which is decided while reading."""

import shlex

from lstmc.building.loops import Item
from lstmc.graph import refusal
from lstmc.readers.onnx.walk import Lowering, OnnxNode


def _if(node: OnnxNode) -> list[Item]:
    if (condition := node.input(0)).array is None:
        sources = node.builder.inputs_behind(condition)
        remedy = "Export the model with one branch only: --const freezes only scalar inputs."
        if all(kind.size == 1 for kind in sources.values()):
            options = " ".join(f"--const {shlex.quote(f'{name}=VALUE')}" for name in sources)
            remedy = f"Pass {options} with the value that you will use."
        names = " and ".join(map(repr, sources))
        raise refusal(f"its branch depends on {names}, which is only known at run time", remedy)
    otherwise, then = node.attribute("else_branch"), node.attribute("then_branch")
    return node.walker.run_items(then if node.scalar(0, "cond") else otherwise, node.scope)


LOWERINGS: dict[str, Lowering] = {"If": _if}
