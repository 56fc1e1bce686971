"""Dense and embedding layers, masking, and the layers that act only in training."""

import numpy as np

from lstmc.building.draft import Value
from lstmc.graph import INT32, INT64
from lstmc.readers.keras.activations import Function, activated
from lstmc.readers.keras.call import Call, Lowering, Tensor
from lstmc.readers.keras.quantized import is_quantized

_INACTIVE = (
    *("ActivityRegularization", "AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise"),
    *("Identity", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"),
)
# These act on the last axis alone, and so on every step as they are.
_PER_STEP = (*_INACTIVE, "Activation", "Dense", "ELU", "LeakyReLU", "ReLU")


def _dense(call: Call) -> Tensor:
    x, units = call.floats(), call.option("units")
    kernel, bias = call.weights((x.shape[-1], units), call.bias_shape(units))

    def compute(activation: Function) -> Value:
        ports = {"input": x, "weights": kernel.T, "bias": bias}
        return call.builder.apply("fully_connected", ports, activation=activation)

    return call.masked(activated(call, compute))


def _embedding(call: Call) -> Tensor:
    builder, x = call.builder, call.input
    [table] = call.weights((call.option("input_dim"), call.option("output_dim")))
    call.choice("sparse", (False,))
    indices = x if x.dtype in (INT32, INT64) else builder.cast(x, INT32)
    rows = builder.apply("gather", {"input": table, "indices": indices})
    mask = builder.binary("not_equal", x, 0) if call.option("mask_zero", False) else None
    return Tensor(rows, mask)


def _masking(call: Call) -> Tensor:
    builder, x = call.builder, call.floats()
    differs = builder.binary("not_equal", x, call.option("mask_value", 0))
    mask = builder.apply("reduce", {"input": differs}, kind="any", axes=(x.rank - 1,))
    # A masked step becomes zero, which it is already when that is the mask's value.
    return Tensor(zeroed(call, x, mask) if call.option("mask_value", 0) else x, mask)


def per_feature(call: Call, mask: Value) -> Value:
    """A mask of steps, with an axis that broadcasts over their features."""
    return call.builder.reshape(mask, (*mask.shape, 1))


def zeroed(call: Call, x: Value, mask: Value) -> Value:
    return call.builder.select(per_feature(call, mask), x, np.zeros((), np.float32))


def _inactive(call: Call) -> Tensor:
    call.option("data_format", None)
    return call.masked(call.input)


def _time_distributed(call: Call) -> Tensor:
    """The steps become more rows of the batch."""
    builder, inner, mask = call.builder, call.layer.child("layer"), call.mask
    if is_quantized(inner):
        builder.note(
            f"Within TimeDistributed, Keras runs the quantized layer of {call.layer.name!r} "
            "without its scales. lstmc applies them, so compare with the float model instead."
        )
    if inner.kind in _PER_STEP:
        inner.name = call.layer.name
        [result] = call.lowerer.call(inner, [Tensor(call.input)])
        return call.masked(result.value)

    def merged(value: Value) -> Value:
        return builder.reshape(value, (-1, *value.shape[2:]))

    def parted(value: Value) -> Value:
        return builder.reshape(value, (*call.input.shape[:2], *value.shape[1:]))

    inner_mask = merged(mask) if mask is not None and mask.rank > 2 else None
    [result] = call.lowerer.call(inner, [Tensor(merged(call.input), inner_mask)])
    if call.version == 2 and result.mask is not None:
        mask = parted(result.mask)
    elif call.version == 2 and mask is not None and mask.rank > 2:
        axes = tuple(range(2, mask.rank))
        mask = builder.apply("reduce", {"input": mask}, kind="any", axes=axes)
    return Tensor(parted(result.value), mask)


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(_INACTIVE, _inactive),
    "Dense": _dense,
    "Embedding": _embedding,
    "Masking": _masking,
    "TimeDistributed": _time_distributed,
}
