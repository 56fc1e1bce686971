"""PyTorch weights without a graph: refused as a file, and built from the caller's description."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from lstmc.building.builder import GraphBuilder
from lstmc.building.draft import Value
from lstmc.building.interface import Interface
from lstmc.building.stacked import RecurrentResult, StackedCell, sized
from lstmc.graph import (
    Array,
    Graph,
    ModelError,
    Shape,
    TensorType,
    format_shape,
    is_floating,
    refusal,
    suggest,
)
from lstmc.ops.activations import FUNCTIONS
from lstmc.ops.cells.lstm import Lstm
from lstmc.readers.pytorch.reparametrized import STORE_PLAIN_WEIGHTS, plain_weights

# Where the LSTMs' states come from: zero in every call, the context, or the caller.
StateSource: TypeAlias = Literal["zero", "context", "arguments"]

_WAYS_ON = """\
Either export the network from PyTorch:
    torch.onnx.export(network, (example_input,), "model.onnx")
or, as you must for proj_size, which that export breaks, name its layers in Python:
    weights = safetensors.numpy.load_file("model.safetensors")  # or network.state_dict()
    model = lstmc.from_state_dict(
        weights, ["lstm", "last_step", "fc"], input_shape=(1, 50, 6), batch_first=True
    )
    model.save("model.json")  # which every command takes"""
# Those that need no parameter, or whose default is PyTorch's.
_ACTIVATIONS = [
    *(name for name, function in FUNCTIONS.items() if not function.defaults),
    *("celu", "elu", "leaky_relu", "selu"),
]
_STEPS = ("last_step", "final_state", "softmax", "log_softmax", *_ACTIVATIONS)


def state_dict_refusal() -> ModelError:
    cause = "this is a PyTorch state dict or checkpoint, which does not say how its layers connect"
    return refusal(cause, _WAYS_ON)


def build(
    weights: Mapping[str, Any],
    layers: Sequence[str],
    input_shape: Shape,
    batch_first: bool,
    state: StateSource,
) -> Graph:
    if state not in (choices := get_args(StateSource)):
        raise ValueError(f"unknown state {state!r}. {suggest(state, choices)}")
    if len(input_shape) != 3 or min(input_shape) < 1:
        order = "batch, steps" if batch_first else "steps, batch"
        raise refusal(f"expected input_shape [{order}, width], found {format_shape(input_shape)}")
    builder = GraphBuilder(reserved=["output"])
    x = builder.interface(Interface({"input": TensorType(input_shape)}, {}, ()))["input"]
    network = TorchNetwork(builder, weights, batch_first, state)
    return builder.finish({"output": network.run(x, layers), **network.state_outputs})


