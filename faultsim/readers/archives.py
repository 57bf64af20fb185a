"""Read zip archives, checking every declared size before anything is unpacked."""

import math
import zipfile
from pathlib import Path

import numpy as np

from .. import limits
from ..errors import ModelError
from .chain import Array
from .npy import read_header

PICKLE_REFUSAL = (
    "it is a pickle, which could run any code and is never opened; load the model yourself and pass it to "
    "load_network, or export it: torch.onnx.export(model, example, 'model.onnx'), "
    "safetensors.torch.save_file(model.state_dict(), 'model.safetensors') or skl2onnx.to_onnx(model, x[:1])"
)


def member_names(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    limits.NODES.check(len(members), "the archive")
    limits.FILE_BYTES.check(sum(member.file_size for member in members), "the unpacked archive")
    if any(b"PK\x01\x02" in member.comment for member in members):  # A wrong length has swallowed the next entry.
        raise ModelError("the archive's directory is damaged; export or copy it again")
    return [member.filename for member in members]


def read_npz(path: Path) -> dict[str, Array]:
    """Every array of an .npz archive, in the order stored."""
    with zipfile.ZipFile(path) as archive:
        total = 0
        for member in archive.infolist():
            with archive.open(member) as file:
                shape, dtype = read_header(file)
                if dtype.hasobject:
                    raise ModelError(f"{member.filename!r} holds pickled objects, which are never opened; "
                                     "save each matrix and each bias as an array of its own")  # fmt: skip
                total += abs(math.prod(shape))
                limits.STORED_VALUES.check(total, "the archive")
                if file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
                    raise ModelError(f"{member.filename!r} is not the size that its header says; save the file again")
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)
