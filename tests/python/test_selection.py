"""mixtide.select: against the command line and scikit-learn."""

import gc
import pickle
from pathlib import Path

import mixtide
import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from support import blobs, command, python


def test_finds_what_scikit_learn_finds():
    X = make_blobs(240, 5, centers=4, random_state=1)[0]
    found = mixtide.select(X, n_components=range(1, 7), covariance_type=["diag", "full"], random_state=[0, 1])
    assert (found.best.n_components, found.best.covariance_type, found.fits) == (4, "diag", 24)
    peer = GaussianMixture(4, covariance_type="diag", random_state=0).fit(X)
    assert found.best.low < found.best.score == pytest.approx(peer.bic(X), rel=1e-6)
    assert found.best_estimator.bic(X) == pytest.approx(found.trials["bic"].min(), rel=1e-12)
    assert found.best_estimator.converged_


def test_writes_the_command_s_table(tmp_path):
    X, y = blobs(), np.arange(600) % 3
    np.save(tmp_path / "rows.npy", X)
    np.save(tmp_path / "y.npy", y)
    flags = "-k 2-4 --folds 3 --holdout 0.2 --split-seed 4 --prune --patience 2"
    printed = command(f"select {tmp_path}/rows.npy --labels {tmp_path}/y.npy {flags} -o {tmp_path}/cli")
    options = {
        "n_components": [2, 3, 4],
        "folds": 3,
        "holdout": 0.2,
        "split_seed": 4,
        "prune": True,
        "patience": 2,
    }
    for rows in (X, tmp_path / "rows.npy"):
        found = mixtide.select(rows, y, output=tmp_path / "python", **options)
        assert (tmp_path / "python/trials.csv").read_text() == (tmp_path / "cli/trials.csv").read_text()
        assert found.holdout_score == printed["holdout_log_likelihood"]


def test_auc_gives_a_classifier_with_the_labels_as_they_were():
    X, y = blobs(), np.array(["no", "yes"])[(blobs()[:, 0] + blobs(seed=1)[:, 1] > 0).astype(int)]
    found = mixtide.select(X, y, n_components=[1, 2], criterion="auc", holdout=0.5)
    held = np.isin(X[:, 0], np.concatenate(list(mixtide.Dataset(X).split(0.5)[1].blocks()))[:, 0])
    logs = found.best_estimator.predict_log_proba(X[held])
    assert found.best.score == pytest.approx(roc_auc_score(y[held], logs[:, 1] - logs[:, 0]), abs=1e-4)
    assert list(found.best_estimator.classes_) == ["no", "yes"]


def test_records_failures_and_leaves_nothing_behind():
    with pytest.warns(UserWarning, match="1 of 2 fits failed"):
        found = mixtide.select(blobs(20), n_components=[2, 30])
    copy, folder = pickle.loads(pickle.dumps(found)), Path(found.folder)
    del found
    gc.collect()
    assert not folder.exists()
    assert list(copy.trials["status"]) == ["complete", "failed"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": []}, "missing"),
        ({"n_components": 2.5}, "n_components"),
        ({"n_components": 2, "folds": 2, "bootstrap": 2}, "give folds or bootstrap"),
        ({"n_components": 2, "criterion": "auc"}, "needs labels"),
        ({"n_components": 2, "criterion": "r2"}, "choose from"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(mixtide.UsageError, match=message):
        mixtide.select(blobs(), **options)


def test_ranks_with_their_own_rows_give_the_same_table():
    code = """
import mixtide, numpy as np
from mpi4py import MPI
comm = MPI.COMM_WORLD
random = np.random.default_rng(0)
for rows in (200, 30_000):
    X, y = random.normal(size=(rows, 3)), random.integers(2, size=rows)
    mine = np.array_split(np.arange(rows), comm.size)[comm.rank]
    options = dict(n_components=[2, 3], bootstrap=2, max_iter=3, relocate=False, criterion="auc", n_jobs=3)
    shared = mixtide.select(X[mine], y[mine], comm=comm, **options)
    assert shared.trials.tobytes() == mixtide.select(X, y, **options).trials.tobytes()
"""
    python(code, ranks=2)


@pytest.mark.parametrize("names", [["ash", "elm"], [False, True]], ids=str)
def test_the_saved_classifier_knows_the_labels_by_name(names):
    y = np.array(names)[np.arange(100) % 2]
    np.save("rows.npy", np.random.default_rng(0).normal(size=(100, 2)) + 9 * (np.arange(100) % 2)[:, None])
    np.save("labels.npy", y)
    mixtide.select("rows.npy", y, n_components=[1], criterion="auc", output="out")
    found = command("predict out/best.h5 rows.npy --labels labels.npy")
    assert found["accuracy"] == 1 and "unknown_rows" not in found
