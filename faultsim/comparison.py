"""`compare`: the first-order model beside measurement."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .analysis import Sensitivity, analyze
from .errors import InputError
from .faults import Noise, Uniform
from .injection.measurement import Measurement
from .injection.verbs import inject, sweep
from .jacobians import Curvature
from .network import Network
from .records import METRICS, Z_95
from .running import RunOptions, shared
from .sites import SiteOptions, split_options

if TYPE_CHECKING:
    import pandas as pd

DELTAS = (0.1, 0.2, 0.3, 0.4, 0.5)


class ComparisonOptions(SiteOptions, RunOptions, total=False):
    pass


def compare(
    net: Network | Sequence[Network] | Mapping[Any, Network],
    x_eval: ArrayLike,
    x_test: ArrayLike | None = None,
    deltas: Iterable[float] = DELTAS,
    *,
    fault: Noise = Uniform(1.0),  # noqa: B008 (immutable)
    sampling: Literal["independent", "balanced", "sweep"] = "independent",
    passes: int | None = None,
    precision: float | None = None,
    curvature: Curvature = "exact",
    seed: int = 0,
    **options: Unpack[ComparisonOptions],
) -> "pd.DataFrame":
    """Predict on ``x_eval`` and measure on ``x_test`` (by default the same inputs), for ``fault`` at each size.

    There is a row for each size, and for each network if ``net`` is a population. For X in D, V and U the columns are
    ``X_predicted``, ``X_measured``, the reach of the 95% interval of each (``X_predicted_margin``,
    ``X_measured_margin``) and of their difference (``X_margin``). Where the inputs differ, these allow for it.
    ``model_error`` is l, the sum over the outputs of the error in D; ``bound`` is its estimate, NaN if there is none.
    """
    import pandas as pd

    checks.one_of(sampling, "sampling", ("independent", "balanced", "sweep"))
    if sampling == "sweep" and not (passes is None and precision is None):
        raise InputError("a sweep does not sample; leave out passes and precision, or choose another sampling")
    if not isinstance(fault, Noise):
        raise InputError(f"first order covers Uniform and Gaussian faults, not {fault!r}; use inject or sweep")
    faults = [
        fault.resized(delta) for delta in np.ravel(list(deltas) if isinstance(deltas, Iterable) else deltas).tolist()
    ]
    population = dict(net) if isinstance(net, Mapping) else dict(enumerate(net if isinstance(net, Sequence) else [net]))
    if not faults or not population:
        raise InputError("there is nothing to compare; give at least one network and one fault size")
    where, given = split_options(options)
    same_inputs = x_test is None or np.array_equal(x_eval, x_test)
    x_test = x_eval if x_test is None else x_test
    of_neurons, of_parameters = apart(where)
    rows: list[dict[str, Any]] = []
    with shared(given, jobs=len(faults) * len(population)) as run:
        settings: dict[str, Any] = {**where, **run}
        for number, (name, network) in enumerate(population.items()):
            sensitivity = analyze(
                network, x_eval, None if of_parameters else curvature, run.get("threads"), **of_neurons
            )
            for each in faults:
                if sampling == "sweep":
                    measured = sweep(network, x_test, each, **settings)
                else:
                    own = (checks.as_seed(seed) + number) % 2**63
                    measured = inject(
                        network,
                        x_test,
                        each,
                        passes=passes,
                        sampling=sampling,
                        precision=precision,
                        seed=own,
                        **settings,
                    )
                row = side_by_side(sensitivity, measured, each, of_parameters, same_inputs)
                rows.append(row if isinstance(net, Network) else {"network": name, **row})
    return pd.DataFrame(rows)


def apart(where: SiteOptions) -> tuple[SiteOptions, SiteOptions]:
    """The choice of sites for `analyze`, which takes neurons, and for `predict`, which takes parameters."""
    return (where, {}) if where.get("on", "neurons") == "neurons" else ({}, where)


def side_by_side(
    sensitivity: Sensitivity, measured: Measurement, fault: Noise, where: SiteOptions, same_inputs: bool
) -> dict[str, Any]:
    """One row of `compare`. ``where`` chooses parameters as sites; neurons are those that were analysed."""
    predicted = sensitivity.predict(fault, **where)
    row: dict[str, Any] = {"delta": fault.size}
    for name in METRICS:
        of_predicted = 0.0 if same_inputs else Z_95 * getattr(predicted.population_stderr, name)
        of_measured = Z_95 * getattr(measured.stderr if same_inputs else measured.population_stderr, name)
        row |= {
            f"{name}_predicted": getattr(predicted, name),
            f"{name}_predicted_margin": of_predicted,
            f"{name}_measured": getattr(measured, name),
            f"{name}_measured_margin": of_measured,
            f"{name}_margin": math.hypot(of_predicted, of_measured),
        }
    row["model_error"] = float(np.abs(measured.by_output["D"].to_numpy() - predicted.by_output["D"].to_numpy()).sum())
    row["bound"] = math.nan if predicted.bound is None else predicted.bound
    if not where:
        row |= {
            "robustness": sensitivity.robustness,
            "mru_predicted": predicted.most_relevant,
            "mru_measured": measured.most_relevant,
        }
    return row | {"presentations": measured.presentations, "blocks": measured.blocks, "stopped_by": measured.stopped_by}


def mru_rate(table: "pd.DataFrame") -> "pd.Series":
    """For each fault size of a `compare` table, the share of networks whose most relevant unit was predicted."""
    if "mru_predicted" not in table:
        raise InputError("only neurons have a most relevant unit; compare with on='neurons'")
    return (table["mru_predicted"] == table["mru_measured"]).groupby(table["delta"]).mean().rename("mru_rate")
