"""Runs a stack of layers that only look back over short chunks of time, in a scan.

The sequences between its layers then need RAM for one chunk, however long the window.
"""

from dataclasses import replace

from lstmc.graph import Graph, ModelError, Node, State, UniqueNames
from lstmc.ops import OPERATIONS, RECURRENT
from lstmc.ops.layout import Movement
from lstmc.passes.time.stream import Streamer
from lstmc.passes.time.timeline import Timeline
from lstmc.validate import validate

# A shorter window has little RAM to save, and every chunk costs a call of each layer.
_SHORTEST_WINDOW = 64
# The steps of the slowest layer in a chunk, best first. Four fill a recurrent layer's lookahead.
_CHUNKS = (4, 5, 3, 6, 7, 2, 1)


def chunk_stacks(graph: Graph) -> Graph:
    if all(node.op not in RECURRENT for node in graph.nodes):
        return graph
    try:
        timeline = Timeline(graph)
    except ModelError:
        return graph
    timed = [layer.node for layer in timeline.layers if timeline.is_timed(layer)]
    computing = [node for node in timed if not isinstance(OPERATIONS[node.op], Movement)]
    sizes = (timeline.granule * steps for steps in _CHUNKS)
    chunk = next((size for size in sizes if not timeline.window % size), None)
    if timeline.window < _SHORTEST_WINDOW or len(computing) < 2 or chunk is None:
        return graph
    inside = {node.name for node in timed}
    others = [node for node in graph.nodes if node.name not in inside]
    wanted = graph.roots.union(*(node.reads for node in others))
    results = [name for node in timed for name in node.writes if name in wanted]
    tracks = [timeline.tracks[name] for name in results if name in timeline.tracks]
    if any(track.delay or track.stride > 1 for track in tracks):
        return graph
    scan = _scan(timeline, _part(graph, timed, results), chunk)
    return validate(replace(graph, nodes=(*others, scan)).with_unique_node_names()).pruned()


def _part(graph: Graph, nodes: list[Node], outputs: list[str]) -> Graph:
    written = {name for node in nodes for name in node.writes}
    read = dict.fromkeys(name for node in nodes for name in node.reads if name not in written)
    inputs = {name: graph.types[name] for name in read if name not in graph.constants}
    constants = {name: graph.constants[name] for name in read if name in graph.constants}
    return validate(Graph(inputs, constants, tuple(nodes), tuple(outputs)))


def _scan(whole: Timeline, part: Graph, chunk: int) -> Node:
    body, tracks = Streamer(whole.of_part(part), chunk).graph(), whole.tracks
    sequences = [name for name in part.inputs if name in tracks]
    captured = [name for name in part.inputs if name not in tracks]
    stacked = [name for name in part.outputs if name in tracks]
    # What sums up the window leaves the scan as the last value of a state.
    inner, outer = UniqueNames(body.types), UniqueNames(whole.graph.types)
    inputs = {name: body.inputs[name] for name in (*sequences, *captured, *body.state)}
    state = dict(body.state)
    holders = {kept.source: name for name, kept in state.items()}
    for name in part.outputs:
        if name not in tracks and name not in holders:
            holders[name] = holder = inner.claim(f"{name}.last")
            inputs[holder], state[holder] = body.types[name], State(name)
    finals = {holders[name]: name for name in part.outputs if name not in tracks}
    final = [finals.get(name) or outer.claim(name) for name in state] if finals else []
    body = replace(body, inputs=inputs, state=state, outputs=tuple(stacked), timing={})

    def ports(**tensors: list[str]) -> dict[str, tuple[str, ...]]:
        return {port: tuple(names) for port, names in tensors.items() if names}

    attributes = {
        "passes": whole.window // chunk,
        "chunk": chunk,
        "input_axes": tuple(tracks[name].axis for name in sequences),
        "output_axes": tuple(tracks[name].axis for name in stacked),
    }
    reads, writes = (
        ports(sequences=sequences, captured=captured),
        ports(final=final, stacked=stacked),
    )
    return Node("chunks of time", "scan", reads, writes, attributes, body)
