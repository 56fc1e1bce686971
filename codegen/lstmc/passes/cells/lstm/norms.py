"""Reads a gate whose sum is normalised: gain x (z - mean) / sqrt(variance + epsilon) + shift."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lstmc.building.views import View, Views
from lstmc.graph import Array
from lstmc.passes.cells.gates import Gate, activated, constant_number
from lstmc.passes.cells.sums import constant_row, operand, operands, read_sum


@dataclass(frozen=True)
class Norm:
    """The gate's own `sums` are among the `rows` whose mean and variance are taken."""

    sums: View
    rows: View
    epsilon: float
    gain: Array
    shift: Array


@dataclass(frozen=True, kw_only=True)
class NormalizedGate(Gate):
    """Its `sum` is the one before the normalisation."""

    norm: Norm


@dataclass(frozen=True)
class _Scale:
    """gain / sqrt(the variance of `rows` + epsilon)."""

    rows: View
    epsilon: float
    gain: Array | float = 1.0


def read_normalized_gate(views: Views, view: View) -> NormalizedGate | None:
    activation, argument = activated(views, view)
    outer = read_sum(views, argument)
    if outer.products:
        return None
    terms = list(outer.scaled.values())
    for sums, scale, factor, shift in _normalizations(views, terms):
        total = read_sum(views, sums)
        if total.products and sums.tensor == scale.rows.tensor:
            norm = Norm(sums, scale.rows, scale.epsilon, factor * scale.gain, outer.bias + shift)
            return NormalizedGate(activation, total, norm=norm)
    return None


def fill_their_rows(norms: Sequence[Norm]) -> bool:
    """Whether these gates' sums are just what each is normalised over."""
    rows = norms[0].rows
    if any(norm.rows.key != rows.key for norm in norms):
        return False
    sums = np.hstack([norm.sums.positions for norm in norms])
    return np.array_equal(np.sort(sums), np.sort(rows.positions))


def left_over(norms: Sequence[Norm]) -> View | None:
    """The sums of one more gate, which the rows hold beside those of these gates."""
    rows, shape = norms[0].rows, norms[0].sums.shape
    taken = np.hstack([norm.sums.positions for norm in norms])
    rest = rows.positions[~np.isin(rows.positions, taken)]
    return View(rows.tensor, rest.reshape(shape)) if rest.size == np.prod(shape) else None


def _normalizations(
    views: Views, terms: list[tuple[View, Array]]
) -> Iterator[tuple[View, _Scale, Array, Array | float]]:
    """The sums, their scale, and the factor and the shift that follow it."""
    if len(terms) == 1:
        [(term, factor)] = terms
        if found := _operation(views, term):
            sums, scale, shift = found
            yield sums, scale, factor, factor * shift
        for centred, scale in _scaled(views, term):
            for sums, mean in operands(views, centred, "subtract"):
                if _is_mean_of(views, mean, scale.rows):
                    yield sums, scale, factor, 0.0
        # Where there is no shift, Keras's two terms stay together.
        for op, sign in (("add", 1), ("subtract", -1)):
            for left, right in operands(views, term, op):
                yield from _normalizations(views, [(left, factor), (right, sign * factor)])
    if len(terms) == 2:
        yield from _scaled_apart(views, *terms)
        yield from _scaled_apart(views, *reversed(terms))


def _scaled_apart(
    views: Views, first: tuple[View, Array], second: tuple[View, Array]
) -> Iterator[tuple[View, _Scale, Array, float]]:
    """Keras writes z x scale - mean x scale."""
    for sums, scale in _scaled(views, first[0]):
        for mean, other in _scaled(views, second[0]):
            factor = second[1] * other.gain
            if negation := views.builder.writer(mean.tensor, "negate"):
                mean, factor = operand(views, negation, "input", mean), -factor
            is_alike = (other.rows.key, other.epsilon) == (scale.rows.key, scale.epsilon)
            cancels = np.array_equal(first[1] * scale.gain, -factor)
            if is_alike and cancels and _is_mean_of(views, mean, scale.rows):
                yield sums, scale, first[1], 0.0


