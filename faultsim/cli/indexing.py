"""From the options of `faultsim index` and `faultsim rank` to the arguments of the index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import checks
from ..dynamic import DynamicModel
from ..errors import InputError
from ..index.counting import draws_needed, fewest_draws
from ..index.spaces import Space
from ..index.study import Model
from ..network import Network
from ..readers.tables import load_table
from ..reports.wording import counted
from . import effort, parsing
from .faults import make_fault
from .index_options import DynamicOptions, LossOptions, SpaceOptions
from .options import DataOptions, FormatOptions, UnitOptions
from .subject import load_samples, read_samples

_DEFAULTS: dict[str, dict[str, Any]] = {
    "drift": {"size": 1000.0},
    "rounding-noise": {"format": "int8"},
    "bit-errors": {"size": 1e-5},
    "bit-faults": {"count": 1},
}
_FEWEST_ROWS = 1000
_DRAWS_ABOVE = 2  # the fewest that are left above the index when the draws are cut
_ROWS_A_DRAW = 64  # drawing the parameters costs as much as this many rows
_JOBS_AT_FULL_EFFORT = 4


def make_space(space: SpaceOptions, unit: UnitOptions, number_format: FormatOptions) -> Space:
    """At its default size."""
    own = {"nu": space.nu, "spread": space.spread, "onset": space.onset, "distribution": _law(space.distribution)}
    defaults = _DEFAULTS.get(space.fault, {"size": 0.01, "relative": not unit.per_std})
    made: Space = make_fault(space.fault, defaults, **own, **unit.keywords(), **number_format.keywords())
    return made


def _law(text: str | None) -> Any:
    if text is None:
        return None
    from scipy import stats

    name, *parameters = text.split(":")
    family = getattr(stats, name, None)
    refusal = InputError(
        f"cannot read --distribution {text!r}; give a name in scipy.stats and its parameters, like t:3"
    )
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise refusal
    try:
        law = family(*map(float, parameters))
    except (TypeError, ValueError):
        raise refusal from None
    if math.isnan(law.support()[0]):
        raise refusal
    return law


def as_model(net: Network, dynamic: DynamicOptions) -> Model:
    names = ("input_lags", "output_lags", "residual_lags")
    lags = {name: parsing.whole_numbers(getattr(dynamic, name), f"--{name.replace('_', '-')}") or () for name in names}
    if dynamic.structure is not None:
        return DynamicModel(net, dynamic.structure, **lags)
    if dynamic != DynamicOptions():
        raise InputError("lags, --washout and --horizon belong to a dynamic model; give its --structure too")
    return net


@dataclass(frozen=True)
class Question:
    x: Any
    y: Any
    keywords: dict[str, Any]
    data: str
    method: list[str]


def pose(
    models: Sequence[Model],
    files: Sequence[Path],
    space: SpaceOptions,
    loss: LossOptions,
    dynamic: DynamicOptions,
    data: DataOptions,
    *,
    seed: int,
    jobs: int,
    gated: bool,
) -> Question:
    """The data and keywords for ``jobs`` indices. By default the draws, and then the rows, are cut to take seconds.

    A gate, a largest error and a series see every row.
    """
    classifies = data.labels is not None or loss.decision is not None
    chosen = loss.loss or ("misclassification" if classifies else "mse")
    keywords: dict[str, Any] = vars(loss) | {"loss": chosen, "decision": loss.decision or "argmax", "seed": seed}
    keywords |= {"on": space.on, "layers": parsing.whole_numbers(space.layers, "--layers")}
    keywords |= {"washout": dynamic.washout, "horizon": dynamic.horizon}
    first, nets = models[0], [model.net if isinstance(model, DynamicModel) else model for model in models]
    row_draws = effort.INDEX * min(_JOBS_AT_FULL_EFFORT / jobs, 1) / max(map(effort.forward, nets))
    if isinstance(first, DynamicModel):
        u, y = _read_series(first, files, data)
        steps = sum(map(len, y or u))
        method = _cut_draws(keywords, row_draws / (steps + _ROWS_A_DRAW), len(models))
        return Question(
            u or None, y or None, keywords, f"{counted(steps, 'step')} from {', '.join(map(str, files))}", method
        )
    if len(files) > 1:
        raise InputError("several DATA files are the sequences of a dynamic model; give one file, or a --structure")
    samples = load_samples(files[0] if files else None, first, data, seed)
    method = _cut_draws(keywords, row_draws / (len(samples) + _ROWS_A_DRAW), len(models))
    if method and not (gated or chosen == "max" or data.rows):
        whole, samples = samples, samples.sample(max(int(row_draws / keywords["draws"]), _FEWEST_ROWS), seed)
        if samples is not whole:
            method.append(f"The index is that of a sample of the inputs; --rows {len(whole)} takes all.")
    wanted = samples.labels if chosen == "misclassification" else samples.targets
    if wanted is None and samples.y is not None and loss.reference != "nominal":
        raise InputError("--labels go with --loss misclassification, and --targets with the other losses; change one")
    return Question(samples.x, wanted, keywords, samples.described, method)


def _cut_draws(keywords: dict[str, Any], affordable: float, candidates: int) -> list[str]:
    """Fewer draws make the index looser, never wrong."""
    eta = checks.probability(keywords["eta"], "eta")
    confidence = 1 - (1 - checks.probability(keywords["confidence"], "confidence")) / candidates
    if keywords["draws"] is not None or keywords["accuracy"] is not None:
        return []
    tight, cut = draws_needed(eta, confidence), max(int(affordable), fewest_draws(eta, confidence, _DRAWS_ABOVE))
    if cut >= tight:
        return []
    keywords["draws"] = cut
    return [f"The draws were cut to save time, which keeps the confidence; --draws {tight} gives a tighter index."]


def _read_series(model: DynamicModel, files: Sequence[Path], data: DataOptions) -> tuple[list[Any], list[Any]]:
    """u and y of each file. Either list is empty if the model or the files have none."""
    if not files or data.range or data.rows or data.labels:
        raise InputError("a dynamic model needs its series whole; give DATA files, and no --range, --rows or --labels")
    if not model.n_inputs:
        return [], [load_table(file, data.targets, **data.layout()).to_numpy() for file in files]
    read = [read_samples(file, model, data) for file in files]
    return [each.x for each in read], [each.targets for each in read if each.targets is not None]
