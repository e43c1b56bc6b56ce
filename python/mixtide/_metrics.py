"""Measures of any classifier's scores, batch by batch."""

import copy
import threading
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._core import metrics
from ._errors import Error, UsageError

Piece = tuple[NDArray[np.int32], NDArray[np.float64]]

_PIECE_SCORES = 1 << 18  # Converted at a time.
_DLPACK_CPU = 1


def _on_host(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach") and hasattr(values, "cpu"):  # NumPy has no bfloat16.
        values = values.detach().cpu().double()
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack__"):
        return np.asarray(values)
    try:
        if values.__dlpack_device__()[0] == _DLPACK_CPU:
            return np.from_dlpack(values)
        return np.from_dlpack(values, device="cpu")
    except (BufferError, RuntimeError, TypeError, ValueError):  # An older DLPack, or a type that NumPy lacks.
        if not hasattr(values, "get") and not hasattr(values, "__array__"):
            raise
        return np.asarray(values.get() if hasattr(values, "get") else values, np.float64)


def _pieces(y_true: Any, y_score: Any) -> Iterator[Piece]:
    """Checks the whole batch before it gives any of it."""
    labels, scores = _on_host(y_true), _on_host(y_score)
    if scores.ndim not in (1, 2) or labels.shape not in ((len(scores),), (len(scores), 1)):
        raise Error(
            f"y_true has the shape {labels.shape} and y_score {scores.shape}; give one label for each row, "
            "and for each row one score or one for each class"
        )
    if len(scores) == 0:
        return
    if labels.dtype.kind not in "biuf" or scores.dtype.kind not in "biuf" or scores.size == 0:
        raise Error(f"y_true and y_score must hold real numbers, but are {labels.dtype} and {scores.dtype}")
    labels, scores = labels.ravel(), scores.reshape(len(scores), -1)
    classes = max(scores.shape[1], 2)
    whole = labels.dtype.kind != "f" or (labels == np.floor(labels)).all()
    if not (whole and float(labels.min()) >= 0 and float(labels.max()) < classes):
        raise Error(
            f"y_true goes from {labels.min()} to {labels.max()}, but with {scores.shape[1]} score(s) a row "
            f"it must hold whole numbers from 0 to {classes - 1}"
        )
    if np.isnan(scores.min()):
        raise Error(f"row {np.isnan(scores).any(axis=1).argmax()} of y_score holds NaN; leave such rows out")
    step = max(_PIECE_SCORES // classes, 1)
    for first in range(0, len(labels), step):
        part = slice(first, first + step)
        yield np.ascontiguousarray(labels[part], np.int32), np.ascontiguousarray(scores[part], np.float64)


class StreamingMetrics:
    """Accuracy, log-loss, AUC, EER and the confusion matrix of any number of batches, in bounded memory.

    Threads may share one. It can be pickled and added, so `comm.allreduce(metrics)` merges all ranks'.

    threshold: a single score above it predicts label 1.
    """

    def __init__(self, threshold: float = 0.5) -> None:
        self._metrics = metrics.Metrics(float(threshold))
        self._lock = threading.RLock()

    def update(self, y_true: Any, y_score: Any) -> Self:
        """Adds labels 0 and 1 with one score each, or labels from 0 with a score for each class.

        They are NumPy arrays or have DLPack, on any device. No reference to them is kept.
        """
        with self._lock:
            for piece in _pieces(y_true, y_score):
                self._metrics.update(*piece)
        return self

    def merge(self, other: "StreamingMetrics") -> Self:
        """Adds the other's batches, and leaves that as it is."""
        if not isinstance(other, StreamingMetrics):
            raise UsageError(f"StreamingMetrics cannot be merged with {type(other).__name__}")
        theirs = copy.copy(other)
        with self._lock:
            self._metrics.merge(theirs._metrics)
        return self

    def compute(
        self, batches: Iterable[tuple[Any, Any]] | None = None, *, memory: int | str = "64M"
    ) -> dict[str, Any]:
        """`rows`, `accuracy`, `log_loss`, `auc`, `eer` and `confusion`; NaN for what is not defined.

        The exact AUC and EER lie within `auc_error` and `eer_error`. To make those 0, give all `batches`
        again, as pairs in something that can be iterated several times. Up to `memory` of their scores are
        then held at a time.
        """
        with self._lock:
            if batches is None:
                return self._metrics.compute()
            if isinstance(batches, Iterator):
                raise UsageError(
                    "batches is an iterator, but is needed several times; give a list or a loader"
                )
            return self._metrics.compute_exactly(
                lambda: (piece for pair in batches for piece in _pieces(*pair)),
                _core.parse_size("memory", str(memory)),
            )

    def __add__(self, other: "StreamingMetrics") -> Self:
        return copy.copy(self).merge(other)

    def __getstate__(self) -> bytes:
        with self._lock:
            return self._metrics.to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self._metrics = metrics.Metrics.from_bytes(state)
        self._lock = threading.RLock()
