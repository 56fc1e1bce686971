"""Decides which scales and shifts may move into weights that are going to be rounded."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from lstmc.building.editor import Editor
from lstmc.graph import FLOAT32, Array, Graph
from lstmc.ops import Layer
from lstmc.ops.precision import ENCODINGS, file_precisions, rounds_operands
from lstmc.passes.precision.narrowing import LEAST_ROUNDED_DEPTH, MATRICES, is_depthwise, is_kept
from lstmc.passes.precision.noise import (
    Channels,
    Matrix,
    Rounding,
    in_callers_units,
    input_matrices,
    last_affines,
    noise,
    operand_noise,
    swamps,
)
from lstmc.passes.weights import Affine, FoldPolicy

# The factor by which a fold may raise the power of one product's rounding error.
_MOST_GROWTH = 1.5
# One bit. It spares a calibrated input a scale for each channel.
_MOST_GROWTH_AT_INPUT = 4
# The deviation that a product's sums are taken to have, where there is no data.
_TYPICAL_SUM = 0.5


class KeepAccuracy(FoldPolicy):
    """Allows the folds that cost next to nothing at this precision, which is None for float32.

    `channels` are those of the graph's tensors on the calibration data, if there is any.
    """

    def __init__(
        self,
        graph: Graph,
        rounding: Rounding | None,
        keep_float: Collection[str] = (),
        channels: Mapping[str, Channels] | None = None,
    ) -> None:
        self._rounding, self._keep_float, self._channels = rounding, keep_float, channels or {}
        self._in_file = [ENCODINGS[precision] for precision in file_precisions(graph)]
        self._unmixed = in_callers_units(graph)
        self._last = last_affines(graph)
        # By layer, before its first fold, so that several folds share one allowance.
        self._first_noise: dict[str, float] = {}

    def may_follow(self, layer: Layer[Any], affine: Affine, editor: Editor) -> bool:
        """Integer weights have a scale per output, and bfloat16 the range of float32."""
        if self._is_kept(affine.name) and not self._is_kept(layer.node.name):
            return False
        rounding = self._rounding_of(layer)
        if rounding and affine.name in self._last and (tensor := self._observed(affine, editor)):
            source = self._channels[tensor]
            result = source.mapped(affine.scale, affine.shift)
            return not swamps(source, affine.scale, affine.shift, result, rounding, is_output=True)
        if rounding != "f16":
            return True
        weights = layer.constant("weights").astype(np.float64)
        rows = weights.reshape(len(weights), -1)
        before, after = (_half_error(each) for each in (rows, rows * affine.scale[:, None]))
        # Rounding errors scatter, so an output is held to the worst that a normal number has.
        return bool((after <= np.maximum(2 * before, 2.0**-11)).all())

    def may_precede(self, layer: Layer[Any], affine: Affine, editor: Editor) -> bool:
        if getattr(layer.attributes, "integers", None):
            # The layer states the scale of its present input.
            return False
        if self._is_kept(affine.name) and not self._is_kept(layer.node.name):
            return False
        rounding, matrices = self._rounding_of(layer), list(input_matrices(layer).values())
        if rounding is None:
            return True
        if not matrices or not affine.scale.all():
            return False
        folded = [matrix.scaled(affine.scale) for matrix in matrices]
        if tensor := self._observed(affine, editor):
            after = noise(folded, self._channels[tensor], rounding)
            return after <= self._allowed(layer, affine, tensor, matrices, folded, rounding)
        # Without data, the affine is taken to be the normalisation that it usually is.
        operand = _normalized(matrices, len(affine.scale))
        source = operand.mapped(1 / affine.scale, -affine.shift / affine.scale)
        return noise(folded, source, rounding) <= _MOST_GROWTH * noise(matrices, operand, rounding)

    def _observed(self, affine: Affine, editor: Editor) -> str | None:
        """The name that the affine's source had when the data was run."""
        for name, channels in self._channels.items():
            if editor.latest(name) == affine.source.name and len(channels.low) == len(affine.scale):
                return name
        return None

    def _allowed(
        self,
        layer: Layer[Any],
        affine: Affine,
        tensor: str,
        matrices: list[Matrix],
        folded: list[Matrix],
        rounding: Rounding,
    ) -> float:
        source = self._channels[tensor]
        apart = noise(matrices, source.mapped(affine.scale, affine.shift), rounding)
        if tensor in self._unmixed:
            is_shared = not (np.ptp(affine.scale) or np.ptp(affine.shift))
            growth = _MOST_GROWTH if is_shared else _MOST_GROWTH_AT_INPUT
            return growth * self._first_noise.setdefault(layer.node.name, apart)
        # The layer before has rounded the source, whether the affine is folded or not.
        return _MOST_GROWTH * (apart + operand_noise(folded, source, rounding))

    def _is_kept(self, name: str) -> bool:
        return is_kept(name, self._keep_float)

    def _rounding_of(self, layer: Layer[Any]) -> Rounding | None:
        """What will become of the product of a layer's input."""
        if layer.node.op not in MATRICES or is_depthwise(layer):
            return None
        if rounds_operands(layer.attributes.precision):
            return "f16" if layer.attributes.precision == "half" else "int8"
        if self._is_kept(layer.node.name):
            return None
        ports = filter(layer.has, MATRICES[layer.node.op]["precision"])
        matrices, rounding = [layer.constant(port) for port in ports], self._rounding
        in_bytes = (encoding for encoding in self._in_file if encoding.rounds_operands)
        if rounding is None and any(encoding.holds(*matrices) for encoding in in_bytes):
            rounding = "int8"
        if rounding == "int8" and not self._channels and matrices[0][0].size < LEAST_ROUNDED_DEPTH:
            return None
        return rounding


def _normalized(matrices: list[Matrix], width: int) -> Channels:
    """Channels that are all alike, and of the size that these weights suit."""
    outputs = sum(len(matrix.weights) for matrix in matrices)
    norm = np.sqrt(sum((matrix.weights**2).sum() for matrix in matrices) / outputs)
    return Channels.centred(np.full(width, _TYPICAL_SUM / (norm or 1)))


@np.errstate(all="ignore")
def _half_error(rows: Array) -> Array:
    """For each row, relative to its norm."""
    error = np.linalg.norm(ENCODINGS["f16"].rounded(rows.astype(FLOAT32)) - rows, axis=1)
    return np.asarray(np.where(error == 0, 0, error / np.linalg.norm(rows, axis=1)))
