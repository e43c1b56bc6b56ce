"""Kaldi's archives, lists and models, and HTK's files."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
from harness import figures, read, refusal, succeed, write
from writers import assert_reads, kaldi_binary, kaldi_text, random_rows, write_file, write_htk, write_kaldi

KALDI = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", "")) / "formats" / "kaldi"


@pytest.mark.parametrize("encode", [kaldi_binary, kaldi_text])
def test_archives_lists_and_ranges(encode):
    a, b = random_rows(7, 4), random_rows(20_000, 4, dtype="f8")
    places = write_kaldi("feats/x.ark", {"a": a, "none": a[:0], "b": b}, encode)
    for name in ("feats/x.ark", "feats/x.scp"):
        assert assert_reads([name, "--threads", 3], np.concatenate([a, b])) == ["a", "none", "b"]
    assert assert_reads("feats/x.ark --dataset b", b) == ["b"]

    # Both ends count, and Kaldi forgives a last row that is up to three too late.
    ranges = {"p": ("b", "[9000:19999,1:2]"), "q": ("a", "[3:9,2:3]"), "r": ("a", "[:,0:1]")}
    lines = [
        f"{key}\t{places[name].removeprefix('feats/')}{part} \r\n" for key, (name, part) in ranges.items()
    ]
    Path("part.scp").write_text("\ufeff" + "\n".join(lines))
    expected = np.concatenate([b[9000:, 1:3], a[3:, 2:], a[:, :2]])
    assert assert_reads("part.scp --root feats", expected) == ["p", "q", "r"]


def test_a_list_may_name_whole_files_of_any_format():
    rows = random_rows(5, 3)
    write_file("one.mat", kaldi_binary(rows))
    write_htk("a b.htk", rows)
    np.save("c.npy", rows)
    Path("x.scp").write_text("first one.mat\nsecond a b.htk\nc.npy\nlast one.mat[1:2]\n")
    assert assert_reads("x.scp", np.concatenate([rows] * 3 + [rows[1:3]])) == [
        "first",
        "second",
        "c.npy",
        "last",
    ]


def test_vectors_are_columns_or_rows():
    vectors = random_rows(3, 5)
    write_kaldi("x.ark", dict(zip("abc", vectors, strict=True)))
    write_file("text.ark", b"a  [ 1 2.5 ]\nb [ 3 4 ]\n")
    assert "vectors" in succeed("scan x.scp").err
    assert_reads("x.scp", vectors.reshape(-1, 1))
    assert_reads("x.ark --feature-axis 0", vectors)
    assert_reads("text.ark --feature-axis 0", [[1, 2.5], [3, 4]])


@pytest.mark.parametrize("entry", ["touch ran |", "touch ran|[0:1]", "| touch ran"])
def test_a_pipe_is_refused_and_not_run(entry):
    Path("x.scp").write_text(f"\nkey {entry}\n")
    refusal("scan x.scp --on-error skip", "x.scp", "line 2", "shell pipe")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("x.ark:2[0:10]", "outside the matrix, which is 7 x 4"),
        ("x.ark:2[7:8]", "outside the matrix"),
        ("x.ark:2[0:1,0:4]", "outside the matrix"),
        ("x.ark:2[3:1]", "FIRST:LAST"),
        ("x.ark:5", "no Kaldi matrix begins"),
        ("x.ark:5000", "another archive"),
        ("y.ark:2", "working folder"),
    ],
)
def test_a_bad_entry_is_named_with_its_line(entry, cause):
    write_kaldi("x.ark", {"a": random_rows(7, 4)})
    Path("x.scp").write_text(f"a x.ark:2\nb {entry}\n")
    refusal("scan x.scp", "line 2", "x.scp", cause)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (kaldi_binary(random_rows(3, 2))[:-1], "truncated"),
        (b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 2**31 - 1), "impossible size"),
        (b"\0BCM " + struct.pack("<ffii", 0, 1, 2**31 - 1, 2), "truncated"),
        (b"\0B\4\1\0\0\0\4\7\0\0\0", "integers"),
        (b" [\n 1 2\n 3 ]\n", "row 2"),
        (b" [\n 1 2\n", "closing bracket"),
        (b" [\n 1 two ]\n", "'two' is not a number"),
    ],
)
def test_a_bad_matrix_is_named_or_skipped(matrix, cause):
    write_file("x.ark", b"good " + kaldi_binary(random_rows(4, 2)) + b"bad " + matrix)
    refusal("scan x.ark --stats", "x.ark", "bad", cause)
    scan = figures("scan x.ark --stats --on-error skip")
    assert (scan["rows"], scan["skipped"]) == (4, 1)


def test_the_catalog_cache_tells_the_entries_of_one_archive_apart():
    rows = random_rows(1200, 2)
    write_kaldi("x.ark", {f"u{i}": row[None] for i, row in enumerate(rows)}, kaldi_text)
    for _ in range(3):
        assert_reads("x.scp --scratch cache", rows)
    lines = Path("x.scp").read_text().splitlines(keepends=True)
    Path("x.scp").write_text("".join(lines[:1] + lines[:0:-1]))
    assert_reads("x.scp --scratch cache", np.concatenate([rows[:1], rows[:0:-1]]))
    assert list(Path("cache").rglob("catalog-v*"))


@pytest.mark.skipif(not KALDI.is_dir(), reason="MIXTIDE_REFERENCE_DATA does not name the data")
@pytest.mark.parametrize("name", ["diag.dubm", "diag.dubm.txt"])
def test_kaldis_model_has_its_listed_values_and_scores_frames_as_in_kaldi(name):
    succeed(["predict", KALDI / name, KALDI / "float.ark", "-o", "scores.h5"])
    words = (KALDI / "diag.loglikes.txt").read_text().split()
    theirs = [float(word) for word in words if word.startswith("-")]
    np.testing.assert_allclose(read("scores.h5")["log_likelihood"], theirs, rtol=1e-5)

    succeed(["gmm", KALDI / "float.ark", "--init", KALDI / name, "--iterations", 0, "-o", "model.h5"])
    model = read("model.h5")
    lines = (KALDI.parent / "README.md").read_text().splitlines()
    first = next(i for i, line in enumerate(lines) if line.startswith("| kaldi/diag.dubm"))
    parts = [model["means"], model["covariances"], model["weights"][None]]
    for line, values in zip(lines[first : first + 3], parts, strict=True):
        sums, order = line.split("|")[4:6]
        np.testing.assert_allclose(values.sum(axis=0), np.array(sums.split(","), float), rtol=1e-5)
        assert values[:, 0] @ np.arange(1, len(values) + 1) == pytest.approx(float(order), rel=1e-5)


def test_a_model_goes_to_kaldis_formats_and_back():
    np.save("x.npy", random_rows(20, 3))
    model = {
        "weights": [0.25, 0.75],
        "means": random_rows(2, 3),
        "covariances": random_rows(2, 3, seed=1) ** 2,
    }
    write("start.h5", **model)
    succeed("gmm x.npy --init start.h5 --iterations 0 -o model.h5")
    for form in ("kaldi", "kaldi-text"):
        succeed(f"convert model.h5 --to {form} -o {form}.dubm")
        succeed(f"convert {form}.dubm -o {form}.h5")
    assert Path("kaldi.h5").read_bytes() == Path("kaldi-text.h5").read_bytes()
    for name, values in model.items():
        np.testing.assert_allclose(read("kaldi.h5")[name], values, rtol=2e-7)

    write_file("short.dubm", Path("kaldi.dubm").read_bytes()[:-20])
    refusal("info short.dubm", "short.dubm", "truncated")
    write_file("final.mdl", b"\0B<TransitionModel> ")
    refusal("predict final.mdl x.npy", "final.mdl", "init-ubm")
    write("start.h5", **model | {"covariances": np.full((2, 3), 1e60)})
    succeed("gmm x.npy --init start.h5 --iterations 0 -o wide.h5")
    refusal("convert wide.h5 --to kaldi -o wide.dubm", "wide.dubm", "float32")


def test_htk_in_either_byte_order_and_compressed():
    rows = random_rows(30_000, 3)
    write_htk("all/a.mfc", rows)
    write_htk("all/b.htk", rows, "<")
    scale, shift = np.float32([[300, 200, 100], [5, -7, 0]])
    codes = np.round(rows * scale - shift).astype(">i2")
    header = struct.pack(">iihh", len(rows) + 4, 100_000, 6, 6 | 0o2000 | 0o10000)
    write_file("all/c.plp", header + np.array([scale, shift], ">f4").tobytes() + codes.tobytes() + b"\0\0")
    assert_reads("all", np.concatenate([rows, rows, (codes.astype("f4") + shift) / scale]))

    write_file("short.htk", Path("all/a.mfc").read_bytes()[:-1])
    refusal("scan short.htk", "short.htk", "truncated")
    write_file("wave.htk", struct.pack(">iihh", 2, 625, 2, 0) + bytes(4))
    refusal("scan wave.htk", "waveform")
