"""What protection buys: clipping, and shielding bits or sites."""

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..faults import BitFlip, Fault, StuckBit
from ..network import Network
from ..running import RunOptions, shared
from .experiment import NEEDS_DECISION, CampaignOptions
from .measurement import Measurement
from .verbs import sweep

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("protection", "shielded", "cost", "critical", "non_finite", "last")
_CURVE_POINTS = 200
_FEWEST_EVENTS_EACH = 20


def _harm(table: "pd.DataFrame") -> "pd.Series":
    return table["critical"] + table["non_finite"]


def critical_sites(measured: Measurement, count: int) -> list[tuple[int, ...]]:
    """The sites with the most critical or non-finite outcomes, ready for ``shield_sites=``."""
    ranked = _harm(measured.counts_by_site).sort_values(ascending=False, kind="stable")
    return list(ranked.index[: checks.count(count, "count", least=0)])


def shielding_curve(measured: Measurement) -> "pd.DataFrame":
    """The rates that remain as the most harmful sites, or bits, are shielded one after another.

    Faults are single, so shielding removes exactly those counted there, and one sweep gives the whole curve.
    ``cost`` is the share of the stored bits that is shielded. A sample with under 20 harmful faults for each site or
    bit gives no rows for them: its worst would be only the unlucky, and the curve would flatter.
    """
    import pandas as pd

    fault, total = measured.fault, sum(measured.outcomes.values())
    groups = {"sites": (measured.counts_by_site, len(measured.counts_by_site))}
    if isinstance(fault, StuckBit) or (isinstance(fault, BitFlip) and fault.count == 1):
        groups["bits"] = (measured.rates_by("bit"), fault.format.encoding.width)
    curves = []
    for name, (table, whole) in groups.items():
        if not measured.is_complete and _harm(table).sum() < _FEWEST_EVENTS_EACH * whole:
            continue
        ranked = table.iloc[np.argsort(-_harm(table).to_numpy(), kind="stable")]
        left = ranked[["critical", "non_finite"]].to_numpy()[::-1].cumsum(axis=0)[::-1]
        left = np.vstack([left, [0, 0]]) / total
        shielded = np.arange(len(left))
        if len(left) > _CURVE_POINTS:
            shielded = np.unique(np.geomspace(1, len(left), _CURVE_POINTS).round().astype(int)) - 1
        columns = {
            "shielded": shielded,
            "cost": shielded / whole,
            "critical": left[shielded, 0],
            "non_finite": left[shielded, 1],
        }
        curves.append(pd.DataFrame({"protection": name, **columns, "last": [None, *ranked.index[shielded[1:] - 1]]}))
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=_COLUMNS)


def compare_protections(net: Network, x: ArrayLike, fault: Fault, **options: Unpack[CampaignOptions]) -> "pd.DataFrame":
    """Sweep with and without clipping, and give the `shielding_curve` of each. Column ``clipped`` tells them apart."""
    import pandas as pd

    if options.get("decision") is None and options.get("labels") is None:
        raise InputError(NEEDS_DECISION)
    clip = options.pop("clip", None)
    running: Any = {name: value for name, value in options.items() if name in RunOptions.__optional_keys__}
    with shared(running, jobs=2) as run:
        settings: Any = {**options, **run}
        sweeps = [
            sweep(net, x, fault, clip=each, **settings)
            for each in (None, True if clip is None or clip is False else clip)
        ]
    return pd.concat(
        [shielding_curve(each).assign(clipped=bool(k)) for k, each in enumerate(sweeps)], ignore_index=True
    )
