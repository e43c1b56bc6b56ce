"""Cases that take minutes or gigabytes."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import MIB, figures, measured, read, refusal, sparse_array, succeed
from textbook import assert_sound, blobs

SLOW = {"timeout": 600}


def test_100000_files_under_256_descriptors():
    few = {"wrapper": "prlimit --nofile=256", **SLOW}
    succeed("mock data --speakers 1000 --utterances 100 --rows 4 --columns 8", **few)
    line = "gmm data/train.csv -k 8 --kmeans-iterations 2 --iterations 2 --no-relocate --memory 128M"
    trained = figures(f"{line} -o alone.h5", **few)
    assert (trained["samples"], trained["rows"]) == (100_000, 400_000)
    assert trained["peak_memory_bytes"] <= 128 * MIB
    figures(f"{line} -o shared.h5", ranks=2, **few)
    assert Path("alone.h5").read_bytes() == Path("shared.h5").read_bytes()
    figures("predict alone.h5 data/train.csv -o out.h5", ranks=2, **few)
    assert len(set(read("out.h5")["keys"])) == 100_000


@pytest.mark.parametrize("shape", [(12_500_000, 256), (2**31 + 5, 1)])
def test_indices_past_32_bits(shape):
    sparse_array("rows.npy", shape, "<i2")
    with open("rows.npy", "r+b") as file:
        file.seek(-2, 2)
        file.write(np.int16(1000).tobytes())
    start = np.zeros((2, shape[1]))
    start[1, -1] = 900
    np.save("start.npy", start)
    figures("kmeans rows.npy --init start.npy --iterations 0 --memory 128M -o model.h5", **SLOW)
    assert list(read("model.h5")["counts"]) == [shape[0] - 1, 1]


def test_the_scalable_start_keeps_to_the_cap():
    np.save("rows.npy", blobs(100_000, 64, 50).astype(np.float32))
    line = "kmeans rows.npy -k 10000 --iterations 1 --no-relocate --threads 2 --memory 256M -o model.h5"
    peak = measured(line, **SLOW)[1]
    assert peak <= 256 * MIB
    assert len(np.unique(read("model.h5")["centroids"], axis=0)) == 10_000


def test_labelling_14_million_rows_streams():
    np.save("some.npy", blobs(1000, 8))
    figures("gmm some.npy -k 8 -o model.h5")
    sparse_array("rows.npy", (14_000_000, 8), "<f4")
    line = "predict model.h5 rows.npy --posteriors 4 --threads 1 --memory 96M -o out.h5"
    assert measured(line, ranks=2, **SLOW)[1] <= 96 * MIB
    with h5py.File("out.h5") as file:
        scores = file["log_likelihood"][()]
    assert len(scores) == 14_000_000
    assert scores.min() == scores.max() < 0


def test_2048_components_on_32_threads():
    succeed("mock data --speakers 90 --utterances 1 --rows 12000 --dtype float32", **SLOW)
    line = (
        "gmm data/train.csv -k 2048 --kmeans-iterations 1 --iterations 1 --no-relocate --threads 32"
        " --memory 512M -o ubm.h5"
    )
    trained, peak = measured(line, **SLOW)
    assert trained["threads"] == 32
    assert peak <= 512 * MIB
    assert_sound(read("ubm.h5"))


def test_a_small_job_on_several_ranks_never_hangs():
    np.save("rows.npy", blobs(20_000))
    line = "gmm rows.npy -k 4 --iterations 3 --threads 2 -o model.h5"
    assert len({figures(line, ranks=2 + run % 3, timeout=30)["log_likelihood"] for run in range(40)}) == 1


def test_relocation_with_checkpoints_keeps_to_the_least_cap_that_is_accepted():
    np.save("rows.npy", np.random.default_rng(0).normal(size=(12_000, 256)).astype(np.float32))
    line = "kmeans rows.npy -k 2500 --iterations 1 --checkpoint-every 0.3s -o model.h5"
    cap = int(re.search(r"--memory (\d+)M or more", refusal(f"{line} --memory 10M"))[1])
    assert measured(f"{line} --memory {cap}M", **SLOW)[1] <= cap * MIB
