"""Recognises LSTMs that an exporter wrote out in arithmetic, in loops or unrolled.

Each cell first becomes an `lstm` of one step. Steps that pass their state on then become one
sequence, and so does whatever was repeated around them. What does not match stays as it is.
"""

from lstmc.building.editor import Editor
from lstmc.graph import Graph
from lstmc.passes.cells import masks, steps
from lstmc.passes.cells.chains import roll_chains
from lstmc.passes.cells.loops import lift_loops
from lstmc.passes.cells.projections import absorb_projections
from lstmc.passes.cells.repeats import roll_concat
from lstmc.passes.layout import tidy_layout

__all__ = ["recognize_cells"]


def recognize_cells(graph: Graph) -> Graph:
    """The bodies of the graph's scans must have been through this already."""
    # Most cells show before the layout is tidied, which then has far fewer nodes to move through.
    graph = _single_steps(tidy_layout(_single_steps(_rolled_heads(graph))))
    return roll_chains(lift_loops(absorb_projections(graph)))


def _rolled_heads(graph: Graph) -> Graph:
    """Tidying would take the last step of an LSTM from its state, and so set that one apart."""
    if {"lstm", "concat"} <= {node.op for node in graph.nodes}:
        return Editor(graph).edit({"concat": [roll_concat]})
    return graph


def _single_steps(graph: Graph) -> Graph:
    present = {node.op for node in graph.nodes}
    if {"multiply", "not"} <= present:
        graph = Editor(graph).edit({"add": [masks.blend_as_select]})
    if "multiply" in present:
        graph = Editor(graph).edit(
            {
                "multiply": [steps.recognize_step],
                "select": [masks.unreshape, masks.absorb, masks.drop_repeat],
            }
        )
    return graph
