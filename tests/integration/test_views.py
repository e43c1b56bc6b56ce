"""Columns, hold-outs and subsamples. `split` tells which rows a view has, and NumPy what follows."""

import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import (
    MIB,
    figures,
    finish,
    measured,
    read,
    refusal,
    sparse_array,
    started,
    succeed,
    write,
    write_parts,
)
from speakers import read_table, write_corpus
from textbook import blobs, expect, squared_distances

SHORT = "-k 3 --iterations 3 --tolerance 0"
# Few rows for so many components, so the hold-out's score soon gets worse.
OVERFIT = "rows.npy -k 40 --init random --holdout 0.9 --tolerance 0"


def members(line):
    """The source rows of the training part and of the hold-out."""
    succeed(f"split {line} --train a.h5 --test b.h5")
    return read("a.h5")["index"], read("b.h5")["index"]


def assert_same_datasets(one, other):
    one, other = read(one), read(other)
    assert one.keys() == other.keys()
    assert all(np.array_equal(one[name], other[name]) for name in one)


def test_columns_come_in_the_order_given_and_others_may_hold_anything():
    rows = blobs(9000, columns=8)
    rows[:, 3] = np.nan
    np.save("rows.npy", rows)
    np.save("chosen.npy", rows[:, [7, 0, 1, 2, 5]])
    found = figures(["scan", "rows.npy", "--stats", "--columns", "7, 0-2,5"])
    assert found["max"] == list(rows[:, [7, 0, 1, 2, 5]].max(axis=0))
    succeed(f"gmm rows.npy --columns 7,0-2,5 {SHORT} -o view.h5")
    succeed(f"gmm chosen.npy {SHORT} -o copy.h5")
    assert_same_datasets("view.h5", "copy.h5")
    assert figures("info view.h5")["provenance"]["columns"] == "7,0-2,5"
    refusal("predict view.h5 rows.npy", "8 columns", "--columns")
    refusal("predict view.h5 rows.npy --columns 0-1", "--columns names 2", "has 5")


def test_a_view_follows_a_tables_names_and_the_feature_axis():
    Path("table.csv").write_text("a,b,c\n1,2,3\n4,5,6\n")
    found = figures("scan table.csv --stats --columns 2,0")
    assert (found["column_names"], found["max"]) == (["c", "a"], [6, 4])
    cube = blobs(600).reshape(6, 100, 5)
    np.save("cube.npy", cube.transpose(0, 2, 1).copy())
    train, _ = members("cube.npy --feature-axis 1 --columns 3,1 --holdout 0.5")
    assert np.array_equal(read("a.h5")["data"], cube.reshape(600, 5)[train][:, [3, 1]])


