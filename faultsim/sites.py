"""Where faults may strike, and how often."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from . import checks, limits
from .checks import Floats
from .errors import InputError
from .faults import Noise
from .hardware import neuron_statistics
from .kernels.aiming import BIAS
from .network import Network

if TYPE_CHECKING:
    import pandas as pd

Integers = NDArray[np.int32]
On = Literal["neurons", "weights", "biases", "parameters"]


class SiteOptions(TypedDict, total=False):
    """Layer 0 is the inputs. A weight or a bias belongs to the neuron that it feeds."""

    on: On
    """What is struck. By default neurons: those of every layer but the output."""
    layers: int | Iterable[int] | None
    """Only these layers."""
    neurons: Iterable[tuple[int, int]] | None
    """Only these (layer, neuron) pairs."""
    site_weights: Any
    """How often each site is struck, in proportion: one number a site, or a mapping from layers or sites."""
    include_outputs: bool
    """Whether output neurons are sites too."""


def split_options(options: Mapping[str, Any]) -> tuple[SiteOptions, Any]:
    """The options that choose sites, and the rest."""
    chosen = {name: value for name, value in options.items() if name in SiteOptions.__optional_keys__}
    return cast(SiteOptions, chosen), {name: value for name, value in options.items() if name not in chosen}


@dataclass(frozen=True, eq=False)
class Sites:
    """Sites in order: by layer, neuron and then source."""

    on: On
    sizes: tuple[int, ...]
    layer: Integers
    neuron: Integers
    source: Integers | None  # for parameters: the neuron of the layer before that a weight reads, or BIAS
    weights: Floats | None  # mean 1; None if all are equal

    def __len__(self) -> int:
        return len(self.layer)

    @cached_property
    def numbers(self) -> Integers:
        """Each site's neuron, numbered through all layers."""
        return np.cumsum((0, *self.sizes), dtype=np.int32)[self.layer] + self.neuron

    @cached_property
    def probabilities(self) -> Floats:
        return (np.ones(len(self)) if self.weights is None else self.weights) / len(self)

    def _parts(self) -> dict[str, Integers]:
        return {"layer": self.layer, "neuron": self.neuron} | ({} if self.source is None else {"source": self.source})

    def key(self, site: int) -> tuple[int, ...]:
        return tuple(int(part[site]) for part in self._parts().values())

    def index(self) -> "pd.MultiIndex":
        import pandas as pd

        return pd.MultiIndex.from_arrays([part.astype(int) for part in self._parts().values()], names=[*self._parts()])

    def take(self, chosen: NDArray[Any]) -> "Sites":
        source = None if self.source is None else self.source[chosen]
        weights = None if self.weights is None else self.weights[chosen] / self.weights[chosen].mean()
        return Sites(self.on, self.sizes, self.layer[chosen], self.neuron[chosen], source, weights)

    def lookup(self, keys: Mapping[Any, float], name: str) -> Floats:
        """One value a site, 0 by default, from keys that are layers, (layer, neuron) or (layer, neuron, source)."""
        values = np.zeros(len(self))
        for key, value in sorted(keys.items(), key=lambda item: np.size(item[0])):  # the narrower key wins
            wanted, low, high = np.atleast_1d(key).tolist(), 0, len(self)
            for part, number in zip(self._parts().values(), wanted, strict=False):
                checks.count(number, name, BIAS)
                low, high = bisect_left(part, number, low, high), bisect_right(part, number, low, high)
            if low == high or len(wanted) > len(self._parts()):
                raise InputError(
                    f"{name} has {key!r}, which is not among the sites; a site is ({', '.join(self._parts())})"
                )
            values[low:high] = checks.finite(value, name, least=0)
        return values

    def of_tensors(self, for_weights: Iterable[float], for_biases: Iterable[float]) -> Floats:
        """For each parameter, its tensor's value."""
        of_weights, of_biases = (np.fromiter(values, float)[self.layer - 1] for values in (for_weights, for_biases))
        return np.where(self.source == BIAS, of_biases, of_weights)


def choose_sites(net: Network, options: SiteOptions) -> Sites:
    return _choose(net.sizes, options) if options else _hidden_and_input_neurons(net.sizes)


@lru_cache(maxsize=16)
def _hidden_and_input_neurons(sizes: tuple[int, ...]) -> Sites:
    return _choose(sizes, {})


def _choose(sizes: tuple[int, ...], options: SiteOptions) -> Sites:
    on, layers, neurons = options.get("on", "neurons"), options.get("layers"), options.get("neurons")
    checks.one_of(on, "on", ("neurons", "weights", "biases", "parameters"))
    first, last = int(on != "neurons"), len(sizes) - 1
    if layers is not None:
        listed = sorted({checks.count(k, "a layer", 0) for k in (layers if isinstance(layers, Iterable) else [layers])})
        if not listed or listed[0] < first or listed[-1] > last:
            raise InputError(f"layers is {listed}; with on={on!r} choose from {first} to {last} (0 is the inputs)")
    else:
        listed = list(range(first, last + bool(first or neurons is not None or options.get("include_outputs"))))
    if options.get("include_outputs") and last not in listed:
        listed.append(last)

    sources = [
        np.arange(BIAS if on != "weights" else 0, sizes[k - 1] if on != "biases" else 0, dtype=np.int32) for k in listed
    ]
    each = [len(row) if first else 1 for row in sources]
    sites = Sites(
        on,
        sizes,
        np.repeat(np.array(listed, np.int32), [sizes[k] * n for k, n in zip(listed, each, strict=True)]),
        np.concatenate([np.arange(sizes[k], dtype=np.int32).repeat(n) for k, n in zip(listed, each, strict=True)]),
        np.concatenate([np.tile(row, sizes[k]) for k, row in zip(listed, sources, strict=True)]) if first else None,
        None,
    )
    if neurons is not None:
        pairs = list(neurons) if isinstance(neurons, Iterable) else [neurons]
        if not pairs or any(np.ndim(pair) != 1 for pair in pairs):
            raise InputError(f"neurons is {pairs}; give at least one (layer, neuron) pair")
        sites = sites.take(sites.lookup(dict.fromkeys(map(tuple, pairs), 1), "neurons") > 0)
    limits.SITES.check(len(sites), "the choice of sites")
    return sites if options.get("site_weights") is None else _weighted(sites, options["site_weights"])


def _weighted(sites: Sites, given: Any) -> Sites:
    by_key = isinstance(given, Mapping) or getattr(getattr(given, "index", None), "nlevels", 1) > 1
    weights = sites.lookup(given, "site_weights") if by_key else checks.as_floats(given, "site_weights")
    if weights.shape != (len(sites),) or not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(f"site_weights must be {len(sites)} numbers, one a site: none negative, and not all 0")
    return Sites(sites.on, sites.sizes, sites.layer, sites.neuron, sites.source, weights / weights.max()).take(
        weights > 0
    )


def noise_units(net: Network, rows: Floats, sites: Sites, fault: Noise) -> Floats | None:
    """What a ``per_std`` fault is measured in at each site; None for other faults."""
    if not fault.per_std:
        return None
    if sites.source is not None:
        return sites.of_tensors(map(np.std, net.weights), map(np.std, net.biases))
    return neuron_statistics(net, rows).std[sites.numbers]
