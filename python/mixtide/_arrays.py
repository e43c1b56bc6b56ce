"""Python's arrays as rows for the engine: in place if they are dense floats, and otherwise piece by piece."""

import math
import mmap
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import Error, UsageError

_WINDOW_BYTES = 4 << 20  # One read is worth its overhead in Python from about this size.
_MOST_WINDOW_BYTES = 64 << 20
_WINDOWS = 2  # Threads read on both sides of a boundary.


def _module_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _with_known_shape(array: Any) -> Any:
    if _module_of(array) == "torch":
        return array.detach()
    if hasattr(array, "to_dask_array"):
        return array.to_dask_array(lengths=True)
    if _module_of(array) == "dask" and any(math.isnan(size) for size in array.shape):
        return array.copy().compute_chunk_sizes()
    if hasattr(array, "tocsr"):
        return array.tocsr()
    return array


def is_sliceable(array: Any) -> bool:
    """Whether rows can be taken from it without converting the whole."""
    return hasattr(array, "tocsr") or (hasattr(array, "shape") and hasattr(array, "__getitem__"))


def _types_of(array: Any) -> set[Any]:
    return set(array.dtypes) if hasattr(array, "dtypes") else {getattr(array, "dtype", "")}


def _is_single(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return array.dtype.char in "ef"
    return all(str(kind).lower().endswith(("float32", "f4", "float16", "f2")) for kind in _types_of(array))


def _unpooled(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array whose memory goes back to the system. malloc would keep some for each thread that has read."""
    pages = mmap.mmap(-1, max(math.prod(shape) * dtype.itemsize, 1), flags=mmap.MAP_PRIVATE)
    return np.ndarray(shape, dtype, pages)


class ArrayRows:
    """A 2-D array, or a 3-D one whose first axis is the sample."""

    def __init__(self, array: Any, feature_axis: int = -1) -> None:
        names = list(getattr(array, "columns", []))
        self.names: list[str] = names if all(isinstance(name, str) for name in names) else []
        self.array = _with_known_shape(array)
        shape = tuple(int(size) for size in self.array.shape)
        if len(shape) not in (2, 3):
            raise Error(f"the array has the shape {shape}; give rows x columns, or samples x rows x columns")
        if not -len(shape) <= feature_axis < len(shape) or (len(shape), feature_axis % len(shape)) == (3, 0):
            raise UsageError(f"feature_axis is {feature_axis}, but must be one of the array's last two axes")
        kinds = {getattr(kind, "kind", "") for kind in _types_of(self.array)}
        if "c" in kinds:
            raise Error("Complex data not supported")
        if kinds & {"m", "M"}:
            raise Error("the array holds dates or durations; turn those into numbers, or leave them out")
        self._feature_axis = feature_axis % len(shape)
        self._axis = 1 if self._feature_axis == 0 else 0  # The one that is sliced.
        self.columns = shape[self._feature_axis]
        self.sample_rows = shape[3 - self._feature_axis] if len(shape) == 3 else 0
        self.rows = shape[self._axis] * (self.sample_rows if len(shape) == 3 else 1)
        self.dtype: np.dtype[Any] = np.dtype(np.float32 if _is_single(self.array) else np.float64)

    def is_transposed(self) -> bool:
        return self._axis == 1

    def is_dense(self) -> bool:
        array = self.array
        return (
            type(array) in (np.ndarray, np.memmap)
            and array.dtype == self.dtype
            and array.flags.c_contiguous
            and array.flags.aligned
            and self._feature_axis == array.ndim - 1
        )

    def input(self) -> _core.Input:
        if self.is_dense():
            return _core.Input.dense(np.asarray(self.array).reshape(self.rows, self.columns))
        windows = _Windows(self)
        return _core.Input.fetched(
            windows.read, self.rows, self.columns, self.dtype == np.float32, windows.bytes
        )

    def chunk_length(self) -> int:
        """Along the sliced axis, of the pieces that the array stores or computes as a whole."""
        chunks = getattr(self.array, "chunks", None)
        return int(np.max(chunks[self._axis])) if isinstance(chunks, tuple) else 1

    def slice(self, first: int, end: int) -> NDArray[Any]:
        """The rows of these samples or, for a 2-D array, these rows."""
        array = getattr(self.array, "iloc", self.array)
        piece = array[:, first:end] if self._axis == 1 else array[first:end]
        if hasattr(piece, "toarray"):
            piece = piece.toarray()
        elif _module_of(piece) == "torch":
            piece = piece.cpu().double()
        elif np.ma.isMaskedArray(piece):
            piece = np.ma.filled(piece.astype(self.dtype), np.nan)
        try:
            with np.errstate(over="ignore"):
                if hasattr(piece, "iloc"):  # Columns of several types would become Python objects.
                    piece = piece.to_numpy(self.dtype, na_value=np.nan)
                values = np.moveaxis(np.asarray(piece), self._feature_axis, -1)
                if values.dtype.kind == "c":
                    raise ValueError("Complex data not supported")
                rows = _unpooled(values.shape, self.dtype)
                rows[...] = values
                return rows.reshape(-1, self.columns)
        except (TypeError, ValueError) as error:
            unit = "samples" if self.sample_rows else "rows"
            raise Error(
                f"{unit} {first} to {end - 1} hold something that is no real number: {error}"
            ) from error


class _Windows:
    """Reads in windows that follow the array's chunks, and keeps the latest, so no chunk is decoded often."""

    def __init__(self, rows: ArrayRows) -> None:
        self._rows = rows
        unit_rows = max(rows.sample_rows, 1)
        unit_bytes = max(unit_rows * rows.columns * rows.dtype.itemsize, 1)
        chunk = max(rows.chunk_length(), 1)
        pieces = -(-chunk * unit_bytes // _MOST_WINDOW_BYTES)
        length = -(-chunk // pieces) if pieces > 1 else chunk * max(_WINDOW_BYTES // (chunk * unit_bytes), 1)
        self._length = max(min(length, rows.rows // unit_rows), 1)
        self._window_rows = self._length * unit_rows
        # Besides those that are kept: the piece as it comes, converted, and joined to its neighbour.
        self.bytes = (_WINDOWS + 3) * self._length * unit_bytes
        self._kept: dict[int, NDArray[Any]] = {}
        self._unserved: dict[int, int] = {}  # How many rows of each are still to be asked for.
        self._lock = threading.Lock()

    def _part(self, index: int, first: int, end: int) -> NDArray[Any]:
        with self._lock:
            if index not in self._kept:
                if len(self._kept) == _WINDOWS:  # The oldest goes, unless only it has a late thread to serve.
                    spent = min(self._kept, key=lambda kept: self._unserved[kept] > 0)
                    del self._kept[spent], self._unserved[spent]
                self._kept[index] = self._rows.slice(index * self._length, (index + 1) * self._length)
                self._unserved[index] = len(self._kept[index])
            part = self._kept[index][first:end]
            self._unserved[index] -= len(part)
            return part

    def read(self, first: int, count: int) -> NDArray[Any]:
        size, end = self._window_rows, first + count
        parts = [
            self._part(index, max(first - index * size, 0), end - index * size)
            for index in range(first // size, (max(end, first + 1) - 1) // size + 1)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
