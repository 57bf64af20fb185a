"""Each job as a public call of faultsim, with the work that it stands for."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

import faultsim as fs

from .workloads import ANALYZE, DELTA_M, FEEDBACK_LAGS, INDEX, INJECT, TOLERANCE, Workload


class Job(NamedTuple):
    call: Callable[[], Any]
    """It returns D, r or the losses."""
    work: int
    """Presentations, inputs or draws."""
    multiply_adds: float
    """Of the dense arithmetic, whatever the kernels skip; NaN where there is no agreed count."""


def _weights(net: fs.Network, first: int = 0) -> int:
    return sum(matrix.size for matrix in net.weights[first:])


def campaign(
    workload: Workload, sampling: Literal["independent", "balanced"], fault: Any = None, **options: Any
) -> Job:
    net, x, fault = workload.net, workload.rows(), fault or fs.Uniform(DELTA_M)
    passes = workload.passes if sampling == "independent" else workload.rounds * workload.sites
    # A fault costs a column of the next layer, and the whole of each layer after that.
    a_round = sum(matrix.size + matrix.shape[1] * _weights(net, k + 1) for k, matrix in enumerate(net.weights))
    return Job(
        lambda: fs.inject(net, x, fault, passes=passes, sampling=sampling, progress=False, **options).D,
        len(x) * passes,
        len(x) * (_weights(net) + passes * a_round / workload.sites),
    )


def analysis(workload: Workload, curvature: Literal["exact", "paper"] | None = None, **options: Any) -> Job:
    net, x = workload.net, workload.rows()
    return Job(
        lambda: fs.analyze(net, x, curvature, progress=False, **options).robustness,
        len(x),
        math.nan if curvature else len(x) * (_weights(net) + fs.analyze(net, x[:1], None).neuron_calls),
    )


def _index(model: Any, x: Any, workload: Workload, draws: int, **options: Any) -> Job:
    fault = fs.Uniform(TOLERANCE, relative=True)
    return Job(
        lambda: fs.robustness_index(model, x, None, fault, draws=draws, progress=False, **options).losses,
        draws,
        draws * workload.inputs * _weights(workload.net),
    )


def open_loop(workload: Workload, **options: Any) -> Job:
    return _index(workload.net, workload.rows(), workload, workload.draws, **options)


def closed_loop(workload: Workload, **options: Any) -> Job:
    model = fs.DynamicModel(workload.net, "noe", input_lags=(0,), output_lags=FEEDBACK_LAGS)
    # The steps before the largest lag are not predicted.
    u = np.pad(workload.rows()[:, : model.n_inputs], ((model.largest_lag, 0), (0, 0)))
    return _index(model, u, workload, workload.loop_draws, **options)


def forward(workload: Workload) -> Job:
    return Job(partial(workload.net, workload.rows()), workload.inputs, workload.inputs * _weights(workload.net))


class Kind(NamedTuple):
    job: Callable[[Workload], Job]
    program: str
    """Its twin in `in_jax`."""
    unit: str


KINDS = {
    INJECT[0]: Kind(partial(campaign, sampling="independent"), "independent", "presentations"),
    INJECT[1]: Kind(partial(campaign, sampling="balanced"), "balanced", "presentations"),
    **dict.fromkeys(ANALYZE, Kind(analysis, "first_order", "inputs")),
    INDEX[0]: Kind(open_loop, "open_loop", "draws"),
    INDEX[1]: Kind(closed_loop, "closed_loop", "draws"),
}
