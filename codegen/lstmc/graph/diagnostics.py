"""What lstmc says when it refuses a model, data or a tool's result."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike


class LstmcError(Exception):
    """The base of every error that lstmc raises on purpose."""


class ToolError(LstmcError):
    """A compiler or an emulator is missing, or failed."""


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong. Messages quote users' names with !r, which keeps them text."""

    cause: str
    remedy: str = ""
    port: str | None = None
    node: str | None = None
    op: str | None = None
    file: str | None = None

    def at(self, node: str, op: str) -> "Fault":
        return replace(self, node=node, op=op)

    def __str__(self) -> str:
        place = []
        if self.node is not None:
            place.append(f"node {self.node!r} ({self.op})")
        if self.port is not None:
            place.append(f"port {self.port!r}")
        text = ": ".join(filter(None, (self.file, ", ".join(place), self.cause)))
        return f"{text}. {self.remedy}" if self.remedy else text


class ModelError(LstmcError):
    """A model, its data or a place to write was refused; the message has a line per fault."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(dict.fromkeys(faults))
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


def refusal(cause: str, remedy: str = "", *, port: str | None = None) -> ModelError:
    """An error with a single fault. The callers above add the node and the file."""
    return ModelError([Fault(cause, remedy, port)])


@contextmanager
def blame(file: str | PathLike[str] | None) -> Iterator[None]:
    """Name this file in every fault that has none yet, the operating system's included."""
    name = None if file is None else str(file)
    try:
        yield
    except ModelError as error:
        raise ModelError(replace(f, file=f.file or name) for f in error.faults) from None
    except OSError as error:
        cause = error.strerror or str(error)
        culprit = str(error.filename) if error.filename else name
        raise ModelError([Fault(cause, file=culprit)]) from None


def counted(number: int, noun: str) -> str:
    """Such as "1 step" and "2 steps"."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A remedy for a name that is not known: the near one, or else what there is."""
    choices = list(known)
    if near := difflib.get_close_matches(wrong, choices, n=1):
        return f"Did you mean {near[0]!r}?"
    if not choices:
        return "There is none to choose from."
    listed = ", ".join(map(repr, choices[:_MOST_CHOICES]))
    return f"Choose from {listed}{', ...' if len(choices) > _MOST_CHOICES else '.'}"


_MOST_CHOICES = 24
