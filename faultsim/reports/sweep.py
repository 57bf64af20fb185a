"""The section of `faultsim sweep`: what faults do, where they do it, and what protection buys."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import faultsim as fs

from ..injection.measurement import OUTCOMES, Measurement
from ..injection.permanent import PermanentMeasurement
from ..names import layer_name
from ..records import METRICS
from .section import Chart, Section, Table
from .wording import counted, listed, number, percent, percent_range, site_name, stopped_early, with_margin, with_names

GATED = (*METRICS, "critical", "non_finite", "accuracy_drop")
_SHOWN = 10
_HARM_LEFT = 0.1


def sweep_section(
    measured: Measurement,
    clipped: Measurement | None,
    input_names: Sequence[str] | None,
    input_numbers: NDArray[np.int64],
    method: Sequence[str],
) -> Section:
    """``clipped`` is the same campaign with clipping, if there was one. ``input_numbers`` are rows of the data."""
    campaigns = [measured] if clipped is None else [measured, clipped]
    curves = _shielding(campaigns)
    layers, sites = measured.rates_by("layer"), _sites(measured, input_names)
    tables = [_outcomes(measured), _layers(measured, layers), sites, _worst(measured, input_names, input_numbers)]
    charts = [Chart("layers", "Outcomes by layer.", lambda ax: fs.plots.outcomes_by_layer(measured, ax))]
    if _in_bits(measured):
        tables.append(Table("bits", measured.rates_by("layer", "bit").reset_index()))
        charts.insert(0, _heat_map(measured))
    if isinstance(measured, PermanentMeasurement):
        tables.append(Table("faults", measured.faults.reset_index()))
    if curves is not None:
        tables.append(Table("protection", curves))
        caption = "The harmful faults that remain as the worst sites or bits are shielded."
        charts.append(Chart("protection", caption, lambda ax: fs.plots.protection_curve(curves, ax)))
    verdict = [
        _rates(measured),
        *_where(measured, layers),
        _deviation(measured),
        *_accuracy(measured),
        *_worst_in_place(measured, input_names),
        *_protection(curves, clipped),
    ]
    return Section(
        "sweep",
        "Outcomes of single faults",
        verdict,
        [*method, _coverage(measured)],
        tables,
        charts,
        {"measurement": measured.to_dict(), "clipped": clipped and clipped.to_dict()},
        _upper_ends(measured),
        [each.blocks for each in campaigns],
    )


def _in_bits(measured: Measurement) -> bool:
    return isinstance(measured.fault, fs.BitFlip | fs.StuckBit)


def _harm(table: pd.DataFrame) -> "pd.Series[float]":
    return table["critical"] + table["non_finite"]


def _rate(measured: Measurement, *outcomes: str) -> float:
    return float(sum(measured.outcomes[name] for name in outcomes) / sum(measured.outcomes.values()))


def _upper_ends(measured: Measurement) -> dict[str, float]:
    ends = {name: measured.interval(name)[1] for name in (*METRICS, "non_finite")}
    if measured.decision is not None:  # A fault that ends in NaN must not pass a gate on critical ones.
        ends["critical"] = min(measured.interval("critical")[1] + ends["non_finite"], 1)
    return ends | ({"accuracy_drop": measured.accuracy.drop_interval[1]} if measured.accuracy else {})


def _rates(measured: Measurement) -> str:
    def share(outcome: str) -> str:
        low, high = measured.interval(outcome)
        return percent(_rate(measured, outcome)) + (f" ({percent_range(low, high)})" if low < high else "")

    decision = measured.decision
    effect = f"change the {decision}" if isinstance(decision, str) else f"move the outputs by more than {decision}"
    parts = [] if decision is None else [f"{share('critical')} are critical (they {effect})"]
    parts += [f"{share('non_finite')} make an output non-finite", f"{share('masked')} are masked"]
    kind = "permanent faults" if isinstance(measured, PermanentMeasurement) else "faults"
    hint = " None counts as critical without --decision." if decision is None else ""
    return f"Of the {kind} {measured.fault} in the {measured.on}, {listed(parts)}.{hint}"


def _where(measured: Measurement, layers: pd.DataFrame) -> list[str]:
    def most_harmful(table: pd.DataFrame) -> tuple[int, str]:
        """By the interval's lower end, so that a few unlucky samples do not win."""
        worst = int((table["critical_low"] + table["non_finite_low"]).idxmax())
        return worst, percent((_harm(table) / table["count"])[worst])

    places = []
    if len(layers) > 1:
        layer, rate = most_harmful(layers)
        places.append(f"{layer_name(layer) if layer else 'the inputs'} ({rate})")
    if _in_bits(measured) and len(bits := measured.rates_by("bit")) > 1:
        places.append("bit {} ({})".format(*most_harmful(bits)))
    if not (places and _harm(layers).any()):
        return []
    return [f"Critical and non-finite outcomes are most frequent in {' and in '.join(places)}."]


def _deviation(measured: Measurement) -> str:
    if measured.outcomes["non_finite"]:
        return f"The mean deviation D is infinite; over the finite outputs alone it is {number(measured.finite.D)}."
    return f"The mean deviation is D = {with_margin(measured.D, measured.interval()[1] - measured.D)}."


def _accuracy(measured: Measurement) -> list[str]:
    sentences = []
    if accuracy := measured.accuracy:
        sentences.append(f"With a fault the accuracy is {percent(accuracy.faulty, 4)} on average, "
                         f"against {percent(accuracy.fault_free, 4)} without.")  # fmt: skip
    if loss := measured.quantization:
        costs = [f"moves the outputs by {number(loss.D)}"]
        costs += [] if loss.changed is None else [f"is critical on {percent(loss.changed)} of the inputs"]
        costs += [] if loss.accuracy_drop is None else [f"changes the accuracy by {0 - loss.accuracy_drop:+.2%}"]
        sentences.append(f"Quantising alone {listed(costs)}; faults are judged against the quantised network.")
    return sentences


