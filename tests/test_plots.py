"""Each figure draws the numbers that it is given, on the axes that it is given."""

import io
import math

import matplotlib
import numpy as np
import pandas as pd
import pytest
from commands import NET, X
from matplotlib import pyplot
from matplotlib.figure import Figure

import faultsim as fs

FAULT, FEW = fs.Uniform(0.01, relative=True), {"eta": 0.9, "draws": 64}
matplotlib.use("agg")


@pytest.fixture
def ax():
    """Fresh axes. Afterwards they must render, and pyplot must have been left alone."""
    figures, figure = pyplot.get_fignums(), Figure((4, 3), dpi=30)
    yield figure.add_subplot()
    figure.savefig(io.BytesIO())
    assert pyplot.get_fignums() == figures


def series(ax, name):
    handles, labels = ax.get_legend_handles_labels()
    handle = handles[labels.index(name)]
    return np.asarray((handle[0] if isinstance(handle, tuple) else handle).get_ydata(), float)


def population(outputs):
    nets = [fs.Network.random([3, 4, outputs], seed=seed) for seed in range(3)]
    return fs.compare(nets, X, deltas=[0.1, 0.5], passes=40)


@pytest.mark.parametrize(
    ("outputs", "labels"),
    [
        (
            2,
            ["D at fault size 0.5", "mean deviation D", "variance V", "summed variance U", "model error l", "mru rate"],
        ),
        (1, ["mean deviation D", "variance V", "model error l", "mru rate"]),
    ],
)
def test_the_papers_figure_has_six_panels_or_four_for_one_output(outputs, labels):
    table = population(outputs)
    panels = fs.plots.comparison_figure(table, "$", Figure()).axes
    assert [panel.get_ylabel() for panel in panels] == labels
    means = table.select_dtypes("number").groupby("delta").mean()
    np.testing.assert_allclose(series(panels[labels.index("variance V")], "predicted"), means["V_predicted"])
    np.testing.assert_allclose(series(panels[-2], "estimate"), means["bound"])
    np.testing.assert_allclose(panels[-1].lines[-1].get_ydata(), fs.mru_rate(table))


def test_without_axes_a_figure_is_pyplots():
    table = population(2)
    for figure in (fs.plots.by_network(table).figure, fs.plots.comparison_figure(table)):
        assert figure.number in pyplot.get_fignums()
        pyplot.close(figure)


def test_ranked_neurons_keep_their_names_as_text(ax):
    sensitivity = fs.analyze(NET, pd.DataFrame(X, columns=["$\\oops$", "_b", "c" * 99]), layers=0)
    assert fs.plots.ranked_neurons(sensitivity, ax=ax) is ax
    assert [bar.get_width() for bar in ax.patches] == sorted(sensitivity.relevance, reverse=True)
    assert {tick.get_text() for tick in ax.get_yticklabels()} == {"\\$\\oops\\$", "_b", "c" * 23 + "…"}


def test_the_map_of_a_wide_layer_keeps_its_most_relevant_neuron(ax):
    index = pd.MultiIndex.from_product([[0], range(5000)], names=["layer", "neuron"])
    fs.plots.relevance_map(pd.Series(np.arange(5000) == 1234, index, float), ax)
    stripes = ax.collections[0].get_array().ravel()
    assert stripes.max() == 1 and stripes.argmax() == 1234 * len(stripes) // 5000


def test_the_spread_accumulates_from_the_most_relevant(ax):
    assert series(fs.plots.relevance_spread(pd.Series([1.0, 3.0]), ax), "this network").tolist() == [0, 0.75, 1]


@pytest.fixture(scope="module")
def flips():
    return fs.sweep(NET, X, fs.BitFlip(bits=[24, 30]), decision="argmax")


def test_the_heat_map_shows_harmful_rates_and_leaves_other_bits_empty(flips, ax):
    cells = fs.plots.bit_heat_map(flips, ax=ax).collections[0].get_array()
    alone = fs.sweep(NET, X, fs.BitFlip(bits=30), decision="argmax", layers=1).rates["rate"]
    assert cells.shape == (3, 7) and cells.mask[:, 1:-1].all()
    assert cells[1, -1] == pytest.approx(alone["critical"] + alone["non_finite"])


def test_each_layers_outcomes_fill_its_bar(flips, ax):
    widths = [[bar.get_width() for bar in bars] for bars in fs.plots.outcomes_by_layer(flips, ax).containers]
    np.testing.assert_allclose(np.sum(widths, axis=0), [1, 1, 1])


def test_protection_falls_from_the_harmful_rate_to_none(flips, ax):
    curve, rates = series(fs.plots.protection_curve(fs.shielding_curve(flips), ax), "shield sites"), flips.rates["rate"]
    assert (curve[0], curve[-1]) == pytest.approx((rates["critical"] + rates["non_finite"], 0))


@pytest.mark.parametrize("fault", [FAULT, fs.Uniform(0), fs.BitErrors(0.5, bits=30)])
def test_the_loss_curve_ends_at_the_share_that_is_finite(fault, ax):
    index = fs.robustness_index(NET, X, None, fault, **FEW)
    assert series(fs.plots.loss_curve(index, ax), "draws").max(initial=0) == np.isfinite(index.losses).mean()


def test_an_infinite_index_is_marked(ax):
    table = fs.index_by_size(NET, X, None, fs.BitErrors(0, bits=30), [0, 0.5], **FEW)
    assert table[0.5].gamma == math.inf and len(series(fs.plots.index_against_size(table, ax), "infinite")) == 1


def test_each_layer_has_its_index(ax):
    table = fs.index_by_layer(NET, X, None, FAULT, **FEW)
    assert fs.plots.index_of_each(table, ax).lines[0].get_xdata().tolist() == [table[k].gamma for k in (1, 2, 3)]


def test_the_accuracy_curve(ax):
    table = fs.bit_error_curve(NET, X, None, "int8", [0.1, 0.001], **FEW)
    assert series(fs.plots.accuracy_curve(table, ax), "mean").tolist() == [1 - table[0.001].mean, 1 - table[0.1].mean]


def test_the_search_shows_what_was_confirmed(ax):
    tolerance = fs.largest_tolerance(NET, X, None, FAULT, 1e-3, **FEW)
    assert tolerance.gamma in series(fs.plots.tolerance_search(tolerance, ax), "confirmation")


def test_only_the_best_trade_offs_are_marked(ax):
    table = pd.DataFrame({"error": [2, 1, 3], "robustness": [9, 5, 4], "best_trade_off": [True, True, False]})
    assert series(fs.plots.trade_offs(table, ax), "best trade-offs").tolist() == [5, 9]
    assert series(ax, "others").tolist() == [4] and len(ax.texts) == 3


def test_before_and_after_are_ratios(ax):
    half = NET.replace([*NET.weights[:-1], NET.weights[-1] / 2])
    bars = fs.plots.before_and_after(fs.improvement(NET, half, X), ax).patches
    assert [bar.get_width() for bar in bars] == pytest.approx([0.5] * 4)
    before, after = fs.plots.relevance_profiles(fs.analyze(NET, X), fs.analyze(half, X), Figure().add_subplot()).patches
    np.testing.assert_allclose(after.get_data().values, before.get_data().values / 2)
