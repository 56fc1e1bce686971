"""ONNX's movement of elements."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from lstmc.building.draft import Value
from lstmc.graph import format_shape, refusal
from lstmc.ops.layout import broadcast_shape
from lstmc.readers.onnx.walk import Lowering, OnnxNode

_PAD_MODES = ("constant", "reflect", "edge", "wrap")


def _reshape(node: OnnxNode) -> Value:
    value, shape = node.input(0), node.integers(1, "shape")
    if not node.attribute("allowzero", 0):
        shape = [size or value.shape[value.axis(axis)] for axis, size in enumerate(shape)]
    return node.builder.reshape(value, shape)


def _flatten(node: OnnxNode) -> Value:
    value, axis = node.input(0), node.attribute("axis", 1)
    axis = axis if axis == value.rank else value.axis(axis)
    return node.builder.reshape(value, map(math.prod, (value.shape[:axis], value.shape[axis:])))


def _squeeze(node: OnnxNode) -> Value:
    value = node.input(0)
    ones = [axis for axis, size in enumerate(value.shape) if size == 1]
    axes = {value.axis(axis) for axis in node.integers(1, "axes", None) or ones}
    if not axes.issubset(ones):
        raise refusal(f"expected size 1 on axes {sorted(axes)}, found {format_shape(value.shape)}")
    return node.builder.reshape(value, (n for i, n in enumerate(value.shape) if i not in axes))


def _unsqueeze(node: OnnxNode) -> Value:
    value, axes = node.input(0), node.integers(1, "axes")
    rank, shape = value.rank + len(axes), list(value.shape)
    if not all(-rank <= axis < rank for axis in axes):
        raise refusal(f"expected axes of a result of rank {rank}, found {axes}")
    for axis in sorted(axis % rank for axis in axes):
        shape.insert(axis, 1)
    return node.builder.reshape(value, shape)


def _transpose(node: OnnxNode) -> Value:
    value = node.input(0)
    return node.builder.transpose(value, node.attribute("perm", range(value.rank)[::-1]))


def _expand(node: OnnxNode) -> Value:
    value, shape = node.input(0), tuple(node.integers(1, "shape"))
    return node.builder.broadcast(value, broadcast_shape(value.shape, shape) or shape)


def _slice(node: OnnxNode) -> Value:
    value, starts, ends = node.input(0), node.integers(1, "starts"), node.integers(2, "ends")
    axes = node.integers(3, "axes", range(len(starts)))
    steps = node.integers(4, "steps", [1] * len(starts))
    if len({len(starts), len(ends), len(axes), len(steps)}) > 1 or 0 in steps:
        raise refusal("expected as many starts as ends, axes and steps, and no step of 0")
    # Python gives nothing for a backward slice that starts before the axis; ONNX clamps it.
    slices = {
        axis: slice(max(start, -value.shape[value.axis(axis)]), end, step)
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
    }
    return node.builder.slice(value, slices)


def equal_sizes(total: int, size: int) -> list[int]:
    """Parts of one size, and a last one for what is left."""
    if size < 1:
        raise refusal(f"expected parts of size 1 or more, found {size}", port="split")
    return [min(size, total - start) for start in range(0, total, size)]


def split_by(node: OnnxNode, axis: int, sizes: Sequence[int]) -> list[Value]:
    value = node.input(0)
    if sum(sizes) != value.shape[axis] or min(sizes, default=0) < 0:
        cause = f"parts of {format_shape(sizes)} do not make up an axis of {value.shape[axis]}"
        raise refusal(cause, port="split")
    ends = pairwise(accumulate(sizes, initial=0))
    return [node.builder.slice(value, {axis: slice(*pair)}) for pair in ends]


def _split(node: OnnxNode) -> list[Value]:
    value = node.input(0)
    axis = value.axis(node.attribute("axis", 0))
    count, total = max(node.attribute("num_outputs", len(node.proto.output)), 1), value.shape[axis]
    even = equal_sizes(total, max(math.ceil(total / count), 1))
    return split_by(node, axis, node.integers(1, "split", None) or even + [0] * (count - len(even)))


def _tile(node: OnnxNode) -> Value:
    value, repeats = node.input(0), node.integers(1, "repeats")
    if len(repeats) != value.rank:
        raise refusal(f"expected {value.rank} counts, found {repeats}", port="repeats")
    axes = list(zip(value.shape, repeats, strict=True))
    if all(1 in axis or 0 in axis for axis in axes):
        emptied = {axis: slice(0) for axis, times in enumerate(repeats) if not times}
        return node.builder.broadcast(node.builder.slice(value, emptied), map(math.prod, axes))
    return node.builder.apply("tile", {"input": value}, repeats=tuple(repeats))


def _pad(node: OnnxNode) -> Value:
    value, pads = node.input(0), node.integers(1, "pads")
    axes = node.integers(3, "axes", range(value.rank))
    if len(pads) != 2 * len(axes):
        raise refusal(f"expected {2 * len(axes)} paddings, found {pads}", port="pads")
    padding = [(0, 0)] * value.rank
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        padding[value.axis(axis)] = before, after
    mode = node.choice("mode", {mode: mode for mode in _PAD_MODES})
    given = node.optional(2)
    if given is None or not given.type.size:
        return node.builder.pad(value, padding, mode, node.attribute("value", 0))
    return node.builder.pad(value, padding, mode, node.scalar(2, "constant_value"))


def _block_size(node: OnnxNode) -> int:
    block: int = node.attribute("blocksize")
    if block < 1:
        raise refusal(f"expected a block size above 0, found {block}")
    return block


def _depth_to_space(node: OnnxNode) -> Value:
    builder, value, block = node.builder, node.input(0, rank=4), _block_size(node)
    batch, depth, height, width = value.shape
    channels = depth // block**2
    modes = {
        "DCR": ((block, block, channels), (0, 3, 4, 1, 5, 2)),
        "CRD": ((channels, block, block), (0, 1, 4, 2, 5, 3)),
    }
    split, order = node.choice("mode", modes)
    spread = builder.transpose(builder.reshape(value, (batch, *split, height, width)), order)
    return builder.reshape(spread, (batch, channels, height * block, width * block))


def _space_to_depth(node: OnnxNode) -> Value:
    builder, value, block = node.builder, node.input(0, rank=4), _block_size(node)
    batch, channels = value.shape[:2]
    height, width = (size // block for size in value.shape[2:])
    order = node.choice("mode", {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    blocks = builder.reshape(value, (batch, channels, height, block, width, block))
    return builder.reshape(builder.transpose(blocks, order), (batch, -1, height, width))


LOWERINGS: dict[str, Lowering] = {
    "Concat": lambda node: node.builder.concat(node.inputs, node.attribute("axis")),
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "Flatten": _flatten,
    "Identity": lambda node: node.item(0),
    "Pad": _pad,
    "Reshape": _reshape,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
