"""Turns what a model from elsewhere makes of a block into a score for each of its rows or series."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor

from ._errors import Error, UsageError

Scoring = str | Callable[..., float] | None

_CLASS_METRICS = ("accuracy", "neg_log_loss", "roc_auc")
_VALUE_METRICS = ("r2", "neg_mean_squared_error", "neg_mean_absolute_error")
_METHODS = {"neg_log_loss": ("predict_proba",), "roc_auc": ("decision_function", "predict_proba")}
_NO_LABELS = np.empty(0, np.int32)


def metric_named(scoring: Scoring) -> Scoring:
    name = "roc_auc" if scoring == "roc_auc_ovr" else scoring
    if name is None or callable(name) or name in _CLASS_METRICS + _VALUE_METRICS:
        return name
    choices = ", ".join(map(repr, _CLASS_METRICS + _VALUE_METRICS))
    raise UsageError(f"scoring is {scoring!r}; give one of {choices}, or a function of (model, X, y)")


def _as_array(output: Any) -> NDArray[Any]:
    if hasattr(output, "detach"):
        output = output.detach().cpu()
        output = output.double() if output.is_floating_point() else output
    return np.asarray(output)


def _called(model: Any, block: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        return model(block)
    tensor = torch.tensor(np.asarray(block))
    like = next(model.parameters(), tensor)
    with torch.no_grad():
        return model(tensor.to(like.device, like.dtype))


def _values_of(names: list[str], classes: NDArray[Any] | None) -> NDArray[Any]:
    """Labels in files are text; they are numbers if all can be, unless the model's are text."""
    if classes is None or classes.dtype.kind not in "OSU":
        for kind in int, float:
            try:
                return np.array([kind(name) for name in names])
            except ValueError:
                continue
    return np.array(names)


