"""Layers that only move elements. All of them lose the mask."""

from functools import partial

from lstmc.building.draft import Value
from lstmc.graph import format_shape, refusal
from lstmc.readers.keras.call import Call, Lowering, flattened
from lstmc.readers.keras.windows import is_channels_first, per_axis


def _reshape(call: Call) -> Value:
    return call.builder.reshape(call.input, (call.input.shape[0], *call.option("target_shape")))


def _flatten(call: Call) -> Value:
    x = call.input
    if is_channels_first(call) and x.rank > 2:
        x = call.builder.move_axis(x, 1, -1)
    return call.builder.reshape(x, (x.shape[0], -1))


def _permute(call: Call) -> Value:
    return call.builder.transpose(call.input, (0, *call.option("dims")))


def _repeat_vector(call: Call) -> Value:
    batch, width = call.input.shape
    once = call.builder.reshape(call.input, (batch, 1, width))
    return call.builder.broadcast(once, (batch, call.option("n"), width))


def _spatial_axes(call: Call, rank: int) -> range:
    if call.input.rank != rank + 2:
        raise refusal(f"expected {rank + 2} axes, found shape {format_shape(call.input.shape)}")
    first = 2 if is_channels_first(call) else 1
    return range(first, first + rank)


def _margins(call: Call, option: str, rank: int) -> dict[int, tuple[int, int]]:
    """(before, after) by axis. Keras stores them in full, however they were given."""
    sizes = flattened(call.option(option))
    pairs = zip(sizes[::2], sizes[1::2], strict=True)
    return dict(zip(_spatial_axes(call, rank), pairs, strict=True))


def _zero_padding(rank: int, call: Call) -> Value:
    margins = _margins(call, "padding", rank)
    padding = tuple(margins.get(axis, (0, 0)) for axis in range(rank + 2))
    return call.builder.apply("pad", {"input": call.input}, padding=padding)


def _cropping(rank: int, call: Call) -> Value:
    margins = _margins(call, "cropping", rank)
    kept = {axis: slice(before, -after or None) for axis, (before, after) in margins.items()}
    return call.builder.slice(call.input, kept)


def _up_sampling(rank: int, call: Call) -> Value:
    builder, x = call.builder, call.input
    call.choice("interpolation", ("nearest",))
    for axis, times in zip(_spatial_axes(call, rank), per_axis(call, "size", rank), strict=True):
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        x = builder.reshape(x, (*before, size, 1, *after))
        x = builder.broadcast(x, (*before, size, times, *after))
        x = builder.reshape(x, (*before, size * times, *after))
    return x


LOWERINGS: dict[str, Lowering] = {
    "Flatten": _flatten,
    "Permute": _permute,
    "RepeatVector": _repeat_vector,
    "Reshape": _reshape,
    **{f"Cropping{rank}D": partial(_cropping, rank) for rank in (1, 2)},
    **{f"UpSampling{rank}D": partial(_up_sampling, rank) for rank in (1, 2)},
    **{f"ZeroPadding{rank}D": partial(_zero_padding, rank) for rank in (1, 2)},
}
