"""`inject`, `sweep` and `replay`."""

import math
from typing import Literal, Unpack

from numpy.typing import ArrayLike

from .. import checks, limits
from ..errors import InputError
from ..faults import Fault, Noise
from ..network import Network
from ..running import RunOptions, run_blocks
from . import permanent
from .baseline import baseline
from .estimates import Goal
from .experiment import NEEDS_DECISION, CampaignOptions, Experiment, prepare
from .job import Campaign
from .measurement import Measurement
from .schedule import plan
from .variants import Variants, listed

PASSES_A_SITE = 20
PRECISION_CAP = 10**9
"""Presentations after which a run gives up on its precision, unless ``passes`` says otherwise."""


def inject(
    net: Network,
    x: ArrayLike,
    fault: Fault,
    *,
    passes: int | None = None,
    sampling: Literal["independent", "balanced"] = "independent",
    precision: float | None = None,
    precision_of: Literal["D", "critical", "non_finite"] | None = None,
    seed: int = 0,
    **options: Unpack[CampaignOptions],
) -> Measurement:
    """Present every input ``passes`` times (by default 20 times a site), each time with one random fault.

    ``"independent"`` sampling draws the site afresh for every presentation. ``"balanced"`` meets every site equally
    often at every input, and so rounds ``passes`` up to whole rounds.

    With ``precision``, the run stops once the 95% interval reaches no further than that share of the value, and
    ``passes`` is only a cap. The value is ``precision_of``: the critical rate if there is a decision, else D.
    """
    checks.one_of(sampling, "sampling", ("independent", "balanced"))
    experiment, run = prepare(net, x, fault, options)
    goal, seed = _goal(experiment, precision, precision_of), checks.as_seed(seed)
    if passes is None:
        passes = math.ceil(PRECISION_CAP / len(experiment.rows)) if goal else PASSES_A_SITE * len(experiment.sites)
    passes = checks.count(passes, "passes")
    limits.PRESENTATIONS.check(passes * len(experiment.rows), "the campaign")
    if experiment.permanent:
        return _measure(
            *permanent.drawn_faults(experiment, passes, seed, balanced=sampling == "balanced"), 1, sampling, run, seed
        )
    repeats = passes if sampling == "independent" else -(-passes // len(experiment.sites))
    return _measure(experiment, None, repeats, sampling, run, seed, goal)


def sweep(
    net: Network, x: ArrayLike, fault: Fault, *, nodes: int | None = None, **options: Unpack[CampaignOptions]
) -> Measurement:
    """Every input, site and value of the fault, with no sampling.

    A continuous fault is integrated by quadrature, with ``nodes`` on each side of 0: by default 8, and more on
    heavy networks or few inputs.
    """
    experiment, run = prepare(net, x, fault, options)
    variants = listed(experiment, nodes)
    if experiment.permanent:
        return _measure(*permanent.every_fault(experiment, variants), 1, "sweep", run)
    return _measure(experiment, variants, len(variants), "sweep", run)


def _goal(experiment: Experiment, precision: float | None, quantity: str | None) -> Goal | None:
    checks.one_of(quantity, "precision_of", (None, "D", "critical", "non_finite"))
    if precision is None:
        return None
    if experiment.permanent:
        raise InputError("permanent faults cannot stop at a precision; set passes, for which see samples_needed")
    if quantity == "critical" and experiment.decision is None:
        raise InputError(NEEDS_DECISION)
    if isinstance(experiment.fault, Noise) and experiment.fault.size == 0:
        return None  # nothing will move, so no precision could ever be reached
    return Goal(
        checks.probability(precision, "precision"), quantity or ("D" if experiment.decision is None else "critical")
    )


def _measure(
    experiment: Experiment,
    variants: Variants | None,
    repeats: int,
    method: Literal["independent", "balanced", "sweep"],
    run: RunOptions,
    seed: int = 0,
    goal: Goal | None = None,
) -> Measurement:
    independent, inputs = method == "independent" and variants is None, len(experiment.rows)
    right, quantization = baseline(experiment)
    schedule = plan(
        experiment.net,
        experiment.sites,
        inputs,
        repeats,
        independent=independent,
        divisible=variants is None,
        to_a_precision=bool(goal),
        seed=seed,
    )
    campaign = Campaign(experiment, schedule, variants, seed, goal)
    finished = run_blocks(campaign, **run)
    estimates = campaign.estimates(finished.total, finished.blocks)
    accuracy = None if right is None else (float(right.mean()), schedule.mean_over(estimates.visits, right))
    fields = (
        experiment.fault, method, experiment.decision, seed, finished.blocks, finished.stopped_by, quantization,
        accuracy, variants.node_share if variants else 0.0, experiment.sites, estimates, finished.total,
    )  # fmt: skip
    if experiment.permanent and variants:
        return permanent.PermanentMeasurement(*fields, variants, experiment.units)
    return Measurement(*fields)
