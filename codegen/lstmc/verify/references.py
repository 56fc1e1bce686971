"""The graphs that code is compared with, from the model as read to the one that was emitted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from lstmc.emit import Settings
from lstmc.golden import Calls, golden_calls
from lstmc.graph import Graph
from lstmc.passes.constants import fold_constants
from lstmc.verify.compare import Trial
from lstmc.verify.fast_activations import activations_of
from lstmc.verify.trials import seeded_trials


@dataclass(frozen=True)
class References:
    """`exact` is the model as read. It was optimised into `simple`, and that into `reduced`.

    `reduced` is `simple` itself where every layer is in float32.
    """

    exact: Graph
    simple: Graph
    reduced: Graph
    # The window that a stream was made from.
    window: Graph | None = None
    # Where the user chose the precision: the model with each layer alone reduced, by its name.
    reduced_alone: Callable[[], Iterable[tuple[str, Graph]]] | None = None
    # The data that it was calibrated on.
    typical: Calls | None = None

    @property
    def golden(self) -> Graph:
        """What the code must compute."""
        return self.exact if self.reduced is self.simple else self.reduced

    def golden_under(self, settings: Settings) -> Graph:
        """What the compiler evaluates, it evaluates exactly, even with fast activations."""
        if settings.activations == "fast" and settings.optimize:
            return fold_constants(self.golden)
        return self.golden

    def seeded(self, settings: Settings) -> list[Trial]:
        """With the exact model's outputs."""
        return seeded_trials(self.exact, settings.scales)

    def with_golden_outputs(self, trials: list[Trial], settings: Settings) -> list[Trial]:
        """The exact model's trials, with the outputs that right code gives."""
        if self.golden is self.exact and settings.activations != "fast":
            return trials
        golden = self.golden_under(settings)
        with activations_of(settings):
            return [replace(t, expected=golden_calls(golden, t.inputs)) for t in trials]
