"""Design questions, each answered by several indices."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Unpack, cast

import numpy as np

from .. import checks
from ..dynamic import Signals
from ..errors import InputError
from ..formats import FixedPoint, Format, Integer
from ..running import RunOptions, shared
from .measure import Plan, measure
from .result import RobustnessIndex
from .samplers import Choice, exposed_bits
from .spaces import BitErrors, BitFaults, RoundingNoise, Space, as_space
from .study import Loss, Model, Study
from .tables import AccuracyCurve, IndexTable, Ranking, Tolerance

_SHARES = (1 / 64, 1 / 8, 0.4, 0.6, 0.75, 0.85, 0.9, 0.94, 0.97, 1.0)  # of the size found, confirmed in this order
_SPARE_BITS = 4  # more than the search found, where confirming starts
_WIDEST_WORD = 53
_RESOLUTION = 1.01
_FARTHEST = 1e30
_SEARCH_JOBS = 30


class IndexOptions(RunOptions, total=False):
    """The options of `robustness_index`."""

    eta: float
    confidence: float
    draws: int | None
    accuracy: float | None
    loss: Loss
    reference: str | None
    decision: str
    on: str
    layers: int | Iterable[int] | None
    washout: int
    horizon: int | None
    seed: int


@dataclass(frozen=True)
class _Question:
    study: Study
    choice: Choice
    plan: Plan
    run: RunOptions

    @classmethod
    def of(cls, model: Model, x: Signals, y: Signals, options: Mapping[str, Any]) -> "_Question":
        rest = dict(options)

        def take(*names: str) -> dict[str, Any]:
            return {name: rest.pop(name) for name in names if name in rest}

        plan = Plan.of(**take("eta", "confidence", "draws", "accuracy", "seed"))
        study = Study(model, x, y, **take("loss", "reference", "decision", "washout", "horizon"))
        choice = Choice.of(study.net, rest.pop("on", "parameters"), rest.pop("layers", None))
        return cls(study, choice, plan, cast(RunOptions, rest))

    def running(self, jobs: int, **asked: object) -> AbstractContextManager[RunOptions]:
        own = {"choice of parameters": tuple(self.choice), "draws or seed": tuple(self.plan)}
        return shared(self.run, jobs=jobs, identity=self.study.identity() | own | asked)

    def over(self, spaces: Sequence[Space]) -> tuple[RobustnessIndex, ...]:
        with self.running(len(spaces), fault=spaces) as run:
            return tuple(measure(self.study, space, self.choice, self.plan, run) for space in spaces)


def _resized(space: Space, sizes: Iterable[float], name: str) -> list[Space]:
    listed = checks.as_floats(list(sizes) if isinstance(sizes, Iterable) else sizes, name).ravel().tolist()
    if not listed:
        raise InputError(f"{name} is empty; give at least one value")
    return [space.resized(size) for size in listed]


def index_by_size(
    model: Model, x: Signals, y: Signals, fault: Space | Any, sizes: Iterable[float], **options: Unpack[IndexOptions]
) -> IndexTable:
    """The index of ``fault`` at each of ``sizes``. They share their random numbers, so the curve is smooth."""
    spaces = _resized(as_space(fault), sizes, "sizes")
    return IndexTable("size", tuple(space.size for space in spaces), _Question.of(model, x, y, options).over(spaces))


def index_by_layer(
    model: Model, x: Signals, y: Signals, fault: Space | Any, **options: Unpack[IndexOptions]
) -> IndexTable:
    """The index with one layer's parameters perturbed at a time, for all layers or those in ``layers``."""
    space, question = as_space(fault), _Question.of(model, x, y, options)
    on, layers = question.choice
    with question.running(len(layers), fault=space) as run:
        indices = tuple(measure(question.study, space, Choice(on, (layer,)), question.plan, run) for layer in layers)
    return IndexTable("layer", layers, indices)


def bit_error_curve(
    net: Model,
    x: Signals,
    labels: Signals,
    format: Format | str,
    rates: Iterable[float] = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2),
    *,
    bits: int | Iterable[int] | None = None,
    **options: Unpack[IndexOptions],
) -> AccuracyCurve:
    """A classifier's accuracy at each bit error rate; with ``labels=None``, its agreement with the fault-free one."""
    if options.setdefault("loss", "misclassification") != "misclassification":
        raise InputError("bit_error_curve counts wrong classes; for another loss, give BitErrors to index_by_size")
    spaces = _resized(BitErrors(0, format, bits), rates, "rates")
    indices = _Question.of(net, x, labels, options).over(spaces)
    return AccuracyCurve("rate", tuple(space.size for space in spaces), indices)


def rank_networks(
    models: Mapping[Any, Model] | Sequence[Model],
    x: Signals,
    y: Signals,
    fault: Space | Any,
    **options: Unpack[IndexOptions],
) -> Ranking:
    """Models of any topology, by name or in a list, from the smallest index to the largest.

    They split ``1 - confidence`` among them, so that all their indices hold together.
    """
    named = dict(models if isinstance(models, Mapping) else enumerate(models) if isinstance(models, Iterable) else ())
    if not named:
        raise InputError("there are no models to rank; give a list of them, or a dict by name")
    space, confidence = as_space(fault), checks.probability(options.get("confidence", 0.95), "confidence")
    each: dict[str, Any] = {**options, "confidence": 1 - (1 - confidence) / len(named)}
    if isinstance(layers := each.get("layers"), Iterable):
        each["layers"] = list(layers)
    questions = [_Question.of(model, x, y, each) for model in named.values()]
    with questions[0].running(len(named), fault=space, networks=list(named.values())) as run:
        indices = [measure(question.study, space, question.choice, question.plan, run) for question in questions]
    names, ranked = zip(*sorted(zip(named, indices, strict=True), key=lambda pair: pair[1].gamma), strict=True)
    return Ranking("network", names, ranked, confidence)


