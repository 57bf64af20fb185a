"""Figures. Each function draws on the Matplotlib ``ax`` that it is given, or on a new pyplot figure, and returns it."""

from .choice import before_and_after, relevance_profiles, trade_offs
from .comparison import by_network, comparison_figure, model_error, mru_rate, predicted_and_measured
from .index import accuracy_curve, index_against_size, index_of_each, loss_curve, tolerance_search
from .outcomes import bit_heat_map, outcomes_by_layer, protection_curve
from .relevance import ranked_neurons, relevance_map, relevance_spread

__all__ = [
    "accuracy_curve",
    "before_and_after",
    "bit_heat_map",
    "by_network",
    "comparison_figure",
    "index_against_size",
    "index_of_each",
    "loss_curve",
    "model_error",
    "mru_rate",
    "outcomes_by_layer",
    "predicted_and_measured",
    "protection_curve",
    "ranked_neurons",
    "relevance_map",
    "relevance_profiles",
    "relevance_spread",
    "tolerance_search",
    "trade_offs",
]
