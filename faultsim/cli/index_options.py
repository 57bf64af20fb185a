"""The options that `faultsim index` and `faultsim rank` share."""

from dataclasses import dataclass
from typing import Annotated, Literal

from typer import Option

from .options import Decision, Layers

Kind = Literal[
    "uniform", "gaussian", "log-normal", "drift", "rounding-noise", "bit-errors", "bit-faults", "distribution"
]


@dataclass(frozen=True)
class SpaceOptions:
    """The perturbation."""

    fault: Annotated[
        Kind,
        Option(
            metavar="KIND",
            help="With what its size means: uniform (delta_m), gaussian or log-normal (sigma), drift (time), "
            "rounding-noise (bits a word), bit-errors (rate), bit-faults (count) or distribution (scale). "
            "Noise is 0.01 and relative by default.",
        ),
    ] = "uniform"
    on: Annotated[Literal["parameters", "weights", "biases"], Option(help="What moves.")] = "parameters"
    layers: Layers = None
    distribution: Annotated[
        str | None, Option(metavar="NAME", help="For distribution: one of SciPy's, with its parameters, like t:3.")
    ] = None
    nu: Annotated[float | None, Option(metavar="NUMBER", help="For drift: the mean exponent.")] = None
    spread: Annotated[float | None, Option(metavar="NUMBER", help="For drift: the exponents' deviation.")] = None
    onset: Annotated[float | None, Option(metavar="TIME", help="For drift: when it starts.")] = None


@dataclass(frozen=True)
class LossOptions:
    """The loss, and what is promised of it."""

    loss: Annotated[
        Literal["mse", "mae", "max", "misclassification"] | None,
        Option(help="By default mse, or with --labels or --decision misclassification."),
    ] = None
    reference: Annotated[
        Literal["targets", "nominal"] | None,
        Option(help="By default the targets or labels, or without them the unperturbed output."),
    ] = None
    decision: Decision = None
    eta: Annotated[float, Option(metavar="SHARE", help="The share of perturbed models that keep to gamma.")] = 0.99
    confidence: Annotated[float, Option(metavar="SHARE", help="How sure that statement is.")] = 0.95
    draws: Annotated[int | None, Option(metavar="N", help="By default, enough for a tight index.")] = None
    accuracy: Annotated[
        float | None, Option(metavar="SHARE", help="Draw until the whole curve is known to within this.")
    ] = None


@dataclass(frozen=True)
class DynamicOptions:
    """Dynamic models: --inputs are the columns of u, and --targets those of y."""

    structure: Annotated[Literal["narx", "noe", "narmax"] | None, Option(help="What the model feeds back.")] = None
    input_lags: Annotated[str | None, Option(metavar="LIST", help="Of u, like 1-3.")] = None
    output_lags: Annotated[str | None, Option(metavar="LIST", help="Of y.")] = None
    residual_lags: Annotated[str | None, Option(metavar="LIST", help="Of the residuals, for narmax.")] = None
    washout: Annotated[int, Option(metavar="N", help="The first N predictions are not scored.")] = 0
    horizon: Annotated[int | None, Option(metavar="N", help="Restart from measured outputs every N steps.")] = None
