"""The files that `split` writes. test_views.py covers which rows go where."""

import errno
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import BUILD, figures, read, refusal, run, sparse_array, succeed, write, write_parts
from textbook import blobs

OUTPUTS = "--train a.h5 --test b.h5"


def assert_whole(rows):
    """Every row is there once, bit for bit, where /index says that it came from."""
    parts = read("a.h5"), read("b.h5")
    assert np.array_equal(np.sort(np.concatenate([part["index"] for part in parts])), np.arange(len(rows)))
    for part in parts:
        assert part["data"].dtype == rows.dtype
        assert part["data"].tobytes() == rows[part["index"]].tobytes()


def contents():
    return Path("a.h5").read_bytes(), Path("b.h5").read_bytes()


def faulty(plan):
    return ["env", f"LD_PRELOAD={BUILD}/tests/integration/libflaky.so", f"FLAKY={plan}"]


@pytest.mark.parametrize("kind", ["f2", "f4", "f8", "i1", "i2", ">i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_the_stored_type_is_kept(kind):
    native = np.dtype(kind).newbyteorder("=")
    if kind == "f2":
        values = np.arange(1 << 16, dtype="u2").view("f2")
        values = values[np.isfinite(values)]
    elif native.kind == "f":
        values = np.r_[blobs(100).ravel(), -0.0, 1e-42].astype(kind)
    else:
        least, most = max(np.iinfo(native).min, 1 - 2**53), min(np.iinfo(native).max, 2**53 - 1)
        values = np.r_[least, most, np.random.default_rng(0).integers(least, most, 500)].astype(kind)
    np.save("rows.npy", values.reshape(-1, 2))
    assert figures(f"split rows.npy --holdout 0.3 --shuffle {OUTPUTS}")["type"] == native.name
    assert_whole(values.reshape(-1, 2).astype(native))
    assert figures("scan a.h5")["types"] == [native.name]


def test_what_cannot_keep_its_type_is_widened_with_a_warning_or_refused():
    write_parts("parts", [np.full((5, 2), 7, "i2"), np.full((5, 2), 0.5, "f2")])
    assert "written as float32" in succeed(f"split parts --holdout 0.5 {OUTPUTS}").err
    assert_whole(np.repeat(np.array([7, 0.5], "f4"), 10).reshape(10, 2))
    write("big.h5", np.array([[1, 2], [3, 2**53 + 1]]))
    refusal(f"split big.h5 --holdout 0.5 {OUTPUTS}", "big.h5: row 1, column 1 ", "exactly")


def test_a_shuffle_mixes_sorted_rows_and_gives_the_same_bytes_on_any_ranks():
    total = 2_500_000  # Several tiles and buckets.
    rows = np.arange(total, dtype="f4")[:, None]
    np.save("rows.npy", rows)
    line = f"split rows.npy --holdout 0.4 {OUTPUTS}"
    plain = figures(line, ranks=2)
    assert_whole(rows)
    in_order = read("a.h5")["index"]
    assert plain["bytes_read"] < 1.1 * total * (4 + 12) + (4 << 20)  # The source once, and the outputs once.

    assert figures(f"{line} --shuffle")["checksum"] == plain["checksum"]
    assert_whole(rows)
    order = read("a.h5")["index"]
    assert np.array_equal(np.sort(order), in_order)
    # Chi-squared of where rows came from against where they went; 99 x 99 degrees of freedom.
    table = np.bincount(order * 100 // total * 100 + np.arange(len(order)) * 100 // len(order))
    assert abs(((table - table.mean()) ** 2 / table.mean()).sum() - 99**2) < 5 * 2**0.5 * 99
    assert abs(np.corrcoef(order[:-1], order[1:])[0, 1]) < 5 / len(order) ** 0.5

    alone = contents()
    succeed(f"{line} --shuffle --threads 1", ranks=3)
    assert contents() == alone


def test_the_files_say_how_they_were_made():
    write("rows.h5", blobs(100))
    found = figures(f"split rows.h5 --holdout 0.2 --subsample 30 --columns 1-2 {OUTPUTS}")
    assert (found["rows"], found["holdout_rows"], found["columns"]) == (30, 20, 2)
    with h5py.File("a.h5") as train, h5py.File("b.h5") as test:
        assert np.array_equal(train["data"], blobs(100)[train["index"], 1:3])
        assert (train.attrs["format_version"], train.attrs["kind"]) == (1, "split")
        assert (train.attrs["part"], train.attrs["subsample"]) == ("train", "30")
        assert test.attrs["part"] == "holdout" and "subsample" not in test.attrs


def test_a_full_disk_is_noticed_before_any_row_is_read():
    sparse_array("huge.npy", (5 * 10**11, 8), "|i1")
    for more in ("", "--dry-run"):
        refusal(f"split huge.npy --holdout 0.5 {OUTPUTS} {more}", "would take", "free", "needs no copy")


def test_a_failure_leaves_both_earlier_files():
    rows = blobs(50_000)
    np.save("rows.npy", rows)
    succeed(f"split rows.npy --holdout 0.1 {OUTPUTS}")
    earlier = contents()
    line = f"split rows.npy --holdout 0.5 {OUTPUTS}"
    refusal(line, "read back differ", wrapper=faulty(".mixtide- 0 1000000 0"))
    rows[-1, 1] = np.nan
    np.save("rows.npy", rows)
    refusal(line, "row 49999, column 1 ", ranks=2)
    assert contents() == earlier


def test_both_files_appear_or_neither():
    np.save("rows.npy", blobs(100))
    succeed(f"split rows.npy --holdout 0.1 {OUTPUTS}")
    earlier, failures = contents(), []
    for call in range(20):
        result = run(f"split rows.npy --holdout 0.5 {OUTPUTS}", wrapper=faulty(f"b.h5 {call} 1 {errno.EIO}"))
        assert sorted(os.listdir()) == ["a.h5", "b.h5", "rows.npy"]
        changed = [now != before for now, before in zip(contents(), earlier, strict=True)]
        assert changed == [result.status == 0] * 2
        if "flaky: failed" not in result.err:
            break
        failures.append(result.status)
        succeed(f"split rows.npy --holdout 0.1 {OUTPUTS}")
    assert failures[-1] == 1  # The last call is the second rename.


@pytest.mark.parametrize(
    "options, part",
    [
        (OUTPUTS, "--holdout is missing"),
        ("--holdout 0.5 --train a.h5", "--test is missing"),
        (f"--holdout 0.5 --part train {OUTPUTS}", "no --part"),
        ("--holdout 0.5 --train a.h5 --test ./a.h5", "would overwrite"),
        ("--holdout 0.5 --train a.h5 --test parts/001.h5", "would overwrite"),
    ],
)
def test_wrong_usage(options, part):
    write_parts("parts", [blobs(5), blobs(5)])
    refusal(f"split parts {options}", part, status=2)
