"""Keras models in memory, and in the files that Keras writes."""

import os

import numpy as np
import pytest
from model_files import draw, refusal

import faultsim as fs
from reference import forward

os.environ.setdefault("KERAS_BACKEND", "torch")
pytest.importorskip(os.environ["KERAS_BACKEND"])
keras = pytest.importorskip("keras")
layers = keras.layers
pytestmark = pytest.mark.filterwarnings("ignore")


def image():
    return keras.Sequential(
        [
            keras.Input((2, 3, 2)),
            layers.Rescaling(0.5, offset=-0.1),
            layers.Normalization(mean=[0.2, 0.1], variance=[2.0, 0.5]),
            layers.Permute((2, 1, 3)),
            layers.Conv2D(6, (3, 2), activation="gelu"),
            layers.Reshape((2, 3)),
            layers.Flatten(data_format="channels_first"),
            layers.Dense(5, use_bias=False, name="z"),
            layers.BatchNormalization(scale=False),
            layers.LeakyReLU(0.15),
            layers.Dropout(0.5),
            layers.Dense(4, activation="leaky_relu", name="a"),
            layers.BatchNormalization(),
            layers.Dense(3),
            layers.Softmax(),
        ]
    )


def functional():
    scaler = layers.Normalization()
    scaler.adapt(3 * draw(20, 4))
    x = inputs = keras.Input((4,))
    inner = keras.Sequential([keras.Input((4,)), layers.Dense(4, activation="selu"), layers.Dense(4), layers.ELU(0.5)])
    for layer in (scaler, layers.Dense(4, activation="swish"), inner, layers.Dense(4), layers.ReLU(negative_slope=0.1)):
        x = layer(x)
    return keras.Model(inputs, layers.Activation("sigmoid")(layers.Dense(1)(x)))


def built_late():
    slope = keras.initializers.Constant(0.25)
    model = keras.Sequential([layers.Dense(3, activation=layers.LeakyReLU(0.3)), layers.Dense(2), layers.PReLU(slope)])
    model.build((None, 4))
    return model


def sources(model, folder):
    for name in ("m.keras", "m.h5"):
        model.save(folder / name)
    return model, folder / "m.keras", folder / "m.h5"


@pytest.mark.parametrize("build", [image, functional, built_late])
def test_models_and_their_files(tmp_path, build):
    model = build()
    for k, weight in enumerate(model.weights):
        if weight.name in ("kernel", "bias", "gamma", "beta", "moving_mean", "moving_variance"):
            weight.assign(draw(*weight.shape, seed=k) + 1.5 * (weight.name == "moving_variance"))
    x = draw(7, *model.input_shape[1:])
    expected = keras.ops.convert_to_numpy(model(x))
    for source in sources(model, tmp_path):
        np.testing.assert_allclose(forward(fs.load_network(source), x.reshape(7, -1)), expected, atol=1e-5)


class Dense(layers.Dense):
    def call(self, x):
        return 2 * super().call(x)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda x: layers.Add(name="skip")([x, layers.Dense(4)(x)]), "'skip' (Add)"),
        (lambda x: layers.LayerNormalization(name="norm")(layers.Dense(4)(x)), "'norm' (LayerNormalization)"),
        (lambda x: layers.Dense(4, activation="mish")(x), "'mish' is not supported"),
        (lambda x: layers.ReLU(6.0)(layers.Dense(4)(x)), "ceiling"),
        (lambda x: layers.Conv1D(2, 3)(layers.Reshape((4, 1))(x)), "true convolution"),
        (lambda x: layers.Dropout(0.5)(layers.Dense(4)(x), training=True), "training=True"),
        (lambda x: [(z := layers.Dense(4)(x)), layers.Dense(2)(z)], "outputs other than"),
    ],
)
def test_refusals(tmp_path, build, reason):
    inputs = keras.Input((4,))
    for source in sources(keras.Model(inputs, build(inputs)), tmp_path):
        assert reason in refusal(source)


def test_a_subclassed_model_is_refused():
    class Model(keras.Model):
        pass

    assert "only Sequential and functional" in refusal(Model())


def test_a_user_s_layer_does_not_pass_for_keras_s(tmp_path):
    for source in sources(keras.Sequential([keras.Input((4,)), Dense(2, name="mine")]), tmp_path)[:2]:
        assert "'mine'" in refusal(source)
