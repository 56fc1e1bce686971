"""Reads a loop of any format: as one scan where its passes are alike, and unrolled otherwise."""

import itertools
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value, helpers_marked
from lstmc.building.views import Views
from lstmc.graph import Graph, ModelError, Node, State, UniqueNames, refusal, tensor_names
from lstmc.limits import MOST_PASSES
from lstmc.ops import OPERATIONS, Layer
from lstmc.ops.layout import Movement
from lstmc.validate import validate


@dataclass(frozen=True)
class TensorList:
    """A list that exists only while reading. `Views.join` stacks its items.

    A reader may reserve a place with an empty constant, until a pass writes the item.
    """

    items: tuple[Value, ...]

    def with_item(self, position: int, item: Value) -> "TensorList":
        """With one item replaced or, just past the end, added."""
        return TensorList((*self.items[:position], item, *self.items[position + 1 :]))


Item: TypeAlias = Value | TensorList
Condition: TypeAlias = Callable[[Sequence[Item]], Value]
Body: TypeAlias = Callable[[Sequence[Item]], Sequence[Item]]


def loop(
    builder: GraphBuilder, variables: Sequence[Item], condition: Condition, body: Body
) -> list[Item]:
    """The variables after `while condition(variables): variables = body(variables)`.

    The callbacks lower the format's subgraphs with this same builder, and may use any value from
    outside the loop. They are called for every pass, with the counters as constants, so they need
    no special cases: read at a counter with `gather`, `index` or `slice`, or take a list's item;
    write with `TensorList.with_item`, or as a concat of the slice before the counter, the new
    step and the slice after it. They are also called on trial, so they must change nothing but
    the builder: a resource variable that the body assigns has to be one of `variables`.

    The condition has to come out constant. Passes that differ only in what they read and write
    become one scan, named by the builder's label.
    """
    try:
        return _Roller(builder, variables, body).rolled(condition)
    except _UnlikePassesError:
        current, passes = list(variables), 0
        while _goes_on(condition(current), passes):
            current, passes = list(body(current)), passes + 1
        return current


def _goes_on(condition: Value, passes: int) -> bool:
    remedy = "Export the model with a fixed number of steps, or freeze the count with --const."
    if condition.array is None:
        raise refusal("the number of passes depends on data, and C needs a fixed one", remedy)
    if condition.array.size != 1:
        raise refusal(f"expected one truth value as the condition, found {condition.type}")
    if passes == MOST_PASSES and condition.array.item():
        raise refusal(f"the loop has not ended at the limit of {MOST_PASSES:,} passes", remedy)
    return bool(condition.array.item())


def add_scan(
    builder: GraphBuilder,
    body: Graph,
    passes: int,
    operands: Mapping[str, Value],
    sequences: Collection[str],
) -> tuple[dict[str, Value], dict[str, Value]]:
    """Add a scan along axis 0. Returns the final state and the stacked outputs, by their names.

    `operands` has a value for each input of the body: where a state starts, all the steps of one
    of `sequences`, or else the input itself. Those that the body does not need are left out.
    """
    body = replace(body, outputs=tuple(dict.fromkeys(body.outputs))).pruned()
    used = body.roots.union(*(node.reads for node in body.nodes))
    arguments = [name for name in body.arguments if name in used]
    ports = {
        "initial": list(body.state),
        "sequences": [name for name in arguments if name in sequences],
        "captured": [name for name in arguments if name not in sequences],
    }
    inputs = {name: body.inputs[name] for names in ports.values() for name in names}
    results = {"final": list(body.state), "stacked": list(body.outputs)}
    reads = {port: tuple(operands[n].name for n in names) for port, names in ports.items() if names}
    writes = {p: tuple(builder.fresh(p) for _ in names) for p, names in results.items() if names}
    attributes = {
        "passes": passes,
        "input_axes": (0,) * len(ports["sequences"]),
        "output_axes": (0,) * len(body.outputs),
    }
    valid = validate(replace(body, inputs=inputs).with_unique_node_names())
    node = Node(builder.label, "scan", reads, writes, attributes, valid)
    values = iter(builder.add(node))
    return {name: next(values) for name in body.state}, {n: next(values) for n in body.outputs}


class _UnlikePassesError(Exception):
    """No one body stands for all the passes."""


@dataclass
class _Pass:
    """What one pass computes. `roots` are the next values of `carried`, then what it writes."""

    nodes: Sequence[Node] = ()
    # The stand-ins of the variables that it carries, by their numbers.
    carried: dict[int, str] = field(default_factory=dict)
    roots: list[str] = field(default_factory=list)
    # For each root that is written: the variable, the axis if that is a tensor, and the position.
    writes: list[tuple[int, int | None, int]] = field(default_factory=list)

    @property
    def uses(self) -> list[str]:
        return [*(name for node in self.nodes for name in node.reads), *self.roots]


