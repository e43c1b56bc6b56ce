"""permutation_importance against scikit-learn's, for our estimators, theirs and plain functions."""

import threading

import h5py
import mixtide
import numpy as np
import pandas as pd
import pytest
from mixtide import permutation_importance
from sklearn import cluster, inspection, metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from support import FORMS, blobs, command, python

QUICK = {"n_repeats": 2, "random_state": 3}


def classes(count=2, rows=400):
    """Sorted by label. Column 1 tells most and column 3 nothing."""
    y = np.arange(rows) * count // rows
    return np.random.default_rng(count).normal(size=(rows, 4)) + y[:, None] * [0.5, 1.5, 0.8, 0], y


def assert_same(one, other, tolerance=1e-6):
    np.testing.assert_allclose(one.importances, other.importances, rtol=tolerance, atol=tolerance)


def assert_agrees(model, X, y, **options):
    ours = permutation_importance(model, X, y, n_repeats=30, random_state=0, **options)
    theirs = inspection.permutation_importance(model, X, y, n_repeats=30, random_state=0, **options)
    error = np.sqrt((ours.importances_std**2 + theirs.importances_std**2) / 29)
    assert (abs(ours.importances_mean - theirs.importances_mean) <= 4.5 * error + 1e-9).all()
    assert ours.importances_mean.max() > 20 * error.max()
    assert ours.importances.shape == theirs.importances.shape
    np.testing.assert_allclose(ours.importances_mean, ours.importances.mean(axis=1))
    np.testing.assert_allclose(ours.importances_std, ours.importances.std(axis=1))
    np.testing.assert_allclose(ours.importances_std.mean(), theirs.importances_std.mean(), rtol=0.4)
    return ours


@pytest.mark.parametrize("form", FORMS)
def test_a_mixture_agrees_with_scikit_learn_and_with_scoring_again(form):
    X = blobs()
    model = mixtide.GaussianMixture(4, covariance_type=form, random_state=0).fit(X)
    assert assert_agrees(model, X, None).baseline == pytest.approx(model.score(X))
    assert_same(
        permutation_importance(model, X, **QUICK), permutation_importance(model.score_samples, X, **QUICK)
    )


def test_inertia_is_a_sum_over_all_blocks_for_our_k_means_and_theirs():
    X = blobs(9000)
    theirs = cluster.KMeans(4, random_state=0, n_init=1).fit(X)
    ours = mixtide.KMeans(4, random_state=0).fit(X)
    ours.cluster_centers_ = theirs.cluster_centers_
    assert_same(permutation_importance(ours, X, **QUICK), permutation_importance(theirs, X, **QUICK))
    assert_agrees(ours, X[:500], None)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "roc_auc_ovr"])
@pytest.mark.parametrize("count", [2, 3])
def test_classifiers(scoring, count):
    X, y = classes(count)
    y = np.array(["b", "c", "d"])[y]
    theirs = LogisticRegression().fit(X, y)
    found = assert_agrees(theirs, X, y, scoring=scoring)
    assert found.baseline == pytest.approx(metrics.check_scoring(theirs, scoring)(theirs, X, y))
    ours = mixtide.GaussianMixtureClassifier(2, covariance_type="diag", random_state=0).fit(X, y)
    assert_same(
        permutation_importance(ours, X, y, scoring=scoring, **QUICK),
        permutation_importance(ours.predict_proba, X, y, scoring=scoring, **QUICK),
    )


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error", "neg_mean_absolute_error"])
def test_a_regressor_on_a_frame(scoring):
    X = pd.DataFrame(classes()[0], columns=["a", "=1+1", "c", "d"])
    y = 3 * X["a"] - X["c"]
    model = LinearRegression().fit(X, y)
    assert assert_agrees(model, X, y, scoring=scoring).feature_names == list(X.columns)
    grouped = permutation_importance(model, X, y, groups={"used": ["a", 2], "idle": "=1+1"})
    assert grouped.feature_names == ["used", "idle"]
    assert grouped.importances_mean == pytest.approx([2, 0], abs=0.3)


def test_a_scoring_function():
    X, y = classes()
    model = LogisticRegression().fit(X, y)
    scorer = metrics.get_scorer("accuracy")
    assert_same(
        permutation_importance(model, X, y, scoring=scorer, **QUICK),
        permutation_importance(model, X, y, **QUICK),
    )


@pytest.mark.parametrize("count", [50, 150_001])
def test_a_callable_sees_a_permutation_of_all_rows_and_may_spoil_its_block(count):
    X = np.repeat(np.arange(count, dtype=float)[:, None], 3, axis=1)
    seen = []

    def model(block):
        assert threading.current_thread() is threading.main_thread()
        seen.append(block.copy())
        block[:] = np.nan
        return np.zeros(len(block))

    permutation_importance(model, X, n_repeats=1, groups={"pair": [0, 2]}, random_state=0)
    assert np.array_equal(np.concatenate(seen[::2]), X)
    first, kept, last = np.concatenate(seen[1::2]).T
    assert np.array_equal(kept, X[:, 1])
    assert np.array_equal(first, last)
    assert np.array_equal(np.sort(first), kept)
    assert abs(np.corrcoef(first, kept)[0, 1]) < 3 / min(count, 50_000) ** 0.5


