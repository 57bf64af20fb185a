"""One given fault, injected by hand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats
from ..errors import InputError
from ..faults import BitFlip, Fault, Noise, RandomValue, StuckAt, StuckBit
from ..kernels import tally
from ..kernels.ledger import RECORD
from ..network import Network
from .experiment import CampaignOptions, Decision, prepare
from .job import Campaign
from .schedule import plan
from .variants import listed


@dataclass(frozen=True)
class Replay:
    before: float
    after: float
    outputs: Floats
    delta: float
    outcome: str


def replay(
    net: Network,
    x: ArrayLike,
    fault: Fault,
    *,
    input: int = 0,
    site: Sequence[int],
    bit: int | Iterable[int] | None = None,
    value: float | None = None,
    decision: Decision = None,
    clip: bool | ArrayLike | None = None,
) -> Replay:
    """Inject one fault into row ``input`` of ``x``, as a row of `Measurement.worst` describes it.

    ``site`` is (layer, neuron), or for a parameter (layer, neuron, source), where source -1 is the bias. Give the
    ``bit`` of a fault in bits, and the ``value`` after any other random fault. Pass the campaign's whole ``x``: scales
    and ranges are calibrated on it.
    """
    if len(site) not in (2, 3):
        raise InputError(f"site is {site!r}; give (layer, neuron), or (layer, neuron, source) for a parameter")
    if isinstance(fault, BitFlip | StuckBit):
        bits = fault.bits if bit is None else tuple(bit) if isinstance(bit, Iterable) else (bit,)
        if bit is None and len(bits) > getattr(fault, "count", 1):
            raise InputError("say which bit is struck, with bit=")
        fault = (
            BitFlip(fault.format, bits, len(set(bits)))
            if isinstance(fault, BitFlip)
            else StuckBit(fault.format, fault.value, bits)
        )
    elif isinstance(fault, Noise | RandomValue):
        if value is None:
            raise InputError("say what the faulty number becomes, with value=")
        fault = StuckAt(value, "float64" if isinstance(fault, Noise) else fault.format)
    options = CampaignOptions(
        on="neurons" if len(site) == 2 else "parameters", layers=site[0], decision=decision, clip=clip
    )
    experiment, _ = prepare(net, x, fault, options)
    if checks.count(input, "input", least=0) >= len(experiment.rows):
        raise InputError(f"input is {input}; x has rows 0 to {len(experiment.rows) - 1}")
    chosen = experiment.sites.lookup({tuple(site): 1}, "site") > 0
    units = None if experiment.units is None else experiment.units[chosen]
    experiment = replace(
        experiment, rows=experiment.rows[int(input)][None], sites=experiment.sites.take(chosen), units=units
    )
    schedule = plan(experiment.net, experiment.sites, 1, 1, independent=False, divisible=False, seed=0)
    worst = Campaign(experiment, schedule, listed(experiment, None)).compute(0)["worst"]
    found = worst[worst[:, 0].argmax()]
    record = dict(zip(RECORD, found.tolist(), strict=False))
    outputs = np.array(found[len(RECORD) :])
    return Replay(record["before"], record["after"], outputs, record["delta"], tally.OUTCOMES[int(record["outcome"])])
