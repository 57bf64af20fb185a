"""The draws of one index, as a job for the block runner."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..checks import Floats
from ..hardware import quantize
from ..kernels.losses import NON_FINITE, TIED
from ..kernels.memory import Array
from ..running import Job, Sums
from .engines import BLOCK_COST, Engine
from .samplers import Choice, FlipSampler, NoiseSampler, Sampler, ScipySampler, parameter_row
from .spaces import BitErrors, BitFaults, Distribution, Space
from .study import Study

_TRIAL_DRAWS = 2
_HEADROOM = 1e4  # how many times float32's rounding the outputs must move, for float32 to be used
_PYTHON_COST = 4_000_000  # of a call into SciPy or the user's loss, in multiply-adds
_HELD_OUTPUTS = 2**22


class IndexJob(Job):
    unit = "draws"
    sampler: Sampler
    nominal: float
    quantization_loss: float | None = None
    _fallback: Engine | None = None
    """Redoes in float64 the draws that overflow or tie in float32."""

    def __init__(self, study: Study, space: Space, choice: Choice, seed: int, draws: int) -> None:
        self.study, self.space, self.draws = study, space, draws
        if isinstance(space, BitErrors | BitFaults):
            self._prepare_hardware(space, choice, seed)
        else:
            scipy = isinstance(space, Distribution)
            self.sampler = (ScipySampler if scipy else NoiseSampler)(space, study.net, choice, seed)  # type: ignore[arg-type]
            self._prepare_noise()
        calls = callable(study.loss) + isinstance(space, Distribution)
        self._group = self.engine.group
        if callable(study.loss):
            self._group = min(self._group, max(1, _HELD_OUTPUTS // (study.scored_rows * study.net.n_outputs)))
        affordable = max(1, BLOCK_COST // (self.engine.cost + calls * _PYTHON_COST))
        self._per_block = max(1, affordable // self._group) * self._group if study.loop else affordable
        self.blocks = -(-draws // self._per_block)

    def _prepare_noise(self) -> None:
        study, net = self.study, self.study.net
        exact = study.engine(net, None, np.float64)
        rows = np.vstack([parameter_row(net), self.sampler.draw(0, _TRIAL_DRAWS, np.float64)])
        outputs = exact.outputs(rows)
        self._set_reference(exact, outputs[0])
        self.engine = exact
        if not callable(study.loss):  # which may be sensitive to anything
            narrow = study.engine(net, None, np.float32)
            with np.errstate(all="ignore"):
                rounding = narrow.outputs(rows[1:].astype(np.float32)) - outputs[1:]
                counted = np.abs(outputs[1:]) <= study.scoring.bound
                moved = np.square(outputs[1:] - outputs[0]).sum(axis=(1, 2), where=counted)
                rounded = np.square(rounding).sum(axis=(1, 2), where=counted)
            if (rounded * _HEADROOM**2 < moved).all():
                narrow.aim(self._reference)
                # A loop passes its bound long before it overflows, unless that is itself past float32.
                self.engine, self._fallback = narrow, None if study.scoring.bound < 1e30 else exact

    def _prepare_hardware(self, space: BitErrors | BitFaults, choice: Choice, seed: int) -> None:
        study, net = self.study, self.study.net
        exact = study.engine(net, None, np.float64)
        self._set_reference(exact, exact.outputs(parameter_row(net)[None])[0])
        hardware = quantize(net, space.format, study.rows_seen())
        self.sampler = FlipSampler(space, hardware, choice, seed)
        self.engine = study.engine(hardware.net, hardware.storage, hardware.dtype)
        fault_free = parameter_row(hardware.net, hardware.dtype)[None]
        if not callable(study.loss):
            self.engine.aim(self._reference)
        rounded = float(self._score(self.engine, fault_free)[0][0])
        self.quantization_loss = 0.0 if rounded == self.nominal else rounded - self.nominal
        self._set_reference(self.engine, self.engine.outputs(fault_free)[0])

    def _set_reference(self, engine: Engine, outputs: Floats) -> None:
        """Given the unperturbed ``outputs`` of ``engine``, aim it at the reference and find the nominal loss."""
        study = self.study
        self._reference: Any = study.as_reference(outputs) if study.targets is None else study.targets
        if callable(study.loss):
            self.nominal = study.call_loss(self._reference, outputs.copy())
            return
        engine.aim(self._reference)
        unperturbed = parameter_row(engine.net, engine.dtype)[None]
        self.nominal = 0.0 if study.targets is None else float(self._score(engine, unperturbed)[0][0])

    def _score(self, engine: Engine, parameters: Array) -> tuple[Floats, Array, Array]:
        """For each draw its loss, whether an output was not finite, and whether a decision was tied."""
        study = self.study
        if callable(study.loss):
            outputs = engine.outputs(parameters)
            broken = np.array([not study.is_finite(each) for each in outputs])
            return np.array([study.call_loss(self._reference, each) for each in outputs]), broken, broken
        totals = engine.totals(parameters, study.scoring)
        losses = study.finish(totals)
        return losses, np.isinf(losses) | (totals[:, NON_FINITE] > 0), totals[:, TIED] > 0

    def identity(self) -> Mapping[str, object]:
        sampler = self.sampler
        own = {"fault": self.space, "choice of parameters": tuple(sampler.choice), "seed": sampler.seed}
        return self.study.identity() | own | {"draws": self.draws}

    def compute(self, block: int) -> Sums:
        first, last = self.work(block), self.work(block + 1)
        losses, diverged = np.empty(last - first), 0
        for start in range(first, last, self._group):
            count = min(self._group, last - start)
            found, broken, tied = self._score(self.engine, self.sampler.draw(start, count, self.engine.dtype))
            if self._fallback and (doubtful := broken | tied).any():
                again = self.sampler.draw(start, count, np.float64)[doubtful]
                found[doubtful], broken[doubtful], _ = self._score(self._fallback, again)
            losses[start - first : start - first + count] = found
            diverged += int(np.count_nonzero(broken))
        return {"losses": losses, "diverged": np.array([diverged])}

    def work(self, blocks: int) -> int:
        return min(blocks * self._per_block, self.draws)

    def start(self) -> Sums:
        return {"losses": np.zeros(self.draws), "diverged": np.zeros(1, np.int64)}

    def merge(self, total: Sums, block: int, part: Sums) -> None:
        total["losses"][self.work(block) : self.work(block + 1)] = part["losses"]
        total["diverged"] += part["diverged"]
