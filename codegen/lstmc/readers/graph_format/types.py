"""The graph format's tensors of 16-bit floats and of scaled integers, turned into real numbers."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from lstmc.building.scales import checked_scale
from lstmc.graph import (
    Array,
    Fault,
    Graph,
    ModelError,
    Node,
    UniqueNames,
    refusal,
    suggest,
)
from lstmc.ops.encodings.floats import FLOATS_16, widened_weights
from lstmc.ops.encodings.integers import real_weights
from lstmc.ops.quantization import Scale

NARROW_FLOATS = ("float16", "bfloat16")
_MATRIX = re.compile(r"([fb]w_)?((input|recurrent)_to_\w+|projection)_weights")


class Scaled(BaseModel):
    """A node's output needs `dtype`. Weights may have a scale for each index of `axis`."""

    model_config = ConfigDict(extra="forbid")

    scale: float | list[float]
    zero_point: int | list[int] = 0
    axis: int = 0
    dtype: str | None = None


def typed(array: Array) -> Array:
    """NumPy saves bfloat16 as two bytes of no type."""
    return array.view(FLOATS_16["bf16"].dtype) if array.dtype == np.dtype("V2") else array


def with_real_tensors(
    graph: Graph, scales: Mapping[str, Scaled], declared: Mapping[str, str]
) -> Graph:
    """`declared` has the element type that the file gives each input."""
    kinds = {name: array.dtype.name for name, array in graph.constants.items()} | dict(declared)
    kinds |= {
        name: given.dtype for name, given in scales.items() if given.dtype and name not in kinds
    }
    known = {*kinds, *graph.producers}
    faults = [
        Fault(f"the scale of {name!r} has no tensor", suggest(name, known))
        for name in scales
        if name not in known
    ]
    for node in graph.nodes:
        faults += (fault.at(node.name, node.op) for fault in _mismatches(node, kinds, scales))
    if faults:
        raise ModelError(faults)
    constants = {
        name: _real(name, array, scales.get(name)) for name, array in graph.constants.items()
    }
    live = {
        name: _one_scale(name, given, kinds.get(name))
        for name, given in scales.items()
        if name not in constants
    }
    graph = replace(graph, constants=constants)
    return _with_conversions(graph, live) if live else graph


def _mismatches(
    node: Node, kinds: Mapping[str, str], scales: Mapping[str, Scaled]
) -> Iterator[Fault]:
    """An LSTM has one type, but for 8-bit matrices and what else goes with integers."""
    x = node.inputs.get("input")
    if node.op not in ("lstm", "bidirectional_lstm") or not isinstance(x, str):
        return
    tensors = {
        port: name
        for port, name in (*node.inputs.items(), *node.outputs.items())
        if isinstance(name, str) and name in kinds and port != "mask"
    }
    floats = (kinds[name] for name in tensors.values() if "float" in kinds[name])
    input_kind = kinds.get(x) or next(floats, "float32")
    matrices = [name for port, name in tensors.items() if _MATRIX.fullmatch(port)]
    for port, name in tensors.items():
        allowed = [input_kind]
        if _MATRIX.fullmatch(port):
            if matrices[0] in scales or x in scales:
                allowed = ["int8"]
        elif x in scales and ("cell_state" in port or port.endswith("_weights")):
            allowed = ["int16"]
        elif x in scales and port.endswith("_bias") and not port.startswith(("fw_", "bw_")):
            allowed = ["int32", "int64"]
        # Validation reports whatever else is wrong beside a float32 input.
        is_converted = kinds[name] in NARROW_FLOATS or name in scales
        if kinds[name] not in allowed and (is_converted or input_kind != "float32"):
            expected = f"expected {' or '.join(allowed)} beside an input of {input_kind}"
            cause = f"{expected}, found {kinds[name]} in {name!r}"
            yield Fault(cause, "Give the LSTM one type.", port)


def _real(name: str, array: Array, given: Scaled | None) -> Array:
    if given is None:
        return widened_weights(array)
    counts = {np.size(given.scale), np.size(given.zero_point)} - {1}
    if array.dtype.kind not in "iu" or np.min(given.scale, initial=1) <= 0:
        raise refusal(f"expected integers and scales above 0 for {name!r}")
    if counts and (not 0 <= given.axis < array.ndim or counts != {array.shape[given.axis]}):
        raise refusal(
            f"expected one scale for {name!r}, or one for each index of axis {given.axis}"
        )
    shape = [-1 if axis == given.axis else 1 for axis in range(array.ndim)]
    return real_weights(array, np.reshape(given.scale, shape), np.reshape(given.zero_point, shape))


def _one_scale(name: str, given: Scaled, dtype: str | None) -> Scale:
    if isinstance(given.scale, list) or isinstance(given.zero_point, list) or dtype is None:
        raise refusal(f"expected a dtype, one scale and one zero point for {name!r}")
    if dtype == "int16" and given.zero_point:
        raise refusal(
            f"expected symmetric int16, found the zero point {given.zero_point} in {name!r}"
        )
    return checked_scale(f"the tensor {name!r}", dtype, given.scale, given.zero_point)


def _with_conversions(graph: Graph, scales: Mapping[str, Scale]) -> Graph:
    """Nodes read and write real numbers beside each scaled tensor."""
    names = UniqueNames([*graph.inputs, *graph.constants, *graph.producers])
    real = {name: names.claim(f"{name}.real") for name in scales}
    exact = {name: names.claim(f"{name}.exact") for name in scales if name in graph.producers}
    nodes, constants, state = [], dict(graph.constants), dict(graph.state)
    for node in graph.nodes:
        attributes = {**node.attributes, **_lstm_scales(node, scales)}
        inputs, outputs = node.renaming(real).inputs, node.renaming(exact).outputs
        nodes.append(replace(node, inputs=inputs, outputs=outputs, attributes=attributes))
    for name, scale in scales.items():
        if name in exact:
            ports = {"input": exact[name]}, {"output": name}
            nodes.append(Node(f"{name}.quantize", "quantize", *ports, scale.model_dump()))
        ports = {"input": name}, {"output": real[name]}
        attributes = scale.model_dump(exclude={"dtype"})
        nodes.append(Node(f"{name}.dequantize", "dequantize", *ports, attributes))
        if name in state and state[name].initial is None:
            initial = names.claim(f"{name}.initial")
            state[name] = replace(state[name], initial=initial)
            constants[initial] = scale.integers(np.zeros(graph.inputs[name].shape))
    return replace(graph, nodes=tuple(nodes), constants=constants, state=state)


def _lstm_scales(node: Node, scales: Mapping[str, Scale]) -> dict[str, Any]:
    def at(*ports: str) -> Scale | None:
        for port in ports:
            name = node.inputs.get(port) or node.outputs.get(port)
            if isinstance(name, str) and name in scales:
                return scales[name]
        return None

    given, output = at("input"), at("output", "output_state_out", "output_state_in")
    if node.op != "lstm" or "integers" in node.attributes or not given or not output:
        return {}
    cell = at("cell_state_out", "cell_state_in") or Scale(dtype="int16", scale=2.0**-11)
    hidden = Scale(dtype=given.dtype, scale=1 / given.levels[-1])
    chosen = {"input": given, "output": output, "cell": cell, "hidden": hidden}
    return {"integers": {role: scale.model_dump() for role, scale in chosen.items()}}
