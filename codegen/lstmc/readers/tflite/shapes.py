"""TFLite's operations that move elements, and that compute with shapes."""

import itertools
from functools import partial

import numpy as np
import tflite

from lstmc.building.draft import Value
from lstmc.building.idioms import Subscript, subscripted
from lstmc.graph import format_shape, refusal
from lstmc.limits import check_elements
from lstmc.readers.tflite.schema import integers, name_of
from lstmc.readers.tflite.walk import Lowering, TfliteNode, fused_activation


def _reshape(node: TfliteNode) -> Value:
    if node.has(1) and node.input(1).rank == 1:
        return node.builder.reshape(node.input(0), node.integers(1, "shape"))
    shape = integers(node.options("Reshape").NewShapeAsNumpy())
    # Old files spell a scalar's shape as [0].
    return node.builder.reshape(node.input(0), [] if shape == [0] else shape)


def _squeeze(node: TfliteNode) -> Value:
    x, given = node.input(0), integers(node.options("Squeeze").SqueezeDimsAsNumpy())
    gone = set(map(x.axis, given)) or {axis for axis, size in enumerate(x.shape) if size == 1}
    return node.builder.reshape(x, (n for axis, n in enumerate(x.shape) if axis not in gone))


def _concatenation(node: TfliteNode) -> Value:
    options = node.options("Concatenation")
    joined = node.builder.concat(node.inputs, options.Axis())
    return node.builder.activate(joined, fused_activation(options))


def _unpack(node: TfliteNode) -> list[Value]:
    x, axis = node.input(0), node.options("Unpack").Axis()
    return [node.builder.index(x, axis, index) for index in range(x.shape[x.axis(axis)])]


def _pieces(node: TfliteNode, x: Value, axis: int, sizes: list[int]) -> list[Value]:
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise refusal(f"cannot split axis {axis} of {format_shape(x.shape)} into {sizes}")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [node.builder.slice(x, {axis: slice(*edge)}) for edge in edges]


