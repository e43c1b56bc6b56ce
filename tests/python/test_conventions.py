"""scikit-learn's own checks and tools accept the estimators."""

import inspect
import pickle

import mixtide
import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.mixture
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import blobs

ESTIMATORS = [mixtide.KMeans(2), mixtide.MiniBatchKMeans(2), mixtide.GaussianMixture(2)]


def expected_failures(estimator):
    """scikit-learn's own k-means fails these too. test_parity.py shows the equivalence from a given start."""
    reason = "the check shuffles the rows, and a random start depends on their order"
    if isinstance(estimator, mixtide.GaussianMixture):
        return {}
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "theirs", [sklearn.cluster.KMeans, sklearn.cluster.MiniBatchKMeans, sklearn.mixture.GaussianMixture]
)
def test_parameters_methods_and_attributes_are_there(theirs):
    ours = getattr(mixtide, theirs.__name__)
    assert theirs().get_params().items() <= ours().get_params().items()
    assert next(iter(inspect.signature(ours).parameters)) == next(iter(inspect.signature(theirs).parameters))
    frame = pd.DataFrame(blobs(), columns=list("abcde"))
    public = {name for name in dir(theirs(3).fit(frame)) if not name.startswith("_")}
    assert public <= set(dir(ours(3).fit(frame)))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_pipeline_and_parallel_search(estimator):
    X = blobs()
    name = "n_components" if hasattr(estimator, "n_components") else "n_clusters"
    pipeline = make_pipeline(StandardScaler(), clone(estimator).set_params(random_state=0))
    grid = {f"{pipeline.steps[-1][0]}__{name}": [1, 4]}
    apart, alone = (
        GridSearchCV(pipeline, grid, cv=3, n_jobs=jobs, error_score="raise").fit(X) for jobs in (2, 1)
    )
    assert list(apart.best_params_.values()) == [4]
    np.testing.assert_array_equal(apart.cv_results_["mean_test_score"], alone.cv_results_["mean_test_score"])


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_pickles_and_files_keep_everything(estimator):
    frame = pd.DataFrame(blobs(), columns=["=1+1", "b", "é", "d", "e"])
    fitted = clone(estimator).set_params(random_state=5, max_iter=77).fit(frame)
    fitted.save("model.h5")
    for again in (pickle.loads(pickle.dumps(fitted)), mixtide.load("model.h5")):
        assert type(again) is type(fitted)
        assert again.get_params() == fitted.get_params()
        for name, value in vars(fitted).items():
            if name.endswith("_") and name != "labels_":
                np.testing.assert_array_equal(getattr(again, name), value, err_msg=name)
        assert again.score(frame) == fitted.score(frame)
        with pytest.raises(ValueError, match="feature names should match"):
            again.predict(frame.iloc[:, ::-1])


def test_later_pickles_are_refused():
    state = mixtide.KMeans().__getstate__() | {"_state_version": 99}
    with pytest.raises(mixtide.Error, match="later release"):
        mixtide.KMeans().__setstate__(state)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_notebook_shows_the_plots_once_fitted(estimator):
    assert "Convergence" not in estimator._repr_html_()
    fitted = clone(estimator).fit(blobs())
    for html in (fitted._repr_html_(), fitted._repr_mimebundle_()["text/html"]):
        assert "Convergence" in html and "Component occupancy" in html and "2 components" in html
