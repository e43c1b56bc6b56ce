"""Bad input ends all ranks with one message, and leaves an earlier model as it was."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import figures, read, refusal, run, sparse_array, write, write_parts
from textbook import assert_sound, blobs

TRAIN = "gmm list.txt -k 4 --iterations 2 -o model.h5"
LAST = "data/005.h5"  # Of three ranks, the last reads it.
on_any_ranks = pytest.mark.parametrize("ranks", [0, 3])


@pytest.fixture(autouse=True)
def data(in_empty_folder):
    write_parts("data", np.split(blobs(18_000), 6))
    Path("list.txt").write_text("".join(f"data/{index:03}.h5\n" for index in range(6)))
    Path("model.h5").write_bytes(b"an earlier model")
    yield
    assert Path("model.h5").read_bytes() == b"an earlier model"


def spoil(value):
    with h5py.File(LAST, "r+") as file:
        file["array"][2987, 3] = value


FAULTS = {
    "missing": (lambda: os.remove(LAST), [LAST, "no such file", "line 6 of list.txt"]),
    "truncated": (lambda: os.truncate(LAST, 50_000), [LAST, "truncated"]),
    "no bytes": (lambda: os.truncate(LAST, 0), [LAST, "empty"]),
    "not HDF5": (lambda: Path(LAST).write_text("<html>Not found</html>\n" * 100), [LAST, "HDF5"]),
    "a pipe": (lambda: (os.remove(LAST), os.mkfifo(LAST)), [LAST]),
    "another width": (lambda: write(LAST, blobs(10, 7)), [LAST, "7 columns", "data/000.h5", "5"]),
    "two arrays": (lambda: write(LAST, left=blobs(9), right=blobs(9)), [LAST, "left", "right", "--dataset"]),
    "NaN": (lambda: spoil(np.nan), [LAST, "row 2987, column 3", "NaN"]),
    "infinity": (lambda: spoil(-np.inf), [LAST, "row 2987, column 3", "infinite"]),
    "too large": (lambda: spoil(1e101), [LAST, "row 2987, column 3", "1e+100"]),
    "empty list": (lambda: Path("list.txt").write_text(""), ["list.txt"]),
    "only a header": (lambda: Path("list.txt").write_text("path,speaker\n"), ["list.txt"]),
    "no list": (lambda: os.remove("list.txt"), ["list.txt", "no such file"]),
}


@on_any_ranks
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_file(fault, ranks):
    plant, parts = FAULTS[fault]
    plant()
    refusal(TRAIN, *parts, ranks=ranks)


def test_common_mistakes_are_named():
    np.savez("rows.npz", blobs(9))
    Path("zips.txt").write_text("rows.npz\n")
    for name in ["rows.npz", "zips.txt"]:
        refusal(f"scan {name}", "rows.npz", "zip archive", ".npy")
    Path("stems.txt").write_text("data/000\n")
    refusal("scan stems.txt --extension h5", "data/000h5", "write .h5")
    Path("feats.txt").write_text("utt1 data/000.h5\n")
    refusal("scan feats.txt", "line 1", "a key before the path", '"label path"')
    Path("feats.txt").write_text("label path\nutt1 data/000.h5\n")
    assert figures("scan feats.txt")["rows"] == 3000
    figures("gmm data -k 2 --iterations 1 -o data/model.h5")
    for options in ["", "--dataset array"]:
        refusal(f"scan data {options}", "data/model.h5", "mixtide model", "outside the input folder")


def test_the_message_survives_the_launchers_own_timing():
    spoil(np.nan)
    refusal(TRAIN, LAST, ranks=2, env={"OMPI_MCA_odls_base_sigkill_timeout": "1"})


@on_any_ranks
def test_every_command_that_reads_rows_checks_them(ranks):
    figures("kmeans list.txt -k 2 -o good.h5")
    spoil(np.nan)
    for line in (
        "scan list.txt --stats",
        "kmeans list.txt -k 2 -o model.h5",
        "predict good.h5 data -o model.h5",
    ):
        refusal(line, LAST, "row 2987, column 3", ranks=ranks)


@on_any_ranks
def test_fewer_rows_than_components(ranks):
    refusal(f"gmm {LAST} -k 3001 -o model.h5", LAST, "3000", "3001", ranks=ranks)


@pytest.mark.parametrize(
    ("option", "ranks"),
    [
        ("-o nowhere/m.h5", 0),
        ("-o nowhere/m.h5", 3),
        ("-o /proc/m.h5", 0),  # Not even root may write there.
        ("-o list.txt/m.h5", 0),
        ("-o folder", 0),
        ("-o model.h5 --trace nowhere/t.json", 3),
        ("-o model.h5 --graph nowhere/g.dot", 0),
    ],
)
def test_an_unwritable_output_is_found_before_any_row_is_read(option, ranks):
    spoil(np.nan)
    os.mkdir("folder")
    assert "NaN" not in refusal(f"gmm list.txt -k 4 {option}", option.split()[-1], ranks=ranks)


def test_a_failed_write_keeps_the_earlier_file():
    figures("kmeans data -k 2 -o good.h5")
    small_files = "prlimit --fsize=1000"
    refusal(TRAIN, "model.h5", "too large", wrapper=small_files)
    refusal("predict good.h5 data -o model.h5", "model.h5", wrapper=small_files)


def test_results_that_cannot_be_printed_are_a_failure():
    with open("/dev/full", "w") as full:
        result = run("scan data", stdout=full)
    assert result.status == 1
    assert "standard output" in result.err


@pytest.mark.parametrize("output", ["list.txt", LAST, "data/../data/005.h5", "link.h5"])
def test_an_output_never_replaces_an_input(output):
    Path("link.h5").symlink_to(LAST)
    before = Path(output).read_bytes()
    refusal(f"gmm list.txt -k 4 -o {output}", output, "overwrite", status=2)
    assert Path(output).read_bytes() == before


def test_predictions_never_replace_their_model():
    figures("kmeans data -k 2 -o good.h5")
    refusal("predict good.h5 data -o good.h5", "overwrite", status=2)


@on_any_ranks
def test_a_bad_model_or_start(ranks):
    refusal("info model.h5", "model.h5", ranks=ranks)
    refusal(f"predict {LAST} data", LAST, ranks=ranks)
    write("start.h5", weights=[0.5, 0.5], means=np.zeros((2, 5)), covariances=-np.ones((2, 5)))
    refusal("gmm data --init start.h5 -o model.h5", "start.h5", "variance", ranks=ranks)


def test_a_model_of_a_later_format_is_refused():
    figures("kmeans data -k 2 -o later.h5")
    with h5py.File("later.h5", "r+") as file:
        file.attrs["format_version"] = 99
    refusal("info later.h5", "later.h5", "99")


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("", "command"),
        ("gmn data", "Did you mean gmm?"),
        ("gmm -k 2 -o model.h5", "INPUT"),
        ("gmm data -o model.h5", "-k"),
        ("gmm data -k 2", "-o"),
        ("gmm data -k 0 -o model.h5", "--components"),
        ("gmm data -k 2 -o model.h5 --iteration 3", "Did you mean --iterations?"),
        ("gmm data -k 2 -o model.h5 --iterations -3", "--iterations"),
        ("gmm data -k 2 -o model.h5 --memory lots", "--memory"),
        ("gmm data -k 2 -o model.h5 --update mean", "Did you mean means?"),
        ("gmm data -k 2 -o model.h5 --init k-means", "Did you mean kmeans?"),
        ("gmm data -k 2 -o model.h5 --trace model.h5", "overwrite"),
        ("gmm data -k 2 -o model.h5 --quiet --verbose", "--quiet"),
        ("gmm data -k 2 -o model.h5 --init three.npy", "3"),
        ("kmeans data -o model.h5 --init three.npy --restarts 2", "--restarts"),
    ],
)
def test_wrong_usage(line, part):
    np.save("three.npy", blobs(3))
    refusal(line, part, "--help", status=2)


def test_wrong_usage_is_said_once_under_mpirun():
    refusal("gmm data -k many -o model.h5", "many", status=2, ranks=3)


@pytest.mark.parametrize(("option", "limit"), [("-k", 65_536), ("--restarts", 10_000), ("--threads", 1024)])
def test_limits_on_options(option, limit):
    sparse_array("tall.npy", (70_000, 2), "<f4")
    line = f"kmeans tall.npy --dry-run {'' if option == '-k' else '-k 2'} {option}"
    assert figures(f"{line} {limit}")["rows"] == 70_000
    refusal(f"{line} {limit + 1}", str(limit), status=2)


@pytest.mark.parametrize(
    ("key", "limit", "shape"),
    [
        ("columns", 16_384, lambda count: (2, count)),
        ("rows", 10**12, lambda count: (count, 1)),
        ("samples", 10**9, lambda count: (count, 1, 1)),
    ],
)
def test_limits_on_data(key, limit, shape):
    for name, count in (("at.h5", limit), ("past.h5", limit + 1)):
        with h5py.File(name, "w") as file:
            file.create_dataset("array", shape(count), "f4", chunks=True)
    assert figures("scan at.h5")[key] == limit
    refusal("gmm past.h5 -k 2 -o model.h5", "past.h5", key, str(limit))


@on_any_ranks
def test_empty_samples_constant_columns_and_duplicate_rows_train(ranks):
    rows = np.repeat(blobs(3000), 3, axis=0)
    rows[:, 1] = 7.25
    write_parts("odd", [rows[:0], rows[:5000], rows[:0], rows[5000:], rows[:0]])
    trained = figures("gmm odd -k 4 -o odd.h5", ranks=ranks)
    assert (trained["samples"], trained["rows"], trained["converged"]) == (5, 9000, True)
    model = read("odd.h5")
    assert_sound(model)
    assert model["means"][:, 1] == pytest.approx(7.25, abs=1e-12)
    assert model["covariances"][:, 1] == pytest.approx(1e-6, rel=1e-9)
