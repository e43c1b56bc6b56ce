"""A lazy handle on rows, wherever they lie."""

import copy
import errno
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Literal, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import ArrayRows, is_sliceable
from ._errors import Error, UsageError
from ._sessions import PathLike, Size, calling, session_for

Choice = TypeVar("Choice")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def names_files(source: object) -> bool:
    return is_path(source) or (isinstance(source, list | tuple) and len(source) > 0 and is_path(source[0]))


def member(kind: type[Choice], name: str, word: str) -> Choice:
    """The value of one of the engine's enumerations."""
    members: dict[str, Choice] = kind.__members__  # type: ignore[attr-defined]
    if word not in members:
        raise UsageError(f"{name} is {word!r}; choose from {', '.join(map(repr, members))}")
    return members[word]


def _absolute(path: PathLike) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _count(name: str, value: object, least: int = 0) -> int:
    if not isinstance(value, Integral) or not least <= int(value) < 2**64:
        raise UsageError(f"{name} is {value!r}, but must be a whole number of at least {least}")
    return int(value)


class Dataset:
    """Rows that are read only when needed, and never as a whole.

    `source` is anything the command line reads (a file, a folder, a list file, or a Python list of these), or
    an array that can be sliced: NumPy, h5py, Zarr, Dask, pandas, SciPy's sparse ones. A 3-D array's first
    axis is the sample. The other parameters are the command line's options of the same names; `row_weights`
    and `labels` name files. `memory` caps what `blocks()` and `samples()` hold to decode rows.
    """

    def __init__(
        self,
        source: Any,
        *,
        dataset: str | None = None,
        feature_axis: int = -1,
        columns: Sequence[int] | None = None,
        root: PathLike | None = None,
        extension: str | None = None,
        format: str | None = None,
        on_error: Literal["fail", "skip"] = "fail",
        row_weights: PathLike | None = None,
        labels: PathLike | None = None,
        scratch: PathLike | None = None,
        memory: Size = None,
    ) -> None:
        self._view: dict[str, Any] = {}
        if columns is not None:
            self._view["columns"] = [_count("a column", column) for column in columns]
            if not self._view["columns"]:
                raise UsageError("columns is empty; leave it out to use all")
        self._scratch = None if scratch is None else _absolute(scratch)
        self._memory = memory
        self._header: tuple[int, int, int, bool, list[str]] | None = None
        self._rows: ArrayRows | None = None
        paths = {"root": root, "row_weights": row_weights, "labels": labels}
        for name, path in paths.items():
            if path is not None and not is_path(path):
                raise UsageError(f"{name} must be a path; give arrays to fit() as sample_weight or y")
        self._files: dict[str, Any] = {
            name: _absolute(path) for name, path in paths.items() if path is not None
        }
        texts = {"dataset": dataset, "extension": extension, "format": format}
        self._files |= {name: text for name, text in texts.items() if text is not None}

        if isinstance(source, Dataset):
            raise UsageError("the source is a Dataset already; give these options where that one is made")
        if names_files(source):
            self._files["paths"] = [_absolute(path) for path in ([source] if is_path(source) else source)]
            self._files |= {"feature_axis": feature_axis, "on_error": on_error}
            member(_core.OnError, "on_error", on_error)
            for path in self._files["paths"]:
                if not os.path.exists(path):
                    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        elif self._files or on_error != "fail":
            raise UsageError(
                f"{next(iter(self._files), 'on_error')} is for files, but the source is an array"
            )
        else:
            self._rows = ArrayRows(source if is_sliceable(source) else np.asarray(source), feature_axis)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns, from headers alone. The rows of all samples count."""
        return self._describe()[:2]

    @property
    def n_samples(self) -> int:
        """How many files, entries of archives, or slices of a 3-D array the rows come from."""
        return self._describe()[2]

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the blocks: float32 or float64."""
        return np.dtype(np.float32 if self._describe()[3] else np.float64)

    @property
    def column_names(self) -> list[str] | None:
        return list(self._describe()[4]) or None

    def split(
        self,
        holdout: float,
        *,
        by: Literal["row", "sample", "label"] | None = None,
        stratify: bool = False,
        seed: int = 0,
    ) -> tuple[Self, Self]:
        """The training part and the hold-out, as views. By sample where there are several, else by row."""
        if self._view.keys() - {"columns"}:
            raise UsageError("a Dataset can be split once, and before it is subsampled")
        if not 0 < holdout < 1:
            raise UsageError(f"holdout is {holdout!r}, but must be a fraction between 0 and 1")
        view = {
            "holdout": float(holdout),
            "holdout_by": by,
            "stratify": bool(stratify),
            "seed": _count("seed", seed),
        }
        return self._narrowed(view | {"part": "train"}), self._narrowed(view | {"part": "holdout"})

    def subsample(
        self, size: int | float, *, by: Literal["row", "sample"] = "row", seed: int | None = None
    ) -> Self:
        """A view of so many rows or samples; a float is a fraction. After `split`, it uses its seed."""
        if "subsample_by" in self._view:
            raise UsageError("a Dataset can be subsampled once")
        seed = self._view.get("seed", 0) if seed is None else _count("seed", seed)
        if self._view.get("seed", seed) != seed:
            raise UsageError("a split Dataset is subsampled with the seed of its split; leave this one out")
        if isinstance(size, Integral):
            return self._narrowed(
                {"subsample_count": _count("size", size, 1), "subsample_by": by, "seed": seed}
            )
        if not 0 < size <= 1:
            raise UsageError(f"size is {size!r}; give a count, or a fraction above 0 and at most 1.0")
        return self._narrowed({"subsample_fraction": float(size), "subsample_by": by, "seed": seed})

    def blocks(
        self, rows: int | None = None, *, shuffle: int | None = None, shard: tuple[int, int] = (0, 1)
    ) -> Iterator[NDArray[Any]]:
        """New arrays of `rows` consecutive rows each; the last may have fewer.

        `shuffle` is a seed for the order of the blocks. `shard=(i, n)` gives only the i-th of n shares.
        """
        index, shards = _count("a shard", shard[0]), _count("the number of shards", shard[1], 1)
        if index >= shards:
            raise UsageError(f"shard is {shard}, but shards are counted from 0")
        feed = self._open()
        step = feed.block_rows if rows is None else _count("rows", rows, 1)
        count = -(-feed.rows // step)
        if shuffle is True:
            raise UsageError("shuffle takes a seed, such as the number of the epoch")
        in_order = shuffle is None or shuffle is False
        order = range(count) if in_order else np.random.default_rng(shuffle).permutation(count)
        mine = order[count * index // shards : count * (index + 1) // shards]
        return (feed.read(int(block) * step, min((int(block) + 1) * step, feed.rows)) for block in mine)

    def samples(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """Each sample's key and all its rows."""
        feed = self._open()
        return ((key, feed.read(first, end)) for key, first, end in map(feed.sample, range(feed.samples)))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        if self._rows is None:
            source = repr(self._files["paths"][0]) + (" and more" if len(self._files["paths"]) > 1 else "")
        else:
            source = f"{type(self._rows.array).__name__} of shape {tuple(self._rows.array.shape)}"
        view = "".join(f", {name}={value!r}" for name, value in self._view.items() if value)
        return f"Dataset({source}{view})"

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a Dataset is never read whole; use its blocks(), or np.concatenate(list(blocks()))")

    def _narrowed(self, changes: dict[str, Any]) -> Self:
        narrowed = copy.copy(self)
        narrowed._view = self._view | changes
        narrowed._header = None
        narrowed._engine_view()
        return narrowed

    def _engine_view(self) -> _core.View:
        kinds: dict[str, type] = {"holdout_by": _core.Unit, "subsample_by": _core.Unit, "part": _core.Part}
        view = _core.View()
        view.score_holdout = False
        for name, value in self._view.items():
            if value is not None:
                setattr(view, name, member(kinds[name], "by", value) if name in kinds else value)
        return view

    def _input(
        self,
        *,
        local: bool = False,
        weights: NDArray[np.float64] | None = None,
        labels: NDArray[np.int32] | None = None,
        label_names: Sequence[str] = (),
    ) -> _core.Input:
        """For the engine. The arguments are for arrays; `local` says that each rank has its own."""
        if self._rows is not None:
            rows = self._rows.input()
            rows.describe(self._engine_view(), local, self._rows.sample_rows, weights, labels, label_names)
            return rows
        files = _core.Files()
        for name, value in self._files.items():
            setattr(files, name, _core.OnError[value] if name == "on_error" else value)
        files.view = self._engine_view()
        return _core.Input.files(files)

    def _whole(self) -> Self:
        whole = copy.copy(self)
        whole._view, whole._header = {}, None
        return whole

    def _with_weights(self, path: PathLike | None) -> Self:
        changed = copy.copy(self)
        changed._files = {name: value for name, value in self._files.items() if name != "row_weights"}
        if path is not None:
            changed._files["row_weights"] = _absolute(path)
        return changed

    def _checked_weights(self, weights: Any) -> Any:
        """For an array, dense and one for each row. The engine checks their values, and those of files."""
        if weights is None or self._rows is None:
            return weights
        if is_path(weights):
            raise UsageError("sample_weight may be a path only if X is files")
        rows, values = self._rows.rows, np.asarray(weights, np.float64)
        if values.ndim > 0 and values.shape != (rows,):
            raise Error(
                f"sample_weight has the shape {values.shape}, but there are {rows} rows; give one for each"
            )
        return np.ascontiguousarray(np.broadcast_to(values, rows))

    @contextmanager
    def _weighted(
        self, weights: ArrayLike | PathLike | None, *, local: bool = False
    ) -> Iterator[_core.Input]:
        """`_input()` with one weight for each row, as the rows are before the view."""
        if weights is None:
            yield self._input(local=local)
        elif self._rows is not None:
            yield self._input(local=local, weights=self._checked_weights(weights))
        elif "row_weights" in self._files:
            raise UsageError("the Dataset has row_weights, so leave sample_weight out")
        else:
            with tempfile.TemporaryDirectory(prefix="mixtide-", dir=self._scratch) as folder:
                path = weights if isinstance(weights, str | os.PathLike) else f"{folder}/sample_weight.npy"
                if path is not weights:
                    values = np.asarray(weights, np.float64)
                    np.save(path, values if values.ndim > 0 else np.full(len(self._whole()), values))
                yield self._with_weights(path)._input()

    def _open(self) -> _core.Feed:
        with calling(session_for(self._memory, device="cpu"), scratch=self._scratch) as call:
            return _core.Feed(call, self._input())

    def _describe(self) -> tuple[int, int, int, bool, list[str]]:
        rows = self._rows
        if self._header is None and rows is not None and not self._view:
            samples = rows.rows // rows.sample_rows if rows.sample_rows else 1
            self._header = (rows.rows, rows.columns, samples, rows.dtype == np.float32, rows.names)
        if self._header is None:
            feed = self._open()
            names = feed.column_names
            if rows is not None and rows.names:
                names = [rows.names[column] for column in self._view.get("columns", range(rows.columns))]
            self._header = (feed.rows, feed.columns, feed.samples, feed.single, names)
        return self._header
