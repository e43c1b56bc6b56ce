"""What the estimators share: taking input, reaching the engine, saving, and showing themselves."""

import copy
import functools
import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _core
from ._arrays import is_sliceable
from ._dataset import Dataset, names_files
from ._errors import Error, UsageError
from ._sessions import PathLike, Size, calling, session_for, together

Floats = NDArray[np.floating[Any]]
Labels = NDArray[np.int32]
Seed = int | np.random.RandomState | None
Method = TypeVar("Method", bound=Callable[..., Any])

STATE_VERSION = 1
# Parameters that say where an estimator runs, and so are not saved with its model.
RUNNING: dict[str, Any] = {
    "memory": [Integral, str, None],
    "device": [StrOptions({"auto", "cpu", "gpu"})],
    "gpu_memory": [Integral, str, None],
    "n_jobs": [Integral, None],
    "comm": "no_validation",
    "progress": ["boolean", None],
}


def _is_table(X: Any, least_rows: int) -> bool:
    """Whether the engine can take it as it is. scikit-learn converts, or explains, all else."""
    if hasattr(X, "to_dask_array"):
        return True
    if not is_sliceable(X) or len(X.shape) != 2 or X.shape[0] < least_rows or X.shape[1] < 1:
        return False
    return not isinstance(X, np.ndarray) or (X.dtype.kind in "biuf" and not isinstance(X, np.matrix))


