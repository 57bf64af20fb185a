"""Figures. Each function draws on the Matplotlib ``ax`` that it is given, or on a new pyplot figure, and returns it."""

from .comparison import by_network, comparison_figure, model_error, mru_rate, predicted_and_measured
from .relevance import ranked_neurons, relevance_map, relevance_spread

__all__ = [
    "by_network",
    "comparison_figure",
    "model_error",
    "mru_rate",
    "predicted_and_measured",
    "ranked_neurons",
    "relevance_map",
    "relevance_spread",
]
