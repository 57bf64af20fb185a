"""The small-perturbation case: the mean loss if the outputs were linear in the parameters."""

import math
from collections.abc import Iterator

import numpy as np

from ..checks import Floats
from ..jacobians import LayerJacobian, derivatives, layer_jacobians
from ..kernels.closed_loop import Loop
from ..network import Network
from .samplers import Moments, Sampler, split_like
from .study import Study

_HELD_VALUES = 2**21


def linearized_mean(study: Study, sampler: Sampler) -> float | None:
    """None for other losses than mse and mae, for a space without a variance, and for a loop that diverges."""
    with np.errstate(over="ignore", invalid="ignore"):
        if study.loss not in ("mse", "mae") or (moments := sampler.moments()) is None:
            return None
        net, rows = study.net, study.rows_seen()
        if study.loop:
            changes = _loop_changes(net, study.loop, rows, moments)
            shift, variance = (np.array(part)[study.loop.scored >= 0] for part in zip(*changes, strict=True))
            rows = rows[study.loop.scored >= 0]
        else:
            shift, variance = (np.concatenate(part) for part in zip(*_static_changes(net, rows, moments), strict=True))
        error = shift if study.targets is None else shift + (net(rows) - study.targets)
        mean = float(np.mean(error**2 + variance if study.loss == "mse" else _mean_size(error, np.sqrt(variance))))
    return math.inf if math.isnan(mean) else mean


def _mean_size(mean: Floats, sigma: Floats) -> Floats:
    """E|e| for normal e, which a sum over many parameters nearly is."""
    from scipy.special import erf

    ratio = np.divide(np.abs(mean), sigma, out=np.full_like(sigma, np.inf), where=sigma > 0)
    size: Floats = sigma * math.sqrt(2 / math.pi) * np.exp(-(ratio**2) / 2) + np.abs(mean) * erf(ratio / math.sqrt(2))
    return size


def _blocks(rows: Floats, values_a_row: int) -> Iterator[Floats]:
    step = max(1, _HELD_VALUES // values_a_row)
    return (rows[first : first + step] for first in range(0, len(rows), step))


def _static_changes(net: Network, rows: Floats, moments: Moments) -> Iterator[tuple[Floats, Floats]]:
    """The mean and the variance of the change of each output, a block of rows at a time."""
    means, variances = (split_like(net, moment) for moment in moments)
    for block in _blocks(rows, (net.n_outputs + 1) * sum(net.sizes)):
        shift, variance = np.zeros((2, len(block), net.n_outputs))
        for k, layer in enumerate(layer_jacobians(net, block)):
            shift += np.matmul(layer.delta, layer.weighted(means[2 * k], means[2 * k + 1], 1, signed=True)[..., None])[
                ..., 0
            ]
            variance += np.matmul(layer.delta**2, layer.weighted(variances[2 * k], variances[2 * k + 1], 2)[..., None])[
                ..., 0
            ]
        yield shift, variance


def _parameter_slopes(layer: LayerJacobian) -> Floats:
    """(rows, outputs, the layer's parameters): d output / d parameter."""
    by_weight, by_bias = layer.y[:, None, :], np.ones(1)
    if layer.net.activations[layer.layer] == "rbf":
        gap, sharpness = layer.net.weights[layer.layer] - by_weight, layer.net.biases[layer.layer]
        by_weight, by_bias = 2 * sharpness[:, None] ** 2 * gap, (2 * sharpness * (gap**2).sum(axis=2))[:, None]
    weights = layer.delta[..., None] * by_weight[:, None]
    return np.concatenate([weights.reshape(*layer.delta.shape[:2], -1), layer.delta * by_bias], axis=2)


def _loop_changes(net: Network, loop: Loop, rows: Floats, moments: Moments) -> Iterator[tuple[Floats, Floats]]:
    """The same step by step: a parameter reaches the output directly, and through each value that is fed back."""
    outputs, stage, lags = net.n_outputs, net.input_stage, loop.lags.tolist()
    mean, variance = (moment[: net.n_parameters] for moment in moments)
    fed = slice(net.n_inputs - len(lags) * outputs, net.n_inputs)
    past, step = np.zeros((max(lags), outputs, net.n_parameters)), 0
    for block in _blocks(rows, outputs * net.n_parameters):
        direct = np.concatenate([_parameter_slopes(layer) for layer in layer_jacobians(net, block)], axis=2)
        passed = np.where((stage.low <= block) & (block <= stage.high), stage.scale, 0)
        gains = (derivatives(net, block, None)[0][..., fed] * passed[:, None, fed]).reshape(
            -1, outputs, len(lags), outputs
        )
        for slopes, gain in zip(direct, gains, strict=True):
            for k, lag in enumerate(lags):
                if lag <= loop.ages[step]:
                    slopes += gain[:, k] @ past[(step - lag) % len(past)]
            past[step % len(past)] = slopes
            step += 1
            yield slopes @ mean, slopes**2 @ variance
