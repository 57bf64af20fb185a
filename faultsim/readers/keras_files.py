"""Find the configuration and the weights in Keras's .keras and .h5 files."""

import io
import json
import math
import re
import zipfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from .. import limits
from ..errors import ModelError
from ..network import Network
from .chain import Array
from .h5_attributes import read_attributes
from .keras_model import Config, follow_keras, layers_of

_SAVE_AGAIN = "save the model again with model.save('model.keras')"
_IRREGULAR_GROUPS = {"PReLU": "p_re_lu"}


def read_h5(path: Path) -> Network:
    """Each layer's group lists its arrays by name; a nested model's group lists those of all its layers."""
    configuration, listings = read_attributes(path)
    if configuration is None:
        raise ModelError(f"it does not describe a model, so it may hold only weights; {_SAVE_AGAIN}")
    with h5py.File(path, "r", locking=False) as file:
        store = _Store(file)

        def weights(entries: list[Config]) -> list[Array]:
            outer, inner = (entry["config"]["name"] for entry in (entries[1], entries[-1]))
            group = f"model_weights/{outer}"
            store.find(group)  # Says so if the group is missing or a link.
            own = [name for name in listings[group] if len(entries) == 2 or name.split("/")[-2:-1] == [inner]]
            return [store.array(f"{group}/{name}") for name in own]

        return follow_keras(json.loads(configuration), weights)


def read_keras(path: Path) -> Network:
    """Groups are named after the layers' classes, not their names, and arrays are numbered."""
    with zipfile.ZipFile(path) as archive:
        if "model.weights.h5" not in archive.namelist():
            raise ModelError(f"it has no model.weights.h5; {_SAVE_AGAIN}")
        limits.CONFIGURATION_BYTES.check(archive.getinfo("config.json").file_size, "config.json")
        config, content = json.loads(archive.read("config.json")), archive.read("model.weights.h5")
    with h5py.File(io.BytesIO(content), "r") as file:
        store = _Store(file)
        folder = "_layer_checkpoint_dependencies" if "_layer_checkpoint_dependencies" in list(file) else "layers"

        def weights(entries: list[Config]) -> list[Array]:
            group = "/".join(f"{folder}/{_group(model, layer)}" for model, layer in pairwise(entries)) + "/vars"
            return [store.array(f"{group}/{k}") for k in range(len(store.find(group)))]

        return follow_keras(config, weights)


def _group(model: Config, layer: Config) -> str:
    """dense, dense_1, ... in the order of the model's layers."""
    kind = layer["class_name"]
    number = [entry is layer for entry in layers_of(model) if entry["class_name"] == kind].index(True)
    name = _IRREGULAR_GROUPS.get(kind) or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()
    return f"{name}_{number}" if number else name


class _Store:
    """An HDF5 file, of which nothing is read that lies in another file or is past the limits."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._values_read = 0

    def find(self, name: str) -> Any:
        item = self._file
        for part in name.split("/"):
            link = item.get(part, getlink=True)
            if link is None:
                raise ModelError(f"{name!r} is missing from the file; {_SAVE_AGAIN}")
            if not isinstance(link, h5py.HardLink):
                raise ModelError(f"{name!r} is a link, which could lead outside the file; {_SAVE_AGAIN}")
            item = item[part]
        return item

    def array(self, name: str) -> Array:
        dataset = self.find(name)
        if dataset.external or dataset.is_virtual:
            raise ModelError(f"{name!r} is stored outside the file; {_SAVE_AGAIN}")
        self._values_read += max(math.prod(dataset.shape), math.prod(dataset.chunks or ()))
        limits.STORED_VALUES.check(self._values_read, repr(name))
        if dataset.dtype.kind not in "fiu" or not dataset.id.get_storage_size():
            raise ModelError(f"{name!r} holds no plain numbers; use float32 weights, and {_SAVE_AGAIN}")
        return np.asarray(dataset[()])
