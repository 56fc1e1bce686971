"""Pools and bilinear resizing, with vectors along the channels."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lstmc.emit import fold
from lstmc.emit.kernel import Kernel, Planner, Settings
from lstmc.emit.loops import Address, Loop, cover, dense_strides
from lstmc.emit.sliding import Image
from lstmc.graph import FLOAT32, INT32, Array, format_shape
from lstmc.ops.resampling import POOL, PoolLayer, ResizeLayer, neighbours, source_positions


def _passes(loop: Loop | fold.Bounded) -> str:
    return str(loop.passes) if isinstance(loop, Loop) else f"({loop.name}_stop - {loop.name}_start)"


def _pool(layer: PoolLayer, settings: Settings) -> Kernel:
    image, kind, window = Image.of(POOL, layer), layer.attributes.kind, layer.attributes.window
    step = {"average": "lstmc_add", "l2": "lstmc_add_square", "max": "lstmc_maximum"}[kind]
    plan = image.fold(step, settings.target)
    if kind == "max":
        plan = replace(plan, identity=-math.inf)
    else:
        counted = (image.y.taps, image.x.taps) if layer.attributes.count_padding else plan.inner
        mean = f"lstmc_mean({{}}, {' * '.join(map(_passes, counted))})"
        plan = replace(plan, finish=f"lstmc_sqrt({mean})" if kind == "l2" else mean)
    return Kernel(
        "fold",
        plan,
        f"{kind} pool of {' x '.join(map(str, window))} to {format_shape(layer.shape('output'))}",
        reads={"input": layer.tensor("input")},
        writes={"output": layer.tensor("output")},
        headers=fold.HEADERS,
    )


@dataclass(frozen=True)
class ResizePlan:
    """Each axis has tables of the offsets below and above its positions, and the latter's share."""

    loops: tuple[Loop, ...]
    # The pointers to the four pixels around a position, and the two of each row.
    corners: dict[str, str]
    rows: dict[str, tuple[Address, Address]]
    x_share: Address
    y_share: Address
    channels: tuple[Loop, ...]
    result: Address


def _resize(layer: ResizeLayer, settings: Settings) -> Kernel:
    given, result, lanes = layer.shape("input"), layer.shape("output"), settings.target.isa.lanes
    batch, y, x = Loop("n", 0, result[0]), Loop("y", 0, result[1]), Loop("x", 0, result[2])
    strides = dense_strides(given)
    tables: dict[str, Array] = {}
    for loop, old, stride in zip((y, x), given[1:], strides[1:], strict=False):
        positions = source_positions(old, loop.stop, layer.attributes.coordinates)
        below, above, share = neighbours(positions, old)
        tables[f"{loop.name}_offsets"] = (np.stack([below, above], 1) * stride).astype(INT32)
        tables[f"{loop.name}_shares"] = share.astype(FLOAT32)
    image, corners = Address("input").along(batch, strides[0]), {}
    for down, row in enumerate(("top", "bottom")):
        for across, column in enumerate(("left", "right")):
            y_offset = Address("y_offsets").along(y, 2) + down
            x_offset = Address("x_offsets").along(x, 2) + across
            corners[f"{row}_{column}"] = f"{image} + {y_offset.element} + {x_offset.element}"
    plan = ResizePlan(
        (batch, y, x),
        corners,
        {row: (Address(f"{row}_left"), Address(f"{row}_right")) for row in ("top", "bottom")},
        Address("x_shares").along(x),
        Address("y_shares").along(y),
        cover("i", given[-1], lanes, lanes),
        fold.strided("output", dict(zip((batch, y, x), dense_strides(result), strict=False))),
    )
    return Kernel(
        "resize",
        plan,
        f"bilinear resize of {format_shape(given)} to {format_shape(result)}",
        reads={"input": layer.tensor("input")},
        writes={"output": layer.tensor("output")},
        weights=tables,
        headers=fold.HEADERS,
    )


PLANNERS: dict[str, Planner] = {"pool": _pool, "resize_bilinear": _resize}
