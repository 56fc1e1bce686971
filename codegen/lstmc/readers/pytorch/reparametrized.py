"""Weights that PyTorch stores in parts: pruned, weight-normalised and spectrally normalised.

Each is computed as the module computes it in eval mode.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from lstmc.graph import Array, ModelError, format_shape, refusal

_Formula: TypeAlias = Callable[..., Array]
_PARAMETRIZED = re.compile(r"(?P<module>(.+\.)?)parametrizations\.(?P<name>[^.]+)\.(?P<part>.+)")
STORE_PLAIN_WEIGHTS = (
    "Have PyTorch store the plain weight before you take the state dict, with torch.nn.utils's "
    "prune.remove, remove_weight_norm, remove_spectral_norm or "
    "parametrize.remove_parametrizations."
)


class _MismatchError(Exception):
    """The parts are named like those of a formula, but do not fit it."""


def _pruned(original: Array, mask: Array) -> Array:
    if mask.shape != original.shape:
        raise _MismatchError("the mask has another shape than the weight")
    return np.asarray(original * mask)


def _weight_normalized(magnitude: Array, direction: Array) -> Array:
    """The shape of the magnitude shows which axis, if any, the norm leaves out."""
    kept = [axis for axis, size in enumerate(magnitude.shape) if size != 1]
    shape = tuple(size if axis in kept else 1 for axis, size in enumerate(direction.shape))
    if len(kept) > 1 or magnitude.shape not in (shape, ()):
        raise _MismatchError("these are not the shapes of weight normalisation")
    summed = tuple(axis for axis in range(direction.ndim) if axis not in kept)
    norm = np.sqrt(np.square(direction).sum(axis=summed, keepdims=True))
    return np.asarray(direction * magnitude / norm)


def _spectrally_normalized(original: Array, u: Array, v: Array) -> Array:
    """The stored vectors estimate the largest singular value. With dim=1 they change places."""
    if u.ndim != 1 or v.ndim != 1 or original.shape not in ((u.size, v.size), (v.size, u.size)):
        raise _MismatchError("these are not the shapes of a matrix's spectral normalisation")
    if len(original) != u.size:
        return np.asarray(original / (v @ original @ u))
    estimate = u @ original @ v
    if u.size == v.size and np.isfinite(original).all():
        # A square shape does not show `dim`, so the default holds unless the vectors speak against.
        swapped = v @ original @ u
        if swapped > max(1.001 * estimate, np.linalg.norm(original, 2) / 2):
            raise _MismatchError("the vectors suggest dim=1, which a state dict does not record")
    return np.asarray(original / estimate)


# The hooks of torch.nn.utils add these endings to a weight's name.
_HOOKS: dict[tuple[str, ...], _Formula] = {
    ("_orig", "_mask"): _pruned,
    ("_g", "_v"): _weight_normalized,
    ("_orig", "_u", "_v"): _spectrally_normalized,
}
# What torch.nn.utils.parametrizations stores under MODULE.parametrizations.NAME.
_PARAMETRIZATIONS: dict[tuple[str, ...], _Formula] = {
    ("original0", "original1"): _weight_normalized,
    ("original", "0._u", "0._v"): _spectrally_normalized,
}


def plain_weights(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The state dict, with each weight that is stored in parts under its own name."""
    weights = dict(stored)
    # A part may itself be in parts, as when a normalised weight is pruned.
    while hook := _next_hook(weights):
        _replace_parts(weights, *hook)
    for name, parts in _parametrized(weights).items():
        known = [names for names in _PARAMETRIZATIONS if parts.keys() == set(names)]
        if not known:
            cause = "its parametrization is Python code, which a state dict does not hold"
            raise _uncomputable(weights, name, list(parts.values()), cause)
        [names] = known
        _replace_parts(weights, name, [parts[part] for part in names], _PARAMETRIZATIONS[names])
    return weights


def _next_hook(weights: Mapping[str, Any]) -> tuple[str, list[str], _Formula] | None:
    for key in weights:
        for endings, formula in _HOOKS.items():
            name = key.removesuffix(endings[0])
            parts = [name + ending for ending in endings]
            if name not in weights and all(part in weights for part in parts):
                return name, parts, formula
    return None


def _parametrized(weights: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """The keys of each parametrized weight, by the name of the part."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for key in weights:
        if match := _PARAMETRIZED.fullmatch(key):
            found[match["module"] + match["name"]][match["part"]] = key
    return found


def _replace_parts(
    weights: dict[str, Any], name: str, parts: Sequence[str], formula: _Formula
) -> None:
    arrays = [np.asarray(weights[part]).astype(np.float64) for part in parts]
    try:
        with np.errstate(all="ignore"):
            weight = formula(*arrays)
    except _MismatchError as error:
        raise _uncomputable(weights, name, parts, str(error)) from None
    if not np.isfinite(weight).all():
        cause = f"{name!r}, computed from {', '.join(map(repr, parts))}, is not finite"
        raise refusal(cause, "Look for a norm of zero, or take an earlier checkpoint.")
    for part in parts:
        del weights[part]
    weights[name] = weight


def _uncomputable(
    weights: Mapping[str, Any], name: str, parts: Sequence[str], cause: str
) -> ModelError:
    found = ", ".join(f"{part!r} {format_shape(np.shape(weights[part]))}" for part in parts)
    return refusal(f"{name!r} cannot be computed from {found}: {cause}", STORE_PLAIN_WEIGHTS)
