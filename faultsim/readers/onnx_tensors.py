"""The arrays that an ONNX file stores, in itself or in files beside it."""

import math
from pathlib import Path

import numpy as np
import onnx

from .. import limits
from ..errors import ModelError
from .chain import Array


def to_array(tensor: onnx.TensorProto, folder: Path) -> Array:
    """The tensor's values, with floats of every width as float64."""
    limits.PARAMETERS.check(math.prod(tensor.dims), f"tensor {tensor.name!r}")
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        content = _external_bytes(tensor, folder)
        tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=content)
    array = onnx.numpy_helper.to_array(tensor)
    if array.dtype.kind == "c":
        raise ModelError(f"tensor {tensor.name!r} is complex; export a model of real numbers")
    return array.astype(np.float64) if is_float(tensor.data_type) else array


def is_float(data_type: int) -> bool:
    return data_type == onnx.TensorProto.DOUBLE or "FLOAT" in onnx.TensorProto.DataType.Name(data_type)


def _external_bytes(tensor: onnx.TensorProto, folder: Path) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries["location"]
    path: Path = (folder / location).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ModelError(f"tensor {tensor.name!r} is stored in {location!r}, outside the model's folder; "
                         "export the model with its weights beside it")  # fmt: skip
    if not path.is_file():
        raise ModelError(f"the weight file {location!r} is missing; put it in the model's folder")
    size: int = math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    offset = int(entries.get("offset", 0))
    if int(entries.get("length", size)) != size or not 0 <= offset <= path.stat().st_size - size:
        raise ModelError(f"the weight file {location!r} does not hold all of {tensor.name!r}; export the model again")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)