class _Roller:
    """Builds each pass on stand-ins for the tensors that change, and compares it with the first."""

    def __init__(self, builder: GraphBuilder, variables: Sequence[Item], body: Body) -> None:
        self._builder, self._initial, self._body = builder, list(variables), body
        self._views = Views(builder)
        self._changing: set[int] = set()
        # The tensors that exist only within a pass.
        self._inner: set[str] = set()

    def rolled(self, condition: Condition) -> list[Item]:
        if not _goes_on(condition(self._initial), 0):
            return self._initial
        variables = self._with_stand_ins()
        first, variables = self._pass(variables)
        form, outer = self._form(first)
        operands, writes = [outer], [first.writes]
        while _goes_on(condition(variables), len(writes)):
            latest, variables = self._pass(variables)
            latest_form, outer = self._form(latest)
            if latest_form != form:
                raise _UnlikePassesError
            operands.append(outer)
            writes.append(latest.writes)
        if not first.roots:
            return variables
        final, stacked = self._scan(first, operands)
        for index, value in zip(first.carried, final, strict=True):
            variables[index] = value
        return self._with_writes(variables, writes, stacked)

    def _call(self, variables: list[Item]) -> tuple[list[Node], Sequence[Item]]:
        """What only moves outer elements is no part of a pass: it leads to the scan's inputs."""
        try:
            with self._builder.recording() as recorded:
                results = self._body(variables)
        except ModelError:
            # It may need a constant that a stand-in hides. If not, unrolling meets the same fault.
            raise _UnlikePassesError from None
        nodes = []
        for node in recorded:
            if isinstance(OPERATIONS[node.op], Movement) and self._inner.isdisjoint(node.reads):
                self._builder.add(node)
            else:
                self._inner.update(node.writes)
                nodes.append(node)
        return nodes, results

    def _with_stand_ins(self) -> list[Item]:
        """A state of zeros looks like a counter until a pass has been tried."""
        variables = list(self._initial)
        while True:
            _, results = self._call(variables)
            known = len(self._changing)
            for index, (old, new) in enumerate(zip(variables, results, strict=True)):
                if isinstance(old, Value) and not _is_known(old, new):
                    self._changing.add(index)
            if len(self._changing) == known:
                return variables
            variables = self._hidden(variables)

    def _hidden(self, variables: Sequence[Item]) -> list[Item]:
        """Each pass has stand-ins of its own, or a list could pass one off as a later one."""
        hidden = list(variables)
        for index, variable in enumerate(variables):
            if index in self._changing and isinstance(variable, Value):
                stand_in = hidden[index] = self._builder.stand_in("state", variable.type)
                self._inner.add(stand_in.name)
        return hidden

    def _pass(self, variables: list[Item]) -> tuple[_Pass, list[Item]]:
        nodes, results = self._call(variables)
        done, written = _Pass(), []
        for index, (old, new) in enumerate(zip(variables, results, strict=True)):
            if isinstance(old, TensorList) and isinstance(new, TensorList):
                for position, item in self._new_items(old, new):
                    done.writes.append((index, None, position))
                    written.append(item.name)
            elif index not in self._changing:
                if not _is_known(old, new):
                    raise _UnlikePassesError
            elif not (isinstance(old, Value) and isinstance(new, Value) and old.type == new.type):
                raise _UnlikePassesError
            elif update := _update(self._builder, old, new):
                done.writes.append((index, *update[1:]))
                written.append(update[0])
            else:
                done.carried[index] = old.name
                done.roots.append(new.name)
        done.roots += written
        done.nodes = Graph({}, {}, tuple(nodes), tuple(done.roots)).pruned().nodes
        return done, self._hidden(results)

    def _new_items(self, old: TensorList, new: TensorList) -> Iterator[tuple[int, Value]]:
        for position, (before, item) in enumerate(itertools.zip_longest(old.items, new.items)):
            if item is before:
                continue
            if item is None:
                raise _UnlikePassesError
            if item.name in self._inner:
                yield position, item
            elif before and before.name in self._inner:
                raise _UnlikePassesError

    def _form(self, done: _Pass) -> tuple[object, list[Value]]:
        """What passes must have in common, and the outer value at each place that uses one."""
        own = [*done.carried.values(), *(name for node in done.nodes for name in node.writes)]
        numbers, uses = {name: number for number, name in enumerate(own)}, done.uses
        outer = [self._builder.value(name) for name in uses if name not in numbers]
        if any(value.name in self._inner for value in outer):
            raise _UnlikePassesError
        nodes = [
            (node.op, node.attributes, node.body, [*node.outputs], _port_sizes(node))
            for node in done.nodes
        ]
        links, targets = [numbers.get(name) for name in uses], [w[:2] for w in done.writes]
        return (nodes, links, [value.type for value in outer], [*done.carried], targets), outer

    def _identity(self, value: Value) -> Hashable:
        """The builder stores equal constants once."""
        if value.array is not None:
            return id(value.array)
        moved = self._builder.writer(value.name, "reshape", "transpose", "slice", "broadcast")
        if moved is None:
            return value.name
        source = self._builder.value(moved.tensor("input"))
        return moved.node.op, moved.attributes, self._identity(source)

    def _scan(self, first: _Pass, operands: list[list[Value]]) -> tuple[list[Value], list[Value]]:
        """The final value of what is carried, and every pass's value of what is written."""
        states = list(first.carried.values())
        starts = (self._initial[index] for index in first.carried)
        given = {n: v for n, v in zip(states, starts, strict=True) if isinstance(v, Value)}
        inputs, constants, sequences = {name: v.type for name, v in given.items()}, {}, set()
        names, known, outer = UniqueNames(self._inner), dict[Hashable, str](), []
        for values in zip(*operands, strict=True):
            identities = tuple(map(self._identity, values))
            if identities not in known:
                name = known[identities] = names.claim(values[0].name)
                if len(set(identities)) > 1:
                    given[name] = self._views.join(values, 0, new_axis=True)
                    inputs[name] = values[0].type
                    sequences.add(name)
                elif values[0].array is None:
                    given[name], inputs[name] = values[0], values[0].type
                else:
                    constants[name] = values[0].array
            outer.append(known[identities])
        replacements = iter(outer)

        def within(name: str) -> str:
            return name if name in self._inner else next(replacements)

        nodes = [_reading(node, within) for node in first.nodes]
        roots = list(map(within, first.roots))
        state = {name: State(source) for name, source in zip(states, roots, strict=False)}
        outputs = tuple(roots[len(states) :])
        body = Graph(inputs, constants, tuple(helpers_marked(nodes)), outputs, state)
        try:
            final, stacked = add_scan(self._builder, body, len(operands), given, sequences)
        except ModelError:
            # Such as weights that change from pass to pass.
            raise _UnlikePassesError from None
        return list(final.values()), [stacked[name] for name in outputs]

    def _with_writes(
        self,
        variables: list[Item],
        writes: list[list[tuple[int, int | None, int]]],
        stacked: list[Value],
    ) -> list[Item]:
        builder = self._builder
        steps: dict[tuple[int, int | None], dict[int, Value]] = {}
        for number, places in enumerate(writes):
            for (index, axis, position), whole in zip(places, stacked, strict=True):
                steps.setdefault((index, axis), {})[position] = builder.index(whole, 0, number)
        for (index, axis), new in steps.items():
            old = variables[index] if axis is None else self._initial[index]
            if isinstance(old, TensorList):
                items = [new.get(position, item) for position, item in enumerate(old.items)]
                variables[index] = TensorList(tuple(items))
            elif axis is not None:
                parts = [
                    new.get(position) or builder.slice(old, {axis: slice(position, position + 1)})
                    for position in range(old.shape[axis])
                ]
                variables[index] = self._views.join(parts, axis, new_axis=False)
        return variables


