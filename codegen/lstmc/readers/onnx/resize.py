"""ONNX's Resize and Upsample, one axis at a time."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import get_args

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.graph import FLOAT32, Array, refusal, suggest
from lstmc.ops.resampling import Coordinates, neighbours, source_positions
from lstmc.readers.onnx.walk import Lowering, OnnxNode


@dataclass(frozen=True)
class _Stretch:
    """One axis. `extent` is the old size times the scale, before it is rounded to the new."""

    axis: int
    old: int
    new: int
    extent: float

    def source(self, shift: float) -> Array:
        return (np.arange(self.new) + shift) * self.old / self.extent

    def corners(self) -> Array:
        if self.extent != self.new:
            raise refusal(
                "runtimes disagree on 'align_corners' with a scale that gives no whole size",
                "Export the model with sizes in place of scales.",
            )
        return source_positions(self.old, self.new, "align_corners")


_POSITIONS: dict[str, Callable[[_Stretch], Array]] = {
    "align_corners": _Stretch.corners,
    "asymmetric": lambda s: s.source(0),
    "half_pixel": lambda s: s.source(0.5) - 0.5,
    "half_pixel_symmetric": lambda s: s.source(0.5) - 0.5 + s.old / 2 * (1 - s.new / s.extent),
    "pytorch_half_pixel": lambda s: s.source(0.5) - 0.5 if s.new > 1 else np.zeros(1),
    "tf_half_pixel_for_nn": lambda s: s.source(0.5),
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _choice(node: OnnxNode, name: str, default: str, known: Collection[str]) -> str:
    if (given := node.attribute(name, default)) not in known:
        raise refusal(f"unsupported {name} {given!r}", suggest(given, known))
    return str(given)


def _scales(node: OnnxNode) -> list[float]:
    given = node.optional(1 if node.opset < 11 else 2)
    return list(node.attribute("scales", []) if given is None else given.known("scales").ravel())


def _stretches(node: OnnxNode) -> list[_Stretch]:
    value = node.input(0)
    axes = [value.axis(axis) for axis in node.attribute("axes", range(value.rank))]
    olds, scales, sizes = np.take(value.shape, axes), _scales(node), node.integers(3, "sizes", [])
    policies = ("stretch", "not_larger", "not_smaller")
    policy = _choice(node, "keep_aspect_ratio_policy", "stretch", policies)
    if len(sizes or scales) != len(axes) or not all(0 < n < math.inf for n in sizes or scales):
        raise refusal(f"expected a positive size or scale for each of {len(axes)} axes")
    if not sizes:
        # In float32, as a scale such as 1/3 was meant to give a whole size.
        extents = olds.astype(FLOAT32) * np.array(scales, FLOAT32)
        sizes = np.floor(extents)
    elif policy == "stretch":
        extents = np.array(sizes)
    else:
        ratios = sizes / olds
        extents = olds * (ratios.min() if policy == "not_larger" else ratios.max())
        sizes = np.floor(extents + 0.5)
    if not all(sizes):
        raise refusal("expected scales that leave at least one element on every axis")
    stretches = map(_Stretch, axes, olds.tolist(), map(int, sizes), extents.tolist())
    return [stretch for stretch in stretches if stretch.extent != stretch.old]


def _take(builder: GraphBuilder, value: Value, axis: int, indices: Array) -> Value:
    return builder.apply("gather", {"input": value, "indices": indices.astype(np.int32)}, axis=axis)


def _interpolate(builder: GraphBuilder, value: Value, stretch: _Stretch, positions: Array) -> Value:
    axis, old, new = stretch.axis, stretch.old, stretch.new
    outer, inner = value.shape[:axis], value.shape[axis + 1 :]
    for coordinates in get_args(Coordinates):
        if np.allclose(positions, source_positions(old, new, coordinates), rtol=0, atol=1e-9):
            image = {"input": builder.reshape(value, (math.prod(outer), 1, old, -1))}
            result = builder.apply("resize_bilinear", image, size=(1, new), coordinates=coordinates)
            return builder.reshape(result, (*outer, new, *inner))
    below, above, share = neighbours(positions, old)
    parts = []
    for indices, weights in ((below, 1 - share), (above, share)):
        taken = _take(builder, value, axis, indices)
        factors = builder.constant(weights.reshape(-1, *[1] * len(inner)))
        parts.append(builder.binary("multiply", taken, factors))
    return builder.binary("add", *parts)


def _resize(node: OnnxNode) -> Value:
    builder, value, legacy = node.builder, node.input(0), node.opset < 11
    linear = _choice(node, "mode", "nearest", ("nearest", "linear")) == "linear"
    default = "asymmetric" if legacy else "half_pixel"
    locate = _POSITIONS[_choice(node, "coordinate_transformation_mode", default, _POSITIONS)]
    rounding = _choice(node, "nearest_mode", "round_prefer_floor", _ROUNDINGS)
    for moot in ("cubic_coeff_a", "exclude_outside", "extrapolation_value"):
        node.attribute(moot, 0)  # These change only the modes that were refused above.
    antialias = node.attribute("antialias", 0)
    for stretch in _stretches(node):
        positions, shrinks = locate(stretch), stretch.extent < stretch.old
        if linear and antialias and shrinks:
            raise refusal("antialiasing is not supported", "Export the model without it.")
        if linear:
            value = _interpolate(builder, value, stretch, positions)
            continue
        if legacy:
            rounding = "ceil" if shrinks else "floor"
        nearest = _ROUNDINGS[rounding](positions).clip(0, stretch.old - 1)
        value = _take(builder, value, stretch.axis, nearest)
    return value


LOWERINGS: dict[str, Lowering] = {"Resize": _resize, "Upsample": _resize}
