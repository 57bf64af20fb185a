"""Lists as they are typed in an option: separated by commas, with colons inside an item."""

import re
from collections.abc import Callable
from typing import TypeVar

from ..errors import InputError

Item = TypeVar("Item")

_LONGEST_RUN = 100_000


def _items(text: str, option: str, example: str, read: Callable[[str], Item]) -> list[Item]:
    try:
        return [read(item) for item in re.split(r"\s*,\s*|\s+", text.strip().removesuffix(","))]
    except ValueError:
        raise InputError(f"cannot read {option} {text!r}; write it like {example}") from None


def numbers(text: str, option: str) -> list[float]:
    if re.search(r"(^|[\s,])0,\d+($|[\s,])", text):
        raise InputError(f"{option} {text!r} may hold a decimal comma; write decimals with a point, like 0.1,0.5")
    return _items(text, option, "0.1,0.5", float)


def whole_numbers(text: str | None, option: str) -> list[int] | None:
    def run_of(item: str) -> range:
        first, dash, last = item.partition("-")
        run = range(int(first), int(last if dash else first) + 1)
        if not run or run.stop - run.start > _LONGEST_RUN:
            raise ValueError(item)
        return run

    return None if text is None else [each for run in _items(text, option, "1,3-5", run_of) for each in run]


def _site(item: str) -> tuple[int, ...]:
    return tuple(map(int, item.split(":")))


def sites(text: str | None, option: str) -> list[tuple[int, ...]] | None:
    return None if text is None else _items(text, option, "1:0,2:7 (LAYER:NEURON)", _site)


def site_weights(text: str | None) -> dict[tuple[int, ...], float] | None:
    def weighted(item: str) -> tuple[tuple[int, ...], float]:
        site, weight = item.split("=")
        return _site(site), float(weight)

    if text is None:
        return None
    weights = _items(text, "--site-weights", "0=1,1=3,2:7=10 (LAYER or LAYER:NEURON)", weighted)
    return dict(sorted(weights, key=lambda pair: len(pair[0])))  # A neuron's own weight overrides its layer's.


def ranges(text: str) -> list[tuple[float, float]]:
    def ends(item: str) -> tuple[float, float]:
        low, high = map(float, item.split(":"))
        return low, high

    return _items(text, "--range", "-1:1, or one LOW:HIGH for each input", ends)


def number_or_word(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
