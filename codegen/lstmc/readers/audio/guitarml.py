"""The JSON that GuitarML's trainers write for RTNeural: sizes beside a PyTorch state dict."""

from typing import Any

from lstmc.building.interface import Pins
from lstmc.building.stacked import sized
from lstmc.graph import Graph, refusal, suggest
from lstmc.readers.audio.signal import add_input, count, numbers, refuse_unknown_keys, start
from lstmc.readers.damage import refusing_damage
from lstmc.readers.pytorch.state_dict import TorchNetwork

_SIZES = ("input_size", "hidden_size", "output_size", "num_layers")
_GATES = {"GRU": 3, "LSTM": 4, "RNN": 1}


@refusing_damage("GuitarML model")
def lower(document: dict[str, Any], pins: Pins) -> Graph:
    data = {"model": "SimpleRNN", "num_layers": 1, "skip": 0} | document["model_data"]
    refuse_unknown_keys("'model_data'", data, (*_SIZES, "model", "unit_type", "skip", "bias_fl"))
    if data["model"] != "SimpleRNN":
        raise refusal(f"the model {data['model']!r} is not supported", "Train a SimpleRNN.")
    if (unit := data["unit_type"]) not in _GATES:
        raise refusal(f"the unit_type {unit!r} is not supported", suggest(unit, _GATES))
    width, cells, outputs, depth = (count(repr(key), data[key]) for key in _SIZES)
    weights = {key: numbers(repr(key), given) for key, given in document["state_dict"].items()}
    sized("'lin.weight'", weights["lin.weight"], (outputs, cells))
    sized("'rec.weight_hh_l0'", weights["rec.weight_hh_l0"], (_GATES[unit] * cells, cells))
    if (found := sum(key.startswith("rec.weight_ih_l") for key in weights)) != depth:
        raise refusal(f"'num_layers' is {depth}, but there are weights for {found}")
    builder, x = start(width, pins)
    y = TorchNetwork(builder, weights, batch_first=True, state="context").run(x, ("rec", "lin"))
    builder.note("Each call goes on from the last, until a reset.")
    return builder.finish({"output": add_input(builder, y, x, count("'skip'", data["skip"], 0))})
