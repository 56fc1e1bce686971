"""A file's signature may give an input or an output a second name, which users may use instead."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from lstmc.graph.diagnostics import refusal

T = TypeVar("T")


def accepted_names(tensors: Collection[str], signature_names: Mapping[str, str]) -> dict[str, str]:
    """The tensor that each name stands for. Inputs and outputs are apart, and may share names."""
    second = {signature_names[tensor]: tensor for tensor in tensors if tensor in signature_names}
    return second | {tensor: tensor for tensor in tensors}


def by_tensor(given: Mapping[str, T], accepted: Mapping[str, str]) -> dict[str, T]:
    """What a user gives, under the tensors' own names. Unknown names stay, to be reported."""
    names: dict[str, str] = {}
    for name in given:
        earlier = names.setdefault(accepted.get(name, name), name)
        if earlier != name:
            raise refusal(
                f"{earlier!r} and {name!r} name the same tensor", "Give only one of them."
            )
    return {tensor: given[name] for tensor, name in names.items()}
