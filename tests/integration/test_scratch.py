"""Compressed rows that do not fit in memory are decoded once, into --scratch."""

import os
import resource
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import figures, refusal, succeed

TRAIN = "gmm rows.h5 -k 3 --init random --iterations 6 --tolerance 0 --memory 72M --threads 2"


@pytest.fixture(autouse=True)
def rows(in_empty_folder):
    """64 MB, in chunks that do not line up with blocks."""
    with h5py.File("rows.h5", "w") as file:
        values = np.random.default_rng(0).integers(-100, 100, size=(20_000, 50)).repeat(8, axis=0)
        file.create_dataset("data", data=values.astype(float), chunks=(3000, 20), compression="lzf")


def decoded_times(line, **options):
    succeed(line, wrapper=["strace", "-f", "-qq", "-y", "-e", "pread64", "-A", "-o", "calls"], **options)
    calls = Path("calls").read_text().splitlines()
    Path("calls").unlink()
    # A call that another thread interrupts is logged in two parts, so count them rather than their bytes.
    return sum("rows.h5>" in call for call in calls)


@pytest.mark.parametrize("view", ["", "--holdout 0.3 --columns 0-47"])
def test_each_chunk_is_read_once_and_the_model_is_the_same(view):
    once = decoded_times(f"{TRAIN} {view} -o cached.h5".replace("72M", "1G"))
    assert decoded_times(f"{TRAIN} {view} -o again.h5") > 2 * once
    assert decoded_times(f"{TRAIN} {view} --scratch disk -o copied.h5") < 1.2 * once
    succeed(f"{TRAIN} {view} --scratch disk -o ranks.h5".replace("72M", "84M"), ranks=2)
    assert len({Path(name).read_bytes() for name in ("cached.h5", "again.h5", "copied.h5", "ranks.h5")}) == 1
    assert os.listdir("disk") == []


def test_a_full_scratch_disk_costs_only_time():
    plain = succeed(f"{TRAIN} -o plain.h5")
    assert "--scratch" in plain.err
    limit = (20 << 20,) * 2
    result = succeed(
        f"{TRAIN} --scratch disk -o full.h5",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )
    assert result.err.count("warning: --scratch disk: File too large") == 1
    assert Path("full.h5").read_bytes() == Path("plain.h5").read_bytes()
    assert figures(f"{TRAIN} --scratch disk --dry-run")["cached_fraction"] < 0.5
    refusal(f"{TRAIN} --scratch rows.h5 -o x.h5", "rows.h5")