@pytest.mark.parametrize("total, fraction", [(2, 0.01), (63, 0.5), (65, 0.99), (4097, 0.3), (100_001, 0.001)])
def test_a_holdout_is_exact_and_even(total, fraction):
    np.save("rows.npy", np.arange(total, dtype="f4")[:, None])
    train, held = members(f"rows.npy --holdout {fraction}")
    assert len(held) == min(max(int(fraction * total + 0.5), 1), total - 1)
    assert np.array_equal(np.sort(np.r_[train, held]), np.arange(total))
    assert (np.diff(train) > 0).all() and (np.diff(held) > 0).all()
    assert (
        np.abs(np.bincount(held // 64, minlength=total // 64 + 1)[:-1] - len(held) / total * 64).max(
            initial=0
        )
        < 3
    )
    assert figures(f"scan rows.npy --holdout {fraction} --part holdout")["rows"] == len(held)


def test_membership_is_random_and_follows_the_split_seed_alone():
    rows = blobs(64 * 2000, columns=2)
    np.save("rows.npy", rows)
    write_parts("parts", np.split(rows, [1, 1, 700, 90_000]))
    np.save("cube.npy", rows.reshape(128, 1000, 2))
    held = members("rows.npy --holdout 0.3")[1]
    for other in ("parts --threads 1", "cube.npy --memory 100M"):
        assert np.array_equal(members(f"{other} --holdout 0.3 --holdout-by row")[1], held)
    # Within five deviations: no place in a run is favoured, and neighbours and seeds are independent.
    assert np.abs(np.bincount(held % 64) - 600).max() < 5 * (2000 * 0.21) ** 0.5
    assert abs(np.mean(np.diff(held) == 1) - 18.2 / 63) < 0.012
    assert abs(np.isin(members("rows.npy --holdout 0.3 --split-seed 1")[1], held).mean() - 0.3) < 0.012


def test_sizes_of_a_huge_view_come_without_reading():
    sparse_array("huge.npy", (10**10, 10), "<f4")
    found = figures("scan huge.npy --holdout 0.25 --part train --subsample 0.5")
    assert found["rows"] == 375 * 10**7
    found = figures("scan huge.npy --stats --subsample 1e3")
    assert found["rows"] == 1000 and found["bytes_read"] < MIB


def test_rows_of_a_dense_view_share_their_reads():
    def calls():
        return int(Path("/proc/self/io").read_text().split("syscr:")[1].split()[0])

    sparse_array("rows.npy", (10**6, 4), "<f4")
    before = calls()
    succeed("scan rows.npy --stats --holdout 0.5 --part train --subsample 0.5 --columns 1")
    assert calls() - before < 2000


def test_chunks_without_a_chosen_row_are_not_read():
    cube = blobs(8 * 7000).reshape(8, 7000, 5)
    with h5py.File("cube.h5", "w") as file:
        file.create_dataset("data", data=cube, chunks=(1, 7000, 5), compression="gzip")
    held = np.unique(members("cube.h5 --holdout 0.5")[1] // 7000)
    with h5py.File("cube.h5", "r+") as file:
        for sample in held:
            file["data"].id.write_direct_chunk((sample, 0, 0), b"not gzip")
    found = figures("scan cube.h5 --stats --holdout 0.5 --part train")
    assert found["max"] == list(np.delete(cube, held, axis=0).max(axis=(0, 1)))
    refusal("scan cube.h5 --stats --holdout 0.5 --part holdout", "cube.h5")


def test_a_bad_value_is_reported_where_it_lies_in_its_file():
    cube = blobs(6 * 900).reshape(6, 900, 5)
    write_parts("parts", cube)
    view = "--holdout 0.5 --holdout-by row --columns 4,2"
    sample, row = divmod(members(f"parts {view}")[1][2000], 900)
    cube[sample, row, 2] = np.inf
    write_parts("parts", cube)
    np.save("cube.npy", cube)
    succeed(f"scan parts --stats {view} --part train")
    refusal(f"scan parts --stats {view} --part holdout", f"{sample:03}.h5: row {row}, column 2 ")
    refusal(
        f"gmm cube.npy {view} {SHORT} --checkpoint-every never -o m.h5",
        f"sample {sample}, row {row}, column 2 ",
    )


def test_samples_and_labels_are_held_out_whole_or_in_proportion():
    corpus = write_corpus(train=(5, 8))["train"]
    sample = np.repeat(np.arange(40), [len(rows) for _, _, rows in corpus])
    label = sample % 5

    def held(options):
        return members(f"data/train.csv {options}")[1]

    rows = held("--holdout 0.2")
    assert len(set(sample[rows])) == 8 and len(rows) == np.isin(sample, sample[rows]).sum()
    rows = held("--holdout 0.4 --holdout-by label")
    assert len(set(label[rows])) == 2 and len(rows) == np.isin(label, label[rows]).sum()
    assert list(np.bincount(np.unique(sample[held("--holdout 0.25 --stratify")]) % 5)) == [2] * 5
    rows = held("--holdout 0.1 --stratify --holdout-by row")
    assert len(rows) == int(0.1 * len(label) + 0.5)
    assert np.abs(np.bincount(label[rows]) - len(rows) / len(label) * np.bincount(label)).max() < 1

    train, _ = members("data/train.csv --holdout 0.2")
    fewer, same = members("data/train.csv --holdout 0.2 --subsample 7 --subsample-by sample")
    assert len(set(sample[fewer])) == 7 and np.isin(fewer, train).all()
    assert len(same) == len(sample) - len(train)


@pytest.mark.parametrize("view", ["--holdout-by label", "--holdout-by row --stratify --subsample 0.5"])
def test_results_by_sample_keep_their_keys_and_labels(view):
    corpus = write_corpus(train=(4, 3))["train"]
    rows = np.concatenate([rows for _, _, rows in corpus])[:, 1:]
    sample = np.repeat(np.arange(12), [len(rows) for _, _, rows in corpus])
    data = f"data/train.csv --columns 1-6 --holdout 0.5 {view}"
    train, _ = members(data)
    chosen, lengths = np.unique(sample[train], return_counts=True)
    speakers = [corpus[index][1] for index in chosen]
    succeed(f"gmm {data} {SHORT} --precision double -o ubm.h5")
    scores = expect(rows[train], read("ubm.h5"))[0]

    succeed(f"predict ubm.h5 {data} --part train -o rows.h5")
    found = read("rows.h5")
    assert [key.decode() for key in found["keys"]] == [corpus[index][0] for index in chosen]
    assert np.array_equal(np.diff(found["offsets"]), lengths)
    assert np.allclose(found["log_likelihood"], scores, rtol=1e-10)
    succeed(f"stats ubm.h5 {data} --part train -o stats.h5")
    assert np.allclose(read("stats.h5")["log_likelihood"], np.add.reduceat(scores, found["offsets"][:-1]))
    succeed(f"enroll ubm.h5 {data} --part train -o speakers.h5")
    assert [name.decode() for name in read("speakers.h5")["names"]] == list(dict.fromkeys(speakers))
    succeed(f"score ubm.h5 speakers.h5 {data} --part train -o scores.csv")
    trials = read_table("scores.csv")
    assert [trial["probe_subject_id"] for trial in trials[:: len(set(speakers))]] == speakers
    refusal("enroll ubm.h5 stats.h5 --subsample 5 -o x.h5", "holds statistics", status=2)


@pytest.mark.parametrize("command", ["kmeans", "gmm"])
def test_training_equals_that_on_the_written_part_and_scores_the_other(command):
    np.save("rows.npy", blobs(30_000).astype("f4"))
    view = "rows.npy --holdout 0.5"
    members(view)
    options = f"{SHORT} --restarts 2"
    succeed(f"{command} a.h5 {options} -o copy.h5")
    found = figures(f"{command} {view} {options} -o view.h5")
    assert_same_datasets("view.h5", "copy.h5")
    assert (found["rows"], found["holdout_rows"]) == (15_000, 15_000)

    model, held = read("view.h5"), read("b.h5")["data"].astype("f8")
    if command == "gmm":
        key, truth = "log_likelihood", expect(held, model)[0].mean()
    else:
        key, truth = "inertia", squared_distances(held, model["centroids"]).min(axis=1).sum()
    assert found[f"holdout_{key}"] == pytest.approx(truth, rel=1e-6)
    assert found[f"holdout_{key}"] == figures(f"predict view.h5 {view} --part holdout")[key]
    assert len(found["holdout_history"]) == 4 and found["holdout_history"][-1] == found[f"holdout_{key}"]

    again = figures(f"{command} {view} {options} -o ranks.h5", ranks=3)
    assert again["holdout_history"] == found["holdout_history"]
    assert Path("ranks.h5").read_bytes() == Path("view.h5").read_bytes()


@pytest.mark.parametrize("command, best_of", [("kmeans", np.argmin), ("gmm", np.argmax)])
def test_patience_stops_early_and_keeps_the_best_model(command, best_of):
    np.save("rows.npy", blobs(6000))
    result = succeed(f"{command} {OVERFIT} --iterations 40 -o all.h5")
    assert result.err.count(", hold-out ") == 40
    whole = figures(f"{command} {OVERFIT} --iterations 40 -o all.h5")["holdout_history"]
    end = next(index for index in range(41) if index - best_of(whole[: index + 1]) == 3)

    found = figures(f"{command} {OVERFIT} --patience 3 -o best.h5")
    assert (found["iterations"], found["best_iteration"]) == (end, end - 3)
    assert found["holdout_history"] == whole[: end + 1]
    plain = figures(f"{command} {OVERFIT} --iterations {end - 3} -o plain.h5")
    assert_same_datasets("best.h5", "plain.h5")
    scores = [key for key in plain if key.endswith(("inertia", "log_likelihood"))]
    assert len(scores) == 2 and all(found[key] == plain[key] for key in scores)
    assert (
        figures(f"{command} {OVERFIT} --patience 3 --iterations {end - 1} -o m.h5")["best_iteration"]
        == end - 3
    )


def test_a_resumed_run_remembers_the_best_model_and_its_view():
    np.save("rows.npy", blobs(6000))
    line = f"gmm {OVERFIT} --patience 200 --iterations 999 --restarts 2"
    plain = figures(f"{line} -o plain.h5")
    with started(f"{line} -o out.h5", pipesize=4096) as process:  # It cannot get far ahead of the reader.
        for awaited in ("restart 1/2", "EM 40/"):
            assert any(awaited in text for text in process.stderr)
        process.send_signal(signal.SIGTERM)
        assert finish(process).status == 75
    refusal(f"{line} --split-seed 1 -o out.h5", "--split-seed: 0 in the checkpoint, 1 now", status=2)
    refusal(f"{line} --columns 4,0-3 -o out.h5", "--columns: none in the checkpoint", status=2)
    found = figures(f"{line} -o out.h5", ranks=2)
    assert found["resumed_from_iteration"] >= 39
    assert found["holdout_history"] == plain["holdout_history"]
    assert Path("out.h5").read_bytes() == Path("plain.h5").read_bytes()


def test_both_parts_stay_within_the_memory_cap():
    sparse_array("rows.npy", (500_000, 60), "<f4")
    line = "kmeans rows.npy -k 1 --init random --iterations 1 --holdout 0.8 --memory 100M -o m.h5"
    assert measured(line)[1] <= 100 * MIB


@pytest.mark.parametrize(
    "options, part, status",
    [
        ("--holdout 0.5", "--part train or --part holdout", 2),
        ("--holdout 20", "between 0 and 1", 2),
        ("--holdout 0,2", "such as 0.1", 2),
        ("--part train", "needs --holdout", 2),
        ("--subsample 0", "a count such as", 2),
        ("--subsample 2.5", "a count such as", 2),
        ("--subsample-by sample", "needs --subsample", 2),
        ("--columns 3-1", "rising ranges", 2),
        ("--columns 1,,2", "0-19,40", 2),
        ("--columns 0-2,1", "column 1 twice", 2),
        ("--columns 0-5", "names column 5, but rows.h5 has 5", 1),
        ("--holdout 0.5 --part train --holdout-by sample", "only one sample", 1),
        ("--holdout 0.5 --part train --stratify", "needs a label", 1),
        ("--holdout 0.5 --part train --stratify --holdout-by label", "choose one", 2),
    ],
)
def test_a_view_that_cannot_be_taken_is_refused(options, part, status):
    write("rows.h5", blobs(10))
    refusal(f"scan rows.h5 {options}", part, status=status)


def test_one_is_a_count_unless_it_has_a_point_and_too_many_are_all():
    write("rows.h5", blobs(10))
    assert [figures(f"scan rows.h5 --subsample {amount}")["rows"] for amount in ("1", "1.0", "11")] == [
        1,
        10,
        10,
    ]
    assert "only 10 rows" in succeed("scan rows.h5 --subsample 11").err
    refusal("gmm rows.h5 -k 2 --patience 2 -o m.h5", "needs --holdout", status=2)
