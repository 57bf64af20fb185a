"""Read the texts in a Keras .h5 file, in a process of their own.

The HDF5 library crashes or loops for ever on some damaged text attributes, and .h5 files have no checksum.
This file is also that process's script, so it imports nothing of faultsim.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 15.0


def read_attributes(path: Path) -> tuple[str | None, dict[str, list[str]]]:
    """The model's configuration, and the names of the arrays that each group lists."""
    command = [sys.executable, "-P", __file__, str(path)]
    try:
        child = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        raise OSError(f"the HDF5 library did not answer in {PATIENCE_SECONDS:g} s") from None
    if child.returncode:
        raise OSError(child.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "the HDF5 library crashed")
    configuration, listings = json.loads(child.stdout)
    return configuration, listings


def _print_attributes(path: str) -> None:
    import h5py

    listings = {}

    def note(name: str, item: Any) -> None:
        if "weight_names" in item.attrs:
            listings[name] = list(item.attrs["weight_names"])

    with h5py.File(path, "r", locking=False) as file:
        file.visititems(note)  # Follows no link out of the file.
        json.dump([file.attrs.get("model_config"), listings], sys.stdout, default=bytes.decode)


if __name__ == "__main__":
    _print_attributes(sys.argv[1])
