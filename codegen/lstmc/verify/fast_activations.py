"""What `--activations fast` promises, and the golden model with its fit in place of the truth.

An error of 2e-3 in each gate bounds nothing useful at a model's output: a cell can magnify it for
as long as it remembers. So the promise is checked in two tight steps. The code must match the
golden model evaluated with the fit, to the usual tolerance, and the fit must keep the bound.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from lstmc.emit import Settings
from lstmc.graph import Array
from lstmc.ops.activations import EXACT, Sigmoids, using_sigmoids

BOUND = 2e-3

# The fit of runtime_c/lstmc_sigmoid_fast.h, stated apart so that a fault in either shows.
_UNIT, _LIMIT, _A, _B, _C = map(
    float.fromhex,
    ("0x1.2e4468p-4", "0x1.0b09fap+2", "0x1.1f256p-4", "0x1.8b5a46p-2", "0x1.53d296p-8"),
)
# Both functions are flat long before the ends, and move by under 1e-3 from point to point.
_POINTS = np.concatenate([np.linspace(-32, 32, 2**16 + 1), [-np.inf, np.inf]])


def _tanh(x: Array) -> Array:
    z = _UNIT * np.clip(x, -_LIMIT, _LIMIT)
    return np.asarray((z**3 + _A * z) / (z**4 + _B * z**2 + _C))


FIT = Sigmoids(tanh=_tanh, sigmoid=lambda x: (1 + _tanh(x / 2)) / 2)


@dataclass(frozen=True)
class Bound:
    """The worst error of one approximated function, and the argument at which it occurs."""

    function: str
    passed: bool
    error: float
    allowed: float
    at: float


def activations_of(settings: Settings) -> AbstractContextManager[None]:
    """Within this, the golden model computes tanh and sigmoid by the fit if the code does."""
    return using_sigmoids(FIT if settings.activations == "fast" else EXACT)


def check_bounds() -> list[Bound]:
    bounds = []
    for function, fit, exact in zip(Sigmoids._fields, FIT, EXACT, strict=True):
        errors = np.abs(fit(_POINTS) - exact(_POINTS))
        worst = float(errors.max())
        bounds.append(
            Bound(function, worst <= BOUND, worst, BOUND, float(_POINTS[errors.argmax()]))
        )
    return bounds
