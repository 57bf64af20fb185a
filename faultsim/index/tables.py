"""The results of the design questions, each made of several indices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .result import RobustnessIndex
from .spaces import Space

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class IndexTable:
    """An index for each value of one ``key``: a size, a layer, a network or a rate. ``table[value]`` is that index."""

    key: str
    values: tuple[Any, ...]
    indices: tuple[RobustnessIndex, ...]

    def __getitem__(self, value: Any) -> RobustnessIndex:
        return dict(zip(self.values, self.indices, strict=True))[value]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def _figures(self, place: int) -> dict[str, Any]:
        return self.indices[place].summary()

    def _rows(self) -> list[dict[str, Any]]:
        return [{self.key: value, **self._figures(place)} for place, value in enumerate(self.values)]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each index. A figure that none of them has is left out."""
        import pandas as pd

        return pd.DataFrame(self._rows()).dropna(axis="columns", how="all")

    def to_dict(self) -> dict[str, Any]:
        """Plain values: the rows, each with the settings that are its own, and the settings common to all."""
        each = [index.settings() | {"blocks": index.blocks} for index in self.indices]
        common = {name: value for name, value in each[0].items() if all(own.get(name) == value for own in each)}
        own = [{name: value for name, value in settings.items() if name not in common} for settings in each]
        return {"key": self.key, "rows": list(map(dict.__or__, self._rows(), own)), "settings": common}

    def __repr__(self) -> str:
        first = self.indices[0]
        table = self.to_frame().to_string(index=False, float_format="{:.4g}".format)
        return f"{first.loss}, eta {first.eta:g}, confidence {first.confidence:g} each, seed {first.seed}\n{table}"


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(IndexTable):
    """Networks from the most robust to the least. All indices hold together with the stated ``confidence``."""

    confidence: float

    @property
    def best(self) -> Any:
        return self.values[0]

    def _figures(self, place: int) -> dict[str, Any]:
        index, behind = self.indices[place], self.indices[place + 1 :]
        clear = bool(behind) and all(index.gamma < other.gamma_low for other in behind)
        return {"rank": place + 1, "clearly_ahead": clear, **index.summary()}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"confidence": self.confidence}


class AccuracyCurve(IndexTable):
    """A classifier's accuracy against the bit error rate."""

    def _figures(self, place: int) -> dict[str, Any]:
        index = self.indices[place]
        return {
            "accuracy": 1 - index.mean,
            "stderr": index.stderr,
            "assured": 1 - index.gamma,
            "worst": 1 - index.worst_loss,
            "fault_free": 1 - index.nominal,
            "quantization_loss": index.quantization_loss,
            "diverged": index.diverged,
            "draws": index.draws,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Tolerance:
    """The harshest perturbation found whose ``index`` keeps to ``limit``, on draws that the search never saw."""

    limit: float
    index: RobustnessIndex
    search: IndexTable
    """The sizes that the search tried."""
    confirmation: IndexTable
    """The sizes tested on fresh draws, from the mildest on, up to the first that failed."""

    @property
    def fault(self) -> Space:
        return self.index.fault

    @property
    def size(self) -> float:
        """The tolerance, or the number of bits."""
        return self.fault.size

    @property
    def gamma(self) -> float:
        return self.index.gamma

    def to_frame(self) -> "pd.DataFrame":
        """Every size tried, with its stage and whether it kept to the limit."""
        import pandas as pd

        frames = [getattr(self, stage).to_frame().assign(stage=stage) for stage in ("search", "confirmation")]
        frame = pd.concat(frames, ignore_index=True)
        return frame.assign(within_limit=frame["gamma"] <= self.limit)

    def to_dict(self) -> dict[str, Any]:
        stages = {stage: getattr(self, stage).to_dict() for stage in ("index", "search", "confirmation")}
        return {self.search.key: self.size, "limit": self.limit, **stages}

    def __repr__(self) -> str:
        return f"Tolerance({self.search.key}={self.size:.4g}, gamma={self.gamma:.4g}, limit={self.limit:g})"

    def __str__(self) -> str:
        return f"{self.search.key:<11} {self.size:.4g} keeps gamma within {self.limit:g}, on fresh draws\n{self.index}"
