"""The one way to change a graph.

A pass that knows what to change calls `substitute` and then `finished`, and nothing else changes.
An optimisation gives `edit` its rules, which apply until none matches, in time linear in the
changes made.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Operand, Value, helpers_marked
from lstmc.graph import Graph, Node, State, TensorType, UniqueNames, tensor_names
from lstmc.ops import Layer, bind
from lstmc.validate import validate

# A rule returns the tensors that take the place of others, or None if it does not match.
Replacements: TypeAlias = Mapping[str, Value]
LocalRule: TypeAlias = Callable[[Layer[Any], "Editor"], Value | Replacements | None]
# A node's place in the running order, and what tells apart the nodes that replaced one.
_Place: TypeAlias = tuple[int, int]

# Rules look at all of a tensor's readers only up to this many, which keeps them linear.
FEW_READERS = 4


class Editor(GraphBuilder):
    """A graph under change. Rules build with the builder's methods, and what dies is dropped."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self._inputs |= graph.inputs
        self._state |= graph.state
        self._constants |= graph.constants
        self._types |= graph.types
        self._tensor_names = UniqueNames(graph.types)
        self._layers: dict[_Place, Layer[Any]] = {}
        self._writer: dict[str, _Place] = {}
        self._readers: dict[str, set[_Place]] = defaultdict(set)
        self._roots = Counter(graph.roots)
        self._successor: dict[str, str] = {}
        self._by_meaning: dict[object, _Place] = {}
        self._pending: list[_Place] = []
        self._queued: set[_Place] = set()
        self._serial = itertools.count()
        self._substituted = False
        for index, node in enumerate(graph.nodes):
            self._insert(index, [node])

    def layers(self, *ops: str) -> list[Layer[Any]]:
        """Those with one of these operations, or all if none is given."""
        ordered = [self._layers[place] for place in sorted(self._layers)]
        return [layer for layer in ordered if not ops or layer.node.op in ops]

    def tensor(self, name: str) -> str:
        """A name for a new tensor."""
        return self._tensor_names.claim(name)

    def operand(self, layer: Layer[Any], port: str = "input") -> Value:
        return self.value(layer.tensor(port))

    def writer(self, tensor: str, *ops: str) -> Layer[Any] | None:
        """The layer that writes a tensor, if its operation is one of `ops`, or none is given."""
        layer = self._layers[self._writer[tensor]] if tensor in self._writer else None
        return layer if layer and (not ops or layer.node.op in ops) else None

    def few_readers(self, tensor: str) -> list[Layer[Any]]:
        """All that need a tensor; nothing if they are many, or if it outlives the call."""
        places = self._readers[tensor]
        if self._roots[tensor] or len(places) > FEW_READERS:
            return []
        return [self._layers[place] for place in sorted(places)]

    def has_one_reader(self, tensor: str) -> bool:
        return len(self.few_readers(tensor)) == 1

    def redo(
        self,
        layer: Layer[Any],
        inputs: Mapping[str, Operand],
        outputs: Sequence[str] = ("output",),
        **attributes: Any,
    ) -> dict[str, Value]:
        """The layer again, under its name, but for these inputs and attributes."""
        node = layer.node
        kept: dict[str, Operand] = {
            port: self.value(names) if isinstance(names, str) else list(map(self.value, names))
            for port, names in node.inputs.items()
        }
        with self.labelled(node.name):
            return self.node(
                node.op, {**kept, **inputs}, outputs, **{**node.attributes, **attributes}
            )

    def substitute(self, node: Node, nodes: Sequence[Node]) -> None:
        """Put nodes in the place of one. They write those of its tensors that are still read."""
        place = self._writer[node.writes[0]]
        for name in node.writes:
            del self._writer[name]
        self._remove(place)
        self._insert(place[0], nodes)
        self._substituted = True

    def prepend(self, nodes: Sequence[Node]) -> None:
        self._insert(-1, nodes)

    def append(self, nodes: Sequence[Node]) -> None:
        self._insert(len(self.graph.nodes), nodes)

    def redefine_state(self, name: str, kind: TensorType, state: State) -> None:
        self._inputs[name], self._state[name] = kind, state

    def finished(self) -> Graph:
        """The graph after its substitutions, or the very same one if there were none."""
        if not self._substituted:
            return self.graph
        return validate(self._assembled().pruned().with_unique_node_names())

    def edit(self, rules: Mapping[str, Sequence[LocalRule]]) -> Graph:
        """Merge equal nodes and apply each operation's rules, from the inputs to the outputs."""
        waiting: list[_Place] = []
        while waiting or self._pending:
            place = waiting.pop() if waiting else heapq.heappop(self._pending)
            if place not in self._queued or place not in self._layers:
                continue
            # Rules look at what writes their operands, so that must have settled.
            node = self._layers[place].node
            writers = (self._writer[name] for name in node.reads if name in self._writer)
            if unsettled := [writer for writer in writers if writer in self._queued]:
                waiting += [place, *reversed(unsettled)]
            else:
                self._queued.remove(place)
                self._visit(place, rules.get(node.op, ()))
        # A node may now stand before the twin that it reads, so validation orders them first.
        return validate(self._with_output_names().with_unique_node_names()).pruned()

    def _visit(self, place: _Place, rules: Sequence[LocalRule]) -> None:
        layer = self._layers[place]
        found: Value | Replacements | None = self._twin_outputs(place)
        with self.labelled(layer.node.name):
            for rule in rules:
                found = found or rule(layer, self)
        built, self._nodes = self._nodes, []
        if not found:
            return
        self._insert(place[0], built)
        replacements = {layer.tensor("output"): found} if isinstance(found, Value) else found
        for old, new in replacements.items():
            self._redirect(old, new.name)
        self._release([*replacements, *(name for node in built for name in node.writes)])

    def _twin_outputs(self, place: _Place) -> Replacements | None:
        """The outputs of another node that computes the same."""
        layer = self._layers[place]
        if layer.node.body is not None:
            return None
        meaning = layer.node.op, frozenset(layer.node.inputs.items()), repr(layer.attributes)
        twin = self._layers.get(self._by_meaning.get(meaning, place), layer)
        if twin is layer or not layer.node.outputs.keys() <= twin.node.outputs.keys():
            self._by_meaning[meaning] = place
            return None
        return {layer.tensor(port): self.operand(twin, port) for port in layer.node.outputs}

    def _queue(self, places: Iterable[_Place]) -> None:
        for place in places:
            if place not in self._queued:
                self._queued.add(place)
                heapq.heappush(self._pending, place)

    def _insert(self, position: int, nodes: Sequence[Node]) -> None:
        for node in nodes:
            place = position, next(self._serial)
            self._layers[place] = bind(node, self._types, self._constants)
            self._writer |= dict.fromkeys(node.writes, place)
            for name in node.reads:
                self._readers[name].add(place)
            self._queue([place])

    def _remove(self, place: _Place) -> None:
        for name in self._layers.pop(place).node.reads:
            self._readers[name].discard(place)

    def _change(self, place: _Place, node: Node) -> None:
        self._layers[place] = replace(self._layers[place], node=node)
        self._queue([place])

    def _redirect(self, old: str, new: str) -> None:
        self._successor[old] = new
        self._roots[new] += self._roots.pop(old, 0)
        for place in self._readers.pop(old, ()):
            self._readers[new].add(place)
            self._change(place, self._layers[place].node.renaming({old: new}))

    def _is_needed(self, tensor: str) -> bool:
        return bool(self._readers[tensor] or self._roots[tensor])

    def _release(self, tensors: list[str]) -> None:
        """Drop those that nothing needs, and look again where a reader has gone."""
        while tensors:
            tensor = tensors.pop()
            if len(self._readers[tensor]) <= FEW_READERS:
                self._queue(self._readers[tensor])
            if self._is_needed(tensor) or tensor not in self._writer:
                continue
            place = self._writer[tensor]
            node = self._layers[place].node
            outputs = {
                port: names
                for port, names in node.outputs.items()
                if any(map(self._is_needed, tensor_names(names)))
            }
            self._change(place, replace(node, outputs=outputs))
            for name in set(node.writes) - set(self._layers[place].node.writes):
                del self._writer[name]
            tensors += filter(self._is_needed, node.writes)
            if not outputs:
                self._remove(place)
                tensors += node.reads

    def latest(self, tensor: str) -> str:
        """What has taken a tensor's place."""
        while tensor in self._successor:
            tensor = self._successor[tensor]
        return tensor

    def _assembled(self) -> Graph:
        nodes = tuple(layer.node for layer in self.layers())
        return replace(
            self.graph,
            inputs=self._inputs,
            constants=self._constants,
            nodes=nodes,
            state=self._state,
        )

    def _with_output_names(self) -> Graph:
        """What has taken an output's place takes its name too."""
        graph = self._assembled()
        nodes = list(graph.nodes)
        renamed = {name: name for name in graph.outputs if name not in self._successor}
        for name in graph.outputs:
            latest = self.latest(name)
            if latest == name:
                continue
            if latest in self._writer and latest not in renamed:
                renamed[latest] = name
            else:
                shape = {"shape": self._types[name].shape}
                nodes.append(Node(name, "reshape", {"input": latest}, {"output": name}, shape))
        state = {}
        for name, kept in graph.state.items():
            source = self.latest(kept.source)
            state[name] = replace(kept, source=renamed.get(source, source))
        renamed_nodes = tuple(node.renaming(renamed) for node in helpers_marked(nodes))
        return replace(graph, nodes=renamed_nodes, state=state)


def everywhere(step: Callable[[Graph], Graph], graph: Graph) -> Graph:
    """Apply a pass to the bodies of a graph's scans, innermost first, and then to the graph."""
    return step(in_bodies(step, graph))


def in_bodies(step: Callable[[Graph], Graph], graph: Graph) -> Graph:
    nodes = [node.with_bodies(partial(everywhere, step)) for node in graph.nodes]
    if nodes == list(graph.nodes):
        return graph
    return replace(graph, nodes=tuple(nodes))
