"""A graph builder with seeded weights, for tests of passes."""

from collections import Counter

import numpy as np

from lstmc import Model
from lstmc.building.builder import GraphBuilder
from lstmc.graph import DTYPES, TensorType
from lstmc.ops.cells.lstm import BIASES, GATES, INPUT_WEIGHTS, RECURRENT_WEIGHTS


class Sketch(GraphBuilder):
    def __init__(self, seed=0):
        super().__init__()
        self.random = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def input(self, name, *shape, dtype="float32"):
        return self.state_input(name, TensorType(shape, DTYPES[dtype]))

    def weight(self, *shape):
        return self.constant(self.random.uniform(-0.7, 0.7, shape))

    def lstm(self, x, cells=3, *, name="lstm", port="output", ports=None, **attributes):
        """One output, or all by port if `port` is None."""
        inputs = {"input": x, **(ports or {})}
        for gate in GATES:
            inputs[INPUT_WEIGHTS[gate]] = self.weight(cells, x.shape[-1])
            inputs[RECURRENT_WEIGHTS[gate]] = self.weight(cells, cells)
            inputs[BIASES[gate]] = self.weight(cells)
        outputs = ("output", "output_state_out", "cell_state_out")
        with self.labelled(name):
            results = self.node("lstm", inputs, outputs, **{"time_major": False, **attributes})
        return results[port] if port else results

    def dense(self, x, units=2, name="dense"):
        ports = {"input": x, "weights": self.weight(units, x.shape[-1]), "bias": self.weight(units)}
        with self.labelled(name):
            return self.apply("fully_connected", ports)

    def conv(self, x, channels, *window, name="conv", **attributes):
        weights = self.weight(channels, *window, x.shape[-1])
        ports = {"input": x, "weights": weights, "bias": self.weight(channels)}
        with self.labelled(name):
            return self.apply("convolution", ports, **attributes)

    def on(self, op, x, name=None, **attributes):
        with self.labelled(name or op):
            return self.apply(op, {"input": x}, **attributes)

    def graph(self, *outputs):
        return self.finish({f"y{index}": value for index, value in enumerate(outputs)})

    def model(self, *outputs):
        return Model(self.graph(*outputs))


def operations(graph):
    """How often each operation occurs, but for reshapes, which cost nothing."""
    return Counter(node.op for node in graph.nodes if node.op != "reshape")
