"""Full, tied and spherical mixtures have the same bits however they are run, and stay under the cap."""

import re
from pathlib import Path

import numpy as np
import pytest
from covariances import FORMS, correlated, expect
from harness import MIB, figures, measured, read, refusal, run, succeed


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("precision", ["single", "double"])
def test_same_bits_on_any_ranks_threads_vectors_and_budget(form, precision):
    rows, _ = correlated(13_000, 21, 5, apart=0.5)
    rows[::7] = 40 + 1e-2 * rows[::7]  # A tight cluster.
    rows[::1001] *= 50
    np.save("rows.npy", rows)
    line = f"gmm rows.npy -k 9 --covariance {form} --precision {precision} --kmeans-iterations 2"
    line += " --iterations 3 --tolerance 0 -o model.h5"
    succeed(f"{line} --threads 1")
    expected = Path("model.h5").read_bytes()
    for options, how in [
        ("--threads 3", {"env": {"MIXTIDE_VECTOR_BITS": "128"}}),
        ("--threads 2 --memory 80M", {"env": {"MIXTIDE_VECTOR_BITS": "256"}}),
        ("--threads 1", {"ranks": 3}),
    ]:
        Path("model.h5").unlink()
        succeed(f"{line} {options}", **how)
        assert Path("model.h5").read_bytes() == expected, (options, how)


@pytest.mark.parametrize("form", FORMS)
def test_stopped_runs_add_up_to_the_same_model(form):
    np.save("rows.npy", correlated(20_000, 8, 6, apart=1)[0])
    line = f"gmm rows.npy -k 16 --init random --covariance {form} --iterations 40 --tolerance 0"
    line += " --holdout 0.1 --patience 40 -o model.h5"
    limit = figures(line)["seconds"] / 3
    expected = Path("model.h5").read_bytes()
    Path("model.h5").unlink()
    log = ""
    for attempt in range(100):
        result = run(f"{line} --time-limit {limit * 1.1**attempt:.4f}s --threads {1 + attempt % 2}")
        log += result.err
        if result.status != 75:
            break
    assert result.status == 0, result.err
    assert "Resuming" in log
    assert Path("model.h5").read_bytes() == expected


@pytest.mark.parametrize("form", FORMS)
def test_the_hold_out_is_scored(form):
    np.save("rows.npy", correlated(2000)[0])
    found = figures(f"gmm rows.npy -k 3 --covariance {form} --holdout 0.25 -o model.h5")
    both = 0.75 * found["log_likelihood"] + 0.25 * found["holdout_log_likelihood"]
    assert both == pytest.approx(expect(form, np.load("rows.npy"), read("model.h5"))[0].mean(), abs=1e-5)


def least_memory(line):
    return int(re.search(r"--memory (\d+)M or more", refusal(f"{line} --memory 10M"))[1])


@pytest.mark.parametrize(("form", "components", "columns"), [("full", 256, 60), ("tied", 4, 600)])
def test_the_least_memory_that_is_accepted_is_enough(form, components, columns):
    np.save("rows.npy", correlated(2500, columns)[0])
    train = (
        f"gmm rows.npy -k {components} --covariance {form} --init random --iterations 1 --precision double"
    )
    for line in f"{train} --checkpoint-every never -o model.h5", "predict model.h5 rows.npy -o rows.h5":
        size = least_memory(line)
        assert measured(f"{line} --memory {size}M")[1] <= size * MIB
