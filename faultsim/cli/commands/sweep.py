"""`faultsim sweep`."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Context, Option

import faultsim as fs

from ... import limits
from ...errors import InputError
from .. import effort, options, parsing
from ..faults import make_fault

if TYPE_CHECKING:
    from ...faults import Fault

_QUADRATURE_VALUES = 64
_MOST_PERMANENT_FAULTS = 100_000


def sweep(
    context: Context,
    model: options.Model = None,
    data: options.Data = None,
    *,
    fault: Annotated[
        Literal["bit-flip", "stuck-bit", "stuck-at", "random-value", "uniform", "gaussian"],
        Option(metavar="KIND", help="bit-flip, stuck-bit, stuck-at, random-value, uniform or gaussian."),
    ] = "bit-flip",
    count: Annotated[int | None, Option(metavar="N", help="For bit-flip: how many bits flip at once.")] = None,
    value: Annotated[
        str | None, Option(metavar="WHAT", help="For stuck-bit: 0 or 1. For stuck-at: a number (0), low or high.")
    ] = None,
    low: Annotated[float | None, Option(metavar="NUMBER", help="For random-value: the lowest (-1).")] = None,
    high: Annotated[float | None, Option(metavar="NUMBER", help="For random-value: the highest (1).")] = None,
    size: options.Size = None,
    decision: options.Decision = None,
    permanent: Annotated[bool, Option("--permanent", help="A fault stays, and is judged over all inputs.")] = False,
    precision_of: Annotated[
        Literal["D", "critical", "non_finite"] | None,
        Option(help="What --precision is of. By default the critical rate, or without a decision D."),
    ] = None,
    protection: options.ProtectionOptions,
    number_format: options.FormatOptions,
    unit: options.UnitOptions,
    sites: options.SiteOptions,
    sampling: options.SamplingOptions,
    output: options.OutputOptions,
    running: options.RunOptions,
    data_options: options.DataOptions,
    model_options: options.ModelOptions,
) -> int:
    """Try every bit flip or stuck-at fault, and count the outcomes.

    A sweep that would take long is sampled instead, unless --sampling sweep is given. Gates: critical (with the
    non-finite), non_finite, accuracy_drop, D, V and U.
    """
    from ...activations import OUTPUT_ONLY
    from ...reports.sweep import GATED, sweep_section
    from ...running import shared
    from ...sites import choose_sites
    from ..subject import load_subject
    from ..task import Task

    task = Task(context, output, GATED)
    own = {"count": count, "value": parsing.number_or_word(value), "low": low, "high": high, "size": size}
    struck = make_fault(fault, {"format": "float32", "size": 0.1}, **own, **number_format.keywords(), **unit.keywords())
    net, name, samples = load_subject(model, data, model_options, data_options, task.seed)
    rule = parsing.number_or_word(decision)
    if rule is None and (samples.labels is not None or net.activations[-1] in OUTPUT_ONLY):
        rule = "argmax"
    task.require("critical", rule is not None, "--decision argmax, argmin or a threshold")
    task.require("accuracy_drop", samples.labels is not None, "--labels")
    campaign: Any = sites.keywords() | protection.keywords()
    campaign |= {"decision": rule, "labels": samples.labels, "targets": samples.targets, "permanent": permanent}
    count_of_sites = len(choose_sites(net, campaign))
    drawing, method = _drawing(sampling, net, len(samples), count_of_sites, struck, campaign)
    if drawing:
        campaign |= drawing | {"precision_of": precision_of, "seed": task.seed}
    elif precision_of is not None:
        raise InputError("--precision-of says what to sample until; give --precision too")
    run = task.running(running)
    task.show({name: net}, samples.described)

    verb: Any = fs.inject if drawing else fs.sweep
    with shared(run, jobs=1 + protection.compare_protections) as jobs:
        measured = verb(net, samples.x, struck, **campaign, **jobs)
        clipped = (
            verb(net, samples.x, struck, **campaign | {"clip": True}, **jobs)
            if protection.compare_protections
            else None
        )
    return task.deliver(sweep_section(measured, clipped, samples.input_names, samples.numbers, method))


def _values(fault: "Fault") -> int:
    """About how many a sweep tries at each site."""
    if isinstance(fault, fs.BitFlip | fs.StuckBit):
        return math.comb(len(fault.bits), getattr(fault, "count", 1))
    return 1 if isinstance(fault, fs.StuckAt) else _QUADRATURE_VALUES


def _reason_to_sample(net: "fs.Network", rows: int, sites: int, fault: "Fault", campaign: Any) -> str | None:
    if campaign["decision"] is not None and isinstance(fault, fs.Uniform | fs.Gaussian | fs.RandomValue):
        return "Quadrature resolves a critical rate only coarsely"
    values = _values(fault)
    too_many = values > limits.VARIANTS.most or (
        campaign["permanent"] and sites * values > limits.PERMANENT_FAULTS.most
    )
    if too_many or rows * sites * values * effort.presentation(net) > effort.EXHAUSTIVE:
        return f"A whole sweep is about {rows * sites * values:.2g} presentations"
    return None


def _drawing(
    asked: options.SamplingOptions, net: "fs.Network", rows: int, sites: int, fault: "Fault", campaign: Any
) -> tuple[dict[str, Any], list[str]]:
    """The keywords of `inject`, none for a whole sweep, and what to say of the choice."""
    left_open = asked == options.SamplingOptions()
    reason = _reason_to_sample(net, rows, sites, fault, campaign) if left_open else None
    if asked.sampling == "sweep" or (left_open and reason is None):
        return {}, []
    notes = [f"{reason}; --sampling sweep runs it all the same."] if reason else []
    stopping, said = effort.stopping(asked, net, rows, effort.SAMPLED_SWEEP)
    if campaign["permanent"] and said:
        stopping = {"passes": min(stopping["passes"], _MOST_PERMANENT_FAULTS)}
        said = [f"{stopping['passes']:,} faults were asked for; --passes changes that."]
    return {"sampling": asked.sampling or "independent", **stopping}, notes + said
