"""Lost ranks and failing disks never cost the earlier output, the checkpoint or the model's bits."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, PROGRAM, run, succeed
from textbook import blobs

TRAIN = "gmm rows.npy -k 4 --init random --iterations 2 --checkpoint-every iteration -o out/result.h5"
PREDICT = "predict model.h5 rows.npy --posteriors 2 -o out/result.h5"
RESULT = Path("out/result.h5")
EARLIER = b"earlier"


@pytest.fixture(autouse=True)
def rows(in_empty_folder):
    np.save("rows.npy", blobs(5000))
    Path("out").mkdir()


def expected_of(line):
    succeed(TRAIN.replace("out/result", "model"))
    succeed(line)
    return RESULT.read_bytes()


def start_over():
    shutil.rmtree("out")
    Path("out").mkdir()
    RESULT.write_bytes(EARLIER)


def check_and_finish(line, status, errors, expected):
    assert status in (0, 1, -9), errors
    assert RESULT.read_bytes() in ([expected] if status == 0 else [expected, EARLIER]), errors
    if status == 1:
        assert errors.count("mixtide: error: ") == 1
        assert "out/result.h5" in errors.split("mixtide: error: ")[1]
    resumed = succeed(line).err
    assert "warning" not in resumed
    assert RESULT.read_bytes() == expected
    assert not Path("out/result.h5.checkpoint").exists()
    return "Resuming" in resumed


def test_random_faults_in_every_stage():
    script = Path(__file__).parents[2] / "bench" / "faults.py"
    result = run(
        [script, "--runs", 11, "--programs", PROGRAM.parent, "--work", "work"],
        program=sys.executable,
        timeout=900,
    )
    assert result.status == 0, result.out + result.err


@pytest.mark.parametrize("kind", ["once", "full", "kill"])
@pytest.mark.parametrize("line", [TRAIN, PREDICT])
def test_every_write_sync_and_rename_may_fail(line, kind):
    expected = expected_of(line)
    calls = set()
    resumed = False
    for at in itertools.count(1):
        start_over()
        shim = {
            "LD_PRELOAD": str(BUILD / "lib" / "libfault_shim.so"),
            "FAULT_FOLDER": str(Path("out").resolve()),
        }
        result = run(line, env=shim | {"FAULT_AT": str(at), "FAULT_KIND": kind})
        if "fault in " not in result.err:
            break
        calls.add(result.err.split("fault in ")[1].split()[0])
        resumed |= check_and_finish(line, result.status, result.err, expected)
    assert calls >= {"pwrite", "fsync", "rename"}
    assert resumed or line == PREDICT or kind == "once"


def test_a_disk_that_is_really_full():
    if (
        subprocess.run(
            ["unshare", "-m", "mount", "-t", "tmpfs", "none", "out"], capture_output=True
        ).returncode
        != 0
    ):
        pytest.skip("mount namespaces are not allowed here")
    expected = expected_of(TRAIN)
    statuses = set()
    for pages in range(1, 9):
        start_over()
        script = (
            f"mount -t tmpfs -o size={4 * pages}k none out && printf {EARLIER.decode()} >{RESULT}; "
            f'"$0" {TRAIN}; status=$?; cp -a out after; exit $status'
        )
        result = run(["-m", "sh", "-c", script, PROGRAM], program="unshare")
        shutil.rmtree("out")
        Path("after").rename("out")
        check_and_finish(TRAIN, result.status, result.err, expected)
        statuses.add(result.status)
    assert statuses == {0, 1}