class TorchNetwork:
    """Applies the modules of a state dict, by name."""

    def __init__(
        self,
        builder: GraphBuilder,
        weights: Mapping[str, Any],
        batch_first: bool,
        state: StateSource,
    ) -> None:
        self._builder, self._weights, self._state = builder, plain_weights(weights), state
        self._time_axis = int(batch_first)
        self._unused = dict.fromkeys(self._weights)
        self._final_state: Value | None = None
        self.state_outputs: dict[str, Value] = {}

    def run(self, x: Value, layers: Sequence[str]) -> Value:
        for name in layers:
            with self._builder.labelled(name or "lstm"):
                x = self._apply(x, name)
            self._refuse_leftovers(name)
        if self._unused:
            raise refusal(
                f"no layer uses {', '.join(map(repr, itertools.islice(self._unused, 8)))}",
                "Name their module among the layers, or take them out of the mapping.",
            )
        return x

    def _refuse_leftovers(self, module: str) -> None:
        """Without these keys the module would still build, but as another network."""
        if keys := [key for key in self._unused if key.rpartition(".")[0] == module]:
            raise refusal(
                f"{module!r} has {', '.join(map(repr, keys[:8]))}, which no whole nn.LSTM or "
                "nn.Linear accounts for",
                f"Pass the whole state dict. {STORE_PLAIN_WEIGHTS}",
            )

    def _apply(self, x: Value, name: str) -> Value:
        builder, prefix = self._builder, f"{name}." if name else ""
        if f"{prefix}weight_ih_l0" in self._weights:
            return self._lstm(self._sequence(x, name), prefix)
        if f"{prefix}weight" in self._weights:
            return self._linear(x, prefix)
        if name == "last_step":
            return builder.index(self._sequence(x, name), self._time_axis, -1)
        if name == "final_state":
            if self._final_state is None:
                raise refusal("'final_state' must come right after an LSTM")
            return self._final_state
        self._final_state = None
        if name in ("softmax", "log_softmax"):
            return builder.apply("softmax", {"input": x}, log=name == "log_softmax")
        if name in _ACTIVATIONS:
            return builder.activate(x, name)
        modules = dict.fromkeys(key.rpartition(".")[0] for key in self._weights)
        cause = f"{name!r} is neither an nn.LSTM or nn.Linear of the state dict nor a known step"
        raise refusal(cause, suggest(name, [*modules, *_STEPS]))

    @staticmethod
    def _sequence(x: Value, name: str) -> Value:
        if x.rank != 3:
            raise refusal(f"{name!r} needs a sequence, but an earlier layer took the steps away")
        return x

    def _array(self, key: str) -> Array:
        if key not in self._weights:
            raise refusal(f"the state dict lacks {key!r}", suggest(key, self._weights))
        self._unused.pop(key, None)
        array = np.asarray(self._weights[key])
        if not (is_floating(array.dtype) and array.ndim):
            raise refusal(f"expected an array of floats for {key!r}, found {TensorType.of(array)}")
        return array.astype(np.float32)

    def _sized(self, key: str, *shape: int) -> Array:
        return sized(repr(key), self._array(key), shape)

    def _linear(self, x: Value, prefix: str) -> Value:
        self._final_state = None
        units = len(self._array(f"{prefix}weight"))
        ports = {"weights": self._sized(f"{prefix}weight", units, x.shape[-1])}
        if f"{prefix}bias" in self._weights:
            ports["bias"] = self._sized(f"{prefix}bias", units)
        return self._builder.apply("fully_connected", {"input": x, **ports})

    def _cell(self, prefix: str, suffix: str, width: int) -> StackedCell:
        ih, hh, hr = (f"{prefix}weight_{name}{suffix}" for name in ("ih", "hh", "hr"))
        biases = f"{prefix}bias_ih{suffix}", f"{prefix}bias_hh{suffix}"
        outputs = cells = self._array(hh).shape[-1]
        projection = bias = None
        if hr in self._weights:
            cells = self._array(hr).shape[-1]
            projection = self._sized(hr, outputs, cells)
        if len(self._array(hh)) == 3 * cells:
            raise refusal(f"{hh!r} has the three gates of a GRU, which is not supported")
        if any(key in self._weights for key in biases):
            bias = np.add(*(self._sized(key, 4 * cells) for key in biases))
        matrices = self._sized(ih, 4 * cells, width), self._sized(hh, 4 * cells, outputs)
        return StackedCell(Lstm, *matrices, bias, projection)

    def _lstm(self, x: Value, prefix: str) -> Value:
        builder, directions = self._builder, {"": "forward"}
        if f"{prefix}weight_ih_l0_reverse" in self._weights:
            directions["_reverse"] = "backward"
        depth = next(n for n in itertools.count() if f"{prefix}weight_ih_l{n}" not in self._weights)
        layout: dict[str, Any] = {"time_major": self._time_axis == 0}
        given: list[Value] = []
        results: list[RecurrentResult] = []
        for layer in range(depth):
            for reverse, direction in directions.items():
                suffix = f"_l{layer}{reverse}"
                cell = self._cell(prefix, suffix, x.shape[-1])
                if self._state == "arguments" and not given:
                    given = self._state_arguments(prefix, depth * len(directions), x, cell)
                options = {"direction": direction, **layout}
                with builder.labelled(builder.label + suffix):
                    if self._state == "context":
                        results.append(cell.run_carried(builder, x, **options))
                    else:
                        initial = [builder.index(state, 0, len(results)) for state in given]
                        results.append(cell.run(builder, x, initial, **options))
            top = results[-len(directions) :]
            x = builder.concat([result.sequence for result in top], -1)
            self._final_state = builder.concat([result.states[0] for result in top], -1)
        if given:
            self.state_outputs[f"{prefix}h_n"] = builder.stack([r.states[0] for r in results], 0)
            self.state_outputs[f"{prefix}c_n"] = builder.stack([r.states[1] for r in results], 0)
        return x

    def _state_arguments(self, prefix: str, count: int, x: Value, cell: StackedCell) -> list[Value]:
        batch = x.shape[1 - self._time_axis]
        inputs = {
            prefix + name: TensorType((count, batch, width))
            for name, width in zip(("h_0", "c_0"), cell.state_widths, strict=True)
        }
        return list(self._builder.interface(Interface(inputs, {}, ())).values())
