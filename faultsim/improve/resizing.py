"""Add copies of the most relevant hidden neurons, or remove the least relevant ones."""

import heapq
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import checks, limits
from ..analysis import analyze
from ..checks import Floats
from ..errors import ModelError
from ..hardware import neuron_statistics
from ..network import Network
from .allowance import Allowance, Part, divide
from .descent import by_layer
from .errors import AccuracyError
from .examples import as_targets, rmse

_LAST_TRIES = 10  # pruning ends when none of this many least relevant neurons can go


def split(net: Network, x: ArrayLike, *, budget: int) -> Network:
    """The same function with ``budget`` more neurons, each a copy of the hidden neuron that is then most relevant.

    Copies stand side by side and share the outgoing weights, and so the relevance over ``x``, equally.
    """
    sites = _resizable(checks.instance(net, Network, "net"))
    budget = checks.count(budget, "budget", least=0)
    limits.NEURONS.check(sum(net.sizes) + budget, "the split network")
    relevance = analyze(net, x, curvature=None).relevance.tolist()
    copies, queue = np.ones(sum(net.sizes), np.int64), sorted((-relevance[site], site) for site in sites.tolist())
    for _ in range(budget):
        site = queue[0][1]
        copies[site] += 1
        heapq.heapreplace(queue, (-relevance[site] / copies[site], site))
    layers = list(pairwise(by_layer(net, copies)))
    limits.PARAMETERS.check(sum(below.sum() * above.sum() for below, above in layers), "the split network")
    weights = [
        (w / below).repeat(below, axis=1).repeat(above, axis=0)
        for w, (below, above) in zip(net.weights, layers, strict=True)
    ]
    return net.replace(weights, [b.repeat(above) for b, (_, above) in zip(net.biases, layers, strict=True)])


def prune(
    net: Network,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    max_rmse: float,
    validation: float | None = None,
    seed: int = 0,
) -> Network:
    """A network without its least relevant hidden neurons, whose RMSE on ``x`` is at most ``max_rmse``.

    Neurons go in the order of relevance times deviation, and the mean of each is folded into the next layer's biases.
    Without ``y`` the error is measured from the network's own outputs. ``validation`` is as in `harden`. Every
    layer keeps a neuron.
    """
    _resizable(checks.instance(net, Network, "net"))
    rows, limit = checks.as_rows(x, net.n_inputs), checks.finite(max_rmse, "max_rmse", least=0)
    targets = as_targets(net, rows, y)
    if not (error := rmse(net, rows, targets)) <= limit:
        raise AccuracyError(f"the RMSE is {error:.4g} before pruning, above max_rmse={limit:g}; raise the limit")
    whole = Part(rows, targets)
    fitted, unseen = divide(whole, validation, checks.as_seed(seed), net if y is None else None)
    allowance = Allowance(net, whole, fitted, unseen, limit)
    while True:
        order, means = _least_relevant_first(net, fitted.rows), neuron_statistics(net, rows).mean
        # Many at a time while that works, so that the rankings grow with the logarithm of the width.
        batches = [order[: len(order) >> halvings] for halvings in range(2, len(order).bit_length() - 1)]
        for batch in [*batches, *order[:_LAST_TRIES, None]]:
            if allowance.admits(smaller := _without(net, batch, means)):
                net = smaller
                break
        else:
            return net


def _resizable(net: Network) -> NDArray[np.intp]:
    """The hidden neurons that feed a weighted sum. A distance to a centre has no weights to share or bias to fold."""
    sites = np.flatnonzero(np.repeat([False, *(name != "rbf" for name in net.activations[1:]), False], net.sizes))
    if not len(sites):
        raise ModelError("the network has no hidden neuron that feeds a weighted sum; use one with such a layer")
    return sites


def _least_relevant_first(net: Network, rows: Floats) -> NDArray[np.intp]:
    """Without the most relevant neuron of each layer."""
    costs = analyze(net, rows, curvature=None).scaled_relevance.to_numpy()
    starts = np.cumsum((0, *net.sizes[:-1]))
    sites = np.setdiff1d(_resizable(net), [first + costs[first:last].argmax() for first, last in pairwise(starts)])
    return sites[np.argsort(costs[sites], kind="stable")]


def _without(net: Network, sites: NDArray[np.intp], means: Floats) -> Network:
    kept = by_layer(net, ~np.isin(np.arange(len(means)), sites))
    weights, biases = [], []
    for w, b, mean, (below, above) in zip(net.weights, net.biases, by_layer(net, means), pairwise(kept), strict=False):
        weights.append(w[above][:, below])
        biases.append((b + w[:, ~below] @ mean[~below])[above])
    return net.replace(weights, biases)
