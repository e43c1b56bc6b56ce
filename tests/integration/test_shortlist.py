"""--shortlist: approximate EM on each row's remembered candidates."""

import json
import os
import re
import resource
import signal
from pathlib import Path

import covariances
import h5py
import numpy as np
import pytest
import textbook
from harness import MIB, figures, measured, read, refusal, run, started, succeed, write

FORMS = ["diag", *covariances.FORMS]
TRAIN = "gmm rows.npy --init start.h5 --tolerance 0 -o out.h5"


def prepare(form="diag", rows=10_000, columns=7, components=30, apart=2.0, seed=0):
    """Clusters that overlap with a few others each, and a start near them."""
    values, centres = covariances.correlated(rows, columns, components, seed, apart)
    np.save("rows.npy", values)
    start = covariances.start_near(form, centres, seed)
    write("start.h5", **start)
    return values, start


def model_of(line, **options):
    succeed(line, **options)
    return read("out.h5")


def bytes_of(line, **options):
    succeed(line, **options)
    return Path("out.h5").read_bytes()


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize("form", FORMS)
def test_follows_plain_em_with_fewer_components_and_an_exact_score(form, precision):
    rows, start = prepare(form, rows=5000, columns=19, components=16, apart=1.3)
    found = figures(f"{TRAIN} --shortlist --iterations 3 --precision {precision}")
    model = read("out.h5")
    covariances.assert_same_mixture(form, model, covariances.em(form, rows, start, 3), 0.01)
    assert found["log_likelihood"] == pytest.approx(covariances.expect(form, rows, model)[0].mean(), abs=1e-5)
    assert found["approximate"] is True
    assert found["dense_iterations"] == 0
    assert found["missed_mass"] == found["missed_mass_history"][2] < 0.005
    assert 1 < max(found["candidates_history"]) < 15.5


@pytest.mark.parametrize("seed", range(8))
def test_any_shape_takes_a_first_step_close_to_the_plain_one(seed):
    random = np.random.default_rng(seed)
    form, columns = FORMS[seed % 4], int(random.choice([1, 2, 15, 16, 17, 33, 64, 70]))
    rows, start = prepare(
        form, int(random.integers(1000, 6000)), columns, int(random.integers(1, 7)), 1, seed
    )
    np.save("rows.npy", rows := rows.astype(np.float32 if seed % 3 == 0 else np.float64))
    expected = covariances.em(form, rows.astype(float), start, 1)
    covariances.assert_same_mixture(form, model_of(f"{TRAIN} --shortlist --iterations 1"), expected, 1e-3)


def test_the_missed_mass_is_that_of_the_old_lists_and_leads_to_new_ones():
    """All rows are probed, so NumPy can tell the very number."""
    rows = np.random.default_rng(0).normal(size=(1024, 2))
    np.save("rows.npy", rows)
    start = {"weights": np.full(12, 1 / 12), "means": rows[:12], "covariances": np.full((12, 2), 0.05)}
    write("start.h5", **start)
    found = figures(f"{TRAIN} --shortlist --iterations 12")
    posteriors = textbook.expect(rows, start)[1]
    listed = posteriors > 1e-5 * posteriors.max(axis=1, keepdims=True)
    later = textbook.expect(rows, model_of(f"{TRAIN} --shortlist --iterations 1"))[1]
    missed = later[~listed].sum() / len(rows)
    assert 0.006 < missed < 0.02
    assert found["missed_mass_history"][1] == pytest.approx(missed, rel=1e-3)
    assert found["candidates_history"][0] == pytest.approx(listed.sum() / len(rows), abs=0.01)
    assert found["candidates_history"][2] > found["candidates_history"][1]
    assert found["missed_mass_history"][2] < 1e-4
    assert 2 <= found["shortlist_builds"] < 8


def test_lists_that_miss_much_lead_to_no_update():
    rows = np.random.default_rng(0).normal(size=(5000, 2))
    np.save("rows.npy", rows)
    start = {"weights": np.full(12, 1 / 12), "means": rows[:12], "covariances": np.full((12, 2), 1e-4)}
    write("start.h5", **start)
    assert "so they are made anew" in succeed(f"{TRAIN} --shortlist --iterations 2 --holdout 0.1").err
    found = figures(f"{TRAIN} --shortlist --iterations 2 --holdout 0.1")
    assert (found["iterations"], len(found["holdout_history"]), found["shortlist_builds"]) == (2, 3, 2)
    covariances.assert_same_mixture(
        "diag", read("out.h5"), model_of(f"{TRAIN} --iterations 2 --holdout 0.1"), 1e-3
    )


def test_posteriors_too_broad_for_any_list_give_plain_em():
    np.save("rows.npy", np.random.default_rng(0).normal(size=(3000, 2)))
    line = "gmm rows.npy -k 400 --init random --no-relocate --iterations 7 --tolerance 0 -o out.h5"
    found = figures(f"{line} --shortlist")
    assert (found["dense_iterations"], found["shortlist_builds"], found["missed_mass"]) == (7, 3, 0)
    np.testing.assert_equal(read("out.h5"), model_of(line))


