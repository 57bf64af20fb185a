import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """The folder with public models/ and data/, which are not part of the project."""
    folder = os.environ.get("FAULTSIM_PUBLIC_DATA")
    if not folder:
        pytest.skip("FAULTSIM_PUBLIC_DATA is not set")
    return Path(folder)
