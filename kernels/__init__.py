"""Hand-written Numba kernels: arrays and named tuples in, arrays out.

The names below work from Python and inside your own ``@njit`` functions; docs/kernels.md describes them. The
submodules check nothing and may change.
"""

# Under two names the same kernels would poison Numba's disk cache.
if __name__ != "faultsim.kernels":
    raise ImportError("import this package as faultsim.kernels")

from .aiming import BIAS
from .effects import ADD, REPLACE
from .format_names import NumberFormat, number_format
from .one_input import NEURON, WEIGHT, Site
from .packing import Packed
from .user_arrays import new_workspace
from .user_networks import pack, pack_layers
from .user_numbers import draw_integer, draw_normal, draw_uniform, flip_bit, new_stream, restart_stream, round_value
from .user_passes import fill_lambda, fill_mu, run, run_faulty, value_at
from .user_sites import count_sites, nth_site

__all__ = [
    "ADD", "BIAS", "NEURON", "REPLACE", "WEIGHT", "NumberFormat", "Packed", "Site", "count_sites", "draw_integer",
    "draw_normal", "draw_uniform", "fill_lambda", "fill_mu", "flip_bit", "new_stream", "new_workspace", "nth_site",
    "number_format", "pack", "pack_layers", "restart_stream", "round_value", "run", "run_faulty", "value_at",
]  # fmt: skip
