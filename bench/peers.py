"""Times scikit-learn's iterations on one thread, without its checks, its start and its final labelling."""

import contextlib
import time
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.cluster import KMeans, _kmeans
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_info, threadpool_limits

Array = NDArray[np.floating[Any]]


@dataclass
class Mixture:
    weights: Array
    means: Array
    variances: Array  # K x D, or K x D x D for full covariances.


@dataclass
class Run:
    rows: int
    iteration_seconds: list[float]
    centres: Array
    mixture: Mixture | None = None


def describe() -> str:
    blas = {
        f"{pool['internal_api']} {pool['version']} with {pool.get('architecture')} kernels"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return f"scikit-learn {sklearn.__version__}, NumPy {np.__version__}, {', '.join(sorted(blas))}"


class _Finished(Exception):
    """Leaves fit() before the E-step that only labels the rows."""


def em(rows: Array, start: Mixture, iterations: int, regularization: float) -> Run:
    stamps: list[float] = []

    class Timed(GaussianMixture):
        def _e_step(self, *args: Any, **options: Any) -> Any:
            stamps.append(time.perf_counter())
            if len(stamps) > iterations:
                raise _Finished
            return super()._e_step(*args, **options)

    # One float64 parameter beside float32 rows would have it compute in float64, at under half the speed.
    weights = start.weights.astype(rows.dtype)
    full = start.variances.ndim == 3
    model = Timed(
        len(weights),
        covariance_type="full" if full else "diag",
        tol=0,
        max_iter=iterations + 1,
        reg_covar=regularization,
        weights_init=weights / weights.sum(),
        means_init=start.means.astype(rows.dtype),
        precisions_init=(np.linalg.inv(start.variances) if full else 1 / start.variances).astype(rows.dtype),
    )
    with threadpool_limits(1), contextlib.suppress(_Finished):
        model.fit(rows)
    if any(part.dtype != rows.dtype for part in (model.weights_, model.means_, model.precisions_cholesky_)):
        raise RuntimeError(f"scikit-learn did not compute in {rows.dtype}")
    mixture = Mixture(model.weights_, model.means_, model.covariances_)
    return Run(len(rows), np.diff(stamps).tolist(), model.means_, mixture)


def lloyd(rows: Array, start: Array, iterations: int) -> Run:
    seconds: list[float] = []
    iterate = _kmeans.lloyd_iter_chunked_dense

    def timed(*args: Any, update_centers: bool = True) -> None:
        began = time.perf_counter()
        iterate(*args, update_centers=update_centers)
        if update_centers:
            seconds.append(time.perf_counter() - began)

    model = KMeans(
        len(start), init=start.astype(rows.dtype), n_init=1, tol=0, max_iter=iterations, algorithm="lloyd"
    )
    with threadpool_limits(1), mock.patch.object(_kmeans, "lloyd_iter_chunked_dense", timed):
        model.fit(rows)
    return Run(len(rows), seconds, model.cluster_centers_)
