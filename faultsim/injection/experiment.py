"""What a campaign studies, checked: the network as it is stored, the sites, the fault and how outcomes are judged."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats
from ..errors import InputError
from ..faults import BitFlip, Fault, HardwareFault, Noise, StuckAt, StuckBit, chosen_bits
from ..hardware import Quantized, quantize
from ..network import Network
from ..precision import has_huge_terms
from ..running import RunOptions
from ..sites import SiteOptions, Sites, choose_sites, noise_units, split_options

Decision = Literal["argmax", "argmin"] | float | None
NEEDS_DECISION = "no fault is critical without a decision; give decision='argmax', 'argmin' or a threshold"


class CampaignOptions(SiteOptions, RunOptions, total=False):
    decision: Decision
    """What makes a fault critical: a change of the ``"argmax"`` or ``"argmin"``, or Delta above a threshold."""
    labels: ArrayLike | None
    """Each input's class, for the drop in accuracy."""
    targets: ArrayLike | None
    """Each input's wanted outputs, against which the mean squared error is taken instead of the fault-free ones."""
    permanent: bool
    """Whether a fault stays for the whole data set, rather than for one presentation."""
    clip: bool | ArrayLike | None
    """Clip each neuron to its fault-free range: over the campaign's inputs, or over those given here."""
    shield_bits: int | Iterable[int] | None
    """Bits that cannot change. Their faults are still counted, as masked."""
    shield_sites: Iterable[Any] | None
    """Layers, (layer, neuron) or (layer, neuron, source) that cannot change, likewise."""


@dataclass(frozen=True, eq=False)
class Experiment:
    original: Network
    hardware: Quantized | None  # None where differences are carried
    rows: Floats
    fault: Fault
    sites: Sites
    units: Floats | None  # what the fault's amount is multiplied by at each site
    exposed: Floats | None
    shielded_bits: tuple[int, ...]
    decision: Decision
    labels: Floats | None
    targets: Floats | None
    permanent: bool

    @property
    def net(self) -> Network:
        return self.hardware.net if self.hardware else self.original


def prepare(net: Network, x: ArrayLike, fault: Fault, options: CampaignOptions) -> tuple[Experiment, RunOptions]:
    """Check a verb's arguments, and set apart the options that say how to run."""
    checks.instance(net, Network, "net")
    if not isinstance(fault, Noise | HardwareFault):
        raise InputError(
            f"{fault!r} is not a single fault; give Uniform, Gaussian, BitFlip, StuckBit, StuckAt or RandomValue"
        )
    where, rest = split_options(options)
    rows, sites = checks.as_rows(x, net.n_inputs), choose_sites(net, where)
    hardware = _hardware(net, rows, fault, rest.pop("clip", None))
    labels, targets = rest.pop("labels", None), rest.pop("targets", None)
    if labels is not None:
        labels = checks.as_labels(labels, len(rows), max(net.n_outputs, 2)).astype(np.float64)
    if targets is not None and len(targets := checks.as_rows(targets, net.n_outputs, "targets")) != len(rows):
        raise InputError(f"there are {len(targets)} rows of targets for {len(rows)} inputs; give one row an input")
    shielded = rest.pop("shield_sites", None)
    experiment = Experiment(
        net,
        hardware,
        rows,
        fault,
        sites,
        _units(net, hardware, rows, sites, fault),
        None if shielded is None else _exposed(sites, shielded),
        _shielded_bits(fault, rest.pop("shield_bits", None)),
        _decision(rest.pop("decision", None), labelled=labels is not None),
        labels,
        targets,
        bool(rest.pop("permanent", False)),
    )
    return experiment, rest


def _exposed(sites: Sites, shielded: Any) -> Floats:
    if not isinstance(shielded, Iterable) or (isinstance(shielded, tuple) and shielded and np.ndim(shielded[0]) == 0):
        raise InputError(f"shield_sites is {shielded!r}; give a list: [1, 2] is two layers, and [(1, 2)] one neuron")
    return 1 - sites.lookup({tuple(np.atleast_1d(key).tolist()): 1 for key in shielded}, "shield_sites")


def _hardware(net: Network, rows: Floats, fault: Fault, clip: Any) -> Quantized | None:
    clips = clip is not None and clip is not False
    if isinstance(fault, Noise) and not clips:
        return None
    hardware = quantize(net, "float64" if isinstance(fault, Noise) else fault.format, rows)
    hardware = replace(hardware, resums=has_huge_terms(net, rows))
    if not clips:
        return hardware
    return hardware.clipped(rows if clip is True else checks.as_rows(clip, net.n_inputs, "clip"))


def _units(net: Network, hardware: Quantized | None, rows: Floats, sites: Sites, fault: Fault) -> Floats | None:
    if isinstance(fault, Noise):
        return noise_units(net, rows, sites, fault)
    if not (isinstance(fault, StuckAt) and isinstance(fault.value, str) and hardware):
        return None
    if sites.source is None:
        low, high, _, _ = hardware.statistics(rows)
        return (low if fault.value == "low" else high)[sites.numbers]
    end = np.min if fault.value == "low" else np.max
    return sites.of_tensors(map(end, hardware.net.weights), map(end, hardware.net.biases))


def _shielded_bits(fault: Fault, bits: Any) -> tuple[int, ...]:
    if bits is None or (isinstance(bits, Iterable) and not (bits := list(bits))):
        return ()
    if not isinstance(fault, BitFlip | StuckBit):
        raise InputError(f"shield_bits needs a fault in bits, not {fault!r}; use BitFlip or StuckBit")
    return chosen_bits(fault.format, bits)


def _decision(decision: Any, *, labelled: bool) -> Decision:
    if isinstance(decision, numbers.Real) and not isinstance(decision, bool):
        if labelled:
            raise InputError("labels need a class to be chosen; give decision='argmax' or 'argmin', not a threshold")
        return checks.finite(decision, "decision", least=0)
    if decision is None:
        return "argmax" if labelled else None
    if not isinstance(decision, str) or decision not in ("argmax", "argmin"):
        raise InputError(f"decision is {decision!r}; choose 'argmax', 'argmin' or a threshold on Delta")
    return "argmax" if decision == "argmax" else "argmin"