def _operation(views: Views, view: View) -> tuple[View, _Scale, Array | float] | None:
    """The same as one operation: its sums, its scale and its shift."""
    layer = views.builder.writer(view.tensor, "layer_norm")
    if not layer or not layer.attributes.center or not layer.attributes.epsilon:
        return None
    width = layer.shape("input")[-1]
    rows, columns = np.divmod(view.positions, width)
    if (rows != rows[:, :1]).any() or (columns != columns[0]).any():
        return None
    gain = layer.constant("scale")[columns[0]] if layer.has("scale") else 1.0
    shift = layer.constant("bias")[columns[0]] if layer.has("bias") else 0.0
    whole = views.traced(layer.tensor("input"), rows[:, :1] * width + np.arange(width))
    scale = _Scale(whole, layer.attributes.epsilon, gain)
    return operand(views, layer, "input", view), scale, shift


def _scaled(views: Views, view: View) -> Iterator[tuple[View, _Scale]]:
    """What is divided by a standard deviation to give the view."""
    for value, divisor in operands(views, view, "divide"):
        if scale := _under_root(views, divisor, "sqrt"):
            yield value, scale
    for value, factor in operands(views, view, "multiply"):
        if scale := _inverse_deviation(views, factor):
            yield value, scale
        for inverse, constant in operands(views, factor, "multiply"):
            gain = constant_row(views, constant)
            if gain is not None and (scale := _inverse_deviation(views, inverse)):
                yield value, _Scale(scale.rows, scale.epsilon, gain)


def _inverse_deviation(views: Views, view: View) -> _Scale | None:
    for one, deviation in operands(views, view, "divide"):
        if constant_number(views, one) == 1:
            return _under_root(views, deviation, "sqrt")
    return _under_root(views, view, "rsqrt")


def _under_root(views: Views, view: View, op: str) -> _Scale | None:
    if not (root := views.builder.writer(view.tensor, op)):
        return None
    for variance, addend in operands(views, operand(views, root, "input", view), "add"):
        epsilon = constant_number(views, addend)
        if epsilon and 0 < epsilon <= 1 and (rows := _varying(views, variance)):
            return _Scale(rows, epsilon)
    return None


def _varying(views: Views, variance: View) -> View | None:
    """The rows that have this variance."""
    activation, argument = activated(views, variance)
    if activation.name == "relu":
        # It guards against rounding alone.
        variance = argument
    # The mean of the squares, less the square of the mean. Centring the rows first changes nothing.
    for mean_square, squared_mean in operands(views, variance, "subtract"):
        rows = _squared(views, _averaged(views, mean_square))
        mean = _squared(views, squared_mean)
        if rows and mean and _is_mean_of(views, mean, rows):
            return _centred(views, rows) or rows
    deviations = _squared(views, _averaged(views, variance))
    return _centred(views, deviations) if deviations else None


def _centred(views: Views, deviations: View) -> View | None:
    for rows, mean in operands(views, deviations, "subtract"):
        if _is_mean_of(views, mean, rows):
            return rows
    return None


def _squared(views: Views, view: View | None) -> View | None:
    """What the view is the square of."""
    if not view:
        return None
    for left, right in operands(views, view, "multiply"):
        if left.key == right.key:
            return left
    for base, exponent in operands(views, view, "power"):
        if constant_number(views, exponent) == 2:
            return base
    return None


def _averaged(views: Views, mean: View) -> View | None:
    """The rows whose means the view has, each all along one of its own rows."""
    layer = views.builder.writer(mean.tensor, "reduce")
    if not layer or layer.attributes.kind != "mean":
        return None
    if (mean.positions != mean.positions[:, :1]).any():
        return None
    kind = layer.type("input")
    reduced = sorted({axis % kind.rank for axis in layer.attributes.axes})
    kept = [axis for axis in range(kind.rank) if axis not in reduced]
    places = np.arange(kind.size).reshape(kind.shape).transpose(kept + reduced)
    rows = places.reshape(layer.type("output").size, -1)
    return views.traced(layer.tensor("input"), rows[mean.positions[:, 0]])


def _is_mean_of(views: Views, mean: View, rows: View) -> bool:
    averaged = _averaged(views, mean)
    return averaged is not None and averaged.key == rows.key
