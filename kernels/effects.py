"""What a fault does to the number that it strikes, and from there to a neuron."""

from typing import NamedTuple

import numpy as np

from .activations import RBF, activate
from .aiming import Clean, Lanes, SiteList, fill_row, gather_row
from .compiler import inlined, routine
from .formats import Encoding, decode, encode, round_to
from .layers import Storage, ends_in_softmax, round_values
from .memory import LANES, Array, Pointer
from .packing import Packed
from .product import Rows
from .propagation import change_rows
from .streams import fill_normal, fill_uniform, fill_words
from .vectors import STEP, Vector, convert, fma, load, maximum, minimum, store, where

ADD, REPLACE, FLIP, SET, CLEAR = range(5)
UNIFORM, NORMAL, RANDOM_BITS, BY_TURN, BY_SITE = range(5)


class Effect(NamedTuple):
    """A fault is an action with an amount (ADD, REPLACE) or with a mask of bits, and a way to come by those."""

    action: int
    draw: int
    centre: float  # a random amount is centre + spread * standard draw
    spread: float
    relative: bool
    amounts: Array  # listed by turn or by site
    masks: Array  # int64, likewise; for RANDOM_BITS the single bits to choose from
    weights: Array  # float64, mean 1: the quadrature's, by turn
    choices: int  # for RANDOM_BITS: `bit_count` distinct ones of so many
    bit_count: int
    unshielded: int  # the bits that can change


@routine
def _draw_bits(effect: Effect, state: Pointer, words: Pointer, masks: Pointer) -> None:
    fill_row(masks, 0)
    for _ in range(effect.bit_count):
        waiting = -1  # a bit for each lane; one that draws a bit it has draws again
        while waiting:
            fill_words(state, words, LANES)
            for lane in range(LANES):
                bit = effect.masks[(np.int64(words[lane]) * effect.choices) >> 32]
                if (waiting >> lane) & 1 and not masks[lane] & bit:
                    masks[lane] |= bit
                    waiting ^= 1 << lane


@inlined
def draw(effect: Effect, state: Pointer, turn: int, lanes: Lanes) -> None:
    if effect.draw == UNIFORM:
        fill_uniform(state, lanes.amount, LANES)
    elif effect.draw == NORMAL:
        fill_normal(state, lanes.amount, LANES)
    elif effect.draw == RANDOM_BITS:
        _draw_bits(effect, state, lanes.words, lanes.mask)
    elif effect.action <= REPLACE and effect.draw == BY_TURN:
        fill_row(lanes.amount, effect.amounts[turn])
    elif effect.action <= REPLACE:
        gather_row(effect.amounts, lanes.site, lanes.amount)
    elif effect.draw == BY_TURN:
        fill_row(lanes.mask, effect.masks[turn])
    else:
        gather_row(effect.masks, lanes.site, lanes.mask)


@inlined
def touch_bits(action: int, encoding: Encoding, step: Vector, value: Vector, mask: Vector) -> Vector:
    """A float64 value after the bits of ``mask`` in its pattern FLIP, are SET or are CLEARed."""
    pattern = encode(encoding, step, value)
    touched = pattern ^ mask if action == FLIP else pattern | mask if action == SET else pattern & ~mask
    return where(touched == pattern, value, decode(encoding, step, touched))


@routine
def _corrupt(effect: Effect, storage: Storage, lanes: Lanes) -> None:
    """Set ``after``; ``push`` holds the amount."""
    for lane in range(0, LANES, STEP):
        before, step = convert(load(lanes.before, lane), np.float64), load(lanes.step, lane)
        after = convert(load(lanes.push, lane), np.float64)
        if effect.action > REPLACE:
            after = touch_bits(
                effect.action, storage.encoding, step, before, load(lanes.mask, lane) & effect.unshielded
            )
        else:
            after = round_to(storage.encoding, step, before + after if effect.action == ADD else after)
        store(lanes.after, lane, convert(where(load(lanes.exposed, lane) > 0, after, before), lanes.after))
        store(lanes.push, lane, load(lanes.after, lane) - load(lanes.before, lane))


@routine
def _reach_neuron(net: Packed, storage: Storage | None, level: int, lanes: Lanes) -> None:
    """For the lanes of one level, turn a parameter's change into that of the neuron that owns it."""
    code, alpha, scratch = net.codes[level - 1], net.alphas[level - 1], lanes.scratch
    for lane in range(0, LANES, STEP):
        push, rate = load(lanes.push, lane), load(lanes.linear, lane)
        rate = fma(load(lanes.quadratic, lane), push, rate) if code == RBF else rate
        store(scratch, lane, rate if storage is None else fma(push, rate, load(lanes.z, lane)))
    if storage is None:
        neuron = Clean(lanes.z, lanes.y, lanes.slope, scratch, scratch, False)
        change_rows(code, alpha, neuron, 1, Rows(scratch, LANES), lanes.push, scratch)
    else:
        for lane in range(0, LANES if storage.resums and code != RBF else 0, STEP):
            z, anew = (
                load(scratch, lane),
                fma(load(lanes.after, lane), load(lanes.linear, lane), load(lanes.others, lane)),
            )
            store(scratch, lane, where(abs(z) * 16 < abs(load(lanes.z, lane)), anew, z))  # where digits cancelled
        activate(code, alpha, scratch, LANES, scratch, None, None)
        if not ends_in_softmax(net, level - 1):
            round_values(storage, level, scratch, LANES)
    out = lanes.push if storage is None else lanes.value
    for lane in range(0, LANES, STEP):
        store(out, lane, where(load(lanes.level, lane) == level, load(scratch, lane), load(out, lane)))


@inlined
def strike(
    net: Packed, storage: Storage | None, sites: SiteList, effect: Effect, lowest: int, highest: int, lanes: Lanes
) -> None:
    """Set each lane's ``push``, the change of one neuron, and with a storage also that neuron's ``value``."""
    for lane in range(0, LANES, STEP):
        amount = fma(load(lanes.amount, lane), effect.spread, effect.centre) * load(lanes.unit, lane)
        amount = amount * load(lanes.before, lane) if effect.relative else amount
        store(lanes.push, lane, amount)
        store(lanes.amount, lane, amount)
    if storage is not None:
        _corrupt(effect, storage, lanes)
    for level in range(lowest, highest + 1 if sites.on_parameters else 0):
        _reach_neuron(net, storage, level, lanes)
    if storage is not None:
        # A parameter below a softmax gives a logit, which is neither stored nor clipped.
        logit_level = net.depth if sites.on_parameters and ends_in_softmax(net, net.depth - 1) else -1
        for lane in range(0, LANES, STEP):
            value = load(lanes.value if sites.on_parameters else lanes.after, lane)
            is_logit = load(lanes.level, lane) == logit_level
            if storage.clips:
                value = where(is_logit, value, minimum(maximum(value, load(lanes.low, lane)), load(lanes.high, lane)))
            store(lanes.value, lane, value)
            store(lanes.push, lane, value - where(is_logit, load(lanes.z, lane), load(lanes.y, lane)))
