"""k-means with scikit-learn's interface."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np
import sklearn.cluster
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils._param_validation import StrOptions

from . import _core
from ._dataset import Dataset, names_files
from ._errors import Error
from ._estimator import RUNNING, Floats, Labels, ModelEstimator, Seed, all_or_nothing
from ._listener import warn
from ._sessions import Size, together

Init = Literal["k-means++", "random", "scalable"] | ArrayLike | Callable[..., ArrayLike]

SEEDINGS = {
    "k-means++": _core.KMeansInit.plus_plus,
    "random": _core.KMeansInit.random,
    "scalable": _core.KMeansInit.scalable,
}
CLUSTERING = RUNNING | {"init": [StrOptions(set(SEEDINGS)), callable, "array-like"], "relocate": ["boolean"]}


class Clusters(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, ModelEstimator):  # type: ignore[misc]
    """What both kinds of k-means share."""

    _random_restarts: ClassVar[int]

    n_clusters: int
    init: Init
    n_init: int | Literal["auto"]
    max_iter: int
    tol: float
    relocate: bool
    cluster_centers_: Floats
    inertia_: float
    n_iter_: int

    def _metric(self) -> _core.Metric:
        return _core.Metric.euclidean

    def _restarts(self) -> int:
        if isinstance(self.init, str) or callable(self.init):
            by_chance = callable(self.init) or self.init == "random"
            return self.n_init if self.n_init != "auto" else self._random_restarts if by_chance else 1
        if self.n_init not in ("auto", 1):
            warn(f"init holds the centres, so there is one start, not n_init={self.n_init}", RuntimeWarning)
        return 1

    def _given_centres(self, X: Any, random: np.random.RandomState | None = None) -> Floats:
        if callable(self.init) and not names_files(X) and (hasattr(X, "iloc") or isinstance(X, list)):
            X = np.asarray(X)  # As scikit-learn passes it.
        given = self.init(X, self.n_clusters, random_state=random) if callable(self.init) else self.init
        centres: Floats = check_array(given, dtype=np.float64, order="C", input_name="init")
        if len(centres) != self.n_clusters:
            raise Error(f"init has {len(centres)} centres, but n_clusters is {self.n_clusters}")
        return centres

    def _require_rows(self, data: Dataset) -> None:
        if self.comm is None and len(data) < self.n_clusters:
            raise Error(f"n_samples={len(data)} should be >= n_clusters={self.n_clusters}.")

    def _starts(self, X: Any, options: _core.KMeansOptions) -> Iterator[_core.KMeansOptions]:
        """The options of each call to the engine, which restarts by itself only from its own seeding."""
        options.components, options.relocate, options.metric = (
            self.n_clusters,
            bool(self.relocate),
            self._metric(),
        )
        options.seed = self._common_seed()
        if isinstance(self.init, str):
            options.init, options.restarts = SEEDINGS[self.init], self._restarts()
            yield options
            return
        random = check_random_state(options.seed) if callable(self.init) else None
        for _ in range(self._restarts()):
            with together(self.comm):
                centres = self._given_centres(X, random)
            options.init = centres if self.comm is None else self.comm.bcast(centres)
            yield options

    def _adopt(self, model: _core.KMeansModel) -> None:
        self.cluster_centers_ = model.centroids
        self._n_features_out, self.n_features_in_ = self.cluster_centers_.shape
        self._counts = np.array(model.counts)
        self._history = model.history
        self._provenance = model.provenance
        self.n_iter_ = len(self._history)

    def _model(self) -> _core.KMeansModel:
        model = _core.KMeansModel()
        model.centroids = np.ascontiguousarray(self.cluster_centers_, np.float64)
        counts = getattr(self, "_counts", np.empty(0))
        model.counts = (
            counts.tolist() if len(counts) == len(self.cluster_centers_) else [0.0] * len(model.centroids)
        )
        model.history = getattr(self, "_history", [])
        model.provenance = getattr(self, "_provenance", {})
        model.metric = self._metric()
        return model

    def _forget_labels(self) -> None:
        for name in ("labels_", "_unlabelled"):
            self.__dict__.pop(name, None)

    def _label(self, data: Dataset) -> None:
        """Sets `labels_`; but when first asked for, if that would read files again or strain the budget."""
        in_memory = data._rows is not None and not hasattr(data._rows.array, "chunks")
        if in_memory and 4 * len(data) <= self._session().memory // 4:
            self.labels_ = self._labels(data)
        else:
            self._unlabelled = data, self.cluster_centers_.copy()

    def __getattr__(self, name: str) -> Any:
        if name != "labels_" or "_unlabelled" not in self.__dict__:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        as_fitted = copy.copy(self)
        data, as_fitted.cluster_centers_ = self._unlabelled
        try:
            self.labels_ = as_fitted._labels(data)
        except Exception as error:
            raise AttributeError(
                f"labels_ are computed on first use, but X cannot be read now: {error}"
            ) from error
        del self._unlabelled
        return self.labels_

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_unlabelled" in state and state["_unlabelled"][0]._rows is not None:
            del state["_unlabelled"]
        return state

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Labels:
        labels: Labels = self.fit(X, sample_weight=sample_weight).labels_
        return labels

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Floats:
        distances: Floats = self.fit(X, sample_weight=sample_weight).transform(X)
        return distances

    def transform(self, X: Any) -> Floats:
        """The distance from each row to each centre."""
        data = self._fitted_data(X)
        if data.shape[1] != self.cluster_centers_.shape[1]:
            raise Error(f"X has {data.shape[1]} columns, but the model has {self.cluster_centers_.shape[1]}")
        distances = np.empty((len(data), len(self.cluster_centers_)), data.dtype)
        origin = self.cluster_centers_.mean(axis=0)  # Squares of rows far from it would cancel.
        centres, done = self.cluster_centers_ - origin, 0
        for block in data.blocks():
            rows = normalize(block.astype(np.float64)) if self._metric() == _core.Metric.cosine else block
            distances[done : done + len(rows)] = euclidean_distances(rows - origin, centres)
            done += len(rows)
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia."""
        return -self._predict_into(self._fitted_data(X), weights=sample_weight)[0]

    def _plots(self) -> str:
        rows = float(np.sum(getattr(self, "_counts", 0)))
        if rows == 0:
            return ""
        scores = (
            [*self._history, self.inertia_] if self._history and hasattr(self, "inertia_") else self._history
        )
        return _core.plots(scores, True, (self._counts / rows).tolist(), round(rows))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class KMeans(Clusters):
    """Lloyd's k-means, with the parameters, attributes and stopping rule of `sklearn.cluster.KMeans`.

    `X` may be an array, a path, a list of paths or a `Dataset`. It is never copied or changed. Both values
    of `algorithm` give the same result. Beyond scikit-learn's parameters:

    init: also "scalable", for k-means||, which needs fewer passes over the data.
    metric: "cosine" clusters the rows' directions.
    relocate: whether, after seeding, the least useful centres move to where they help most.
    memory: a cap on what a call adds to the process, such as "512M"; by default half of what is there.
    device, gpu_memory: "auto", "cpu" or "gpu", and a cap for each card.
    n_jobs: threads; by default OMP_NUM_THREADS, or all cores.
    comm: an mpi4py communicator. All its ranks call `fit`, with the same paths or each with its own rows.
    progress: whether long calls show a bar; by default in a terminal or a notebook.
    """

    _name = "KMeans"
    _saved = ("inertia_",)
    _random_restarts = 10
    _parameter_constraints = {
        **sklearn.cluster.KMeans._parameter_constraints,
        **CLUSTERING,
        "metric": [StrOptions({"euclidean", "cosine"})],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: Literal["lloyd", "elkan"] = "lloyd",
        metric: Literal["euclidean", "cosine"] = "euclidean",
        relocate: bool = True,
        memory: Size = None,
        device: str = "auto",
        gpu_memory: Size = None,
        n_jobs: int | None = None,
        comm: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.relocate = relocate
        self.memory = memory
        self.device = device
        self.gpu_memory = gpu_memory
        self.n_jobs = n_jobs
        self.comm = comm
        self.progress = progress

    def _metric(self) -> _core.Metric:
        return _core.Metric[self.metric]

    def _shift_tolerance(self, call: _core.Call, data: Dataset, weighted: _core.Input) -> float:
        """The engine scales it by the weighted variance, and scikit-learn by the plain one."""
        plain = np.mean(_core.variances(call, data._input(local=self.comm is not None)))
        with_weights = np.mean(_core.variances(call, weighted))
        return float(self.tol * plain / with_weights) if with_weights > 0 else self.tol

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        data, weights = self._training_data(X, sample_weight)
        self._require_rows(data)
        options = _core.KMeansOptions()
        options.iterations, options.tolerance, options.shift_tolerance = self.max_iter, 0, self.tol
        options.starved = _core.Starved.farthest
        with (
            self._calling(data, fitting=True) as call,
            data._weighted(weights, local=self.comm is not None) as rows,
        ):
            if weights is not None and self.tol > 0 and self.metric == "euclidean":
                options.shift_tolerance = self._shift_tolerance(call, data, rows)
            runs = (_core.train_kmeans(call, rows, start) for start in self._starts(X, options))
            best = min(runs, key=lambda run: run.score)
        self._adopt(best.model)
        self.inertia_ = best.score
        self._forget_labels()
        self._label(data)
        return self
