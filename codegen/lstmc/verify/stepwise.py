"""Compares the code with the golden model one layer at a time, and a recurrence one step at a time.

The golden model starts each from the code's own operands and state. So no rounding builds up, and
the comparison is as tight for a lossy or chaotic model as for any other.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lstmc.emit import Program
from lstmc.golden import GoldenModel, evaluate_layer, widened
from lstmc.graph import Array, Node
from lstmc.host.executable import Answer
from lstmc.ops import OPERATIONS, Layer, recurrence_of
from lstmc.ops.real_meaning import evaluate_in_reals, port_scales, zero_point
from lstmc.ops.recurrence import OUTPUT_STATE
from lstmc.ops.single_steps import SingleSteps
from lstmc.verify.compare import (
    Comparison,
    Tolerance,
    Trial,
    absolute_error,
    peak,
    tensor_scale,
    worst_element,
)
from lstmc.verify.jitter import Jitter, Tensors, layer_slack

# An integer layer rounds its bias, its product and its result, each by up to half a step.
_STEPS_FROM_REAL = 2.0
# Weights count as tried once their share of a result is this many times its tolerance.
_CLEAR_EFFECT = 10
# Of the thousands of borders in a long stream, one measurement of the slack may miss one.
_SLACK_ATTEMPTS = 2


@dataclass(frozen=True)
class Departure:
    """`layer` is None where no layer of the optimised graph is at fault."""

    layer: str | None
    explanation: str


@dataclass(frozen=True)
class Findings:
    """`layers` has the worst element of each layer, under the layer's name."""

    layers: list[Comparison]
    departure: Departure | None
    # The layers whose weights these inputs could not tell from wrong ones.
    untried: list[str]
    # The trials, with the outputs that follow from the layers' own results.
    followed: list[Trial]


def follow(program: Program, trials: Sequence[Trial], trace: Answer) -> Findings:
    """`trace` is the probe's, over these trials. It stops at a call in which a layer departs."""
    follower = _Follower(program, trace)
    model = GoldenModel(program.graph, follower.evaluate)
    followed = []
    for trial in trials:
        model.reset()
        expected = []
        for number, call in enumerate(trial.inputs):
            follower.trial, follower.call = trial.label, number
            expected.append(model.run(call))
            # The library's outputs are the ones to compare, and not the probe's.
            trace.tensors(program.graph.results)
            if follower.departure:
                return Findings(list(follower.worst.values()), follower.departure, [], [])
        followed.append(replace(trial, expected=expected))
    return Findings(list(follower.worst.values()), None, follower.untried(), followed)


def _widened(tensors: Tensors) -> dict[str, Array]:
    return {name: widened(values) for name, values in tensors.items()}


