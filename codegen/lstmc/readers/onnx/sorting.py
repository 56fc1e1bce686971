"""ONNX's TopK, with which PyTorch sorts the lengths of a packed sequence."""

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.graph import FLOAT32, INT64, is_floating, refusal
from lstmc.readers.onnx.reductions import Reducer
from lstmc.readers.onnx.walk import Lowering, OnnxNode

# At run time every pair is compared, so that the cost does not depend on the data.
MOST_PAIRED = 256


def places_of(builder: GraphBuilder, wanted: Value, among: Value) -> tuple[Value, Value]:
    """For each of one vector's elements: its last place in another, and whether it has one."""
    equal = builder.binary("equal", builder.reshape(wanted, (-1, 1)), among)
    hits = {"input": builder.cast(equal, FLOAT32)}
    places = builder.apply("arg_max", hits, axis=1, keep_dims=False, last=True)
    return places, Reducer(builder, (1,), keep_dims=False).plain(equal, "max")


def _live_order(builder: GraphBuilder, keys: Value, count: int, *, largest: bool) -> Value:
    column, size = builder.reshape(keys, (-1, 1)), keys.type.size
    beats = builder.binary("greater" if largest else "less", keys, column)
    is_earlier = builder.constant(np.tri(size, k=-1, dtype=bool))
    ties = builder.binary("and", builder.binary("equal", keys, column), is_earlier)
    ahead = builder.cast(builder.binary("or", beats, ties), FLOAT32)
    ranks = Reducer(builder, (1,), keep_dims=False).plain(ahead, "sum")
    return places_of(builder, builder.constant(np.arange(count, dtype=FLOAT32)), ranks)[0]


def _top_k(node: OnnxNode) -> list[Value]:
    builder, value = node.builder, node.input(0)
    axis, largest = value.axis(node.attribute("axis", -1)), bool(node.attribute("largest", 1))
    count = int(node.scalar(1, "K") if node.opset >= 10 else node.attribute("k"))
    node.attribute("sorted", None)
    if not 0 <= count <= value.shape[axis]:
        raise refusal(f"cannot take the top {count} of {value.shape[axis]}", port="K")
    if count == value.shape[axis] == 1:
        return [value, builder.constant(np.zeros(value.shape, INT64))]
    if (given := value.array) is not None:
        keys = given
        if largest:
            keys = -given if is_floating(given.dtype) else ~given
        order = np.argsort(keys, axis, kind="stable").take(np.arange(count), axis).astype(INT64)
        return [builder.constant(a) for a in (np.take_along_axis(given, order, axis), order)]
    if is_floating(value.dtype) or value.rank != 1 or value.type.size > MOST_PAIRED:
        raise refusal(
            f"expected a constant or a vector of up to {MOST_PAIRED} integers, found {value.type}",
            "Export the model without it, and sort in your own code.",
            port="X",
        )
    places = _live_order(builder, value, count, largest=largest)
    return [builder.gather(value, places, 0), places]


LOWERINGS: dict[str, Lowering] = {"TopK": _top_k}
