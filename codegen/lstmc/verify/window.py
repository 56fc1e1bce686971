"""A stream against the window that it was made from."""

import math

import numpy as np

from lstmc.golden import Calls, golden_calls
from lstmc.graph import Array, Graph
from lstmc.verify.compare import Comparison, Tolerance, Trial
from lstmc.verify.rewrites import compare_rewritten
from lstmc.verify.trials import seeded_trials, typical_calls


def compare_with_window(stream: Graph, window: Graph, tolerance: Tolerance) -> list[Comparison]:
    """Each seeded window is cut into calls, whose outputs are joined again."""

    def run_stream(graph: Graph, windows: Calls) -> Calls:
        return [_joined(graph, window, golden_calls(graph, cut_window(graph, windows[0])))]

    trials = [Trial(t.label, t.inputs[:1], t.expected[:1]) for t in seeded_trials(window, {})]
    return compare_rewritten(window, stream, trials, tolerance, "window", run_stream)


def window_calls(stream: Graph, window: Graph) -> Calls:
    """One seeded window, as the stream takes it."""
    return cut_window(stream, typical_calls(window, {}, 1)[0])


def cut_window(stream: Graph, arrays: dict[str, Array]) -> Calls:
    """A last call that the window does not fill gets zeros."""
    parts = {}
    for name, kind in stream.arguments.items():
        if (axis := stream.timing[name].axis) is not None:
            calls = math.ceil(arrays[name].shape[axis] / kind.shape[axis])
            padding = [(0, 0)] * kind.rank
            padding[axis] = (0, -arrays[name].shape[axis] % kind.shape[axis])
            parts[name] = np.split(np.pad(arrays[name], padding), calls, axis)
    return [
        arrays | dict(zip(parts, call, strict=True)) for call in zip(*parts.values(), strict=False)
    ]


def _joined(stream: Graph, window: Graph, calls: Calls) -> dict[str, Array]:
    joined = dict(calls[-1])
    for name, kind in window.results.items():
        if (axis := (timing := stream.timing[name]).axis) is not None:
            steps = np.concatenate([call[name] for call in calls], axis)
            joined[name] = steps.take(timing.delay + np.arange(kind.shape[axis]), axis)
    return joined
