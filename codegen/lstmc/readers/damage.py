"""The refusals that every reader has: a damaged file, and an unknown operation."""

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from lstmc.graph import Fault, ModelError, refusal

# What Python raises for a value of the wrong kind, size or depth.
_SYMPTOMS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)


@contextmanager
def refusing_damage(expected: str, *more_symptoms: type[Exception]) -> Iterator[None]:
    """For code that trusts a file's structure, where checking each step would bury its meaning."""
    symptoms: tuple[type[Exception], ...] = (*_SYMPTOMS, *more_symptoms)
    try:
        yield
    except symptoms as error:
        raise refusal(
            f"not a whole {expected} ({type(error).__name__}: {str(error)[:120]!r})",
            "Export or copy the model again.",
        ) from None


@contextmanager
def reporting_first(find_faults: Callable[[], Iterable[Fault]]) -> Iterator[None]:
    """Before a refusal that asks for options, name what no option can mend."""
    try:
        yield
    except ModelError as error:
        raise ModelError([*find_faults(), *error.faults]) from None


def unsupported(kind: str, labels: list[str]) -> Fault:
    others = f", here and in {len(labels) - 1} more" if len(labels) > 1 else ""
    return Fault(
        f"the operation {kind!r} is not supported{others}",
        "Export the model without it, and do that step in your own code.",
    ).at(labels[0], kind)
