"""A reader per file format. Each framework's conventions end here, in one validated graph."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np

from lstmc.building.interface import Pins
from lstmc.files import opened
from lstmc.graph import Graph, blame, refusal
from lstmc.readers.pytorch.state_dict import state_dict_refusal
from lstmc.readers.signature import FROM_ORT, SIGNATURE_BYTES, check_signature

__all__ = ["Pins", "read_model"]

# By module name, so that a format's library is imported only when a file needs it.
_READERS = {
    ".aidax": "json_file",
    ".h5": "keras",
    ".hdf5": "keras",
    ".keras": "keras",
    ".json": "json_file",
    ".nam": "audio.nam",
    ".onnx": "onnx",
    ".tflite": "tflite",
}
_STATE_DICTS = (".ckpt", ".pt", ".pth", ".safetensors")
_FROM_PYTORCH = "Export the network that it was made from with torch.onnx.export."
# The remedies for formats that have no reader.
_UNREAD = {
    ".ort": FROM_ORT,
    ".pb": "Convert a TensorFlow model to .tflite first.",
    ".pt2": _FROM_PYTORCH,
    ".pte": _FROM_PYTORCH,
    ".ptl": _FROM_PYTORCH,
}
_FOR_A_FOLDER = "Name the model's file. Convert a TensorFlow SavedModel to .tflite first."


def read_model(path: Path, pins: Pins) -> Graph:
    """The validated graph of a model file, or a ModelError that names the file."""
    with blame(path):
        # A missing file or a folder is reported as that, whatever its extension.
        if path.is_dir():
            raise refusal("this is a folder", _FOR_A_FOLDER)
        with opened(path) as stream:
            # These are never read: most are pickles.
            if (extension := path.suffix.lower()) in _STATE_DICTS:
                raise state_dict_refusal()
            if (module := _READERS.get(extension)) is None:
                raise refusal(
                    f"no reader for the extension {path.suffix!r}",
                    _UNREAD.get(extension, f"lstmc reads {', '.join(_READERS)} files."),
                )
            check_signature(stream.read(SIGNATURE_BYTES), extension)
        if pins.signature is not None and module != "tflite":
            raise refusal("only TFLite files have signatures", "Leave --signature out.")
        read: Callable[[Path, Pins], Graph] = import_module(f"{__name__}.{module}").read
        # Validation reports the weights that are not finite, where NumPy would only warn.
        with np.errstate(all="ignore"):
            return read(path, pins)
