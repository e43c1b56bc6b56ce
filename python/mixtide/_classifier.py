"""One Gaussian mixture for each class, with scikit-learn's interface."""

import copy
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from . import _core
from ._core import classification
from ._dataset import Dataset, is_path
from ._errors import Error, UsageError
from ._estimator import Estimator, Floats, Labels, Seed, all_or_nothing
from ._listener import warn
from ._mixture import MIXING, Form, GaussianMixture, InitParams, precision_for
from ._sessions import PathLike, Size, calling, together


def _checked_targets(data: Dataset, y: Any) -> NDArray[Any] | None:
    """For an array, one for each row. None if the engine is to read them from a file."""
    rows = data._rows
    if y is None or is_path(y):
        if rows is None:
            return None
        raise UsageError(
            "a classifier requires y to be passed, but the target y is None or a path while X is an array"
        )
    targets: NDArray[Any] = column_or_1d(y, warn=True)
    if len(targets) > 0:
        assert_all_finite(targets, input_name="y")
        check_classification_targets(targets)
    if rows is None or len(targets) == rows.rows:
        return targets
    if len(targets) * rows.sample_rows != rows.rows:
        raise Error(
            f"y has {len(targets)} labels, but X has {rows.rows} rows; give one for each row or sample"
        )
    return targets.repeat(rows.sample_rows)


@contextmanager
def labelled(
    data: Dataset,
    labels: Labels | PathLike | None,
    names: Sequence[str],
    weights: Any = None,
    *,
    local: bool = False,
) -> Iterator[_core.Input]:
    """Labels are indices into `names`, which for files must be their numbers."""
    if isinstance(labels, np.ndarray) and data._rows is not None:
        yield data._input(local=local, weights=weights, labels=labels, label_names=names)
        return
    if labels is not None and "labels" in data._files:
        raise UsageError("the Dataset has labels, so leave y out")
    with tempfile.TemporaryDirectory(prefix="mixtide-", dir=data._scratch) as folder:
        if isinstance(labels, np.ndarray):
            np.save(f"{folder}/y.npy", labels)
            labels = f"{folder}/y.npy"
        if labels is not None:
            data = copy.copy(data)
            data._files = data._files | {"labels": os.path.abspath(os.path.expanduser(labels))}
        with data._weighted(weights) as rows:
            yield rows


def _name_of(label: Any) -> str:
    """As the command line reads it from an array."""
    return str(int(label) if isinstance(label, bool | np.bool_) else label)


def _names_for(data: Dataset, classes: NDArray[Any]) -> list[str]:
    return [_name_of(name) for name in (classes if data._rows is not None else range(len(classes)))]


def _classes_named(names: Sequence[str]) -> NDArray[Any]:
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    return np.array([int(name) for name in names] if whole else names)


class GaussianMixtureClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Fits a `GaussianMixture` with these parameters to each class, and predicts by Bayes' rule.

    `X` may be an array, a path, a list of paths or a `Dataset`. `y` has a label for each row or each sample,
    as they are before any view. With files it may also be the path of a file of labels, or left out for the
    Dataset's `labels` or a list's label column.

    Fitted attributes: `classes_`, and for each of those `class_prior_`, `mixtures_` and `n_iter_`.
    """

    _name = "GaussianMixtureClassifier"
    _saved = ("converged_", "missed_mass_", "_classes", "_iterations")
    _takes_sparse = False
    _parameter_constraints = MIXING

    classes_: NDArray[Any]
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
        random_state: Seed = None,
        verbose: int = 0,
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
        self.random_state = random_state
        self.verbose = verbose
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
        data, weights = self._training_data(X, sample_weight, least_rows=2)
        with together(self.comm):
            targets = _checked_targets(data, y)
            options = self._mixture()._options(data)
        if self.comm is not None:  # The ranks' arrays may differ in type.
            options.precision = _core.Precision[min(self.comm.allgather(options.precision.name))]
        options.seed = self._common_seed()
        classes, labels, names = None, y, []
        if targets is not None:
            classes = np.unique(targets)
            if self.comm is not None:
                classes = np.unique(
                    np.concatenate([some for some in self.comm.allgather(classes) if len(some)] or [[]])
                )
            labels, names = np.searchsorted(classes, targets).astype(np.int32), _names_for(data, classes)
            if weights is not None and data._rows is not None and self.comm is None:
                for label in np.flatnonzero(np.bincount(labels, weights != 0) == 0):
                    raise Error(f"the weights of class {classes[label]} are all zero; leave its rows out")

        with (
            self._calling(data, fitting=True) as call,
            labelled(data, labels, names, weights, local=self.comm is not None) as rows,
        ):
            model, self._iterations, converged, self.missed_mass_ = classification.train(call, rows, options)
        self._adopt(model)
        if classes is not None:  # Skipped samples may have taken a class with them.
            self.classes_ = classes[np.isin(names, model.names)]
        self.converged_ = all(converged)
        for mixture, settled in zip(self.mixtures_, converged, strict=True):
            mixture.converged_ = settled
        if not self.converged_ and self.max_iter > 0:
            warn(
                f"The mixture of class {self.classes_[converged.index(False)]} did not converge in "
                f"{self.max_iter} iterations. Raise max_iter or tol, or try another start.",
                ConvergenceWarning,
            )
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        data = self._fitted_data(X)._with_weights(None)
        assignments = np.empty(len(data), np.int32)
        self._classify(data, data._input(), self._model(), assignments)
        return self.classes_[assignments]

    def predict_log_proba(self, X: Any) -> Floats:
        data = self._fitted_data(X)._with_weights(None)
        logs = np.empty((len(data), len(self.classes_)))
        self._classify(data, data._input(), self._model(), log_probabilities=logs)
        return logs

    def predict_proba(self, X: Any) -> Floats:
        logs = self.predict_log_proba(X)
        np.exp(logs, out=logs)
        return logs

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """What `StreamingMetrics.compute` gives, in one pass and without holding anything for each row.

        `unknown_rows` have other labels than `classes_`, and no measure counts them.
        """
        data = self._fitted_data(X)._with_weights(None)
        with self._matched(data, y) as (model, rows):
            measures = self._classify(data, rows, model)
        if measures is None:
            raise Error("no row has a label that is among classes_")
        return measures

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy."""
        data = self._fitted_data(X)
        if sample_weight is not None or (
            data._rows is not None and not data._view and not data._rows.sample_rows
        ):
            return float(super().score(X, y, sample_weight))
        measures = self.evaluate(X, y)
        return float(
            np.round(measures["accuracy"] * measures["rows"]) / (measures["rows"] + measures["unknown_rows"])
        )

    def save(self, path: PathLike) -> None:
        """Writes a file that `mixtide.load` and the command line read."""
        check_is_fitted(self)
        model = self._model()
        model.provenance = self._attributes(model.provenance)
        with calling(self._session()) as call:
            classification.save(call, model, path)

    @property
    def n_iter_(self) -> NDArray[np.int64]:
        return np.array(self._iterations, np.int64)

    @property
    def _classes(self) -> list[Any]:
        """With their type, which a file's names lack."""
        return list(self.classes_.tolist())

    @_classes.setter
    def _classes(self, classes: list[Any]) -> None:
        self.classes_ = np.array(classes)

    def _mixture(self) -> GaussianMixture:
        return GaussianMixture(**self.get_params(deep=False))

    @contextmanager
    def _matched(self, data: Dataset, y: Any) -> Iterator[tuple[classification.Classifier, _core.Input]]:
        """The model, and rows whose labels have the same names as its classes."""
        model, labels, names = self._model(), y, []
        if (targets := _checked_targets(data, y)) is not None:
            found, places = np.unique(targets, return_inverse=True)
            known = {name: index for index, name in enumerate(self.classes_.tolist())}
            labels = np.array([known.get(name, len(known)) for name in found.tolist()], np.int32)[places]
            model.names = [str(index) for index in range(len(known))]
            names = [str(index) for index in range(labels.max(initial=0) + 1)]
        with labelled(data, labels, names) as rows:
            yield model, rows

    def _classify(
        self,
        data: Dataset,
        rows: _core.Input,
        model: classification.Classifier,
        assignments: Labels | None = None,
        log_probabilities: Floats | None = None,
    ) -> dict[str, Any] | None:
        precision = precision_for(self.precision, data)
        with self._calling(data, device="cpu") as call:
            return classification.classify(call, model, rows, precision, assignments, log_probabilities)

    def _adopt(self, model: classification.Classifier) -> None:
        self.classes_, self.class_prior_ = _classes_named(model.names), np.array(model.priors)
        self.mixtures_ = [self._mixture().set_params(comm=None) for _ in model.names]
        for mixture, parameters in zip(self.mixtures_, model.mixtures, strict=True):
            mixture._adopt(parameters)
        self.n_features_in_ = self.mixtures_[0].n_features_in_
        self._label_rows, self._provenance = model.rows, model.provenance

    def _model(self) -> classification.Classifier:
        """Users may change the fitted attributes, so it is made anew."""
        model = classification.Classifier()
        model.names = [_name_of(name) for name in self.classes_]
        model.priors = np.asarray(self.class_prior_, np.float64).tolist()
        model.mixtures = [mixture._model() for mixture in self.mixtures_]
        model.rows, model.provenance = self._label_rows, self._provenance
        return model


def classifier_of(model: classification.Classifier, record: dict[str, Any]) -> GaussianMixtureClassifier:
    first = model.mixtures[0]
    classifier = GaussianMixtureClassifier(len(first.weights)).set_params(
        covariance_type=first.covariance.name
    )
    classifier._adopt(model)
    # Unless the file says otherwise.
    classifier.converged_, classifier._iterations = False, [0] * len(model.names)
    classifier._restore(record)
    return classifier  # type: ignore[no-any-return]
