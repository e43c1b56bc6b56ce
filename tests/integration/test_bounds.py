"""K-means with bounds gives the bits of k-means without, and really skips distances."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import MIB, figures, measured, read, refusal, run, succeed

OFF = {"MIXTIDE_BOUNDS": "off"}
ROWS = 11_000


def overlapping(columns, rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    centres = 3 * random.normal(size=(40, columns))
    return centres[random.integers(40, size=rows)] + random.normal(size=(rows, columns))


def skipped(log):
    found = re.findall(r"skipped (\S+)% of the distances", log)
    assert found, log
    return float(found[-1])


def without_bounds(line):
    assert "bounds a row" not in succeed(f"{line} --verbose -o dense.h5", env=OFF).err
    return Path("dense.h5").read_bytes()


def compare(line, extra="", **options):
    """Returns the log of the run with bounds."""
    log = succeed(f"{line} {extra} --verbose -o model.h5", **options).err
    assert Path("model.h5").read_bytes() == without_bounds(line)
    return log


def test_most_distances_are_skipped_and_the_result_is_lloyds():
    rows = overlapping(48)
    centres = rows[:200].copy()
    np.save("rows.npy", rows)
    np.save("start.npy", centres)
    assert (
        skipped(compare("kmeans rows.npy --init start.npy --iterations 15 --tolerance 0 --starved keep")) > 60
    )
    for _ in range(15):
        labels = ((centres**2).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)
        for k in np.unique(labels):
            centres[k] = rows[labels == k].mean(axis=0)
    np.testing.assert_allclose(read("model.h5")["centroids"], centres, atol=1e-10)


@pytest.mark.parametrize(
    "job",
    [
        "kmeans",
        "kmeans --init kmeans++ --no-relocate",
        "kmeans --init random --restarts 2 --no-relocate",
        "kmeans --metric cosine",
        "kmeans --row-weights weights.npy --no-relocate",
        "kmeans --holdout 0.2 --patience 2 --no-relocate",
        "kmeans --batch-rows 5000 --no-relocate",
        "gmm --kmeans-iterations 10 --no-relocate",
    ],
)
def test_every_way_to_train_has_the_same_bits(job):
    rows = overlapping(57).astype(np.float32)
    rows[::50] = 0
    np.save("rows.npy", rows)
    np.save("weights.npy", np.random.default_rng(1).integers(4, size=ROWS) / 3)
    assert skipped(compare(f"{job} rows.npy -k 150 --iterations {2 if 'gmm' in job else 12}")) > 20


@pytest.mark.parametrize("starved", ["reseed", "farthest", "keep"])
def test_centres_may_jump(starved):
    rows = overlapping(52)
    start = rows[:160].copy()
    start[5::20] = 1e3
    start[7] = start[6]
    np.save("rows.npy", rows)
    np.save("start.npy", start)
    log = compare(f"kmeans rows.npy --init start.npy --starved {starved} --iterations 12")
    assert (read("model.h5")["centroids"].max() == 1e3) == (starved == "keep")
    assert skipped(log) > 20


def hard_rows(kind, random):
    columns = int(random.choice([64, 67, 130]))
    rows = overlapping(columns, int(random.integers(8300, 9000)), int(random.integers(1000)))
    if kind == "ties":
        return random.integers(2, size=rows.shape) * (np.arange(columns) < 11)
    if kind == "outliers":
        rows[::997] *= 10.0 ** random.integers(1, 60, size=(len(rows[::997]), 1))
    if kind == "far apart":
        rows[::2] += 3000
    if kind == "many scales":
        rows *= 10.0 ** random.integers(-3, 3, size=(len(rows), 1))
    return {"tiny": rows * 1e-110, "underflowing": rows * 1e-160, "offset": rows + 1e9}.get(kind, rows)


HARD = ["ties", "outliers", "far apart", "many scales", "tiny", "underflowing", "offset"]


@pytest.mark.parametrize("kind", HARD)
def test_hard_rows_have_the_same_bits_with_any_vectors(kind):
    random = np.random.default_rng(HARD.index(kind))
    np.save("rows.npy", hard_rows(kind, random).astype(float))
    line = f"kmeans rows.npy -k {random.integers(130, 200)} --iterations 6 --tolerance 0 --no-relocate"
    expected = without_bounds(line)
    for bits in "128", "256", "512":
        log = succeed(f"{line} --verbose -o model.h5", env={"MIXTIDE_VECTOR_BITS": bits}).err
        assert "bounds a row" in log
        assert Path("model.h5").read_bytes() == expected


def test_ranks_and_threads_change_nothing():
    np.save("rows.npy", overlapping(28, 40_000))
    line = "kmeans rows.npy -k 300 --iterations 12 --no-relocate"
    assert skipped(compare(line, "--threads 2", ranks=3)) > 20


def test_a_resumed_run_lacks_only_the_bounds():
    np.save("rows.npy", overlapping(28, 40_000))
    line = "kmeans rows.npy -k 300 --iterations 30 --tolerance 0 --no-relocate"
    limit = figures(f"{line} -o whole.h5")["seconds"] / 8
    attempts = 0
    while (result := run(f"{line} -o model.h5 --time-limit {limit * 1.2**attempts:.4f}s")).status == 75:
        attempts += 1
    assert result.status == 0, result.err
    assert attempts > 0
    assert Path("model.h5").read_bytes() == without_bounds(line)


def test_a_smaller_budget_keeps_fewer_groups_then_fewer_blocks_then_none():
    np.save("rows.npy", overlapping(16, 200_000).astype(np.float32))
    line = "kmeans rows.npy -k 800 --init random --no-relocate --iterations 4 --threads 1"
    expected = without_bounds(line)
    planned = sum(one["bytes"] for one in figures(f"{line} --dry-run")["reservations"])
    kept = []
    for extra in 40, 12, 3, -3:
        memory = planned // MIB + extra
        capped = f"{line} --memory {memory}M -o model.h5"
        found = re.search(r"(\d+) bounds a row for (\d+) of", succeed(f"{capped} --verbose").err)
        kept.append((int(found[1]), int(found[2])) if found else None)
        assert Path("model.h5").read_bytes() == expected
        assert measured(capped)[1] <= memory * MIB
    ample, fewer_groups, fewer_blocks, none = kept
    assert ample == (51, 49)
    assert 8 < fewer_groups[0] < 51
    assert fewer_groups[1] == 49
    assert 0 < fewer_blocks[1] < 49
    assert none is None


def test_small_problems_do_without():
    np.save("few.npy", overlapping(60, 2000))
    np.save("rows.npy", overlapping(16))
    for job in "few.npy -k 200", "rows.npy -k 8":
        assert (
            "bounds a row"
            not in succeed(f"kmeans {job} --iterations 3 --no-relocate --verbose -o model.h5").err
        )


def test_a_misspelt_switch_is_refused():
    np.save("rows.npy", overlapping(3, 100))
    refusal("kmeans rows.npy -k 2 -o model.h5", "MIXTIDE_BOUNDS", status=2, env={"MIXTIDE_BOUNDS": "no"})
