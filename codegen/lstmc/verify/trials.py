"""Seeded inputs within a model's domain, so that `verify` needs no data."""

from collections.abc import Callable, Mapping

import numpy as np

from lstmc.data.indices import valid_indices
from lstmc.golden import Calls, GoldenModel, golden_calls
from lstmc.graph import Array, Graph, TensorType, is_floating
from lstmc.ops.quantization import Scale
from lstmc.ops.scalar import cast
from lstmc.verify.compare import Trial, peak
from lstmc.verify.working_range import working_range

_SEED = 1997
# The size at which every weight counts, then from saturation down to the linear range, and zeros.
_MAGNITUDES = (1.0, 4.0, 0.25, 1000.0, 0.01, 0.0)
_CALLS_WITH_STATE = 8
_CALLS_WITHOUT = 2
_SHARE_OF_EDGES = 0.25
_SHARE_OF_PADDING = 0.3
_SHRINK = 4
_MOST_SHRINKS = 8
# The square of anything larger, summed over a tensor, could overflow float32.
_LARGEST_VALUE = 1e15

# What noise is turned into, for the functions that do not take every number.
_DOMAINS: dict[str, Callable[[Array], Array]] = {
    "": np.asarray,
    "positive ": np.abs,
    "fractional ": lambda noise: np.abs(noise) % 1,
    "positive, large ": lambda noise: 1 + np.abs(noise),
    "negative ": lambda noise: -np.abs(noise),
}


def seeded_trials(graph: Graph, scales: Mapping[str, Scale]) -> list[Trial]:
    """The first is the most typical. An input's scale, if it has one, gives its range."""
    seeds = _Seeds(graph, scales)
    trials = [seeds.typical]
    for magnitude in _MAGNITUDES[1:]:
        if trial := seeds.trial_within_range(magnitude):
            trials.append(trial)
    if any("mask" in node.inputs for part in graph.nested() for node in part.nodes):
        trials.append(seeds.padded_trial())
    return trials


def typical_calls(graph: Graph, scales: Mapping[str, Scale], count: int) -> Calls:
    return _Seeds(graph, scales).calls(_MAGNITUDES[0], count)


def _finite_share(trial: Trial) -> float:
    shares = [np.isfinite(output).mean() for call in trial.expected for output in call.values()]
    return float(np.mean(shares))


