"""The sections of `faultsim index`: one for each question."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

import faultsim as fs

from ..index.result import RobustnessIndex
from ..index.tables import AccuracyCurve, IndexTable, Tolerance
from ..injection.rates import binomial_interval
from ..names import layer_name
from ..records import Z_95
from .section import Chart, Section, Table
from .trust import ALLOWED_ERROR
from .wording import counted, fault_name, listed, number, percent, stopped_early, with_margin

GATED = ("gamma", "mean", "diverged")


def index_section(index: RobustnessIndex, method: Sequence[str]) -> Section:
    verdict = [
        f"Under {_perturbation(index)}, {_promise(index)} is gamma = {number(index.gamma)}.",
        f"The unperturbed loss is {number(index.nominal)}, the mean {_mean(index)}, and the worst of the draws "
        f"{number(index.worst_loss)}.",
        *_linearised([index]),
        *_remarks(index),
    ]
    tables = [
        _figures("summary", IndexTable("size", (index.fault.size,), (index,))),
        Table("curve", index.curve),
        Table("losses", index.to_frame()),
    ]
    results = {"index": index.to_dict()}
    return _section("index", "Robustness index", verdict, method, tables, [_curve(index)], results, [index])


def size_section(table: IndexTable, method: Sequence[str]) -> Section:
    ordered = sorted(table.indices, key=lambda index: index.gamma)
    best, worst = ordered[0], ordered[-1]
    verdict = [
        f"{_promise(best).capitalize()} ranges from gamma = {number(best.gamma)} under "
        f"{fault_name(best.fault)} to {number(worst.gamma)} under {_perturbation(worst)}.",
        *_linearised(table.indices),
        *_remarks(worst),
    ]
    chart = Chart("gamma", "The index and the mean loss against the size of the perturbation.",
                  lambda ax: fs.plots.index_against_size(table, ax))  # fmt: skip
    tables, results = [_figures("gamma", table)], {"indices": table.to_dict()}
    return _section("index-sizes", "Index against size", verdict, method, tables, [chart], results, table.indices)


def layer_section(table: IndexTable, method: Sequence[str]) -> Section:
    ordered = sorted(table, key=lambda layer: table[layer].gamma)
    worst = table[ordered[-1]]
    verdict = [
        f"With one layer at a time under {fault_name(worst.fault)}, {layer_name(ordered[-1])} matters most: there "
        f"{_promise(worst)} is gamma = {number(worst.gamma)}.",
        f"The smallest index is {number(table[ordered[0]].gamma)}, in {layer_name(ordered[0])}.",
        *_remarks(worst),
    ]
    chart = Chart(
        "gamma", "The index with one layer perturbed at a time.", lambda ax: fs.plots.index_of_each(table, ax)
    )
    tables, results = [_figures("gamma", table)], {"indices": table.to_dict()}
    return _section("index-layers", "Index by layer", verdict, method, tables, [chart], results, table.indices)


def accuracy_section(table: AccuracyCurve, method: Sequence[str]) -> Section:
    rows, first = table.to_frame().sort_values("rate"), table.indices[0]
    what = "accuracy" if first.settings()["reference"] == "targets" else "agreement with the fault-free network"
    kept = rows[(rows["accuracy"] >= rows["fault_free"] - 0.01).cummin()]
    last = rows.iloc[-1]
    verdict = [
        f"The mean {what} stays within one point of {percent(last['fault_free'], 4)} "
        + (f"up to a bit error rate of {kept['rate'].max():g}." if len(kept) else "at none of these bit error rates."),
        f"At {last['rate']:g} it is {percent(last['accuracy'])}, and {percent(last['assured'])} is assured with "
        f"probability {first.eta:g}.",
        *_remarks(table[last["rate"]]),
    ]
    shares = rows[["accuracy", "assured", "worst", "diverged"]].map(lambda share: percent(share, 4))
    tables = [Table("accuracy", rows, "Accuracy by bit error rate", rows[["rate"]].join(shares))]
    chart = Chart("accuracy", f"The {what} against the bit error rate.", lambda ax: fs.plots.accuracy_curve(table, ax))
    title, results = "Accuracy under bit errors", {"indices": table.to_dict()}
    return _section("index-bit-errors", title, verdict, method, tables, [chart], results, table.indices)


def tolerance_section(tolerance: Tolerance, method: Sequence[str]) -> Section:
    index, key, in_bits = tolerance.index, tolerance.search.key, tolerance.search.key == "bits"
    found = (
        f"shortest word is {tolerance.size:g} bits" if in_bits else f"largest tolerable size is {tolerance.size:.4g}"
    )
    verdict = [
        f"For a limit of {tolerance.limit:g}, the {found}.",
        f"Under {_perturbation(index)}, {_promise(index)} is gamma = {number(index.gamma)}, on draws that the search "
        "never saw.",
        *_remarks(index),
    ]
    rows = tolerance.to_frame()
    shown = rows.loc[rows["stage"] == "confirmation", [key, "gamma", "mean", "within_limit"]]
    tables = [Table("search", rows, "Confirmation on fresh draws", shown)]
    chart = Chart("search", "The sizes that were tried.", lambda ax: fs.plots.tolerance_search(tolerance, ax))
    name, title = ("index-bits", "Fewest bits") if in_bits else ("index-tolerance", "Largest tolerance")
    results = {"tolerance": tolerance.to_dict()}
    return _section(name, title, verdict, method, tables, [chart, _curve(index)], results, [index])


def _section(
    name: str,
    title: str,
    verdict: Sequence[str],
    method: Sequence[str],
    tables: Sequence[Table],
    charts: Sequence[Chart],
    results: dict[str, Any],
    indices: Sequence[RobustnessIndex],
) -> Section:
    fewest = min(indices, key=lambda index: index.draws)
    drawn = (f"Each index is an order statistic of {counted(fewest.draws, 'draw')}"
             f"{stopped_early(index.stopped_by for index in indices)}, each scored on "
             f"{counted(fewest.settings()['rows'], 'row')}; its curve is known to ±{fewest.band:.2g}.")  # fmt: skip
    metrics = {
        "gamma": max(index.gamma for index in indices),
        "mean": max(index.mean + Z_95 * index.stderr for index in indices),
        "diverged": max(float(binomial_interval(each.diverged * each.draws, each.draws)[1]) for each in indices),
    }
    blocks = [index.blocks for index in indices]
    if structure := fewest.settings().get("structure"):  # so that one page can compare NARX with NOE
        name, title = f"{name}-{structure}", f"{title}, as {structure.upper()}"
    return Section(
        name,
        title,
        verdict,
        [*method, drawn],
        tables,
        charts,
        results,
        metrics,
        blocks,
    )


def _perturbation(index: RobustnessIndex) -> str:
    settings = index.settings()
    run_as = f", run as {settings['structure'].upper()}" if "structure" in settings else ""
    first, *others = layers = settings["layers"]
    in_a_row = len(layers) > 2 and layers[-1] - first == len(others)
    where = f"layers {first} to {layers[-1]}" if in_a_row else f"{'layers' if others else 'layer'} {listed(layers)}"
    return f"{fault_name(index.fault)} on the {settings['on']} of {where}{run_as}"


def _promise(index: RobustnessIndex) -> str:
    against = "the targets" if index.settings()["reference"] == "targets" else "the unperturbed output"
    return (f"the loss ({index.loss} against {against}) that {percent(index.eta, 6)} of the perturbed models keep to, "
            f"with {percent(index.confidence, 6)} confidence,")  # fmt: skip


def _mean(index: RobustnessIndex) -> str:
    return with_margin(index.mean, Z_95 * index.stderr)


def _linearised(indices: Sequence[RobustnessIndex]) -> list[str]:
    """Judged on what the perturbation adds to the loss, since the nominal part is predicted for nothing."""
    predicted = [index for index in indices if index.predicted_mean is not None]
    failing = [index for index in predicted if _is_mispredicted(index)]
    if not failing:
        return ["The linearised mean is not clearly off the measured one."] if predicted else []
    mildest = min(failing, key=lambda index: index.gamma)
    assert mildest.predicted_mean is not None
    added = with_margin(mildest.mean - mildest.nominal, Z_95 * mildest.stderr)
    return [f"Linearising fails under {fault_name(mildest.fault)}: it predicts that the mean loss changes by "
            f"{number(mildest.predicted_mean - mildest.nominal)}, not {added}."]  # fmt: skip


def _is_mispredicted(index: RobustnessIndex) -> bool:
    assert index.predicted_mean is not None
    error = abs(index.predicted_mean - index.mean) - Z_95 * index.stderr
    return not math.isfinite(index.mean) or error > ALLOWED_ERROR * abs(index.mean - index.nominal) + 1e-6 * index.mean


def _remarks(index: RobustnessIndex) -> list[str]:
    remarks = []
    if index.diverged:
        remarks.append(f"Under {fault_name(index.fault)}, {percent(index.diverged)} of the draws diverged.")
    if index.quantization_loss and str(getattr(index.fault, "format", "")) not in ("float32", "float64"):
        remarks.append(f"Storing the network in the format changes its loss by {index.quantization_loss:+.3g}.")
    return remarks


def _curve(index: RobustnessIndex) -> Chart:
    caption = f"The chance that the loss stays within gamma under {fault_name(index.fault)}, with its band."
    return Chart("curve", caption, lambda ax: fs.plots.loss_curve(index, ax))


def _figures(name: str, table: IndexTable) -> Table:
    rows = table.to_frame()
    columns = {
        table.key: rows[table.key],
        "gamma": rows["gamma"],
        "quantile at least": rows["gamma_low"].where(rows["gamma_low"] >= 0),
        "mean": list(map(_mean, table.indices)),
        "linearised mean": rows.get("predicted_mean"),
        "worst": rows["worst_loss"],
        "diverged": rows["diverged"].map(percent) if rows["diverged"].any() else None,
    }
    shown = pd.DataFrame({title: column for title, column in columns.items() if column is not None})
    return Table(name, rows, f"The index of the loss {table.indices[0].loss}", shown)
