"""How far right code may lie from the golden model, found by disturbing the golden model.

Each operand and each tanh and sigmoid is moved by a little more than the code's own rounding
moves it. Mostly that changes nothing. But a sum may cancel, an operand may lie on the border
between two 8-bit levels, and a recurrence may amplify: there the results move, and so may the
code's.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from lstmc.golden import GoldenModel, evaluate_layer
from lstmc.graph import Array, Graph, is_floating
from lstmc.ops import OPERATIONS, Layer
from lstmc.ops.activations import Sigmoids, current_sigmoids, using_sigmoids
from lstmc.ops.layout import Movement
from lstmc.ops.precision import rounds_operands
from lstmc.ops.real_meaning import evaluate_in_reals, port_scales
from lstmc.ops.windows import Windowed
from lstmc.verify.compare import Trial, absolute_error, peak, stacked

_SEED = 1997
# An operand on a border crosses it in every other sample.
_LAYER_SAMPLES = 16
_MODEL_SAMPLES = 8
# The largest of a few samples says only roughly how large the next can be.
_MARGIN = 3
# Of a float32 operand's own size, and of 1 for tanh and sigmoid.
_FLOAT_OPERANDS, _FLOAT_SIGMOIDS = 2.0**-19, 2.0**-20
# Of an integer operand's whole range, and of 1 for the 15-bit tanh and sigmoid.
_INTEGER_OPERANDS, _INTEGER_SIGMOIDS = 2.0**-11, 2.0**-13

Tensors = Mapping[str, Array]


class Jitter:
    """Evaluates layers with seeded noise."""

    def __init__(self) -> None:
        self._generator = np.random.default_rng(_SEED)

    def in_floats(self, layer: Layer[Any], tensors: Tensors) -> dict[str, Array]:
        """A layer that only moves elements, or that gives no floats, has nothing to round."""
        if layer.node.body is not None:
            return evaluate_layer(layer, tensors, self.in_floats)
        gives_floats = any(is_floating(layer.types[name].dtype) for name in layer.node.writes)
        if not gives_floats or isinstance(OPERATIONS[layer.node.op], Movement):
            return evaluate_layer(layer, tensors)
        operands = {name: tensors[name] for name in layer.node.reads}
        for name, values in operands.items():
            if is_floating(values.dtype) and name not in layer.constants:
                operands[name] = values + self._rounding(layer, values)
        with self._noisy_sigmoids(_FLOAT_SIGMOIDS):
            return evaluate_layer(layer, operands)

    def in_reals(self, layer: Layer[Any], tensors: Tensors) -> dict[str, Array]:
        """The real meaning of an integer layer."""
        operands = {name: tensors[name] for name in layer.node.reads}
        for port, scale in port_scales(layer).items():
            if port in layer.node.inputs:
                steps = operands[layer.tensor(port)]
                noise = self._noise(steps, _INTEGER_OPERANDS * len(scale.levels))
                operands[layer.tensor(port)] = steps + noise
        with self._noisy_sigmoids(_INTEGER_SIGMOIDS):
            return evaluate_in_reals(layer, operands)

    def _rounding(self, layer: Layer[Any], operand: Array) -> Array:
        """A share of each operand itself, or of the row whose range it is scaled to."""
        sizes = np.abs(np.where(np.isfinite(operand), operand, 0))
        if not rounds_operands(getattr(layer.attributes, "precision", "f32")):
            return np.asarray(sizes * self._noise(operand, _FLOAT_OPERANDS))
        # A window's row has operands from many places.
        is_windowed = isinstance(OPERATIONS[layer.node.op], Windowed)
        ranges = sizes.max(axis=None if is_windowed else -1, keepdims=True)
        # Equal operands move together. The least of a ReLU's many zeros would otherwise always
        # fall, and push every other operand of the row to one side of its border.
        distinct, places = np.unique(operand, return_inverse=True)
        noise = self._noise(distinct, _FLOAT_OPERANDS)[places].reshape(operand.shape)
        return np.asarray(ranges * noise)

    def _noise(self, like: Array, size: float) -> Array:
        return self._generator.uniform(-size, size, like.shape)

    def _noisy_sigmoids(self, size: float) -> AbstractContextManager[None]:
        tanh, sigmoid = current_sigmoids()
        return using_sigmoids(
            Sigmoids(
                tanh=lambda x: tanh(x) + self._noise(x, size),
                sigmoid=lambda x: sigmoid(x) + self._noise(x, size),
            )
        )


def layer_slack(disturbed: Callable[[], Tensors], want: Tensors) -> dict[str, Array]:
    """What each row of one layer's results is allowed. A row shares its operands."""
    samples = [disturbed() for _ in range(_LAYER_SAMPLES)]
    slack = {}
    for name, values in want.items():
        moved = np.array([absolute_error(sample[name], values) for sample in samples])
        farthest = np.where(np.isfinite(moved), moved, 0).max(axis=0)
        by_row = farthest.max(axis=-1, keepdims=True) if values.ndim else farthest
        slack[name] = _MARGIN * by_row
    return slack


def model_slack(graph: Graph, trial: Trial) -> dict[str, float]:
    """What each output of a whole trial is allowed."""
    model = GoldenModel(graph, Jitter().in_floats)
    slack = dict.fromkeys(graph.outputs, 0.0)
    for _ in range(_MODEL_SAMPLES):
        model.reset()
        calls = [model.run(call) for call in trial.inputs]
        for name in slack:
            moved = absolute_error(stacked(calls, name), stacked(trial.expected, name))
            slack[name] = max(slack[name], _MARGIN * peak(moved))
    return slack