@pytest.mark.parametrize("form", FORMS)
def test_the_same_bits_for_any_threads_ranks_and_vectors(form):
    prepare(form, rows=21_000, columns=21, components=12, apart=1)
    np.save("weights.npy", np.random.default_rng(1).uniform(size=21_000).round(1))
    line = f"{TRAIN} --shortlist --iterations 5 --row-weights weights.npy --holdout 0.1"
    expected = bytes_of(f"{line} --threads 1")
    assert bytes_of(f"{line} --threads 3", env={"MIXTIDE_VECTOR_BITS": "128"}) == expected
    assert bytes_of(line, ranks=3, env={"MIXTIDE_VECTOR_BITS": "256"}) == expected


def crowded(rows, components=60, variance=0.3):
    """Lists of about 100 bytes for rows of 8."""
    values = np.random.default_rng(0).normal(size=(rows, 2)).astype(np.float32)
    np.save("rows.npy", values)
    weights, variances = np.full(components, 1 / components), np.full((components, 2), float(variance))
    write("start.h5", weights=weights, means=values[:components], covariances=variances)


def test_the_longest_lists_are_kept_where_memory_is_ample():
    crowded(30_000, components=128, variance=3)
    log = succeed(f"{TRAIN} --shortlist --iterations 1 --verbose").err
    assert "8 blocks in memory" in log
    assert float(re.search(r"lists of (\S+) miss", log)[1]) > 120


def least_memory(line):
    return re.search(r"--memory (\d+)M or more", refusal(f"{line} --memory 1M"))[1]


def test_lists_stay_in_the_budget_spill_or_are_made_again():
    crowded(200_000)
    line = f"{TRAIN} --shortlist --iterations 2 --threads 1 --verbose"

    def places(more, **options):
        """How many blocks have their lists in memory, on disk and nowhere."""
        Path("out.h5").unlink()
        log = succeed(f"{line} {more}", **options).err
        assert Path("out.h5").read_bytes() == expected
        counts = re.search(r"(\d+) blocks in memory, (\d+) in --scratch, (\d+) not kept", log).groups()
        assert log.count("warning: there is no room") == (counts[2] != "0")
        return [int(count) for count in counts], log

    expected = bytes_of(line)
    assert places("")[0] == [49, 0, 0]
    cap = int(least_memory(line))
    (in_memory, _, dropped), log = places(f"--memory {cap}M")
    assert in_memory > 0
    assert dropped > 24
    assert "Give --scratch DIR" in log
    small = f"--memory {cap}M --scratch disk"
    assert places(small)[0][1] > 24
    full = places(small, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5 * MIB,) * 2))
    assert min(full[0]) > 0
    assert "--scratch disk: File too large" in full[1]
    assert measured(f"{line} {small}")[1] <= cap * MIB
    assert not [name for name in os.listdir("disk") if name.startswith(".")]
    refusal(f"{line} --scratch rows.npy", "rows.npy")


def test_kept_lists_are_read_back():
    crowded(100_000)
    line = f"{TRAIN} --shortlist --iterations 3 --threads 1"
    wrapper = ["strace", "-f", "-qq", "-y", "-e", "pread64,pwrite64", "-o", "calls"]
    found = figures(f"{line} --memory {least_memory(line)}M --scratch disk", wrapper=wrapper)
    calls = [call for call in Path("calls").read_text().splitlines() if "mixtide-spill" in call]
    assert found["shortlist_builds"] == 1
    assert sum("pread64" in call for call in calls) == 2 * sum("pwrite64" in call for call in calls) > 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_resumes_to_the_same_bits_on_other_ranks(how):
    prepare(rows=30_000, apart=1.5)
    line = "gmm rows.npy -k 30 --init random --no-relocate --tolerance 0 --shortlist -o out.h5"
    with started(f"{line} --iterations 1000000 --checkpoint-every iteration") as process:
        seen = ""
        while "EM 8/" not in seen:
            seen += process.stderr.readline()
            assert process.poll() is None, seen
        process.send_signal(how)
        seen += process.stderr.read()
    line += f" --iterations {seen.count('log-likelihood') + 4}"
    assert "--shortlist: yes in the checkpoint, no now" in run(line.replace(" --shortlist", "")).err
    resumed = figures(line, ranks=2)
    assert resumed["resumed_from_iteration"] >= 7
    assert Path("out.h5").read_bytes() == bytes_of(line)
    assert resumed["missed_mass_history"] == figures(line)["missed_mass_history"]


