"""An experiment in the kernel's terms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..checks import Floats
from ..decisions import class_boundary
from ..faults import Noise
from ..kernels import tally
from ..kernels.aiming import SiteList, build_aliases
from ..kernels.effects import Effect
from ..kernels.layers import Storage
from ..kernels.memory import Array
from ..kernels.packing import Packed
from .experiment import Experiment
from .variants import Variants, effect_of


class Arguments(NamedTuple):
    """The leading arguments of `run_block`."""

    packed: Packed
    storage: Storage | None
    sites: SiteList
    effect: Effect
    judge: tally.Judge


def kernel_arguments(experiment: Experiment, variants: Variants | None, dtype: DTypeLike, detailed: bool) -> Arguments:
    storage = experiment.hardware.storage if experiment.hardware else None
    effect = effect_of(experiment, variants, dtype)
    return Arguments(
        experiment.net.packed(dtype), storage, _site_list(experiment, dtype), effect, _judge(experiment, detailed)
    )


def _array(values: Array | None, dtype: DTypeLike) -> Array:
    # Always a copy: Numba would compile again for one that arrived at a worker read-only.
    return np.array(() if values is None else values, dtype).ravel()


def _as_words(odds: Floats) -> Array:
    return np.minimum(odds * 2.0**32, 2**32 - 1).astype(np.uint32)


def _site_list(experiment: Experiment, dtype: DTypeLike) -> SiteList:
    sites, hardware, units = experiment.sites, experiment.hardware, experiment.units
    starts = np.unique(np.searchsorted(sites.layer, np.arange(len(sites.sizes) + 1, dtype=np.int32)))
    reached = starts[1:] if sites.weights is None else np.cumsum(sites.weights)[starts[1:] - 1]
    odds, alias = _alias_tables(sites.weights, starts)
    steps = np.ones((len(sites.sizes), 2))
    if hardware and sites.source is None:
        steps[:, 0] = hardware.neuron_scales
    elif hardware:
        steps[1:, 0], steps[1:, 1] = hardware.weight_scales, hardware.bias_scales
    if isinstance(experiment.fault, Noise) and experiment.exposed is not None:
        units = experiment.exposed * (1 if units is None else units)
    return SiteList(
        on_parameters=sites.source is not None,
        length=len(sites),
        groups=len(starts) - 1,
        weighted=sites.weights is not None,
        scaled=units is not None,
        shielded=experiment.exposed is not None,
        consecutive=bool((np.diff(sites.numbers) == 1).all()),
        neuron=sites.numbers,
        source=_array(sites.source, np.int32),
        unit=_array(units, dtype),
        weight=_array(sites.weights, np.float64),
        exposed=_array(experiment.exposed, dtype),
        group_starts=starts,
        group_odds=_as_words(reached / reached[-1]),
        alias_odds=_as_words(odds),
        alias=alias,
        steps=steps,
    )


def _alias_tables(weights: Floats | None, starts: Array) -> tuple[Floats, Array]:
    odds, alias = _array(weights, np.float64), np.arange(0 if weights is None else len(weights), dtype=np.int32)
    if weights is not None:
        build_aliases(starts, odds, alias)
    return odds, alias


def _judge(experiment: Experiment, detailed: bool) -> tally.Judge:
    decision, labels, targets = experiment.decision, experiment.labels, experiment.targets
    codes = {None: tally.NO_DECISION, "argmax": tally.ARGMAX, "argmin": tally.ARGMIN}
    return tally.Judge(
        detailed=detailed,
        decision=tally.THRESHOLD if isinstance(decision, float) else codes[decision],
        threshold=decision if isinstance(decision, float) else class_boundary(experiment.net),
        centres=np.zeros(experiment.net.n_outputs + 1),
        labels=_array(labels, np.float64),
        targets=_array(targets, np.float64),
        labelled=labels is not None,
        has_targets=targets is not None,
    )
