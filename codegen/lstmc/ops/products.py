"""Matrix products."""

from collections.abc import Iterator, Mapping

import numpy as np

from lstmc.graph import Array, Fault, TensorType, format_shape
from lstmc.ops.activations import IDENTITY, Activation
from lstmc.ops.axes import FreeAxis, unmoved
from lstmc.ops.base import (
    FLOATS,
    OPTIONAL_WEIGHTS,
    TRANSPOSED,
    WEIGHTS,
    Attributes,
    Cost,
    Layer,
    Operation,
    Values,
    expect_rank,
    expect_shape,
    right_aligned,
    weights_and_bias,
)
from lstmc.ops.layout import broadcast_shape
from lstmc.ops.precision import Precision, check_precision, multiply


class FullyConnectedAttributes(Attributes):
    activation: Activation = IDENTITY
    precision: Precision = "f32"


DenseLayer = Layer[FullyConnectedAttributes]


class FullyConnected(Operation[FullyConnectedAttributes]):
    """activation(input x weights^T + bias) along the last axis, with weights of [units, depth].

    An input whose last axis is not `depth` is read as rows of that many elements, and gives
    [rows, units].
    """

    name = "fully_connected"
    attributes = FullyConnectedAttributes
    inputs = {"input": FLOATS, "weights": WEIGHTS, "bias": OPTIONAL_WEIGHTS}
    matrices = {"precision": ("weights",)}

    def check(self, layer: DenseLayer) -> Iterator[Fault]:
        if wrong_rank := list(expect_rank(layer, "weights", 2)):
            yield from wrong_rank
            return
        (units, depth), given = layer.shape("weights"), layer.type("input")
        if given.size % depth or (given.rank < 2 and given.shape != (depth,)):
            expected = f"a depth that divides the input {format_shape(given.shape)}"
            cause = f"expected [units, depth] with {expected}, found {format_shape((units, depth))}"
            remedy = TRANSPOSED if given.shape[-1:] == (units,) else ""
            yield Fault(cause, remedy, "weights")
        yield from expect_shape(layer, "bias", (units,), "units")
        yield from check_precision(layer, ["weights"], layer.attributes.precision)

    def infer(self, layer: DenseLayer) -> Mapping[str, TensorType]:
        (units, depth), given = layer.shape("weights"), layer.type("input")
        rows = given.shape[:-1] if given.shape[-1] == depth else (given.size // depth,)
        return {"output": TensorType((*rows, units))}

    def free_axes(self, layer: DenseLayer) -> list[FreeAxis]:
        *rows, depth = layer.shape("input")
        return unmoved(range(len(rows))) if depth == layer.shape("weights")[1] else []

    def evaluate(self, layer: DenseLayer, values: Values) -> Mapping[str, Array]:
        rows = values["input"].reshape(-1, values["weights"].shape[1])
        sums = multiply(rows, values["weights"], layer.attributes.precision) + values.get("bias", 0)
        return {"output": layer.attributes.activation(sums).reshape(layer.shape("output"))}

    def input_weights(self, layer: DenseLayer) -> tuple[Array, Array]:
        return weights_and_bias(layer)

    def cost(self, layer: DenseLayer) -> Cost:
        each = Cost(layer.shape("weights")[1], layer.has("bias")) + layer.attributes.activation.cost
        return each * layer.type("output").size


class MatMul(Operation[Attributes]):
    """The product of [..., rows, depth] and [..., depth, columns]; leading axes broadcast."""

    name = "matmul"
    attributes = Attributes
    inputs = {"left": FLOATS, "right": FLOATS}

    def check(self, layer: Layer[Attributes]) -> Iterator[Fault]:
        left, right = layer.shape("left"), layer.shape("right")
        depths_agree = min(len(left), len(right)) >= 2 and left[-1] == right[-2]
        if not depths_agree or broadcast_shape(left[:-2], right[:-2]) is None:
            yield Fault(
                "expected [..., rows, depth] and [..., depth, columns] whose leading axes "
                f"broadcast, found {format_shape(left)} and {format_shape(right)}"
            )

    def infer(self, layer: Layer[Attributes]) -> Mapping[str, TensorType]:
        left, right = layer.shape("left"), layer.shape("right")
        batch = np.broadcast_shapes(left[:-2], right[:-2])
        return {"output": TensorType((*batch, left[-2], right[-1]))}

    def free_axes(self, layer: Layer[Attributes]) -> list[FreeAxis]:
        *batch, rows, columns = right_aligned(layer)
        return [
            *batch,
            {"output": rows["output"], "left": rows["left"]},
            {"output": columns["output"], "right": columns["right"]},
        ]

    def evaluate(self, layer: Layer[Attributes], values: Values) -> Mapping[str, Array]:
        return {"output": values["left"] @ values["right"]}

    def cost(self, layer: Layer[Attributes]) -> Cost:
        return Cost(layer.shape("left")[-1]) * layer.type("output").size


OPERATIONS = (FullyConnected(), MatMul())
