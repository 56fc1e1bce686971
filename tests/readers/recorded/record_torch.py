"""Writes the state dicts of `../test_state_dict.py` and `../test_audio.py`, with PyTorch's outputs.

Run `python record_torch.py` here, with torch installed.
"""

import numpy as np
import torch

NETWORKS = {
    "stacked": {"input_size": 3, "num_layers": 2, "batch_first": True},
    "projected": {"input_size": 3, "num_layers": 2, "bidirectional": True, "proj_size": 2},
    "amp": {"input_size": 1, "num_layers": 2, "batch_first": True},
    "gru": {"input_size": 3, "num_layers": 2, "bidirectional": True, "batch_first": True},
    "gru_amp": {"input_size": 1, "num_layers": 2, "batch_first": True},
    "rnn": {"input_size": 3, "num_layers": 2, "bias": False, "batch_first": True},
    "rnn_relu": {"input_size": 3, "nonlinearity": "relu", "batch_first": True},
}
MODULES = {"gru": torch.nn.GRU, "rnn": torch.nn.RNN}


def record(name, options):
    layer = MODULES.get(name.split("_")[0], torch.nn.LSTM)(hidden_size=5, **options)
    x = torch.randn(1 if "amp" in name else 4, 6, options["input_size"])
    y, state = layer(x)
    modules = torch.nn.ModuleDict({"rec": layer, "lin": torch.nn.Linear(y.shape[-1], 1)})
    results = {"x": x, "y": modules.lin(y), "again": modules.lin(layer(x, state)[0])}
    if isinstance(state, tuple):
        results["h"], results["c"] = state
    else:
        results["h"] = state
    arrays = {
        key: value.detach().numpy() for key, value in (modules.state_dict() | results).items()
    }
    np.savez(f"torch_{name}.npz", **arrays)


if __name__ == "__main__":
    torch.manual_seed(0)
    for entry in NETWORKS.items():
        record(*entry)
