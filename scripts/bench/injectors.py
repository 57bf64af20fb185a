"""faultsim beside PyTorchFI and MRFI, on single float32 bit flips.

Both strike one layer of a whole batch at a time. The layer is drawn in proportion to its sites and the site evenly
within it, so that every site is as likely as any other, as in faultsim.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from mrfi import MRFI, EasyConfig
from pytorchfi.core import fault_injection

import faultsim as fs
from faultsim.records import Z_95
from faultsim.running.options import usable_cores

from . import page
from .timing import Stopwatch
from .workloads import Workload

Tensor = Any
On = Literal["neurons", "weights"]
Faulty = Callable[[Tensor], Tensor]
"""A forward pass with a fresh fault: in each row for neurons, and for the whole batch for weights."""
Tool = Callable[[fs.Network, On, int], Faulty]

BATCHES = (512, 2048, 8192)
OUTCOMES = ("critical", "non_finite")
_SMALL_BATCH = 64  # for the rates of outcomes, whose intervals need many faults rather than many inputs


class Tap(torch.nn.Identity):  # type: ignore[misc]
    """Where neurons are struck. PyTorchFI hooks only what has a weight."""

    weight = torch.empty(0)


def _module(net: fs.Network, tapped: int | None = None) -> Any:
    """Layer k's weights are in the module named k, and with ``tapped`` = k its inputs pass a `Tap`."""
    module = torch.nn.Sequential()
    for k, (weights, biases, name) in enumerate(zip(net.weights, net.biases, net.activations, strict=True)):
        linear = torch.nn.Linear(*weights.shape[::-1])
        linear.load_state_dict({"weight": torch.tensor(weights), "bias": torch.tensor(biases)})
        if k == tapped:
            module.add_module("tap", Tap())
        module.add_module(str(k), linear)
        if name != "linear":
            module.add_module(f"{name}{k}", {"relu": torch.nn.ReLU(True), "sigmoid": torch.nn.Sigmoid()}[name])
    return module.requires_grad_(False).eval()


def _on_a_copy(faulty: Faulty) -> Faulty:
    """Faults in the input layer would otherwise stay in the data."""
    return lambda x: faulty(x.clone())


def _flipped(values: Tensor) -> Tensor:
    masks = 1 << torch.randint(32, values.shape, dtype=torch.int32)
    return (values.view(torch.int32) ^ masks).view(torch.float32)


def with_mrfi(net: fs.Network, on: On, layer: int) -> Faulty:
    injector = {
        "type": "activation" if on == "neurons" else "weight",
        "module_fullname": str(layer),
        "selector": {"method": "RandomPositionByNumber", "n": 1, "per_instance": on == "neurons"},
        "error_mode": {"method": "FloatRandomBitFlip"},
    }
    faulty: Faulty = MRFI(_module(net), EasyConfig({"faultinject": [injector]}))
    return _on_a_copy(faulty) if (on, layer) == ("neurons", 0) else faulty


def with_pytorchfi(net: fs.Network, on: On, layer: int) -> Faulty:
    """It has no float32 bit flip, so it is given one: for neurons, one that is declared once and strikes all rows."""
    start = partial(fault_injection, batch_size=1, input_shape=[net.n_inputs])

    def strike_rows(_: Any, __: Any, values: Tensor) -> None:
        neurons = torch.randint(values.shape[1], (len(values), 1))
        values.scatter_(1, neurons, _flipped(values.gather(1, neurons)))

    if on == "neurons":
        faulty: Faulty = start(_module(net, layer), layer_types=[Tap]).declare_neuron_fi(function=strike_rows)
        return faulty if layer else _on_a_copy(faulty)
    injector = start(_module(net), layer_types=[torch.nn.Linear])

    def with_a_weight_struck(x: Tensor) -> Tensor:
        row, column = (int(torch.randint(size, ())) for size in net.weights[layer].shape)
        place = {"layer_num": [layer], "k": [row], "dim1": [column], "dim2": [None], "dim3": [None]}
        return injector.declare_weight_fi(function=lambda weights, at: _flipped(weights[at]), **place)(x)

    return with_a_weight_struck


TOOLS: dict[str, Tool] = {"PyTorchFI": with_pytorchfi, "MRFI": with_mrfi}


class Rate(NamedTuple):
    value: float
    low: float
    high: float

    def overlaps(self, other: "Rate") -> bool:
        return self.low <= other.high and other.low <= self.high

    def __str__(self) -> str:
        return f"{self.value:.3%} ± {(self.high - self.low) / 2:.3%}"


