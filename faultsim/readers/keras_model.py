"""Follow a Keras model's configuration, as Keras 2 and 3 write it. Keras itself is never imported."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..errors import ModelError
from ..network import Network
from . import operations as ops
from .chain import ONLY_CHAINS, Array, Signal
from .operations import Value, network_of, signal, step

Config = dict[str, Any]
# A layer's arrays, given the entries from the outermost model down to that layer.
Weights = Callable[[list[Config]], list[Array]]

_MODELS = ("Sequential", "Functional", "Model")
_IDLE_AT_INFERENCE = (
    "InputLayer", "Identity", "ActivityRegularization", "Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise",
    "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D",
)  # fmt: skip
_ACTIVATIONS = ("linear", "relu", "sigmoid", "tanh", "elu", "softplus", "gelu", "silu", "swish")
_EPSILON = 1e-7  # The least standard deviation by which Keras's Normalization divides.


def read_keras_model(model: Any) -> Network:
    """A model in memory."""

    def weights(path: list[Config]) -> list[Array]:
        layer = model
        for entry in path[1:]:
            layer = layer.get_layer(entry["config"]["name"])
        return list(layer.get_weights())

    if type(model).__name__ not in _MODELS or not _is_built_in(type(model).__module__):
        raise ModelError("only Sequential and functional Keras models can be read; export this one as ONNX")
    return follow_keras({"class_name": type(model).__name__, "config": model.get_config()}, weights)


def follow_keras(model: Config, weights: Weights) -> Network:
    if model["class_name"] not in _MODELS:
        raise ModelError(f"{model['class_name']!r} is not a Sequential or functional model; export it as ONNX")
    x: Value = Signal.entering((2, *_input_shape(model)))
    for path in _leaves([model]):
        x = step(_place(path[-1]), _follow, x, path, weights)
    return step("the output", network_of, [x])


def layers_of(model: Config) -> list[Config]:
    config = model["config"]
    return list(config if isinstance(config, list) else config["layers"])  # A bare list, before Keras 2.2.3.


def _is_built_in(module: str) -> bool:
    """A user's own class may bear the name of one of Keras's."""
    return module.partition(".")[0] in ("keras", "tf_keras")


def _place(entry: Config) -> str:
    return f"layer {entry['config'].get('name')!r} ({entry['class_name']})"


def _input_shape(model: Config) -> list[int]:
    first = layers_of(model)[0]
    shape = first["config"].get("batch_shape") or first["config"].get("batch_input_shape")
    if not shape and isinstance(model["config"], dict):
        shape = model["config"].get("build_input_shape")
    if not shape and first["class_name"] in _MODELS:
        return _input_shape(first)
    if not shape or None in shape[1:]:
        raise ModelError("the model has no fixed input shape; start it with keras.Input(shape)")
    return list(shape[1:])


def _leaves(path: list[Config]) -> Iterator[list[Config]]:
    """The path to each layer, through nested models, in the order of computation."""
    model = path[-1]
    if model["class_name"] not in _MODELS:
        yield path
        return
    if model["class_name"] != "Sequential":
        _check_chain(model)
    for entry in layers_of(model):
        yield from _leaves([*path, entry])


def _check_chain(model: Config) -> None:
    previous: list[str] = []
    for entry in layers_of(model):
        calls = entry.get("inbound_nodes", [])
        if list(_sources(calls)) != previous:
            problem = "it is a second input" if not calls else "it does not take just the layer before it"
            raise ModelError(f"{_place(entry)}: {problem}; {ONLY_CHAINS}")
        if _forces_training(calls):
            raise ModelError(f"{_place(entry)}: it is called with training=True; build the model without that")
        previous = [entry["config"]["name"]]
    if list(_sources(model["config"]["output_layers"])) != previous:
        raise ModelError(f"the model has outputs other than its last layer's; {ONLY_CHAINS}")


def _parts(tree: object) -> list[Any]:
    return list(tree.values()) if isinstance(tree, dict) else list(tree) if isinstance(tree, list | tuple) else []


def _sources(tree: object) -> Iterator[str]:
    """The layers to which a part of the configuration refers, each as [name, call, output, ...]."""
    match tree:
        case [str(name), int(), int(), *_]:
            yield name
        case _:
            for part in _parts(tree):
                yield from _sources(part)


def _forces_training(tree: object) -> bool:
    return (isinstance(tree, dict) and tree.get("training") is True) or any(map(_forces_training, _parts(tree)))


def _follow(x: Value, path: list[Config], weights: Weights) -> Value:
    entry = path[-1]
    kind, config = entry["class_name"], entry["config"]
    built_in = _is_built_in(entry.get("module") or "keras")
    if built_in and kind in _IDLE_AT_INFERENCE:
        return x
    if built_in and kind in _WEIGHTLESS:
        return _WEIGHTLESS[kind](x, config)
    if built_in and kind in _WEIGHTED:
        return _WEIGHTED[kind](signal(x), config, [np.asarray(array, np.float64) for array in weights(path)])
    raise ModelError(f"this layer is not supported; {ONLY_CHAINS}")


def _activate(x: Value, config: Config) -> Value:
    name = config.get("activation") or "linear"
    if isinstance(name, dict) and name.get("class_name") in _WEIGHTLESS:
        return _follow(x, [name], lambda _: [])
    if name in ("softmax", "log_softmax"):
        return signal(x).softmax(-1, name)
    if name == "selu":
        return ops.selu(x)
    if name == "leaky_relu":
        return ops.activate(x, name, 0.2)
    if name not in _ACTIVATIONS:
        shown = name.get("config") if isinstance(name, dict) else name
        raise ModelError(f"the activation {shown!r} is not supported; use one of {', '.join(_ACTIVATIONS)}")
    return ops.activate(x, name)


def _relu(x: Value, config: Config) -> Value:
    if config.get("max_value") is not None or config.get("threshold"):
        raise ModelError("a ReLU with a ceiling or a threshold is not supported; use a plain or a leaky one")
    slope = config.get("negative_slope")
    return ops.activate(x, "leaky_relu", ops.decimal(slope)) if slope else ops.activate(x, "relu")


def _channels_last(x: Value, config: Config) -> Signal:
    first = config.get("data_format") == "channels_first"
    return signal(x).rearranged(lambda a: np.moveaxis(a, 1, -1) if first and a.ndim > 1 else a)


def _kernel_and_bias(config: Config, arrays: list[Array]) -> tuple[Array, Array | None]:
    has_bias = config.get("use_bias", True)
    if len(arrays) != 1 + has_bias:
        raise ModelError(
            f"it has {len(arrays)} arrays, not a kernel and a bias; save it built and without quantisation"
        )
    return arrays[0], arrays[1] if has_bias else None


def _dense(x: Signal, config: Config, arrays: list[Array]) -> Value:
    kernel, bias = _kernel_and_bias(config, arrays)
    return _activate(x.dense(kernel.T, bias), config)


def _convolution(x: Signal, config: Config, arrays: list[Array]) -> Value:
    kernel, bias = _kernel_and_bias(config, arrays)
    window = kernel.shape[:-2]
    padded = config["padding"] != "valid" and max(window) > 1
    padded |= max(config["dilation_rate"]) > 1 or config.get("groups", 1) != 1
    z = _channels_last(x, config).convolved(np.moveaxis(kernel, -1, 0), bias, padded=padded)
    ones = (1,) * len(window)
    shape = (-1, *ones) if config.get("data_format") == "channels_first" else (*ones, -1)
    return _activate(z.rearranged(lambda a: a.reshape(len(a), *shape)), config)


def _unwrapped(setting: Any) -> Any:
    """Keras 3 saves an array among the settings as a configuration of its own."""
    return setting["config"]["value"] if isinstance(setting, dict) else setting


def _along(x: Signal, config: Config, values: object) -> Array:
    """``values`` laid along the layer's axes of ``x``."""
    array, rank = np.asarray(values, np.float64), len(x.shape)
    axes = [] if config.get("axis") is None else [axis % rank for axis in np.ravel(config["axis"])]
    return array if array.size == 1 else array.reshape([n if k in axes else 1 for k, n in enumerate(x.shape)])


