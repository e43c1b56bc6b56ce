"""Bob's own classes, and the experiment."""

import pickle
import sys
import types
from pathlib import Path

import mixtide
import numpy as np
import pytest
from mixtide.bob import from_bob, to_bob
from support import blobs, command

X = blobs()


@pytest.fixture
def bob(monkeypatch):
    # Only Bob's k-means start uses dask-ml, which is large and not installed.
    monkeypatch.setitem(sys.modules, "dask_ml.cluster.k_means", types.SimpleNamespace(k_init=None))
    return pytest.importorskip("bob.learn.em")


def test_a_pickled_ubm_and_its_statistics_come_over(bob):
    machine = bob.GMMMachine(3, update_variances=True, update_weights=True, max_fitting_steps=5)
    machine.means, machine.variances = X[:3].copy(), np.ones((3, 5))
    ours = from_bob(pickle.loads(pickle.dumps(machine.fit(X))))
    np.testing.assert_allclose(ours.score_samples(X), machine.log_likelihood(X), rtol=1e-10)
    assert to_bob(ours) == machine
    ours.save("ubm.h5")
    assert command("info ubm.h5")["components"] == 3

    theirs = machine.acc_stats(X)
    assert to_bob(from_bob([theirs])) == [theirs]
    assert to_bob(ours.statistics(X[:100]) + ours.statistics(X[100:])).is_similar_to(
        theirs, rtol=1e-9, atol=1e-9
    )


@pytest.mark.parametrize("form", ["diag", "spherical"])
def test_bob_scores_and_adapts_our_mixtures(bob, form):
    rows = X * 1e-9  # Variances below Bob's default floor.
    ours = mixtide.GaussianMixture(3, covariance_type=form, reg_covar=0, random_state=0).fit(rows)
    ubm = to_bob(ours)
    np.testing.assert_allclose(ubm.log_likelihood(rows), ours.score_samples(rows), rtol=1e-10)
    speaker = bob.GMMMachine(3, trainer="map", ubm=to_bob(ours.fit(X)), max_fitting_steps=1).fit(X[:50])
    assert from_bob(speaker).score(X[:50]) > ours.score(X[:50])


def test_kmeans_goes_both_ways_and_other_things_are_refused(bob):
    ours = mixtide.KMeans(4).fit(X)
    np.testing.assert_array_equal(to_bob(ours).predict(X), ours.labels_)
    np.testing.assert_array_equal(from_bob(to_bob(ours)).predict(X), ours.labels_)
    with pytest.raises(mixtide.Error, match="diagonal"):
        to_bob(mixtide.GaussianMixture().fit(X))
    with pytest.raises(TypeError, match="not str"):
        from_bob("ubm.pkl")


def test_run_is_the_command():
    command("mock data --audio --speakers 6 --utterances 3 --rows 150")
    results = mixtide.run("data", Path("ours"), audio="data", set={"ubm.components": 8}, memory="200M")
    figures = command("run --protocol data --audio data --set ubm.components=8 -o theirs")
    assert results["eer"] == figures["eer"] and Path(results["report"]).exists()
    assert Path(results["scores"]).read_bytes() == Path(figures["scores"]).read_bytes()
    with pytest.raises(mixtide.UsageError, match="ubm.component"):
        mixtide.run("data", "ours", audio="data", set={"ubm.component": 8})
