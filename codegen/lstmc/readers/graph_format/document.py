"""lstmc's own graph format, read and written: a JSON document beside an .npz file of weights."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError

from lstmc.building.batch_axis import built_with_confirmed_batch
from lstmc.building.draft import storable
from lstmc.building.interface import DeclaredInput, Interface, Pins, fix_inputs
from lstmc.files import npz_bytes, read_arrays, side_file, write_files
from lstmc.graph import (
    DTYPES,
    FLOAT32,
    Array,
    Fault,
    Graph,
    ModelError,
    Node,
    State,
    UniqueNames,
    blame,
    refusal,
    suggest,
    tensor_names,
)
from lstmc.limits import MOST_NESTING
from lstmc.readers.damage import reporting_first
from lstmc.readers.graph_format.levels import with_weight_scales
from lstmc.readers.graph_format.operations import SIGNATURES
from lstmc.readers.graph_format.translation import (
    check_writable,
    from_format,
    to_format,
    unknown_operation,
)
from lstmc.readers.graph_format.types import NARROW_FLOATS, Scaled, typed, with_real_tensors

FORMAT = 1
_DTYPES = DTYPES | dict.fromkeys(NARROW_FLOATS, FLOAT32)


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Input(_Strict):
    shape: list[StrictInt | str | None]
    dtype: str = "float32"


class _Node(_Strict):
    name: str
    op: str
    inputs: dict[str, str | tuple[str, ...]]
    attributes: dict[str, Any] = {}
    outputs: dict[str, str | tuple[str, ...]]
    body: "_Graph | None" = None


class _State(_Strict):
    source: str = Field(alias="from")
    initial: str | None = None


class _Graph(_Strict):
    inputs: dict[str, _Input]
    nodes: list[_Node]
    outputs: list[str]
    state: dict[str, _State] = {}


class _Document(_Graph):
    format: int = FORMAT
    weights: str | None = None
    scales: dict[str, Scaled] = {}
    # The precisions in which float32 weights that are exact in them are to be stored.
    stored_as: tuple[Literal["f16", "bf16", "int8", "uint8"], ...] = ()


_SECTIONS: dict[str | int, type[BaseModel]] = {
    "inputs": _Input,
    "nodes": _Node,
    "state": _State,
    "scales": Scaled,
}


def from_document(content: Any, path: Path, pins: Pins) -> Graph:
    """The graph of the JSON file at `path`, given its parsed content."""
    document = _parse(content)
    weights = {} if document.weights is None else read_arrays(side_file(path, document.weights))
    if not isinstance(weights, dict):
        raise refusal(f"{document.weights!r} holds one unnamed array", "Write it with numpy.savez.")
    return _to_graph(document, weights, pins)


def from_description(
    description: Mapping[str, Any], weights: Mapping[str, Any], pins: Pins
) -> Graph:
    """A graph from the format's structure in Python values, and its weights by name."""
    return _to_graph(_parse(_without_numpy(description)), weights, pins)


