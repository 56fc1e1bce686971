"""What NAME_self_test holds: a few calls with their right outputs, and a sum of the weights."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from lstmc.graph import Array

# As in lstmc_self_test.h.
_CHECKSUM_FACTOR = 0x9E3779B1


@dataclass(frozen=True)
class SelfTest:
    """Consecutive calls from a reset: every array has a leading axis of `calls`."""

    calls: int
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    # What each output is allowed; a float is allowed `rtol` of its size as well.
    atol: Mapping[str, float]
    rtol: float


def checksum(arrays: Iterable[Array]) -> int:
    """The arrays' bytes as the digits of a number in an odd base, modulo 2^32."""
    digits = np.frombuffer(b"".join(array.tobytes() for array in arrays), np.uint8)
    powers = np.cumprod(np.full(len(digits), _CHECKSUM_FACTOR, np.uint32), dtype=np.uint32)
    return int(np.sum(powers * digits[::-1], dtype=np.uint32))
