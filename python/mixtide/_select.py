"""The search for the best mixture."""

import csv
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._classifier import _checked_targets, _names_for, classifier_of, labelled
from ._core import selection
from ._dataset import Dataset, _count, member
from ._errors import UsageError
from ._loading import estimator_of, saved_record
from ._mixture import Form, GaussianMixture, InitParams
from ._sessions import PathLike, Size, together

Value = TypeVar("Value")

_TEXT_COLUMNS = ("covariance", "status", "error")
_WHOLE_COLUMNS = {"trial": np.int64, "components": np.int64, "seed": np.uint64, "restart": np.int64}


@dataclass(frozen=True)
class Candidate:
    n_components: int
    covariance_type: str
    variance_floor: float | None
    score: float  # The criterion, averaged over the resamples.
    low: float  # The ends of its 95 % confidence interval.
    high: float
    judged: int  # On how many resamples.
    failed_fits: int
    pruned: bool


class Selection:
    """`best` is one of the `candidates`, and `best_estimator` is that one fitted to all training rows."""

    def __init__(self, found: selection.Selection, estimator: Any, folder: Path) -> None:
        self.criterion = found.criterion.name
        self.candidates = [
            Candidate(
                one.components,
                one.covariance.name,
                one.variance_floor,
                one.score,
                one.low,
                one.high,
                one.judged,
                one.failed_fits,
                one.pruned,
            )
            for one in found.candidates
        ]
        self.best = self.candidates[found.best]
        self.best_estimator = estimator
        self.holdout_score = found.holdout_score
        self.fits, self.failed_fits, self.resumed_fits = found.fits, found.failed_fits, found.resumed_fits
        self.folder = folder  # Of trials.csv, best.h5 and report.html.

    @cached_property
    def trials(self) -> NDArray[np.void]:
        """trials.csv as a structured array, read when first asked for. Empty cells are NaN."""
        with (self.folder / "trials.csv").open(newline="", encoding="utf-8", errors="replace") as file:
            names, *rows = csv.reader(file)
        columns = [
            np.array(cells)
            if name in _TEXT_COLUMNS
            else np.array([int(cell) for cell in cells], _WHOLE_COLUMNS[name])
            if name in _WHOLE_COLUMNS
            else np.array([float(cell) if cell else math.nan for cell in cells])
            for name, cells in zip(names, zip(*rows, strict=True), strict=True)
        ]
        kinds = [(name, column.dtype) for name, column in zip(names, columns, strict=True)]
        return np.asarray(np.rec.fromarrays(columns, dtype=kinds))

    def __getstate__(self) -> dict[str, Any]:
        """A temporary folder does not outlast this object."""
        return {**self.__dict__, "trials": self.trials}

    def __repr__(self) -> str:
        return f"Selection(criterion={self.criterion!r}, fits={self.fits}, best={self.best})"


def _listed(values: Value | Iterable[Value]) -> list[Value]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _with_holdout(data: Dataset, holdout: float | None, seed: int | None) -> Dataset:
    if data._view.keys() - {"columns"}:
        if holdout is not None or seed not in (None, data._view["seed"]):
            raise UsageError(
                "the Dataset is split or subsampled already, so leave out holdout and split_seed"
            )
        return data
    if holdout is None:
        return data._narrowed({"seed": _count("split_seed", seed or 0)})
    return data.split(holdout, seed=seed or 0)[0]._narrowed({"score_holdout": True})


def _estimator(found: selection.Selection, template: GaussianMixture) -> Any:
    model = found.model
    if isinstance(model, _core.GmmModel):
        estimator = estimator_of(model)
    else:
        estimator = classifier_of(model, saved_record(model.provenance, "the model"))
        estimator._iterations = [len(mixture.history) for mixture in model.mixtures]
    shared = estimator.get_params().keys() - {"n_components", "covariance_type"}
    estimator.set_params(**{name: getattr(template, name) for name in shared})
    estimator.set_params(
        variance_floor=found.candidates[found.best].variance_floor,
        random_state=int(model.provenance["seed"]),
        precision=model.provenance["precision"],
    )
    estimator.converged_ = found.converged
    if hasattr(template, "feature_names_in_"):
        estimator.feature_names_in_ = template.feature_names_in_
    return estimator


