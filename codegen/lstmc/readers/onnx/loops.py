"""ONNX's Loop and Scan."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx

from lstmc.building.draft import Value
from lstmc.building.loops import Item, TensorList, loop
from lstmc.building.views import Views
from lstmc.graph import INT64, format_shape, refusal
from lstmc.limits import MOST_PASSES
from lstmc.readers.onnx.walk import Lowering, OnnxNode


def _tensor(item: Item) -> Value:
    if not isinstance(item, Value):
        raise refusal("expected a tensor from the body, found a sequence")
    return item


def _count(counter: Item) -> int:
    return int(_tensor(counter).known("iteration_num"))


def _body(node: OnnxNode, inputs: int, outputs: int) -> onnx.GraphProto:
    body: onnx.GraphProto = node.attribute("body")
    if len(body.input) != inputs or len(body.output) < outputs:
        raise refusal(
            f"expected a body of {inputs} inputs and at least {outputs} outputs, "
            f"found {len(body.input)} and {len(body.output)}"
        )
    return body


def _appended(lists: Sequence[Item], steps: Sequence[Item]) -> list[Item]:
    return [
        TensorList((*old.items, _tensor(step)))
        for old, step in zip(lists, steps, strict=True)
        if isinstance(old, TensorList)
    ]


def _stacked(node: OnnxNode, steps: Item, axis: int = 0, *, backward: bool = False) -> Value:
    if not (isinstance(steps, TensorList) and steps.items):
        raise refusal("the loop makes no pass, which leaves its scan outputs empty")
    items = list(reversed(steps.items)) if backward else steps.items
    return Views(node.builder).join(items, axis, new_axis=True)


def _repeat(
    node: OnnxNode,
    body: onnx.GraphProto,
    carried: Sequence[Item],
    goes_on: Callable[[int, Sequence[Item]], Value],
    arguments: Callable[[Value, Sequence[Item]], Sequence[Item]],
) -> tuple[list[Item], list[Item]]:
    """The last values of what a body carries, and a list for each of its other outputs."""
    builder, count = node.builder, len(carried)

    def condition(variables: Sequence[Item]) -> Value:
        return goes_on(_count(variables[0]), variables[1:])

    def one_pass(variables: Sequence[Item]) -> list[Item]:
        counter, *rest = variables
        given = zip(body.input, arguments(_tensor(counter), rest[:count]), strict=True)
        scope = node.scope.new_child({declared.name: item for declared, item in given})
        results = node.walker.run_items(body, scope)
        following = builder.constant(INT64.type(_count(counter) + 1))
        return [following, *results[:count], *_appended(rest[count:], results[count:])]

    lists = [TensorList(())] * (len(body.output) - count)
    zero = builder.constant(INT64.type(0))
    _, *final = loop(builder, [zero, *carried, *lists], condition, one_pass)
    return final[:count], final[count:]


def _never_stops(body: onnx.GraphProto) -> bool:
    """Whether the body hands its condition on as it came."""
    copies = {node.output[0]: node.input[0] for node in body.node if node.op_type == "Identity"}
    return copies.get(body.output[0].name, body.output[0].name) == body.input[1].name


def _loop(node: OnnxNode) -> list[Item]:
    builder, carried = node.builder, [node.item(i) for i in range(2, len(node.proto.input))]
    body = _body(node, 2 + len(carried), 1 + len(carried))
    limit = None if node.optional(0) is None else node.scalar(0, "M")
    keep_going = node.optional(1)
    if limit is None and keep_going is None:
        raise refusal("the loop has neither a count nor a condition, so it never ends")
    if limit is not None and limit > MOST_PASSES and (keep_going is None or _never_stops(body)):
        raise refusal(f"the loop makes {limit:,} passes, and the limit is {MOST_PASSES:,}")
    true, false = builder.constant(np.True_), builder.constant(np.False_)

    def goes_on(done: int, variables: Sequence[Item]) -> Value:
        if limit is not None and done >= limit:
            return false
        return true if keep_going is None else _tensor(variables[0])

    def arguments(counter: Value, variables: Sequence[Item]) -> list[Item]:
        return [counter, *variables]

    final, lists = _repeat(node, body, [keep_going or true, *carried], goes_on, arguments)
    return [*final[1:], *(_stacked(node, steps) for steps in lists)]


def _for_each(node: OnnxNode, name: str, count: int, *, flags: bool = False) -> list[int]:
    values: list[int] = node.attribute(name, [0] * count)
    if len(values) != count or (flags and not {0, 1}.issuperset(values)):
        expected = f"{count} values of 0 or 1" if flags else f"{count} values"
        raise refusal(f"expected {expected} in {name!r}, found {format_shape(values)}")
    return values


def _scan(node: OnnxNode) -> list[Item]:
    if node.opset < 9:
        raise refusal("Scan had another meaning before opset 9", "Export with a later opset.")
    builder, inputs, count = node.builder, node.inputs, node.attribute("num_scan_inputs")
    if not 0 < count <= len(inputs):
        raise refusal(f"expected 'num_scan_inputs' from 1 to {len(inputs)}, found {count}")
    states, body = inputs[:-count], _body(node, len(inputs), len(inputs) - count)
    axes = _for_each(node, "scan_input_axes", count)
    directions = _for_each(node, "scan_input_directions", count, flags=True)
    sequences = []
    for value, axis, backward in zip(inputs[-count:], axes, directions, strict=True):
        steps = builder.move_axis(value, axis, 0)
        sequences.append(builder.slice(steps, {0: slice(None, None, -1)}) if backward else steps)
    if len(lengths := {sequence.shape[0] for sequence in sequences}) > 1:
        raise refusal(f"expected scan inputs of one length, found {format_shape(sorted(lengths))}")

    def goes_on(done: int, _: Sequence[Item]) -> Value:
        return builder.constant(np.bool_(done not in lengths))

    def arguments(counter: Value, variables: Sequence[Item]) -> list[Item]:
        return [*variables, *(builder.index(value, 0, _count(counter)) for value in sequences)]

    final, lists = _repeat(node, body, states, goes_on, arguments)
    axes = _for_each(node, "scan_output_axes", len(lists))
    directions = _for_each(node, "scan_output_directions", len(lists), flags=True)
    outputs = zip(lists, axes, directions, strict=True)
    return [*final, *(_stacked(node, steps, axis, backward=bool(b)) for steps, axis, b in outputs)]


LOWERINGS: dict[str, Lowering] = {"Loop": _loop, "Scan": _scan}
