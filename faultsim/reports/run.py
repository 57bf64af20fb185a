"""The section of `faultsim run`: first order beside measurement, and where the network is weak."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

import faultsim as fs

from ..analysis import Prediction, Sensitivity
from ..faults import Noise
from ..injection.measurement import Measurement
from ..records import METRICS, Z_95
from . import trust
from .section import Chart, Section, Table
from .wording import counted, number, percent, site_name, stopped_early, with_margin, with_names

_SHOWN = 10
_MEANINGS = {
    "D": "D, the mean deviation of the outputs",
    "V": "V, the variance of that deviation",
    "U": "U, the sum of each output's variance",
}


@dataclass(frozen=True)
class Comparison:
    sensitivity: Sensitivity
    predicted: Sequence[Prediction]
    measured: Sequence[Measurement]
    table: pd.DataFrame
    """As `compare` gives it, a row for each of the above, with the column ``asked`` false for sizes tried beyond."""
    input_names: Sequence[str] | None


def describe_fault(fault: Noise) -> str:
    unit = " times the value" if fault.relative else " of the site's standard deviations" if fault.per_std else ""
    spread = "within ±" if isinstance(fault, fs.Uniform) else "with sigma "
    return f"{type(fault).__name__.lower()} noise {spread}{fault.size:g}{unit}"


def run_section(comparison: Comparison, method: Sequence[str]) -> Section:
    table = comparison.table.assign(**{f"{name}_trust": trust.judge(comparison.table, name) for name in METRICS})
    asked = table[table["asked"]]
    largest = comparison.measured[int(asked["delta"].argmax())]
    neurons = _neurons(comparison, int(asked["delta"].argmax()))
    tables = [
        Table("comparison", table, "Predicted to first order, and measured, with 95% intervals", _side_by_side(table)),
        neurons,
        Table("outputs", _by_output(comparison)),
    ]
    if largest.on != "neurons":
        tables.append(Table("sites", largest.sites.reset_index()))
    verdict = [_deviation(largest), *trust.verdict(table), *_weakness(comparison, largest)]
    return Section(
        "run",
        "Predicted and measured deviation",
        verdict,
        [*method, *_precision(comparison.measured)],
        tables,
        _charts(comparison, asked),
        {"sensitivity": comparison.sensitivity.to_dict(), "first_order_holds_up_to": trust.limits(table)},
        {
            name: float((asked[f"{name}_measured"] + asked[f"{name}_measured_margin"]).max(skipna=False))
            for name in METRICS
        },
        [each.blocks for each in comparison.measured],
    )


def _deviation(measured: Measurement) -> str:
    assert isinstance(measured.fault, Noise)
    return (f"A single fault in the {measured.on}, {describe_fault(measured.fault)}, moves the outputs by "
            f"D = {with_margin(measured.D, measured.interval()[1] - measured.D)} on average.")  # fmt: skip


def _weakness(comparison: Comparison, measured: Measurement) -> list[str]:
    sensitivity, names = comparison.sensitivity, comparison.input_names
    relevance, total = sensitivity.relevance, sensitivity.total_relevance
    if not total:
        return ["The robustness r is infinite: to first order, no neuron moves the outputs on these inputs."]
    half = int((relevance.sort_values(ascending=False).cumsum() < total / 2).sum()) + 1
    name, share = _in_prose(sensitivity.most_relevant, names), percent(relevance.max() / total)
    weakest = (
        f"The robustness is r = {number(sensitivity.robustness)}. Most relevant is {name}, with {share} of the whole"
    )
    if measured.on == "neurons":
        worst, expected = (measured.sites.loc[site] for site in (measured.most_relevant, sensitivity.most_relevant))
        if worst["D"] - expected["D"] > Z_95 * (worst["stderr"] + expected["stderr"]):
            weakest += f"; yet the largest faults did most harm at {_in_prose(measured.most_relevant, names)}"
    return [
        f"{weakest}.",
        f"Half of the relevance lies in {half:,} of {counted(len(relevance), 'neuron')} (entropy H = "
        f"{sensitivity.entropy:.3g}; an even spread has {math.log(len(relevance)):.3g}).",
    ]


def _in_prose(neuron: Sequence[int], input_names: Sequence[str] | None) -> str:
    name = site_name(neuron, input_names)
    return f"the input {name}" if input_names and neuron[0] == 0 else name


def _precision(measured: Sequence[Measurement]) -> list[str]:
    presentations = counted(sum(each.presentations for each in measured), "presentation")
    how = "quadrature" if measured[0].method == "sweep" else f"{measured[0].method} sampling"
    reached = max(each.precision("D") for each in measured)
    exact = how == "quadrature" and all(each.stopped_by == "end" for each in measured)
    outcome = "there is no sampling error" if exact else f"D is known to ±{percent(reached, 2)} or better"
    stopped = stopped_early(each.stopped_by for each in measured)
    return [f"Measured by {how} in {presentations}{stopped}: for these inputs {outcome}."]


def _side_by_side(table: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "": name,
            "size": f"{row['delta']:g}" + " (added)" * (not row["asked"]),
            "predicted": with_margin(row[f"{name}_predicted"], row[f"{name}_predicted_margin"]),
            "measured": with_margin(row[f"{name}_measured"], row[f"{name}_measured_margin"]),
            "off by": _signed(row[f"{name}_predicted"], row[f"{name}_measured"]),
            "first order": row[f"{name}_trust"],
        }
        | ({"error l": row["model_error"], "estimate of l": row["bound"]} if name == "D" else {})
        for name in METRICS
        for row in table.sort_values("delta").to_dict("records")
    ]
    return pd.DataFrame(rows).dropna(axis="columns", how="all").astype(object).fillna("")


def _signed(predicted: float, measured: float) -> str:
    return f"{predicted / measured - 1:+.1%}" if 0 < measured < math.inf else number(None)


def _neurons(comparison: Comparison, size: int) -> Table:
    table, measured = comparison.sensitivity.to_frame(), comparison.measured[size]
    if measured.on == "neurons":
        table = table.join(measured.sites[["D", "stderr"]].add_prefix("measured_"))
    table = with_names(table, comparison.input_names)
    top = table.head(_SHOWN)
    shown = pd.DataFrame(
        {
            "neuron": top["name"],
            "relevance": top["relevance"],
            "share": top["share"].map(percent),
            "times its std": top["scaled_relevance"],
        }
    )
    if measured.on == "neurons":
        shown[f"measured D at size {comparison.predicted[size].fault.size:g}"] = top["measured_D"]
    return Table("neurons", table, "The most relevant neurons", shown)


def _by_output(comparison: Comparison) -> pd.DataFrame:
    sides = zip(comparison.predicted, comparison.measured, strict=True)
    tables = {
        predicted.fault.size: predicted.by_output.add_suffix("_predicted").join(
            measured.by_output.add_suffix("_measured")
        )
        for predicted, measured in sides
    }
    return pd.concat(tables, names=["delta"]).reset_index()


def _charts(comparison: Comparison, asked: pd.DataFrame) -> list[Chart]:
    relevance, names = comparison.sensitivity.relevance, comparison.input_names

    def against_size(name: str) -> Chart:
        caption = f"{_MEANINGS[name]}: predicted and measured, with 95% intervals."
        return Chart(name, caption, lambda ax: fs.plots.predicted_and_measured(asked, name, ax))

    return [
        *map(against_size, METRICS),
        Chart("map", "Relevance by layer: the darker a neuron, the more it moves the outputs.",
              lambda ax: fs.plots.relevance_map(relevance, ax)),
        Chart("ranked", "The most relevant neurons.",
              lambda ax: fs.plots.ranked_neurons(relevance, input_names=names, ax=ax)),
        Chart("spread", "How evenly relevance is spread.", lambda ax: fs.plots.relevance_spread(relevance, ax)),
    ]  # fmt: skip
