"""Permutation importance for our estimators and any other model."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.validation import check_is_fitted

from . import _core
from ._block_scores import BlockScorer, Scoring, metric_named
from ._classifier import GaussianMixtureClassifier
from ._core import importance
from ._dataset import Dataset, is_path, member
from ._errors import UsageError
from ._estimator import Estimator, ModelEstimator, Seed
from ._sessions import PathLike, Size, calling, session_for

Groups = Mapping[Any, Iterable[int | str] | int | str]

_MOST_REPEATS = 10_000


def _seed(random_state: Seed, comm: Any) -> int:
    """An integer is the command line's --seed."""
    if isinstance(random_state, Integral):
        if not 0 <= int(random_state) < 2**64:
            raise UsageError(f"random_state is {random_state}, but must be from 0 to 2**64 - 1")
        return int(random_state)
    seed = int(check_random_state(random_state).randint(2**32, dtype=np.uint32))
    return seed if comm is None else int(comm.bcast(seed))


def _subsampled(data: Dataset, size: int | float) -> Dataset:
    """The engine decides whether it counts rows or series."""
    if isinstance(size, Real) and not isinstance(size, Integral) and size == 1:
        return data
    if not isinstance(size, Real) or not (size >= 1 if isinstance(size, Integral) else 0 < size < 1):
        raise UsageError(f"max_samples is {size!r}; give a count, or a fraction above 0 and at most 1.0")
    return data.subsample(size)._narrowed({"subsample_by": None})


def _add_groups(options: importance.Options, groups: Groups | PathLike) -> None:
    if isinstance(groups, str | os.PathLike):
        options.groups_file = groups
        return
    if not isinstance(groups, Mapping) or not groups:
        raise UsageError(
            "groups must be a dict from names to features, such as {'energy': [0, 20]}, or a file"
        )
    for name, features in groups.items():
        members = (
            [features] if isinstance(features, str) or not isinstance(features, Iterable) else list(features)
        )
        numbers = [int(one) for one in members if isinstance(one, Integral)]
        if min(numbers, default=0) < 0:
            raise UsageError(
                f"the group {name!r} has the column {min(numbers)}, but columns are counted from 0"
            )
        options.add_group(str(name), numbers, [str(one) for one in members if not isinstance(one, Integral)])


def _shaper(model: Any, X: Any, data: Dataset) -> Callable[[NDArray[Any]], Any]:
    """Gives a block the axes of `X`, and the names of its columns if the model may need them."""
    axis = data._files["feature_axis"] if data._rows is None else data._rows._feature_axis
    names = list(X.columns) if hasattr(X, "iloc") else None
    if names is None and hasattr(model, "feature_names_in_"):
        names = data.column_names or list(model.feature_names_in_)

    def shaped(block: NDArray[Any]) -> Any:
        if block.ndim == 3:
            return np.ascontiguousarray(block.transpose(0, 2, 1)) if axis in (0, 1, -2) else block
        if names is None:
            return block
        return import_module("pandas").DataFrame(block, columns=names, copy=False)

    return shaped


def _with_labels(data: Dataset, path: PathLike) -> Dataset:
    if data._rows is not None or "labels" in data._files:
        raise UsageError("y may be a path only if X is files, and has no labels yet")
    changed = copy.copy(data)
    changed._files = data._files | {"labels": os.path.abspath(os.path.expanduser(path))}
    return changed


def _of_other(
    call: _core.Call, scorer: BlockScorer, data: Dataset, options: importance.Options, comm: Any
) -> dict[str, Any]:
    form = importance.Form()
    form.metric, form.takes_labels = scorer.metric, scorer.takes_labels
    form.auc, form.classes = scorer.metric == "roc_auc", scorer.count_of_classes()
    found = importance.of_callable(call, scorer.meet, scorer.score, form, data._input(), options)
    if scorer.is_sum if comm is None else any(comm.allgather(scorer.is_sum)):
        for name in "importances_mean", "importances_std", "importances", "baseline":
            found[name] *= found["n_permuted"]
    return found


