"""Signals and lost ranks end the job, and leave the earlier model and no temporary file."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from harness import children, figures, finish, sparse_array, started
from textbook import blobs

ENDLESS = "gmm rows.npy -k 16 --iterations 100000000 --tolerance 0 -o out.h5"


@pytest.fixture(autouse=True)
def nothing_changes(in_empty_folder):
    np.save("rows.npy", blobs(50_000))
    Path("out.h5").write_bytes(b"earlier")
    yield
    assert Path("out.h5").read_bytes() == b"earlier"
    assert {path.name for path in Path().iterdir()} <= {
        "rows.npy",
        "model.h5",
        "out.h5",
        "out.h5.checkpoint",
        ".out.h5.lock",
    }


def wait_for_em(process):
    assert any(line.startswith("EM") for line in process.stderr)


def assert_stopped(process):
    result = finish(process, timeout=30)
    assert (result.status, result.out) == (75, ""), result.err
    assert result.err.count("mixtide: stopped") == 1


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"])
def test_a_signal_stops_training(name):
    with started(ENDLESS, wrapper="env --default-signal") as process:
        wait_for_em(process)
        process.send_signal(signal.Signals[name])
        assert_stopped(process)


def test_nohup_is_respected():
    with started(ENDLESS, wrapper="nohup") as process:
        wait_for_em(process)
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            finish(process, timeout=1)


def test_a_signal_to_one_rank_stops_all():
    with started(ENDLESS, ranks=3) as process:
        wait_for_em(process)
        os.kill(children(process)[-1], signal.SIGTERM)
        assert_stopped(process)


def test_a_schedulers_notice_through_mpirun_stops_all():
    with started(ENDLESS, ranks=2) as process:
        wait_for_em(process)
        process.send_signal(signal.SIGUSR2)
        assert_stopped(process)


def test_a_lost_rank_ends_the_job_and_is_named():
    with started(ENDLESS, ranks=3) as process:
        wait_for_em(process)
        os.kill(children(process)[-1], signal.SIGKILL)
        result = finish(process, timeout=30)
    assert result.status != 0
    assert "rank 2" in result.err


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_stopped_prediction_removes_its_draft(ranks):
    figures("gmm rows.npy -k 2048 --init random --iterations 0 -o model.h5")
    sparse_array("rows.npy", (10_000_000, 5), "<f4")
    with started("predict model.h5 rows.npy -o out.h5", ranks=ranks) as process:
        while not list(Path().glob("*.tmp")):
            assert process.poll() is None
            time.sleep(0.01)
        os.kill(children(process)[0] if ranks else process.pid, signal.SIGTERM)
        assert_stopped(process)
