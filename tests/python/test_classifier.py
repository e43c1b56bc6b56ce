"""GaussianMixtureClassifier, against scikit-learn and the command line."""

import pickle

import mixtide
import numpy as np
import pytest
from mixtide import Dataset, GaussianMixtureClassifier
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import check_estimator
from support import command, python

X, Y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[Y]


def test_scikit_learns_checks():
    check_estimator(GaussianMixtureClassifier(), on_skip=None)


def test_one_diagonal_component_is_naive_bayes():
    weights = 1.0 + np.arange(150) % 4 + Y
    ours = GaussianMixtureClassifier(covariance_type="diag", reg_covar=0).fit(X, NAMES, weights)
    theirs = GaussianNB(var_smoothing=0).fit(X, NAMES, weights)
    np.testing.assert_allclose(ours.class_prior_, theirs.class_prior_)
    np.testing.assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    found, chances = ours.evaluate(X, NAMES), theirs.predict_proba(X)
    assert found["accuracy"] == ours.score(X, NAMES) == theirs.score(X, NAMES)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(NAMES, chances), rel=1e-9)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(NAMES, chances, multi_class="ovr"), rel=1e-12)


def test_files_views_and_series_give_what_arrays_give():
    def fitted(*data):
        return GaussianMixtureClassifier(2, random_state=0).fit(*data)

    np.save("x.npy", X)
    np.savetxt("y.txt", NAMES, "%s")
    plain = fitted(X, NAMES)
    sources = [("x.npy", NAMES), ("x.npy", "y.txt"), (Dataset("x.npy", labels="y.txt"),)]
    for data in [*sources, (Dataset(X.reshape(15, 10, 4)), NAMES[::10])]:
        model = fitted(*data)
        np.testing.assert_array_equal(model.classes_, plain.classes_)
        np.testing.assert_array_equal(model.predict_log_proba(data[0]), plain.predict_log_proba(X))
        np.testing.assert_equal(model.evaluate(*data), plain.evaluate(X, NAMES))

    train, test = Dataset("x.npy").split(0.3)
    held = np.concatenate(list(Dataset(np.arange(150.0)[:, None]).split(0.3)[1].blocks())).ravel().astype(int)
    assert fitted(train, Y).score(test, Y) == fitted(np.delete(X, held, 0), np.delete(Y, held)).score(
        X[held], Y[held]
    )


def test_saved_files_serve_python_and_the_command_line():
    model = GaussianMixtureClassifier(2, covariance_type="tied", random_state=1).fit(X, Y.astype(str))
    model.save("saved.h5")
    for again in mixtide.load("saved.h5"), pickle.loads(pickle.dumps(model)):
        assert again.get_params() == model.get_params()
        assert again.classes_.tolist() == ["0", "1", "2"]
        np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))
    np.save("x.npy", X)
    np.save("y.npy", Y)
    assert (
        command("predict saved.h5 x.npy --labels y.npy")["log_loss"]
        == model.evaluate(X, Y.astype(str))["log_loss"]
    )
    command("gmm x.npy --labels y.npy --per-label -k 2 -o made.h5")
    assert mixtide.load("made.h5").score(X, Y) == command("predict made.h5 x.npy --labels y.npy")["accuracy"]


def test_ranks_that_each_lack_a_class_give_the_same_bits():
    pytest.importorskip("mpi4py")
    code = """
import mixtide, numpy as np
from mpi4py import MPI
y = np.arange(15_000) // 5000
X = np.random.default_rng(0).normal(size=(15_000, 3)) + y[:, None]
mine = slice(7000) if MPI.COMM_WORLD.rank == 0 else slice(7000, None)
ours = mixtide.GaussianMixtureClassifier(2, random_state=0, comm=MPI.COMM_WORLD).fit(X[mine], y[mine])
alone = mixtide.GaussianMixtureClassifier(2, random_state=0).fit(X, y)
np.testing.assert_array_equal(ours.predict_log_proba(X), alone.predict_log_proba(X))
"""
    python(code, ranks=2)


def test_refusals():
    with pytest.raises(mixtide.Error, match="'setosa' has 50 rows to train on, fewer than the 60"):
        GaussianMixtureClassifier(60).fit(X, NAMES)
    with pytest.raises(mixtide.Error, match="149 labels"):
        GaussianMixtureClassifier().fit(X, Y[1:])
    with pytest.warns(UserWarning, match="lacks"), pytest.raises(mixtide.Error, match="among classes_"):
        GaussianMixtureClassifier().fit(X, Y).evaluate(X, NAMES)
