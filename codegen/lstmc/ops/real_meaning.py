"""What an integer layer stands for: real arithmetic on its weights, between its own scales.

An integer operation's `evaluate` and its kernel take their fixed-point constants from one place, so
a fault there would be in both. Nothing here uses those constants.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lstmc.graph import Array
from lstmc.ops import lstm_cell
from lstmc.ops.activations import SIGMOID, TANH
from lstmc.ops.base import Layer, Values
from lstmc.ops.convolution import CONVOLUTION
from lstmc.ops.products import FullyConnected
from lstmc.ops.quantization import Scale

_ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}


def port_scales(layer: Layer[Any]) -> dict[str, Scale]:
    """The scale at each quantized port of an integer layer; any other layer has none."""
    if layer.node.op not in _MEANINGS:
        return {}
    if layer.node.op == "integer_lstm":
        scales = layer.attributes.integers
        return {
            "input": scales.input,
            **dict.fromkeys(("output", "output_state_in", "output_state_out"), scales.output),
            **dict.fromkeys(("cell_state_in", "cell_state_out"), scales.cell),
        }
    return {port: value for port, value in layer.attributes if isinstance(value, Scale)}


def zero_point(layer: Layer[Any], port: str) -> int:
    """The element that stands for zero at a port."""
    scale = port_scales(layer).get(port)
    return scale.zero_point if scale else 0


def evaluate_in_reals(layer: Layer[Any], tensors: Mapping[str, Array]) -> dict[str, Array]:
    """An integer layer's results in steps of their scales: saturated, but not rounded.

    A recurrent layer must have a single step.
    """
    scales = port_scales(layer)
    values = {port: tensors[layer.tensor(port)] for port in layer.node.inputs}
    for port in values.keys() & scales.keys():
        values[port] = scales[port].real(values[port])
    with np.errstate(all="ignore"):
        results = _MEANINGS[layer.node.op](layer, values)
    return layer.by_tensor({port: _steps(real, scales[port]) for port, real in results.items()})


def _steps(real: Array, scale: Scale) -> Array:
    steps = real / scale.scale + scale.zero_point
    return np.asarray(np.clip(steps, scale.levels[0], scale.levels[-1]))


def _unrounded(layer: Layer[Any]) -> Layer[Any]:
    return replace(layer, attributes=layer.attributes.model_copy(update={"precision": "f32"}))


def _fully_connected(layer: Layer[Any], values: Values) -> Mapping[str, Array]:
    return FullyConnected().evaluate(_unrounded(layer), values)


def _convolution(layer: Layer[Any], values: Values) -> Mapping[str, Array]:
    return CONVOLUTION.evaluate(_unrounded(layer), values)


def _arithmetic(layer: Layer[Any], values: Values) -> Mapping[str, Array]:
    result = values["left"]
    if "right" in values:
        result = _ARITHMETIC[layer.attributes.kind](result, values["right"])
    return {"output": layer.attributes.activation(result)}


def _activation(layer: Layer[Any], values: Values) -> Mapping[str, Array]:
    return {"output": layer.attributes.activation(values["input"])}


def _lstm_step(layer: Layer[Any], values: Values) -> Mapping[str, Array]:
    attributes, scales, cell = layer.attributes, layer.attributes.integers, lstm_cell.Cell(layer)
    x, old_h, old_c = values["input"], values["output_state_in"], values["cell_state_in"]
    limits = dict(zip(lstm_cell.GATES, scales.sum_limits or (0, 0, 0, 0), strict=True))

    def clip(real: Array, limit: float) -> Array:
        return np.asarray(np.clip(real, -(limit or math.inf), limit or math.inf))

    def gate_sum(gate: str, c: Array) -> Array:
        bias = values[lstm_cell.BIASES[gate]]
        z = x @ values[lstm_cell.INPUT_WEIGHTS[gate]].T + (0 if cell.normalized else bias)
        z = clip(z, limits[gate]) + old_h @ values[lstm_cell.RECURRENT_WEIGHTS[gate]].T
        if gate in cell.peepholes:
            z = clip(z, limits[gate]) + values[lstm_cell.PEEPHOLES[gate]] * c
        z = clip(z, limits[gate])
        if cell.normalized:
            spread = np.sqrt(z.var(axis=1, keepdims=True) + lstm_cell.NORM_EPSILON)
            z = (z - z.mean(axis=1, keepdims=True)) / spread
            z = z * values[lstm_cell.NORM_WEIGHTS[gate]] + bias
        return clip(z, attributes.gate_clip)

    f = SIGMOID(gate_sum("forget", old_c))
    i = 1 - f if cell.coupled else SIGMOID(gate_sum("input", old_c))
    if cell.coupled and attributes.derived_gate == "forget":
        i, f = f, i
    c = clip(f * old_c + i * TANH(gate_sum("cell", old_c)), attributes.cell_clip)
    stored = scales.cell.real(scales.cell.integers(c))
    h = SIGMOID(gate_sum("output", stored)) * TANH(stored)
    if cell.projected:
        h = scales.hidden.real(scales.hidden.integers(h)) @ values["projection_weights"].T
        h = clip(h + values.get("projection_bias", 0), attributes.proj_clip)
    mask = values["mask"][:, None] if "mask" in values else True
    h, c = np.where(mask, h, old_h), np.where(mask, c, old_c)
    output = h if attributes.masked_output == "hold" else np.where(mask, h, 0)
    return {"output": output, "output_state_out": h, "cell_state_out": c}


_MEANINGS: dict[str, Callable[[Layer[Any], Values], Mapping[str, Array]]] = {
    "integer_fully_connected": _fully_connected,
    "integer_convolution": _convolution,
    "integer_arithmetic": _arithmetic,
    "integer_activation": _activation,
    "integer_lstm": _lstm_step,
}