def _batch_normalisation(x: Signal, config: Config, arrays: list[Array]) -> Value:
    stored = [_along(x, config, array) for array in arrays]
    gain = stored.pop(0) if config.get("scale", True) else 1.0
    offset = stored.pop(0) if config.get("center", True) else 0.0
    mean, variance = stored
    return x.normalised(mean, variance, config["epsilon"], gain, offset)


def _normalisation(x: Signal, config: Config, arrays: list[Array]) -> Value:
    given = arrays[:2] if config.get("mean") is None else [config["mean"], config["variance"]]
    mean, variance = (_along(x, config, _unwrapped(v)) for v in given)
    deviation = np.maximum(np.sqrt(variance), _EPSILON)
    return x.scaled(deviation, mean) if config.get("invert") else x.scaled(1 / deviation, -mean / deviation)


def _rescaling(x: Value, config: Config) -> Value:
    return signal(x).scaled(_unwrapped(config["scale"]), _unwrapped(config["offset"]))


def _leaky_relu(x: Value, config: Config) -> Value:
    return ops.activate(x, "leaky_relu", ops.decimal(config["alpha" if "alpha" in config else "negative_slope"]))


_WEIGHTLESS: dict[str, Callable[[Value, Config], Value]] = {
    "Activation": _activate,
    "ELU": lambda x, config: ops.activate(x, "elu", ops.decimal(config["alpha"])),
    "Flatten": lambda x, config: _channels_last(x, config).rearranged(lambda a: a.reshape(len(a), -1)),
    "LeakyReLU": _leaky_relu,
    "Permute": lambda x, config: signal(x).rearranged(lambda a: a.transpose(0, *config["dims"])),
    "ReLU": _relu,
    "Rescaling": _rescaling,
    "Reshape": lambda x, config: signal(x).rearranged(lambda a: a.reshape(len(a), *config["target_shape"])),
    "Softmax": lambda x, config: signal(x).softmax(np.asarray(config.get("axis", -1)).item()),
}
_WEIGHTED: dict[str, Callable[[Signal, Config, list[Array]], Value]] = {
    "BatchNormalization": _batch_normalisation,
    "BatchNormalizationV1": _batch_normalisation,
    "Conv1D": _convolution,
    "Conv2D": _convolution,
    "Conv3D": _convolution,
    "Dense": _dense,
    "Normalization": _normalisation,
    "PReLU": lambda x, _, arrays: ops.activate(x, "leaky_relu", ops.decimal(ops.uniform(arrays[0]))),
}
