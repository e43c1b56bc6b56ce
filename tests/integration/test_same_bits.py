"""Whatever is varied, the model file equals that of a plain run, byte for byte."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import MIB, blocks_by_rank, figures, listed_rows, read, succeed, write, write_parts

BLOCKS = 22
JOBS = {
    "kmeans": "kmeans -k 19 --iterations 3",
    "gmm": "gmm -k 19 --kmeans-iterations 2 --iterations 2",
    "double": "gmm -k 19 --init random --no-relocate --restarts 2 --iterations 2 --precision double",
}


def model_bytes(line, **options):
    figures(f"{line} -o model.h5", **options)
    return Path("model.h5").read_bytes()


@pytest.fixture(scope="module")
def speakers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speakers")
    succeed("mock . --speakers 10 --utterances 8 --rows 1111 --columns 23 --dtype float32", cwd=folder)
    return folder


@pytest.fixture(autouse=True)
def data(speakers, in_empty_folder):
    Path("data").symlink_to(speakers)


@pytest.fixture(scope="module", params=JOBS)
def job(request, speakers):
    """The command without its input, and the model of one process with one thread."""
    figures(f"{JOBS[request.param]} train.csv --threads 1 -o plain.h5", cwd=speakers)
    return JOBS[request.param], (speakers / "plain.h5").read_bytes()


@pytest.mark.parametrize(("ranks", "threads"), [(1, 2), (2, 1), (3, 2), (5, 1)])
def test_ranks(job, ranks, threads):
    line, plain = job
    assert model_bytes(f"{line} data/train.csv --threads {threads} --trace trace.json", ranks=ranks) == plain
    shares = blocks_by_rank("trace.json")
    assert sorted(shares) == list(range(ranks))
    assert all(shares.values())
    assert set().union(*shares.values()) == set(range(BLOCKS))


def test_more_ranks_than_blocks(job):
    np.save("few.npy", listed_rows("data/train.csv")[:5000])
    line = f"{job[0]} few.npy"
    assert model_bytes(f"{line} --trace trace.json", ranks=5) == model_bytes(line)
    assert sorted(map(len, blocks_by_rank("trace.json").values())) == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("threads", [2, 3, 4])
def test_threads(job, threads):
    line, plain = job
    assert figures(f"{line} data/train.csv --threads {threads} -o model.h5")["threads"] == threads
    assert Path("model.h5").read_bytes() == plain


def test_budgets(job):
    line, plain = f"{job[0]} data/train.csv --threads 2 -o model.h5", job[1]
    plan = figures(f"{line} --dry-run")
    assert plan["cached_fraction"] == 1
    fixed = sum(one["bytes"] for one in plan["reservations"] if "cache" not in one["name"])
    read_bytes = []
    for spare in (MIB // 2, 4 * MIB, 64 * MIB):
        read_bytes.append(figures(f"{line} --memory {fixed + spare}")["bytes_read"])
        assert Path("model.h5").read_bytes() == plain
    assert read_bytes[0] > read_bytes[1] > read_bytes[2]


def test_files(job):
    line, plain = job
    rows = listed_rows("data/train.csv")
    np.save("one.npy", np.asfortranarray(rows, dtype=float))
    assert model_bytes(f"{line} one.npy") == plain

    cuts = [0, 1, 4096, 4096, 8191, *np.random.default_rng(1).integers(len(rows), size=40), len(rows)]
    write_parts("ragged", np.split(rows, sorted(cuts)))
    assert model_bytes(f"{line} ragged", ranks=3) == plain

    with h5py.File("packed.h5", "w") as file:
        file.create_dataset("x", data=rows[:30_000], chunks=(5000, 10), compression="lzf", shuffle=True)
    write("cube.h5", rows[30_000:].reshape(10, -1, 23).astype(">f8"))
    assert model_bytes(f"{line} packed.h5 cube.h5") == plain


def test_vector_widths(job):
    line, plain = job
    devices = set()
    for bits in ("128", "256", "512"):
        log = succeed(f"{line} data/train.csv -o model.h5", env={"MIXTIDE_VECTOR_BITS": bits}).err
        devices.add(log.splitlines()[0])
        assert Path("model.h5").read_bytes() == plain
    flags = Path("/proc/cpuinfo").read_text().split()
    assert len(devices) >= 1 + ("avx2" in flags) + ("avx512dq" in flags)


def test_the_comparison_notices_another_seed(job):
    line, plain = job
    Path("plain.h5").write_bytes(plain)
    figures(f"{line} data/train.csv --seed 1 -o model.h5")
    assert not np.array_equal(read("model.h5")["history"], read("plain.h5")["history"])


def test_predictions(job):
    Path("model.h5").write_bytes(job[1])
    line = "predict model.h5 data/train.csv" + (" --posteriors 3" if job[0].startswith("gmm") else "")
    figures(f"{line} --threads 1 -o alone.h5")
    figures(f"{line} --threads 2 -o shared.h5", ranks=3, env={"MIXTIDE_VECTOR_BITS": "256"})
    alone, shared = read("alone.h5"), read("shared.h5")
    assert alone.keys() == shared.keys()
    assert all(alone[name].tobytes() == shared[name].tobytes() for name in alone)