def test_a_network_gets_whole_series_as_they_are_stored(tmp_path):
    y = np.arange(300) // 150
    X = np.random.default_rng(0).normal(size=(300, 6, 20)).astype("f4")
    X[:, 4] += np.outer(2 * y - 1, np.linspace(-2, 2, 20))  # The label is in a trend, which rows would lose.
    with h5py.File(tmp_path / "series.h5", "w") as file:
        file.create_dataset("data", data=X, chunks=(8, 6, 20), compression="gzip")
    np.save(tmp_path / "y.npy", y)
    series = {one.tobytes() for one in X.reshape(-1, 20)}

    def network(block):
        assert block.dtype == np.float32
        assert {one.tobytes() for one in block.reshape(-1, 20)} <= series
        trend = block[:, 4] @ np.linspace(-1, 1, 20)
        return np.c_[-trend, trend]

    files = mixtide.Dataset(tmp_path / "series.h5", feature_axis=1)
    found = permutation_importance(network, files, y, max_samples=0.5, **QUICK)
    assert (found.n_permuted, found.baseline) == (150, 1)
    assert found.importances_mean == pytest.approx([0, 0, 0, 0, 0.5, 0], abs=0.12)
    assert_same(
        found, permutation_importance(network, files, tmp_path / "y.npy", max_samples=150, **QUICK), 0
    )
    in_memory = mixtide.Dataset(X, feature_axis=1)
    assert_same(found, permutation_importance(network, in_memory, y, max_samples=150, **QUICK), 0)
    ranked = permutation_importance(network, files, tmp_path / "y.npy", scoring="roc_auc", **QUICK)
    assert ranked.importances_mean == pytest.approx([0, 0, 0, 0, 0.5, 0], abs=0.12)


def test_the_command_line_and_two_ranks_give_the_same_bits(tmp_path):
    X, y = classes(rows=9000)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    model = mixtide.GaussianMixtureClassifier(2, random_state=0).fit(X, y)
    model.save(tmp_path / "model.h5")
    found = permutation_importance(model, tmp_path / "X.npy", y, scoring="neg_log_loss", **QUICK)
    files = f"{tmp_path}/model.h5 {tmp_path}/X.npy --labels {tmp_path}/y.npy -o {tmp_path}/out"
    assert (
        command(f"importance {files} --repeats 2 --seed 3")["importance"] == found.importances_mean.tolist()
    )
    pytest.importorskip("mpi4py")
    alone = permutation_importance(lambda rows: rows[:, 0] * rows[:, 1], X, **QUICK)
    code = f"""
from mpi4py import MPI
import mixtide
found = mixtide.permutation_importance(
    lambda rows: rows[:, 0] * rows[:, 1], "{tmp_path}/X.npy", comm=MPI.COMM_WORLD, **{QUICK}
)
assert found.importances.tolist() == {alone.importances.tolist()}
"""
    python(code, ranks=2)


def test_failures():
    X, y = classes()

    def interrupted(block):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        permutation_importance(interrupted, X)
    for model, labels, options, message in [
        (lambda rows: rows, None, {}, "one for each"),
        (lambda rows: 0.0, None, {}, "the shape"),
        (lambda rows: np.full(len(rows), np.inf), None, {}, "row 0"),
        (lambda rows: rows[:, :2], y[1:], {}, "400 rows or series"),
        (lambda rows: rows[:, :2], y, {"scoring": "neg_log_loss"}, "softmax"),
        (lambda rows: rows[:, :2], None, {"scoring": "accuracy"}, "needs labels"),
        (LogisticRegression().fit(X, y), y, {"scoring": "f1"}, "give one of"),
        (LogisticRegression(), y, {}, "not fitted"),
        (np.ones, None, {"n_repeats": 0}, "n_repeats"),
        (np.ones, None, {"max_samples": 1.5}, "max_samples"),
        (np.ones, None, {"feature_names": ["a"]}, "feature_names has 1 name"),
    ]:
        with pytest.raises(ValueError, match=message):
            permutation_importance(model, X, labels, **options)
    with pytest.raises(mixtide.Error, match="whole series"):
        permutation_importance(np.ones, np.zeros((2, 1 << 20, 8), "f4"), memory="64M")


def test_a_functions_answers_must_be_labels_or_stand_for_them():
    X, _ = classes()
    high = X[:, 1] > 1
    found = permutation_importance(lambda rows: rows[:, 1] > 1, X, np.where(high, "b", "a"), **QUICK)
    assert found.importances_mean[1] > 0.3
    for model, y in (
        (lambda rows: (rows[:, 1] > 1).astype(int), np.where(high, 1, -1)),
        (lambda rows: 10 * rows[:, 0], np.round(10 * X[:, 0])),
    ):
        with pytest.raises(mixtide.Error, match="none of the labels"):
            permutation_importance(model, X, y, **QUICK)
