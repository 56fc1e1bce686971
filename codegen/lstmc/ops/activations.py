"""The activation functions, which LSTM gates and the `activation` operation share."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import model_validator

from lstmc.graph import Array, suggest
from lstmc.ops.base import Attributes, Cost


@dataclass(frozen=True)
class Function:
    """`defaults` has a value for each parameter that the function takes: alpha, then beta."""

    meaning: Callable[..., Array]
    cost: Cost
    defaults: tuple[float, ...] = ()


class Sigmoids(NamedTuple):
    """The two functions that `--activations` approximates, wherever the C calls them."""

    tanh: Callable[[Array], Array]
    sigmoid: Callable[[Array], Array]


EXACT = Sigmoids(np.tanh, lambda x: np.asarray(np.exp(-np.logaddexp(0, -x))))
_SIGMOIDS = ContextVar("sigmoids", default=EXACT)


@contextmanager
def using_sigmoids(sigmoids: Sigmoids) -> Iterator[None]:
    """Evaluate with these in place of the exact functions, in every operation and loop body."""
    token = _SIGMOIDS.set(sigmoids)
    try:
        yield
    finally:
        _SIGMOIDS.reset(token)


def current_sigmoids() -> Sigmoids:
    return _SIGMOIDS.get()


def _tanh(x: Array) -> Array:
    return _SIGMOIDS.get().tanh(x)


def _sigmoid(x: Array) -> Array:
    return _SIGMOIDS.get().sigmoid(x)


def erf(x: Array) -> Array:
    return np.asarray(np.vectorize(math.erf, otypes=[float])(x))


def _gated(x: Array, gate: Array) -> Array:
    """x times a gate that has closed at minus infinity, where the product's limit is zero."""
    return np.where(gate == 0, 0.0, x * gate)


def _gelu_tanh(x: Array) -> Array:
    return _gated(x, _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _softsign(x: Array) -> Array:
    return np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x)))


def _shrink(x: Array, threshold: float, bias: float) -> Array:
    return np.where(np.abs(x) <= np.float32(threshold), 0, x - np.sign(x) * bias)


def _sparse_plus(x: Array) -> Array:
    return np.where(x >= 1, x, np.maximum(x + 1, 0) ** 2 / 4)


def _squareplus(x: Array, alpha: float) -> Array:
    return np.where(x == -np.inf, 0.0, (x + np.sqrt(x * x + alpha)) / 2)


def _flops(count: int, transcendentals: int = 0) -> Cost:
    return Cost(other_flops=count, transcendentals=transcendentals)


FUNCTIONS = {
    "none": Function(lambda x: x, _flops(0)),
    "relu": Function(lambda x: np.maximum(x, 0), _flops(1)),
    "relu1": Function(lambda x: np.clip(x, -1, 1), _flops(1)),
    "relu6": Function(lambda x: np.clip(x, 0, 6), _flops(1)),
    "tanh": Function(_tanh, _flops(0, 1)),
    "sigmoid": Function(_sigmoid, _flops(0, 1)),
    "hard_sigmoid": Function(lambda x, a, b: np.clip(a * x + b, 0, 1), _flops(3), (0.2, 0.5)),
    "affine": Function(lambda x, a, b: a * x + b, _flops(2), (1.0, 0.0)),
    "leaky_relu": Function(lambda x, a: np.where(x < 0, a * x, x), _flops(3), (0.01,)),
    "thresholded_relu": Function(lambda x, a: np.where(x <= a, 0, x), _flops(2), (1.0,)),
    "scaled_tanh": Function(lambda x, a, b: a * _tanh(b * x), _flops(2, 1), (1.0, 1.0)),
    "elu": Function(_elu, _flops(3, 1), (1.0,)),
    "softsign": Function(_softsign, _flops(3)),
    "softplus": Function(lambda x: np.logaddexp(0, x), _flops(0, 2)),
    "clip": Function(lambda x, a, b: np.minimum(np.maximum(x, a), b), _flops(1), (0.0, 1.0)),
    "selu": Function(lambda x, a, b: b * _elu(x, a), _flops(4, 1), (1.67326324, 1.05070099)),
    "celu": Function(lambda x, a: np.where(x < 0, a * np.expm1(x / a), x), _flops(4, 1), (1.0,)),
    "gelu": Function(lambda x: _gated(x, (1 + erf(x / math.sqrt(2))) / 2), _flops(4, 1)),
    "gelu_tanh": Function(_gelu_tanh, _flops(8, 1)),
    "silu": Function(lambda x: _gated(x, _sigmoid(x)), _flops(1, 1)),
    "hard_swish": Function(lambda x: _gated(x, np.clip(x / 6 + 0.5, 0, 1)), _flops(4)),
    "mish": Function(lambda x: _gated(x, np.tanh(np.logaddexp(0, x))), _flops(1, 3)),
    "exponential": Function(np.exp, _flops(0, 1)),
    "log_sigmoid": Function(lambda x: -np.logaddexp(0, -x), _flops(2, 2)),
    # Zero within alpha of zero, and beta nearer to it elsewhere: the hard and the soft shrink.
    "shrink": Function(_shrink, _flops(4), (0.5, 0.0)),
    "tanh_shrink": Function(lambda x: x - np.tanh(x), _flops(1, 1)),
    "sparse_plus": Function(_sparse_plus, _flops(5)),
    "squareplus": Function(_squareplus, _flops(4, 1), (4.0,)),
}


class Activation(Attributes):
    """Written as a name, or as {"name": ..., "alpha": ..., "beta": ...}."""

    name: str
    alpha: float | None = None
    beta: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        if not isinstance(given, str | Mapping | Activation):
            raise ValueError(f"expected an activation's name, found {given!r}")
        return {"name": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _known(self) -> "Activation":
        if self.name not in FUNCTIONS:
            raise ValueError(f"unknown activation {self.name!r}. {suggest(self.name, FUNCTIONS)}")
        for unused in ("alpha", "beta")[len(FUNCTIONS[self.name].defaults) :]:
            if getattr(self, unused) is not None:
                raise ValueError(f"the activation {self.name!r} takes no {unused}")
        if self.name == "celu" and self.alpha == 0:
            raise ValueError("the activation 'celu' divides by alpha, which is 0")
        return self

    @property
    def parameters(self) -> tuple[float, ...]:
        pairs = zip((self.alpha, self.beta), FUNCTIONS[self.name].defaults, strict=False)
        return tuple(default if given is None else given for given, default in pairs)

    @property
    def cost(self) -> Cost:
        """The cost of one element."""
        return FUNCTIONS[self.name].cost

    def __call__(self, x: Array) -> Array:
        return FUNCTIONS[self.name].meaning(x, *self.parameters)


IDENTITY = Activation(name="none")
SIGMOID = Activation(name="sigmoid")
TANH = Activation(name="tanh")
