"""An open batch defaults to 1, but an open first axis may be time, which has no default."""

from collections.abc import Callable

from lstmc.building.interface import Interface, open_dimension_fault
from lstmc.graph import Graph, ModelError
from lstmc.ops import OPERATIONS, layers
from lstmc.ops.recurrent import Bidirectional, Recurrent


def built_with_confirmed_batch(build: Callable[[Interface], Graph], interface: Interface) -> Graph:
    """The graph, unless doubling an axis that was taken for the batch changes a layer's steps."""
    graph = build(interface)
    if not interface.guessed or 1 not in _step_counts(graph):
        return graph
    kinds = {given.name: interface.inputs[given.name] for given in interface.guessed}
    doubled = {name: kind.with_shape((2, *kind.shape[1:])) for name, kind in kinds.items()}
    try:
        probe = build(Interface(interface.inputs | doubled, interface.frozen, ()))
    except ModelError:
        return graph  # The model takes no other size, so 1 is right whatever the axis means.
    if _step_counts(probe) != _step_counts(graph):
        raise ModelError(
            open_dimension_fault(given, (None, *doubled[given.name].shape[1:]))
            for given in interface.guessed
        )
    return graph


def _step_counts(graph: Graph) -> list[int]:
    counts = []
    for layer in layers(graph):
        operation = OPERATIONS[layer.node.op]
        if isinstance(operation, Recurrent | Bidirectional):
            counts.append(operation.kind(layer).steps_and_batch[0])
    return counts
