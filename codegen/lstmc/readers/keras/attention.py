"""Attention between sequences of [batch, steps, features]."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.building.idioms import matrix_product
from lstmc.graph import Array, Shape, format_shape, refusal
from lstmc.readers.keras.activations import MASKED_SCORE
from lstmc.readers.keras.call import Call, Lowering, Tensor, flattened
from lstmc.readers.keras.structure import EXPORT

_WAY_OUT = f"To make plain operations of it, {EXPORT}."
_MASKS = ("mask", "query_mask", "value_mask", "key_mask", "attention_mask")


def _sequences(call: Call) -> list[Value]:
    """The query, the value and the key, which is the value unless it is given."""
    named = (call.keyword(name) for name in ("inputs", "query", "value", "key"))
    given: list[Tensor] = [x for x in flattened([call.arguments, *named]) if x is not None]
    if len(given) not in (2, 3) or any(x.value.rank != 3 for x in given):
        found = ", ".join(format_shape(x.value.shape) for x in given)
        raise refusal(f"expected two or three sequences of 3 axes, found {found}", _WAY_OUT)
    if any([*(x.mask for x in given), *flattened([call.keyword(name) for name in _MASKS])]):
        raise refusal("it has a mask, which the releases of Keras treat differently", _WAY_OUT)
    return [call.as_float(x.value) for x in (*given[:2], given[-1])]


def _weights_of_steps(call: Call, scores: Value) -> Value:
    builder = call.builder
    if call.keyword("use_causal_mask") or call.option("causal", False):
        is_past = builder.constant(np.tri(*scores.shape[-2:], dtype=bool))
        scores = builder.select(is_past, scores, builder.constant(np.float32(MASKED_SCORE)))
    return builder.apply("softmax", {"input": scores})


def _results(call: Call, output: Value, weights: Value) -> list[Tensor]:
    if call.keyword("return_attention_scores"):
        return [Tensor(output), Tensor(weights)]
    return [Tensor(output)]


def _scaled(builder: GraphBuilder, x: Value, scale: Array | None) -> Value:
    return x if scale is None else builder.binary("multiply", x, builder.constant(scale))


def _pair_sums(builder: GraphBuilder, query: Value, key: Value) -> Value:
    """[batch, the query's steps, the key's steps, features]"""
    rows = builder.reshape(query, (*query.shape[:2], 1, -1))
    return builder.binary("add", rows, builder.reshape(key, (key.shape[0], 1, *key.shape[1:])))


def _summed(builder: GraphBuilder, x: Value) -> Value:
    return builder.apply("reduce", {"input": x}, kind="sum", axes=(x.rank - 1,))


def _attend(call: Call, scores: Value, value: Value) -> list[Tensor]:
    weights = _weights_of_steps(call, scores)
    return _results(call, matrix_product(call.builder, weights, value), weights)


def _attention(call: Call) -> list[Tensor]:
    builder, (query, value, key) = call.builder, _sequences(call)
    is_dot = call.choice("score_mode", ("dot", "concat")) == "dot"
    scale_shape = () if call.option("use_scale", False) else None
    scale, gain = call.weights(scale_shape, None if is_dot else ())
    if is_dot:
        products = matrix_product(builder, query, builder.move_axis(key, -1, -2))
        return _attend(call, _scaled(builder, products, scale), value)
    terms = builder.activate(_scaled(builder, _pair_sums(builder, query, key), scale), "tanh")
    return _attend(call, _scaled(builder, _summed(builder, terms), gain), value)


def _additive_attention(call: Call) -> list[Tensor]:
    builder, (query, value, key) = call.builder, _sequences(call)
    [scale] = call.weights(query.shape[-1:] if call.option("use_scale", True) else None)
    terms = builder.activate(_pair_sums(builder, query, key), "tanh")
    return _attend(call, _summed(builder, _scaled(builder, terms, scale)), value)


def _projected(builder: GraphBuilder, x: Value, kernel: Array, bias: Array | None) -> Value:
    """The kernel's first axes meet the features, and the others take their place."""
    weights = kernel.reshape(x.shape[-1], -1).T
    offsets = None if bias is None else bias.ravel()
    return builder.apply("fully_connected", {"input": x, "weights": weights, "bias": offsets})


def _projections(call: Call, shapes: Sequence[tuple[Shape, Shape]]) -> list[list[Array]]:
    """A kernel and its bias for each pair of what comes in and what goes out."""
    has_bias = call.option("use_bias", True)
    wanted: list[Shape | None] = []
    for given, made in shapes:
        wanted += [(*given, *made), made if has_bias else None]
    arrays = call.weights(*wanted)
    return [arrays[at : at + 2] for at in range(0, len(arrays), 2)]


def _multi_head_attention(call: Call) -> list[Tensor]:
    builder, (query, value, key) = call.builder, _sequences(call)
    heads, key_size = call.option("num_heads"), call.option("key_dim")
    value_size = call.option("value_dim", None) or key_size
    features = tuple(flattened(call.option("output_shape", None) or query.shape[-1]))
    call.choice("attention_axes", (None, [1]))
    call.choice("use_gate", (False,))
    for harmless in ("query_shape", "key_shape", "value_shape", "softmax_robust_masking"):
        call.option(harmless, None)
    sources = ((query, key_size), (key, key_size), (value, value_size))
    shapes = [(x.shape[-1:], (heads, size)) for x, size in sources]
    *inward, outward = _projections(call, [*shapes, ((heads, value_size), features)])
    q, k, v = (
        builder.reshape(_projected(builder, x, *arrays), (*x.shape[:2], heads, size))
        for (x, size), arrays in zip(sources, inward, strict=True)
    )
    by_head = partial(builder.transpose, permutation=(0, 2, 1, 3))
    q = builder.binary("multiply", q, 1 / math.sqrt(key_size))
    scores = matrix_product(builder, by_head(q), builder.transpose(k, (0, 2, 3, 1)))
    weights = _weights_of_steps(call, scores)
    mixed = by_head(matrix_product(builder, weights, by_head(v)))
    output = _projected(builder, builder.reshape(mixed, (*query.shape[:2], -1)), *outward)
    return _results(call, builder.reshape(output, (*query.shape[:2], *features)), weights)


LOWERINGS: dict[str, Lowering] = {
    "AdditiveAttention": _additive_attention,
    "Attention": _attention,
    "MultiHeadAttention": _multi_head_attention,
}
