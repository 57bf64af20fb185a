"""Each elementwise activation, defined once: its value, slope and curvature, and how far it moves."""

import math

from .compiler import inlined, routine
from .elementary import exp, exp_and_expm1, exp_ratio, log1p, normal_cdf_and_density
from .memory import Pointer
from .vectors import (
    STEP,
    Vector,
    by_precision,
    copysign,
    fma,
    lane_bits,
    like,
    load,
    maximum,
    minimum,
    polynomial,
    store,
    where,
)

NAMES = (
    "linear", "relu", "leaky_relu", "sigmoid", "tanh", "gaussian", "elu", "softplus", "gelu", "gelu_tanh", "silu",
    "rbf", "softmax", "log_softmax",
)  # fmt: skip
(
    LINEAR, RELU, LEAKY_RELU, SIGMOID, TANH, GAUSSIAN, ELU, SOFTPLUS, GELU, GELU_TANH, SILU,
    RBF, SOFTMAX, LOG_SOFTMAX,
) = range(len(NAMES))  # fmt: skip

Jet = tuple[Vector, Vector, Vector]

_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


@inlined
def _sigmoid(z: Vector) -> Jet:
    # At these ends the power is infinite or zero, and the value 0 or 1.
    power, even, fraction = exp_ratio(
        minimum(maximum(z, by_precision(z, -89.0, -710.0)), by_precision(z, 88.0, 709.0)), -1.0
    )
    total = fma(power, even + fraction, even - fraction)
    y = (even - fraction) / total
    rest = minimum(like(z, 1), power * (even + fraction) / total)  # never 1 - y, which is 0 once y rounds to 1
    return y, y * rest, y * rest * (rest - y)


@inlined
def _tanh(z: Vector) -> Jet:
    reach = by_precision(z, 43.0, 353.0)
    power, even, fraction = exp_ratio(minimum(abs(z), reach), 2.0)
    total = fma(power, even + fraction, even - fraction)
    size = fma(power - 1, even + fraction, fraction + fraction) / total
    y, slope = copysign(size, z), where(abs(z) > reach, 0, fma(size, 2, 2) * (even - fraction) / total)
    return y, slope, -2 * y * slope


@inlined
def _gated(z: Vector, linear: float, cubic: float) -> Jet:
    """z sigmoid(linear z + cubic z³): SiLU, and GELU's tanh form."""
    near = minimum(maximum(z, -1e4), 1e4)  # the gate is shut or open long before its cube overflows
    gate, gate_slope, gate_curvature = _sigmoid(near * fma(near * near, cubic, linear))
    rate = fma(near * near, 3 * cubic, linear)
    bend = fma(gate_curvature * rate, rate, gate_slope * near * (6 * cubic))
    return z * gate, fma(near * rate, gate_slope, gate), fma(near, bend, 2 * gate_slope * rate)


@inlined
def evaluate(code: int, alpha: float, z: Vector) -> Jet:
    """The value, slope and curvature at ``z``. What a caller leaves unused is never computed."""
    zero, one = like(z, 0), like(z, 1)
    if code == RELU:
        return maximum(z, 0), where(z > 0, one, 0), zero
    if code == SIGMOID:
        return _sigmoid(z)
    if code == TANH:
        return _tanh(z)
    if code == LEAKY_RELU:
        slope = where(z > 0, one, alpha)
        return z * slope, slope, zero
    if code == GAUSSIAN:
        y = exp(-z * z)
        return y, -2 * z * y, fma(4 * z, z * y, -2 * y)
    if code == ELU:
        rise, rise_less_one = exp_and_expm1(minimum(z, 0))
        return where(z > 0, z, alpha * rise_less_one), where(z > 0, 1, alpha * rise), where(z > 0, 0, alpha * rise)
    if code == SOFTPLUS:
        slope, curvature, _ = _sigmoid(z)
        return maximum(z, 0) + log1p(exp(-abs(z))), slope, curvature
    if code == GELU:
        share, density = normal_cdf_and_density(z)
        return z * share, fma(z, density, share), fma(-z, z * density, 2 * density)
    if code == SILU or code == GELU_TANH:
        return _gated(z, 1.0 if code == SILU else _GELU_LINEAR, 0.0 if code == SILU else _GELU_CUBIC)
    if code == RBF:  # z is the scaled squared distance
        y = exp(-z)
        return y, -y, y
    return z, one, zero


@inlined
def _activate(code: int, alpha: float, z: Pointer, count: int, y: Pointer, slope: Pointer, curvature: Pointer) -> None:
    for at in range(0, count, STEP):
        jet = evaluate(code, alpha, load(z, at))
        store(y, at, jet[0])
        if slope is not None:
            store(slope, at, jet[1])
        if curvature is not None:
            store(curvature, at, jet[2])


