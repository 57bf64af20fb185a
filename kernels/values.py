"""A layer's values alone, computed in place, for networks that are run once and thrown away."""

from .activations import LINEAR, RELU, SIGMOID, TANH, evaluate
from .compiler import inlined
from .layers import Storage, ends_in_softmax, hold, nonzero_rows, respond
from .memory import LANES, Pointer
from .packing import Packed, all_of
from .product import Picks
from .vectors import (
    lanes_of,
    load_wide,
    store,
)

_WORTH_SKIPPING = 12  # neurons that an input must feed before looking for zeros in it pays
_CACHED_VALUES = 96 * LANES


@inlined
def live_inputs(net: Packed, layer: int, may_skip: bool, y: Pointer, indices: Pointer) -> Picks:
    """The layer's inputs ``y``, without those that are zero in every lane where that is likely and ``may_skip``."""
    if may_skip and net.sizes[layer + 1] >= _WORTH_SKIPPING and (layer == 0 or net.codes[layer - 1] == RELU):
        return nonzero_rows(y, net.sizes[layer], indices)
    return all_of(net, layer)


@inlined
def respond_in_place(net: Packed, storage: Storage | None, layer: int, z: Pointer) -> None:
    """Turn a layer's pre-activations into its values."""
    count, step = net.sizes[layer + 1] * LANES, lanes_of(load_wide(z, 0))
    # Products run forwards. Going back through a wide layer starts and ends on the rows that they have in the cache.
    places = range(count - step, -1, -step) if count > _CACHED_VALUES else range(0, count, step)
    if storage is not None:
        respond(net, layer, z, z, None)
        hold(net, storage, layer + 1, z)
    elif net.codes[layer] == SIGMOID:
        for at in places:
            store(z, at, evaluate(SIGMOID, 0.0, load_wide(z, at))[0])
    elif net.codes[layer] == TANH:
        for at in places:
            store(z, at, evaluate(TANH, 0.0, load_wide(z, at))[0])
    elif net.codes[layer] != LINEAR or ends_in_softmax(net, layer):
        respond(net, layer, z, z, None)
