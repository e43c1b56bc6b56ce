"""Gaussian mixtures with scikit-learn's interface."""

import math
import zlib
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import sklearn.mixture
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from . import _core, _covariances
from ._dataset import Dataset
from ._errors import Error, UsageError
from ._estimator import RUNNING, Floats, Labels, ModelEstimator, Seed, all_or_nothing
from ._listener import warn
from ._sessions import Size, calling, together
from ._statistics import Statistics

Form = Literal["full", "tied", "diag", "spherical"]
InitParams = Literal["kmeans", "k-means++", "random", "random_from_data", "split"]

STARTS = {
    "kmeans": _core.GmmInit.kmeans,
    "k-means++": _core.GmmInit.kmeans,  # Without its iterations.
    "random": _core.GmmInit.random,
    "random_from_data": _core.GmmInit.random,
    "split": _core.GmmInit.split,
}
MIXING: dict[str, Any] = {
    **sklearn.mixture.GaussianMixture._parameter_constraints,
    **RUNNING,
    "init_params": [StrOptions(set(STARTS))],
    "precision": [StrOptions({"single", "double"}), None],
    "variance_floor": [Interval(Real, 0, None, closed="left"), None],
    "relocate": ["boolean"],
    "shortlist": ["boolean"],
    "batch_size": [Interval(Integral, 1, None, closed="left"), None],
}


def precision_for(chosen: str | None, data: Dataset) -> _core.Precision:
    return _core.Precision[chosen or ("single" if data.dtype == np.float32 else "double")]


def _checksum(values: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data)


def _shaped(name: str, values: ArrayLike, shape: tuple[int, ...]) -> _covariances.Values:
    array = np.ascontiguousarray(values, np.float64)
    if array.shape != shape:
        raise Error(f"{name} should have the shape {shape}, but has {array.shape}")
    if not np.isfinite(array).all():
        raise Error(f"{name} holds NaN or infinity")
    return array


