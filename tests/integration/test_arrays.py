"""Zarr, HDF5's further filters, MATLAB and the feature axis."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import MIB, figures, measured, read, refusal, run, succeed, write
from writers import (
    COMPRESSORS,
    assert_reads,
    random_rows,
    write_file,
    write_filtered_hdf5,
    write_htk,
    write_kaldi,
    write_matlab,
    write_zarr2,
    write_zarr3,
    zarr2_metadata,
)

GROUP = {"zarr_format": 3, "node_type": "group"}


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_chunks_and_axes_in_every_array_format(seed):
    random = np.random.default_rng(seed)
    rank = 2 + seed % 2
    shape = [*random.integers(1, 7, rank - 2), random.choice([3, 70, 3000]), random.integers(1, 30)]
    values = random_rows(*shape, seed=seed, dtype=["<f4", ">f8", "<i2", "<f2"][seed // 2 % 4])
    values[..., : shape[-2] // 2, :] = fill = [0, -3][seed % 3 % 2]
    swapped = seed % 3 > 0
    stored = np.ascontiguousarray(values.swapaxes(-1, -2) if swapped else values)
    chunks = [int(random.integers(length // 4, length) + 1) for length in stored.shape]
    compressor = list(COMPRESSORS)[seed % 5]

    write_zarr2("2.zarr", stored, chunks, compressor, "CF"[seed // 3 % 2], "./"[seed % 2], fill)
    order = random.permutation(rank).tolist()
    write_zarr3("3.zarr", stored, chunks, compressor, order, fill=fill)
    shards = [length * int(random.integers(1, 4)) for length in chunks]
    write_zarr3("shards.zarr", stored, chunks, "zstd", order, shards, ["start", "end"][seed // 2 % 2], fill)
    np.save("c.npy", stored)
    np.save("fortran.npy", np.asfortranarray(stored))
    write("plain.h5", stored)
    with h5py.File("gzip.h5", "w") as file:
        file.create_dataset("x", data=stored, chunks=tuple(chunks), compression="gzip")
    with h5py.File("virtual.h5", "w") as file:
        layout = h5py.VirtualLayout(stored.shape, stored.dtype)
        layout[...] = h5py.VirtualSource("plain.h5", "array", stored.shape)
        file.create_virtual_dataset("x", layout)
    write_filtered_hdf5("blosc.h5", stored, chunks, "blosc")
    write_filtered_hdf5("zstd.h5", stored, chunks, "zstd")
    if values.dtype != "f2":
        write_matlab("plain.mat", {"x": stored})
        write_matlab("gzip.mat", {"x": stored}, chunks=tuple(chunks[::-1]), compression="gzip")

    names = sorted(os.listdir())
    axis = ["--feature-axis", [rank - 2, -2][seed % 2]] if swapped else []
    assert_reads([*names, *axis, "--threads", 3], np.stack([values] * len(names)))


def test_the_same_rows_in_any_lossless_format_give_the_same_model():
    rows = random_rows(9000, 6)
    np.save("x.npy", rows)
    write_zarr2("2.zarr", rows.astype(">f8"), (700, 4), "blosc")
    write_zarr3("3.zarr", rows.reshape(9, 1000, 6), (2, 300, 6), "zstd", shards=(4, 600, 6))
    write_filtered_hdf5("x.h5", rows, (5000, 2), "zstd")
    write_matlab("x.mat", {"x": rows})
    write_kaldi("x.ark", {"a": rows[:5], "b": rows[5:].astype("f8")})
    write_htk("x.htk", rows)
    np.savetxt("x.csv", rows, "%.17g", ",")
    models = set()
    for name, ranks in [*((name, 0) for name in sorted(os.listdir())), ("x.csv", 2), ("x.scp", 2)]:
        succeed(f"gmm {name} -k 3 --iterations 2 -o model.h5", ranks=ranks)
        models.add(Path("model.h5").read_bytes())
    assert len(models) == 1


def test_groups_and_folders_of_stores():
    a, b = random_rows(5, 2), random_rows(7, 2, seed=1)
    write_file("all/x.zarr/zarr.json", GROUP)
    write_file("all/x.zarr/a/zarr.json", GROUP)
    attributes = {"columns": ["p", "q"], "_FillValue": float("nan")}
    write_zarr3("all/x.zarr/a/mfcc", a, (2, 2), attributes=attributes)
    write_zarr3("all/x.zarr/names", a, (2, 2), data_type="string")
    assert figures("scan all/x.zarr/")["column_names"] == ["p", "q"]
    write_zarr2("all/y", b, (3, 1))
    assert assert_reads("all", np.concatenate([a, b])) == ["all/x.zarr", "all/y"]

    write_zarr3("all/x.zarr/b", b, (9, 9))
    Path("all/x.zarr/a/loop").symlink_to("..")
    refusal("scan all/x.zarr", "x.zarr", "/a/mfcc, /b;", "--dataset")
    refusal("scan all/x.zarr --dataset c", "no array matches")
    refusal("scan all/x.zarr --dataset names", "not plain numbers")
    assert_reads("all/x.zarr --dataset b", b)
    assert assert_reads("all/x.zarr --dataset *", np.concatenate([a, b])) == [
        "all/x.zarr:/a/mfcc",
        "all/x.zarr:/b",
    ]


def test_a_huge_store_is_scanned_from_its_metadata():
    write_file(
        "x.zarr/.zarray", zarr2_metadata((60_000, 978, 1441), (100, 978, 1441), compressor={"id": "zstd"})
    )
    scan = figures("scan x.zarr --feature-axis 1 --memory 256M")
    assert (scan["samples"], scan["rows"], scan["columns"]) == (60_000, 60_000 * 1441, 978)
    assert scan["bytes_read"] < MIB
    refusal("scan x.zarr --feature-axis 1 --memory 256M --stats", "decoding of x.zarr", "--memory")
    refusal("scan x.zarr --feature-axis 0", "60000 x 978 x 1441", "the first holds the samples")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"shape": [2**62, 4]}, "the limit is"),
        ({"shape": [-1, 4]}, "whole numbers"),
        ({"chunks": [2**40, 2**40]}, "impossible shape"),
        ({"chunks": [0, 4]}, "impossible shape"),
        ({"chunks": [4]}, "do not suit"),
        ({"dtype": "<c8"}, "complex"),
        ({"compressor": {"id": "lzma"}}, "'lzma'"),
        ({"filters": [{"id": "delta"}]}, "'delta'"),
        ({"zarr_format": 4}, "version"),
        ({"fill_value": "NaN"}, "is NaN"),
    ],
)
def test_bad_zarr_metadata_is_named(changes, cause):
    write_file("x.zarr/.zarray", zarr2_metadata((8, 4), (4, 4)) | changes)
    refusal("scan x.zarr --stats", "x.zarr", cause)


@pytest.mark.parametrize("compressor", ["blosc", "gzip", "zstd"])
def test_a_chunk_that_inflates_past_its_shape_or_is_cut_short_is_refused(compressor):
    rows = random_rows(3, 8, 4)
    write_zarr2("x.zarr", rows, (1, 8, 4), compressor)
    whole = Path("x.zarr/1.0.0").read_bytes()
    write_file("x.zarr/1.0.0", COMPRESSORS[compressor](bytes(100_000)))
    refusal("scan x.zarr --stats", "x.zarr/1.0.0", "inflates past its shape")
    write_file("x.zarr/1.0.0", whole[:-5])
    refusal("scan x.zarr --stats", "x.zarr/1.0.0", "damaged")


def test_a_damaged_shard_index_is_refused():
    write_zarr3("x.zarr", random_rows(8, 4), (2, 4), shards=(8, 4))
    shard = bytearray(Path("x.zarr/c/0/0").read_bytes())
    shard[-20] ^= 16
    write_file("x.zarr/c/0/0", shard)
    refusal("scan x.zarr --stats", "x.zarr/c/0/0", "checksum")


def test_a_checkpoint_notices_a_rewritten_chunk_and_another_axis():
    rows = random_rows(300, 300)
    write_zarr2("x.zarr", rows, (100, 300))
    line = "kmeans x.zarr -k 9 --iterations 1000000 --restarts 9000 --time-limit 0.5s -o model.h5"
    assert run(line).status == 75
    refusal(line + " --feature-axis 0", "checkpoint", status=2)
    write_file("x.zarr/1.0", rows[:100].tobytes())
    refusal(line, "checkpoint", status=2)


def test_tall_chunks_are_decoded_once_if_the_budget_holds_their_rows():
    column = random_rows(200_000, 1, dtype="f8")
    write_file("x.zarr/.zarray", zarr2_metadata((400_000, 60), (200_000, 1), dtype="<f8"))
    write_file("x.zarr/0.0", column.tobytes())
    for number in range(1, 120):
        os.link("x.zarr/0.0", f"x.zarr/{number // 60}.{number % 60}")
    stored = 120 * column.nbytes
    scan, peak = measured("scan x.zarr --stats --threads 3 --memory 200M")
    assert stored < scan["bytes_read"] < 1.05 * stored
    assert peak < 200 * MIB
    np.testing.assert_allclose(scan["variance"], column.var(), rtol=1e-9)

    tight, peak = measured("scan x.zarr --stats --threads 3 --memory 90M")
    assert tight["variance"] == scan["variance"]
    assert peak < 90 * MIB
    assert "a pass decodes each" in succeed("scan x.zarr --stats --memory 90M --dry-run").err


def test_matlab_text_and_empty_variables_are_not_data():
    rows = random_rows(6, 3)
    write_matlab(
        "x.mat", {"x": rows, "name": np.uint16([[72, 105]]), "data": np.uint64([0, 0]), "#refs#/a": rows}
    )
    with h5py.File("x.mat", "a") as file:
        file["name"].attrs["MATLAB_class"] = np.bytes_("char")
        file["data"].attrs["MATLAB_empty"] = np.uint8(1)
    assert_reads("x.mat", rows)
    assert_reads("x.mat --dataset * --feature-axis 0", rows.T)
    refusal("scan x.mat --dataset name", "x.mat", "text")
    write_file("old.mat", b"MATLAB 5.0 MAT-file, Platform: GLNXA64".ljust(200))
    refusal("scan old.mat", "old.mat", "-v7.3")


def test_hdf5_names_its_columns_in_an_attribute():
    write("x.h5", random_rows(3, 2))
    for names in (["größe", "b"], np.bytes_(["größe".encode(), b"b"])):
        with h5py.File("x.h5", "a") as file:
            file["array"].attrs["column_names"] = names
        assert figures("scan x.h5")["column_names"] == ["größe", "b"]


def test_a_start_may_be_in_any_format():
    rows = random_rows(50, 3)
    np.save("x.npy", rows)
    write_zarr2("start.zarr", rows[:4], (3, 2), "zstd")
    np.savetxt("start.csv", rows[:4], "%.17g", ",")
    for start in ("start.zarr", "start.csv"):
        succeed(f"kmeans x.npy --init {start} --iterations 0 -o model.h5")
        assert np.array_equal(read("model.h5")["centroids"], rows[:4])