def permutation_importance(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    scoring: Scoring = None,
    n_repeats: int = 5,
    n_jobs: int | None = None,
    random_state: Seed = None,
    max_samples: int | float = 1.0,
    feature_names: Iterable[Any] | PathLike | None = None,
    groups: Groups | PathLike | None = None,
    permute_by: Literal["row", "sample"] | None = None,
    memory: Size = None,
    comm: Any = None,
    progress: bool | None = None,
) -> Bunch:
    """By how much a model's score falls when each feature in turn is permuted across all of `X`.

    `estimator` is one of ours, one of scikit-learn's, or any callable. The last two are given blocks of
    rows, or for 3-D data of whole series, with the axes of `X`. `y` has a value for each row or series as
    they are before any split or subsample, or names a file of labels. `scoring` is "accuracy",
    "neg_log_loss", "roc_auc", "r2", "neg_mean_squared_error", "neg_mean_absolute_error", or a function of
    (estimator, X, y) whose results are averaged over the blocks. By default it is what the estimator's
    `score` measures; a callable without labels returns a score for each row or series, higher being better.

    `max_samples` is a count or a fraction of the rows or series. `groups` maps names to features, by number
    or by name, and then only those are measured. With `comm`, every rank passes the same whole `X`.
    `memory`, `n_jobs` and `progress` are by default those of our estimator.

    The result has `importances_mean`, `importances_std` and `importances` (features x repeats), as in
    scikit-learn, and `feature_names`, `metric`, its `baseline` value, and `n_permuted` rows or series.
    """
    scoring = metric_named(scoring)
    if not isinstance(n_repeats, Integral) or not 1 <= n_repeats <= _MOST_REPEATS:
        raise UsageError(f"n_repeats is {n_repeats!r}, but must be from 1 to {_MOST_REPEATS}")
    if hasattr(estimator, "__sklearn_tags__"):
        check_is_fitted(estimator)
    if isinstance(estimator, Estimator):
        memory = estimator.memory if memory is None else memory
        n_jobs = estimator.n_jobs if n_jobs is None else n_jobs
        progress = estimator.progress if progress is None else progress
    if isinstance(X, Dataset):
        data = X
    elif isinstance(estimator, Estimator) and len(getattr(X, "shape", ())) != 3:
        data = estimator._fitted_data(X)
    else:
        data = Dataset(X, memory=memory)
    data = _subsampled(data, max_samples)

    options = importance.Options()
    options.repeats, options.seed = int(n_repeats), _seed(random_state, comm)
    if permute_by is not None:
        options.permute_by = member(_core.Unit, "permute_by", permute_by)
    if isinstance(feature_names, str | os.PathLike):
        options.names_file = feature_names
    elif feature_names is not None:
        options.feature_names = [str(name) for name in feature_names]
    elif data._rows is not None:
        options.feature_names = data._rows.names
    if groups is not None:
        _add_groups(options, groups)

    session = session_for(memory, n_jobs, "cpu", comm=comm)
    with calling(session, scratch=data._scratch, progress=progress) as call:
        if isinstance(estimator, ModelEstimator) and scoring is None:
            return Bunch(**importance.of_model(call, estimator._model(), data._input(), options))
        if isinstance(estimator, GaussianMixtureClassifier) and not callable(scoring):
            options.metric = member(importance.Metric, "scoring", scoring or "accuracy")
            with estimator._matched(data, y) as (model, rows):
                return Bunch(**importance.of_classifier(call, model, rows, options))
        if is_path(y):
            data, y = _with_labels(data, y), None
        scorer = BlockScorer(estimator, scoring, y, "labels" in data._files, _shaper(estimator, X, data))
        return Bunch(**_of_other(call, scorer, data, options, comm))