def all_or_nothing(fit: Method) -> Method:
    """A fit that fails or is interrupted leaves the estimator as it was."""

    @functools.wraps(fit)
    def guarded(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        before = dict(self.__dict__)
        try:
            return fit(self, *arguments, **keywords)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


class Estimator(BaseEstimator):  # type: ignore[misc]
    _name: ClassVar[str]  # In model files.
    _saved: ClassVar[tuple[str, ...]] = ()  # Fitted numbers that the model itself does not hold.
    _takes_sparse: ClassVar[bool] = True
    _parameter_constraints: ClassVar[dict[str, Any]]

    memory: Size
    device: str
    gpu_memory: Size
    n_jobs: int | None
    comm: Any
    progress: bool | None
    verbose: int
    random_state: Seed
    n_features_in_: int

    @classmethod
    @functools.cache  # scikit-learn inspects the signature in every fit, which small ones would feel.
    def _get_param_names(cls) -> list[str]:
        return list(super()._get_param_names())

    def _data(self, X: Any, *, reset: bool, least_rows: int = 1) -> Dataset:
        """Any `X` as a Dataset, with scikit-learn's record and check of its columns."""
        if isinstance(X, Dataset) or names_files(X):
            data = X if isinstance(X, Dataset) else Dataset(X, memory=self.memory)
            if not reset or self.comm is None or self.comm.rank == 0 or data._rows is not None:
                self._note_names(data.column_names, reset=reset)
            return data
        least_rows = 0 if reset and self.comm is not None else least_rows
        table = X
        if not _is_table(X, least_rows) or (hasattr(X, "tocsr") and not self._takes_sparse):
            table = check_array(
                X,
                dtype=[np.float64, np.float32],
                accept_sparse=self._takes_sparse and "csr",
                ensure_all_finite=False,
                ensure_min_samples=least_rows,
                estimator=self,
            )
        # A Dask frame would be computed to count its rows; `_meta` is one without any.
        named = X._meta if hasattr(X, "to_dask_array") else X if hasattr(X, "columns") else table
        validate_data(self, named, reset=reset, skip_check_array=True)
        return Dataset(table, memory=self.memory)

    def _note_names(self, names: list[str] | None, *, reset: bool) -> None:
        if reset:
            self.__dict__.pop("feature_names_in_", None)
            if names:
                self.feature_names_in_ = np.array(names, dtype=object)
            return
        for place, (name, known) in enumerate(
            zip(names or [], getattr(self, "feature_names_in_", []), strict=False)
        ):
            if name != known:
                raise Error(
                    f"The feature names should match those that were passed during fit, but column {place} "
                    f"is {name!r} and was {known!r}. Choose and order them with Dataset(..., columns=...)."
                )

    def _training_data(self, X: Any, sample_weight: Any, least_rows: int = 1) -> tuple[Dataset, Any]:
        """Collective. Checks the parameters, `X` and the weights, and returns the last two."""
        with together(self.comm):
            self._validate_params()
            data = self._data(X, reset=True, least_rows=least_rows)
            weights = data._checked_weights(sample_weight)
        if self.comm is None:
            return data, weights
        kinds = self.comm.allgather((data._rows is None, weights is not None))
        if len({is_files for is_files, _ in kinds}) > 1:
            raise UsageError("some ranks give paths and others arrays; all must give the same kind")
        if data._rows is None:  # Only the first rank has read the headers.
            data._header = self.comm.bcast(data._header)
            self._note_names(data.column_names, reset=True)
        with together(self.comm):
            if weights is None and any(weighted for _, weighted in kinds):
                if len(data) > 0:
                    raise UsageError("some ranks give sample_weight and others do not; all with rows must")
                weights = np.empty(0)
        return data, weights

    def _fitted_data(self, X: Any) -> Dataset:
        check_is_fitted(self)
        return self._data(X, reset=False)

    def _session(self, *, fitting: bool = False, device: str | None = None) -> _core.Session:
        """Only fitting is collective."""
        comm = self.comm if fitting else None
        return session_for(self.memory, self.n_jobs, device or self.device, self.gpu_memory, comm)

    def _calling(
        self, data: Dataset, *, fitting: bool = False, device: str | None = None
    ) -> AbstractContextManager[_core.Call]:
        session = self._session(fitting=fitting, device=device)
        return calling(
            session, scratch=data._scratch, verbose=fitting and self.verbose > 0, progress=self.progress
        )

    def _seed(self) -> int:
        """An integer `random_state` is the command line's --seed."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**32, dtype=np.uint32))

    def _common_seed(self) -> int:
        return self._seed() if self.comm is None else int(self.comm.bcast(self._seed()))

    def _attributes(self, provenance: dict[str, str]) -> dict[str, str]:
        """For a model file: how the model was made, and what `mixtide.load` needs beyond the model."""
        parameters = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
            if name not in RUNNING and (value is None or isinstance(value, int | float | str | np.generic))
        }
        fitted = {name: getattr(self, name) for name in self._saved if hasattr(self, name)}
        if hasattr(self, "feature_names_in_"):
            fitted["feature_names_in_"] = list(self.feature_names_in_)
        record = {"version": STATE_VERSION, "class": self._name, "parameters": parameters, "fitted": fitted}
        return provenance | {"python": json.dumps(record)}

    def _restore(self, record: dict[str, Any]) -> None:
        """From what `_attributes` stored."""
        self.set_params(**record["parameters"])
        for name, value in record["fitted"].items():
            if name == "feature_names_in_":
                self.feature_names_in_ = np.array(value, dtype=object)
            elif name in self._saved:
                setattr(self, name, value)

    def _plots(self) -> str:
        return ""

    @property
    def _repr_html_(self) -> Any:
        diagram = super()._repr_html_
        return lambda: diagram() + self._plots()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        html = bundle.get("text/html", "") + self._plots()
        return bundle | {"text/html": html} if html else bundle

    def __getstate__(self) -> dict[str, Any]:
        """A communicator means nothing in another process."""
        return {**self.__dict__, "comm": None, "_state_version": STATE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("_state_version", 0) > STATE_VERSION:
            raise Error("this estimator was pickled by a later release of mixtide; upgrade to load it")
        self.__dict__.update({name: value for name, value in state.items() if name != "_state_version"})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """It shares the communicator, and any data that it has yet to label."""
        twin = object.__new__(type(self))
        for name, value in self.__dict__.items():
            twin.__dict__[name] = value if name in ("comm", "_unlabelled") else copy.deepcopy(value, memo)
        return twin

    def __sklearn_clone__(self) -> Self:
        clone: Self = BaseEstimator.__sklearn_clone__(copy.copy(self))
        clone.comm = self.comm
        return clone

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags


class ModelEstimator(Estimator):
    """One whose fitted attributes are a model of the engine's. Users may change them, so it is made anew."""

    def _model(self) -> _core.KMeansModel | _core.GmmModel:
        raise NotImplementedError

    def _precision(self, data: Dataset) -> _core.Precision:
        return _core.Precision.double

    def _predict_into(
        self, data: Dataset, labels: Labels | None = None, scores: Floats | None = None, weights: Any = None
    ) -> tuple[float, float]:
        """Returns the score, and the number or the weight of the rows."""
        with self._calling(data) as call, data._weighted(weights) as rows:
            return _core.predict(call, self._model(), rows, self._precision(data), labels, scores)

    def _labels(self, data: Dataset) -> Labels:
        labels = np.empty(len(data), np.int32)
        if len(labels) > 0:  # A rank may have no rows.
            self._predict_into(data, labels)
        return labels

    def predict(self, X: Any) -> Labels:
        """The best component of each row."""
        return self._labels(self._fitted_data(X))

    def save(self, path: PathLike) -> None:
        """Writes a model file, which `mixtide.load` and the command line read."""
        check_is_fitted(self)
        model = self._model()
        model.provenance = self._attributes(model.provenance)
        with calling(self._session()) as call:
            _core.save_model(call, model, path)
