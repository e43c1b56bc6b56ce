"""What a user sees of checkpoints, time limits and the lock on an output."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import figures, finish, refusal, run, started, succeed
from textbook import blobs

CHECKPOINT = Path("out.h5.checkpoint")
TRAIN = "gmm rows.npy -k 16 --kmeans-iterations 3 --tolerance 0 -o out.h5"
ENDLESS = f"{TRAIN} --iterations 100000000"


@pytest.fixture(autouse=True)
def rows(in_empty_folder):
    np.save("rows.npy", blobs(50_000))


def interrupt(line, after="EM 3/", how=signal.SIGTERM):
    """Returns how many EM iterations it reported."""
    with started(line) as process:
        seen = ""
        while after not in seen:
            seen += process.stderr.readline()
            assert process.poll() is None, seen
        process.send_signal(how)
        seen += process.stderr.read()
        assert process.wait() == (-how if how == signal.SIGKILL else 75), seen
    return seen.count("log-likelihood")


def plain_model(line):
    succeed(line.replace("out.h5", "plain.h5") + " --checkpoint-every never")
    return Path("plain.h5").read_bytes()


def stored():
    return {path.name: path.read_bytes() for path in CHECKPOINT.iterdir()}


@pytest.mark.parametrize("ranks", [0, 3])
def test_resumes_with_another_limit_on_iterations_and_cleans_up(ranks):
    done = interrupt(ENDLESS)
    line = f"{TRAIN} --iterations {done + 4}"
    found = figures(line, ranks=ranks)
    assert done - 1 <= found["resumed_from_iteration"] <= done
    assert found["iterations"] == done + 4
    assert sorted(os.listdir()) == ["out.h5", "rows.npy"]
    assert Path("out.h5").read_bytes() == plain_model(line)
    assert "resumed_from_iteration" not in figures(line)


@pytest.mark.parametrize(
    "line",
    [
        "gmm rows.npy -k 600 --kmeans-iterations 2 --iterations 3 --restarts 2 -o out.h5",
        "kmeans rows.npy -k 3000 --init kmeans++ --iterations 4 --restarts 3 -o out.h5",
    ],
)
def test_short_time_limits_add_up_to_the_same_model(line):
    limit = figures(line)["seconds"] / 6
    expected = Path("out.h5").read_bytes()
    Path("out.h5").unlink()
    for attempt in range(100):
        # The limit grows, so that a machine that has become busy still gets past its start-up.
        result = run(f"{line} --time-limit {limit * 1.1**attempt:.4f}s --threads {1 + attempt % 2}")
        if result.status != 75:
            break
        assert "time limit" in result.err
        assert not Path("out.h5").exists()
    assert result.status == 0, result.err
    assert "Resuming" in result.err
    assert Path("out.h5").read_bytes() == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (ENDLESS.replace("16", "17"), "-k: 16 in the checkpoint, 17 now"),
        (f"{ENDLESS} --seed 4", "--seed: 0 in the checkpoint, 4 now"),
        (f"{ENDLESS} --variance-floor 0.5", "--variance-floor: default in the checkpoint, 0.5 now"),
        ("kmeans rows.npy -k 16 -o out.h5", "command: gmm in the checkpoint, kmeans now"),
        (ENDLESS.replace("rows.npy", "rows.npy rows.npy"), "rows: 50000 in the checkpoint, 100000 now"),
        (f"{TRAIN} --iterations 1", "--iterations 100000000, not 1"),
    ],
)
def test_a_checkpoint_for_something_else_is_kept(change, message):
    interrupt(ENDLESS)
    before = stored()
    refusal(change, "out.h5.checkpoint", message, "--fresh", status=2)
    assert stored() == before


def test_changed_rows_or_another_start_are_noticed_and_fresh_discards():
    np.save("start.npy", blobs(16))
    interrupt(f"{ENDLESS} --init start.npy")
    np.save("start.npy", blobs(16) + 1)
    refusal(f"{ENDLESS} --init start.npy", "--init: given centroids", status=2)
    np.save("start.npy", blobs(16))
    np.save("rows.npy", blobs(50_000) + 1)
    refusal(f"{ENDLESS} --init start.npy", "files' names, order, sizes or times", status=2, ranks=2)
    assert "resumed_from_iteration" not in figures(f"{TRAIN} --iterations 2 --fresh")
    assert not CHECKPOINT.exists()


def test_more_iterations_cannot_apply_to_a_finished_restart():
    interrupt(f"{TRAIN} --iterations 5 --restarts 10000", after="restart 2/")
    refusal(f"{TRAIN} --iterations 6 --restarts 10000", "finished a restart", status=2)


@pytest.mark.parametrize("entry", ["odd", "even"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:99] + b"?!" + data[101:]])
def test_a_damaged_checkpoint_gives_way_to_the_other(entry, damage):
    done = interrupt(f"{ENDLESS} --checkpoint-every iteration", how=signal.SIGKILL)
    (CHECKPOINT / entry).write_bytes(damage((CHECKPOINT / entry).read_bytes()))
    line = f"{TRAIN} --iterations {done + 2}"
    assert f"{entry}: it is damaged" in succeed(line).err
    assert sorted(os.listdir()) == ["out.h5", "rows.npy"]
    assert Path("out.h5").read_bytes() == plain_model(line)


def test_without_a_whole_checkpoint_the_user_decides():
    interrupt(ENDLESS)
    for path in CHECKPOINT.iterdir():
        path.write_bytes(b"")
    refusal(ENDLESS, "damaged", "--fresh")


def test_the_advice_after_a_stop_keeps_the_work():
    assert "again, but without --fresh, to go on" in run(f"{ENDLESS} --fresh --time-limit 2s").err


def test_never_means_never():
    interrupt(f"{ENDLESS} --checkpoint-every never")
    assert os.listdir() == ["rows.npy"]


def test_a_checkpoint_inside_the_input_folder_is_no_input():
    line = TRAIN.replace("rows.npy", ".").replace("out.h5", "model.bin")
    done = interrupt(f"{line} --iterations 100000000")
    assert figures(f"{line} --iterations {done + 1}")["rows"] == 50_000


def test_a_second_job_with_the_same_output_is_told_so():
    with started(ENDLESS) as first:
        assert any(line.startswith("EM") for line in first.stderr)
        refusal(
            f"{TRAIN} --fresh".replace("out.h5", "./out.h5"),
            f"another job (process {first.pid} on ",
            "out.h5",
        )
        first.terminate()
        assert finish(first).status == 75
