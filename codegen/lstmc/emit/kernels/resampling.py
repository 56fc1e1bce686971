"""Pools and bilinear resizing, with vectors along the channels."""

import math
from dataclasses import replace

import numpy as np

from lstmc.emit import fold
from lstmc.emit.c_text import definition
from lstmc.emit.kernel import Kernel, LoopsPlan, Planner, Settings
from lstmc.emit.loops import Address, Loop, Statements, cover, dense_strides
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
    size = " x ".join(map(str, window))
    summary = f"{kind} pool of {size} to {format_shape(layer.shape('output'))}"
    return Kernel.of(layer, "fold", plan, summary, headers=fold.HEADERS)


def _blend(loop: Loop, x: Loop, y: Loop, result: Address) -> Statements:
    """Along each of the two rows, and then between them."""
    x_share, y_share = Address("x_shares").along(x).element, Address("y_shares").along(y).element
    lines = []
    for row in ("top", "bottom"):
        left, right = loop.load(Address(f"{row}_left")), loop.load(Address(f"{row}_right"))
        lines.append(definition("lstmc_vec", row, f"lstmc_lerp({left}, {right}, {x_share})"))
    lines.append(loop.store(result, f"lstmc_lerp(top, bottom, {y_share})"))
    return Statements(lines, (loop,), scoped=True)


def _resize(layer: ResizeLayer, settings: Settings) -> Kernel:
    """Each axis has tables of the offsets below and above its positions, and the latter's share."""
    given, result, lanes = layer.shape("input"), layer.shape("output"), settings.target.isa.lanes
    batch, y, x = Loop("n", 0, result[0]), Loop("y", 0, result[1]), Loop("x", 0, result[2])
    strides = dense_strides(given)
    tables: dict[str, Array] = {}
    for loop, old, stride in zip((y, x), given[1:], strides[1:], strict=False):
        positions = source_positions(old, loop.stop, layer.attributes.coordinates)
        below, above, share = neighbours(positions, old)
        tables[f"{loop.name}_offsets"] = (np.stack([below, above], 1) * stride).astype(INT32)
        tables[f"{loop.name}_shares"] = share.astype(FLOAT32)
    image, corners = Address("input").along(batch, strides[0]), []
    for down, row in enumerate(("top", "bottom")):
        for across, column in enumerate(("left", "right")):
            y_offset = Address("y_offsets").along(y, 2) + down
            x_offset = Address("x_offsets").along(x, 2) + across
            pixel = f"{image} + {y_offset.element} + {x_offset.element}"
            corners.append(f"const float *{row}_{column} = {pixel};")
    output = fold.strided("output", dict(zip((batch, y, x), dense_strides(result), strict=False)))
    blends = [_blend(loop, x, y, output) for loop in cover("i", given[-1], lanes, lanes)]
    plan = LoopsPlan([Statements(corners), *blends], (batch, y, x))
    summary = f"bilinear resize of {format_shape(given)} to {format_shape(result)}"
    return Kernel.of(layer, "loops", plan, summary, weights=tables, headers=fold.HEADERS)


PLANNERS: dict[str, Planner] = {"pool": _pool, "resize_bilinear": _resize}
