"""Numbers and counts, as people read them."""

import math
import re
from collections.abc import Iterable, Sequence

import pandas as pd

from ..names import neuron_name

NOTHING = "-"


def number(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return NOTHING
    return f"{value:.{digits}g}" if math.isfinite(value) else "infinite"


def with_margin(value: float, margin: float) -> str:
    return f"{number(value)} ± {number(margin, 2)}" if margin and math.isfinite(value) else number(value)


def percent(share: float, digits: int = 3) -> str:
    if not math.isfinite(share):
        return number(share)
    text = f"{100 * share:,.0f}" if abs(share) >= 10 ** (digits - 2) else f"{100 * share:.{digits}g}"
    return f"{100 * share:.10g}%" if text == "100" and share < 1 else f"{text}%"  # Nearly all must not read as all.


def percent_range(low: float, high: float) -> str:
    """With enough digits to tell the ends apart."""
    digits = next((digits for digits in range(3, 10) if percent(low, digits) != percent(high, digits)), 3)
    return f"{percent(low, digits)} to {percent(high, digits)}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Iterable[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def stopped_early(reasons: Iterable[str]) -> str:
    """A clause on the options that cut runs short, if any did."""
    options = sorted({f"--{reason}" for reason in reasons if reason in ("seconds", "blocks")})
    return f", stopped by {listed(options)}" if options else ""


def fault_name(fault: object) -> str:
    """As Python spells it, with long numbers rounded."""
    return re.sub(r"\d+\.\d{5,}(e[-+]\d+)?", lambda match: number(float(match[0])), str(fault))


def site_name(site: Sequence[int], input_names: Sequence[str] | None) -> str:
    """Of (layer, neuron), or of (layer, neuron, source) for a parameter."""
    layer, neuron, *source = map(int, site)
    own = neuron_name(layer, neuron, input_names)
    if not source:
        return own
    return f"bias of {own}" if source[0] < 0 else f"{neuron_name(layer - 1, source[0], input_names)} -> {own}"


def with_names(table: pd.DataFrame, input_names: Sequence[str] | None) -> pd.DataFrame:
    """A table by site, with the site and its name as columns."""
    return table.assign(name=[site_name(site, input_names) for site in table.index]).reset_index()