class _Search:
    """Look for a size on one set of draws, then confirm it on another."""

    def __init__(self, question: _Question, space: Space, limit: float, key: str, run: RunOptions) -> None:
        self._question, self._space, self._limit, self._key, self._run = question, space, limit, key, run
        self._tried: dict[float, RobustnessIndex] = {}

    def _measure(self, size: float, seed: int) -> RobustnessIndex:
        study, choice, plan = self._question.study, self._question.choice, self._question.plan
        return measure(study, self._space.resized(size), choice, plan._replace(seed=seed), self._run)

    def passes(self, size: float) -> bool:
        if size not in self._tried:
            self._tried[size] = self._measure(size, self._question.plan.seed ^ 2**62)
        return self._tried[size].gamma <= self._limit

    def require(self, mildest: float) -> None:
        if not self.passes(mildest):
            raise InputError(f"gamma is {self._tried[mildest].gamma:.4g} even for {self._space.resized(mildest)}, "
                             f"above the limit of {self._limit:g}; raise the limit")  # fmt: skip

    def narrow(self, good: float, bad: float, between: Callable[[float, float], float | None]) -> float:
        while (middle := between(good, bad)) is not None:
            good, bad = (middle, bad) if self.passes(middle) else (good, middle)
        return good

    def confirm(self, sizes: Iterable[float]) -> Tolerance:
        """Test ``sizes`` from the mildest on, and stop at the first failure.

        A wrong answer then needs the first size that is really too harsh to pass its one test, so testing many costs
        no confidence.
        """
        tested: dict[float, RobustnessIndex] = {}
        passed = None
        for size in dict.fromkeys(sizes):
            tested[size] = index = self._measure(size, self._question.plan.seed)
            if index.gamma > self._limit:
                break
            passed = index
        if passed is None:
            raise InputError(f"fresh draws put gamma at {index.gamma:.4g} even for {index.fault}, above the limit of "
                             f"{self._limit:g}; raise the limit or take more draws")  # fmt: skip
        tables = (dict(sorted(self._tried.items())), tested)
        return Tolerance(self._limit, passed, *(IndexTable(self._key, tuple(t), tuple(t.values())) for t in tables))


def _whole_between(good: float, bad: float) -> float | None:
    return (good + bad) // 2 if abs(good - bad) > 1 else None


def _ratio_between(good: float, bad: float) -> float | None:
    return math.sqrt(good * bad) if good and bad > good * _RESOLUTION else None


def largest_tolerance(
    model: Model, x: Signals, y: Signals, fault: Space | Any, limit: float, **options: Unpack[IndexOptions]
) -> Tolerance:
    """The largest size of ``fault`` whose index is at most ``limit``. The search starts from the size it has.

    The size is a tolerance, an age, a bit error rate or a number of bit faults.
    """
    space, question, limit = as_space(fault), _Question.of(model, x, y, options), checks.finite(limit, "limit")
    if isinstance(space, RoundingNoise):
        raise InputError("rounding noise shrinks as its word grows; ask fewest_bits instead")
    whole = isinstance(space, BitFaults)
    most = 1.0 if isinstance(space, BitErrors) else _FARTHEST
    if isinstance(space, BitFaults):
        most = exposed_bits(space, question.study.net, question.choice)
    with question.running(_SEARCH_JOBS, fault=space, limit=limit) as run:
        search = _Search(question, space, limit, "size", run)
        search.require(0)
        good: float = 0
        bad, factor = min(space.size or 1, most), 2
        while good < most and search.passes(bad):
            good, bad, factor = bad, min(bad * factor, most), factor**2
        if good == _FARTHEST:
            raise InputError(f"gamma stays within {limit:g} however large the perturbation; lower the limit")
        while not (whole or good) and (size := bad / factor) > 1 / _FARTHEST:
            good, bad, factor = (size, bad, factor) if search.passes(size) else (good, size, factor**2)
        found = search.narrow(good, bad, _whole_between if whole else _ratio_between)
        sizes = found * np.array([0, *_SHARES])
        return search.confirm((sizes.astype(int) if whole else sizes).tolist())


def fewest_bits(
    model: Model,
    x: Signals,
    y: Signals,
    limit: float,
    *,
    format: type[Integer] | type[FixedPoint] = Integer,
    **options: Unpack[IndexOptions],
) -> Tolerance:
    """The shortest word whose `RoundingNoise` keeps the index at most ``limit``, with a scale for each tensor."""
    checks.one_of(format, "format", (Integer, FixedPoint))
    space, question = RoundingNoise(format(_WIDEST_WORD)), _Question.of(model, x, y, options)
    limit = checks.finite(limit, "limit")
    with question.running(_SEARCH_JOBS // 2, fault=space, limit=limit) as run:
        search = _Search(question, space, limit, "bits", run)
        search.require(_WIDEST_WORD)
        found = int(search.narrow(_WIDEST_WORD, 1, _whole_between))
        return search.confirm(range(min(found + _SPARE_BITS, _WIDEST_WORD), found - 1, -1))
