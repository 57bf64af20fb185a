"""The derivatives of the outputs at each input, with respect to neurons and to parameters."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import checks, limits
from .activations import OUTPUT_ONLY
from .checks import Floats
from .errors import ModelError
from .kernels import averages
from .kernels.packing import Packed
from .network import Network

Curvature: TypeAlias = Literal["exact", "paper"] | None

_NOTHING = np.empty((0, 0, 0))
KEEP_NOTHING = averages.Kept(_NOTHING, _NOTHING, _NOTHING, _NOTHING, _NOTHING)
_CURVATURES = {"exact": averages.EXACT, "paper": averages.PAPER, None: averages.NO_CURVATURE}


def check_curvature(net: Network, curvature: Curvature) -> None:
    checks.instance(net, Network, "net")
    checks.one_of(curvature, "curvature", _CURVATURES)
    for name in net.activations:
        if curvature == "paper" and name in ("rbf", *OUTPUT_ONLY):
            raise ModelError(f"the paper's recursion has no case for a {name} layer; use curvature='exact'")


def sum_derivatives(
    packed: Packed,
    x: Floats,
    curvature: Curvature,
    weighting: averages.Weighting | None = None,
    kept: averages.Kept = KEEP_NOTHING,
) -> Floats:
    """Run the derivative kernel over ``x``, and return its sums."""
    dtype, neurons = packed.parameters.dtype, packed.starts[-1]
    weighting = weighting or averages.Weighting(np.zeros(neurons, dtype), np.zeros(neurons, dtype), False)
    space = averages.empty_workspace(packed)
    sums = np.zeros(len(space.terms))
    squares = packed.parameters**2 if curvature == "paper" else packed.zeros
    averages.sum_derivatives(packed, squares, _CURVATURES[curvature], weighting, x, space, kept, sums)
    return sums


def derivatives(net: Network, x: ArrayLike, curvature: Curvature = "exact") -> tuple[Floats, Floats | None]:
    """``(mu, lam)``: d o_i / d y_j and d² o_i / d y_j², float64, each (inputs, outputs, sites).

    Sites run from the input layer up. ``curvature`` is ``"exact"``, ``"paper"`` (the recursion of eqns A5 to A11,
    which leaves out cross terms) or ``None``, for which ``lam`` is None.
    """
    check_curvature(net, curvature)
    rows = checks.as_rows(x, net.n_inputs)
    shape = (len(rows), net.n_outputs, sum(net.sizes[:-1]))
    limits.DERIVATIVE_BYTES.check((16 if curvature else 8) * np.prod(shape, dtype=float), "mu and lambda")
    kept = KEEP_NOTHING._replace(mu=np.empty(shape), lam=np.zeros(shape) if curvature else _NOTHING)
    sum_derivatives(net.packed(np.float64), rows, None if net.is_piecewise_linear else curvature, kept=kept)
    return kept.mu, kept.lam if curvature else None


@dataclass(frozen=True)
class LayerJacobian:
    """For one layer and some inputs: d output_o / d parameter is ``delta[:, o, i]`` times d z_i / d parameter."""

    net: Network
    layer: int
    y: Floats  # (inputs, n_in): what the layer receives
    delta: Floats  # (inputs, outputs, n_out): d output / d z

    def weighted(self, for_weights: Floats, for_biases: Floats, power: int, *, signed: bool = False) -> Floats:
        """(inputs, n_out): over each neuron's parameters, the sum of a factor times |d z / d parameter| ** power."""

        def raised(slope: Floats) -> Floats:
            return (slope if signed else np.abs(slope)) ** power

        if self.net.activations[self.layer] != "rbf":
            return raised(self.y) @ for_weights.T + for_biases
        sums = np.empty((len(self.y), len(for_biases)))
        for i, (centre, sharpness) in enumerate(
            zip(self.net.weights[self.layer], self.net.biases[self.layer], strict=True)
        ):
            gap = centre - self.y
            sums[:, i] = raised(2 * sharpness**2 * gap) @ for_weights[i]
            sums[:, i] += raised(2 * sharpness * (gap**2).sum(axis=1)) * for_biases[i]
        return sums


def layer_jacobians(net: Network, rows: Floats) -> list[LayerJacobian]:
    """One for each layer, from the mu kernel. It holds rows x outputs x neurons values: pass a block of rows."""
    packed = net.packed(np.float64)
    starts = packed.starts
    y, delta = np.empty((len(rows), 1, starts[-1])), np.empty((len(rows), net.n_outputs, starts[-1]))
    sum_derivatives(packed, rows, None, kept=KEEP_NOTHING._replace(y=y, delta=delta))
    return [
        LayerJacobian(net, k, y[:, 0, starts[k] : starts[k + 1]], delta[:, :, starts[k + 1] : starts[k + 2]])
        for k in range(packed.depth)
    ]
