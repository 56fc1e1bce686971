"""Layers that shift and scale, by stored statistics or by the input's own."""

import numpy as np

from lstmc.building.draft import Value
from lstmc.building.idioms import along_axes, batch_norm
from lstmc.graph import Shape
from lstmc.readers.keras.call import Call, Lowering, Tensor, flattened

# The least that Normalization divides by.
_LEAST_DEVIATION = 1e-7


def _axes(call: Call, x: Value) -> tuple[list[int], Shape, Shape]:
    """The layer's axes, their sizes, and the shape in which those broadcast against x."""
    given = flattened(call.option("axis", -1))
    axes = sorted(x.axis(axis) for axis in given if axis is not None)
    spread = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
    return axes, tuple(x.shape[axis] for axis in axes), spread[min(axes, default=x.rank) :]


def _affine_shapes(call: Call, sizes: Shape) -> list[Shape | None]:
    """Of gamma and beta, either of which a layer may go without."""
    return [sizes if call.option(name, True) else None for name in ("scale", "center")]


def _batch_normalization(call: Call) -> Tensor:
    x = call.floats()
    call.choice("renorm", (False,))
    _, sizes, spread = _axes(call, x)
    gamma, beta, mean, variance = call.weights(*_affine_shapes(call, sizes), sizes, sizes)
    gamma = np.ones(spread) if gamma is None else gamma.reshape(spread)
    beta = np.zeros(spread) if beta is None else beta.reshape(spread)
    mean, variance = mean.reshape(spread), variance.reshape(spread) + call.option("epsilon")
    return call.masked(batch_norm(call.builder, x, mean, variance, gamma, beta))


def _layer_normalization(call: Call) -> Tensor:
    x = call.floats()
    call.choice("rms_scaling", (False,))
    axes, sizes, _ = _axes(call, x)
    stored = call.weights(*_affine_shapes(call, sizes))
    scale, bias = (None if array is None else array.ravel() for array in stored)

    def normalize(rows: Value) -> Value:
        ports = {"input": rows, "scale": scale, "bias": bias}
        return call.builder.apply("layer_norm", ports, epsilon=call.option("epsilon"))

    return call.masked(along_axes(call.builder, x, axes, normalize))


def _unit_normalization(call: Call) -> Tensor:
    x = call.floats()
    epsilon = 1e-6 if call.version == 2 else 1e-12

    def normalize(rows: Value) -> Value:
        return call.builder.apply("l2_normalize", {"input": rows}, epsilon=epsilon)

    return call.masked(along_axes(call.builder, x, _axes(call, x)[0], normalize))


def _normalization(call: Call) -> Tensor:
    builder, x = call.builder, call.floats()
    _, sizes, spread = _axes(call, x)
    given = [call.option("mean", None), call.option("variance", None)]
    if given[0] is None:
        given = call.weights(sizes, sizes, ())[:2]
    mean, variance = (
        np.broadcast_to(np.array(part, np.float32), sizes).reshape(spread) for part in given
    )
    deviation = np.maximum(np.sqrt(np.maximum(variance, 0)), np.float32(_LEAST_DEVIATION))
    # The mean goes first, as a raw sensor's can be far larger than its deviation.
    steps = [("subtract", mean), ("multiply", 1 / deviation)]
    if call.option("invert", False):
        steps = [("multiply", deviation), ("add", mean)]
    for op, operand in steps:
        x = builder.apply(op, {"left": x, "right": np.asarray(operand)})
    return Tensor(x, call.mask if call.version == 3 else None)


def _rescaling(call: Call) -> Tensor:
    x = call.floats()
    for op, option, default in (("multiply", "scale", 1), ("add", "offset", 0)):
        operand = np.array(call.option(option, default), np.float32)
        x = call.builder.apply(op, {"left": x, "right": operand})
    return Tensor(x, call.mask if call.version == 3 else None)


LOWERINGS: dict[str, Lowering] = {
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
    "UnitNormalization": _unit_normalization,
}
