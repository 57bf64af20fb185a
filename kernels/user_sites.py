"""Count, number and check the places where a fault may strike."""

from .aiming import BIAS
from .compiler import exported, inlined
from .one_input import NEURON, WEIGHT, Site
from .packing import Packed
from .user_arrays import whole


@inlined
def _check_kind(kind: int) -> None:
    if kind != NEURON and kind != WEIGHT and kind != BIAS:
        raise ValueError("unknown kind of site; choose NEURON, WEIGHT or BIAS")


@inlined
def _sites_of_layer(net: Packed, kind: int, layer: int) -> int:
    """The sites that feed a layer of weights, or belong to it."""
    n_in, n_out = net.sizes[layer], net.sizes[layer + 1]
    return int(n_in if kind == NEURON else n_out if kind == BIAS else n_in * n_out)


@exported
def count_sites(net: Packed, kind: int) -> int:
    """How many weights, biases, or neurons outside the output layer the network has."""
    _check_kind(kind)
    total = 0
    for layer in range(net.depth):
        total += _sites_of_layer(net, kind, layer)
    return total


@exported
def nth_site(net: Packed, kind: int, number: int) -> Site:
    """Sites of one kind are numbered from 0, by layer, then neuron, then source. Neurons are so ordered in mu."""
    if not 0 <= number < count_sites(net, kind):
        raise IndexError("there is no site of this number; give one from 0 to count_sites(net, kind) - 1")
    layer, rest = 0, whole(number)
    while rest >= _sites_of_layer(net, kind, layer):
        rest -= _sites_of_layer(net, kind, layer)
        layer += 1
    sources = net.sizes[layer] if kind == WEIGHT else 1
    return Site(whole(kind), layer + (kind != NEURON), rest // sources, rest % sources)


@inlined
def checked_site(net: Packed, site: Site) -> Site:
    """The site in int64, whatever integers it was made of."""
    _check_kind(site.kind)
    if not (0 if site.kind == NEURON else 1) <= site.layer <= net.depth:
        raise IndexError("the site's layer does not exist; layer 0 is the inputs, which have no weights or biases")
    if not 0 <= site.neuron < net.sizes[site.layer]:
        raise IndexError("the site's neuron does not exist; give one from 0 to net.sizes[layer] - 1")
    layer = whole(site.layer)
    if not 0 <= site.source < (net.sizes[layer - 1] if site.kind == WEIGHT else 1):
        raise IndexError("the site's source does not exist; give a weight a neuron of the layer before, and others 0")
    return Site(whole(site.kind), layer, whole(site.neuron), whole(site.source))