def _split(node: TfliteNode) -> list[Value]:
    x, count = node.input(1), len(node.operator.outputs)
    axis = x.axis(node.integer(0, "axis"))
    return _pieces(node, x, axis, [x.shape[axis] // count] * count)


def _split_sizes(node: TfliteNode) -> list[Value]:
    x, sizes = node.input(0), node.integers(1, "sizes")
    axis = x.axis(node.integer(2, "axis"))
    return _pieces(node, x, axis, [x.shape[axis] - sum(sizes) - 1 if n == -1 else n for n in sizes])


def _slice(node: TfliteNode) -> Value:
    x, slices = node.input(0), {}
    given = zip(node.integers(1, "begin"), node.integers(2, "size"), x.shape, strict=True)
    for axis, (start, size, whole) in enumerate(given):
        stop = whole if size == -1 else start + size
        if not 0 <= start <= stop <= whole:
            raise refusal(f"{start} to {stop} leaves axis {axis} of {format_shape(x.shape)}")
        slices[axis] = slice(start, stop)
    return node.builder.slice(x, slices)


def _strided_slice(node: TfliteNode) -> Value:
    options = node.options("StridedSlice")
    key: list[Subscript] = []
    given = (node.integers(i, name) for i, name in enumerate(("begin", "end", "strides"), 1))
    for place, (start, stop, step) in enumerate(zip(*given, strict=True)):
        bit = 1 << place
        first = None if options.BeginMask() & bit else start
        if options.EllipsisMask() & bit:
            key.append(...)
        elif options.NewAxisMask() & bit:
            key.append(None)
        elif options.ShrinkAxisMask() & bit:
            key.append(first or 0)
        else:
            last = start + stop if options.Offset() else stop
            key.append(slice(first, None if options.EndMask() & bit else last, step))
    return subscripted(node.builder, node.input(0), key)


def _pairs(node: TfliteNode, index: int, name: str) -> list[tuple[int, int]]:
    numbers = node.integers(index, name)
    if min(numbers, default=0) < 0:
        raise refusal(f"expected no number below 0, found {numbers}", port=name)
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _pad(node: TfliteNode) -> Value:
    value = node.input(2).known("constant_values").item() if node.has(2) else 0
    return node.builder.pad(node.input(0), _pairs(node, 1, "paddings"), value=value)


def _mirror_pad(node: TfliteNode) -> Value:
    mode = name_of(tflite.MirrorPadMode, node.options("MirrorPad").Mode()).lower()
    return node.builder.pad(node.input(0), _pairs(node, 1, "paddings"), mode)


def _gather(node: TfliteNode) -> Value:
    x, indices, options = node.input(0), node.input(1), node.options("Gather")
    batch_dims = options.BatchDims()
    if batch_dims < 0:
        batch_dims += indices.rank
    return node.builder.gather(x, indices, options.Axis(), batch_dims=batch_dims)


def _update_slice(node: TfliteNode) -> Value:
    """The start moves back where the update would not fit."""
    builder, x = node.builder, node.input(0)
    update, starts = node.input(1, rank=x.rank), node.integers(2, "start_indices")
    taken = {}
    for axis, (start, size, whole) in enumerate(zip(starts, update.shape, x.shape, strict=True)):
        first = min(max(start, 0), whole - size)
        taken[axis] = slice(first, first + size)
    while taken:
        axis, cut = taken.popitem()
        around = builder.slice(x, taken)
        before = builder.slice(around, {axis: slice(cut.start)})
        after = builder.slice(around, {axis: slice(cut.stop, None)})
        update = builder.concat([before, update, after], axis)
    return update


def _space_to_batch(node: TfliteNode) -> Value:
    builder, blocks = node.builder, node.integers(1, "block_shape")
    padding = [(0, 0), *_pairs(node, 2, "paddings")]
    x = builder.pad(node.input(0), padding + [(0, 0)] * (node.input(0).rank - len(padding)))
    count, rest = len(blocks), x.shape[len(padding) :]
    sizes = [size // block for size, block in zip(x.shape[1:], blocks, strict=False)]
    split = builder.reshape(x, (x.shape[0], *itertools.chain(*zip(sizes, blocks, strict=True)), -1))
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2))
    return builder.reshape(builder.transpose(split, order), (-1, *sizes, *rest))


def _batch_to_space(node: TfliteNode) -> Value:
    builder, x, blocks = node.builder, node.input(0), node.integers(1, "block_shape")
    count, sizes = len(blocks), x.shape[1 : len(blocks) + 1]
    rest = x.shape[count + 1 :]
    split = builder.reshape(x, (*blocks, -1, *sizes, int(np.prod(rest))))
    pairs = itertools.chain(*((count + 1 + axis, axis) for axis in range(count)))
    moved = builder.transpose(split, (count, *pairs, 2 * count + 1))
    whole = builder.reshape(moved, (-1, *np.multiply(sizes, blocks), *rest))
    crops = enumerate(_pairs(node, 2, "crops"), 1)
    kept = {axis: slice(before, -after or None) for axis, (before, after) in crops}
    return builder.slice(whole, kept)


def _regroup(op: str, table: str, node: TfliteNode) -> Value:
    size = node.options(table).BlockSize()
    return node.builder.apply(op, {"input": node.input(0)}, block_size=size)


def _listed(op: str, name: str, node: TfliteNode) -> Value:
    return node.builder.apply(op, {"input": node.input(0)}, **{name: tuple(node.integers(1, name))})


def _known(node: TfliteNode, content: object) -> Value:
    return node.builder.constant(np.array(content, node.result.interface_type))


def _range(node: TfliteNode) -> Value:
    start, limit, step = (value.known("range").item() for value in node.inputs)
    check_elements((limit - start) / step, "the range")
    return _known(node, np.arange(start, limit, step))


def _zeros_like(node: TfliteNode) -> Value:
    return node.builder.broadcast(_known(node, 0), node.input(0).shape)


def _transpose(node: TfliteNode) -> Value:
    x = node.input(0)
    return node.builder.transpose(x, map(x.axis, node.integers(1, "perm")))


LOWERINGS: dict[str, Lowering] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_ARGS": lambda node: _known(
        node, np.broadcast_shapes(node.integers(0, "s0"), node.integers(1, "s1"))
    ),
    "BROADCAST_TO": lambda node: node.builder.broadcast(node.input(0), node.integers(1, "shape")),
    "CONCATENATION": _concatenation,
    "DEPTH_TO_SPACE": partial(_regroup, "depth_to_space", "DepthToSpace"),
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "EXPAND_DIMS": lambda node: node.builder.stack([node.input(0)], node.integer(1, "axis")),
    "FILL": lambda node: node.builder.broadcast(node.input(1), node.integers(0, "dims")),
    "GATHER": _gather,
    "MIRROR_PAD": _mirror_pad,
    "PACK": lambda node: node.builder.stack(node.inputs, node.options("Pack").Axis()),
    "PAD": _pad,
    "PADV2": _pad,
    "RANGE": _range,
    "RANK": lambda node: _known(node, node.input(0).rank),
    "RESHAPE": _reshape,
    "REVERSE_V2": partial(_listed, "reverse", "axes"),
    "SHAPE": lambda node: _known(node, node.input(0).shape),
    "SLICE": _slice,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPACE_TO_DEPTH": partial(_regroup, "space_to_depth", "SpaceToDepth"),
    "SPLIT": _split,
    "SPLIT_V": _split_sizes,
    "SQUEEZE": _squeeze,
    "STRIDED_SLICE": _strided_slice,
    "TILE": partial(_listed, "tile", "repeats"),
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
    "ZEROS_LIKE": _zeros_like,
}
