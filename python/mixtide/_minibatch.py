"""Mini-batch k-means with scikit-learn's interface."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import sklearn.cluster
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from . import _core
from ._dataset import Dataset
from ._errors import Error, UsageError
from ._estimator import Floats, Seed, all_or_nothing
from ._kmeans import CLUSTERING, SEEDINGS, Clusters, Init
from ._sessions import Size

RowsAt = Callable[[NDArray[np.intp]], Floats]


def _read_rows(data: Dataset, indices: NDArray[np.intp]) -> Floats:
    feed = data._open()
    return np.concatenate([feed.read(row, row + 1) for row in indices.tolist()])


def _has_random_access(data: Dataset) -> bool:
    if data._rows is None or data._view or data._rows.sample_rows or data._rows.is_transposed():
        return False
    array = data._rows.array
    return isinstance(array, np.ndarray) or hasattr(array, "iloc") or hasattr(array, "tocsr")


class _Picker:
    """Rows of an array in memory, by number. With `comm`, of all ranks' arrays in turn, on every rank."""

    def __init__(self, data: Dataset, weights: Floats | None, comm: Any = None) -> None:
        assert data._rows is not None
        self._array, self._comm = getattr(data._rows.array, "iloc", data._rows.array), comm
        self._is_dense = data._rows.is_dense()
        self._first, self._count = 0, len(data)
        self.rows, self.weights = len(data), weights
        if comm is not None:
            counts, shares = zip(*comm.allgather((len(data), weights)), strict=True)
            self._first, self.rows = sum(counts[: comm.rank]), sum(counts)
            given = [share for share in shares if share is not None]
            self.weights = np.concatenate(given) if given else None

    def __call__(self, indices: NDArray[np.intp]) -> Dataset:
        if self._comm is None:
            return Dataset(self._array[indices])
        places = np.flatnonzero((indices >= self._first) & (indices < self._first + self._count))
        mine = list(Dataset(self._array[indices[places] - self._first]).blocks()) if len(places) else []
        all_places, blocks = zip(*self._comm.allgather((places, mine)), strict=True)
        return Dataset(np.concatenate(sum(blocks, []))[np.argsort(np.concatenate(all_places))])

    def dense(self, indices: NDArray[np.intp]) -> Floats:
        if self._comm is None and self._is_dense:
            return np.asarray(self._array[indices])
        return next(self(indices).blocks(len(indices)))

    def weights_of(self, indices: NDArray[np.intp]) -> NDArray[np.float64] | None:
        return None if self.weights is None else np.asarray(self.weights[indices], np.float64)


def _drawer(
    rows: int, weights: Floats | None, random: np.random.RandomState
) -> Callable[[int], NDArray[np.intp]]:
    """Draws as RandomState.choice() does with probabilities, but without its pass over all of them."""
    if weights is None:
        return lambda count: (random.random_sample(count) * rows).astype(np.intp)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise Error("sample_weight must be finite and not negative, and not all zero")
    shares = np.cumsum(weights)
    shares /= shares[-1]
    return lambda count: shares.searchsorted(random.random_sample(count), side="right")


class _Stagnation:
    """A moving mean of the batches' inertia per row, and for how many batches it has found no new low."""

    def __init__(self, rate: float) -> None:
        self._rate = min(rate, 1)
        self._lowest = math.inf
        self.mean: float | None = None
        self.batches = 0

    def add(self, inertia: float) -> None:
        self.mean = inertia if self.mean is None else self.mean * (1 - self._rate) + inertia * self._rate
        self.batches = 0 if self.mean < self._lowest else self.batches + 1
        self._lowest = min(self._lowest, self.mean)


