"""The cap on memory, measured from outside. test_large.py and bench/ do the same at full size."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import MIB, figures, measured, refusal, sparse_array, succeed


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """98 MB."""
    folder = tmp_path_factory.mktemp("speakers")
    succeed(["mock", folder, "--speakers", 6, "--utterances", 2, "--rows", 17_226])
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def speakers(corpus):
    Path("data").symlink_to(corpus)


@pytest.mark.parametrize(
    ("job", "ranks"),
    [
        ("gmm -k 512 --kmeans-iterations 1 --iterations 1 --no-relocate", 0),
        ("gmm -k 64 --kmeans-iterations 1 --iterations 1 --precision double --trace t.json", 2),
        ("kmeans -k 16 --init kmeans++ --iterations 1", 0),
    ],
)
def test_a_refusal_lists_the_reservations_and_a_size_that_works(speakers, job, ranks):
    line = f"{job} data/train.csv --threads 2 -o model.h5 --memory"
    message = refusal(
        f"{line} 10M", "--memory is 10.0 MiB", "program and libraries", "read buffers", ranks=ranks
    )
    assert len(re.findall(r"^ +[\d.]+ \w*B  \w", message, re.MULTILINE)) >= 4
    size = int(re.search(r"--memory (\d+)M or more", message)[1])
    refusal(f"{line} {size - 8}M", "--memory", ranks=ranks)
    trained, peak = measured(f"{line} {size}M", ranks=ranks)
    assert peak <= size * MIB
    assert trained["peak_memory_bytes"] == pytest.approx(peak, rel=0.1)


def test_spare_memory_caches_rows_up_to_the_cap(speakers):
    line = "gmm data/train.csv -k 16 --kmeans-iterations 2 --iterations 2 --threads 2 -o model.h5"
    data_bytes = 12 * 17_226 * 60 * 8
    roomy, roomy_peak = measured(f"{line} --memory 256M")
    tight, tight_peak = measured(f"{line} --memory 96M")
    assert data_bytes <= roomy["bytes_read"] < 1.05 * data_bytes
    assert tight["bytes_read"] > 2 * data_bytes
    assert 64 * MIB < tight_peak <= 96 * MIB < roomy_peak


def test_short_memory_costs_threads_before_it_costs_the_job(speakers):
    line = "kmeans data/train.csv -k 8 --iterations 1 --threads 64 -o model.h5"
    trained, peak = measured(f"{line} --memory 96M")
    assert 1 < trained["threads"] < 64
    assert peak <= 96 * MIB


def test_scan_reads_under_a_hundredth(speakers):
    scan = figures("scan data/train.csv")
    assert 0 < scan["bytes_read"] < 0.01 * scan["rows"] * 60 * 8


def test_the_default_budget_respects_a_limit_on_address_space():
    sparse_array("large.npy", (2_500_000, 60), "<f8")
    np.save("start.npy", np.zeros((1, 60)))
    line = "kmeans large.npy --init start.npy --iterations 1 --threads 4 -o model.h5"
    assert figures(line, wrapper=f"prlimit --as={768 * MIB}")["peak_memory_bytes"] < 384 * MIB


def test_more_files_than_descriptors():
    succeed("mock data --speakers 50 --utterances 20 --rows 10 --columns 3")
    line = "gmm data/train.csv -k 2 --iterations 1 --threads 4 -o model.h5"
    assert figures(line, wrapper="prlimit --nofile=32")["samples"] == 1000