class _Seeds:
    """Draws from the domain in which most of the model's outputs are finite."""

    def __init__(self, graph: Graph, scales: Mapping[str, Scale]) -> None:
        self._graph, self._scales = graph, scales
        self._generator = np.random.default_rng(_SEED)
        self._ranges = {name: working_range(graph, name) for name in graph.arguments}
        tried = {}
        for domain in _DOMAINS:
            self._domain = domain
            tried[domain] = self._trial(_MAGNITUDES[0])
            if _finite_share(tried[domain][0]) == 1:
                break
        self._domain = max(tried, key=lambda domain: _finite_share(tried[domain][0]))
        self.typical, largest = tried[self._domain]
        if largest > _LARGEST_VALUE:
            self.typical = self.trial_within_range(_MAGNITUDES[0] / _SHRINK) or self.typical

    def trial_within_range(self, magnitude: float) -> Trial | None:
        """Inputs of this size, or of the largest below it that takes nothing beyond float32."""
        for _ in range(_MOST_SHRINKS if magnitude else 1):
            trial, largest = self._trial(magnitude)
            if largest < _LARGEST_VALUE and _finite_share(trial) >= _finite_share(self.typical):
                return trial
            magnitude /= _SHRINK
        return None

    def padded_trial(self) -> Trial:
        """A mask that comes from the data lets all noise through. So some steps become padding."""
        calls = self.calls(_MAGNITUDES[0], len(self.typical.inputs))
        for name, kind in self._graph.arguments.items():
            if is_floating(kind.dtype) and kind.rank > 2:
                for call in calls:
                    is_padding = self._generator.random(kind.shape[:-1]) < _SHARE_OF_PADDING
                    call[name][is_padding] = self._mask_value(name)
        return Trial("seeded inputs with padding", calls, golden_calls(self._graph, calls))

    def _mask_value(self, name: str) -> float:
        """What the model compares an input with, or else zero."""
        graph = self._graph
        for node in graph.consumers[name]:
            constants = [graph.constants[t] for t in node.reads if t in graph.constants]
            if node.op in ("equal", "not_equal") and constants:
                return float(constants[0].flat[0])
        return 0

    def _trial(self, magnitude: float) -> tuple[Trial, float]:
        """With the largest float that any of its layers computes."""
        graph, model = self._graph, GoldenModel(self._graph)
        calls = self.calls(magnitude, _CALLS_WITH_STATE if graph.state else _CALLS_WITHOUT)
        floats = [name for name in graph.producers if is_floating(graph.types[name].dtype)]
        expected, largest = [], 0.0
        for call in calls:
            tensors = model.trace(call)
            expected.append({name: tensors[name] for name in graph.outputs})
            largest = max([largest, *(_peak_of_results(tensors[name]) for name in floats)])
        label = f"seeded {self._domain}inputs of size {magnitude:g}" if magnitude else "zero inputs"
        return Trial(label, calls, expected), largest

    def calls(self, magnitude: float, count: int) -> Calls:
        names = self._graph.arguments
        return [{name: self._draw(name, magnitude) for name in names} for _ in range(count)]

    def _draw(self, name: str, magnitude: float) -> Array:
        kind, within, scale = self._graph.inputs[name], self._ranges[name], self._scales.get(name)
        if not magnitude:
            zero = scale.zero_point if scale and not is_floating(kind.dtype) else 0
            return np.full(kind.shape, zero, kind.dtype)
        if kind.dtype.kind == "b":
            return np.asarray(self._generator.random(kind.shape) < 0.75)
        if not is_floating(kind.dtype) and (valid := valid_indices(self._graph, name)):
            return self._draw_indices(kind, valid)
        if scale and not within.is_known:
            real = self._noise(kind.shape, magnitude) * scale.scale * scale.most_steps / 4
            return np.asarray(real, kind.dtype) if is_floating(kind.dtype) else scale.integers(real)
        if is_floating(kind.dtype):
            limit = np.finfo(kind.dtype).max
            drawn = within(self._noise(within.shape, magnitude))
            return np.asarray(np.clip(drawn, -limit, limit), kind.dtype)
        if within.is_known:
            drawn = np.rint(within(self._noise(within.shape, magnitude)))
            return cast(drawn, kind.dtype)
        # Other integers are mostly lengths, for which the small ones are the valid ones.
        most = min(int(np.ceil(16 * magnitude)), np.iinfo(kind.dtype).max)
        return self._generator.integers(0, most, kind.shape, kind.dtype, endpoint=True)

    def _noise(self, shape: tuple[int, ...], magnitude: float) -> Array:
        return np.asarray(
            _DOMAINS[self._domain](magnitude * self._generator.standard_normal(shape))
        )

    def _draw_indices(self, kind: TensorType, valid: range) -> Array:
        """From all over the table, and some at its ends, just beyond them and far beyond."""
        limits, generator = np.iinfo(kind.dtype), self._generator
        edges = [valid[0], valid[-1], valid[0] - 1, valid[-1] + 1, limits.min, limits.max]
        drawn = np.where(
            generator.random(kind.shape) < _SHARE_OF_EDGES,
            generator.choice(edges, kind.shape),
            generator.integers(valid.start, valid.stop, kind.shape),
        )
        return np.asarray(drawn.clip(limits.min, limits.max), kind.dtype)


def _peak_of_results(values: Array) -> float:
    """Attention masks stand for minus infinity with huge negative numbers, which do no harm."""
    return peak(np.maximum(values, 0))
