"""The catalog cache, passing read errors, and --on-error skip."""

import errno
import itertools
import json
import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import (
    BUILD,
    MIB,
    figures,
    finish,
    measured,
    read,
    refusal,
    run,
    sparse_array,
    started,
    succeed,
    write,
)

CACHE = Path("cache/mixtide/catalog")
TRAIN = "gmm -k 3 --iterations 2 --kmeans-iterations 2"


def rows(seed, length=40, columns=3):
    return np.random.default_rng(seed).normal(size=(length, columns))


def write_chunked(path, values, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("array", data=values, **({"compression": "gzip"} | options))


def spoil_chunk(path, index):
    with h5py.File(path) as file:
        chunk = file["array"].id.get_chunk_info(index)
    with open(path, "r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(bytes(chunk.size))


def settle():
    """Files are not cached while another write could leave their times as they are."""
    time.sleep(0.05 if Path().stat().st_ctime_ns % 10**9 else 2.1)


@pytest.fixture
def many(monkeypatch):
    """1200 files of 2 rows in data/."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    Path("data").mkdir()
    write("one.h5", rows(0, 2))
    for index in range(1200):
        shutil.copy("one.h5", f"data/{index:04}.h5")
    settle()


def opened(line, *, ranks=0):
    """The figures, and the names of the files in data/ that any rank opened."""
    log = Path("strace.log")
    log.write_text("")
    tracer = ["strace", "--seccomp-bpf", "-f", "-A", "-o", log, "-e", "trace=/^open"]
    found = figures(line, ranks=ranks, wrapper=tracer)
    return found, set(re.findall(r'data/(\w+\.h5)"', log.read_text()))


def test_a_second_job_opens_only_the_files_that_changed(many):
    assert len(opened("scan data")[1]) == 1200
    Path("list.txt").write_text("".join(f"{path}\n" for path in sorted(Path("data").resolve().iterdir())))
    for line, ranks in [("scan data", 0), ("scan list.txt", 3)]:
        found, names = opened(line, ranks=ranks)
        assert (found["rows"], names) == (2400, set())

    before = Path("data/0007.h5").stat()
    write("data/0007.h5", rows(1, 4).astype("f4"))
    os.utime("data/0007.h5", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path("data/0007.h5").stat().st_size == before.st_size
    write("data/0500b.h5", rows(2, 10))
    Path("data/0900.h5").unlink()
    settle()
    found, names = opened("scan data", ranks=2)
    assert (found["rows"], names) == (2410, {"0007.h5", "0500b.h5"})
    assert opened("scan data")[1] == set()
    refusal("scan data --dataset other", "no array matches")


def test_the_cache_remembers_verdicts_and_only_skip_uses_them(many):
    write("data/0003.h5", np.full((2, 3), np.nan))
    Path("data/0004.h5").write_text("junk")
    settle()
    assert figures("scan data --on-error skip --dry-run")["skipped"] == 1
    found, names = opened("scan data --on-error skip")
    assert (found["skipped"], len(names)) == (2, 1200)
    found, names = opened("scan data --on-error skip", ranks=2)
    assert (found["skipped"], names) == (2, {"0004.h5"})
    assert "0003.h5: row 0, column 0" in succeed("scan data --on-error skip").err
    write("data/0004.h5", rows(1, 2))
    assert "0003.h5: row 0, column 0" in run("scan data --stats").err
    write("data/0003.h5", rows(1, 2))
    assert figures("scan data --on-error skip")["skipped"] == 0


def test_a_damaged_shared_or_unwritable_cache_changes_nothing(many):
    with started("scan data --json") as one, started("scan data --json") as other:
        assert [json.loads(finish(job).out)["rows"] for job in (one, other)] == [2400, 2400]
    for damage in [
        lambda whole: b"",
        lambda whole: whole[:-9],
        lambda whole: whole[:99] + b"?" + whole[100:],
    ]:
        for entry in CACHE.iterdir():
            entry.write_bytes(damage(entry.read_bytes()))
        assert figures("scan data")["rows"] == 2400
    assert opened("scan data")[1] == set()

    result = succeed("scan data --scratch one.h5 --json")
    assert json.loads(result.out)["rows"] == 2400
    assert result.err.count("the catalog is not cached") == 1
    succeed("scan data --scratch local")
    assert list(Path("local/mixtide/catalog").iterdir())


def test_the_cache_is_bounded_and_is_only_for_many_files(many):
    succeed("scan one.h5 --on-error skip")
    assert not Path("cache").exists()
    CACHE.mkdir(parents=True)
    old = {"catalog-v1-a": (600, 1), "catalog-v1-b": (600, 2), "notes": (0, 99), ".mixtide-1-0.tmp": (0, 2)}
    for name, (mib, days) in old.items():
        (CACHE / name).touch()
        os.truncate(CACHE / name, mib * MIB)
        os.utime(CACHE / name, (time.time() - days * 86400,) * 2)
    succeed("scan data")
    assert {name for name in old if (CACHE / name).exists()} == {"catalog-v1-a", "notes"}


def flaky(first, count=1, error=errno.ESTALE, text="shaky"):
    return [
        "env",
        f"LD_PRELOAD={BUILD}/tests/integration/libflaky.so",
        f"FLAKY={text} {first} {count} {error}",
    ]


@pytest.mark.parametrize("storage", ["contiguous", "gzip", "scale_offset", "npy"])
def test_any_one_call_may_fail(storage):
    values = np.arange(120.0).reshape(40, 3)
    name = "shaky.npy" if storage == "npy" else "shaky.h5"
    if storage == "npy":
        np.save(name, np.asfortranarray(values))
    else:
        options = {"compression": None} if storage == "contiguous" else {"chunks": (20, 3)}
        write_chunked(name, values, **options, **({"scaleoffset": 2} if storage == "scale_offset" else {}))
        with h5py.File(name, "a") as file:
            file["data"] = values + 1  # The wrong array, if a failure hides /array.
    Path("shaky.txt").write_text(name)

    def attempt(call):
        error = [errno.EIO, errno.ESTALE, errno.ETIMEDOUT][call % 3]
        return succeed("scan shaky.txt --stats --on-error skip --json", wrapper=flaky(call, error=error))

    with ThreadPoolExecutor(4) as pool:
        for first in itertools.count(0, 4):
            results = list(pool.map(attempt, range(first, first + 4)))
            for result in results:
                assert json.loads(result.out)["mean"] == [58.5, 59.5, 60.5]
                assert ("flaky: failed" in result.err) == ("warning: shaky." in result.err), result.err
            if "flaky: failed" not in results[-1].err:
                break
    assert first >= 12


def test_threads_and_ranks_recover_from_a_stale_file_that_they_share():
    write_chunked("shaky.h5", rows(0, 200_000, 4), chunks=(2000, 4))
    line = "kmeans shaky.h5 -k 3 --iterations 2 --threads 3 -o"
    succeed(f"{line} clean.h5")
    result = succeed(f"{line} model.h5", ranks=2, wrapper=flaky(60, 2))
    assert "warning: shaky.h5: Stale file handle on rank 0" in result.err
    assert Path("model.h5").read_bytes() == Path("clean.h5").read_bytes()


def test_a_lasting_failure_is_an_error_even_with_skip():
    write("good.h5", rows(0))
    write_chunked("shaky.h5", rows(1))
    scan = "scan good.h5 shaky.h5"
    calls_in_scan = next(n for n in itertools.count() if "flaky" not in succeed(scan, wrapper=flaky(n)).err)
    line = f"{scan} --stats"
    with (
        started(f"{line} --on-error skip", wrapper=flaky(0, 99, errno.EIO)) as in_scan,
        started(line, wrapper=flaky(calls_in_scan, 99, errno.EIO)) as in_read,
    ):
        for result in map(finish, [in_scan, in_read]):
            assert result.status == 1
            assert "error: shaky.h5: cannot read it in 5 tries: Input/output error" in result.err
            assert "--on-error" not in result.err


def test_skipping_equals_a_run_without_the_bad_samples():
    good = [rows(seed, 3000) for seed in range(4)]
    write("wide.h5", rows(9, 50, 5))
    for index, values in enumerate(good[:2]):
        write(f"good{index}.h5", values)
    for name, value in {"nan": np.nan, "inf": -np.inf, "huge": 1e200}.items():
        write(f"{name}.h5", np.vstack([rows(5), [0, value, 0]]))
    Path("cut.h5").write_bytes(Path("good0.h5").read_bytes()[:-100])
    Path("junk.h5").write_text("junk")
    write_chunked("spoilt.h5", rows(6), chunks=(10, 3))
    spoil_chunk("spoilt.h5", 2)
    write("stack.h5", np.stack([good[2], good[2] * np.nan, good[3]]))
    reasons = {
        "wide.h5": "it has 5 columns, but most samples have 3 (line 1 of all.txt)",
        "missing.h5": "no such file",
        "nan.h5": "row 40, column 1 (counted from 0) is NaN",
        "inf.h5": "row 40, column 1 (counted from 0) is infinite",
        "huge.h5": "row 40, column 1 (counted from 0) is 1e+200",
        "cut.h5": "it is truncated",
        "junk.h5": "it is not an HDF5 file",
        "spoilt.h5": "",
    }
    names = list(reasons)
    Path("all.txt").write_text("\n".join([*names[:3], "good0.h5", *names[3:], "good1.h5", "stack.h5"]))
    write("clean.h5", np.stack(good))
    assert figures(f"{TRAIN} clean.h5 -o expected.h5")["skipped"] == 0

    for ranks in [0, 3]:
        result = succeed(f"{TRAIN} all.txt --on-error skip -o model.h5 --json", ranks=ranks)
        assert Path("model.h5").read_bytes() == Path("expected.h5").read_bytes()
        assert (json.loads(result.out)["skipped"], json.loads(result.out)["samples"]) == (9, 4)
        for name, reason in (reasons | {"stack.h5[1]": "row 0, column 0"}).items():
            assert result.err.count(f"warning: skipped {name}: {reason}") == 1, result.err
    assert figures("predict model.h5 all.txt --on-error skip -o out.h5")["skipped"] == 9
    assert list(read("out.h5")["keys"]) == [b"good0.h5", b"good1.h5", b"stack.h5[0]", b"stack.h5[2]"]
    assert figures("kmeans all.txt -k 2 --on-error skip -o model.h5")["skipped"] == 9

    for name in names:
        refusal(f"scan good0.h5 {name} --stats", name, "--on-error skip")
    refusal("scan junk.h5 nan.h5 --on-error skip", "every sample is bad", "junk.h5", ranks=2)


def test_the_list_of_skipped_samples_is_bounded_unless_verbose():
    values = np.zeros((100, 2, 3))
    values[::2] = np.nan
    write("stack.h5", values)
    assert succeed("scan stack.h5 --on-error skip").err.count("skipped stack.h5[") == 20
    result = succeed("scan stack.h5 --on-error skip --verbose")
    assert result.err.count("skipped stack.h5[") == 50
    assert "skipped 50 of 100 samples" in result.err


def test_the_check_fits_in_memory_and_is_shared_and_remembered():
    with h5py.File("big.h5", "w") as file:
        array = file.create_dataset("array", (16, 20_000, 64), "f8", chunks=(1, 20_000, 64), fillvalue=1)
        array[11, 7, 5] = np.inf
    settle()
    line = "scan big.h5 --on-error skip --threads 8 --memory 128M --scratch local"
    found, peak = measured(line, ranks=2)
    assert found["skipped"] == 1
    assert peak <= 128 * MIB
    assert 10_000_000 < found["bytes_read"] < 15_000_000
    found = figures(line)
    assert found["skipped"] == 1
    assert found["bytes_read"] < MIB


def test_a_stopped_check_goes_on_within_a_file():
    sparse_array("shaky.npy", (40, 20_000, 64), "<f8")
    values = np.load("shaky.npy", mmap_mode="r+")
    values[[3, 26, 26, 35], [5, 7, 19_999, 9], 0] = np.nan  # The first 256 MiB end within sample 26.
    values.flush()
    settle()
    line = "scan shaky.npy --on-error skip --threads 1 --scratch local --json"
    with started(line, wrapper=flaky(1200, 4)) as job:
        assert any("flaky: failed" in text for text in job.stderr)
        job.send_signal(signal.SIGTERM)
        assert finish(job).status == 75
    result = succeed(line)
    assert 100 * MIB < json.loads(result.out)["bytes_read"] < 150 * MIB
    assert re.findall(r"npy\[(\d+)\]: row (\d+)", result.err) == [("3", "5"), ("26", "7"), ("35", "9")]


def test_a_refusal_of_the_check_says_that_the_work_may_need_more():
    write("data.h5", rows(0, 5000, 20))
    line = "gmm data.h5 -k 2048 -o model.h5 --on-error skip --memory"
    refusal(f"{line} 16M", "the check of --on-error skip alone", "--dry-run")
    needed = re.search(r"--memory (\d+M) or more", refusal(f"{line} 16M --dry-run"))[1]
    succeed(f"{line} {needed} --dry-run")
    succeed(f"{line} {needed} --iterations 1 --kmeans-iterations 1")


@pytest.mark.parametrize("link", ["external", "virtual", "nested", "series", "raw"])
def test_a_checkpoint_notices_a_change_behind_a_link(link):
    values = rows(0, 4000)
    source = Path("in/src0.h5")
    write(source, values)
    with h5py.File("in/middle.h5", "w") as file:
        file["array"] = h5py.ExternalLink(source.name, "array")
    with h5py.File("in/link.h5", "w") as file:
        if link == "external":
            file["data"] = h5py.ExternalLink(source.name, "array")
        elif link == "raw":
            source = Path("in/raw.bin")
            source.touch()
            file.create_dataset("data", data=values, external=[(source, 0, values.nbytes)])
        elif link == "series":
            space = h5py.h5s.create_simple(values.shape, (h5py.h5s.UNLIMITED, 3))
            space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), values.shape, values.shape)
            creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            creation.set_virtual(space, b"src%b.h5", b"array", h5py.h5s.create_simple(values.shape))
            h5py.h5d.create(file.id, b"data", h5py.h5t.NATIVE_DOUBLE, space, dcpl=creation)
        else:
            layout = h5py.VirtualLayout(values.shape, "f8")
            layout[:] = h5py.VirtualSource(
                "middle.h5" if link == "nested" else source.name, "array", values.shape
            )
            file.create_virtual_dataset("data", layout)
    line = "gmm in/link.h5 -k 32 --tolerance 0 --iterations 9999 -o model.h5 --time-limit"
    for seconds in [0.5, 1, 2, 4, 8]:
        assert run(f"{line} {seconds}").status == 75
        if list(Path().glob("model.h5.checkpoint*")):
            break
    assert run(f"{line} {seconds}").status == 75
    if link == "raw":
        (values + 1).tofile(source)
    else:
        write(source, values + 1)
    result = run(f"{line} 8")
    assert result.status == 2
    assert "sizes or times" in result.err


@pytest.mark.parametrize(("source", "cause"), [("gone.h5", "in gone.h5 is missing"), (".", "form a loop")])
def test_a_virtual_dataset_without_real_sources_is_refused(source, cause):
    layout = h5py.VirtualLayout((4, 3), "f8")
    layout[:] = h5py.VirtualSource(source, "data", (4, 3))
    with h5py.File("link.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    refusal("scan link.h5", "link.h5", cause)
