"""A stall ends the job with one message and no process left; the summary says where the time went."""

import os
import signal
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, children, figures, finish, refusal, run, started, succeed
from textbook import blobs

ENDLESS = "gmm rows.npy -k 16 --iterations 100000000 --tolerance 0 -o out.h5 --threads 1 --stall-timeout 2s"
HOST = socket.gethostname()


@pytest.fixture(autouse=True)
def rows(in_empty_folder):
    np.save("rows.npy", blobs(50_000))


def engine_case(name, ranks):
    return run(f"--gtest_filter=Stall.{name}", program=BUILD / "bin" / "engine_mpi_test", ranks=ranks)


def assert_stalled(result, *parts):
    assert result.status == 75, result.err
    assert result.err.count("mixtide: stalled: ") == 1, result.err
    assert all(part in result.err for part in parts), result.err


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("rank", [0, 2])
def test_a_frozen_rank_is_named(rank):
    with started(ENDLESS, ranks=3) as process:
        assert any(line.startswith("EM") for line in process.stderr)
        pids = children(process)
        mark = f"\0PMIX_RANK={rank}\0".encode()
        (frozen,) = (pid for pid in pids if mark in Path(f"/proc/{pid}/environ").read_bytes())
        os.kill(frozen, signal.SIGSTOP)
        assert_stalled(finish(process, timeout=60), f"rank {rank} on {HOST} has been silent for 2s")
    for _ in range(100):
        time.sleep(0.05 * any(map(is_running, pids)))
    assert not any(map(is_running, pids))


def test_a_suspended_job_goes_on():
    with started(ENDLESS, ranks=2) as process:
        assert any(line.startswith("EM") for line in process.stderr)
        for number, seconds in (signal.SIGSTOP, 3), (signal.SIGCONT, 1), (signal.SIGTERM, 0):
            for pid in children(process):
                os.kill(pid, number)
            time.sleep(seconds)
        result = finish(process, timeout=30)
    assert "mixtide: stopped" in result.err
    assert "stalled" not in result.err


@pytest.mark.parametrize("ranks", [0, 3])
def test_hung_reads_give_one_message(ranks):
    assert_stalled(engine_case("EveryReadHangs", ranks), f" on {HOST} has been reading file 0 for over 2s")


def test_a_lost_message_ends_the_job():
    assert_stalled(engine_case("AllWaitForAMessageThatNeverComes", 3), "waited for one another")


def test_a_busy_rank_and_a_long_pass_are_no_stall():
    result = engine_case("NoneIfARankIsBusyOrAPassIsLong", 3)
    assert result.status == 0, result.err
    assert result.out.count("1 test from 1 test suite ran") == 3


@pytest.mark.parametrize("text", ["0.1s", "soon"])
def test_a_bad_timeout_is_refused(text):
    refusal(f"scan rows.npy --stall-timeout {text}", "--stall-timeout", status=2)


def test_the_summary_accounts_for_the_time():
    line = "gmm rows.npy -k 64 --iterations 5 --threads 1 -o out.h5"
    found = figures(line, ranks=2)
    parts = [found[f"{part}_seconds"] for part in ("read", "compute", "wait", "reduce")]
    assert min(parts) >= 0
    assert 0 < found["compute_seconds"] < sum(parts) <= found["seconds"] + 0.01
    assert found["slowest_host"] == HOST
    assert 0 < found["slowest_speed"] <= 1
    text = succeed(line, ranks=2).out
    assert all(part in text for part in ("time spent", "compute", f"{HOST} (rank "))
    assert "storage" not in text