class GaussianMixture(DensityMixin, ModelEstimator):  # type: ignore[misc]
    """EM, with the parameters, attributes and stopping rule of `sklearn.mixture.GaussianMixture`.

    `X` may be an array, a path, a list of paths or a `Dataset`. See `KMeans` for `memory`, `device`,
    `gpu_memory`, `n_jobs`, `comm` and `progress`. Further beyond scikit-learn's parameters:

    init_params: also "split", which grows the mixture from one component.
    precision: "single" or "double" arithmetic; by default that of `X`. Fitted attributes are float64.
    variance_floor: the least variance; None for a millionth of each column's.
    relocate: whether the start is improved by moving, splitting and merging components.
    batch_size: train online, with an update after so many rows.
    shortlist: approximate EM that scores only each row's remembered candidates; for many components.
        `missed_mass_` is the share of the posterior mass that they missed in the last iteration.
    """

    _name = "GaussianMixture"
    _saved = ("converged_", "missed_mass_", "_rows", "_score")
    _takes_sparse = False  # As in scikit-learn, whose checks insist. A Dataset of sparse rows works.
    _parameter_constraints = MIXING

    weights_: Floats
    means_: Floats
    covariances_: Floats
    converged_: bool
    missed_mass_: float

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: Form = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: InitParams = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        precision: Literal["single", "double"] | None = None,
        variance_floor: float | None = 0.0,
        relocate: bool = True,
        batch_size: int | None = None,
        shortlist: bool = False,
        memory: Size = None,
        device: str = "auto",
        gpu_memory: Size = None,
        n_jobs: int | None = None,
        comm: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.precision = precision
        self.variance_floor = variance_floor
        self.relocate = relocate
        self.batch_size = batch_size
        self.shortlist = shortlist
        self.memory = memory
        self.device = device
        self.gpu_memory = gpu_memory
        self.n_jobs = n_jobs
        self.comm = comm
        self.progress = progress

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        continues = self.warm_start and hasattr(self, "converged_")
        data, weights = self._training_data(X, sample_weight, least_rows=2)
        if self.comm is None and len(data) < self.n_components:
            raise Error(
                "Expected n_samples >= n_components but got "
                f"n_components = {self.n_components}, n_samples = {len(data)}"
            )
        with together(self.comm):
            given = self._model() if continues else self._given_parts(data)
            if continues and len(self.weights_) != self.n_components:
                raise UsageError("n_components has changed, so warm_start cannot go on from the last fit")
            options = self._options(data)
        if self.comm is not None:  # The ranks' arrays may differ in type.
            options.precision = _core.Precision[min(self.comm.allgather(options.precision.name))]
        options.seed = self._common_seed()

        with (
            self._calling(data, fitting=True) as call,
            data._weighted(weights, local=self.comm is not None) as rows,
        ):
            runs = (_core.train_gmm(call, rows, start) for start in self._starts(call, rows, options, given))
            best = max(runs, key=lambda run: run.score)
            # scikit-learn compares a warm start's first score with the last fit's.
            history = best.model.history
            settled = continues and len(history) > 0 and abs(history[0] - self.lower_bound_) < self.tol
            if settled and len(history) > 1:
                options.iterations = 1
                best = _core.train_gmm(call, rows, options)
        self._adopt(best.model)
        self.converged_, self._rows, self._score = best.converged or settled, best.rows, best.score
        self.missed_mass_ = best.missed_mass
        if not self.converged_ and self.max_iter > 0:
            warn(
                f"Best performing initialization did not converge in {self.max_iter} iterations. "
                "Raise max_iter or tol, or try another start.",
                ConvergenceWarning,
            )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Labels:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's posteriors. In single precision, those below 1e-7 of the best are 0."""
        data = self._fitted_data(X)
        posteriors = np.empty((len(data), len(self.weights_)), data.dtype)
        with self._calling(data, device="cpu") as call:
            _core.posteriors(
                call, self._model(), data._with_weights(None)._input(), self._precision(data), posteriors
            )
        return posteriors

    def score_samples(self, X: Any) -> Floats:
        """Each row's log-likelihood."""
        data = self._fitted_data(X)
        scores = np.empty(len(data))
        self._predict_into(data, scores=scores)
        return scores.astype(data.dtype, copy=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood."""
        return self._predict_into(self._fitted_data(X), weights=sample_weight)[0]

    def aic(self, X: Any) -> float:
        return self._criteria(X)[0]

    def bic(self, X: Any) -> float:
        return self._criteria(X)[1]

    def sample(self, n_samples: int = 1) -> tuple[Floats, Labels]:
        """Random rows and their components, in the order of the components."""
        check_is_fitted(self)
        if not isinstance(n_samples, Integral) or n_samples < 1:
            raise UsageError(f"n_samples is {n_samples!r}, but sampling requires at least one sample")
        with calling(self._session()) as call:
            rows, components = _core.draw(call, self._model(), int(n_samples), self._seed())
        order = np.argsort(components, kind="stable")
        return rows[order], components[order]

    def statistics(self, X: Any) -> Statistics:
        """Of all rows together, for a diagonal mixture. `mixtide.bob.to_bob` makes Bob's GMMStats of them."""
        data = self._fitted_data(X)
        with self._calling(data) as call:
            sums = _core.statistics(call, self._model(), data._input(), self._precision(data))
        return Statistics(sums.rows, sums.log_likelihood, np.array(sums.zeroth), sums.first, sums.second)

    def _criteria(self, X: Any) -> tuple[float, float]:
        score, rows = self._predict_into(self._fitted_data(X))
        return _core.criteria(self._model(), score, rows)

    def _precision(self, data: Dataset) -> _core.Precision:
        return precision_for(self.precision, data)

    def _options(self, data: Dataset) -> _core.GmmOptions:
        options = _core.GmmOptions()
        options.components, options.covariance = self.n_components, _core.Covariance[self.covariance_type]
        options.iterations, options.tolerance, options.restarts = self.max_iter, self.tol, self.n_init
        options.regularization, options.variance_floor = self.reg_covar, self.variance_floor
        options.init, options.relocate = STARTS[self.init_params], bool(self.relocate)
        if self.init_params == "k-means++":
            options.kmeans_iterations = 0
        options.starved = _core.Starved.keep
        options.batch_rows, options.shortlist = self.batch_size or 0, bool(self.shortlist)
        options.precision = self._precision(data)
        return options

    def _given_parts(self, data: Dataset) -> _core.GmmModel | None:
        """Those of the start that the parameters hold; the others are empty."""
        if self.weights_init is None and self.means_init is None and self.precisions_init is None:
            return None
        count, form = self.n_components, self.covariance_type
        parts = _core.GmmModel()
        parts.covariance = _core.Covariance[form]
        if self.weights_init is not None:
            weights = _shaped("weights_init", self.weights_init, (count,))
            if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
                raise Error(
                    f"weights_init should be at least 0 and add up to 1, but add up to {weights.sum()}"
                )
            parts.weights = weights.tolist()
        if self.means_init is not None:
            parts.means = _shaped("means_init", self.means_init, (count, data.shape[1]))
        if self.precisions_init is not None:
            shape = _covariances.shape_of(form, count, data.shape[1])
            precisions = _shaped("precisions_init", self.precisions_init, shape)
            parts.covariances = _covariances.as_table(_covariances.covariances_of(precisions, form))
        return parts

    def _starts(
        self, call: _core.Call, rows: _core.Input, options: _core.GmmOptions, given: _core.GmmModel | None
    ) -> Iterator[_core.GmmOptions]:
        """The options of each call to the engine, which restarts by itself only if nothing is given."""
        if given is None:
            yield options
            return
        parts = {name: getattr(given, name) for name in ("weights", "means", "covariances")}
        parts = {name: part for name, part in parts.items() if len(part) > 0}
        method, options.restarts = options.init, 1
        if "means" in parts:  # The rest then comes from the rows nearest to each.
            method, options.kmeans_iterations = parts["means"], 0
        for _ in range(1 if "means" in parts else self.n_init):
            start = given
            if len(parts) < 3:
                options.init, options.iterations = method, 0
                start = _core.train_gmm(call, rows, options).model
                for name, part in parts.items():
                    setattr(start, name, part)
            options.init, options.iterations = start, self.max_iter
            yield options
            options.seed += 1

    def _adopt(self, model: _core.GmmModel) -> None:
        form = model.covariance.name
        self.weights_, self.means_ = np.array(model.weights), model.means
        self.covariances_ = covariances = model.covariances.reshape(
            _covariances.shape_of(form, *self.means_.shape)
        )
        self.precisions_cholesky_ = _covariances.precision_factors(covariances, form)
        self.precisions_ = _covariances.precisions_of(self.precisions_cholesky_, form)
        self.n_features_in_ = self.means_.shape[1]
        self.lower_bounds_ = model.history
        self.lower_bound_: float = self.lower_bounds_[-1] if self.lower_bounds_ else -math.inf
        self.n_iter_ = len(self.lower_bounds_)
        self._provenance, self._form = model.provenance, form
        self._checksums = _checksum(self.precisions_cholesky_), _checksum(covariances)

    def _current_covariances(self) -> tuple[str, Any]:
        """Users may set either attribute. scikit-learn scores with the factors, so those count too."""
        covariances: Any = getattr(self, "covariances_", None)
        factors = getattr(self, "precisions_cholesky_", covariances)
        form = self.covariance_type
        if _covariances.shape_of(form, *np.shape(self.means_)) not in (
            np.shape(factors),
            np.shape(covariances),
        ):
            form = getattr(self, "_form", form)  # The parameter has changed since the fit.
        fitted = getattr(self, "_checksums", None)
        if covariances is None or (
            fitted and _checksum(factors) != fitted[0] and _checksum(covariances) == fitted[1]
        ):
            precisions = _covariances.precisions_of(np.asarray(factors, np.float64), form)
            covariances = _covariances.covariances_of(precisions, form)
        return form, covariances

    def _model(self) -> _core.GmmModel:
        model = _core.GmmModel()
        form, covariances = self._current_covariances()
        model.covariance = _core.Covariance[form]
        model.weights = np.asarray(self.weights_, np.float64).tolist()
        model.means = np.ascontiguousarray(self.means_, np.float64)
        model.covariances = _covariances.as_table(covariances)
        model.history = getattr(self, "lower_bounds_", [])
        model.provenance = getattr(self, "_provenance", {})
        return model

    def _plots(self) -> str:
        if not hasattr(self, "lower_bounds_"):
            return ""
        scores = [*self.lower_bounds_, self._score] if hasattr(self, "_score") else self.lower_bounds_
        return _core.plots(scores, False, self.weights_.tolist(), getattr(self, "_rows", 0))