@routine
def activate(code: int, alpha: float, z: Pointer, count: int, y: Pointer, slope: Pointer, curvature: Pointer) -> None:
    """Fill ``count`` values, rounded up to STEP. ``slope`` and ``curvature`` may be None, and ``y`` may be ``z``."""
    # The commonest get loops of their own, free of the switch.
    if code == RELU:
        _activate(RELU, alpha, z, count, y, slope, curvature)
    elif code == SIGMOID:
        _activate(SIGMOID, alpha, z, count, y, slope, curvature)
    elif code == TANH:
        _activate(TANH, alpha, z, count, y, slope, curvature)
    else:
        _activate(code, alpha, z, count, y, slope, curvature)


def _tanh_pade(bits: int, parity: int, stretch: float) -> list[float]:
    """tanh(x) is x N(x²) / D(x²) by Lambert's continued fraction: the odd and even terms of a Bessel polynomial."""
    n = 5 if bits == 32 else 9
    return [math.comb(n, k) * 2**k / math.perm(2 * n, k) / stretch ** (k - parity) for k in range(parity, n + 1, 2)]


_tanh_numerator = polynomial(lambda bits: _tanh_pade(bits, 1, 1))
_tanh_denominator = polynomial(lambda bits: _tanh_pade(bits, 0, 1))
_sigmoid_numerator = polynomial(lambda bits: _tanh_pade(bits, 1, 2))
_sigmoid_denominator = polynomial(lambda bits: _tanh_pade(bits, 0, 2))


@inlined
def _logistic_change(is_tanh: bool, z: Vector, y: Vector, slope: Vector, step: Vector) -> Vector:
    """For tanh, and for the sigmoid, which is 1/2 + tanh(z / 2) / 2."""
    # The addition theorem gives slope t / (1 + y t) with t = tanh(step): no exponential, and one division.
    square, centred, height = step * step, y if is_tanh else y - 0.5, 2.0 if is_tanh else 1.0
    numerator = step * (_tanh_numerator(square) if is_tanh else _sigmoid_numerator(square))
    denominator = _tanh_denominator(square) if is_tanh else _sigmoid_denominator(square)
    moved = slope * numerator / fma(centred, numerator, denominator)
    far = square > 4 / (height * height)
    if lane_bits(far):
        # Subtract the distances from the asymptote that z is nearer to, which stay exact in saturation.
        side = copysign(like(z, 1), z)
        gap = _sigmoid(-height * side * (z + step))[0]
        moved = where(far, side * fma(gap, -height, slope / (abs(centred) + height / 2)), moved)
    return moved


@inlined
def rectified_change(z: Vector, step: Vector) -> Vector:
    """max(z + step, 0) - max(z, 0), exactly ``step`` while both are positive."""
    below = minimum(like(z, 0), z)
    return maximum(step + below, below - z)


@inlined
def _integrated_change(code: int, alpha: float, z: Vector, y: Vector, step: Vector) -> Vector:
    """For any smooth activation: Gauss-Legendre on the slope over a short step, and subtraction over a long one."""
    short = abs(step) <= (like(z, 0.125) if code == RBF or code == GAUSSIAN else maximum(z * (1 / 64), 0.125))
    mean_slope = moved = like(z, 0)
    for node in range(0 if lane_bits(short) else 3, 4 if lane_bits(~short) else 3):
        place = 1.0 if node == 3 else 0.5 + (node - 1) * math.sqrt(0.15)
        value, slope, _ = evaluate(code, alpha, fma(step, place, z))
        if node == 3:
            moved = value - y
        else:
            mean_slope = fma(slope, 8 / 18 if node == 1 else 5 / 18, mean_slope)
    return where(short, mean_slope * step, moved)


@inlined
def change(code: int, alpha: float, z: Vector, y: Vector, slope: Vector, step: Vector) -> Vector:
    """s(z + step) - s(z), to full relative precision however small the step or saturated the neuron."""
    if code == RELU:
        return rectified_change(z, step)
    if code == SIGMOID or code == TANH:
        return _logistic_change(code == TANH, z, y, slope, step)
    if code == LINEAR:
        return step
    if code == LEAKY_RELU or code == ELU:
        below = -rectified_change(-z, -step)  # the part of the step that is left of the kink
        if code == ELU:
            below = copysign(exp(minimum(z + maximum(step, 0), 0)) * exp_and_expm1(-abs(below))[1], below)
        return fma(below, alpha, rectified_change(z, step))
    return _integrated_change(code, alpha, z, y, step)
