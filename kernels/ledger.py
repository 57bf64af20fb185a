"""A block's tables: by site, by bit, and of its worst faults."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from .aiming import Clean, Lanes, clean_at
from .compiler import inlined, kernel, routine
from .layers import Storage
from .memory import LANES, Array, Pointer
from .moments import COUNTED, HALF_STEP, Moments, add_to, load_half
from .packing import Packed
from .shuffles import add_rows_by_lane, row_sum
from .tally import COLUMNS, CRITICAL, MASKED, OUTCOME_COUNT, Verdicts
from .vectors import STEP, like, load, store

WORST_KEPT = 25
NON_FINITE_KEPT = 5  # the first rows; without a cap they would crowd out every finite fault
RECORD = ("delta", "outcome", "input", "site", "before", "after", "low_bits", "high_bits")
_RECORD_LENGTH = len(RECORD)
_COPIES = 8  # of a short table, so that neighbouring lanes do not wait for each other
_SHORT = 64
_STAGGERS = np.arange(LANES, dtype=np.int32) % _COPIES * COLUMNS


class Ledger(NamedTuple):
    first_site: int
    copies: int
    logs: bool  # `sites` has a row for each presentation instead, and `logged` has its site
    width: int  # of the format
    sites: Array  # (sites, copies, COLUMNS)
    staggers: Array  # each lane's copy, as an offset
    logged: Array  # int32; the first entry counts the rest
    bits: Array  # (levels, width, OUTCOMES, copies)
    worst: Array  # (WORST_KEPT, RECORD and the outputs), by falling Delta


def empty_ledger(net: Packed, first_site: int, sites: int, width: int, drawn: int | None) -> Ledger:
    """``drawn`` bounds the presentations, if sites are drawn. If they are fewer than the sites, a log is shorter."""
    logs = drawn is not None and drawn < sites
    copies = _COPIES if drawn is not None and not logs and sites <= _SHORT else 1
    rows = drawn + 1 if drawn is not None and logs else sites
    worst = np.empty((WORST_KEPT, _RECORD_LENGTH + net.sizes[-1]))
    worst.fill(-1)
    return Ledger(
        first_site,
        copies,
        logs,
        width,
        np.zeros((rows, copies, COLUMNS)),
        _STAGGERS * (copies > 1),
        np.zeros(1 + rows * logs, np.int32),
        np.zeros((net.depth + 1, width, OUTCOME_COUNT, _COPIES)),
        worst,
    )


@inlined
def worst_so_far(net: Packed, ledger: Ledger) -> float:
    """The Delta that a fault must exceed to be listed."""
    least: float = ledger.worst[(WORST_KEPT - 1) * (_RECORD_LENGTH + net.sizes[net.depth])]
    return least


@routine
def record_worst(
    net: Packed,
    storage: Storage | None,
    clean: Clean,
    on_parameters: bool,
    wave: Pointer,
    lanes: Lanes,
    verdicts: Verdicts,
    ledger: Ledger,
) -> None:
    outputs, worst = net.sizes[net.depth], ledger.worst
    width = _RECORD_LENGTH + outputs
    for lane in range(LANES):
        delta = verdicts.delta[lane]
        first, last = (0, NON_FINITE_KEPT - 1) if delta == np.inf else (NON_FINITE_KEPT, WORST_KEPT - 1)
        if delta > worst[last * width] and verdicts.weight[lane] > 0:
            place = last
            while place > first and delta > worst[(place - 1) * width]:
                place -= 1
            for at in range((last + 1) * width - 1, (place + 1) * width - 1, -1):
                worst[at] = worst[at - width]
            row = worst + place * width
            row[0], row[1], row[2], row[3] = delta, verdicts.outcome[lane], lanes.input[lane], lanes.site[lane]
            row[4] = lanes.before[lane] if on_parameters else clean_at(clean.y, lanes.neuron[lane], lane, clean.shared)
            row[5] = row[4] + lanes.amount[lane] if storage is None else lanes.after[lane]
            row[6], row[7] = lanes.mask[lane] & 0xFFFFFFFF, (lanes.mask[lane] >> 32) & 0xFFFFFFFF
            for i in range(outputs):
                y, scale, shift = wave[i * LANES + lane], net.output_scale[i], net.output_shift[i]
                moved = np.float64(y) + clean_at(clean.y, net.starts[net.depth] + i, lane, clean.shared)
                row[_RECORD_LENGTH + i] = moved * scale + shift if storage is None else y * scale + shift


@inlined
def count_bits(lanes: Lanes, verdicts: Verdicts, importance: Pointer, ledger: Ledger) -> None:
    for lane in range(LANES):
        mask, weight = lanes.mask[lane], verdicts.weight[lane] * importance[lane]
        while mask:
            place = (lanes.level[lane] * ledger.width + trailing_zeros(mask)) * OUTCOME_COUNT
            ledger.bits[(place + int(verdicts.outcome[lane])) * _COPIES + (lane & (_COPIES - 1))] += weight
            mask &= mask - 1


@inlined
def credit_sites(lanes: Lanes, alike: bool, detailed: bool, verdicts: Verdicts, ledger: Ledger) -> None:
    """Add what is pending to the lanes' sites, which are all one if ``alike``."""
    keys, columns = lanes.column, COLUMNS if detailed else CRITICAL
    for lane in range(0, LANES, STEP):
        row = load(lanes.site, lane) - ledger.first_site
        store(keys, lane, row * (ledger.copies * COLUMNS) + load(ledger.staggers, lane))
    for lane in range(LANES if ledger.logs else 0):
        length = ledger.logged[0]
        keys[lane], ledger.logged[1 + length] = length * COLUMNS, lanes.site[lane]
        ledger.logged[0] += verdicts.weight[lane] > 0
    if alike:
        for column in range(columns):
            ledger.sites[keys[0] + column] += row_sum(verdicts.pending + column * LANES)
    else:
        for column in range(0, columns, 4):
            for lane in range(0, LANES, 4):
                add_rows_by_lane(verdicts.pending + (column * LANES + lane), keys + lane, ledger.sites + column)


@inlined
def credit_visits(detailed: bool, channels: int, pending: Pointer, moments: Moments) -> None:
    """Move the pending counts to the lanes' visits."""
    for column in range(MASKED, COLUMNS if detailed else CRITICAL):
        for lane in range(0, LANES, HALF_STEP):
            counted = load_half(pending, column * LANES + lane)
            if column < MASKED + COUNTED:
                row = 2 * channels + column - MASKED
                add_to(moments.running, row * LANES + lane, counted, load_half(moments.importance, lane))
            store(pending, column * LANES + lane, like(counted, 0))


@kernel
def add_logged(table: Array, sites: Array, log: Array) -> None:
    for entry in range(len(sites)):
        for column in range(COLUMNS):
            table[sites[entry], column] += log[entry, column]
