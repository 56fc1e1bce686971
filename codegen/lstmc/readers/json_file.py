"""Several formats end in .json, so their content tells them apart."""

from pathlib import Path

from lstmc.building.interface import Pins
from lstmc.graph import Graph, refusal
from lstmc.readers.audio import guitarml, rtneural
from lstmc.readers.graph_format import document as json_graph
from lstmc.readers.pytorch.state_dict import state_dict_refusal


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
    return json_graph.from_document(document, path, pins)
