"""Recognises steps in which a quantized file rounds every tensor to 8 bits.

The result lacks those roundings, so this is no optimisation: passes/precision judges it.
"""

from typing import Any

from lstmc.building.editor import Editor
from lstmc.graph import Graph, Node
from lstmc.ops import Layer, bind
from lstmc.ops.quantization import scale_of
from lstmc.passes.cells import rnn
from lstmc.passes.cells.chains import roll_chains
from lstmc.passes.cells.gru import steps as gru
from lstmc.passes.cells.lstm import steps as lstm


def recognize_rounded_steps(graph: Graph) -> Graph:
    """Each chain of steps becomes a layer, which keeps only the roundings of its results."""
    gated = {
        "multiply": [lstm.recognize_step],
        "add": [gru.recognize_step],
        "subtract": [gru.recognize_step],
    }
    graph = _ThroughRounding(graph).edit(gated)
    graph = _ThroughRounding(graph).edit(dict.fromkeys(rnn.LAST_OPERATIONS, (rnn.recognize_step,)))
    return roll_chains(graph)


class _ThroughRounding(Editor):
    """Shows its rules each rounding to 8 bits as a reshape that changes nothing."""

    def writer(self, tensor: str, *ops: str) -> Layer[Any] | None:
        layer = super().writer(tensor)
        if layer and (real := self._before_rounding(layer)):
            shape = {"shape": layer.shape("output")}
            node = Node(layer.node.name, "reshape", {"input": real}, {"output": tensor}, shape)
            layer = bind(node, self._types, self._constants)
        return layer if layer and (not ops or layer.node.op in ops) else None

    def _before_rounding(self, layer: Layer[Any]) -> str | None:
        if layer.node.op != "dequantize":
            return None
        source, scale = super().writer(layer.tensor("input"), "quantize"), scale_of(layer)
        if not source or not scale or scale.dtype == "int16" or scale_of(source) != scale:
            return None
        return source.tensor("input")
