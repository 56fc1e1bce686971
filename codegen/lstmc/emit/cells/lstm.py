"""The LSTM's update in floats: from the gates' sums of one batch row to its new states."""

from collections.abc import Collection

from lstmc.emit.c_text import activated, call, float_literal
from lstmc.emit.cells.base import Row
from lstmc.emit.cells.floats import FloatUpdate, clipped
from lstmc.emit.encodings import encode
from lstmc.emit.encodings.base import Matrix
from lstmc.emit.kernel import Settings
from lstmc.emit.loops import Address, Loop, Vector
from lstmc.ops.activations import IDENTITY, Activation
from lstmc.ops.cells.lstm import BIASES, NORM_WEIGHTS, PEEPHOLES, Lstm


def traits_of(lstm: Lstm) -> dict[str, bool]:
    return {
        "coupled gates": lstm.coupled,
        "peepholes": bool(lstm.peepholes),
        "layer norm": lstm.normalized,
    }


class LstmGates:
    """What the updates in floats and in integers have in common."""

    lstm: Lstm

    @property
    def cell_gates(self) -> tuple[str, ...]:
        """Those that make the new cell state; the output gate comes after it."""
        return self.lstm.gates[:-1]

    def norm_groups(self, gates: Collection[str]) -> list[tuple[str, ...]]:
        """Each group of gates is normalised when the first of them is needed."""
        return [group for group in self.lstm.norm_groups if group[0] in gates]

    def of_gate(self, array: str, gate: str) -> Address:
        """A gate's share of an array of weights."""
        gates = self.lstm.peepholes if array == "peepholes" else self.lstm.gates
        return Address(array) + gates.index(gate) * self.lstm.cells


class LstmUpdate(FloatUpdate, LstmGates):
    template, candidate = "lstm", "cell"

    def __init__(self, lstm: Lstm, settings: Settings) -> None:
        super().__init__(lstm, settings)
        self.lstm, self.traits = lstm, traits_of(lstm)
        if self.fractions and lstm.coupled and self.attributes.derived_gate == "forget":
            # 1 - sigmoid(z) is sigmoid(-z), so the update can always derive the input gate.
            self.scales["forget"] *= -1
        gains = self.folded
        if lstm.normalized:
            # Normalisation cancels any scale before it, so its own weights and bias take the scale.
            self.folds_scales, gains = True, dict.fromkeys(lstm.gates, 1.0)
            self.weights["norm_weights"] = self.scaled(NORM_WEIGHTS, self.scales)
            self.weights["norm_bias"] = self.scaled(BIASES, self.scales)
            self.norm_epsilon = float_literal(self.attributes.norm_epsilon)
            self.headers += ("lstmc_normalize.h",)
        if lstm.peepholes:
            self.weights["peepholes"] = self.scaled(PEEPHOLES, gains)
        self.encode_gates(gains)
        if lstm.projected:
            self.projection = encode(self._projection(), self.target)

    def _projection(self) -> Matrix:
        layer, limit = self.lstm.layer, self.attributes.proj_clip
        return Matrix(
            layer.constant("projection_weights"),
            self.attributes.projection_precision,
            layer.constant("projection_bias") if layer.has("projection_bias") else None,
            Activation(name="clip", alpha=-limit, beta=limit) if limit else IDENTITY,
            centred=False,
        )

    def has_terms(self, row: Row, gate: str) -> bool:
        """Whether the products leave anything to add."""
        return len(row.sums[gate]) > 1 or gate in self.lstm.peepholes

    def total(self, row: Row, gate: str, j: Loop, vector: Vector, state: str) -> str:
        total = self.products(row, gate, j, vector)
        if gate in self.lstm.peepholes:
            peephole = vector.load(self.of_gate("peepholes", gate).along(j))
            total = call("lstmc_fma", total, peephole, state)
        return total

    def gate(self, row: Row, gate: str, j: Loop, vector: Vector) -> str:
        if self.lstm.normalized:
            return self.activate(gate, vector.load(row.sums[gate][0].along(j)))
        return self.activate(gate, self.total(row, gate, j, vector, f"c{vector.index}"))

    def next_cell(self, vector: Vector) -> str:
        n = vector.index
        c, i, f, g = f"c{n}", f"input_gate{n}", f"forget_gate{n}", f"cell_gate{n}"
        if self.fractions and self.lstm.coupled:
            value = call("lstmc_next_coupled_cell", c, f, g)
        elif self.fractions:
            value = call("lstmc_next_cell", c, i, f, g)
        else:
            if self.lstm.coupled:
                i = call("lstmc_subtract", "lstmc_splat(1.0f)", f)
                if self.attributes.derived_gate == "forget":
                    i, f = f, i
            value = call("lstmc_fma", call("lstmc_multiply", f, c), i, g)
        return clipped(value, self.attributes.cell_clip)

    def output(self, vector: Vector) -> str:
        c, o = f"c{vector.index}", f"output_gate{vector.index}"
        if self.fractions:
            return call("lstmc_cell_output", c, o)
        return call("lstmc_multiply", o, activated(self.attributes.new_cell_activation, c))
