"""Moves work into the layers that have weights: scales, shifts and cheap activations.

Batch normalisation and a separate bias both arrive here as products and sums with constants.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from lstmc.building.draft import Operand, Value, storable
from lstmc.building.editor import Editor, Replacements
from lstmc.graph import FLOAT32, Array, Graph
from lstmc.ops import RECURRENT, Layer, as_recurrence
from lstmc.ops.activations import IDENTITY
from lstmc.ops.convolution import CONVOLUTION, ConvolutionLayer
from lstmc.ops.fixed_point import clamp_of
from lstmc.ops.precision import ENCODINGS, file_precisions

_WEIGHTED = ("fully_connected", "convolution", "depthwise_convolution")
_AFFINE = ("add", "subtract", "multiply", "divide")
# A shift that moves behind the weights cancels there. Up to this size it costs about 1e-6.
_LARGEST_DEFERRED_SHIFT = 16


def simplify_convolutions(graph: Graph) -> Graph:
    """A convolution of one tap is a fully connected layer, which more passes understand."""
    if all(node.op != "convolution" for node in graph.nodes):
        return graph
    return Editor(graph).edit({"convolution": [_as_fully_connected]})


class FoldPolicy(Protocol):
    """Whether a layer may take an affine into its weights. Rounding them can make that costly."""

    def may_follow(self, layer: Layer[Any], affine: "Affine", editor: Editor) -> bool:
        """For the affine of its output."""

    def may_precede(self, layer: Layer[Any], affine: "Affine", editor: Editor) -> bool:
        """For the affine that makes its input."""


def fold_into_weights(graph: Graph, policy: FoldPolicy) -> Graph:
    """The layer before a scale or shift takes it if it can, and otherwise the layer after."""
    return Editor(graph).edit(
        {
            **{op: [partial(_affine_into_source, policy)] for op in _AFFINE},
            "activation": [_activation_into_source],
            "fully_connected": [partial(_affine_into_product, policy)],
            "convolution": [partial(_affine_into_product, policy)],
            **{op: [partial(_affine_into_gates, policy)] for op in RECURRENT},
        }
    )


def _as_fully_connected(layer: ConvolutionLayer, editor: Editor) -> Value | None:
    sweeps = CONVOLUTION.sweeps(layer)
    pointwise = all(s.taps == 1 and s.outputs == s.size == s.padded for s in sweeps)
    if layer.attributes.groups > 1 or not pointwise:
        return None
    ports = {port: editor.operand(layer, port) for port in layer.node.inputs}
    ports["weights"] = editor.reshape(ports["weights"], (layer.shape("weights")[0], -1))
    return editor.apply("fully_connected", ports, activation=_activation_of(layer))


def _activation_of(layer: Layer[Any]) -> Any:
    return layer.node.attributes.get("activation", "none")


@dataclass(frozen=True)
class Affine:
    """source x scale + shift, with one of each for every index of the last axis."""

    name: str
    source: Value
    scale: Array
    shift: Array

    @staticmethod
    def of(layer: Layer[Any], editor: Editor) -> "Affine | None":
        left, right = editor.operand(layer, "left"), editor.operand(layer, "right")
        source, constant = (left, right) if left.array is None else (right, left)
        result = layer.type("output")
        if constant.array is None or result.dtype != FLOAT32 or source.type.size != result.size:
            return None
        if math.prod(constant.shape[:-1]) > 1 or not source.rank:
            return None
        given = np.broadcast_to(constant.array.ravel(), result.shape[-1:]).astype(np.float64)
        ones, zeros = np.ones_like(given), np.zeros_like(given)
        match layer.node.op, source is left:
            case "add", _:
                return Affine(layer.node.name, source, ones, given)
            case "subtract", True:
                return Affine(layer.node.name, source, ones, -given)
            case "subtract", False:
                return Affine(layer.node.name, source, -ones, given)
            case "multiply", _:
                return Affine(layer.node.name, source, given, zeros)
            case "divide", True if given.all():
                return Affine(layer.node.name, source, 1 / given, zeros)
        return None


def _sole_source(editor: Editor, value: Value, *ops: str) -> Layer[Any] | None:
    """The layer that makes a value for one reader alone, behind reshapes that keep the rows."""
    while editor.has_one_reader(value.name):
        reshape = editor.writer(value.name, "reshape")
        if not reshape or reshape.shape("input")[-1:] != value.shape[-1:]:
            return editor.writer(value.name, *ops)
        value = editor.operand(reshape)
    return None


def _constant_or(layer: Layer[Any], port: str, default: float) -> Array:
    return layer.constant(port).astype(np.float64) if layer.has(port) else np.array(default)


def _changes(layer: Layer[Any], editor: Editor, new: dict[str, Array]) -> dict[str, Operand] | None:
    """The ports that get other weights; None if one overflows, or copies a shared matrix."""
    if not all((np.abs(array) <= np.finfo(FLOAT32).max).all() for array in new.values()):
        return None
    changed: dict[str, Operand] = {}
    for port, array in new.items():
        if layer.has(port) and np.array_equal(array, layer.constant(port)):
            continue
        if array.ndim > 1 and not editor.has_one_reader(layer.tensor(port)):
            return None
        if array.ndim > 1 and _was_narrow(editor, layer.constant(port), storable(array)):
            return None
        changed[port] = array
    return changed


def _was_narrow(editor: Editor, old: Array, new: Array) -> bool:
    """Weights that a file stores narrow must stay exact in that precision."""
    encodings = (ENCODINGS[precision] for precision in file_precisions(editor.graph))
    return any(encoding.holds(old) and not encoding.holds(new) for encoding in encodings)


@np.errstate(invalid="ignore")
def _affine_into_source(policy: FoldPolicy, layer: Layer[Any], editor: Editor) -> Value | None:
    affine = Affine.of(layer, editor)
    source = affine and _sole_source(editor, affine.source, *_WEIGHTED, "layer_norm")
    if not affine or not source or getattr(source.attributes, "activation", IDENTITY) != IDENTITY:
        return None
    port = "scale" if source.node.op == "layer_norm" else "weights"
    weights, new = _constant_or(source, port, 1), {}
    if (affine.scale != 1).any():
        channels_last = source.node.op in ("layer_norm", "depthwise_convolution")
        new[port] = weights * affine.scale if channels_last else (weights.T * affine.scale).T
    if source.has("bias") or affine.shift.any():
        new["bias"] = _constant_or(source, "bias", 0) * affine.scale + affine.shift
    changes = _changes(source, editor, new)
    if changes is None or not policy.may_follow(source, affine, editor):
        return None
    return editor.reshape(editor.redo(source, changes)["output"], layer.shape("output"))


def _activation_into_source(layer: Layer[Any], editor: Editor) -> Value | None:
    """Only a clamp: a tile repeats it for every sum, and integer products can take no other."""
    source = _sole_source(editor, editor.operand(layer), *_WEIGHTED)
    if not source or source.attributes.activation != IDENTITY:
        return None
    if clamp_of(layer.attributes.activation) is None:
        return None
    fused = editor.redo(source, {}, activation=_activation_of(layer))["output"]
    return editor.reshape(fused, layer.shape("output"))


@np.errstate(invalid="ignore")
def _absorbing(
    policy: FoldPolicy, layer: Layer[Any], editor: Editor, biases: dict[str, str], *, shifts: bool
) -> dict[str, Operand] | None:
    """The ports of a layer that does its input's affine itself. `biases` is keyed by weights."""
    before = _sole_source(editor, editor.operand(layer), *_AFFINE)
    affine = before and Affine.of(before, editor)
    if not affine or (affine.shift.any() and not shifts):
        return None
    new = {}
    for port, bias in biases.items():
        weights = _constant_or(layer, port, 1)
        if weights.shape[-1] != len(affine.scale):
            return None
        terms = (weights * affine.shift).reshape(len(weights), -1)
        if max(np.abs(affine.shift).max(), np.abs(terms).sum(1).max()) > _LARGEST_DEFERRED_SHIFT:
            return None
        new[port] = weights * affine.scale
        if affine.shift.any():
            new[bias] = _constant_or(layer, bias, 0) + terms.sum(1)
    if (changes := _changes(layer, editor, new)) is None:
        return None
    if not policy.may_precede(layer, affine, editor):
        return None
    return {"input": editor.reshape(affine.source, layer.shape("input")), **changes}


def _affine_into_product(policy: FoldPolicy, layer: Layer[Any], editor: Editor) -> Value | None:
    # Padding is added after the shift, and so would not share in it.
    padded = layer.node.op == "convolution" and np.any(layer.attributes.padding or 0)
    changes = _absorbing(policy, layer, editor, {"weights": "bias"}, shifts=not padded)
    return editor.redo(layer, changes)["output"] if changes else None


def _affine_into_gates(
    policy: FoldPolicy, layer: Layer[Any], editor: Editor
) -> Replacements | None:
    cell = as_recurrence(layer)
    biases = {cell.input_ports[gate]: cell.bias_ports[gate] for gate in cell.gates}
    changes = _absorbing(policy, layer, editor, biases, shifts=cell.adds_bias_to_products)
    if not changes:
        return None
    results = editor.redo(layer, changes, tuple(layer.node.outputs))
    return {layer.tensor(port): value for port, value in results.items()}
