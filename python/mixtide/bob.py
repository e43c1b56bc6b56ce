"""To and from the machines and statistics of `bob.learn.em`. No value changes on the way."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from . import _core
from ._errors import Error
from ._kmeans import Clusters
from ._loading import estimator_of
from ._mixture import GaussianMixture
from ._statistics import Statistics

__all__ = ["from_bob", "to_bob"]


def _values(array: Any) -> Any:
    """A copy in NumPy; Bob's may be Dask's."""
    return np.array(array, np.float64, order="C")


def from_bob(item: Any) -> Any:
    """A GMMMachine as a GaussianMixture, a KMeansMachine as a KMeans, GMMStats as Statistics; or lists.

    For a UBM that Bob has pickled, pass what `pickle.load` gives; that needs Bob installed.
    """
    if isinstance(item, list | tuple):
        return [from_bob(one) for one in item]
    if hasattr(item, "sum_pxx"):
        sums = map(_values, (item.n, item.sum_px, item.sum_pxx))
        return Statistics(int(item.t), float(item.log_likelihood), *sums)
    if hasattr(item, "n_gaussians"):
        mixture = _core.GmmModel()
        mixture.means, mixture.covariances = _values(item.means), _values(item.variances)
        mixture.weights = _values(item.weights).tolist()
        return estimator_of(mixture)
    if hasattr(item, "centroids_"):
        if item.centroids_ is None:
            raise Error("this KMeansMachine has not been fitted")
        clusters = _core.KMeansModel()
        clusters.centroids, clusters.counts = _values(item.centroids_), [0.0] * len(item.centroids_)
        return estimator_of(clusters)
    raise TypeError(f"from_bob takes a GMMMachine, a KMeansMachine or GMMStats, not {type(item).__name__}")


def _variances(mixture: GaussianMixture) -> Any:
    model = mixture._model()
    if model.covariance not in (_core.Covariance.diag, _core.Covariance.spherical):
        raise Error(f"Bob's mixtures are diagonal, and this one is {model.covariance.name}; fit a 'diag' one")
    return _values(np.broadcast_to(model.covariances, model.means.shape))


def to_bob(item: Any) -> Any:
    """The reverse of `from_bob`. Mixtures must be diagonal or spherical."""
    try:
        from bob.learn.em import GMMMachine, GMMStats, KMeansMachine
    except ImportError as error:
        raise ImportError(f"to_bob needs Bob: pip install bob.learn.em ({error})") from error

    if isinstance(item, list | tuple):
        return [to_bob(one) for one in item]
    if isinstance(item, Statistics):
        statistics = GMMStats(*item.first.shape)
        statistics.t, statistics.log_likelihood = item.rows, item.log_likelihood
        statistics.n, statistics.sum_px, statistics.sum_pxx = map(
            _values, (item.zeroth, item.first, item.second)
        )
        return statistics
    if isinstance(item, GaussianMixture):
        check_is_fitted(item)
        variances = _variances(item)
        machine = GMMMachine(len(item.weights_), weights=_values(item.weights_))
        machine.variance_thresholds = min(machine.variance_thresholds, variances.min())  # Or Bob raises them.
        machine.means, machine.variances = _values(item.means_), variances
        return machine
    if isinstance(item, Clusters):
        check_is_fitted(item)
        if item._metric() == _core.Metric.cosine:
            raise Error("Bob's k-means is Euclidean, and this one is cosine")
        clusters = KMeansMachine(len(item.cluster_centers_))
        clusters.means = _values(item.cluster_centers_)
        return clusters
    raise TypeError(f"to_bob takes a GaussianMixture, a KMeans or Statistics, not {type(item).__name__}")