class MiniBatchKMeans(Clusters):
    """k-means from batches, with the parameters and attributes of `sklearn.cluster.MiniBatchKMeans`.

    `partial_fit`, and `fit` on an array in memory, follow scikit-learn's method and stopping rules. Rows that
    cannot be picked at random (files, chunked arrays, views) get the command line's
    `kmeans --batch-rows`: it stops after a pass that gains nothing, unless `max_no_improvement` is None, and
    uses no `tol`, `init_size` or `reassignment_ratio`. See `KMeans` for the further parameters.
    """

    _name = "MiniBatchKMeans"
    _saved = ("inertia_", "n_steps_", "n_iter_")
    _random_restarts = 3
    _parameter_constraints = {**sklearn.cluster.MiniBatchKMeans._parameter_constraints, **CLUSTERING}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Seed = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | Literal["auto"] = "auto",
        reassignment_ratio: float = 0.01,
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
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.relocate = relocate
        self.memory = memory
        self.device = device
        self.gpu_memory = gpu_memory
        self.n_jobs = n_jobs
        self.comm = comm
        self.progress = progress

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        data, weights = self._training_data(X, sample_weight)
        self._require_rows(data)
        self._forget_labels()
        self.__dict__.pop("_random", None)
        if _has_random_access(data):
            self._fit_drawn_batches(data, weights)
        else:
            self._fit_runs_of_rows(X, data, weights)
        if self.compute_labels:
            self._label(data)
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """One update, with all of `X` as the batch."""
        if self.comm is not None:
            raise UsageError("partial_fit runs in one process; leave comm out, or use fit")
        self._validate_params()
        started = hasattr(self, "cluster_centers_")
        data = self._data(X, reset=not started)
        weights = data._checked_weights(sample_weight)
        if not hasattr(self, "_random"):
            self._random = check_random_state(self.random_state)
        with self._calling(data, fitting=True) as call:
            if not started:
                self._require_rows(data)
                if _has_random_access(data):
                    centres = self._start_on_sample(call, _Picker(data, weights), self._random)
                else:
                    centres = self._start(call, data, weights, self._random)
                self._begin(centres, len(data))
            elif not hasattr(self, "n_steps_"):  # The centres were set by hand.
                self._begin(np.asarray(self.cluster_centers_, np.float64), len(data))
            with data._weighted(weights) as rows:
                sums = self._sums(call, self.cluster_centers_, rows)
            self._learn(sums, len(data), partial(_read_rows, data), self._random)
        self._forget_labels()
        if self.compute_labels:
            self.labels_ = np.empty(len(data), np.int32)
            self.inertia_ = self._predict_into(data, self.labels_, weights=weights)[0]
        return self

    def _fit_runs_of_rows(self, X: Any, data: Dataset, weights: Any) -> None:
        options = _core.KMeansOptions()
        options.iterations, options.batch_rows = self.max_iter, self.batch_size
        if self.max_no_improvement is None:
            options.tolerance = 0
        with (
            self._calling(data, fitting=True) as call,
            data._weighted(weights, local=self.comm is not None) as rows,
        ):
            runs = (_core.train_kmeans(call, rows, start) for start in self._starts(X, options))
            best = min(runs, key=lambda run: run.score)
        self._adopt(best.model)
        self.inertia_ = best.score
        self.n_steps_ = self.n_iter_ * math.ceil(best.rows / self.batch_size)

    def _fit_drawn_batches(self, data: Dataset, weights: Floats | None) -> None:
        local = self.comm is not None
        with self._calling(data, fitting=True) as call, data._weighted(weights, local=local) as all_rows:
            # This pass also checks the rows that no batch will hold.
            least_shift = self.tol * float(np.mean(_core.variances(call, data._input(local=local))))
            pick = _Picker(data, weights, self.comm)
            random = check_random_state(self._common_seed() if local else self.random_state)
            with self._calling(data) as alone:  # Every rank takes the same steps.
                mean_inertia = self._descend(alone, pick, least_shift, random)
            if self.compute_labels or mean_inertia is None:
                self.inertia_ = _core.predict(
                    call, self._model(), all_rows, _core.Precision.double, None, None
                )[0]
            else:
                self.inertia_ = mean_inertia * (
                    pick.rows if pick.weights is None else float(pick.weights.sum())
                )

    def _descend(
        self, call: _core.Call, pick: _Picker, least_shift: float, random: np.random.RandomState
    ) -> float | None:
        """Returns the latest batches' mean inertia per row."""
        rows, size = pick.rows, min(self.batch_size, pick.rows)
        draw = _drawer(rows, pick.weights, random)
        judges = random.randint(0, rows, self._start_size(rows))
        starts = [self._start_on_sample(call, pick, random) for _ in range(self._restarts())]
        if len(starts) > 1:
            sample = pick(judges)._input(weights=pick.weights_of(judges))
            starts.sort(key=lambda centres: self._sums(call, centres, sample).log_likelihood)
        self._begin(starts[0], rows)

        stagnation = _Stagnation(2 * size / (rows + 1))
        for step in range(self.max_iter * rows // size):
            before = self.cluster_centers_
            batch = pick.dense(draw(size))
            sums = self._sums(call, before, _core.Input.dense(batch))
            inertia = self._learn(sums, size, batch.__getitem__, random)
            self._history.append(inertia * rows / size)
            if self.verbose:
                print(f"batch {step + 1}: inertia per row {inertia / size:.10g}")
            if step == 0:  # That measured only the start.
                continue
            stagnation.add(inertia / size)
            if least_shift > 0 and np.sum((self.cluster_centers_ - before) ** 2) <= least_shift:
                break
            if self.max_no_improvement is not None and stagnation.batches >= self.max_no_improvement:
                break
        self.n_iter_ = math.ceil(self.n_steps_ * size / rows)
        return stagnation.mean

    def _start_size(self, rows: int) -> int:
        size = 3 * min(self.batch_size, rows) if self.init_size is None else self.init_size
        return min(size if size >= self.n_clusters else 3 * self.n_clusters, rows)

    def _start_on_sample(self, call: _core.Call, pick: _Picker, random: np.random.RandomState) -> Floats:
        size = self._start_size(pick.rows)
        indices = random.randint(0, pick.rows, size) if size < pick.rows else np.arange(size)
        return self._start(call, pick(indices), pick.weights_of(indices), random)

    def _start(self, call: _core.Call, data: Dataset, weights: Any, random: np.random.RandomState) -> Floats:
        if not isinstance(self.init, str):
            return self._given_centres(data if data._rows is None else data._rows.array, random)
        options = _core.KMeansOptions()
        options.components, options.init, options.iterations = self.n_clusters, SEEDINGS[self.init], 0
        options.relocate, options.seed = bool(self.relocate), int(random.randint(2**32, dtype=np.uint32))
        with data._weighted(weights) as rows:
            return _core.train_kmeans(call, rows, options).model.centroids

    def _begin(self, centres: Floats, rows: int) -> None:
        model = _core.KMeansModel()
        model.centroids, model.counts = centres, [0.0] * len(centres)
        self._adopt(model)
        self.n_steps_ = 0
        self._rows_in_a_step = min(self.batch_size, rows)
        self._rows_since_reassigning = 0

    @staticmethod
    def _sums(call: _core.Call, centres: Floats, rows: _core.Input) -> _core.Statistics:
        model = _core.KMeansModel()
        model.centroids, model.counts = np.ascontiguousarray(centres, np.float64), [0.0] * len(centres)
        return _core.statistics(call, model, rows, _core.Precision.double)

    def _learn(
        self, sums: _core.Statistics, rows: int, rows_at: RowsAt, random: np.random.RandomState
    ) -> float:
        """Makes each centre the mean of all the rows that it has had. Returns the batch's earlier inertia."""
        rows_since = getattr(self, "_rows_since_reassigning", 0) + getattr(
            self, "_rows_in_a_step", self.batch_size
        )
        reassigns = not self._counts.all() or rows_since >= 10 * self.n_clusters
        added = np.array(sums.zeroth)
        counts, centres = self._counts + added, np.array(self.cluster_centers_, np.float64)
        totals = centres * self._counts[:, None] + sums.first
        np.divide(totals, counts[:, None], out=centres, where=added[:, None] > 0)
        self.cluster_centers_, self._counts = centres, counts
        self._rows_since_reassigning = 0 if reassigns else rows_since
        self.n_steps_ += 1
        if reassigns and self.reassignment_ratio > 0:
            self._reassign(rows, rows_at, random)
        return sums.log_likelihood

    def _reassign(self, rows: int, rows_at: RowsAt, random: np.random.RandomState) -> None:
        """Moves centres with few rows to rows of the batch, but to no more than half of those."""
        rare = self._counts < self.reassignment_ratio * self._counts.max()
        count = np.count_nonzero(rare)
        if count > rows / 2:
            rare[np.argsort(self._counts)[rows // 2 :]] = False
            count = np.count_nonzero(rare)
        if 0 < count < len(rare):
            self.cluster_centers_[rare] = rows_at(random.choice(rows, size=count, replace=False))
            self._counts[rare] = self._counts[~rare].min()
