"""Users' arrays, checked against a model's interface and cut into calls."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lstmc.golden import Calls
from lstmc.graph import (
    Array,
    Fault,
    ModelError,
    TensorType,
    format_shape,
    is_floating,
    refusal,
    suggest,
)
from lstmc.graph.signature_names import accepted_names, by_tensor

# Arrays by name, or the one array of a model that has only one.
Data: TypeAlias = Mapping[str, ArrayLike] | Array


@dataclass(frozen=True)
class Recording:
    """`stacked` says that the arrays came with a leading axis of calls, and should leave so."""

    calls: Calls
    stacked: bool
    # Of audio: its samples a second, and the silent ones that fill its last call.
    rate: int | None = None
    padding: int = 0

    def joined(self, results: Calls, types: Mapping[str, TensorType]) -> dict[str, Array]:
        """The results of these calls, in the form in which the calls came."""
        joined = {}
        for name, kind in types.items():
            stack = np.stack([call[name] for call in results])
            with np.errstate(over="ignore"):
                joined[name] = np.asarray(stack if self.stacked else stack[0], kind.dtype)
        return joined


def as_calls(
    data: Data, types: Mapping[str, TensorType], role: str, signature_names: Mapping[str, str]
) -> Recording:
    """Check arrays for the model's inputs or outputs (`role`), and give them their types.

    Every input is needed, but any of the outputs will do.
    """
    if not isinstance(data, Mapping):
        if len(types) != 1:
            names = ", ".join(map(repr, types))
            cause = f"found one unnamed array, but the model's {role}s are {names}"
            raise refusal(cause, "Name each in an .npz file.")
        data = dict.fromkeys(types, data)
    accepted = accepted_names(types, signature_names)
    arrays = {name: np.asarray(array) for name, array in by_tensor(data, accepted).items()}
    faults = [
        Fault(f"the array {name!r} is not an {role} of the model", suggest(name, accepted))
        for name in arrays
        if name not in types
    ]
    faults += [
        Fault(f"no array for the {role} {name!r}, which is {kind}")
        for name, kind in types.items()
        if name not in arrays and (role == "input" or not arrays)
    ]
    known = {name: array for name, array in arrays.items() if name in types}
    for name, array in known.items():
        faults += _check_array(name, array, types[name])
    leading = {name: a.shape[: a.ndim - types[name].rank] for name, a in known.items()}
    if not faults and len(set(leading.values())) > 1:
        counts = ", ".join(f"{k!r} has {n[0] if n else 'no such axis'}" for k, n in leading.items())
        faults.append(Fault(f"the arrays disagree on the number of calls: {counts}"))
    if faults:
        raise ModelError(faults)
    axis_of_calls = next(iter(leading.values()), ())
    calls: Calls = [{} for _ in range(math.prod(axis_of_calls))]
    for name, array in known.items():
        with np.errstate(over="ignore"):
            stack = array.astype(types[name].dtype).reshape(-1, *types[name].shape)
        for number, call in enumerate(calls):
            call[name] = stack[number, ...]
    return Recording(calls, stacked=bool(axis_of_calls))


def _check_array(name: str, array: Array, kind: TensorType) -> Iterator[Fault]:
    if kind.shape not in (array.shape, array.shape[1:]) or not array.size:
        yield Fault(
            f"{name!r}: expected shape {format_shape(kind.shape)}, or "
            f"{format_shape(('calls', *kind.shape))}, found {format_shape(array.shape)}"
        )
    if not (is_floating(array.dtype) or array.dtype.kind in "biu"):
        yield Fault(f"{name!r}: expected {kind.dtype.name}, found {array.dtype.name}")
    elif not is_floating(kind.dtype):
        with np.errstate(invalid="ignore"):
            changed = array[array.astype(kind.dtype) != array]
        if changed.size:
            yield Fault(f"{name!r}: expected {kind.dtype.name}, which cannot hold {changed[0]}")
