"""Compares results with what was expected, and finds the worst element of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lstmc.golden import Calls
from lstmc.graph import Array, is_floating

DEFAULT_ATOL = 2e-5
DEFAULT_RTOL = 1e-4
# Some cores flush denormals to zero, and nothing near them matters to a model.
_LEAST_SCALE = 1e-25


@dataclass(frozen=True)
class Tolerance:
    """A float holds when |got - want| <= atol + rtol * |want|.

    The default `atol` is a share of the tensor's scale, and any other is taken as it is. An integer
    may be off by the whole part of `atol`.
    """

    atol: float = DEFAULT_ATOL
    rtol: float = DEFAULT_RTOL

    @property
    def is_tightened(self) -> bool:
        return self.atol < DEFAULT_ATOL or (self.atol == DEFAULT_ATOL and self.rtol < DEFAULT_RTOL)

    def absolute(self, scale: float) -> float:
        return self.atol * max(scale, _LEAST_SCALE) if self.atol == DEFAULT_ATOL else self.atol

    def allowed(self, want: Array, scale: float) -> Array:
        if not is_floating(want.dtype):
            return np.full(want.shape, self.atol // 1)
        magnitudes = np.abs(np.where(np.isfinite(want), want, 0))
        return np.asarray(self.absolute(scale) + self.rtol * magnitudes)


def peak(values: Array) -> float:
    """The largest finite magnitude."""
    return float(np.abs(values[np.isfinite(values)].astype(np.float64)).max(initial=0))


def tensor_scale(own_peak: float, peak_elsewhere: float) -> float:
    """A quiet trial keeps the scale of the others, as the activations' errors do not shrink.

    That holds only up to 1: one loud trial must not blunt the rest.
    """
    return max(own_peak, min(peak_elsewhere, 1))


def absolute_error(got: Array, want: Array) -> Array:
    """NaN matches NaN, and an infinity its like; against anything else they are infinitely off."""
    with np.errstate(all="ignore"):
        apart = np.abs(got.astype(np.float64) - want.astype(np.float64))
        if not is_floating(want.dtype):
            return np.where(got == want, 0, np.maximum(apart, 1))
        same = np.isnan(got) & np.isnan(want)
        if (infinite := np.isinf(got)).any():
            # What float64 holds may be beyond float32.
            same |= infinite & (got == want.astype(np.float32))
    return np.where(same, 0, np.where(np.isnan(apart), np.inf, apart))


@dataclass(frozen=True)
class Trial:
    """Calls from a reset, and the outputs expected of each."""

    label: str
    inputs: Calls
    expected: Calls


@dataclass(frozen=True)
class Comparison:
    """The element of one tensor that comes nearest to its tolerance, or goes furthest past it.

    `atol` is the part of `allowed` that does not depend on the element.
    """

    output: str
    against: str
    passed: bool
    error: float
    allowed: float
    trial: str
    call: int
    index: tuple[int, ...]
    got: float
    expected: float
    atol: float = 0.0

    @property
    def severity(self) -> tuple[float, float]:
        """Orders comparisons: by the share of the tolerance that was used, then by the error."""
        if not self.allowed:
            return np.inf if self.error else 0, self.error
        return self.error / self.allowed, self.error


def worst_element(errors: Array, allowed: Array) -> tuple[int, ...]:
    with np.errstate(all="ignore"):
        shares = np.where(errors == 0, 0, errors / allowed)
    worst = np.argmax(np.where(shares == shares.max(), errors, -1))
    return tuple(int(index) for index in np.unravel_index(worst, errors.shape))


def stacked(calls: Calls, name: str) -> Array:
    """One tensor of these calls, with a leading axis that counts them."""
    return np.stack([call[name] for call in calls])


def output_peaks(trials: Sequence[Trial]) -> dict[str, float]:
    names = trials[0].expected[0]
    return {name: max(peak(stacked(trial.expected, name)) for trial in trials) for name in names}


def compare(
    trials: Sequence[Trial],
    results: Sequence[Calls],
    tolerance: Tolerance,
    against: str,
    peaks: Mapping[str, float] | None = None,
) -> list[Comparison]:
    """The worst element of each output. `peaks` are the outputs' sizes, if not these trials'."""
    comparisons = []
    for name, overall in (peaks or output_peaks(trials)).items():
        candidates = []
        for trial, calls in zip(trials, results, strict=True):
            got, want = stacked(calls, name), stacked(trial.expected, name)
            scale = tensor_scale(peak(want), overall)
            errors, allowed = absolute_error(got, want), tolerance.allowed(want, scale)
            at = worst_element(errors, allowed)
            candidates.append(
                Comparison(
                    name,
                    against,
                    passed=bool(errors[at] <= allowed[at]),
                    error=float(errors[at]),
                    allowed=float(allowed[at]),
                    trial=trial.label,
                    call=at[0],
                    index=at[1:],
                    got=float(got[at]),
                    expected=float(want[at]),
                    atol=float(tolerance.allowed(np.zeros((), want.dtype), scale)),
                )
            )
        comparisons.append(max(candidates, key=lambda comparison: comparison.severity))
    return comparisons


def all_passed(comparisons: Sequence[Comparison]) -> bool:
    return all(comparison.passed for comparison in comparisons)