def test_the_search_for_optima_uses_lists_and_finds_as_much():
    prepare(rows=6000, apart=3)
    line = "gmm rows.npy -k 30 --init random -o out.h5"
    plain = figures(line)["log_likelihood"]
    assert plain > figures(f"{line} --no-relocate")["log_likelihood"] + 0.1
    result = succeed(f"{line} --shortlist --verbose --json")
    assert "shortlists of" in result.err.split("stage: EM")[0]
    assert json.loads(result.out)["log_likelihood"] == pytest.approx(plain, abs=0.01)
    assert Path("out.h5").read_bytes() == bytes_of(f"{line} --shortlist", ranks=3)


@pytest.mark.parametrize("options", ["-k 150 --no-relocate --restarts 2", "-k 20"])
def test_short_time_limits_add_up_to_the_same_model_and_report(options):
    prepare(rows=20_000, apart=1.5)
    line = f"gmm rows.npy {options} --init random --iterations 6 --shortlist -o out.h5"
    plain = figures(line)
    expected = Path("out.h5").read_bytes()
    for attempt in range(100):
        result = run(f"{line} --json --time-limit {plain['seconds'] / 6 * 1.1**attempt:.4f}s")
        if result.status != 75:
            break
    assert "Resuming" in result.err
    assert Path("out.h5").read_bytes() == expected
    assert json.loads(result.out)["missed_mass_history"] == plain["missed_mass_history"]


@pytest.mark.parametrize("form", FORMS)
def test_weighted_rows_count_as_repeated_ones(form):
    rows, start = prepare(form, rows=6000, components=10)
    weights = np.random.default_rng(1).integers(4, size=len(rows))
    weights[:4096] *= form != "diag"  # A whole block without weight.
    rows[np.flatnonzero(weights == 0)[0]] = 1e100
    np.save("rows.npy", rows)
    np.save("weights.npy", weights * 1e40)
    found = model_of(f"{TRAIN} --shortlist --iterations 3 --row-weights weights.npy")
    expected = covariances.em(form, rows.repeat(weights, axis=0), start, 3)
    covariances.assert_same_mixture(form, found, expected, 0.01)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("trouble", ["tight", "collapsing", "far"])
def test_tight_components_and_far_rows_are_as_in_plain_em(form, trouble):
    rows, start = prepare(form, rows=3000, components=6)
    if trouble == "far":
        rows[7] = 1e4 if form in ("full", "tied") else 1e40
        if form == "full":  # Or the diagonal may give the row to another component.
            start["covariances"] *= np.eye(7)
    else:
        start["means"][0] = 1e5
        rows[:200] = 1e5 + 1e-3 * np.random.default_rng(1).normal(size=(200, 7))
        if trouble == "tight" and form != "tied":
            start["covariances"][0] *= 1e-6
    np.save("rows.npy", rows + 1e7)
    write("start.h5", **start | {"means": start["means"] + 1e7})
    line = f"{TRAIN} --iterations {1 if trouble == 'far' else 2} --variance-floor 1e-9"
    expected = model_of(f"{line} --precision double")
    covariances.assert_same_mixture(form, model_of(f"{line} --shortlist"), expected, 0.01)


@pytest.mark.parametrize("starved", ["reseed", "keep"])
def test_a_reseeded_component_gets_onto_the_lists(starved):
    _, start = prepare()
    start["means"][3] = 1000
    write("start.h5", **start)
    line = f"{TRAIN} --iterations 5 --starved {starved}"
    found = figures(f"{line} --shortlist")
    model = read("out.h5")
    textbook.assert_sound(model)
    assert found["reseeded"] == (starved == "reseed")
    assert (model["weights"][3] > 0.005) == (starved == "reseed")
    assert found["log_likelihood"] == pytest.approx(figures(line)["log_likelihood"], abs=0.002)


def test_patience_keeps_the_best_model_by_exact_scores():
    prepare(rows=1500)
    line = "gmm rows.npy -k 100 --no-relocate --holdout 0.3 --patience 2 --tolerance 0 --shortlist -o out.h5"
    found = figures(line)
    assert found["best_iteration"] == len(found["missed_mass_history"]) < found["iterations"]
    scored = figures("predict out.h5 rows.npy --holdout 0.3 --part holdout")
    assert scored["log_likelihood"] == found["holdout_log_likelihood"] == max(found["holdout_history"])


def test_says_that_it_is_approximate():
    prepare()
    result = succeed(f"{TRAIN} --shortlist --iterations 2")
    assert "EM is approximate" in result.err
    assert re.search(r"missed mass +\d", result.out)
    with h5py.File("out.h5") as file:
        assert file.attrs["shortlist"] == "yes"
    assert "approximate" not in figures(f"{TRAIN} --iterations 2")
    np.save("labels.npy", np.arange(10_000) % 2)
    by_label = figures(f"{TRAIN} --shortlist --iterations 2 --per-label --labels labels.npy")
    assert by_label["approximate"]
    assert 0 < by_label["missed_mass"] < 0.02
    refusal(f"{TRAIN} --shortlist --batch-rows 100", "--shortlist", "--batch-rows", status=2)
