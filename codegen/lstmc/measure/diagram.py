"""A graph as boxes and edges."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from lstmc.graph import Graph, format_shape
from lstmc.ops import layers, recurrence_of

_BOX_WIDTH, _BOX_HEIGHT = 190, 40
_GAP, _ROW = 16, 66


@dataclass(frozen=True)
class Box:
    """`kind` is its class in the page's style."""

    name: str
    detail: str
    kind: str
    reads: Sequence[str]
    writes: Sequence[str]


@dataclass(frozen=True)
class Diagram:
    """Each box has the x and y of its corner, and each edge is an SVG path."""

    boxes: list[tuple[Box, float, float]]
    edges: list[str]
    width: float
    height: float
    box_width: int = _BOX_WIDTH
    box_height: int = _BOX_HEIGHT


def diagram(graph: Graph, short_name: Callable[[str], str]) -> Diagram:
    """Each box lies one row below the lowest that it reads, and an input just above its reader."""
    boxes = list(_boxes(graph, short_name))
    links = _links(graph, boxes)
    rows = [0] * len(boxes)
    for source, reader in links:
        rows[reader] = max(rows[reader], rows[source] + 1)
    for index in range(len(graph.inputs)):
        below = [rows[reader] for source, reader in links if source == index]
        rows[index] = min(below, default=1) - 1
    counts, placed = Counter(rows), Counter[int]()
    pitch = _BOX_WIDTH + _GAP
    width = max(counts.values()) * pitch
    corners = []
    for row in rows:
        left = (width - counts[row] * pitch + _GAP) / 2
        corners.append((left + placed[row] * pitch, row * _ROW + 1))
        placed[row] += 1
    return Diagram(
        [(box, x, y) for box, (x, y) in zip(boxes, corners, strict=True)],
        [_edge(corners[source], corners[reader]) for source, reader in links],
        width,
        max(rows) * _ROW + _BOX_HEIGHT + 2,
    )


def _boxes(graph: Graph, short_name: Callable[[str], str]) -> Iterator[Box]:
    """A reshape costs nothing, and has none."""
    for name, kind in graph.inputs.items():
        yield Box(name, str(kind), "state" if name in graph.state else "tensor", [], [name])
    for layer in layers(graph):
        node = layer.node
        if node.op == "reshape":
            continue
        inner = "" if node.body is None else f" of {len(node.body.nodes)} layers"
        detail = f"{node.op}{inner} {format_shape(graph.types[node.writes[0]].shape)}"
        style = "recurrent" if recurrence_of(layer) else "layer"
        yield Box(short_name(node.name), detail, style, node.reads, node.writes)
    for name, kind in graph.results.items():
        yield Box(name, str(kind), "tensor", [name], [])


def _links(graph: Graph, boxes: list[Box]) -> list[tuple[int, int]]:
    """The index of each box that is read, with that of its reader, in the readers' order."""
    writers = {name: index for index, box in enumerate(boxes) for name in box.writes}
    for node in graph.nodes:
        if node.op == "reshape" and node.reads[0] in writers:
            writers[node.writes[0]] = writers[node.reads[0]]
    links = []
    for reader, box in enumerate(boxes):
        sources = {writers[name] for name in box.reads if name in writers}
        links += [(source, reader) for source in sorted(sources)]
    return links


def _edge(upper: tuple[float, float], lower: tuple[float, float]) -> str:
    """From the foot of one box to the head of another. It bows out around the rows between."""
    x0, y0 = upper[0] + _BOX_WIDTH / 2, upper[1] + _BOX_HEIGHT
    x1, y1 = lower[0] + _BOX_WIDTH / 2, lower[1]
    bow = _BOX_WIDTH * 0.72 if y1 - y0 > _BOX_HEIGHT else 0
    return f"M{x0} {y0} C{x0 + bow} {y0 + _GAP} {x1 + bow} {y1 - _GAP} {x1} {y1}"
