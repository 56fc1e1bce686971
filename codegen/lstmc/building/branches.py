"""Reads a branch on live data, of any format: both sides are computed, and one result is taken."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.building.loops import Item, TensorList
from lstmc.graph import BOOL, Fault, ModelError, refusal


@contextmanager
def computing_both_branches(builder: GraphBuilder, condition: Value) -> Iterator[Value]:
    """For the block that lowers and merges the branches. It gets the condition as a scalar.

    A fault in the block may come from a branch that the user never takes, so it gains a remedy.
    """
    if condition.type.size != 1:
        raise refusal(f"expected one truth value as the condition, found {condition.type}")
    sources = builder.arguments_behind(condition)
    options = ""
    if all(kind.size == 1 for kind in sources.values()):
        options = " ".join(f"--const {shlex.quote(f'{name}=VALUE')}" for name in sources)
    try:
        yield builder.cast(builder.reshape(condition, ()), BOOL)
    except ModelError as error:
        names = " and ".join(map(repr, sources)) or "data"
        remedy = "Export the model with one branch only: --const freezes only scalar inputs."
        if options:
            remedy = f"Pass {options} with the value that you will use."
        cause = (
            f"its branch depends on {names}, which is only known at run time, and its two "
            "branches cannot both be computed"
        )
        raise ModelError([Fault(cause, remedy), *error.faults]) from None
    note = f"Each call computes both branches of {builder.label!r}, and takes the results of one."
    if options:
        note += f" If the choice never changes, {options} leaves the other out."
    builder.note(note)


def merged(builder: GraphBuilder, condition: Value, then: Item, otherwise: Item) -> Item:
    """One result of the branch that the condition chooses."""
    if isinstance(then, Value) and isinstance(otherwise, Value):
        return merged_tensor(builder, condition, then, otherwise)
    if not (isinstance(then, TensorList) and isinstance(otherwise, TensorList)):
        raise refusal("one branch gives a tensor where the other gives a list")
    if len(then.items) != len(otherwise.items):
        raise refusal(f"the branches give lists of {len(then.items)} and {len(otherwise.items)}")
    pairs = zip(then.items, otherwise.items, strict=True)
    return TensorList(tuple(merged_tensor(builder, condition, *pair) for pair in pairs))


def merged_tensor(builder: GraphBuilder, condition: Value, then: Value, otherwise: Value) -> Value:
    if then.type != otherwise.type:
        raise refusal(f"one branch gives {then.type} where the other gives {otherwise.type}")
    # A constant that both give stays one, as it may decide a shape.
    if then.array is not None and otherwise.array is not None:
        is_same = then.array.tobytes() == otherwise.array.tobytes()
    else:
        is_same = then.name == otherwise.name
    return then if is_same else builder.select(condition, then, otherwise)
