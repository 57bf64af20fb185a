"""The section of `faultsim rank`."""

from collections.abc import Sequence

import pandas as pd

import faultsim as fs

from .section import Chart, Section, Table
from .wording import counted, listed, number

GATED = ("gamma", "error")
_HEADINGS = {
    "network": "network",
    "error": "error",
    "robustness": "r",
    "entropy": "H",
    "total_relevance": "R",
    "scaled_relevance": "scale-free R",
    "gamma": "index gamma",
    "best_trade_off": "best trade-off",
}


def rank_section(table: pd.DataFrame, given_order: Sequence[str], method: Sequence[str]) -> Section:
    """``table`` is that of `rank`."""
    best, has_error = table.iloc[0], table["error"].notna().any()
    lead = "clearly ahead of the others" if best["clearly_ahead"] else "though the draws do not set it clearly apart"
    verdict = [
        f"{best.name} has the smallest index, gamma = {number(best['gamma'])}{f', {lead}' * (len(table) > 1)}.",
        f"{table['robustness'].idxmax()} is the most robust to a fault in one neuron, with "
        f"r = {number(table['robustness'].max())}.",
        f"No other candidate is better in both {'error' if has_error else 'index'} and r than "
        f"{listed(table.index[table['best_trade_off']])}.",
    ]
    rows = table.reset_index()
    shown = rows[list(_HEADINGS)].rename(columns=_HEADINGS).dropna(axis="columns", how="all")
    chart = Chart("trade-offs", "Up and to the left is better.", lambda ax: fs.plots.trade_offs(table, ax))
    return Section(
        "rank",
        "Ranking",
        verdict,
        [*method, f"Each index is an order statistic of {counted(table['draws'].min(), 'draw')}."],
        [Table("networks", rows, "The candidates, by index", shown)],
        [chart],
        {"best": best.name},
        {name: float(table[name].max()) for name in GATED},
        table.loc[list(given_order), "blocks"].tolist(),
    )