class BlockScorer:
    """`labelled` says that the data has labels of its own, and `shaped` gives a block the form of `X`."""

    def __init__(
        self, model: Any, scoring: Scoring, y: Any, labelled: bool, shaped: Callable[[NDArray[Any]], Any]
    ) -> None:
        self._model = model
        self._is_estimator = hasattr(model, "get_params") or not callable(model)
        self._shaped = shaped
        self._y = None if y is None else _as_array(y)
        if self._y is not None and self._y.shape[1:] == (1,):
            self._y = self._y[:, 0]
        self._classes = np.asarray(model.classes_) if hasattr(model, "classes_") else None
        self._scoring = scoring or self._default_scoring(labelled)
        self.metric = self._scoring if isinstance(self._scoring, str) else "score"
        self.takes_labels = y is None and (labelled or self.metric != "score")
        self.is_sum: bool | None = None if self._is_estimator and self._scoring is None else False
        if self.metric in _VALUE_METRICS and y is None:
            raise UsageError(f"{self.metric} needs y, as an array")
        if self.metric in _CLASS_METRICS and self._y is not None:
            if self._y.ndim != 1:
                raise Error(f"y has the shape {self._y.shape}; give one label for each row or series")
            self._classes = np.unique(self._y) if self._classes is None else self._classes
        if self.metric == "r2" and self._y is not None:
            self._variances = np.var(self._y.reshape(len(self._y), -1), axis=0, dtype=np.float64)
            if not (self._variances > 0).all():
                raise Error("y is constant or not finite, so r2 is not defined")

    def _default_scoring(self, labelled: bool) -> str | None:
        if not self._is_estimator:
            if self._y is None:
                return "accuracy" if labelled else None
            return "r2" if self._y.dtype.kind == "f" and (self._y % 1 != 0).any() else "accuracy"
        if hasattr(self._model, "__sklearn_tags__"):
            if is_regressor(self._model):
                return "r2"
            if is_classifier(self._model):
                return "accuracy"
        if not hasattr(self._model, "score"):
            raise UsageError(
                f"{type(self._model).__name__} is not callable and has no score(), so give scoring"
            )
        return None

    def count_of_classes(self) -> int:
        """0 if only the data's labels will tell."""
        return 0 if self._classes is None else len(self._classes)

    def meet(self, label_names: list[str], items: int) -> None:
        if self._y is not None and self._y.shape[:1] != (items,):
            raise Error(
                f"y has the shape {self._y.shape}, but X has {items} rows or series before any split or "
                "subsample; give one value for each"
            )
        self._labels = _values_of(label_names, self._classes)
        if self._classes is None and label_names:
            self._classes = self._labels

    def score(
        self, values: NDArray[Any], numbers: NDArray[np.uint64], labels: NDArray[np.int32]
    ) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        truth = self._labels[labels] if self.takes_labels else None if self._y is None else self._y[numbers]
        places = _NO_LABELS
        if callable(self._scoring):
            scores = np.full(len(values), float(self._scoring(self._model, self._shaped(values), truth)))
        elif self._scoring is None:
            scores = self._own_scores(values, truth) if self._is_estimator else self._output(values)
        elif truth is None:
            raise UsageError(f"{self.metric} needs y")
        elif self.metric in _VALUE_METRICS:
            scores = self._value_scores(self._output(values), truth)
        elif self.metric == "accuracy":
            scores = self._predicted(self._output(values)) == truth
        elif self.metric == "neg_log_loss":
            scores = self._log_probabilities(self._output(values), truth)
        else:
            scores, places = self._ranked(self._output(values)), self._places(truth)
        return np.ascontiguousarray(scores, np.float64).ravel(), places

    def _output(self, values: NDArray[Any]) -> NDArray[Any]:
        block = self._shaped(values)
        if self._is_estimator:
            names = _METHODS.get(self.metric, ("predict",))
            if self.metric == "roc_auc" and self.count_of_classes() > 2:
                names = names[::-1]
            name = next((name for name in names if hasattr(self._model, name)), None)
            if name is None:
                raise UsageError(
                    f"{self.metric} needs {names[0]}(), which {type(self._model).__name__} lacks"
                )
            output = _as_array(getattr(self._model, name)(block))
        else:
            output = _as_array(_called(self._model, block))
        if output.shape[:1] != (len(values),):
            raise Error(
                f"the model gave the shape {output.shape} for a block of {len(values)} rows or series"
            )
        output = output.reshape(len(values), -1)
        if output.dtype.kind == "f" and np.isnan(output).any():
            raise Error("the model gave NaN")
        return output[:, 0] if output.shape[1] == 1 else output

    def _own_scores(self, values: NDArray[Any], truth: NDArray[Any] | None) -> NDArray[Any]:
        """An estimator's score is a mean, or as for k-means a sum. Rows that count twice tell which."""

        def score(rows: Any) -> float:
            block = self._shaped(values[rows])
            return float(self._model.score(block) if truth is None else self._model.score(block, truth[rows]))

        if self.is_sum is None:
            rows = np.arange(min(len(values), 256))
            once, twice = score(rows), score(np.tile(rows, 2))
            self.is_sum = abs(twice - 2 * once) < abs(twice - once)
        return np.full(len(values), score(slice(None)) / (len(values) if self.is_sum else 1))

    def _value_scores(self, output: NDArray[Any], truth: NDArray[Any]) -> NDArray[Any]:
        if output.size != truth.size:
            raise Error(f"the model gave the shape {output.shape} where y has {truth.shape}")
        errors = output.reshape(len(truth), -1).astype(np.float64) - truth.reshape(len(truth), -1)
        if self.metric == "r2":
            return np.asarray(1 - (errors**2 / self._variances).mean(axis=1))
        return np.asarray(
            -(errors**2 if self.metric == "neg_mean_squared_error" else abs(errors)).mean(axis=1)
        )

    def _classes_for(self, output: NDArray[Any]) -> NDArray[Any]:
        """What its columns stand for. Labels that are column numbers need not all occur."""
        classes, width = np.asarray(self._classes), output.shape[1] if output.ndim == 2 else 2
        if len(classes) == width:
            return classes
        if self.metric != "roc_auc" and np.isin(classes, np.arange(width)).all():
            return np.arange(width)
        raise Error(
            f"the model gives scores for {width} classes, but there are {len(classes)} different labels"
        )

    def _places(self, truth: NDArray[Any], classes: NDArray[Any] | None = None) -> NDArray[np.int32]:
        classes = np.asarray(self._classes if classes is None else classes)
        matches = truth[:, None] == classes
        if not matches.any(axis=1).all():
            raise Error(f"the label {truth[matches.any(axis=1).argmin()]!r} is none of the model's classes")
        return np.asarray(matches.argmax(axis=1), np.int32)

    def _predicted(self, output: NDArray[Any]) -> NDArray[Any]:
        if output.ndim == 2:
            return np.asarray(self._classes_for(output)[output.argmax(axis=1)])
        if self._is_estimator:
            return output
        known = np.isin(output.astype(object), np.asarray(self._classes).astype(object))
        if self.count_of_classes() <= 2 and (
            output.dtype.kind == "b" or (output.dtype.kind == "f" and not known.all())
        ):
            return np.asarray(self._classes_for(output)[(output > 0.5).astype(int)])
        # Of many classes, the model may know one that y lacks.
        is_text = output.dtype.kind in "OSU"
        might_be_labels = (
            self.count_of_classes() != 2
            and is_text == (np.asarray(self._classes).dtype.kind in "OSU")
            and (is_text or not (output % 1).any())
        )
        if not known.all() and not might_be_labels:
            raise Error(
                f"the model gave {output[known.argmin()]}, which is none of the labels. Have it give labels "
                "or scores for each class, or for a regression give scoring='r2'."
            )
        return output

    def _log_probabilities(self, output: NDArray[Any], truth: NDArray[Any]) -> NDArray[Any]:
        if output.min() < 0 or output.max() > 1 + 1e-6:
            raise Error(
                "neg_log_loss needs probabilities, but the model gives values outside 0 to 1; add a softmax"
            )
        places = self._places(truth, self._classes_for(output))
        own = (
            output[np.arange(len(truth)), places]
            if output.ndim == 2
            else np.where(places, output, 1 - output)
        )
        return np.asarray(np.log(np.maximum(own, np.finfo(np.float64).eps, dtype=np.float64)))

    def _ranked(self, output: NDArray[Any]) -> NDArray[Any]:
        if len(self._classes_for(output)) > 2 or output.ndim == 1:
            return output
        are_probabilities = output.min() >= 0 and np.allclose(output.sum(axis=1), 1, rtol=1e-3)
        return output[:, 1] if are_probabilities else output[:, 1] - output[:, 0]
