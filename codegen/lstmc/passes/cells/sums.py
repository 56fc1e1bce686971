"""Reads a gate's sum as products of weights with rows of live tensors, plus a bias."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lstmc.building.views import View, Views, broadcast_positions
from lstmc.graph import Array
from lstmc.ops import Layer
from lstmc.ops.activations import IDENTITY
from lstmc.ops.precision import rounds_operands

# No exporter spends more operations on one sum, and an unrolled chain has no end of them.
_DEEPEST = 12


@dataclass
class Sum:
    """Each product is [cells, width] weights for a view of [batch, width]. Each of `scaled` is a
    factor for every cell, for a view of [batch, cells]."""

    bias: Array
    products: dict[object, tuple[View, Array]] = field(default_factory=dict)
    scaled: dict[object, tuple[View, Array]] = field(default_factory=dict)

    @property
    def sources(self) -> list[View]:
        """The rows that the products read."""
        return [rows for rows, _ in self.products.values()]

    def without(self, term: object) -> "Sum":
        products = {key: each for key, each in self.products.items() if key != term}
        scaled = {key: each for key, each in self.scaled.items() if key != term}
        return Sum(self.bias, products, scaled)

    def subtracted_from(self, number: float) -> "Sum":
        # Weights keep their encoding when they are multiplied, and not when they are negated.
        products = {key: (rows, weights * -1) for key, (rows, weights) in self.products.items()}
        scaled = {key: (view, -factor) for key, (view, factor) in self.scaled.items()}
        return Sum(number - self.bias, products, scaled)


def operand(views: Views, layer: Layer[Any], port: str, view: View) -> View:
    """What these elements of an elementwise layer's output read at one port."""
    positions = broadcast_positions(view.positions, layer.shape("output"), layer.shape(port))
    return views.traced(layer.tensor(port), positions)


def operands(views: Views, view: View, op: str) -> Iterator[tuple[View, View]]:
    """Both sides of the binary operation that makes a view, in each order that gives the same."""
    if layer := views.builder.writer(view.tensor, op):
        left, right = (operand(views, layer, port, view) for port in ("left", "right"))
        yield left, right
        if op in ("add", "multiply", "minimum", "maximum"):
            yield right, left


def constant_row(views: Views, view: View) -> Array | None:
    """A constant that is the same for every row of the batch."""
    array = views.constant(view)
    return array[0].astype(np.float64) if array is not None and (array == array[0]).all() else None


def is_zero(views: Views, view: View) -> bool:
    array = views.constant(view)
    return array is not None and not array.any()


def read_sum(views: Views, view: View) -> Sum:
    """What is not linear ends in `scaled`."""
    found = Sum(np.zeros(view.shape[1]))
    _add(views, found, view, np.ones(view.shape[1]), _DEEPEST)
    return found


def _add(views: Views, total: Sum, view: View, factor: Array, depth: int) -> None:
    if (row := constant_row(views, view)) is not None:
        total.bias += factor * row
    elif depth and (terms := _linear_terms(views, view)):
        for term, weight in terms:
            _add(views, total, term, factor * weight, depth - 1)
    elif not _add_product(views, total, view, factor):
        _accumulate(total.scaled, view, factor)


def _linear_terms(views: Views, view: View) -> list[tuple[View, Array | float]]:
    for op, sign in (("add", 1.0), ("subtract", -1.0)):
        for left, right in operands(views, view, op):
            # A new cell is a sum too, but a peephole takes it whole.
            if not all(_is_live_product(views, side) for side in (left, right)):
                return [(left, 1.0), (right, sign)]
    for op in ("multiply", "divide"):
        for left, right in operands(views, view, op):
            if (row := constant_row(views, right)) is not None and (op == "multiply" or row.all()):
                return [(left, row if op == "multiply" else 1 / row)]
    return []


def _is_live_product(views: Views, view: View) -> bool:
    """Of two live factors or, where the old cell is a constant, of an activation."""
    return any(
        views.constant(left) is None
        and (views.constant(right) is None or views.builder.writer(left.tensor, "activation"))
        for left, right in operands(views, view, "multiply")
    )


def _add_product(views: Views, total: Sum, view: View, factor: Array) -> bool:
    dense = views.builder.writer(view.tensor, "fully_connected")
    if not dense or dense.attributes.activation != IDENTITY:
        return False
    if rounds_operands(dense.attributes.precision):
        return False
    units, width = dense.shape("weights")
    rows, columns = np.divmod(view.positions, units)
    if (rows != rows[:, :1]).any() or (columns != columns[0]).any():
        return False
    weights = dense.constant("weights")[columns[0]] * factor[:, None]
    source = views.traced(dense.tensor("input"), rows[:, :1] * width + np.arange(width))
    for part, taken in side_by_side(views, source):
        if (row := constant_row(views, part)) is None:
            _accumulate(total.products, part, weights[:, taken])
        else:
            total.bias += weights[:, taken] @ row
    if dense.has("bias"):
        total.bias += factor * dense.constant("bias")[columns[0]]
    return True


def side_by_side(views: Views, rows: View) -> Iterator[tuple[View, Array | slice]]:
    """The tensors that were joined into these rows, each with its columns."""
    concat = views.builder.writer(rows.tensor, "concat")
    parts = views.parts_holding(concat, rows.positions) if concat else None
    if parts is None or (parts != parts[0]).any():
        yield rows, slice(None)
        return
    for part in np.unique(parts[0]):
        taken = parts[0] == part
        yield views.traced(rows.tensor, rows.positions[:, taken]), taken


def _accumulate(terms: dict[object, tuple[View, Array]], view: View, weights: Array) -> None:
    if view.key in terms:
        weights = weights + terms[view.key][1]
    terms[view.key] = view, weights
