"""Recognises cells that an exporter wrote out in arithmetic, in loops or unrolled.

Each cell first becomes a recurrent layer of one step. Steps that pass their state on then become
one sequence, and so does whatever was repeated around them. What does not match stays as it is.
Only the first part is particular to a kind of cell, which has a module or a package here.
"""

from lstmc.building.editor import Editor
from lstmc.graph import Graph
from lstmc.ops import RECURRENT
from lstmc.passes.cells import masks, rnn
from lstmc.passes.cells.chains import roll_chains
from lstmc.passes.cells.gru import steps as gru
from lstmc.passes.cells.loops import lift_loops
from lstmc.passes.cells.lstm import steps as lstm
from lstmc.passes.cells.lstm.projections import absorb_projections
from lstmc.passes.cells.repeats import roll_concat
from lstmc.passes.layout import tidy_layout

__all__ = ["recognize_cells"]

_MASK_RULES = (masks.unreshape, masks.absorb, masks.drop_repeat)


def recognize_cells(graph: Graph) -> Graph:
    """The bodies of the graph's scans must have been through this already."""
    # Most cells show before the layout is tidied, which then has far fewer nodes to move through.
    graph = _single_steps(tidy_layout(_single_steps(_rolled_heads(graph))))
    return roll_chains(lift_loops(absorb_projections(graph)))


def _rolled_heads(graph: Graph) -> Graph:
    """Tidying would take the last step of a layer from its state, and so set that one apart."""
    present = {node.op for node in graph.nodes}
    if "concat" in present and present.intersection(RECURRENT):
        return Editor(graph).edit({"concat": [roll_concat]})
    return graph


def _single_steps(graph: Graph) -> Graph:
    present = {node.op for node in graph.nodes}
    if {"multiply", "not"} <= present:
        graph = Editor(graph).edit({"add": [masks.blend_as_select]})
    if "multiply" in present:
        graph = Editor(graph).edit(
            {
                "multiply": [lstm.recognize_step],
                "add": [gru.recognize_step],
                "subtract": [gru.recognize_step],
                "select": _MASK_RULES,
            }
        )
    # Every gate looks much like a plain RNN, so this waits until the other cells have taken theirs.
    present = {node.op for node in graph.nodes}
    if "fully_connected" in present and present.intersection(("add", "concat")):
        rules = dict.fromkeys(rnn.LAST_OPERATIONS, (rnn.recognize_step,))
        graph = Editor(graph).edit({**rules, "select": _MASK_RULES})
    return graph
