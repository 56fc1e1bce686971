"""Products and elementwise operations on quantized tensors, in integers throughout."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from lstmc.graph import DTYPES, Array, Fault, TensorType
from lstmc.ops import fixed_point
from lstmc.ops.activations import IDENTITY, Activation
from lstmc.ops.axes import FreeAxis, Sweep
from lstmc.ops.base import (
    Attributes,
    Cost,
    Layer,
    Operation,
    Port,
    Values,
    right_aligned,
    weights_and_bias,
)
from lstmc.ops.convolution import CONVOLUTION, ConvolutionAttributes
from lstmc.ops.fixed_point import FixedMatrix, Multiplier, Requantizer, clamp_of, guard_bits
from lstmc.ops.layout import broadcast_shape
from lstmc.ops.precision import check_precision
from lstmc.ops.products import FullyConnected, FullyConnectedAttributes
from lstmc.ops.quantization import Scale

SIGNED = Port(dtypes=(DTYPES["int8"], DTYPES["int16"]))
_QUANTIZED = Port(dtypes=(DTYPES["int8"], DTYPES["uint8"], DTYPES["int16"]))
# Between the entries of a table for 16-bit arguments.
TABLE_SHIFT = 7


def check_scale(layer: Layer[Any], port: str, scale: Scale) -> Iterator[Fault]:
    if layer.has_type(port) and (found := layer.type(port).dtype) != scale.element:
        yield Fault(f"expected {scale.dtype}, as its scale says, found {found}", port=port)
    elif scale.dtype == "int16" and scale.zero_point:
        yield Fault(f"expected symmetric int16, found the zero point {scale.zero_point}", port=port)


def check_bound(bound: float) -> Iterator[Fault]:
    if bound > fixed_point.INT32_LIMIT:
        yield Fault(
            "some input could overflow its 32-bit sums",
            "Keep the layer in float with --keep-float, or quantize with wider ranges.",
        )


def _check_clamp(activation: Activation) -> Iterator[Fault]:
    if clamp_of(activation) is None:
        yield Fault(f"expected an activation that is a range, found {activation.name!r}")


class _Scales(Attributes):
    input: Scale
    output: Scale


class IntegerDenseAttributes(FullyConnectedAttributes, _Scales):
    pass


class IntegerConvolutionAttributes(ConvolutionAttributes, _Scales):
    pass


W = TypeVar("W", IntegerDenseAttributes, IntegerConvolutionAttributes)


def fixed_weights(layer: Layer[Any]) -> tuple[FixedMatrix, Requantizer]:
    given, result = layer.attributes.input, layer.attributes.output
    limits = clamp_of(layer.attributes.activation) or ()
    return fixed_point.requantized_matrix(*weights_and_bias(layer), given, result, limits)


class IntegerProduct(Operation[W]):
    """The float operation `like`, whose weights must be 8-bit levels with a scale for each row."""

    like: Operation[Any]

    def __init__(self) -> None:
        self.inputs = {**self.like.inputs, "input": SIGNED}

    def check(self, layer: Layer[W]) -> Iterator[Fault]:
        faults = [
            *self.like.check(layer),
            *check_precision(layer, ["weights"], "int8"),
            *check_scale(layer, "input", layer.attributes.input),
            *_check_clamp(layer.attributes.activation),
        ]
        yield from faults or check_bound(fixed_weights(layer)[0].bound)

    def infer(self, layer: Layer[W]) -> Mapping[str, TensorType]:
        real = self.like.infer(layer)["output"]
        assert isinstance(real, TensorType)
        return {"output": TensorType(real.shape, layer.attributes.output.element)}

    def free_axes(self, layer: Layer[W]) -> list[FreeAxis]:
        return self.like.free_axes(layer)

    def sums(self, layer: Layer[W], x: Array, levels: Array) -> Array:
        return np.asarray(x.reshape(-1, levels.shape[1]) @ levels.T)

    def evaluate(self, layer: Layer[W], values: Values) -> Mapping[str, Array]:
        matrix, requantizer = layer.derived(fixed_weights)
        kind = layer.type("output")
        sums = self.sums(layer, values["input"].astype(np.int64), matrix.levels)
        return {"output": requantizer(matrix.finish(sums)).astype(kind.dtype).reshape(kind.shape)}

    def input_weights(self, layer: Layer[W]) -> tuple[Array, Array]:
        return weights_and_bias(layer)

    def cost(self, layer: Layer[W]) -> Cost:
        return self.like.cost(layer)


class IntegerDense(IntegerProduct[IntegerDenseAttributes]):
    """`fully_connected` between quantized tensors, with 8-bit weights."""

    name, attributes, like = "integer_fully_connected", IntegerDenseAttributes, FullyConnected()


class IntegerConvolution(IntegerProduct[IntegerConvolutionAttributes]):
    """`convolution` between quantized tensors, with 8-bit weights."""

    name, attributes, like = "integer_convolution", IntegerConvolutionAttributes, CONVOLUTION

    keeps_axes = True

    def sweep(self, layer: Layer[Any], axis: int) -> Sweep | None:
        return self.like.sweep(layer, axis)

    def with_sweep(self, layer: Layer[Any], axis: int, sweep: Sweep) -> dict[str, Any]:
        return self.like.with_sweep(layer, axis, sweep)

    def padding_value(self, layer: Layer[IntegerConvolutionAttributes]) -> float:
        return layer.attributes.input.zero_point

    def sums(self, layer: Layer[Any], x: Array, levels: Array) -> Array:
        windows = CONVOLUTION.windows(layer, x, layer.attributes.input.zero_point)
        groups = zip(windows, np.split(levels, len(windows)), strict=True)
        return np.hstack([rows @ filters.T for rows, filters in groups])


class ArithmeticAttributes(Attributes):
    kind: Literal["add", "subtract", "multiply"] = "add"
    left: Scale
    right: Scale | None = None
    output: Scale
    activation: Activation = IDENTITY


ArithmeticLayer = Layer[ArithmeticAttributes]


@dataclass(frozen=True)
class FixedArithmetic:
    """A multiplier for each term of a sum, or one for a product. No value goes beyond `bound`."""

    multipliers: list[Multiplier]
    requantizer: Requantizer
    bound: float

    @staticmethod
    def of(layer: ArithmeticLayer) -> "FixedArithmetic":
        attributes = layer.attributes
        scales = [scale for scale in (attributes.left, attributes.right) if scale]
        steps, ranges = [s.scale for s in scales], [s.most_steps for s in scales]
        if attributes.kind == "multiply":
            steps, ranges = [math.prod(steps)], [math.prod(ranges)]
        bound = 2 * float(np.dot(steps, ranges)) / attributes.output.scale
        if attributes.kind == "subtract":
            steps[-1] *= -1
        guard, limits = guard_bits(bound), clamp_of(attributes.activation) or ()
        multipliers = [Multiplier.of(step * 2**guard / attributes.output.scale) for step in steps]
        requantizer = Requantizer.of(attributes.output, guard, limits)
        return FixedArithmetic(multipliers, requantizer, bound * 2**guard)


class IntegerArithmetic(Operation[ArithmeticAttributes]):
    """The sum, difference or product of quantized tensors; `left` alone takes another scale."""

    name = "integer_arithmetic"
    attributes = ArithmeticAttributes
    inputs = {"left": _QUANTIZED, "right": Port(_QUANTIZED.dtypes, required=False)}

    def check(self, layer: ArithmeticLayer) -> Iterator[Fault]:
        attributes = layer.attributes
        if layer.has("right") != bool(attributes.right):
            yield Fault("expected the port 'right' and its scale together")
            return
        for port in layer.node.inputs:
            yield from check_scale(layer, port, getattr(attributes, port))
        if broadcast_shape(*map(layer.shape, layer.node.inputs)) is None:
            yield Fault("expected each pair of dimensions equal or one of them 1")
        faults = list(_check_clamp(attributes.activation))
        yield from faults or check_bound(FixedArithmetic.of(layer).bound)

    def infer(self, layer: ArithmeticLayer) -> Mapping[str, TensorType]:
        shape = np.broadcast_shapes(*map(layer.shape, layer.node.inputs))
        return {"output": TensorType(shape, layer.attributes.output.element)}

    def free_axes(self, layer: ArithmeticLayer) -> list[FreeAxis]:
        return right_aligned(layer)

    def evaluate(self, layer: ArithmeticLayer, values: Values) -> Mapping[str, Array]:
        attributes, fixed = layer.attributes, layer.derived(FixedArithmetic.of)
        terms = [
            values[port].astype(np.int64) - getattr(attributes, port).zero_point
            for port in filter(layer.has, self.inputs)
        ]
        if attributes.kind == "multiply" and len(terms) == 2:
            terms = [terms[0] * terms[1]]
        pairs = zip(fixed.multipliers, terms, strict=True)
        total = sum(multiplier(term) for multiplier, term in pairs)
        return {"output": fixed.requantizer(np.asarray(total)).astype(attributes.output.element)}

    def cost(self, layer: ArithmeticLayer) -> Cost:
        return Cost(other_flops=layer.type("output").size)


class TableAttributes(_Scales):
    activation: Activation


def table_of(layer: Layer[TableAttributes]) -> Array:
    """The result for every 8-bit argument, or for every 128th 16-bit one and one past the last."""
    given, attributes = layer.attributes.input, layer.attributes
    arguments = np.array(given.levels)
    if given.dtype == "int16":
        arguments = np.arange(given.levels.start, given.levels.stop + 1, 2**TABLE_SHIFT)
    with np.errstate(all="ignore"):
        return attributes.output.integers(attributes.activation(given.real(arguments)))


class IntegerActivation(Operation[TableAttributes]):
    """An activation of a quantized tensor, from a table that 16-bit arguments interpolate."""

    name = "integer_activation"
    attributes = TableAttributes
    inputs = {"input": _QUANTIZED}

    def check(self, layer: Layer[TableAttributes]) -> Iterator[Fault]:
        yield from check_scale(layer, "input", layer.attributes.input)

    def infer(self, layer: Layer[TableAttributes]) -> Mapping[str, TensorType]:
        return {"output": TensorType(layer.shape("input"), layer.attributes.output.element)}

    def free_axes(self, layer: Layer[TableAttributes]) -> list[FreeAxis]:
        return right_aligned(layer)

    def evaluate(self, layer: Layer[TableAttributes], values: Values) -> Mapping[str, Array]:
        table, given = layer.derived(table_of), layer.attributes.input
        places = values["input"].astype(np.int64) - given.levels.start
        if given.dtype != "int16":
            return {"output": table[places]}
        index, between = np.divmod(places, 2**TABLE_SHIFT)
        rise = (table[index + 1].astype(np.int64) - table[index]) * between
        result = table[index] + fixed_point.shift_rounding(rise, TABLE_SHIFT)
        return {"output": result.astype(table.dtype)}

    def cost(self, layer: Layer[TableAttributes]) -> Cost:
        return layer.attributes.activation.cost * layer.type("output").size


OPERATIONS = (IntegerDense(), IntegerConvolution(), IntegerArithmetic(), IntegerActivation())
