"""What a command found, before it is given a form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Table:
    name: str
    values: pd.DataFrame
    """All of it, for the CSV file. Its index is not written."""
    title: str = ""
    shown: pd.DataFrame | None = None
    """What is read in the terminal and on the page. A table without it is only a file."""


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    draw: "Callable[[Axes], object]"


@dataclass(frozen=True)
class Section:
    name: str
    """Starts the names of its files. A section replaces the one of the same name on a page."""
    title: str
    verdict: Sequence[str]
    method: Sequence[str]
    """What was done, and how precisely."""
    tables: Sequence[Table]
    charts: Sequence[Chart]
    results: Mapping[str, Any]
    metrics: Mapping[str, float]
    """The upper end of each metric's interval, which a gate is held against."""
    blocks: Sequence[int]
    """How many blocks each job ran."""
    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Gate:
    metric: str
    limit: float
    upper: float

    @property
    def passed(self) -> bool:
        return bool(self.upper <= self.limit)

    def __str__(self) -> str:
        outcome, side = ("passed", "within") if self.passed else ("FAILED", "above")
        return f"Gate {outcome}: {self.metric} may be as high as {self.upper:.4g}, {side} the limit of {self.limit:g}."


@dataclass(frozen=True)
class Report:
    """A section, with what it was made from."""

    section: Section
    subject: Sequence[str]
    """The networks and the data, a line each."""
    layers: Table | None
    gates: Sequence[Gate]
    settings: Mapping[str, Any]
    command: str
    """Gives the same results again."""
