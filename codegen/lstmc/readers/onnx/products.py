"""ONNX's matrix products: MatMul, Gemm and Einsum."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.building.idioms import is_weight_matrix, matrix_product
from lstmc.graph import refusal
from lstmc.readers.onnx.walk import Lowering, OnnxNode


def _gemm(node: OnnxNode) -> Value:
    builder, left, right, addend = node.builder, node.input(0), node.input(1), node.optional(2)
    node.check_bias_scale()
    if node.attribute("transA", 0):
        left = builder.transpose(left, (1, 0))
    if node.attribute("transB", 0):
        right = builder.transpose(right, (1, 0))
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    if alpha != 1:
        right = builder.binary("multiply", right, alpha)
    if addend is None or beta == 0:
        return matrix_product(builder, left, right)
    if beta != 1:
        addend = builder.binary("multiply", addend, beta)
    if is_weight_matrix(right) and addend.array is not None and addend.shape == right.shape[1:]:
        return matrix_product(builder, left, right, addend)
    return builder.binary("add", matrix_product(builder, left, right), addend)


@dataclass(frozen=True)
class _Term:
    """An operand of Einsum, with a label for each axis."""

    builder: GraphBuilder
    value: Value
    labels: Sequence[str]

    def sizes(self, labels: Sequence[str]) -> list[int]:
        return [self.value.shape[self.labels.index(label)] for label in labels]

    def arranged(self, *groups: Sequence[str]) -> Value:
        """With an axis for each group of labels, and summed along the labels of none."""
        kept = [label for group in groups for label in group]
        value, labels = self.value, [label for label in self.labels if label in kept]
        if summed := tuple(axis for axis, label in enumerate(self.labels) if label not in kept):
            value = self.builder.apply("reduce", {"input": value}, kind="sum", axes=summed)
        value = self.builder.transpose(value, map(labels.index, kept))
        return self.builder.reshape(value, (math.prod(self.sizes(group)) for group in groups))

    def times(self, other: "_Term", needed: set[str]) -> "_Term":
        shared = [label for label in self.labels if label in other.labels]
        batch = [[label] for label in shared if label in needed]
        depth = [label for label in shared if label not in needed]
        rows = [label for label in self.labels if label in needed and label not in shared]
        columns = [label for label in other.labels if label in needed and label not in shared]
        left, right = self.arranged(*batch, rows, depth), other.arranged(*batch, depth, columns)
        result = matrix_product(self.builder, left, right)
        shape = (*result.shape[:-2], *self.sizes(rows), *other.sizes(columns))
        labels = [*(label for [label] in batch), *rows, *columns]
        return _Term(self.builder, self.builder.reshape(result, shape), labels)


def _labels(subscripts: str, rank: int) -> list[str]:
    """The axes under an ellipsis are numbered from the right, as they broadcast."""
    before, ellipsis, after = subscripts.partition("...")
    hidden = range(rank - len(before + after) if ellipsis else 0, 0, -1)
    labels = [*before, *map(str, hidden), *after]
    if len(labels) != rank or not re.fullmatch("[A-Za-z]*", before + after):
        raise refusal(f"expected subscripts for {rank} axes, found {subscripts!r}")
    if len(set(labels)) < rank:
        raise refusal(f"the diagonal {subscripts!r} is not supported", "Export it as a Gather.")
    return labels


def _einsum(node: OnnxNode) -> Value:
    operands, arrow, result = node.attribute("equation").replace(" ", "").partition("->")
    if operands.count(",") + 1 != len(node.inputs):
        raise refusal(f"expected subscripts for {len(node.inputs)} inputs, found {operands!r}")
    terms = [
        _Term(node.builder, value, _labels(subscripts, value.rank))
        for value, subscripts in zip(node.inputs, operands.split(","), strict=True)
    ]
    uses = Counter(label for term in terms for label in term.labels)
    if not arrow:
        result = "..." + "".join(sorted(k for k, n in uses.items() if n == 1 and k.isalpha()))
    hidden = sum(map(str.isdigit, uses)) if "..." in result else 0
    wanted = _labels(result, len(result.replace("...", "")) + hidden)
    if not uses.keys() >= set(wanted):
        raise refusal(f"the result {result!r} has a subscript that no input has")
    product, *others = terms
    while others:
        other = others.pop(0)
        product = product.times(other, set(wanted).union(*(term.labels for term in others)))
    return product.arranged(*([label] for label in wanted))


LOWERINGS: dict[str, Lowering] = {
    "Einsum": _einsum,
    "Gemm": _gemm,
    "MatMul": lambda node: matrix_product(node.builder, node.input(0), node.input(1)),
}
