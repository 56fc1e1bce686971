"""Compares a graph with the one that it was rewritten from, both in the golden model.

A rewrite may round a folded weight, and a sensitive recurrence can amplify that without limit.
Where the two differ by no more than rounding explains, they are compared again with their feedback
weakened, which leaves any real difference between them. A trial that still differs is left out: a
cell that is written out has no feedback to weaken in both graphs.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from lstmc.building.editor import everywhere
from lstmc.golden import Calls, golden_calls
from lstmc.graph import Graph, Node
from lstmc.ops import OPERATIONS
from lstmc.ops.recurrent import Bidirectional, Recurrent
from lstmc.verify.compare import Comparison, Tolerance, Trial, all_passed, compare, output_peaks
from lstmc.verify.jitter import model_slack

# A power of two, so that it rounds no weight.
_WEAKENING = 2.0**-4


def compare_rewritten(
    original: Graph,
    rewritten: Graph,
    trials: list[Trial],
    tolerance: Tolerance,
    against: str,
    run: Callable[[Graph, Calls], Calls] = golden_calls,
) -> list[Comparison]:
    """The worst element of each output; none if every trial is too sensitive to tell.

    The trials have the original's outputs, and `run` gives the rewritten graph's.
    """
    peaks = output_peaks(trials)
    conclusive = []
    for trial in trials:
        found = compare([trial], [run(rewritten, trial.inputs)], tolerance, against, peaks)
        if not all_passed(found):
            if not _is_rounding(original, trial, found):
                return found
            weakened = replace(trial, expected=golden_calls(_weakened(original), trial.inputs))
            results = run(_weakened(rewritten), trial.inputs)
            found = compare([weakened], [results], tolerance, against, peaks)
        # Inputs of zeros can show a fault, but not that there is none.
        is_silent = not any(array.any() for call in trial.inputs for array in call.values())
        if all_passed(found) and (not is_silent or not original.arguments):
            conclusive.append(found)
    return [_worst(by_trial) for by_trial in zip(*conclusive, strict=True)]


def _worst(comparisons: Iterable[Comparison]) -> Comparison:
    return max(comparisons, key=lambda comparison: comparison.severity)


def _is_rounding(graph: Graph, trial: Trial, comparisons: list[Comparison]) -> bool:
    slack = model_slack(graph, trial)
    return all(c.error <= c.allowed + slack[c.output] for c in comparisons)


def _weakened(graph: Graph) -> Graph:
    def weaken(part: Graph) -> Graph:
        names = {name for node in part.nodes for name in _feedback_weights(node)}
        weaker = {name: part.constants[name] * _WEAKENING for name in names}
        return replace(part, constants={**part.constants, **weaker})

    return everywhere(weaken, graph)


def _feedback_weights(node: Node) -> list[str]:
    operation = OPERATIONS[node.op]
    if not isinstance(operation, Recurrent | Bidirectional):
        return []
    ports = tuple(operation.kind.recurrent_ports.values())
    return [str(tensor) for port, tensor in node.inputs.items() if port.endswith(ports)]
