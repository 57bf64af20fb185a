"""The job behind `analyze`: averages of the derivatives over the inputs, block by block."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .checks import Floats
from .jacobians import KEEP_NOTHING, Curvature, layer_jacobians, sum_derivatives
from .kernels.aiming import BIAS
from .kernels.averages import Weighting
from .kernels.memory import LANES, Array
from .kernels.packing import Packed
from .kernels.sparse_mu import empty_workspace, sum_sparse_mu
from .network import Network
from .running import Job, RunOptions, Sums, run_blocks
from .sites import Integers, Sites

_BLOCK_WORK = (2e7, 4e8)  # multiply-adds: enough to hide the Python around a block, few enough for Ctrl-C
_BLOCK_VALUES = 2**21


@dataclass(frozen=True)
class Averages:
    """Means over the inputs and the sites, for a fault of size 1."""

    psi: Floats  # of |mu|, for each output
    omega: float
    chi: Floats
    phi: Floats
    relevance: Floats  # of each site, if they are neurons
    products: Floats | None  # the mean products of an input's (psi..., omega, chi), if they were asked for


@dataclass
class AveragesJob(Job):
    net: Network
    rows: Floats
    sites: Sites
    units: Floats | None = None
    relative: bool = False
    curvature: Curvature = None
    with_products: bool = False
    dtype: type[np.floating] = np.float32
    unit = "inputs"

    def __post_init__(self) -> None:
        net = self.net
        work = (net.n_outputs + 1) * (net.n_parameters + 16 * sum(net.sizes))
        if self.curvature == "exact":  # two products onward from every site
            work += 2 * sum(net.sizes[:-1]) * (net.n_parameters - net.weights[0].size + 16 * sum(net.sizes[1:]))
        rows = min(max(work * len(self.rows) / 16, _BLOCK_WORK[0]), _BLOCK_WORK[1]) / work
        if self._keeps_terms:
            rows = min(rows, _BLOCK_VALUES / (net.n_outputs * sum(net.sizes)))
        self._block_rows = LANES * math.ceil(rows / LANES)
        self.blocks = math.ceil(len(self.rows) / self._block_rows)
        shares = self.sites.probabilities
        self._factors = (shares, shares) if self.units is None else (shares * self.units, shares * self.units**2)
        self._layer_factors = [] if self.sites.source is None else self._factors_by_layer()

    @property
    def _keeps_terms(self) -> bool:
        return self.with_products or self.sites.source is not None

    def identity(self) -> Mapping[str, object]:
        return {"network": self.net, "data": self.rows, "sites": self.sites}

    def work(self, blocks: int) -> int:
        return min(blocks * self._block_rows, len(self.rows))

    def start(self) -> Sums:
        outputs = self.net.n_outputs
        products = np.zeros((outputs + 2,) * 2 if self.with_products else 0)
        return {"sums": np.zeros(3 * outputs + 1 + sum(self.net.sizes)), "products": products}

    def compute(self, block: int) -> Sums:
        rows, outputs = self.rows[self.work(block) : self.work(block + 1)], self.net.n_outputs
        terms = np.zeros((len(rows), 2 * outputs + 1 if self._keeps_terms else 0))
        sums = self._of_neurons(rows, terms) if self.sites.source is None else self._of_parameters(rows, terms)
        if not self.with_products:
            return {"sums": sums}
        features = np.column_stack([terms[:, : outputs + 1], terms[:, outputs + 1 :].sum(axis=1)])
        return {"sums": sums, "products": features.T @ features}

    def _of_neurons(self, rows: Floats, terms: Floats) -> Floats:
        packed, factors = self.net.packed(self.dtype), np.zeros((2, sum(self.net.sizes)), self.dtype)
        linear, quadratic = factors
        linear[self.sites.numbers], quadratic[self.sites.numbers] = self._factors
        if not (self.curvature or self.relative or terms.size) and _gains_from_dead_units(self.net):
            return _sum_skipping_dead_units(packed, rows, linear, quadratic)
        kept = KEEP_NOTHING._replace(terms=terms.reshape(len(rows), 1, -1)) if terms.size else KEEP_NOTHING
        return sum_derivatives(packed, rows, self.curvature, Weighting(linear, quadratic, self.relative), kept)

    def _factors_by_layer(self) -> list[Floats]:
        """For each layer, the factors as (2, n_out, n_in + 1), so that BIAS indexes the bias."""
        sites, layers = self.sites, []
        for k, parameters in enumerate(map(np.column_stack, zip(self.net.weights, self.net.biases, strict=True))):
            here, factors = slice(*np.searchsorted(sites.layer, [k + 1, k + 2])), np.zeros((2, *parameters.shape))
            factors[:, sites.neuron[here], cast(Integers, sites.source)[here]] = [row[here] for row in self._factors]
            layers.append(factors * [np.abs(parameters), parameters**2] if self.relative else factors)
        return layers

    def _of_parameters(self, rows: Floats, terms: Floats) -> Floats:
        outputs, sites = self.net.n_outputs, self.sites
        for jacobian, factors in zip(layer_jacobians(self.net, rows), self._layer_factors, strict=True):
            linear, quadratic = (jacobian.weighted(f[:, :BIAS], f[:, BIAS], 1 + n) for n, f in enumerate(factors))
            size = np.abs(jacobian.delta)
            terms[:, :outputs] += np.einsum("toi,ti->to", size, linear)
            terms[:, outputs] += np.einsum("ti,ti->t", size.sum(axis=1) ** 2, quadratic)
            terms[:, outputs + 1 :] += np.einsum("toi,toi,ti->to", size, size, quadratic)
        return np.concatenate([terms.sum(axis=0), np.zeros(outputs + sum(sites.sizes))])

    def run(self, options: RunOptions) -> Averages:
        total, outputs = run_blocks(self, **options).total, self.net.n_outputs
        means = total["sums"] / len(self.rows)
        psi, omega, chi = means[:outputs], means[outputs], means[outputs + 1 : 2 * outputs + 1]
        underflowed = chi.min() < 1e-26 and ((chi < 1e-26) & ((psi > 0) | (not self.net.is_piecewise_linear))).any()
        if self.dtype is np.float32 and (underflowed or not math.isfinite(means.sum())):
            return replace(self, dtype=np.float64).run(options)
        phi, relevance = means[2 * outputs + 1 : 3 * outputs + 1], means[3 * outputs + 1 :][self.sites.numbers]
        relevance = relevance if self.units is None else relevance * self.units
        products = total["products"] / len(self.rows) if self.with_products else None
        return Averages(psi, float(omega), chi, phi, relevance, products)


def _gains_from_dead_units(net: Network) -> bool:
    """Whether the saving outweighs padding the layers to whole tiles, and the outputs to the product's blocks."""
    if "relu" not in net.activations[:-1] or "rbf" in net.activations or net.n_outputs > LANES:
        return False
    rows = max(net.n_outputs + net.n_outputs % 2, 4)
    layers = list(zip(net.weights, net.activations, strict=True))[:-1]
    sparse = sum(
        (len(w) * (0.55 if name == "relu" else 1) + 10) * rows * (w.shape[1] + -w.shape[1] % LANES)
        for w, name in layers
    )
    return sparse < net.n_outputs * sum(w.size for w, _ in layers)


def _sum_skipping_dead_units(packed: Packed, rows: Floats, linear: Array, quadratic: Array) -> Floats:
    space = empty_workspace(packed)
    present = np.arange(space.linear.shape[1]) < packed.sizes[:, None]
    space.linear[present], space.quadratic[present] = linear, quadratic
    sums = np.zeros(3 * packed.sizes[-1] + 1)
    sum_sparse_mu(packed, rows, space, sums)
    return np.concatenate([sums, space.relevance[present]])
