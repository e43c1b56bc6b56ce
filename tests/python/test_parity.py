"""From the same start, the estimators give scikit-learn's numbers and the command line's bits."""

import h5py
import mixtide
import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
import sklearn.mixture
from sklearn.exceptions import ConvergenceWarning
from support import FORMS, blobs, command, mixture_start

TYPES = pytest.mark.parametrize("dtype", [np.float64, np.float32])
CLUSTERS = ["cluster_centers_", "labels_", "inertia_", "n_iter_"]
MIXTURE = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]
MIXTURE += ["converged_", "n_iter_", "lower_bound_", "lower_bounds_"]


def assert_close(ours, theirs, dtype=np.float64, name=""):
    tolerance = 1e-8 if dtype == np.float64 else 1e-4
    assert np.shape(ours) == np.shape(theirs), name
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=name)


def assert_same_fit(ours, theirs, names, dtype=np.float64):
    for name in names:
        assert_close(getattr(ours, name), getattr(theirs, name), dtype, name)


@TYPES
@pytest.mark.parametrize("options", [{}, {"tol": 0}, {"tol": 0.03}, {"max_iter": 2}], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_kmeans(dtype, options, seed):
    X = blobs(seed=seed, dtype=dtype)
    weights = np.random.default_rng(seed).lognormal(size=len(X)) if seed % 2 else None
    ours, theirs = (
        library.KMeans(6, init=X[:6], **options).fit(X, sample_weight=weights)
        for library in (mixtide, sklearn.cluster)
    )
    assert_same_fit(ours, theirs, CLUSTERS, dtype)
    other = blobs(50, seed=9, dtype=dtype)
    for method in ("predict", "transform", "score"):
        assert_close(getattr(ours, method)(other), getattr(theirs, method)(other), dtype, method)
    assert ours.transform(other).dtype == dtype


@pytest.mark.parametrize("empty", [1, 2])
def test_empty_clusters_take_the_farthest_rows(empty):
    X = blobs(9000)
    start = np.vstack([X[:3], 1000 + X[3 : 3 + empty]])
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    ours, theirs = (
        library.KMeans(len(start), init=start).fit(X, sample_weight=weights)
        for library in (mixtide, sklearn.cluster)
    )
    assert_same_fit(ours, theirs, CLUSTERS)


def test_sparse_rows_and_a_callable_start():
    X = blobs()
    X[np.abs(X) < 2] = 0
    options = {"n_clusters": 4, "n_init": 3, "random_state": 1}
    options["init"] = lambda _X, count, random_state: X[random_state.choice(len(X), count, replace=False)]
    rows = scipy.sparse.csr_array(X)
    assert_same_fit(
        mixtide.KMeans(**options).fit(rows), sklearn.cluster.KMeans(**options).fit(rows), CLUSTERS
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"tol": 1e-3}, {"max_no_improvement": None, "max_iter": 3}, {"reassignment_ratio": 0.4}],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_mini_batches(options, weighted):
    X = blobs(3000)
    weights = np.random.default_rng(0).lognormal(size=len(X)) if weighted else None
    ours, theirs = (
        library.MiniBatchKMeans(6, init=X[:6].copy(), batch_size=100, random_state=3, **options).fit(
            X, sample_weight=weights
        )
        for library in (mixtide, sklearn.cluster)
    )
    assert_same_fit(ours, theirs, [*CLUSTERS, "n_steps_"])


@TYPES
def test_partial_fit(dtype):
    X = blobs(2000, dtype=dtype)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    both = [library.MiniBatchKMeans(5, init=X[:5], random_state=0) for library in (mixtide, sklearn.cluster)]
    for first in range(0, len(X), 250):
        for one in both:
            one.partial_fit(X[first : first + 250], sample_weight=weights[first : first + 250])
        assert_same_fit(*both, ["cluster_centers_", "labels_", "inertia_", "n_steps_"], dtype)


@TYPES
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
def test_mixture(dtype, form, seed):
    X = blobs(seed=seed, dtype=dtype)
    options = mixture_start(X, 4, form) | {"reg_covar": [1e-6, 0, 0.1][seed]}
    ours, theirs = (library.GaussianMixture(**options).fit(X) for library in (mixtide, sklearn.mixture))
    assert ours.n_iter_ > 3
    assert_same_fit(ours, theirs, MIXTURE, dtype)
    for method in ("predict", "predict_proba", "score", "score_samples", "bic", "aic"):
        assert_close(getattr(ours, method)(X), getattr(theirs, method)(X), dtype, method)
    assert ours.predict_proba(X).dtype == ours.score_samples(X).dtype == dtype


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("iterations", [1, 3])
def test_warm_starts(iterations):
    X = blobs()
    options = mixture_start(X, 4, "full") | {"warm_start": True, "max_iter": iterations}
    ours, theirs = mixtide.GaussianMixture(**options), sklearn.mixture.GaussianMixture(**options)
    for _ in range(40):
        assert_same_fit(ours.fit(X), theirs.fit(X), MIXTURE)
    assert ours.converged_


def test_precision_follows_the_input_unless_it_is_given():
    X = blobs(dtype=np.float32)
    options = mixture_start(X, 4, "diag")
    means = {
        (dtype, precision): mixtide.GaussianMixture(**options, precision=precision)
        .fit(X.astype(dtype))
        .means_.tobytes()
        for dtype in (np.float32, np.float64)
        for precision in (None, "single", "double")
    }
    assert means[np.float32, None] == means[np.float64, "single"] == means[np.float32, "single"]
    assert means[np.float64, None] == means[np.float32, "double"] != means[np.float32, None]