def select(
    X: Any,
    y: Any = None,
    *,
    n_components: int | Iterable[int],
    covariance_type: Form | Iterable[Form] = "diag",
    variance_floor: float | Iterable[float | None] | None = None,
    random_state: int | Iterable[int] = 0,
    n_init: int = 1,
    criterion: Literal["bic", "aic", "holdout", "auc"] | None = None,
    folds: int | None = None,
    bootstrap: int | None = None,
    holdout: float | None = None,
    resample_by: Literal["row", "sample", "label"] | None = None,
    split_seed: int | None = None,
    prune: bool = False,
    patience: int | None = None,
    max_iter: int = 100,
    tol: float = 1e-3,
    reg_covar: float = 0.0,
    init_params: InitParams = "kmeans",
    relocate: bool = True,
    precision: Literal["single", "double"] = "single",
    output: PathLike | None = None,
    fresh: bool = False,
    memory: Size = None,
    device: str = "auto",
    gpu_memory: Size = None,
    n_jobs: int | None = None,
    comm: Any = None,
    verbose: int = 0,
    progress: bool | None = None,
) -> Selection:
    """The command `mixtide select`, with its defaults, and with `GaussianMixture`'s names where that has any.

    Each of `n_components`, `covariance_type`, `variance_floor` and `random_state` is one value or several.
    `y` stratifies the resamples; under `criterion="auc"` the best estimator is a classifier. With an `output`
    folder, the same call goes on from where it was after Ctrl-C or a crash; `fresh` discards that work.
    """
    template = GaussianMixture(
        tol=tol,
        reg_covar=reg_covar,
        max_iter=max_iter,
        n_init=n_init,
        init_params=init_params,
        relocate=relocate,
        precision=precision,
        memory=memory,
        device=device,
        gpu_memory=gpu_memory,
        n_jobs=n_jobs,
        comm=comm,
        verbose=verbose,
        progress=progress,
    )
    options = selection.Options()
    with together(comm):
        template._validate_params()
        data = template._data(X, reset=True)
        targets = None if y is None else _checked_targets(data, y)
        options.fit = template._options(data)
        options.fit.starved = _core.Starved.reseed
        options.components = [_count("n_components", count, 1) for count in _listed(n_components)]
        forms: list[str] = _listed(covariance_type)
        options.covariances = [member(_core.Covariance, "covariance_type", form) for form in forms]
        options.variance_floors = [
            None if floor is None else float(floor) for floor in _listed(variance_floor)
        ]
        options.seeds = [_count("random_state", seed) for seed in _listed(random_state)]
        options.criterion = None if criterion is None else member(selection.Criterion, "criterion", criterion)
        options.resample_by = None if resample_by is None else member(_core.Unit, "resample_by", resample_by)
        options.folds, options.bootstrap = _count("folds", folds or 0), _count("bootstrap", bootstrap or 0)
        options.patience, options.prune = _count("patience", patience or 0), bool(prune)
        data = _with_holdout(data, holdout, split_seed)
    classes, labels, names = None, y, []
    if targets is not None:
        classes = np.unique(targets)
        if comm is not None:
            classes = np.unique([name for some in comm.allgather(classes) for name in some])
        labels, names = np.searchsorted(classes, targets).astype(np.int32), _names_for(data, classes)

    folder = (
        Path(tempfile.mkdtemp(prefix="mixtide-", dir=data._scratch) if output is None else output)
        .expanduser()
        .absolute()
    )
    try:
        with (
            template._calling(data, fitting=True) as call,
            labelled(data, labels, names, local=comm is not None) as rows,
        ):
            found = selection.select(call, rows, options, folder, output is not None, bool(fresh))
    except BaseException:
        if output is None:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    result = Selection(found, _estimator(found, template), folder)
    if output is None:
        weakref.finalize(result, _remove, folder, os.getpid())
    if classes is not None and not isinstance(found.model, _core.GmmModel):
        result.best_estimator.classes_ = classes[np.isin(names, found.model.names)]
        if data._rows is None and (comm is None or comm.rank == 0):  # The engine knew them by number.
            result.best_estimator.save(folder / "best.h5")
    if comm is not None:  # Only the first rank has written.
        result.trials = comm.bcast(result.trials if comm.rank == 0 else None)
    return result


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # And not a process forked from it.
        shutil.rmtree(folder, ignore_errors=True)
