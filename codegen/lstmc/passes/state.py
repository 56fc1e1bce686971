"""The --state option."""

from collections.abc import Mapping
from dataclasses import replace

from lstmc.graph import Fault, Graph, ModelError, State, suggest
from lstmc.graph.signature_names import accepted_names, by_tensor
from lstmc.validate import validate


def keep_state(graph: Graph, pairs: Mapping[str, str]) -> Graph:
    """Move each input, and the output that feeds it, from the interface into the context."""
    if not pairs:
        return graph
    inputs = accepted_names(graph.arguments, graph.signature_names)
    results = accepted_names(graph.results, graph.signature_names)
    pairs = {name: results.get(source, source) for name, source in by_tensor(pairs, inputs).items()}
    faults = []
    sides = [("input", [*pairs], inputs), ("output", [*pairs.values()], results)]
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