def test_a_weight_of_two_is_a_repeated_row():
    X = blobs()
    weights = np.random.default_rng(0).integers(3, size=len(X))
    options = mixture_start(X, 4, "full")
    ours = mixtide.GaussianMixture(**options).fit(X, sample_weight=weights)
    assert_same_fit(ours, sklearn.mixture.GaussianMixture(**options).fit(X.repeat(weights, axis=0)), MIXTURE)


@pytest.mark.parametrize("given", ["weights_init", "means_init", "precisions_init"])
def test_part_of_a_start(given):
    X = blobs()
    part = mixture_start(X, 4, "diag")[given]
    start = mixtide.GaussianMixture(4, covariance_type="diag", max_iter=0, n_init=2, **{given: part}).fit(X)
    assert_close(getattr(start, given.removesuffix("init")), part)


def test_warnings_are_scikit_learns():
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        mixtide.GaussianMixture(4, max_iter=1).fit(blobs())
    assert caught[0].filename == __file__
    with pytest.warns(ConvergenceWarning, match="2 distinct"):
        mixtide.KMeans(3).fit(np.tile([[0.0], [1.0]], (5, 1)))


@pytest.mark.parametrize("form", FORMS)
def test_samples_have_the_moments_of_the_model(form):
    model = mixtide.GaussianMixture(3, covariance_type=form, random_state=0).fit(blobs())
    rows, components = model.sample(60_000)
    assert (np.diff(components) >= 0).all()
    np.testing.assert_allclose(np.bincount(components) / len(rows), model.weights_, atol=0.01)
    for k in range(3):
        np.testing.assert_allclose(rows[components == k].mean(axis=0), model.means_[k], atol=0.08)
    np.testing.assert_array_equal(model.sample(60_000)[0], rows)


@TYPES
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_same_bits_as_the_command_line(dtype):
    X = blobs(10_000, dtype=dtype)
    np.save("rows.npy", X)
    np.save("start.npy", X[:5])

    def assert_bits(values, name):
        with h5py.File("model.h5") as file:
            assert values.tobytes() == file[name][:].tobytes()

    command("kmeans rows.npy --init start.npy --iterations 4 --tolerance 0 -o model.h5")
    for rows in (X, "rows.npy"):
        assert_bits(mixtide.KMeans(5, init=X[:5], max_iter=4).fit(rows).cluster_centers_, "centroids")
    command("kmeans rows.npy --init start.npy --iterations 2 --tolerance 0 --batch-rows 1024 -o model.h5")
    online = mixtide.MiniBatchKMeans(5, init=X[:5], max_iter=2, random_state=0).fit("rows.npy")
    assert_bits(online.cluster_centers_, "centroids")

    precision = "single" if dtype == np.float32 else "double"
    for form in FORMS:
        options = mixture_start(X, 5, form)
        mixtide.GaussianMixture(**options, max_iter=0).fit(X).save("start.h5")
        line = "gmm rows.npy --init start.h5 --iterations 5 --tolerance 0 --regularization 1e-6"
        figures = command(f"{line} --precision {precision} -o model.h5")
        ours = mixtide.GaussianMixture(**options, max_iter=5, tol=0).fit(X)
        for name in ("weights", "means", "covariances"):
            assert_bits(getattr(ours, name + "_"), name)
        assert mixtide.load("model.h5").score(X) == ours.score(X) == figures["log_likelihood"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_shortlists_give_the_bits_and_the_missed_mass_of_the_command_line():
    X = 8 * np.random.default_rng(0).normal(size=(3000, 2))
    np.save("rows.npy", X)
    options = mixture_start(X, 20, "diag") | {"tol": 0, "random_state": 0}
    mixtide.GaussianMixture(**options, max_iter=0).fit(X).save("start.h5")
    line = (
        "gmm rows.npy --init start.h5 --iterations 3 --tolerance 0 --regularization 1e-6 --precision double"
    )
    figures = command(f"{line} --shortlist -o model.h5")
    listed = mixtide.GaussianMixture(**options, max_iter=3, shortlist=True).fit(X)
    assert listed.means_.tobytes() == mixtide.load("model.h5").means_.tobytes()
    assert listed.missed_mass_ == figures["missed_mass"] > 0
    assert mixtide.GaussianMixture(**options, max_iter=3).fit(X).missed_mass_ == 0


@pytest.mark.parametrize("form", FORMS)
def test_attributes_that_are_set_by_hand(form):
    X = blobs()
    theirs = sklearn.mixture.GaussianMixture(3, covariance_type=form, random_state=0).fit(X)
    for name in ("covariances_", "precisions_cholesky_"):
        for ours in (mixtide.GaussianMixture(), mixtide.GaussianMixture(3).fit(X / 2)):
            ours.covariance_type, ours.weights_, ours.means_ = form, theirs.weights_, theirs.means_
            setattr(ours, name, getattr(theirs, name))
            assert_close(ours.score_samples(X), theirs.score_samples(X))
    online = mixtide.MiniBatchKMeans(1)
    online.cluster_centers_ = np.zeros((1, 5), int)
    assert_close(online.partial_fit(X).cluster_centers_[0], X.mean(axis=0))
