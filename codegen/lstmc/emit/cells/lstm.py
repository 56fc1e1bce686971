"""The LSTM's update in floats: from the gates' sums of one batch row to its new states."""

import math

from lstmc.emit.c_text import activated, call, float_literal
from lstmc.emit.cells.base import CellUpdate, Row
from lstmc.emit.encodings import ENCODERS, encode
from lstmc.emit.encodings.base import Matrix
from lstmc.emit.kernel import Settings
from lstmc.emit.loops import Address, Loop, Vector, cover
from lstmc.ops.activations import IDENTITY, Activation
from lstmc.ops.cells.lstm import BIASES, NORM_EPSILON, NORM_WEIGHTS, PEEPHOLES, Lstm

# LSTMC_SIGMOID_SCALE and LSTMC_TANH_SCALE of the runtime headers, which tests hold these to.
_ACCURATE_SCALE = float.fromhex("0x1.d801bep-4") / math.log(2)
_FAST_SCALE = float.fromhex("0x1.2e4468p-4") / 2
SIGMOID_SCALES = {"accurate": _ACCURATE_SCALE, "fast": _FAST_SCALE}


class LstmVariant(CellUpdate):
    """What the updates in floats and in integers have in common."""

    def __init__(self, lstm: Lstm, settings: Settings) -> None:
        super().__init__(lstm, settings)
        self.lstm, self.attributes = lstm, lstm.layer.attributes
        # The gates that make the new cell state; the output gate comes after it.
        self.early_gates = lstm.gates[:-1]
        self.traits = {
            "coupled gates": lstm.coupled,
            "peepholes": bool(lstm.peepholes),
            "layer norm": lstm.normalized,
        }

    def of_gate(self, array: str, gate: str) -> Address:
        """A gate's share of an array of weights."""
        gates = self.lstm.peepholes if array == "peepholes" else self.lstm.gates
        return Address(array) + gates.index(gate) * self.lstm.cells


class LstmUpdate(LstmVariant):
    """The usual activations stay fractions, and share their divisions: see lstmc_cell.h."""

    template = "lstm"
    norm_epsilon = float_literal(NORM_EPSILON)

    def __init__(self, lstm: Lstm, settings: Settings) -> None:
        super().__init__(lstm, settings)
        self._fractions = lstm.has_usual_activations
        self.gate_type = "lstmc_fraction" if self._fractions else "lstmc_vec"
        self.headers = ("lstmc_cell.h",)
        self._fold_scales(settings)
        if lstm.projected:
            self.projection = encode(self._projection(), self.target)
        # An in-order core hides its latencies behind independent work, and shorter fits need more.
        vectors, lanes = 1, self.target.isa.lanes
        if self.target.in_order:
            vectors = 4 if settings.activations == "fast" else 2
        self.loops = cover("j", lstm.cells, vectors * lanes, lanes)

    def _fold_scales(self, settings: Settings) -> None:
        """A fraction wants its argument scaled. Constants take that scale, if they can."""
        lstm, ones = self.lstm, dict.fromkeys(self.lstm.gates, 1.0)
        self._scales = ones
        if self._fractions:
            scale = SIGMOID_SCALES[settings.activations]
            self._scales = dict.fromkeys(lstm.gates, scale) | {"cell": 2 * scale}
            if lstm.coupled and self.attributes.derived_gate == "forget":
                # 1 - sigmoid(z) is sigmoid(-z), so the update can always derive the input gate.
                self._scales["forget"] = -scale
        precisions = self.attributes.precision, self.attributes.recurrent_precision
        can_fold = all(ENCODERS[precision].takes_gains for precision in precisions)
        self._folded = self._scales if can_fold or lstm.normalized else ones
        gains = self._folded
        if lstm.normalized:
            # Normalisation cancels any scale before it, so its own weights and bias take the scale.
            self.weights["norm_weights"] = self.scaled(NORM_WEIGHTS, gains)
            self.weights["norm_bias"] = self.scaled(BIASES, gains)
            self.headers += ("lstmc_normalize.h",)
            gains = ones
        if lstm.peepholes:
            self.weights["peepholes"] = self.scaled(PEEPHOLES, gains)
        self.encode_float_gates(gains)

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
        total, *apart = [vector.load(sums.along(j)) for sums in row.sums[gate]]
        if apart:
            total = call("lstmc_add", total, *apart)
        if gate in self.lstm.peepholes:
            peephole = vector.load(self.of_gate("peepholes", gate).along(j))
            total = call("lstmc_fma", total, peephole, state)
        return total

    def gate(self, row: Row, gate: str, j: Loop, vector: Vector) -> str:
        attributes = self.attributes
        if self.lstm.normalized:
            value = vector.load(row.sums[gate][0].along(j))
        else:
            value = self.total(row, gate, j, vector, f"c{vector.index}")
        value = _clipped(value, attributes.gate_clip * abs(self._folded[gate]))
        if self._folded[gate] != self._scales[gate]:
            value = call("lstmc_scale", value, float_literal(self._scales[gate]))
        activation = attributes.activation if gate == "cell" else attributes.gate_activation
        if self._fractions:
            return call(f"lstmc_{activation.name}_fraction", value)
        return activated(activation, value)

    def next_cell(self, vector: Vector) -> str:
        n = vector.index
        c, i, f, g = f"c{n}", f"input_gate{n}", f"forget_gate{n}", f"cell_gate{n}"
        if self._fractions and self.lstm.coupled:
            value = call("lstmc_next_coupled_cell", c, f, g)
        elif self._fractions:
            value = call("lstmc_next_cell", c, i, f, g)
        else:
            if self.lstm.coupled:
                i = call("lstmc_subtract", "lstmc_splat(1.0f)", f)
                if self.attributes.derived_gate == "forget":
                    i, f = f, i
            value = call("lstmc_fma", call("lstmc_multiply", f, c), i, g)
        return _clipped(value, self.attributes.cell_clip)

    def output(self, vector: Vector) -> str:
        c, o = f"c{vector.index}", f"output_gate{vector.index}"
        if self._fractions:
            return call("lstmc_cell_output", c, o)
        return call("lstmc_multiply", o, activated(self.attributes.new_cell_activation, c))


def _clipped(value: str, limit: float) -> str:
    return call("lstmc_clip", value, float_literal(limit)) if limit else value
