"""`rank`: choose among networks for one task, by error and by robustness."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from .analysis import analyze
from .dynamic import DynamicModel, Signals
from .faults import Uniform
from .index.design import IndexOptions, rank_networks
from .index.measure import robustness_index
from .index.spaces import Space
from .index.study import Model

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_FAULT = Uniform(0.01, relative=True)
_SCORING = ("loss", "decision", "washout", "horizon")


def rank(
    models: Mapping[Any, Model] | Sequence[Model],
    x: Signals,
    y: Signals = None,
    fault: Space | Any = DEFAULT_FAULT,
    **options: Unpack[IndexOptions],
) -> "pd.DataFrame":
    """A row for each candidate, by name or by its place in a list, from the smallest index to the largest.

    ``error`` is the loss against ``y`` with no fault: the RMSE, unless ``loss`` is another than mse. ``robustness``
    (r), ``entropy`` (H), ``total_relevance`` (R) and ``scaled_relevance`` come from `analyze`. ``gamma`` is the index
    of ``fault``, and the candidates split ``1 - confidence``, so that all their indices hold together.

    ``best_trade_off`` marks those that no other matches in both error and r while beating it in one. Without ``y``
    there is no error, and gamma stands in for it.
    """
    import pandas as pd

    models = dict(models) if isinstance(models, Mapping) else models
    ranking, rows = rank_networks(models, x, y, fault, **options), []
    for name, ahead in zip(ranking, ranking.to_frame()["clearly_ahead"], strict=True):
        model, index = models[name], ranking[name]
        net, inputs = (model.net, _regressors(model, x, y)) if isinstance(model, DynamicModel) else (model, x)
        sensitivity = analyze(net, inputs, None, options.get("threads"))  # type: ignore[arg-type]
        rows.append(
            {
                "network": name,
                "error": _error(model, x, y, options),
                "robustness": sensitivity.robustness,
                "entropy": sensitivity.entropy,
                "gamma": index.gamma,
                "gamma_low": index.gamma_low,
                "clearly_ahead": ahead,
                "total_relevance": sensitivity.total_relevance,
                "scaled_relevance": float(sensitivity.scaled_relevance.sum()),
                "parameters": net.n_parameters,
                "draws": index.draws,
                "blocks": index.blocks,
            }
        )
    table = pd.DataFrame(rows).set_index("network")
    table.insert(4, "best_trade_off", _undominated(table["gamma" if y is None else "error"], -table["robustness"]))
    return table


def _regressors(model: DynamicModel, u: Signals, y: Signals) -> Any:
    return np.concatenate([model.regressors(series) for series in model.sequences(u, y)])


def _error(model: Model, x: Signals, y: Signals, options: Mapping[str, Any]) -> float:
    if y is None:
        return math.nan
    scoring = {name: options[name] for name in _SCORING if name in options}
    unperturbed = robustness_index(model, x, y, Uniform(0), eta=0.1, confidence=0.5, draws=1, **scoring)
    return math.sqrt(unperturbed.nominal) if unperturbed.loss == "mse" else unperturbed.nominal


def _undominated(first: "pd.Series", second: "pd.Series") -> list[bool]:
    """Smaller is better in both."""
    costs = np.column_stack([first, second])
    return [not ((costs <= own).all(axis=1) & (costs < own).any(axis=1)).any() for own in costs]
