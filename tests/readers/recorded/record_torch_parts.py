"""Writes state dicts that hold weights in parts, with PyTorch's outputs in eval mode.

Run `python record_torch_parts.py` here, with torch installed. Each key starts with its method.
"""

import numpy as np
import torch
from torch.nn import utils
from torch.nn.utils import parametrizations, prune

MATRICES = [("rec", "weight_ih_l1"), ("rec", "weight_hh_l0_reverse"), ("lin", "weight")]
BIASES = [("rec", "bias_ih_l0"), ("lin", "bias")]


def pruned(module, name):
    prune.l1_unstructured(module, name, amount=0.15)


def normalized_and_pruned(module, name):
    utils.weight_norm(module, name)
    prune.ln_structured(module, f"{name}_v", amount=1, n=2, dim=1)


METHODS = {
    "prune": (pruned, MATRICES + BIASES),
    "weight_norm": (utils.weight_norm, MATRICES + BIASES),
    "weight_norm_columns": (lambda m, name: utils.weight_norm(m, name, dim=1), MATRICES),
    "weight_norm_whole": (lambda m, name: utils.weight_norm(m, name, dim=None), MATRICES),
    "weight_norm_pruned": (normalized_and_pruned, MATRICES),
    "spectral_norm": (utils.spectral_norm, MATRICES),
    "spectral_norm_columns": (lambda m, name: utils.spectral_norm(m, name, dim=1), MATRICES[:2]),
    "new_weight_norm": (parametrizations.weight_norm, MATRICES + BIASES),
    "new_spectral_norm": (parametrizations.spectral_norm, MATRICES),
    "square_columns": (lambda m, n: parametrizations.spectral_norm(m, n, dim=1), MATRICES[2:]),
    "orthogonal": (parametrizations.orthogonal, MATRICES[:1]),
}


def record(method, apply, targets):
    lstm = torch.nn.LSTM(3, 2, num_layers=2, bidirectional=True, batch_first=True)
    modules = torch.nn.ModuleDict({"rec": lstm, "lin": torch.nn.Linear(4, 4)})
    for module, name in targets:
        apply(modules[module], name)
    x = torch.randn(2, 5, 3)
    for _ in range(3):
        # As training would, this moves the parts away from the weights that they were made of.
        for parameter in modules.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        modules.lin(lstm(x)[0])
    modules.eval()
    modules.lin(lstm(x)[0])  # A hook that reads another's result lags it by a call.
    arrays = modules.state_dict() | {"x": x, "y": modules.lin(lstm(x)[0])}
    return {f"{method}/{key}": value.detach().numpy() for key, value in arrays.items()}


if __name__ == "__main__":
    torch.manual_seed(0)
    recorded = {}
    for method, (apply, targets) in METHODS.items():
        recorded |= record(method, apply, targets)
    np.savez_compressed("torch_parts.npz", **recorded)
