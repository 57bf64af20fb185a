"""`analyze`: the first-order model of Minai & Williams (1994), whose equation numbers these are."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .activations import OUTPUT_ONLY
from .averages import Averages, AveragesJob
from .checks import Floats
from .errors import InputError
from .faults import Noise
from .hardware import neuron_statistics
from .jacobians import Curvature, check_curvature
from .network import Network
from .precision import strains_float32
from .records import METRICS, Deviation, Record
from .running import RunOptions
from .sites import SiteOptions, Sites, choose_sites, noise_units, split_options

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Record):
    """D, V and U to first order (eqns 8, 10 and 13)."""

    fault: Noise
    D: float
    V: float
    U: float
    bound: float | None
    """The estimate of the model error (eqn 23): no guarantee, and None where the network has kinks."""
    most_relevant: tuple[int, ...] | None
    """The neuron that this kind of fault hurts most; None for parameters."""
    _outputs: dict[str, Floats]
    _stderr: Callable[[], Deviation]

    @property
    def by_output(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._outputs).rename_axis("output")

    @cached_property
    def population_stderr(self) -> Deviation:
        """How far other inputs from the same source would move the prediction. It takes one more sweep of mu."""
        return self._stderr()

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({"predicted": [self.D, self.V, self.U]}, index=METRICS)

    def to_dict(self) -> dict[str, Any]:
        return {"fault": repr(self.fault), "D": self.D, "V": self.V, "U": self.U, "bound": self.bound}

    def _heading(self) -> str:
        return f"First order for {self.fault}; " + (
            "no error estimate" if self.bound is None else f"error estimate {self.bound:.3g}"
        )


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Record):
    """What one sweep of derivatives says of a network."""

    net: Network
    input_names: tuple[str, ...] | None
    _rows: Floats
    _sites: Sites
    _curvature: Curvature
    _run: RunOptions
    _sweeps: dict[tuple[bool, bool, bool], Averages] = field(default_factory=dict)

    def _sweep(self, sites: Sites, fault: Noise | None = None, *, with_products: bool = False) -> Averages:
        """The averages for a fault of this kind, which serve for every size."""
        relative, per_std = (fault.relative, fault.per_std) if fault else (False, False)
        known = self._sweeps if sites is self._sites else {}
        if (key := (relative, per_std, with_products)) not in known:
            units = noise_units(self.net, self._rows, sites, fault) if fault else None
            curvature = self._curvature if not (with_products or self.net.is_piecewise_linear) else None
            dtype = np.float64 if strains_float32(self.net, self._rows) else np.float32
            job = AveragesJob(self.net, self._rows, sites, units, relative, curvature, with_products, dtype)
            known[key] = job.run(self._run)
        return known[key]

    @property
    def _plain(self) -> Averages:
        return self._sweep(self._sites)

    @property
    def robustness(self) -> float:
        """r: the reciprocal of the mean relevance (eqn 26)."""
        mean = float(self._plain.psi.sum())
        return 1 / mean if mean else math.inf

    @property
    def omega(self) -> float:
        """Eqn 11."""
        return self._plain.omega

    @property
    def chi(self) -> float:
        """Eqn 14, summed over the outputs."""
        return float(self._plain.chi.sum())

    @property
    def psi(self) -> float:
        """The sum of the squares of each output's psi_i (eqn 15)."""
        return float((self._plain.psi**2).sum())

    @property
    def phi(self) -> float | None:
        """The mean of |lambda| (eqn 21), or None where the network has kinks or no curvature was asked for."""
        return float(self._plain.phi.sum()) if self._curvature else None

    @property
    def neuron_calls(self) -> int:
        """NC (eqn 24): the multiply-adds of the mu sweep over all the inputs."""
        *hidden, last = (matrix.size for matrix in self.net.weights)
        last *= self.net.n_outputs if self.net.activations[-1] in OUTPUT_ONLY else 1
        return len(self._rows) * (self.net.n_outputs * sum(hidden) + last)

    @property
    def _rho(self) -> Floats:
        return self._plain.relevance

    @property
    def relevance(self) -> "pd.Series":
        """rho (eqn 25), by layer and neuron."""
        import pandas as pd

        return pd.Series(self._rho, self._sites.index(), name="relevance")

    @cached_property
    def scaled_relevance(self) -> "pd.Series":
        """rho times the neuron's standard deviation, which rescaling a ReLU or linear unit leaves alone."""
        return (self.relevance * neuron_statistics(self.net, self._rows).std[self._sites.numbers]).rename(
            "scaled_relevance"
        )

    @property
    def total_relevance(self) -> float:
        """R (eqn 27a)."""
        return float(self._rho.sum())

    @property
    def entropy(self) -> float:
        """H (eqn 27c): at most ln(sites), where relevance is spread evenly."""
        shares = self._rho[self._rho > 0] / self.total_relevance
        return abs(float(shares @ np.log(shares)))

    @property
    def most_relevant(self) -> tuple[int, ...]:
        """(layer, neuron)."""
        return self._sites.key(int(self._rho.argmax()))

    def predict(self, fault: Noise, **where: Unpack[SiteOptions]) -> Prediction:
        """First-order D, V and U, on the sites that were analysed unless others are chosen.

        Absolute faults cost nothing. Relative and ``per_std`` ones take one more sweep, which serves all their sizes.
        """
        if not isinstance(fault, Noise):
            raise InputError(f"first order covers Uniform and Gaussian faults, not {fault!r}; use inject or sweep")
        if unknown := split_options(where)[1]:
            raise TypeError(f"got an unexpected keyword argument {next(iter(unknown))!r}")
        sites = choose_sites(self.net, where) if where else self._sites
        averages = self._sweep(sites, fault)
        means, squares = fault.mean_abs * averages.psi, fault.mean_square * averages.chi
        outputs = {"D": means, "V": np.maximum(squares - means**2, 0)}
        bound = most_relevant = None
        if sites.source is None:
            most_relevant = sites.key(int(averages.relevance.argmax()))
        if self._curvature and sites.source is None:
            outputs["bound"] = fault.mean_square / 2 * averages.phi
            bound = float(outputs["bound"].sum())
        deviation = Deviation.from_moments(means, squares, fault.mean_square * averages.omega)
        return Prediction(
            fault,
            **asdict(deviation),
            bound=bound,
            most_relevant=most_relevant,
            _outputs=outputs,
            _stderr=partial(self._stderr, sites, fault),
        )

    def _stderr(self, sites: Sites, fault: Noise) -> Deviation:
        averages, inputs = self._sweep(sites, fault, with_products=True), len(self._rows)
        assert averages.products is not None
        psi, m1, m2 = averages.psi, fault.mean_abs, fault.mean_square
        means = np.array([*psi, averages.omega, averages.chi.sum()])
        # To first order D, V and U are linear in an input's (psi..., omega, chi).
        ones = np.ones_like(psi)
        slopes = np.array([[*m1 * ones, 0, 0], [*-2 * m1**2 * psi.sum() * ones, m2, 0], [*-2 * m1**2 * psi, 0, m2]])
        variances = np.einsum("ki,ij,kj->k", slopes, averages.products - np.outer(means, means), slopes)
        return Deviation(*(math.sqrt(max(v, 0) / (inputs - 1)) if inputs > 1 else math.inf for v in variances))

    def to_frame(self) -> "pd.DataFrame":
        """The neurons, most relevant first."""
        relevance = self.relevance
        table = relevance.to_frame().assign(
            share=relevance / (self.total_relevance or 1), scaled_relevance=self.scaled_relevance
        )
        return table.sort_values("relevance", ascending=False, kind="stable")

    def to_dict(self) -> dict[str, Any]:
        names = (
            "robustness",
            "total_relevance",
            "entropy",
            "omega",
            "chi",
            "psi",
            "phi",
            "neuron_calls",
            "most_relevant",
        )
        return {name: getattr(self, name) for name in names} | {"inputs": len(self._rows), "sites": len(self._sites)}

    def _heading(self) -> str:
        return (
            f"Robustness r = {self.robustness:.4g} over {len(self._rows):,} inputs; R = {self.total_relevance:.4g}, "
            f"H = {self.entropy:.3f} of at most {math.log(len(self._sites)):.3f}"
        )


class AnalysisOptions(SiteOptions, total=False):
    progress: bool | None


def analyze(
    net: Network,
    x: ArrayLike,
    curvature: Curvature = "exact",
    threads: int | None = None,
    **options: Unpack[AnalysisOptions],
) -> Sensitivity:
    """Characterise ``net`` over the inputs ``x`` by one sweep of derivatives. It never holds mu for all inputs.

    ``curvature`` chooses the lambda behind the error estimate: ``"exact"``, ``"paper"``, or ``None`` for no estimate.
    """
    check_curvature(net, curvature)
    where, run = split_options(options)
    sites = choose_sites(net, where)
    if sites.source is not None:
        raise InputError(f"analyze ranks neurons; for {sites.on}, call .predict(fault, on={sites.on!r}) on its result")
    run["threads"] = threads
    # A copy, since later predictions may read the inputs again after the caller has changed them.
    rows = checks.frozen(checks.as_rows(x, net.n_inputs), "x")
    curvature = None if any(name.has_kink for name in net.activations) else curvature
    sensitivity = Sensitivity(net, checks.column_names(x, net.n_inputs), rows, sites, curvature, run)
    sensitivity._sweep(sites)
    return sensitivity