def _worst_in_place(measured: Measurement, input_names: Sequence[str] | None) -> list[str]:
    if not isinstance(measured, PermanentMeasurement):
        return []
    faults = measured.faults
    if "accuracy" in faults:
        site, effect = faults["accuracy"].idxmin(), f"an accuracy of {percent(faults['accuracy'].min(), 4)}"
    else:
        site, effect = faults["mse"].idxmax(), f"a mean squared error of {number(faults['mse'].max())}"
    return [f"The worst fault tried, at {site_name(site, input_names)}, leaves {effect}."]


def _shielding(campaigns: Sequence[Measurement]) -> pd.DataFrame | None:
    curves = [fs.shielding_curve(each).assign(clipped=bool(k)) for k, each in enumerate(campaigns)]
    return pd.concat(curves, ignore_index=True) if _harm(curves[0]).any() else None


def _protection(curves: pd.DataFrame | None, clipped: Measurement | None) -> list[str]:
    sentences, ways = [], []
    for protection, curve in [] if curves is None else curves[~curves["clipped"]].groupby("protection"):
        enough = curve[_harm(curve) <= _HARM_LEFT * _harm(curve).max()].iloc[0]
        shielded = counted(enough["shielded"], str(protection).removesuffix("s"))
        ways.append(f"{shielded} ({percent(enough['cost'])} of the storage)")
    if ways:
        sentences.append(f"Shielding {' or '.join(ways)} removes {1 - _HARM_LEFT:.0%} or more of the harmful faults.")
    if clipped is not None:
        harmful = percent(_rate(clipped, "critical", "non_finite"))
        sentences.append(f"With each neuron clipped to its fault-free range, D is {number(clipped.D)} and "
                         f"{harmful} are critical or non-finite.")  # fmt: skip
    return sentences


def _coverage(measured: Measurement) -> str:
    presentations = counted(measured.presentations, "presentation")
    if measured.is_complete and isinstance(measured.fault, fs.Uniform | fs.Gaussian | fs.RandomValue):
        return (
            f"Every input and site was tried, in {presentations}. The rates are approximate: they come from quadrature."
        )
    if measured.is_complete:
        return f"Every input, site and value of the fault was tried, in {presentations}."
    how = "Part of the sweep was run" if measured.method == "sweep" else f"Faults were sampled ({measured.method})"
    quantity, subject = ("D", "D") if measured.decision is None else ("critical", "the critical rate")
    reached = measured.precision(quantity)
    known = f": {subject} is known to ±{percent(reached, 2)} of its value"
    if not np.isfinite(reached) or (quantity == "D" and measured.outcomes["non_finite"]):
        known = ""
    return f"{how} in {presentations}{stopped_early([measured.stopped_by])}{known}."


def _heat_map(measured: Measurement) -> Chart:
    if _rate(measured, "critical", "non_finite"):
        caption = "The share of faults that are critical or non-finite, by bit and layer."
        return Chart("bits", caption, lambda ax: fs.plots.bit_heat_map(measured, ax=ax))
    caption = "The share of faults that move an output, by bit and layer. None was critical or non-finite."
    return Chart("bits", caption, lambda ax: fs.plots.bit_heat_map(measured, "tolerable", ax))


def _judged(measured: Measurement) -> list[str]:
    return [name for name in OUTCOMES if name != "critical" or measured.decision is not None]


def _outcomes(measured: Measurement) -> Table:
    rates = measured.rates.loc[_judged(measured)].reset_index()
    shown = rates[["outcome"]].assign(count=rates["count"].round().astype(int), rate=rates["rate"].map(percent))
    if not measured.is_complete:
        shown["95% interval"] = list(map(percent_range, rates["low"], rates["high"]))
    return Table("outcomes", rates, "Outcomes", shown)


def _layers(measured: Measurement, layers: pd.DataFrame) -> Table:
    shown = pd.DataFrame({"": layers.index.map(layer_name), "faults": layers["count"].round().astype(int)})
    rates = {name: layers[f"{name}_rate"].map(percent) for name in _judged(measured)}
    return Table("layers", layers.reset_index(), "Outcomes by layer", shown.assign(**rates))


def _sites(measured: Measurement, input_names: Sequence[str] | None) -> Table:
    sites = measured.sites[measured.sites["hits"] > 0]
    sites = sites.assign(harmful_rate=_harm(sites) / sites["hits"]).sort_values(["harmful_rate", "D"], ascending=False)
    top = with_names(sites.head(_SHOWN), input_names)
    shown = pd.DataFrame(
        {
            "site": top["name"],
            "hits": top["hits"],
            "critical or non-finite": top["harmful_rate"].map(percent),
            "D": top["D"],
        }
    )
    if "accuracy" in top:
        shown["accuracy"] = top["accuracy"].map(percent)
    return Table("sites", sites.reset_index(), "The most harmful sites", shown)


def _worst(measured: Measurement, input_names: Sequence[str] | None, input_numbers: NDArray[np.int64]) -> Table:
    worst = measured.worst.assign(input=lambda table: input_numbers[table["input"]])
    top = worst.head(_SHOWN)
    shown = top.filter(["input", "bit", "before", "after", "delta", "outcome"])
    shown.insert(
        1, "site", [site_name(site, input_names) for site in top.filter(["layer", "neuron", "source"]).to_numpy()]
    )
    for name in ("before", "after", "delta"):
        shown[name] = shown[name].map("{:.4g}".format)  # Here NaN is a value, not a gap.
    return Table("worst", worst, "The worst faults (inputs count from 0)", shown if len(top) else None)
