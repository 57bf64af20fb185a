"""A campaign as a job for the block runner."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..checks import Floats
from ..errors import InputError
from ..faults import BitFlip, Noise, StuckBit
from ..kernels.campaign import Block, Workspace, empty_workspace, run_block
from ..kernels.ledger import NON_FINITE_KEPT, Ledger, add_logged, empty_ledger
from ..kernels.memory import LANES
from ..kernels.moments import COUNTED, close_split_visits
from ..running import Job, Sums
from .arguments import Arguments, kernel_arguments
from .baseline import needs_float64
from .estimates import Estimates, Goal
from .experiment import Experiment
from .schedule import Schedule, clean_cost, golden_step
from .variants import Variants

_PILOT_STREAM = 2**56  # past every block's
_PILOT_PRESENTATIONS = 256
_SAFE_IN_FLOAT32 = (1e-20, 1e20)


@dataclass
class Campaign(Job):
    experiment: Experiment
    schedule: Schedule
    variants: Variants | None = None
    seed: int = 0
    goal: Goal | None = None
    dtype: type[np.floating] = field(init=False)
    detailed: bool = field(init=False)
    centres: Floats = field(init=False)

    def __post_init__(self) -> None:
        experiment, schedule = self.experiment, self.schedule
        self.blocks, self.stride = schedule.blocks, schedule.parts if schedule.scattered else schedule.blocks
        self._rows = 2 * (experiment.net.n_outputs + 1) + COUNTED + 1
        asked = experiment.decision is not None or experiment.targets is not None or experiment.permanent
        if experiment.hardware:
            self._pilot(experiment.hardware.dtype, True)
        elif needs_float64(experiment):
            self._pilot(np.float64, True)
        else:
            self._choose_by_pilot(asked)

    def _choose_by_pilot(self, detailed: bool) -> None:
        self._pilot(np.float32, detailed)
        if not self._suits_float32():
            unchanged = self.centres == 0
            self._pilot(np.float64, detailed or not (self.centres < _SAFE_IN_FLOAT32[1]).all())
            if (unchanged == (self.centres == 0)).all() and self._suits_float32(zero_is_exact=True):
                self._pilot(np.float32, detailed)

    def _pilot(self, dtype: type[np.floating], detailed: bool) -> None:
        """Settle on a precision, and estimate each output's D from a few presentations."""
        for name in ("_arguments", "_workspaces"):
            vars(self).pop(name, None)
        self.dtype, self.detailed, channels = dtype, detailed, self.experiment.net.n_outputs + 1
        self.centres = np.zeros(channels)
        visits = LANES if clean_cost(self.experiment.net) > 1000 else _PILOT_PRESENTATIONS
        block = self._describe(0)._replace(
            stream=_PILOT_STREAM,
            independent=True,
            shared=False,
            visits=visits,
            repeats=_PILOT_PRESENTATIONS // visits,
            longer_laps=0,
            sites=self.schedule.sites,
            stride=golden_step(self.schedule.inputs),
        )
        arguments = self._arguments
        if self.variants and not self.experiment.permanent:
            arguments = kernel_arguments(self.experiment, None, dtype, detailed)
        self.centres = self._run(arguments, block)["sums"][0, :channels] / _PILOT_PRESENTATIONS
        self._arguments.judge.centres[:] = self.centres

    def _suits_float32(self, *, zero_is_exact: bool = False) -> bool:
        fault, (low, high) = self.experiment.fault, _SAFE_IN_FLOAT32
        assert isinstance(fault, Noise)
        zero_is_exact |= fault.size == 0 or (self.experiment.net.is_piecewise_linear and fault.size > 1e-12)
        return all(low < centre < high or (centre == 0 and zero_is_exact) for centre in self.centres.tolist())

    @property
    def _needs_values(self) -> bool:
        experiment = self.experiment
        relative, radial = getattr(experiment.fault, "relative", False), "rbf" in experiment.net.activations
        return bool(experiment.hardware or experiment.sites.on != "neurons" or relative or radial)

    @cached_property
    def _arguments(self) -> Arguments:
        arguments = kernel_arguments(self.experiment, self.variants, self.dtype, self.detailed)
        arguments.judge.centres[:] = self.centres
        return arguments

    @cached_property
    def _workspaces(self) -> list[Workspace]:
        """Those not in use: a thread takes one for a block, and puts it back."""
        return []

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_arguments", "_workspaces")}

    def identity(self) -> Mapping[str, object]:
        e, goal = self.experiment, self.goal
        return {
            "network": e.original,
            "data": (e.rows, e.labels, e.targets),
            "fault": (e.fault, e.permanent),
            "seed": self.seed,
            "sites": e.sites,
            "decision": e.decision,
            "protection": (e.hardware and e.hardware.ranges, e.exposed, e.shielded_bits),
            "passes": (replace(self.schedule, offset=0), self.variants),
            "precision": goal,
        }

    def work(self, blocks: int) -> int:
        done, next_done = (
            self.schedule.presentations_in(self.schedule.visits_in(n)) for n in (blocks, blocks + self.schedule.parts)
        )
        return done + (next_done - done) * (blocks % self.schedule.parts) // self.schedule.parts

    def _empty_ledger(self, first_site: int, sites: int, drawn: int | None) -> Ledger:
        fault = self.experiment.fault
        width = fault.format.encoding.width if isinstance(fault, BitFlip | StuckBit) else 0
        return empty_ledger(self._arguments.packed, first_site, sites, width, drawn)

    def start(self) -> Sums:
        ledger = self._empty_ledger(0, self.schedule.sites, None)
        total = {"sums": np.zeros((3, self._rows)), "sites": ledger.sites[:, 0], "worst": ledger.worst}
        total["bits"] = ledger.bits.sum(axis=-1)
        return total | ({"open": np.zeros((self._rows, LANES))} if self.schedule.parts > 1 else {})

    def compute(self, block: int) -> Sums:
        return self._run(self._arguments, self._describe(block))

    def _describe(self, block: int) -> Block:
        schedule = self.schedule
        group, part = divmod(block, self.schedule.parts)
        first_visit, first_site = group * schedule.block_visits, part * schedule.block_sites
        repeats, longer_laps = divmod(schedule.repeats, schedule.laps)
        return Block(
            seed=self.seed,
            stream=block,
            independent=schedule.independent,
            shared=schedule.shared,
            needs_values=self._needs_values,
            first_visit=first_visit,
            visits=min(schedule.block_visits, schedule.visits - first_visit),
            offset=schedule.offset,
            stride=schedule.stride,
            repeats=repeats,
            longer_laps=longer_laps,
            first_site=first_site,
            sites=min(schedule.block_sites, schedule.sites - first_site),
        )

    def _run(self, arguments: Arguments, block: Block) -> Sums:
        drawn = block.visits * (block.repeats + 1) if block.independent else None
        ledger, sums = self._empty_ledger(block.first_site, block.sites, drawn), np.empty((3, self._rows))
        rows = self.experiment.rows.view()
        rows.flags.writeable = False
        try:
            space = self._workspaces.pop()
        except IndexError:
            space = empty_workspace(arguments.packed)
        run_block(*arguments, block, rows, space, ledger, sums)
        sites = ledger.sites.sum(axis=1) if ledger.copies > 1 else ledger.sites[:, 0]
        part = {"sums": sums, "sites": sites, "worst": ledger.worst}
        if ledger.logs:
            part["logged"] = ledger.logged[1:]
        if ledger.width:
            part["bits"] = ledger.bits.sum(axis=-1)
        if block.sites < self.schedule.sites:
            visits = space.moments.visits if block.shared else space.moments.running
            part["open"], part["sizes"] = visits.copy(), space.moments.sizes.copy()
            visits[:] = 0
        self._workspaces.append(space)
        return part

    def merge(self, total: Sums, block: int, part: Sums) -> None:
        for name in part.keys() & {"sums", "bits", "open"}:
            total[name] += part[name]
        if "logged" in part:
            add_logged(total["sites"], part["logged"], part["sites"])
        else:
            first = block % self.schedule.parts * self.schedule.block_sites
            total["sites"][first : first + len(part["sites"])] += part["sites"]
        for rows in (slice(NON_FINITE_KEPT), slice(NON_FINITE_KEPT, None)):
            kept, found = total["worst"][rows], part["worst"][rows]
            if found[0, 0] > kept[-1, 0]:
                both = np.concatenate([kept, found])
                kept[:] = both[(-both[:, 0]).argsort(kind="stable")[: len(kept)]]
        if "open" in part and (block + 1) % self.schedule.parts == 0:
            totals, between = closed = np.zeros((2, self._rows, LANES))
            close_split_visits(total["open"], np.array(part["sizes"]), np.array(self.centres), between, totals)
            total["sums"][::2] += closed.sum(axis=2)

    def estimates(self, total: Sums, blocks: int) -> Estimates:
        if not (self.detailed or np.isfinite(total["sums"][0]).all()):
            raise InputError("some faults overflow the outputs; give a decision, so that each outcome is classified")
        exhaustive = self.variants is not None
        return Estimates(total["sums"].copy(), self.centres, self.schedule, self.schedule.visits_in(blocks), exhaustive)

    def precise_enough(self, total: Sums, blocks: int) -> bool:
        return self.goal is not None and self.estimates(total, blocks).meets(self.goal)
