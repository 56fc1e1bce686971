"""Names that do not collide, and the part of layers' names that tells none apart."""

import math
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable

_SCOPE = re.compile(r"[\w/.:-]*[/._]")


class UniqueNames:
    """Hands out each name once, numbering the repeats."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._repeats: Counter[str] = Counter()

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted] + 1}"
        self._taken.add(name)
        return name


def shared_prefix(names: Collection[str]) -> str:
    """The longest start, up to a separator, without which the names still say as much.

    Converters add layers outside the model's scope, such as "StatefulPartitionedCall:0" beside
    "sequential/dense/MatMul". Those are left out, and the others then keep a scope of their own.
    """
    scoped = [name for name in names if "/" in name]
    if len(scoped) < 2:
        scoped = list(names)
    if len(scoped) < 2:
        return ""
    common = os.path.commonprefix(scoped)  # noqa: RUF071, as these are no paths
    for length in range(len(common), 0, -1):
        rests = [name[length:] for name in scoped]
        if not _SCOPE.fullmatch(common[:length]) or not all(rest[:1].isalpha() for rest in rests):
            continue
        if len(scoped) < len(names) and not any("/" in rest for rest in rests):
            continue
        if set(rests).isdisjoint(names):
            return common[:length]
    return ""


def full_name(name: str, prefix: str, layers: Collection[str]) -> str:
    """What a user means who may have left out the shared prefix. Passes add to layers' names."""

    def unexplained(candidate: str) -> float:
        if any(layer.startswith(f"{candidate}.") for layer in layers):
            return 0
        starts = [layer for layer in layers if candidate.startswith(layer)]
        return min((len(candidate) - len(start) for start in starts), default=math.inf)

    return min(name, prefix + name, key=unexplained)
