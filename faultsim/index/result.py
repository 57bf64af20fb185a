"""The result of one index."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import checks
from ..checks import Floats
from ..errors import InputError
from ..hardware import Quantized
from ..network import Network
from . import counting
from .linearized import linearized_mean
from .samplers import FlipSampler, Sampler, split_like
from .spaces import Space
from .study import Study

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class RobustnessIndex:
    """With the stated ``confidence``, at least a share ``eta`` of all perturbed models keeps within ``gamma``."""

    gamma: float
    eta: float
    confidence: float
    losses: Floats
    """One for each draw, in the order drawn."""
    nominal: float
    """The loss without perturbation; for bit faults, that of the quantised network."""
    quantization_loss: float | None
    """For bit faults: what storing the network in the format adds to its loss."""
    diverged: float
    """The share of the draws in which an output was not finite, or a loop passed its bound."""
    fault: Space
    blocks: int
    stopped_by: str
    _study: Study
    _sampler: Sampler

    @property
    def draws(self) -> int:
        return len(self.losses)

    @property
    def seed(self) -> int:
        return self._sampler.seed

    @property
    def loss(self) -> str:
        """The loss's name."""
        loss = self._study.loss
        return loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)

    @property
    def rank(self) -> int:
        """``gamma`` is the loss of this rank, from 1 at the smallest."""
        return counting.index_rank(self.draws, self.eta, self.confidence)

    @property
    def gamma_low(self) -> float:
        """With the same confidence, the true ``eta`` quantile is at least this: how loose ``gamma`` may be."""
        place = self.draws - counting.index_rank(self.draws, 1 - self.eta, self.confidence)
        return float(np.partition(self.losses, place)[place]) if place >= 0 else -math.inf

    @property
    def mean(self) -> float:
        """The mean loss: infinite if any draw's is."""
        with np.errstate(over="ignore"):
            return float(self.losses.mean())

    @property
    def stderr(self) -> float:
        """The standard error of `mean`."""
        if self.draws < 2 or not math.isfinite(self.mean):
            return math.inf
        with np.errstate(over="ignore"):
            return float(self.losses.std(ddof=1)) / math.sqrt(self.draws)

    @cached_property
    def predicted_mean(self) -> float | None:
        """The mean loss if the outputs were linear in the parameters: for mse and mae, and noise with a variance."""
        return linearized_mean(self._study, self._sampler) if math.isfinite(self.nominal) else None

    @property
    def band(self) -> float:
        """With the stated confidence, the whole `curve` is within this distance of the true one."""
        return counting.band(self.draws, self.confidence)

    @property
    def curve(self) -> "pd.DataFrame":
        """For each finite loss drawn: ``gamma``, the ``probability`` of no more, and its ``low`` and ``high``."""
        import pandas as pd

        levels, counts = np.unique(self.losses[self.losses < np.inf], return_counts=True)
        share = np.cumsum(counts) / self.draws
        low, high = np.maximum(share - self.band, 0), np.minimum(share + self.band, 1)
        return pd.DataFrame({"gamma": levels, "probability": share, "low": low, "high": high})

    def probability(self, gamma: float) -> float:
        """The share of the draws whose loss is at most ``gamma``."""
        return float(np.mean(self.losses <= checks.finite(gamma, "gamma")))

    @property
    def worst_draw(self) -> int:
        return int(self.losses.argmax())

    @property
    def worst_loss(self) -> float:
        return float(self.losses.max())

    def worst_network(self) -> Network:
        return self.network(self.worst_draw)

    def network(self, draw: int) -> Network:
        """The perturbed network of one draw."""
        weights, biases = self.parameters(draw)
        if not all(np.isfinite(tensor).all() for tensor in weights + biases):
            raise InputError(f"draw {draw} has a parameter that is not finite, which no Network holds; "
                             f"parameters({draw}) gives its arrays")  # fmt: skip
        return self._study.net.replace(weights, biases)

    def quantized(self, draw: int) -> Quantized:
        """For bit faults: the network of one draw, with its neurons too held in the format, as it was scored."""
        if not isinstance(self._sampler, FlipSampler):
            raise InputError(f"{self.fault} leaves the network unquantised; ask for network({draw})")
        return replace(self._sampler.hardware, net=self.network(draw))

    def parameters(self, draw: int) -> tuple[list[Floats], list[Floats]]:
        """The weights and the biases of one draw."""
        if checks.count(draw, "draw", least=0) >= self.draws:
            raise InputError(f"there is no draw {draw}; choose from 0 to {self.draws - 1}")
        tensors = split_like(self._study.net, self._sampler.draw(int(draw), 1, np.float64)[0])
        return tensors[::2], tensors[1::2]

    def summary(self) -> dict[str, Any]:
        """The figures of the result, by name."""
        names = "gamma gamma_low nominal quantization_loss mean stderr predicted_mean worst_loss diverged draws"
        return {name: getattr(self, name) for name in names.split()}

    def settings(self) -> dict[str, Any]:
        study, choice = self._study, self._sampler.choice
        settings: dict[str, Any] = {"fault": repr(self.fault), "on": choice.on, "layers": list(choice.layers)}
        settings |= {"loss": self.loss, "reference": study.reference, "rows": study.scored_rows}
        if study.loss == "misclassification":
            settings["decision"] = study.decision
        if not isinstance(model := study.model, Network):
            settings |= {"structure": model.structure, "washout": study.washout, "horizon": study.horizon}
            settings |= {name: list(getattr(model, name)) for name in ("input_lags", "output_lags", "residual_lags")}
        return settings | {"eta": self.eta, "confidence": self.confidence, "seed": self.seed}

    def to_frame(self) -> "pd.DataFrame":
        """A row for each draw, with its loss."""
        import pandas as pd

        return pd.DataFrame({"draw": np.arange(self.draws), "loss": self.losses})

    def to_dict(self) -> dict[str, Any]:
        """Plain values: the figures and the settings, without the single losses."""
        details = {name: getattr(self, name) for name in ("rank", "band", "worst_draw", "blocks", "stopped_by")}
        return self.summary() | details | {"settings": self.settings()}

    def __repr__(self) -> str:
        return (f"RobustnessIndex(gamma={self.gamma:.4g}, loss={self.loss!r}, eta={self.eta:g}, "
                f"confidence={self.confidence:g}, draws={self.draws})")  # fmt: skip

    def __str__(self) -> str:
        settings = self.settings()
        against = "the targets" if settings["reference"] == "targets" else "the unperturbed output"
        every_layer = len(settings["layers"]) == len(self._study.net.weights)
        where = "" if every_layer else f" of layer {', '.join(map(str, settings['layers']))}"
        error = f" ± {self.stderr:.2g}" if math.isfinite(self.stderr) else ""
        predicted = "" if self.predicted_mean is None else f" (linearised: {self.predicted_mean:.4g})"
        early = "" if self.stopped_by == "end" else f", stopped by {self.stopped_by} after {self.blocks} blocks"
        lines = {
            "gamma": f"{self.gamma:.4g}, not exceeded with probability {self.eta:g} at confidence {self.confidence:g}",
            "fault": f"{self.fault} on the {settings['on']}{where}",
            "loss": f"{self.loss} against {against}",
            "nominal": f"{self.nominal:.4g}",
            "quantising": None if self.quantization_loss is None else f"{self.quantization_loss:+.4g}",
            "mean": f"{self.mean:.4g}{error}{predicted}",
            "worst": f"{self.worst_loss:.4g} (draw {self.worst_draw})",
            "diverged": f"{100 * self.diverged:.3g}% of the draws" if self.diverged else None,
            "draws": f"{self.draws:,} (seed {self.seed}{early})",
        }
        return "\n".join(f"{name:<11} {text}" for name, text in lines.items() if text)