def _without_numpy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_numpy(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_numpy(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def load_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise refusal(f"not valid JSON: {error}", "Correct the file, or copy it again.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise refusal(f"the key {key!r} stands twice in one object", "Remove or rename one.")
    return dict(pairs)


def _parse(description: Any) -> _Document:
    if not isinstance(description, Mapping):
        raise refusal("not an lstmc graph: expected a JSON object with inputs, nodes and outputs")
    if (version := description.get("format", FORMAT)) != FORMAT:
        raise refusal(f"expected format {FORMAT}, found {version!r}", "Update lstmc to read it.")
    try:
        return _Document.model_validate(description)
    except ValidationError as error:
        raise ModelError(_structure_faults(error)) from None


def _structure_faults(error: ValidationError) -> Iterator[Fault]:
    # A union reports once for each of its members, whose names end the location.
    members = ("str", "int", "tuple[str, ...]")
    reported = set()
    for problem in error.errors():
        about_key = problem["type"] in ("extra_forbidden", "missing")
        place = tuple(part for part in problem["loc"] if about_key or part not in members)
        if place in reported:
            continue
        reported.add(place)
        path = "".join(f"[{part!r}]" for part in place)
        if problem["type"] == "extra_forbidden":
            outer = _Graph if len(place) > 1 else _Document
            model = _SECTIONS.get(place[-3], outer) if len(place) % 3 == 0 else outer
            keys = [field.alias or name for name, field in model.model_fields.items()]
            yield Fault(f"unknown key {path}", suggest(str(place[-1]), keys))
        elif problem["type"] == "missing":
            yield Fault(f"the key {path} is missing")
        else:
            message = problem["msg"].replace("Input should be", "expected")
            expected = message.partition(" or instance")[0]
            yield Fault(f"{path}: {expected}, found {problem['input']!r:.60}")


def _to_graph(document: _Document, weights: Mapping[str, Any], pins: Pins) -> Graph:
    if document.state and not document.outputs:
        raise refusal("the model has no outputs", "List one beside the state.")
    arrays = {name: typed(storable(np.array(array))) for name, array in weights.items()}
    build = partial(_validated, document, arrays)
    with reporting_first(partial(_unknown_operations, document)):
        interface = _interface(document, pins)
    return built_with_confirmed_batch(build, interface)


def _unknown_operations(document: _Document) -> Iterator[Fault]:
    for node in document.nodes:
        if node.op not in SIGNATURES:
            yield unknown_operation(node.op).at(node.name, node.op)


def _validated(document: _Document, arrays: Mapping[str, Array], interface: Interface) -> Graph:
    graph = _assembled(document, arrays, interface)
    _, *bodies = graph.nested()
    only_within = {name for body in bodies for name in body.constants} - _named(document)
    constants = {name: array for name, array in arrays.items() if name not in only_within}
    graph = replace(graph, constants=constants | dict(graph.constants))
    declared = {name: given.dtype for name, given in document.inputs.items()}
    graph = with_real_tensors(graph, document.scales, declared)
    return from_format(with_weight_scales(graph, document.stored_as))


def _named(part: _Graph) -> set[str]:
    """The tensors that a graph uses."""
    ports = [port for node in part.nodes for port in node.inputs.values()]
    ports += [(state.source, state.initial or state.source) for state in part.state.values()]
    return {*part.outputs, *(name for port in ports for name in tensor_names(port))}


def _interface(part: _Graph, pins: Pins) -> Interface:
    declared, faults = [], []
    for name, given in part.inputs.items():
        if given.dtype in _DTYPES:
            shape = tuple(None if size == -1 else size for size in given.shape)
            declared.append(DeclaredInput(name, shape, _DTYPES[given.dtype]))
        else:
            cause = f"input {name!r} has the unsupported type {given.dtype!r}"
            faults.append(Fault(cause, suggest(given.dtype, _DTYPES)))
    if faults:
        raise ModelError(faults)
    return fix_inputs(declared, pins)


def _assembled(
    part: _Graph, arrays: Mapping[str, Array], interface: Interface, depth: int = 0
) -> Graph:
    """The model's graph or a body, with the arrays that it uses."""
    if depth > MOST_NESTING:
        raise refusal(f"bodies are nested more than {MOST_NESTING} deep")
    used, nodes = _named(part), []
    for node in part.nodes:
        body = None
        if node.body:
            body = _assembled(node.body, arrays, _interface(node.body, Pins()), depth + 1)
        nodes.append(Node(node.name, node.op, node.inputs, node.outputs, node.attributes, body))
    return Graph(
        interface.inputs,
        {name: array for name, array in arrays.items() if name in used} | interface.frozen,
        tuple(nodes),
        tuple(part.outputs),
        {name: State(state.source, state.initial) for name, state in part.state.items()},
    )


def digest(graph: Graph) -> str:
    """The SHA-256 of the graph as format 1 spells it, and of its weights."""
    graph = to_format(graph)
    structure, _ = _flattened(graph)
    hashed = hashlib.sha256(json.dumps(structure).encode())
    for part in graph.nested():
        for array in part.constants.values():
            hashed.update(array.tobytes())
    return hashed.hexdigest()


def _flattened(graph: Graph) -> tuple[dict[str, Any], dict[str, Array]]:
    """The structure, and the weights of every body too, renamed where they would collide."""
    live = (name for g in graph.nested() for name in (*g.inputs, *g.producers))
    names, weights = UniqueNames([*graph.constants, *live]), dict(graph.constants)

    def described(part: Graph) -> dict[str, Any]:
        new = {} if part is graph else {name: names.claim(name) for name in part.constants}
        weights.update((new[name], part.constants[name]) for name in new)
        inputs, nodes, states = {}, [], {}
        for name, kind in part.inputs.items():
            inputs[name] = {"shape": kind.shape, "dtype": kind.dtype.name}
        for node in part.nodes:
            fields = vars(node.renaming(new)) | {"body": node.body and described(node.body)}
            # Only a graph that is about to be emitted has any.
            del fields["ends"]
            nodes.append(fields)
        for name, state in part.state.items():
            states[name] = {"from": new.get(state.source, state.source)}
            if state.initial is not None:
                states[name]["initial"] = new.get(state.initial, state.initial)
        outputs = [new.get(name, name) for name in part.outputs]
        return {"inputs": inputs, "nodes": nodes, "outputs": outputs, "state": states}

    checked = _Graph.model_validate(described(graph))
    structure = checked.model_dump(mode="json", by_alias=True, exclude_none=True)
    stored = {"stored_as": sorted(graph.encodings)} if graph.encodings else {}
    return {"format": FORMAT, **stored, **structure}, weights


def weights_path(path: Path) -> Path:
    return path.parent / f"{path.stem}.weights.npz"


def write(graph: Graph, path: Path) -> None:
    """Write NAME.json, and NAME.weights.npz beside it."""
    graph, file = to_format(graph), weights_path(path).name
    with blame(path):
        check_writable(graph)
    structure, weights = _flattened(graph)
    text = json.dumps({"format": FORMAT, "weights": file, **structure}, indent=2)
    packed = npz_bytes(weights)
    _spare_others_weights(path, packed)
    write_files(path.parent, {file: packed, path.name: f"{text}\n".encode()})


def _spare_others_weights(path: Path, packed: bytes) -> None:
    """The user names only the graph file, so we replace no weights but that file's own."""
    with blame(weights := weights_path(path)):
        if not weights.is_file() or weights.read_bytes() == packed:
            return
        if not path.is_file() or json.dumps(weights.name).encode() not in path.read_bytes():
            raise refusal(
                f"no graph file {path.name!r} names these weights, so they will not be replaced",
                "Move them, or choose another name.",
            )
