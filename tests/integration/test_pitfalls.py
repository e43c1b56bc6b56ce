"""Faults that users of other k-means and mixture tools have reported. Those that need size are in
test_large.py."""

import fcntl
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import MIB, figures, measured, read, refusal, sparse_array, succeed, write, write_parts
from textbook import assert_sound, blobs, em_step, expect


def test_inertia_does_not_cancel_to_zero():
    np.save("rows.npy", np.array([[-1.0001], [-0.9999], [0.9999], [1.0001]], dtype=np.float32))
    assert figures("kmeans rows.npy -k 2 -o model.h5")["inertia"] == pytest.approx(4.0013e-8, rel=1e-4)


def test_counts_past_32_bits_are_planned():
    sparse_array("tall.npy", (2**32 + 4097, 1), "<f4")
    plan = figures("kmeans tall.npy -k 2 --memory 128M --dry-run")
    assert (plan["rows"], plan["blocks"]) == (2**32 + 4097, 2**20 + 2)


def test_fewer_rows_than_clusters_gives_both_numbers():
    np.save("rows.npy", blobs(2, 3))
    refusal("kmeans rows.npy -k 8 -o model.h5", "rows.npy", "2 rows", "8")


@pytest.mark.parametrize("init", ["scalable", "kmeans++", "random"])
def test_fewer_distinct_rows_than_clusters_is_said(init):
    np.save("rows.npy", np.tile([1.5, -2.0], (100, 1)))
    log = succeed(f"kmeans rows.npy -k 3 --init {init} -o model.h5 --quiet").err
    assert re.search(r"\b1 .*distinct", log), log
    model = read("model.h5")
    assert (model["centroids"] == [1.5, -2.0]).all()
    assert model["counts"].sum() == 100


def test_noise_gives_the_same_bytes_every_time():
    np.save("rows.npy", np.random.default_rng(0).normal(size=(1000, 100)))
    models = set()
    for threads in (1, 2, 3, 4) * 2:
        figures(f"kmeans rows.npy -k 5 --iterations 1 --threads {threads} -o model.h5")
        models.add(Path("model.h5").read_bytes())
    assert len(models) == 1


@pytest.mark.parametrize(("rows", "cuts"), [(10, [0, 5]), (10_000, range(999, 10_000, 999))])
def test_an_empty_or_short_file_changes_nothing(rows, cuts):
    write("whole.h5", blobs(rows))
    write_parts("parts", np.split(blobs(rows), cuts))
    figures("kmeans whole.h5 -k 2 --init kmeans++ -o a.h5")
    figures("kmeans parts -k 2 --init kmeans++ -o b.h5")
    assert Path("a.h5").read_bytes() == Path("b.h5").read_bytes()


def test_labelling_streams():
    np.save("some.npy", blobs(1000, 8))
    figures("gmm some.npy -k 8 -o model.h5")
    sparse_array("rows.npy", (2_000_000, 8), "<f4")
    peak = measured("predict model.h5 rows.npy --posteriors 8 --threads 2 --memory 64M -o out.h5")[1]
    assert peak <= 64 * MIB < Path("out.h5").stat().st_size / 2


@pytest.mark.parametrize("precision", ["single", "double"])
def test_collapsing_components_stay_finite(precision):
    rows = np.concatenate([blobs(600, 6), np.repeat(blobs(5, 6, seed=1), 500, axis=0)])
    np.save("rows.npy", rows)
    trained = figures(f"gmm rows.npy -k 200 --iterations 30 --precision {precision} -o model.h5")
    model = read("model.h5")
    assert_sound(model)
    assert model["covariances"].min(axis=0) == pytest.approx(1e-6 * rows.var(axis=0), rel=1e-9)
    assert trained["log_likelihood"] == pytest.approx(expect(rows, model)[0].mean(), abs=1e-3)


def test_a_starved_component_is_reported_and_reseeded_or_kept():
    rows = blobs(2000)
    np.save("rows.npy", rows)
    write("start.h5", weights=[0.5, 0.5], means=[rows[0], np.full(5, 1e3)], covariances=np.ones((2, 5)))
    line = "gmm rows.npy --init start.h5 --iterations 5 -o model.h5"
    assert "re-seeded" in succeed(line).err
    assert figures(line)["reseeded"] == 1
    assert read("model.h5")["weights"].min() > 0.01
    assert figures(f"{line} --starved keep")["reseeded"] == 0
    assert_sound(read("model.h5"))
    assert (read("model.h5")["means"][1] == 1e3).all()


def test_wide_rows_of_mostly_zeros_train():
    random = np.random.default_rng(0)
    np.save("rows.npy", (random.random((2000, 2000)) < 0.002).astype(np.float32))
    figures("gmm rows.npy -k 10 --kmeans-iterations 2 --iterations 2 -o model.h5")
    assert_sound(read("model.h5"))


def test_every_row_is_used():
    np.save("rows.npy", blobs(300_000, 4).astype(np.float32))
    assert figures("kmeans rows.npy -k 10 --iterations 2 -o model.h5")["rows"] == 300_000
    assert read("model.h5")["counts"].sum() == 300_000


def test_the_first_e_step_uses_exactly_the_given_mixture():
    rows = blobs(3000)
    np.save("rows.npy", rows)
    start = {"weights": np.array([0.1, 0.2, 0.7]), "means": rows[:3], "covariances": 2 + rows[3:6] ** 2}
    write("start.h5", **start)
    figures("gmm rows.npy --init start.h5 --iterations 1 --precision double -o model.h5")
    model = read("model.h5")
    assert model["history"] == pytest.approx([expect(rows, start)[0].mean()], rel=1e-12)
    for name, values in em_step(rows, start).items():
        assert model[name] == pytest.approx(values, rel=1e-10)


def test_a_list_without_frames_says_where_it_looked():
    write_parts("features", [np.zeros((0, 60))] * 2)
    Path("train.txt").write_text("000\n001\n")
    refusal(
        "gmm train.txt --root features --extension .h5 -k 2 -o model.h5", "no rows", "train.txt", "features"
    )


def test_another_width_than_the_model_gives_both():
    np.save("train.npy", blobs(100, 13))
    np.save("test.npy", blobs(100, 28))
    figures("gmm train.npy -k 2 -o ubm.h5")
    refusal("predict ubm.h5 test.npy", "test.npy has 28", "ubm.h5 has 13")
    refusal("gmm test.npy --init ubm.h5 -o model.h5", "test.npy has 28", "ubm.h5 has 13")


def test_h5pys_lzf_is_read():
    rows = blobs(1000).round()
    with h5py.File("rows.h5", "w") as file:
        file.create_dataset("array", data=rows, compression="lzf")
    assert Path("rows.h5").stat().st_size < rows.nbytes
    assert figures("scan rows.h5 --stats")["mean"] == pytest.approx(rows.mean(axis=0), rel=1e-12)


def test_reading_needs_no_lock():
    write("rows.h5", blobs(100))
    figures("kmeans rows.h5 -k 2 -o model.h5")
    with open("rows.h5", "r+") as rows, open("model.h5", "r+") as model:
        for file in (rows, model):
            fcntl.flock(file, fcntl.LOCK_EX)
        assert figures("predict model.h5 rows.h5")["rows"] == 100