class Campaign:
    """One tool, set up for every layer of a network."""

    def __init__(self, tool: Tool, workload: Workload, on: On) -> None:
        torch.manual_seed(0)
        net, self._rng = workload.net, np.random.default_rng(0)
        self._faulty = [tool(net, on, layer) for layer in range(len(net.weights))]
        sites = np.array([matrix.shape[1] if on == "neurons" else matrix.size for matrix in net.weights])
        self._shares, self._x = sites / sites.sum(), torch.tensor(workload.rows(), dtype=torch.float32)
        self._classes = _module(net)(self._x).argmax(1)

    def _outputs(self, layers: Sequence[int], batch: int) -> Iterator[tuple[slice, Tensor]]:
        for layer, start in zip(layers, self._rng.integers(len(self._x) // batch, size=len(layers)), strict=True):
            rows = slice(start * batch, (start + 1) * batch)
            yield rows, self._faulty[layer](self._x[rows])

    def present(self, batches: int, batch: int) -> None:
        """The faulty passes alone, with each layer in its share of them. Nothing is tallied."""
        layers = np.searchsorted(self._shares.cumsum(), (np.arange(batches) + 0.5) / batches)
        for _ in self._outputs(layers.tolist(), batch):
            pass

    def rates(self, batches: int) -> list[Rate]:
        """Of OUTCOMES. A batch shares a layer or a weight, so the intervals come from the spread between batches."""
        layers, shares = np.sort(self._rng.choice(len(self._shares), batches, p=self._shares)), []
        for rows, outputs in self._outputs(layers.tolist(), _SMALL_BATCH):
            finite = outputs.isfinite().all(1).numpy()
            changed = (outputs.argmax(1) != self._classes[rows]).numpy()
            shares.append([(finite & changed).mean(), 1 - finite.mean()])
        means, errors = np.mean(shares, axis=0), np.std(shares, axis=0, ddof=1) / math.sqrt(batches)
        # An outcome that no batch showed is bounded by the rule of three.
        reaches = np.where(means > 0, Z_95 * errors, 3 / batches)
        return [Rate(mean, max(mean - reach, 0), mean + reach) for mean, reach in zip(means, reaches, strict=True)]


def with_faultsim(workload: Workload, on: On) -> Callable[[], fs.Measurement]:
    options: Any = {"on": on, "passes": workload.passes, "decision": "argmax", "progress": False}
    return partial(fs.inject, workload.net, workload.rows(), fs.BitFlip("float32"), **options)


def rates_of(measured: fs.Measurement) -> list[Rate]:
    return [Rate(measured.outcomes[name] / measured.presentations, *measured.interval(name)) for name in OUTCOMES]


def _speeds(ours: Callable[[], Any], count: int, theirs: Sequence[Campaign], stopwatch: Stopwatch) -> list[float]:
    """Presentations a second: faultsim's, then each tool's at its best batch size."""
    batches = [max(4, 16_384 // batch) for batch in BATCHES]
    calls = [partial(campaign.present, *size) for campaign in theirs for size in zip(batches, BATCHES, strict=True)]
    first, *others = stopwatch.race(ours, *calls)
    return [count / first, *(np.multiply(batches, BATCHES) / np.reshape(others, (len(theirs), -1))).max(axis=1)]


def compare(workloads: Sequence[Workload], stopwatch: Stopwatch, batches: int = 3000) -> str:
    """Two tables: the speeds, and the rates of outcomes."""
    torch.set_num_threads(usable_cores())
    speed_rows, rate_rows = [], []
    kinds: tuple[On, ...] = ("neurons", "weights")
    for given in workloads:
        workload = replace(given, inputs=max(BATCHES), passes=max(128, given.passes * given.inputs // max(BATCHES)))
        for on in kinds:
            ours = with_faultsim(workload, on)
            measured, campaigns = ours(), [Campaign(tool, workload, on) for tool in TOOLS.values()]
            with torch.inference_mode():
                speeds = _speeds(ours, measured.presentations, campaigns, stopwatch)
                rates = [rates_of(measured), *(campaign.rates(batches) for campaign in campaigns)]
            speed_rows.append([workload.name, on, *map(page.number, speeds), page.times(speeds[0] / max(speeds[1:]))])
            for outcome, (first, *others) in zip(OUTCOMES, zip(*rates, strict=True), strict=True):
                agree = "yes" if all(map(first.overlaps, others)) else "no"
                rate_rows.append([workload.name, on, outcome, str(first), *map(str, others), agree])
    speed_heading = ["Network", "Sites", *(f"{name}, presentations/s" for name in ("faultsim", *TOOLS))]
    return "\n\n".join(
        (
            page.table([*speed_heading, "Ratio to the faster"], speed_rows, words=2),
            page.table(["Network", "Sites", "Outcome", "faultsim", *TOOLS, "Intervals overlap"], rate_rows, words=3),
        )
    )