class _Follower:
    """Evaluates a layer for the golden model: it compares, and then gives the code's results.

    Nodes are known by their identity, since the bodies of two loops may use one name.
    """

    def __init__(self, program: Program, trace: Answer) -> None:
        self.trial, self.call = "", 0
        self.worst: dict[tuple[int, str], Comparison] = {}
        self.departure: Departure | None = None
        self._trace, self._jitter = trace, Jitter()
        self._kernels = {id(f.step.node): f.step.kernel for f in program.functions}
        self._peaks: dict[tuple[int, str], float] = {}
        # For each port that meets weights: its layer's name, and whether it has shown in a result.
        self._tried: dict[tuple[int, str], tuple[str, bool]] = {}

    def untried(self) -> list[str]:
        return list(dict.fromkeys(name for name, tried in self._tried.values() if not tried))

    def evaluate(self, layer: Layer[Any], tensors: Tensors) -> dict[str, Array]:
        if (kernel := self._kernels.get(id(layer.node))) is None:
            # Only another name for memory. A fault in that shows in the layer that reads it.
            return evaluate_layer(layer, tensors)
        written = {name: layer.types[name] for name in kernel.writes.values()}
        if layer.node.body is not None:
            want = evaluate_layer(layer, tensors, self.evaluate)
            got = _widened(self._trace.tensors(written))
            self._expect_copies(layer.node, got, want)
        elif recurrence_of(layer):
            steps = layer.derived(SingleSteps)
            history = _widened(self._trace.series(steps.states, steps.steps))
            got = _widened(self._trace.tensors(written))
            self._check_recurrence(steps, {**tensors, **got}, history)
        else:
            got = _widened(self._trace.tensors(written))
            self._check(layer.node, layer, tensors, got)
            if OPERATIONS[layer.node.op].input_weights(layer) is not None:
                self._try_weights(layer.node, layer, tensors, "input")
        return got

    def _check_recurrence(self, steps: SingleSteps, tensors: Tensors, history: Tensors) -> None:
        whole, batch = steps.whole, steps.batch
        operands = steps.operands(tensors, history)
        self._check(whole.node, batch, operands, steps.results(tensors, history))
        last = {whole.tensor(port): history[port][-1] for port in history if whole.has(port)}
        self._expect_copies(whole.node, {name: tensors[name] for name in last}, last)
        self._try_weights(whole.node, batch, operands, "input")
        # A single step from a state of zeros has no use for its recurrent weights.
        if (operands[OUTPUT_STATE.initial] != zero_point(batch, OUTPUT_STATE.initial)).any():
            self._try_weights(whole.node, batch, operands, OUTPUT_STATE.initial)

    def _expect_copies(self, node: Node, got: Tensors, want: Tensors) -> None:
        for name, values in got.items():
            allowed = Tolerance().allowed(want[name], peak(want[name]))
            self._record(node, "golden", values, want[name], allowed)

    def _check(self, node: Node, layer: Layer[Any], operands: Tensors, got: Tensors) -> None:
        want = evaluate_layer(layer, operands)
        allowed = {}
        for name, values in want.items():
            allowed[name] = Tolerance().allowed(values, self._scale(node, name, values))
        disturbed = partial(self._jitter.in_floats, layer, operands)
        self._hold(node, "golden", got, want, allowed, disturbed)
        if port_scales(layer):
            real = evaluate_in_reals(layer, operands)
            allowed = {name: np.full(x.shape, _STEPS_FROM_REAL) for name, x in real.items()}
            disturbed = partial(self._jitter.in_reals, layer, operands)
            self._hold(node, "real arithmetic", got, real, allowed, disturbed)

    def _hold(
        self,
        node: Node,
        against: str,
        got: Tensors,
        want: Tensors,
        allowed: Mapping[str, Array],
        disturbed: Callable[[], Tensors],
    ) -> None:
        """The slack takes many evaluations to measure, and is seldom needed."""
        errors, plain = {name: absolute_error(got[name], want[name]) for name in got}, allowed
        for _ in range(_SLACK_ATTEMPTS):
            if all((errors[name] <= allowed[name]).all() for name in got):
                break
            slack = layer_slack(disturbed, want)
            allowed = {name: np.maximum(allowed[name], plain[name] + slack[name]) for name in got}
        for name, values in got.items():
            self._record(node, against, values, want[name], allowed[name])

    def _scale(self, node: Node, name: str, want: Array) -> float:
        own, key = peak(want), (id(node), name)
        self._peaks[key] = max(own, self._peaks.get(key, 0))
        return tensor_scale(own, self._peaks[key])

    def _record(self, node: Node, against: str, got: Array, want: Array, allowed: Array) -> None:
        errors = absolute_error(got, want)
        at = worst_element(errors, allowed)
        found = Comparison(
            node.name,
            against,
            passed=bool(errors[at] <= allowed[at]),
            error=float(errors[at]),
            allowed=float(allowed[at]),
            trial=self.trial,
            call=self.call,
            index=at,
            got=float(got[at]),
            expected=float(want[at]),
            atol=float(allowed.min()),
        )
        key = id(node), against
        if key not in self.worst or found.severity > self.worst[key].severity:
            self.worst[key] = found
        if not found.passed and self.departure is None:
            reference = "the golden model" if against == "golden" else against
            self.departure = Departure(
                node.name,
                f"The first layer to depart from {reference} is {node.name!r} ({node.op}): from "
                f"its own operands it gives {found.got:.7g} for {found.expected:.7g}, in call "
                f"{self.call} of {self.trial}.",
            )

    def _try_weights(self, node: Node, layer: Layer[Any], operands: Tensors, port: str) -> None:
        """Note whether the results would be clearly different if this port's weights were zero."""
        key, tensor = (id(node), port), layer.tensor(port)
        if key in self._tried and self._tried[key][1]:
            return
        want = evaluate_layer(layer, operands)
        zeros = np.full_like(operands[tensor], zero_point(layer, port))
        without = evaluate_layer(layer, {**operands, tensor: zeros})
        effects = {}
        for name, values in want.items():
            effect = np.where(np.isfinite(values), absolute_error(without[name], values), 0)
            allowed = Tolerance().allowed(values, self._scale(node, name, values))
            effects[name] = effect / _CLEAR_EFFECT - allowed
        tried = any((effect > 0).any() for effect in effects.values())
        if tried and not port_scales(layer):
            slack = layer_slack(partial(self._jitter.in_floats, layer, operands), want)
            tried = any((effect > slack[name]).any() for name, effect in effects.items())
        self._tried[key] = node.name, tried
