"""Sequential and Functional models, outermost or nested."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from lstmc.graph import DType, refusal
from lstmc.readers.keras.call import Call, Lowering, Tensor, flattened
from lstmc.readers.keras.structure import MODELS, Layer


@dataclass(frozen=True)
class Reference:
    """An output of one call of a layer."""

    layer: str
    call: int
    output: int


class Source(NamedTuple):
    name: str
    shape: tuple[int | None, ...] | None
    dtype: DType


def input_layers(model: Layer) -> list[Source]:
    layers = model.children["layers"]
    if model.kind == "Sequential":
        built = model.entry.get("build_config", {}).get("input_shape")
        if layers[0].kind in MODELS:
            return input_layers(layers[0])
        return [_source(layers[0], model.options.get("build_input_shape", built))]
    by_name = {layer.name: layer for layer in layers}
    return [_source(by_name[end.layer]) for end in _ends(model.options["input_layers"])]


def _source(layer: Layer, built: Any = None) -> Source:
    """The input that an InputLayer declares or, in old files, the first layer."""
    options = layer.options
    shape = options.get("batch_shape") or options.get("batch_input_shape") or built
    if isinstance(shape, dict):
        shape = shape.get("items") or shape["config"]["value"]
    dtype = options.get("dtype")
    if dtype == "string" or options.get("sparse") or options.get("ragged"):
        raise refusal(
            f"the input {layer.name!r} is text, sparse or ragged",
            "Prepare it in your own code, and save a model that takes plain numbers.",
        )
    if not isinstance(dtype, str) or dtype == "bfloat16":
        dtype = "float32"
    return Source(layer.name, shape and tuple(shape), np.dtype(dtype))


def output_names(model: Layer) -> list[str]:
    if model.kind == "Sequential":
        last = model.children["layers"][-1]
        return output_names(last) if last.kind in MODELS else [last.name]
    return [end.layer for end in _ends(model.options["output_layers"])]


def _ends(nest: Any) -> list[Reference]:
    return flattened(_decoded(nest))


def _decoded(given: Any) -> Any:
    """A call's arguments as Python values, with a reference for each tensor."""
    match given:
        case [str(layer), int(call), int(output), *_]:
            return Reference(layer, call, output)
        case ["_CONSTANT_VALUE", _, value, *_]:
            return value
        case list():
            return [_decoded(part) for part in given]
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return _decoded(history)
        case {"class_name": "__tuple__", "config": {"value": parts}} | {"items": parts}:
            return _decoded(parts)
        case {"class_name": "__numpy__" | "__tensor__", "config": {"value": value}}:
            return value
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__slice__", "config": bounds}:
            return _decoded(bounds)
        case {"start": start, "stop": stop, "step": step}:
            return slice(start, stop, step)
        case dict():
            return {key: _decoded(value) for key, value in given.items()}
    return given


def _arguments(node: Any) -> tuple[list[Any], dict[str, Any]]:
    """Keras 3 stores a call as it was made. Keras 2 repeats the keywords after each input."""
    if isinstance(node, dict) and "args" in node:
        return _decoded(node["args"]), _decoded(node["kwargs"])

    def keywords(nest: Any) -> Any:
        if isinstance(nest, dict):
            return keywords(next(iter(nest.values())))
        if not isinstance(nest[0], str):
            return keywords(nest[0])
        return nest[3] if len(nest) > 3 else {}

    return [_decoded(node)], _decoded(keywords(node))


def _substituted(nest: Any, value_of: Callable[[Reference], Any]) -> Any:
    if isinstance(nest, list):
        return [_substituted(part, value_of) for part in nest]
    if isinstance(nest, dict):
        return {key: _substituted(part, value_of) for key, part in nest.items()}
    return value_of(nest) if isinstance(nest, Reference) else nest


def _references(nest: Any) -> Iterator[Reference]:
    return (leaf for leaf in flattened(nest) if isinstance(leaf, Reference))


def _inputs(call: Call) -> list[Tensor]:
    masks = flattened(call.keyword("mask"))
    given = {index: mask.value for index, mask in enumerate(masks) if mask is not None}
    return [Tensor(x.value, given.get(index, x.mask)) for index, x in enumerate(call.tensors)]


def _sequential(call: Call) -> list[Tensor]:
    tensors = _inputs(call)
    for layer in call.layer.children["layers"]:
        tensors = call.lowerer.call(layer, [tensors])
    return tensors


def _functional(call: Call) -> list[Tensor]:
    layers = {layer.name: layer for layer in call.layer.children["layers"]}
    calls = {
        (name, index): _arguments(node)
        for name, layer in layers.items()
        for index, node in enumerate(layer.entry["inbound_nodes"])
    }
    inputs, outputs = _ends(call.option("input_layers")), _ends(call.option("output_layers"))
    # A nested model counts its own making as a first call: in Keras 3, only among the outputs.
    if call.version == 3:
        nested = {name for name, layer in layers.items() if layer.kind == "Functional"}
    else:
        references = [*outputs, *_references(list(calls.values()))]
        nested = layers.keys() - {found.layer for found in references if not found.call}

    def place(found: Reference, *, is_output: bool = False) -> tuple[str, int]:
        if found.layer in nested and (is_output or call.version == 2):
            return found.layer, found.call - 1
        return found.layer, found.call

    results = {place(end): [x] for end, x in zip(inputs, _inputs(call), strict=True)}
    needs = {key: list(map(place, _references(given))) for key, given in calls.items()}
    for key in filter(needs.__contains__, TopologicalSorter(needs).static_order()):
        given = _substituted(list(calls[key]), lambda found: results[place(found)][found.output])
        results[key] = call.lowerer.call(layers[key[0]], *given)
    return [results[place(end, is_output=True)][end.output] for end in outputs]


def _input_layer(call: Call) -> Tensor:
    for declared in ("batch_shape", "sparse", "ragged", "optional"):
        call.option(declared, None)
    return call.masked(call.input)


LOWERINGS: dict[str, Lowering] = {
    "Functional": _functional,
    "InputLayer": _input_layer,
    "Model": _functional,
    "Sequential": _sequential,
}
