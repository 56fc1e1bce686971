"""An open batch defaults to 1, but an open first axis may be time, which has no default."""

from collections.abc import Callable

from lstmc.building.interface import Interface, open_dimension_fault
from lstmc.graph import Graph, ModelError
from lstmc.ops import layers
from lstmc.ops.lstm_cell import Cell


def built_with_confirmed_batch(build: Callable[[Interface], Graph], interface: Interface) -> Graph:
    """The graph, unless doubling an axis that was taken for the batch changes an LSTM's steps."""
    graph = build(interface)
    if not interface.guessed or 1 not in _lstm_steps(graph):
        return graph
    kinds = {given.name: interface.inputs[given.name] for given in interface.guessed}
    doubled = {name: kind.with_shape((2, *kind.shape[1:])) for name, kind in kinds.items()}
    try:
        probe = build(Interface(interface.inputs | doubled, interface.frozen, ()))
    except ModelError:
        return graph  # The model takes no other size, so 1 is right whatever the axis means.
    if _lstm_steps(probe) != _lstm_steps(graph):
        raise ModelError(
            open_dimension_fault(given, (None, *doubled[given.name].shape[1:]))
            for given in interface.guessed
        )
    return graph


def _lstm_steps(graph: Graph) -> list[int]:
    recurrent = (each for each in layers(graph) if each.node.op in ("lstm", "bidirectional_lstm"))
    return [Cell(layer).steps_and_batch[0] for layer in recurrent]
