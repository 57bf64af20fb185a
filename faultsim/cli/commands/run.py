"""`faultsim run`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from typer import Context, Option

import faultsim as fs

from .. import effort, options, parsing
from ..faults import make_fault


def run(
    context: Context,
    model: options.Model = None,
    data: options.Data = None,
    *,
    fault: options.Noise = "uniform",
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
    order stops being trustworthy. Gates: D, V and U, at the worst size.
    """
    from ...records import METRICS
    from ...reports.run import run_section
    from ...sites import choose_sites
    from ..comparing import compare_widely
    from ..subject import load_subject, read_test
    from ..task import Task

    task = Task(context, output, METRICS)
    deltas = dict.fromkeys(parsing.numbers(sizes, "--sizes"))
    faults = [make_fault(fault, {}, size=size, **unit.keywords()) for size in deltas]
    net, name, samples = load_subject(model, data, model_options, data_options, task.seed)
    tested = samples if test is None else read_test(test, net, data_options, samples, task.seed)
    where: Any = sites.keywords()
    choose_sites(net, where)
    measure, method = _measurement(sampling, net, len(tested), task.seed)
    run = task.running(running)
    task.show({name: net}, samples.described, *([] if test is None else [f"measured on {tested}"]))

    notes = []
    analysed = samples.sample(data_options.rows or effort.rows_to_analyze(net), task.seed)
    if analysed is not samples:
        notes.append(f"First order was worked out on {len(analysed):,} of the inputs; --rows {len(samples)} takes all.")
    if analysed is not tested:
        notes.append("Prediction and measurement had different inputs, and their intervals allow for that.")
    if curvature is None and sites.on == "neurons" and not any(each.has_kink for each in net.activations):
        if effort.affords_curvature(net, len(analysed)):
            curvature = "exact"
        else:
            notes.append("The estimate of the model error was left out as slow; --curvature exact adds it.")
    lambdas = None if curvature == "none" else curvature
    comparison = compare_widely(net, analysed, tested, faults, measure, lambdas, where, **run)
    return task.deliver(run_section(comparison, notes + method))


def _measurement(
    asked: options.SamplingOptions, net: "fs.Network", rows: int, seed: int
) -> "tuple[Callable[..., fs.Measurement], list[str]]":
    if asked.sampling == "sweep":
        return fs.sweep, []
    stopping, said = effort.stopping(asked, net, rows, effort.CAMPAIGN)
    return partial(fs.inject, sampling=asked.sampling or "independent", seed=seed, **stopping), said
