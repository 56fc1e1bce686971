"""Fixes a model's inputs, as its file declares them, with the user's --shape and --const."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from lstmc.graph import (
    Array,
    DType,
    Fault,
    ModelError,
    Shape,
    TensorType,
    format_shape,
    is_floating,
    suggest,
)
from lstmc.graph.signature_names import accepted_names, by_tensor

# A size, the name of an open dimension, or None for an open one without a name.
Dimension: TypeAlias = int | str | None

_BATCH_NAME = re.compile(r"batch|^[nb]$", re.IGNORECASE)
_TIME_NAME = re.compile(r"seq|time|step|len|frame|^[tl]$", re.IGNORECASE)


@dataclass(frozen=True)
class Pins:
    """What the user says about the inputs."""

    shapes: Mapping[str, Shape] = field(default_factory=dict)
    constants: Mapping[str, float] = field(default_factory=dict)
    # For an open time axis, which a stream need not be told.
    window: int | None = None
    # Which of the file's signatures they belong to.
    signature: str | None = None


@dataclass(frozen=True)
class DeclaredInput:
    """`dimensions` is None where the file does not even give the rank."""

    name: str
    dimensions: tuple[Dimension, ...] | None
    dtype: DType
    signature_name: str | None = None


@dataclass(frozen=True)
class Interface:
    """`guessed` lists the inputs whose open first axis was taken for the batch by place alone."""

    inputs: dict[str, TensorType]
    frozen: dict[str, Array]
    guessed: tuple[DeclaredInput, ...]


def fix_inputs(declared: Sequence[DeclaredInput], pins: Pins) -> Interface:
    """Give every input a fixed shape or a constant value, or say which options are missing."""
    second = {given.name: given.signature_name for given in declared if given.signature_name}
    accepted = accepted_names([given.name for given in declared], second)
    shapes, constants = by_tensor(pins.shapes, accepted), by_tensor(pins.constants, accepted)
    pins = replace(pins, shapes=shapes, constants=constants)
    faults = [
        Fault(f"{option} names {name!r}, which is not an input", suggest(name, accepted))
        for option, names in (("--shape", pins.shapes), ("--const", pins.constants))
        for name in names
        if name not in accepted
    ]
    named_sizes: dict[str, int] = {}
    for given in declared:
        if given.name in pins.shapes:
            faults += _check_shape(given, pins.shapes[given.name], named_sizes)
    inputs, frozen, guessed = {}, {}, []
    for given in declared:
        sizes = pins.shapes.get(given.name) or _default_sizes(given, named_sizes, pins.window)
        if given.name in pins.constants:
            value, shape = pins.constants[given.name], tuple(size or 1 for size in sizes or ())
            if wrong := list(_check_constant(given, value, shape)):
                faults += wrong
            else:
                frozen[given.name] = np.full(shape, value, given.dtype)
        elif sizes is None or None in sizes:
            faults.append(open_dimension_fault(given, sizes))
        else:
            shape = tuple(size for size in sizes if size is not None)
            inputs[given.name] = TensorType(shape, given.dtype)
            if given.name not in pins.shapes and _first_axis_is_guessed(given, named_sizes):
                guessed.append(given)
    if faults:
        raise ModelError(faults)
    return Interface(inputs, frozen, tuple(guessed))


def open_dimension_fault(given: DeclaredInput, sizes: Sequence[int | None] | None) -> Fault:
    example = "SIZE,..." if sizes is None else ",".join(str(size or "SIZE") for size in sizes)
    return Fault(
        f"input {given.name!r} has the open shape {_describe(given)}, and C needs fixed sizes",
        f"Pass --shape {shlex.quote(f'{given.name}={example}')} with the sizes that you will use.",
    )


def _describe(given: DeclaredInput) -> str:
    if given.dimensions is None:
        return "[...]"
    return format_shape("?" if size is None else repr(size) for size in given.dimensions)


def _first_axis_is_guessed(given: DeclaredInput, named_sizes: Mapping[str, int]) -> bool:
    first = given.dimensions[0] if given.dimensions else 1
    return not (isinstance(first, int) or first in named_sizes or _BATCH_NAME.search(first or ""))


def _default_sizes(
    given: DeclaredInput, named_sizes: Mapping[str, int], window: int | None
) -> tuple[int | None, ...] | None:
    def size(axis: int, dimension: Dimension) -> int | None:
        if isinstance(dimension, int):
            return dimension
        name = dimension or ""
        if name in named_sizes:
            return named_sizes[name]
        is_batch = _BATCH_NAME.search(name) or (axis == 0 and not _TIME_NAME.search(name))
        return 1 if is_batch else window

    if given.dimensions is None:
        return None
    return tuple(size(axis, dimension) for axis, dimension in enumerate(given.dimensions))


def _check_shape(given: DeclaredInput, shape: Shape, named_sizes: dict[str, int]) -> list[Fault]:
    """Also notes the sizes of named dimensions, which then hold for the other inputs too."""
    dimensions = (None,) * len(shape) if given.dimensions is None else given.dimensions
    pairs = list(zip(dimensions, shape, strict=False))
    if len(dimensions) != len(shape) or any(isinstance(d, int) and d != n for d, n in pairs):
        cause = (
            f"--shape gives {format_shape(shape)} for {given.name!r}, which is {_describe(given)}"
        )
        return [Fault(cause, "It fixes open dimensions; export again to change the others.")]
    if not all(size > 0 for size in shape):
        return [Fault(f"--shape gives {format_shape(shape)} for {given.name!r}: a size is below 1")]
    named_sizes.update((name, size) for name, size in pairs if isinstance(name, str))
    return []


def _check_constant(given: DeclaredInput, value: float, shape: Shape) -> Iterator[Fault]:
    if any(size != 1 for size in shape):
        yield Fault(f"--const freezes a scalar, but {given.name!r} is {_describe(given)}")
    if is_floating(given.dtype):
        fits = abs(value) <= float(np.finfo(np.float32).max)
    elif given.dtype.kind == "b":
        fits = value in (0, 1)
    else:
        limits = np.iinfo(given.dtype)
        fits = limits.min <= value <= limits.max and value == int(value)
    if not fits:
        yield Fault(f"--const gives {value} for {given.name!r}, which is {given.dtype.name}")
