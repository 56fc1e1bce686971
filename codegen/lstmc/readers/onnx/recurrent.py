"""ONNX's LSTM: an `lstm` node for each direction."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lstmc.building.draft import Operand, Value
from lstmc.graph import Array, Fault, ModelError, Shape, format_shape, refusal, suggest
from lstmc.ops.activations import FUNCTIONS
from lstmc.ops.cells.lstm import BIASES, INPUT_WEIGHTS, PEEPHOLES, RECURRENT_WEIGHTS
from lstmc.readers.onnx.walk import Lowering, OnnxNode

_PORTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
_GATE_ORDER = ("input", "output", "forget", "cell")
_DIRECTIONS = {
    "forward": ("forward",),
    "reverse": ("backward",),
    "bidirectional": ("forward", "backward"),
}
_ACTIVATIONS = {
    "affine": "affine",
    "elu": "elu",
    "hardsigmoid": "hard_sigmoid",
    "leakyrelu": "leaky_relu",
    "relu": "relu",
    "scaledtanh": "scaled_tanh",
    "sigmoid": "sigmoid",
    "softplus": "softplus",
    "softsign": "softsign",
    "tanh": "tanh",
    "thresholdedrelu": "thresholded_relu",
}
# Left out, these are 0 in onnxruntime, but 1 or undefined in ONNX's specification.
_DISPUTED = {"affine": ("alpha",), "scaled_tanh": ("alpha", "beta"), "thresholded_relu": ("alpha",)}
_BROKEN_PROJECTION = (
    "PyTorch writes such a node for an nn.LSTM with proj_size, which ONNX cannot express: "
    "build that network from its weights with lstmc's Python API."
)


def _lstm(node: OnnxNode) -> list[Value]:
    builder, x = node.builder, node.input(0)
    given = {port: value for i, port in enumerate(_PORTS) if (value := node.optional(i))}
    if (direction := node.attribute("direction", "forward")) not in _DIRECTIONS:
        raise refusal(f"unknown direction {direction!r}", suggest(direction, _DIRECTIONS))
    if (layout := node.attribute("layout", 0)) not in (0, 1):
        raise refusal(f"expected layout 0 or 1, found {layout}")
    directions, time_major = _DIRECTIONS[direction], not layout
    if faults := list(_check_shapes(node, given, len(directions), time_major)):
        raise ModelError(faults)
    coupled = bool(node.attribute("input_forget", 0))
    attributes: dict[str, Any] = {"time_major": time_major}
    if clip := node.attribute("clip", 0):
        attributes["gate_clip"] = clip
    if coupled:
        attributes["derived_gate"] = "forget"
    activations = _activations(node, len(directions))
    mask = _mask(node, given.get("sequence_lens"), x, time_major)
    state_axis = 0 if time_major else 1
    if mask is not None:
        given |= _zeroed_for_empty_rows(node, given, time_major)
    outputs = ("output", "output_state_out", "cell_state_out")
    results = []
    for index, direction in enumerate(directions):
        ports: dict[str, Operand] = {"input": x, **_weights(given, index, coupled), "mask": mask}
        for port, name in (("output_state_in", "initial_h"), ("cell_state_in", "initial_c")):
            if name in given:
                ports[port] = builder.index(given[name], state_axis, index)
        own = attributes | activations[index] | {"direction": direction}
        results.append(builder.node("lstm", ports, outputs, **own))
    sequence = builder.stack([result["output"] for result in results], state_axis + 1)
    states = [builder.stack([r[port] for r in results], state_axis) for port in outputs[1:]]
    return [sequence, *states]


def _check_shapes(
    node: OnnxNode, given: dict[str, Value], directions: int, time_major: bool
) -> Iterator[Fault]:
    x, recurrent = node.input(0), node.input(2)
    node.input(1)
    cells = node.attribute("hidden_size", recurrent.shape[-1] if recurrent.rank else 0)
    if x.rank != 3:
        yield Fault(f"expected rank 3, found shape {format_shape(x.shape)}", port="X")
        return
    batch = x.shape[1 if time_major else 0]
    state = (directions, batch, cells) if time_major else (batch, directions, cells)
    expected: dict[str, Shape] = {
        "W": (directions, 4 * cells, x.shape[2]),
        "R": (directions, 4 * cells, cells),
        "B": (directions, 8 * cells),
        "sequence_lens": (batch,),
        "initial_h": state,
        "initial_c": state,
        "P": (directions, 3 * cells),
    }
    for port, shape in expected.items():
        if port in given and (found := given[port].shape) != shape:
            projected = port == "R" and found[:2] == shape[:2] and found[2:] < shape[2:]
            yield Fault(
                f"expected shape {format_shape(shape)} for hidden_size {cells}, "
                f"found {format_shape(found)}",
                _BROKEN_PROJECTION if projected else "Check --shape, or export the model again.",
                port,
            )


def _weights(given: dict[str, Value], direction: int, coupled: bool) -> dict[str, Array]:
    stacked = {port: given[port].known(port)[direction] for port in "WRBP" if port in given}
    both_biases = stacked.get("B", np.zeros(2 * len(stacked["W"]), stacked["W"].dtype))
    families = [
        (INPUT_WEIGHTS, np.split(stacked["W"], 4)),
        (RECURRENT_WEIGHTS, np.split(stacked["R"], 4)),
        (BIASES, np.split(np.add(*np.split(both_biases, 2)), 4)),
    ]
    if "P" in stacked:
        families.append((PEEPHOLES, np.split(stacked["P"], 3)))
    ports: dict[str, Array] = {}
    for family, parts in families:
        by_gate = dict(zip(_GATE_ORDER, parts, strict=False))
        if coupled:
            # ONNX keeps the input gate and derives the other; the forget ports hold the kept one.
            by_gate["forget"] = by_gate.pop("input")
        ports |= {family[gate]: part for gate, part in by_gate.items()}
    return ports


def _activations(node: OnnxNode, directions: int) -> list[dict[str, Any]]:
    """Attributes for each direction. Alphas and betas go, in order, to those that take them."""
    names = node.attribute("activations", ["Sigmoid", "Tanh", "Tanh"] * directions)
    if len(names) != 3 * directions:
        raise refusal(f"expected {3 * directions} activations, found {names}")
    supplies = {key: iter(node.attribute(f"activation_{key}", [])) for key in ("alpha", "beta")}
    parsed = []
    for given in names:
        if (name := _ACTIVATIONS.get(given.lower())) is None:
            raise refusal(f"unknown activation {given!r}", suggest(given.lower(), _ACTIVATIONS))
        pairs = zip(supplies.items(), FUNCTIONS[name].defaults, strict=False)
        parameters = {}
        for (key, supply), default in pairs:
            parameters[key] = next(supply, None if key in _DISPUTED.get(name, ()) else default)
            if parameters[key] is None:
                raise refusal(
                    f"the activation {given!r} has no {key}, and runtimes disagree on its default",
                    f"Give it a value in activation_{key}.",
                )
        parsed.append({"name": name, **parameters} if parameters else name)
    roles = ("gate_activation", "activation", "output_activation")
    return [dict(zip(roles, parsed[3 * i : 3 * i + 3], strict=True)) for i in range(directions)]


def _zeroed_for_empty_rows(
    node: OnnxNode, given: dict[str, Value], time_major: bool
) -> dict[str, Value]:
    """The initial states. In onnxruntime a row of no steps ends at zero, wherever it began."""
    builder, lengths = node.builder, given["sequence_lens"]
    states = {port: given[port] for port in ("initial_h", "initial_c") if port in given}
    if not states or (lengths.array is not None and (lengths.array > 0).all()):
        return {}
    rows = builder.reshape(lengths, (1, -1, 1) if time_major else (-1, 1, 1))
    runs, zero = builder.binary("greater", rows, 0), builder.constant(np.float32(0))
    return {port: builder.select(runs, state, zero) for port, state in states.items()}


def _mask(node: OnnxNode, lengths: Value | None, x: Value, time_major: bool) -> Value | None:
    if lengths is None:
        return None
    builder, steps = node.builder, x.shape[0 if time_major else 1]
    if lengths.array is not None and (lengths.array == steps).all():
        return None
    times = builder.constant(np.arange(steps, dtype=lengths.dtype), "times")
    if time_major:
        return builder.binary("less", builder.reshape(times, (steps, 1)), lengths)
    return builder.binary("less", times, builder.reshape(lengths, (-1, 1)))


LOWERINGS: dict[str, Lowering] = {"LSTM": _lstm}
