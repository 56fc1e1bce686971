"""Activations: named by a layer's option, or layers themselves."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lstmc.building.draft import Value
from lstmc.building.idioms import along_axes
from lstmc.graph import format_shape, refusal
from lstmc.readers.keras.call import Call, Lowering, Tensor, flattened
from lstmc.readers.keras.structure import EXPORT, is_built_in, parse_layer

Function = str | dict[str, Any]

_SAME_NAMES = (
    *("celu", "elu", "exponential", "gelu", "hard_swish", "log_sigmoid", "mish", "relu", "relu6"),
    *("selu", "sigmoid", "silu", "softplus", "softsign", "sparse_plus", "squareplus", "tanh"),
    "tanh_shrink",
)
_FUNCTIONS: dict[str, Function] = {
    **{name: name for name in _SAME_NAMES},
    "hard_shrink": {"name": "shrink", "alpha": 0.5, "beta": 0.0},
    "hard_silu": "hard_swish",
    "hard_tanh": "relu1",
    "leaky_relu": {"name": "leaky_relu", "alpha": 0.2},
    "linear": "none",
    "soft_shrink": {"name": "shrink", "alpha": 0.5, "beta": 0.5},
    "sparse_sigmoid": {"name": "hard_sigmoid", "alpha": 0.5, "beta": 0.5},
    "swish": "silu",
}
_HARD_SIGMOID_SLOPES = {2: 0.2, 3: 1 / 6}
# Whether each gives the logarithm. Those that end in _v2 are TensorFlow's.
_SOFTMAXES = {"softmax": False, "softmax_v2": False, "log_softmax": True, "log_softmax_v2": True}
# What Keras puts in the place of a masked score.
MASKED_SCORE = -1e9


def _named(call: Call, option: str, default: str) -> Any:
    given = call.option(option, default) or "linear"
    if isinstance(given, dict) and given.get("class_name") == "function":
        name = given["config"]
        return name if is_built_in(given) else f"{name} (a function of your own)"
    return given


def elementwise(call: Call, option: str = "activation", default: str = "linear") -> Function:
    """The graph's form of an option's activation, which must treat each element alone."""
    given = _named(call, option, default)
    if isinstance(given, dict) and (layer := parse_layer(given)).kind in _LAYER_FUNCTIONS:
        with call.lowerer.reading(layer, []) as inner:
            function = _LAYER_FUNCTIONS[layer.kind](inner)
        if function is not None:
            return function
    elif given == "hard_sigmoid":
        return {"name": given, "alpha": _HARD_SIGMOID_SLOPES[call.version], "beta": 0.5}
    elif isinstance(given, str) and given in _FUNCTIONS:
        return _FUNCTIONS[given]
    name = given["class_name"] if isinstance(given, dict) else given
    raise refusal(
        f"the {option} {name!r} is not supported here",
        f"Use another of Keras's own, or {EXPORT}.",
    )


def activated(call: Call, compute: Callable[[Function], Value]) -> Value:
    """A layer's result after its activation. `compute` applies an elementwise one itself."""
    given, builder = _named(call, "activation", "linear"), call.builder
    if isinstance(given, dict) and given.get("class_name") in ("ReLU", "Softmax"):
        return call.lowerer.call(parse_layer(given), [Tensor(compute("none"))])[0].value
    if isinstance(given, str) and given in _SOFTMAXES:
        return builder.apply("softmax", {"input": compute("none")}, log=_SOFTMAXES[given])
    if given == "glu":
        x = compute("none")
        half = x.shape[-1] // 2
        gate = builder.activate(builder.slice(x, {-1: slice(half, None)}), "sigmoid")
        return builder.binary("multiply", builder.slice(x, {-1: slice(half)}), gate)
    return compute(elementwise(call))


def _activation(call: Call) -> Tensor:
    def compute(function: Function) -> Value:
        return call.input if function == "none" else call.builder.activate(call.floats(), function)

    return call.masked(activated(call, compute))


def _relu_options(call: Call) -> tuple[float | None, float, float]:
    limit = call.option("max_value", None)
    return limit, call.option("negative_slope", 0), call.option("threshold", 0)


def _relu_function(call: Call) -> Function | None:
    """None where the options make it more than one function of the graph's."""
    limit, slope, threshold = _relu_options(call)
    if threshold or (slope and limit is not None):
        return None
    if limit is not None:
        return {"name": "clip", "alpha": 0.0, "beta": limit}
    return {"name": "leaky_relu", "alpha": slope} if slope else "relu"


def _relu(call: Call) -> Tensor:
    builder, x = call.builder, call.floats()
    if (function := _relu_function(call)) is not None:
        return call.masked(builder.activate(x, function))
    limit, slope, threshold = _relu_options(call)
    above = builder.activate(x, {"name": "thresholded_relu", "alpha": threshold})
    if limit is not None:
        above = builder.activate(above, {"name": "clip", "alpha": 0.0, "beta": limit})
    below = builder.binary("minimum", builder.binary("subtract", x, threshold), 0)
    return call.masked(builder.binary("add", above, builder.binary("multiply", below, slope)))


def _with_alpha(name: str, default: float, *options: str) -> Callable[[Call], Function]:
    """A function of one parameter, which has had several names."""

    def function(call: Call) -> Function:
        for option in options:
            if (alpha := call.option(option, None)) is not None:
                return {"name": name, "alpha": alpha}
        return {"name": name, "alpha": default}

    return function


_LAYER_FUNCTIONS: dict[str, Callable[[Call], Function | None]] = {
    "ELU": _with_alpha("elu", 1.0, "alpha"),
    "LeakyReLU": _with_alpha("leaky_relu", 0.3, "negative_slope", "alpha"),
    "ReLU": _relu_function,
    "ThresholdedReLU": _with_alpha("thresholded_relu", 1.0, "theta"),
}


def _function_layer(call: Call) -> Tensor:
    function = _LAYER_FUNCTIONS[call.layer.kind](call)
    assert function is not None, "only ReLU can be several functions"
    return call.masked(call.builder.activate(call.floats(), function))


def _prelu(call: Call) -> Tensor:
    x, shared = call.floats(), flattened(call.option("shared_axes", None))
    [slopes] = call.weights(tuple(1 if a in shared else x.shape[a] for a in range(1, x.rank)))
    return call.masked(call.builder.apply("prelu", {"left": x, "right": slopes}))


def _softmax(call: Call) -> Tensor:
    builder, x, mask = call.builder, call.floats(), call.mask

    def unless_masked(value: Value, otherwise: float) -> Value:
        if mask is None:
            return value
        if mask.rank != x.rank:
            raise refusal(
                f"its input {format_shape(x.shape)} has a mask of {format_shape(mask.shape)}, "
                "which Keras would lay along the wrong axes",
                'Use Activation("softmax"), which leaves the mask alone.',
            )
        return builder.select(mask, value, np.array(otherwise, np.float32))

    axes, scores = flattened(call.option("axis", -1)), unless_masked(x, MASKED_SCORE)
    y = along_axes(builder, scores, axes, lambda rows: builder.apply("softmax", {"input": rows}))
    return call.masked(unless_masked(y, 0) if call.version == 3 else y)


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(_LAYER_FUNCTIONS, _function_layer),
    "Activation": _activation,
    "PReLU": _prelu,
    "ReLU": _relu,
    "Softmax": _softmax,
}
