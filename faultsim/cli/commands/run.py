"""`faultsim run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Context, Option

import faultsim as fs

from .. import effort, options, parsing
from ..faults import make_fault

if TYPE_CHECKING:
    from ...faults import Noise
    from ...reports.run import Comparison
    from ..subject import Samples

_SMALLER = (0.3, 0.1, 0.03, 0.01, 0.001)
"""Shares of the smallest size, tried in turn if first order fails there."""


def run(
    context: Context,
    model: options.Model = None,
    data: options.Data = None,
    *,
    fault: Annotated[Literal["uniform", "gaussian"], Option(help="The kind of noise.")] = "uniform",
    sizes: Annotated[
        str, Option("--sizes", "--deltas", metavar="LIST", help="delta_m for uniform noise, sigma for gaussian.")
    ] = "0.1,0.2,0.3,0.4,0.5",
    test: options.Test = None,
    curvature: Annotated[
        Literal["exact", "paper", "none"] | None,
        Option(help="The lambda behind the error estimate. By default exact, unless that is slow."),
    ] = None,
    unit: options.UnitOptions,
    sites: options.SiteOptions,
    sampling: options.SamplingOptions,
    output: options.OutputOptions,
    running: options.RunOptions,
    data_options: options.DataOptions,
    model_options: options.ModelOptions,
) -> int:
    """Predict and measure how single faults move the output.

    Shows D, V and U to first order and by injection, the robustness r, the most relevant neurons, and where first
    order stops being trustworthy. --fail-above takes D, V and U, at the worst size.
    """
    from ...records import METRICS
    from ...reports.run import run_section
    from ...sites import choose_sites
    from ..subject import load_subject, read_test
    from ..task import Task

    task = Task(context, output, METRICS)
    deltas = dict.fromkeys(parsing.numbers(sizes, "--sizes"))
    faults = [make_fault(fault, {}, size=size, **unit.keywords()) for size in deltas]
    net, name, samples = load_subject(model, data, model_options, data_options, task.seed)
    tested = samples if test is None else read_test(test, net, data_options, samples, task.seed)
    where: Any = sites.keywords()
    choose_sites(net, where)
    stopping, method = effort.stopping(sampling, net, len(tested), effort.CAMPAIGN)
    run = task.running(running)
    task.show({name: net}, samples, *([] if test is None else [f"measured on {tested}"]))

    analysed = samples.sample(data_options.rows or effort.rows_to_analyze(net), task.seed)
    notes = _notes_on_inputs(samples, analysed, test)
    if curvature is None and not any(each.has_kink for each in net.activations):
        curvature = "exact" if effort.affords_curvature(net, len(analysed)) else "none"
        notes += ["The estimate of the model error was left out as slow; --curvature exact adds it."] * (
            curvature == "none"
        )
    campaign = (
        {} if sampling.sampling == "sweep" else {"sampling": sampling.sampling or "independent", "seed": task.seed}
    )
    comparison = _compare(
        net,
        analysed,
        tested,
        faults,
        None if curvature == "none" else curvature,
        where,
        campaign and campaign | stopping,
        run,
    )
    return task.deliver(run_section(comparison, notes + (method if campaign else [])))


def _notes_on_inputs(samples: "Samples", analysed: "Samples", test: Path | None) -> list[str]:
    notes = []
    if analysed is not samples:
        notes.append(f"First order was worked out on {len(analysed):,} of the inputs; --rows {len(samples)} takes all.")
    if analysed is not samples or test is not None:
        notes.append("Prediction and measurement had different inputs, and their intervals allow for that.")
    return notes


def _compare(
    net: "fs.Network",
    analysed: "Samples",
    tested: "Samples",
    faults: "list[Noise]",
    curvature: Literal["exact", "paper"] | None,
    where: Any,
    campaign: dict[str, Any],
    run: Any,
) -> "Comparison":
    """As `compare` does, but keeping the analysis and the measurements. Without a ``campaign``, by quadrature."""
    import numpy as np
    import pandas as pd

    from ...comparison import _side_by_side
    from ...reports import trust
    from ...reports.run import Comparison
    from ...running import shared

    of_neurons, of_parameters = (where, {}) if where["on"] == "neurons" else ({}, where)
    same_inputs = np.array_equal(analysed.x, tested.x)
    verb: Any = fs.inject if campaign else fs.sweep
    measured, rows, faults = [], [], list(faults)

    def measure(fault: "Noise", *, asked: bool) -> str:
        measured.append(verb(net, tested.x, fault, **where, **campaign, **jobs))
        rows.append(_side_by_side(sensitivity, measured[-1], fault, of_parameters, same_inputs) | {"asked": asked})
        return str(trust.judge(pd.DataFrame(rows[-1:]), "D").item())

    sensitivity = fs.analyze(net, analysed.x, None if of_parameters else curvature, run["threads"], **of_neurons)
    with shared(run, jobs=len(faults)) as jobs:
        judged = {fault: measure(fault, asked=True) for fault in faults}
        smallest = min(faults, key=lambda fault: fault.size)
        for share in _SMALLER if judged[smallest] == trust.FAILS else ():
            faults.append(smallest.resized(float(f"{smallest.size * share:.3g}")))
            if measure(faults[-1], asked=False) == trust.HOLDS:
                break
    predicted = [sensitivity.predict(fault, **of_parameters) for fault in faults]
    return Comparison(sensitivity, predicted, measured, pd.DataFrame(rows), analysed.input_names)
