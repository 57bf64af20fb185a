"""scikit-learn models in memory, and as skl2onnx exports them."""

import numpy as np
import pytest
from model_files import draw, refusal
from scipy.special import softmax
from skl2onnx import to_onnx
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

import faultsim as fs
from reference import forward

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = draw(30, 4).astype(float) * [1, 10, 100, 3] + 5
UNSEEN = 2 * X[:9]
SETTINGS = {"hidden_layer_sizes": (5, 3), "max_iter": 3, "random_state": 0}
LABELS = {
    "two": np.array(["no", "yes"] * 15),
    "three": np.arange(30) % 3,
    "multilabel": (draw(30, 3) > 0).astype(int),
}


def exported(model, folder):
    (folder / "m.onnx").write_bytes(to_onnx(model, X[:1].astype(np.float32)).SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize("labels", LABELS)
def test_a_classifier_gives_its_probabilities(tmp_path, labels):
    model = make_pipeline(StandardScaler(), MLPClassifier(**SETTINGS)).fit(X, LABELS[labels])
    for source in (model, exported(model, tmp_path)):
        np.testing.assert_allclose(forward(fs.load_network(source), UNSEEN), model.predict_proba(UNSEEN), atol=1e-5)


@pytest.mark.parametrize("labels", ["two", "three"])
def test_logits(tmp_path, labels):
    model = MLPClassifier(activation="tanh", **SETTINGS).fit(X, LABELS[labels])
    for source in (model, exported(model, tmp_path)):
        logits = forward(fs.load_network(source, logits=True), UNSEEN)
        np.testing.assert_allclose(softmax(logits, axis=1), model.predict_proba(UNSEEN), atol=1e-5)


@pytest.mark.parametrize(
    "scaler",
    [
        StandardScaler(with_mean=False),
        StandardScaler(with_std=False),
        MinMaxScaler((-1, 2), clip=True),
        MaxAbsScaler(),
        RobustScaler(),
        RobustScaler(with_centering=False),
    ],
)
def test_a_regressor_with_scalers(tmp_path, scaler):
    model = make_pipeline(scaler, MLPRegressor(activation="logistic", **SETTINGS)).fit(X, draw(30, 2))
    net = fs.load_network(model)
    np.testing.assert_equal(net.weights[0], model[-1].coefs_[0].T)
    np.testing.assert_allclose(forward(net, UNSEEN), model.predict(UNSEEN), atol=1e-12)
    np.testing.assert_allclose(
        forward(fs.load_network(exported(model, tmp_path)), UNSEEN), model.predict(UNSEEN), atol=1e-5
    )


def test_scaled_targets_inside_a_search():
    scalers = make_pipeline(StandardScaler(), "passthrough", MinMaxScaler(clip=True))
    model = GridSearchCV(TransformedTargetRegressor(MLPRegressor(**SETTINGS), transformer=scalers), {}, cv=2)
    model.fit(X, X[:, 2])
    np.testing.assert_allclose(forward(fs.load_network(model), UNSEEN)[:, 0], model.predict(UNSEEN), rtol=1e-12)


def test_refusals():
    class Changed(MLPRegressor):
        pass

    assert "not fitted" in refusal(MLPRegressor())
    assert "step 'pca' (PCA)" in refusal(make_pipeline(PCA(2), MLPRegressor(**SETTINGS)).fit(X, X[:, 0]))
    assert "Changed" in refusal(Changed(**SETTINGS).fit(X, X[:, 0]))
