"""Rows give the same model wherever they lie, and are never read whole."""

import copy
import pickle
import tracemalloc
from pathlib import Path

import dask.array as da
import h5py
import mixtide
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from mixtide import Dataset
from support import blobs, command

X = np.round(blobs(12_000, 6) * 8).astype(np.float32)


def in_hdf5(rows):
    return h5py.File("rows.h5", "w").create_dataset("data", data=rows, chunks=True, compression="gzip")


def in_zarr(rows):
    return zarr.create_array("rows.zarr", data=rows, chunks=(700, *rows.shape[1:]))


def in_files(rows):
    Path("parts").mkdir()
    for number, part in enumerate(np.array_split(rows, 3)):
        np.save(f"parts/{number}.npy", part)
    return [Path("parts/0.npy"), "parts/1.npy", "parts/2.npy"]


def mapped(rows):
    np.save("rows.npy", rows)
    return np.load("rows.npy", mmap_mode="r")


PLACES = {
    "map": mapped,
    "fortran": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=0)[::2],
    "integers": lambda rows: rows.astype(np.int16),
    "big-endian": lambda rows: rows.astype(">f4"),
    "lists": lambda rows: rows.tolist(),
    "sparse": scipy.sparse.coo_array,
    "h5py": in_hdf5,
    "zarr": in_zarr,
    "dask": lambda rows: da.from_array(rows, chunks=(5000, 2)),
    "dask of unknown length": lambda rows: (lambda lazy: lazy[lazy[:, 0] < 1e9])(
        da.from_array(rows, chunks=5000)
    ),
    "frame": lambda rows: pd.DataFrame(rows, index=np.arange(len(rows))[::-1]).astype({0: int, 1: "Float64"}),
    "paths": in_files,
    "folder": lambda rows: in_files(rows) and "parts",
    "transposed": lambda rows: Dataset(rows.T.copy(), feature_axis=0),
    "3-D": lambda rows: Dataset(rows.reshape(40, 300, 6)),
    "3-D by columns": lambda rows: Dataset(
        in_hdf5(rows.reshape(40, 300, 6).transpose(0, 2, 1)), feature_axis=1
    ),
}


def whole(dataset, **options):
    return np.concatenate(list(dataset.blocks(**options)))


@pytest.mark.parametrize("place", PLACES)
def test_same_bits_wherever_rows_lie(place, monkeypatch):
    monkeypatch.setattr("mixtide._arrays._WINDOW_BYTES", 50_000)
    rows = PLACES[place](X)
    here, there = (mixtide.KMeans(4, random_state=0).fit(source) for source in (X, rows))
    assert there.cluster_centers_.tobytes() == here.cluster_centers_.tobytes()
    np.testing.assert_array_equal(there.labels_, here.labels_)
    np.testing.assert_array_equal(there.predict(rows), here.labels_)
    dataset = rows if isinstance(rows, Dataset) else Dataset(rows)
    assert dataset.shape == X.shape
    np.testing.assert_array_equal(whole(dataset, rows=5001), X)


class Watched:
    """An array in chunks that notes how it is read."""

    def __init__(self, rows, chunk):
        self.rows, self.shape, self.dtype, self.chunks = rows, rows.shape, rows.dtype, (chunk, rows.shape[1])
        self.reads = []

    def __getitem__(self, index):
        self.reads.append((index.start, min(index.stop, len(self.rows))))
        return self.rows[index]


def test_chunks_are_read_once_and_whole():
    array = Watched(blobs(300_000, 8), 70_000)
    model = mixtide.KMeans(3, init=array.rows[:3], max_iter=5, n_jobs=1).fit(array)
    assert sorted(array.reads) == [
        (first, min(first + 70_000, 300_000)) for first in range(0, 300_000, 70_000)
    ]
    assert "labels_" not in vars(model) and "_unlabelled" not in vars(pickle.loads(pickle.dumps(model)))


@pytest.mark.parametrize("place", ["map", "fortran", "frame"])
def test_no_whole_copy_is_made(place, monkeypatch):
    pieces, unpooled = [], mixtide._arrays._unpooled  # tracemalloc does not see these.
    monkeypatch.setattr(
        "mixtide._arrays._unpooled", lambda *what: pieces.append(what[0][0]) or unpooled(*what)
    )
    rows = PLACES[place](np.random.default_rng(0).random((500_000, 32), np.float32))
    model = mixtide.KMeans(2, init=np.eye(2, 32), max_iter=1)
    tracemalloc.start()
    model.fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (4 if place == "map" else 24) << 20
    assert max(pieces, default=0) == {"map": 0, "fortran": 32_768, "frame": 16_384}[place]


@pytest.mark.parametrize("place", ["array", "file"])
def test_views_are_the_command_lines(place):
    np.save("rows.npy", X)
    dataset = Dataset(X if place == "array" else "rows.npy", columns=[4, 1])
    train, test = dataset.split(0.25, seed=7)
    command("split rows.npy --holdout 0.25 --split-seed 7 --train train.h5 --test test.h5")
    for part, name in ((train, "train.h5"), (pickle.loads(pickle.dumps(test)), "test.h5")):
        with h5py.File(name) as file:
            np.testing.assert_array_equal(whole(part), file["data"][:][:, [4, 1]])
    assert (train.shape, len(test)) == ((9000, 2), 3000)
    assert (len(train.subsample(100)), len(train.subsample(0.5)), len(dataset.subsample(1.0))) == (
        100,
        4500,
        12_000,
    )
    on_view, on_copy = (
        mixtide.GaussianMixture(3, random_state=0).fit(rows) for rows in (train, whole(train))
    )
    assert on_view.means_.tobytes() == on_copy.means_.tobytes()


