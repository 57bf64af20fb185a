"""Predict, measure and bound how faults move the output of a feedforward neural network."""

from pathlib import Path

import lazy_loader

__version__ = "0.1.0"

# In a checkout, kernels/ lies beside this package; installed, it lies inside.
_package = Path(__file__).parent
if not (_package / "kernels").is_dir():
    __path__.append(str(_package.parent))

# The public names are listed in __init__.pyi, and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
