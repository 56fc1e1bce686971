"""Keras's two containers: one HDF5 file, or a zip of JSON beside an HDF5 file of weights."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from lstmc.graph import Array, refusal
from lstmc.limits import check_bytes
from lstmc.ops.encodings.floats import Floats, widened_weights
from lstmc.readers.keras.dialect import Dialect

# How the containers' libraries report damage.
FILE_ERRORS = (EOFError, OSError, RuntimeError, SystemError, zipfile.BadZipFile, zlib.error)
_ARCHIVED_WEIGHTS = "model.weights.h5"
_SAVE_WHOLE = 'Build the model in Keras, load the weights, and call model.save("model.keras").'


class WeightStore:
    """The datasets of an HDF5 file that refers to no other, by path."""

    def __init__(self, file: h5py.File) -> None:
        self._file, self._bytes_read = file, 0
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)
        for path, link in links.items():
            if not isinstance(link, h5py.HardLink):
                raise refusal(f"{path!r} is an HDF5 link, which lstmc never follows", _SAVE_WHOLE)
        # Keras 2.13 named the list of layers differently, and on Windows wrote backslashes.
        self._paths = {
            path.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers"): path
            for path in links
        }

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def names(self, group: str, attribute: str) -> list[str]:
        return [_text(name) for name in self._file[group].attrs[attribute]]

    def array(self, path: str) -> Array:
        dataset = self._file[self._paths.get(path, path)]
        if dataset.is_virtual or dataset.external:
            raise refusal(f"{path!r} is stored in another file, which lstmc never opens")
        # HDF5 has no bfloat16, so Keras stores it as two opaque bytes.
        is_bfloat16 = dataset.dtype == np.dtype("V2")
        if dataset.dtype.kind not in "fiu" and not is_bfloat16:
            raise refusal(f"{path!r} holds {dataset.dtype}", "Save the model with float32 weights.")
        self._bytes_read += dataset.nbytes
        check_bytes(self._bytes_read, "unpacked, its list of weights")
        array = np.asarray(dataset[()])
        return widened_weights(array.view(Floats("bfloat16").dtype)) if is_bfloat16 else array


@dataclass(frozen=True)
class ModelFile:
    """An archive names weights by class and place, an .h5 file by layer."""

    config: dict[str, Any]
    dialect: Dialect
    weights: WeightStore
    is_archive: bool


@contextmanager
def open_model(path: Path) -> Iterator[ModelFile]:
    """The content decides, as Keras before 2.12 wrote HDF5 under any extension."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r", locking=False) as file:
            if "model_config" not in file.attrs:
                raise refusal("this file holds only weights, not a model", _SAVE_WHOLE)
            backend = _text(file.attrs["backend"]) if "backend" in file.attrs else None
            dialect = Dialect.of(_text(file.attrs["keras_version"]), backend)
            config = json.loads(file.attrs["model_config"])
            yield ModelFile(config, dialect, WeightStore(file), is_archive=False)
        return
    with zipfile.ZipFile(path) as archive:
        metadata = json.loads(_member(archive, "metadata.json"))
        dialect = Dialect.of(metadata["keras_version"], backend=None)
        config = json.loads(_member(archive, "config.json"))
        weights = io.BytesIO(_member(archive, _ARCHIVED_WEIGHTS))
    with h5py.File(weights, "r") as file:
        yield ModelFile(config, dialect, WeightStore(file), is_archive=True)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise refusal(f"the archive lacks {name!r}", 'Write it with model.save("model.keras").')
    size = archive.getinfo(name).file_size
    check_bytes(size, f"unpacked, {name!r}")
    with archive.open(name) as member:
        return member.read(size)


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