def _is_known(old: Item, new: Item) -> bool:
    """Whether a variable is a counter, or does not change."""
    if not (isinstance(old, Value) and isinstance(new, Value)):
        return False
    return old.name == new.name or (old.array is not None and new.array is not None)


def _port_sizes(node: Node) -> list[tuple[str, int]]:
    return [(port, len(tensor_names(names))) for port, names in node.inputs.items()]


def _reading(node: Node, renamed: Callable[[str], str]) -> Node:
    inputs = {
        port: renamed(names) if isinstance(names, str) else tuple(map(renamed, names))
        for port, names in node.inputs.items()
    }
    return replace(node, inputs=inputs)


def _update(builder: GraphBuilder, old: Value, new: Value) -> tuple[str, int, int] | None:
    """The step, its axis and its position, if `new` is `old` with one step replaced."""
    if (concat := builder.writer(new.name, "concat")) is None:
        return None
    axis, position, steps = new.axis(concat.attributes.axis), 0, []
    for name, part in zip(concat.tensors("inputs"), concat.all_types("inputs"), strict=True):
        kept = [range(size) for size in old.shape]
        kept[axis] = range(position, position + part.shape[axis])
        if not _takes(builder.writer(name, "slice"), old, kept):
            steps += [(name, axis, position)] * part.shape[axis]
        position += part.shape[axis]
    return steps[0] if len(steps) == 1 else None


def _takes(cut: Layer[Any] | None, source: Value, ranges: list[range]) -> bool:
    return cut is not None and (cut.tensor("input"), cut.attributes.ranges) == (source.name, ranges)
