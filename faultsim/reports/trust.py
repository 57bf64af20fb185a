"""Where first order can be trusted, judged from the intervals of a `compare` table."""

import numpy as np
import pandas as pd

from ..records import METRICS
from .wording import listed, percent

ALLOWED_ERROR = 0.1
"""As a share of the measured value."""
HOLDS, UNCLEAR, FAILS = "holds", "unclear", "fails"


def judge(table: pd.DataFrame, metric: str) -> "pd.Series[str]":
    """For each row: whether the 95% interval of the error lies inside what is allowed, outside it, or across it."""
    measured, margin = table[f"{metric}_measured"], table[f"{metric}_margin"]
    error, allowed = (table[f"{metric}_predicted"] - measured).abs(), ALLOWED_ERROR * measured
    cases = [~np.isfinite(measured), error + margin <= allowed, error - margin > allowed]
    return pd.Series(np.select(cases, [FAILS, HOLDS, FAILS], UNCLEAR), table.index)


def _holds_up_to(table: pd.DataFrame, metric: str) -> float | None:
    """The largest size at which it holds, below any at which it fails."""
    judged, sizes = judge(table, metric), table["delta"]
    below = sizes[(judged == HOLDS) & ~(sizes > sizes[judged == FAILS].min())]
    return float(below.max()) if len(below) else None


def limits(table: pd.DataFrame) -> dict[str, float | None]:
    return {metric: _holds_up_to(table, metric) for metric in METRICS}


def verdict(table: pd.DataFrame) -> list[str]:
    table = table.sort_values("delta")
    findings = {metric: _finding(table, metric) for metric in METRICS}
    groups = {finding: [metric for metric in METRICS if findings[metric] == finding] for finding in findings.values()}
    sentences = [f"For {listed(metrics)} it {finding}." for finding, metrics in groups.items()]
    sentences[0] = (
        f"First order counts as trustworthy within {percent(ALLOWED_ERROR)} of the measurement. {sentences[0]}"
    )
    failing = table[judge(table, "D") == FAILS]
    if len(failing):
        last = failing.iloc[-1]
        side = "overstates" if last["D_predicted"] > last["D_measured"] else "understates"
        ratio = last["D_predicted"] / last["D_measured"] if last["D_measured"] else np.inf
        sentences.append(f"At {last['delta']:g} it {side} D, at {ratio:.3g} times the measured value: "
                         "where it fails, use the measurements.")  # fmt: skip
    return [" ".join(sentences)]


def _finding(table: pd.DataFrame, metric: str) -> str:
    sizes, good = table["delta"], _holds_up_to(table, metric)
    bad = sizes[judge(table, metric) == FAILS].min()
    if good is None:
        if np.isnan(bad):
            return "cannot be judged, as the intervals are too wide; ask for a finer --precision, or give more inputs"
        if bad == sizes.min():
            return f"is not trustworthy even at size {bad:g}, the smallest tried"
        return f"is not trustworthy at size {bad:g}, and unclear below that"
    if good == sizes.max():
        return f"is trustworthy up to size {good:g}, the largest tried"
    if np.isnan(bad):
        return f"is trustworthy up to size {good:g}, and unclear beyond"
    return f"is trustworthy up to size {good:g}, and stops being so by {bad:g}"
