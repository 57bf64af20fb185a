"""The work of `faultsim run`. It is `compare`, but keeps the analysis and the measurements, and looks further."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from ..analysis import analyze
from ..comparison import apart, side_by_side
from ..faults import Noise
from ..injection.measurement import Measurement
from ..jacobians import Curvature
from ..network import Network
from ..reports import trust
from ..reports.run import Comparison
from ..running import RunOptions, shared
from ..sites import SiteOptions
from .subject import Samples

_SMALLER = (0.3, 0.1, 0.03, 0.01, 0.001)


def compare_widely(
    net: Network,
    analysed: Samples,
    tested: Samples,
    faults: Sequence[Noise],
    measure: Callable[..., Measurement],
    curvature: Curvature,
    where: SiteOptions,
    **run: Unpack[RunOptions],
) -> Comparison:
    """``measure`` is `inject` or `sweep`. If D fails at the smallest size, smaller ones are tried until it holds."""
    of_neurons, of_parameters = apart(where)
    same_inputs = np.array_equal(analysed.x, tested.x)
    measured: dict[Noise, Measurement] = {}
    rows: list[dict[str, Any]] = []

    def judged(fault: Noise) -> str:
        measured[fault] = measure(net, tested.x, fault, **where, **jobs)
        row = side_by_side(sensitivity, measured[fault], fault, of_parameters, same_inputs)
        rows.append(row | {"asked": fault in faults})
        return str(trust.judge(pd.DataFrame([row]), "D").item())

    with shared(run, jobs=len(faults)) as jobs:
        sensitivity = analyze(net, analysed.x, curvature, run.get("threads"), **of_neurons)
        judgements = {fault: judged(fault) for fault in faults}
        smallest = min(faults, key=lambda fault: fault.size)
        if judgements[smallest] == trust.FAILS:
            for share in _SMALLER:
                if judged(smallest.resized(float(f"{smallest.size * share:.3g}"))) == trust.HOLDS:
                    break
    predicted = [sensitivity.predict(fault, **of_parameters) for fault in measured]
    return Comparison(sensitivity, predicted, list(measured.values()), pd.DataFrame(rows), analysed.input_names)
