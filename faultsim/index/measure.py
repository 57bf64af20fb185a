"""The robustness index."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Unpack

import numpy as np

from .. import checks
from ..dynamic import Signals
from ..errors import InputError
from ..running import RunOptions, run_blocks
from . import counting
from .job import IndexJob
from .result import RobustnessIndex
from .samplers import Choice
from .spaces import Space, as_space
from .study import Loss, Model, Study


class Plan(NamedTuple):
    """What is asked of the draws."""

    eta: float
    confidence: float
    draws: int
    seed: int

    @classmethod
    def of(
        cls,
        eta: float = 0.99,
        confidence: float = 0.95,
        draws: int | None = None,
        accuracy: float | None = None,
        seed: int = 0,
    ) -> "Plan":
        eta, confidence = checks.probability(eta, "eta"), checks.probability(confidence, "confidence")
        return cls(eta, confidence, counting.planned_draws(eta, confidence, draws, accuracy), checks.as_seed(seed))


def robustness_index(
    model: Model,
    x: Signals,
    y: Signals,
    fault: Space | Any,
    *,
    eta: float = 0.99,
    confidence: float = 0.95,
    draws: int | None = None,
    accuracy: float | None = None,
    loss: Loss = "mse",
    reference: str | None = None,
    decision: str = "argmax",
    on: str = "parameters",
    layers: int | Iterable[int] | None = None,
    washout: int = 0,
    horizon: int | None = None,
    seed: int = 0,
    **run: Unpack[RunOptions],
) -> RobustnessIndex:
    """The loss gamma that a model whose parameters all move at once keeps to, with probability ``eta``.

    This is eqn 3 of Alippi & Vanini, estimated by an order statistic, so it holds with the stated ``confidence``
    whatever the loss and the perturbations.

    ``model`` is a `Network` with inputs ``x`` and targets ``y``, or a `DynamicModel` with its series u and y. With
    ``y=None`` or ``reference="nominal"``, the loss is taken against the unperturbed output. ``fault`` is a
    perturbation space or a SciPy distribution, and moves the parameters that ``on`` and ``layers`` choose.

    ``loss`` is ``"mse"``, ``"mae"``, ``"max"``, ``"misclassification"`` (by ``decision``), or a function
    ``loss(reference, outputs)``. ``draws`` defaults to `draws_needed`, which ``accuracy`` is passed to. A dynamic
    model's first ``washout`` predictions are not scored, and it restarts from measured outputs every ``horizon`` steps.
    """
    plan, space = Plan.of(eta, confidence, draws, accuracy, seed), as_space(fault)
    study = Study(model, x, y, loss=loss, reference=reference, decision=decision, washout=washout, horizon=horizon)
    return measure(study, space, Choice.of(study.net, on, layers), plan, run)


def measure(study: Study, space: Space, choice: Choice, plan: Plan, run: RunOptions) -> RobustnessIndex:
    job = IndexJob(study, space, choice, plan.seed, plan.draws)
    finished = run_blocks(job, **run)
    draws = job.work(finished.blocks)
    rank = counting.index_rank(draws, plan.eta, plan.confidence)
    if rank > draws:
        raise InputError(f"{finished.stopped_by} stopped the run after {draws} draws, and at least "
                         f"{counting.fewest_draws(plan.eta, plan.confidence)} are needed; allow more")  # fmt: skip
    losses = finished.total["losses"][:draws]
    losses.flags.writeable = False
    return RobustnessIndex(
        gamma=float(np.partition(losses, rank - 1)[rank - 1]),
        eta=plan.eta,
        confidence=plan.confidence,
        losses=losses,
        nominal=job.nominal,
        quantization_loss=job.quantization_loss,
        diverged=int(finished.total["diverged"][0]) / draws,
        fault=space,
        blocks=finished.blocks,
        stopped_by=finished.stopped_by,
        _study=study,
        _sampler=job.sampler,
    )