@pytest.mark.parametrize("place", ["array", "file"])
def test_series_stay_whole(place):
    series = X.reshape(40, 300, 6)
    np.save("series.npy", series)
    train, test = Dataset(series if place == "array" else "series.npy").split(0.25)
    assert (train.n_samples, test.n_samples, train.subsample(5, by="sample").shape) == (30, 10, (1500, 6))
    found = {rows.tobytes() for part in (train, test) for _, rows in part.samples()}
    assert found == {rows.tobytes() for rows in series}


def test_shuffled_shards_hold_each_block_once():
    shards = [list(Dataset(X).blocks(1000, shuffle=3, shard=(index, 5))) for index in range(5)]
    blocks = [block.tobytes() for shard in shards for block in shard]
    in_order = [block.tobytes() for block in np.split(X, 12)]
    assert blocks != in_order and sorted(blocks) == sorted(in_order)


def test_weights_and_names_of_files():
    pd.DataFrame(X, columns=list("abcdef")).to_csv("rows.csv", index=False)
    assert Dataset("rows.csv", columns=[2, 0]).column_names == ["c", "a"]
    weights = np.random.default_rng(0).random(len(X))
    np.save("weights.npy", weights)
    ways = [(X, weights), ("rows.csv", weights), ("rows.csv", "weights.npy")]
    ways.append((Dataset("rows.csv", row_weights="weights.npy"), None))
    model = mixtide.GaussianMixture(3, random_state=0, precision="double")
    means = {model.fit(rows, sample_weight=given).means_.tobytes() for rows, given in ways}
    assert len(means) == 1 and model.fit(X).means_.tobytes() not in means
    np.testing.assert_allclose(model.predict_proba(ways[-1][0]), model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("attempt", "kind", "words"),
    [
        (lambda: Dataset("absent.h5"), FileNotFoundError, "absent.h5"),
        (lambda: mixtide.load("absent.h5"), FileNotFoundError, "absent.h5"),
        (lambda: Dataset(X[0]), mixtide.Error, "rows x columns"),
        (lambda: Dataset(X, dataset="data"), mixtide.UsageError, "for files"),
        (lambda: Dataset(X, columns=[6]).shape, mixtide.Error, "columns names column 6"),
        (lambda: Dataset(X).split(1.5), mixtide.UsageError, "fraction"),
        (lambda: Dataset(X).split(0.5, by="file"), mixtide.UsageError, "choose from"),
        (lambda: Dataset(X).subsample(10).split(0.5), mixtide.UsageError, "before it is subsampled"),
        (lambda: Dataset(X).blocks(0), mixtide.UsageError, "at least 1"),
        (lambda: Dataset(X).blocks(shuffle=True), mixtide.UsageError, "takes a seed"),
        (lambda: Dataset(pd.DataFrame({"a": pd.date_range("2020", periods=9)})), mixtide.Error, "dates"),
        (lambda: np.asarray(Dataset(X)), TypeError, "blocks"),
        (lambda: mixtide.KMeans().fit(pd.DataFrame({"a": ["x"] * 9})), mixtide.Error, "no real number"),
        (lambda: mixtide.KMeans().fit(np.ma.masked_equal(X, X[5, 2])), mixtide.Error, "is NaN"),
    ],
)
def test_mistakes_are_named(attempt, kind, words):
    with pytest.raises(kind, match=words):
        attempt()


def test_an_arrays_own_exception_reaches_the_caller():
    class Failing(Watched):
        def __getitem__(self, index):
            raise ConnectionError("the store is gone")

    with pytest.raises(ConnectionError, match="the store is gone"):
        mixtide.KMeans().fit(Failing(X, 1))


def test_names_of_columns_are_checked_in_files_too():
    frame = pd.DataFrame(X[:99], columns=list("abcdef"))
    frame.to_csv("rows.csv", index=False)
    frame.iloc[:, ::-1].to_csv("reversed.csv", index=False)
    for model in (mixtide.KMeans(2).fit(frame), mixtide.GaussianMixture(2).fit("rows.csv")):
        np.testing.assert_array_equal(model.predict("rows.csv"), model.predict(frame))
        for rows in ("reversed.csv", Dataset(frame.iloc[:, ::-1]), frame.iloc[:, ::-1]):
            with pytest.raises(ValueError, match="feature names should match"):
                model.predict(rows)


def test_late_labels_are_those_of_the_fit():
    np.save("rows.npy", X)
    model = mixtide.KMeans(3, random_state=np.int8(0), relocate=np.True_).fit("rows.npy", sample_weight=2)
    expected, twin = model.predict(X), copy.deepcopy(model)
    model.cluster_centers_[:] = model.cluster_centers_[::-1].copy()
    np.testing.assert_array_equal(model.labels_, expected)
    Path("rows.npy").unlink()
    with pytest.raises(AttributeError, match="cannot be read now.*rows.npy"):
        _ = twin.labels_
