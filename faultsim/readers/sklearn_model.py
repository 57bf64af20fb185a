"""Read a fitted scikit-learn MLP, with the scalers around it."""

from typing import Any

import numpy as np

from ..activations import Activation
from ..errors import ModelError
from ..network import Network
from .chain import Array, Signal
from .operations import step

_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


def read_sklearn(model: Any) -> Network:
    """A regressor's ``predict``, or a classifier's ``predict_proba``."""
    steps = _steps(model, _kind(model))
    widths = [part.n_features_in_ for _, part, _ in steps if hasattr(part, "n_features_in_")]
    x = Signal.entering((1, widths[0] if widths else 1))
    for name, part, inverse in steps:
        x = step(f"step {name!r} ({_kind(part)})", _follow, x, part, inverse)
    return x.network()


def _kind(part: object) -> str:
    """The class's name. A subclass may compute something else, so it does not pass for its parent."""
    kind = type(part)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else f"{kind.__module__}.{kind.__name__}"


def _steps(model: Any, name: str, inverse: bool = False) -> list[tuple[str, Any, bool]]:
    """Each step's name and estimator, and whether it runs backwards, as a target's scaler does."""
    if model is None or model == "passthrough":
        return []
    if _kind(model) == "Pipeline":
        return [each for key, part in model.steps[:: -1 if inverse else 1] for each in _steps(part, key, inverse)]
    if _kind(model) == "TransformedTargetRegressor" and hasattr(model, "regressor_"):
        return _steps(model.regressor_, "regressor") + _steps(model.transformer_, "transformer", inverse=True)
    if _kind(model).endswith("SearchCV") and hasattr(model, "best_estimator_"):
        return _steps(model.best_estimator_, "best_estimator_")
    return [(name, model, inverse)]


def _follow(x: Signal, part: Any, inverse: bool) -> Signal:
    kind = _kind(part)
    if not any(name.endswith("_") for name in vars(part)):
        raise ModelError("it is not fitted; call fit first")
    if kind in ("MLPClassifier", "MLPRegressor"):
        return _perceptron(x, part)
    if kind == "FunctionTransformer" and part.func is part.inverse_func is None:
        return x
    if kind not in _SCALERS:
        raise ModelError(f"only an MLP and {', '.join(_SCALERS)} can be read; "
                         "apply this step to the data, and pass the steps that follow it")  # fmt: skip
    scale, shift = _scaling(part)
    if inverse:
        return x.scaled(1 / scale, -shift / scale)
    x = x.scaled(scale, shift)
    return x.clipped(*getattr(part, "feature_range", (-1, 1))) if getattr(part, "clip", False) else x


def _scaling(scaler: Any) -> tuple[Array, Array]:
    if _kind(scaler) == "MinMaxScaler":
        return scaler.scale_, scaler.min_
    scale = np.asarray(1.0 if scaler.scale_ is None else 1 / scaler.scale_.astype(np.float64))
    centre = scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    return scale, np.zeros(1) if centre is None else -centre * scale


def _perceptron(x: Signal, mlp: Any) -> Signal:
    activations = [mlp.activation] * (len(mlp.coefs_) - 1) + [mlp.out_activation_]
    for weights, bias, name in zip(mlp.coefs_, mlp.intercepts_, activations, strict=True):
        x = x.dense(weights.T, bias).activated(Activation(name))
    if _kind(mlp) == "MLPClassifier" and mlp.n_outputs_ == 1:
        return Signal.joined([x.scaled(-1, 1), x], axis=1)
    return x
