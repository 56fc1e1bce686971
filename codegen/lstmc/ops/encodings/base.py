"""What every encoding defines. The first axis of a product's weights counts its outputs."""

from abc import ABC, abstractmethod

import numpy as np

from lstmc.graph import Array

# What is rounded by its own range is taken to have at least this one.
LEAST_RANGE = 2.0**-80


class Encoding(ABC):
    # Whether a product rounds each row of its operands too.
    rounds_operands = False

    @abstractmethod
    def rounded(self, weights: Array) -> Array:
        """The nearest weights that this encoding holds, as float32."""

    @abstractmethod
    def objection(self, weights: Array) -> str | None:
        """Why these weights cannot be multiplied in this encoding as they are; None if they can."""

    def holds(self, *matrices: Array) -> bool:
        return not any(map(self.objection, matrices))

    def multiply(self, rows: Array, weights: Array, *, centred: bool = True) -> Array:
        """rows x weights^T. Integers span a row's range or, unless `centred`, its mirror too."""
        return np.asarray(rows @ weights.T)
