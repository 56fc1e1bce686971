"""What the amplifier formats share: their interface, and their numbers."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value, storable
from lstmc.building.interface import DeclaredInput, Pins, fix_inputs
from lstmc.graph import FLOAT32, Array, refusal


def start(channels: int, pins: Pins) -> tuple[GraphBuilder, Value]:
    """A new graph and its input."""
    builder = GraphBuilder(reserved=["output"])
    declared = DeclaredInput("input", ("batch", "samples", channels), FLOAT32)
    return builder, builder.interface(fix_inputs([declared], pins))["input"]


def count(name: str, given: Any, least: int = 1) -> int:
    if type(given) is not int or given < least:
        raise refusal(f"expected a whole number from {least} up for {name}, found {given!r:.40}")
    return given


def numbers(name: str, given: Any) -> Array:
    try:
        array = np.array(given)
    except ValueError:
        raise refusal(f"the rows of {name} differ in length", "Export the model again.") from None
    if array.dtype.kind not in "if":
        raise refusal(f"expected only numbers in {name}", "Export the model again.")
    return storable(array.astype(np.float64))


def refuse_unknown_keys(place: str, given: Mapping[str, Any], known: Collection[str]) -> None:
    if unknown := [key for key in given if key not in known]:
        raise refusal(f"unsupported key {unknown[0]!r} in {place}", "Export the model without it.")


def add_input(builder: GraphBuilder, y: Value, x: Value, channels: int) -> Value:
    """A skip connection: the network has learnt only what to add to the first input channels."""
    if not channels:
        return y
    with builder.labelled("skip"):
        return builder.binary("add", y, builder.slice(x, {-1: slice(channels)}))
