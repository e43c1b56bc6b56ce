"""Relocation, splitting and merging, and growth, judged against the clusters that made the data."""

from pathlib import Path

import numpy as np
import pytest
from covariances import FORMS
from harness import figures, read, run, succeed


def around(centres, sizes, noise=1):
    random = np.random.default_rng(1)
    centres = np.asarray(centres, float)
    rows = np.repeat(centres, sizes, axis=0)
    np.save("rows.npy", rows + noise * random.normal(size=rows.shape))
    return centres


def misses(centres, name):
    fitted = read("model.h5")[name]
    gaps = np.linalg.norm(centres[:, None] - fitted, axis=2)
    return len(centres) - min(len(set(gaps.argmin(axis=0))), len(set(gaps.argmin(axis=1))))


LAYOUTS = {
    "grid": (4 * np.indices((10, 10)).reshape(2, -1).T, 60),
    "wide": (np.random.default_rng(0).normal(size=(60, 60)), 50),
    "uneven": (15 * np.random.default_rng(0).normal(size=(40, 16)), 5 + 3000 // np.arange(1, 41) ** 2),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_relocation_finds_the_clusters_that_seeding_misses(layout):
    centres = around(*LAYOUTS[layout])
    line = f"kmeans rows.npy -k {len(centres)} --init random -o model.h5"
    figures(f"{line} --no-relocate")
    assert misses(centres, "centroids") > 0
    for seed in range(3):
        for command in line, line.replace("--init random", ""):
            figures(f"{command} --seed {seed}")
            assert misses(centres, "centroids") == 0


@pytest.mark.parametrize("form", ["diag", *FORMS])
def test_splitting_and_merging_repairs_a_random_start(form):
    centres = around(4 * np.random.default_rng(0).normal(size=(16, 8)), 150)
    line = f"gmm rows.npy -k 16 --init random --covariance {form} -o model.h5"
    plain = figures(f"{line} --no-relocate")["log_likelihood"]
    assert figures(line)["log_likelihood"] > plain + 0.1
    assert misses(centres, "means") == 0


def test_a_dear_search_ends_early_only_if_it_finds_nothing_to_move():
    random = np.random.default_rng(0)
    line = "gmm rows.npy -k 512 --iterations 0 --verbose -o model.h5"
    centres = around(3 * random.normal(size=(512, 60)), 450)
    assert "so the search ends" not in succeed(f"{line} --init random").err.split("round 2")[0]
    assert misses(centres, "means") < 10
    log = succeed(line).err.split("stage: split and merge")[1]
    assert "round 1: 0 of 256 splits lasted, none clearly, so the search ends" in log
    assert misses(centres, "means") == 0


def test_a_mixture_grows_by_splitting():
    centres = around(3 * np.random.default_rng(0).normal(size=(11, 12)), 200)
    figures("gmm rows.npy -k 11 --init split -o model.h5")
    assert misses(centres, "means") == 0


def test_a_given_start_is_not_relocated():
    centres = around([[0, 0], [50, 0], [100, 0]], 100)
    np.save("start.npy", [[-1.0, 0], [1, 0], [75, 0]])
    figures("kmeans rows.npy --init start.npy -o model.h5")
    assert misses(centres, "centroids") == 1


def test_counts_as_weights_reach_the_optimum_of_repeated_rows():
    around(12 * np.arange(10)[:, None], 2000)
    rows = np.load("rows.npy").round()
    values, counts = np.unique(rows, return_counts=True)
    np.save("rows.npy", rows)
    np.save("values.npy", values[:, None])
    np.save("counts.npy", counts)
    options = "-k 10 --init split -o model.h5"
    weighted = figures(f"gmm values.npy --row-weights counts.npy {options}")["log_likelihood"]
    assert weighted == pytest.approx(figures(f"gmm rows.npy {options}")["log_likelihood"], abs=0.01)


@pytest.mark.parametrize("form", ["diag", *FORMS])
@pytest.mark.parametrize("options", ["", "--precision double", "--init split"])
def test_one_component_has_the_moments_of_the_data(form, options):
    rows = np.random.default_rng(0).normal(size=(700, 3)) @ [[2, 1, 0], [0, 1, 1], [0, 0, 3]]
    np.save("rows.npy", rows)
    figures(f"gmm rows.npy -k 1 --covariance {form} {options} -o model.h5")
    matrix = np.cov(rows.T, bias=True)
    expected = {"diag": np.diag(matrix), "spherical": np.diag(matrix).mean()}.get(form, matrix)
    np.testing.assert_allclose(read("model.h5")["covariances"].squeeze(), expected, atol=1e-4)


@pytest.mark.parametrize("job", [*(f"gmm --covariance {form}" for form in FORMS), "kmeans --metric cosine"])
def test_the_best_restart_survives_a_checkpoint(job):
    around(5 * np.eye(4), 100)
    line = f"{job} rows.npy -k 4 --restarts 40 -o model.h5"
    limit = figures(line)["seconds"] / 20
    expected = Path("model.h5").read_bytes()
    Path("model.h5").unlink()
    attempts = 0
    while (result := run(f"{line} --time-limit {limit * 1.2**attempts:.4f}s")).status == 75:
        attempts += 1
    assert result.status == 0, result.err
    assert attempts > 0
    assert Path("model.h5").read_bytes() == expected


def test_cosine_with_fewer_directions_than_centres_converges():
    np.save("rows.npy", np.repeat(np.random.default_rng(0).normal(size=(3, 4)), 50, axis=0))
    log = succeed("kmeans rows.npy -k 7 --metric cosine -o model.h5").err
    assert "only 3 distinct" in log
    assert len(read("model.h5")["history"]) < 5


@pytest.mark.parametrize("form", ["diag", *FORMS])
def test_a_floor_that_an_outlier_raised_is_reported(form):
    around([[0, 0], [9, 9], [1e6, 1e6]], [500, 500, 1])
    line = f"gmm rows.npy -k 3 --covariance {form} -o model.h5"
    assert "--variance-floor" in succeed(line).err
    if form in ("diag", "spherical"):
        assert "floor" not in succeed(f"{line} --variance-floor 1e-6").err
