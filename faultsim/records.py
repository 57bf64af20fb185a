"""What the verbs' results have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .checks import Floats

if TYPE_CHECKING:
    import pandas as pd

Z_95 = 1.959963984540054
"""A 95% interval reaches this many standard errors to each side."""

METRICS = ("D", "V", "U")


@dataclass(frozen=True)
class Deviation:
    """The mean D and variance V of the total deviation Delta, and the sum U of each output's variance."""

    D: float
    V: float
    U: float

    @classmethod
    def from_moments(cls, means: Floats, squares: Floats, square_of_total: float) -> "Deviation":
        """From each output's E Delta_i and E Delta_i², and E Delta²."""
        mean = float(means.sum())
        return cls(mean, max(float(square_of_total) - mean * mean, 0.0), max(float((squares - means**2).sum()), 0.0))


class Record(ABC):
    """A result that shows itself as a heading above its table, in a terminal and in a notebook."""

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame": ...

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The main figures and the settings, as plain values."""

    @abstractmethod
    def _heading(self) -> str: ...

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.to_frame().to_string(float_format='{:.4g}'.format, max_rows=20)}"

    def _repr_html_(self) -> str:
        import html

        heading = html.escape(self._heading()).replace("\n", "<br>")
        return f"<p>{heading}</p>{self.to_frame().to_html(float_format='{:.4g}'.format, max_rows=20)}"
