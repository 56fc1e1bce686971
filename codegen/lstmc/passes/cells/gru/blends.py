"""Reads update x old + (1 - update) x new, in each of the ways that exporters spell it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lstmc.building.views import View, Views
from lstmc.passes.cells.sums import is_zero, operand, operands

# w, a and b of w x a + (1 - w) x b. None is a zero that was folded away.
_Mixture: TypeAlias = tuple[View, View | None, View | None]


@dataclass(frozen=True)
class Blend:
    """`gate` is the share of `old` or, if `admits`, that of `new`. `old` is None if it is zero."""

    gate: View
    admits: bool
    old: View | None
    new: View


def blends(views: Views, view: View) -> Iterator[Blend]:
    """Every reading of a view as a blend. Only the gates can tell which side is the old one."""
    for gate, opened, closed in _mixtures(views, view):
        if complement := _subtracted_from_one(views, gate):
            gate, opened, closed = complement, closed, opened
        opened, closed = _unless_zero(views, opened), _unless_zero(views, closed)
        if closed:
            yield Blend(gate, admits=False, old=opened, new=closed)
        if opened:
            yield Blend(gate, admits=True, old=closed, new=opened)


def _mixtures(views: Views, view: View) -> Iterator[_Mixture]:
    for base, change in operands(views, view, "add"):
        for share, other in operands(views, change, "multiply"):
            yield from _two_products(views, share, other, base)
            # b + w x (a - b)
            for opened, closed in _differences(views, other):
                if _are_equal(views, closed, base):
                    yield share, opened, base
    for base, change in operands(views, view, "subtract"):
        for share, other in operands(views, change, "multiply"):
            # b - w x (b - a)
            for closed, opened in _differences(views, other):
                if _are_equal(views, closed, base):
                    yield share, opened, base
    for share, opened in operands(views, view, "multiply"):
        yield share, opened, None


def _two_products(views: Views, share: View, opened: View, rest: View) -> Iterator[_Mixture]:
    for remainder, closed in operands(views, rest, "multiply"):
        complement = _subtracted_from_one(views, remainder)
        if complement and complement.key == share.key:
            yield share, opened, closed


def _differences(views: Views, view: View) -> Iterator[tuple[View | None, View | None]]:
    """Each a and b for which the view is a - b."""
    yield from operands(views, view, "subtract")
    if negation := views.builder.writer(view.tensor, "negate"):
        yield None, operand(views, negation, "input", view)
    yield view, None


def _subtracted_from_one(views: Views, view: View) -> View | None:
    for left, right in operands(views, view, "subtract"):
        constant = views.constant(left)
        if constant is not None and np.all(constant == 1):
            return right
    return None


def _unless_zero(views: Views, view: View | None) -> View | None:
    return None if view is None or is_zero(views, view) else view


def _are_equal(views: Views, one: View | None, other: View | None) -> bool:
    one, other = _unless_zero(views, one), _unless_zero(views, other)
    if one and other:
        return one.key == other.key
    return one is other
