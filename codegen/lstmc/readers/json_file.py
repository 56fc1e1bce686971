"""Several formats end in .json, so their content tells them apart."""

from pathlib import Path

from lstmc.building.interface import Pins
from lstmc.graph import Graph, refusal
from lstmc.readers.audio import guitarml, rtneural
from lstmc.readers.graph_format import document as json_graph
from lstmc.readers.pytorch.state_dict import state_dict_refusal

_RETRAIN = "Take a capture for GuitarML's Proteus or NeuralPi, or for AIDA-X: those are recurrent."


def read(path: Path, pins: Pins) -> Graph:
    document = json_graph.load_json(path)
    keys = document.keys() if isinstance(document, dict) and "nodes" not in document else {}
    if "in_shape" in keys:
        return rtneural.lower(document, pins)
    if "model_data" in keys:
        return guitarml.lower(document, pins)
    if "state_dict" in keys or any("weight_ih" in key for key in keys):
        raise state_dict_refusal()
    if "class_name" in keys:
        raise refusal(
            "this is a Keras architecture without its weights",
            'Load both in Keras, and write them together with model.save("model.keras").',
        )
    if "residual_channels" in keys and "variables" in keys:
        raise refusal("this is a WaveNet for GuitarML's SmartAmp, which is not supported", _RETRAIN)
    if "conv1d_1_stride" in keys:
        raise refusal(
            "this is a model for GuitarML's SmartAmpPro, which is not supported", _RETRAIN
        )
    if keys and not any(key in keys for key in ("format", "inputs", "outputs")):
        raise refusal(
            f"this JSON is no model that lstmc knows: its first key is {next(iter(keys))!r:.60}",
            "lstmc reads the JSON of RTNeural, AIDA-X and GuitarML, and its own graph format.",
        )
    return json_graph.from_document(document, path, pins)
