"""The --state option."""

from collections.abc import Mapping
from dataclasses import replace

from lstmc.graph import Fault, Graph, ModelError, State, suggest
from lstmc.validate import validate


def keep_state(graph: Graph, pairs: Mapping[str, str]) -> Graph:
    """Move each input, and the output that feeds it, from the interface into the context."""
    if not pairs:
        return graph
    faults = []
    sides = [("input", [*pairs], graph.arguments), ("output", [*pairs.values()], graph.results)]
    for side, names, known in sides:
        for name in names:
            if name not in known:
                cause = f"--state names {name!r}, which is not an {side}"
                faults.append(Fault(cause, suggest(name, known)))
    outputs = tuple(name for name in graph.outputs if name not in pairs.values())
    if not outputs:
        faults.append(Fault("--state leaves the model no output", "Export one beside the state."))
    if faults:
        raise ModelError(faults)
    state = {**graph.state, **{name: State(source) for name, source in pairs.items()}}
    return validate(replace(graph, outputs=outputs, state=state))
