"""--batch-rows: online EM and k-means."""

import os
import re
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
import stepwise
from harness import MIB, figures, measured, read, refusal, run, started, succeed, write, write_parts
from textbook import assert_sound, blobs

PARTS = ("weights", "means", "covariances")
EXACT = "--tolerance 0 -o out.h5"


def start_for(rows, form="diag", components=4):
    covariances = {
        "diag": np.full((components, 5), 4.0),
        "full": np.tile(4 * np.eye(5), (components, 1, 1)),
        "tied": 4 * np.eye(5),
        "spherical": np.full(components, 4.0),
    }[form]
    means = rows[:: len(rows) // components][:components]
    model = {"weights": np.full(components, 1 / components), "means": means, "covariances": covariances}
    write("start.h5", **model)
    return model


def assert_close(expected, tolerance=1e-8):
    found = read("out.h5")
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=tolerance, atol=tolerance, err_msg=name)


def model_bytes(line, **options):
    succeed(f"{line} -o other.h5", **options)
    return Path("other.h5").read_bytes()


@pytest.mark.parametrize(
    ("rows", "most"), [(2, 1), (97, 1), (1000, 999), (1001, 7), (50_003, 4096), (10**6, 10**5)]
)
def test_the_batches_of_a_pass_hold_each_row_once(rows, most):
    """Of the reference, which the tests below find to be the program's."""
    taken = list(stepwise.batches(rows, most))
    sizes = [len(batch) for batch in taken]
    assert max(sizes) <= most
    assert max(sizes) - min(sizes) <= 1
    assert (np.sort(np.concatenate(taken)) == np.arange(rows)).all()


def test_a_batch_has_short_runs_from_everywhere_and_changes_with_seed_and_pass():
    taken = list(stepwise.batches(400_000, 4000))
    for batch in taken:
        assert np.abs(np.bincount(batch // 40_000) - 400).max() <= 16
        assert (np.diff(batch) > 1).sum() >= 240
    for first in range(0, 90, 7):  # A speaker of 400 rows is in any six batches in a row.
        assert len(np.unique(np.concatenate(taken[first : first + 6]) // 400)) == 1000
    for other in ({"seed": 1}, {"iteration": 1}):
        assert len(np.intersect1d(taken[0], next(stepwise.batches(400_000, 4000, **other)))) < 200


@pytest.mark.parametrize("most", [1, 13, 1000, 5002])
def test_each_pass_scores_each_row_once(most):
    rows = blobs(5003 if most > 1 else 300)
    write_parts("parts", np.split(rows, [1, 1, 100, 117]))
    model = start_for(rows, components=1)  # Its weight cannot change.
    succeed(
        f"gmm parts --init start.h5 --update weights --precision double --iterations 2"
        f" --batch-rows {most} {EXACT}"
    )
    assert_close({"history": [stepwise.expect(rows, model, "diag")[0].mean()] * 2}, 1e-13)


@pytest.mark.parametrize("form", ["diag", "full", "tied", "spherical"])
@pytest.mark.parametrize(
    ("most", "update"),
    [(30, "means,variances,weights"), (1500, "means,variances,weights"), (200, "variances")],
)
def test_em_equals_the_reference(form, most, update):
    rows = blobs(4001)
    rows = rows[np.argsort(rows[:, 0])]
    np.save("rows.npy", rows)
    model = start_for(rows, form)
    line = f"gmm rows.npy --init start.h5 --update {update} --iterations 2 --batch-rows {most} {EXACT}"
    expected = stepwise.online_em(rows, model, most, 2, form, update)
    found = figures(f"{line} --precision double")
    assert_close(expected)
    assert found["log_likelihood"] == pytest.approx(stepwise.expect(rows, expected, form)[0].mean(), abs=1e-8)
    if most == 1500:
        succeed(line)
        assert_close(expected, 1e-3)


@pytest.mark.parametrize("scale", [1, 1e-20])
def test_em_with_row_weights_equals_the_reference(scale):
    rows = blobs(9000)
    weights = np.random.default_rng(0).integers(0, 4, len(rows)) * scale
    write_parts("parts", np.split(rows, [700, 5000]))
    np.save("weights.npy", weights)
    model = start_for(rows)
    line = f"gmm parts --row-weights weights.npy --init start.h5 --precision double --batch-rows 150 {EXACT}"
    succeed(f"{line} --iterations 2")
    assert_close(stepwise.online_em(rows, model, 150, 2, weights=weights))


@pytest.mark.parametrize(("most", "metric"), [(3, "euclidean"), (700, "euclidean"), (700, "cosine")])
def test_kmeans_equals_the_reference(most, metric):
    rows = blobs(3001)
    np.save("rows.npy", rows)
    np.save("start.npy", rows[:6])
    succeed(
        f"kmeans rows.npy --init start.npy --metric {metric} --iterations 2 --seed 5"
        f" --batch-rows {most} {EXACT}"
    )
    assert_close(stepwise.online_kmeans(rows, rows[:6], most, 2, metric == "cosine", seed=5))
    assert read("out.h5")["counts"].sum() == len(rows)


def test_views_are_batched_as_if_they_were_the_data():
    np.save("rows.npy", blobs(9000))
    succeed("split rows.npy --holdout 0.2 --train train.h5 --test test.h5")
    line = "-k 4 --iterations 2 --batch-rows 500 --columns 0-3"
    found = figures(f"gmm rows.npy --holdout 0.2 {line} -o view.h5")
    succeed(f"gmm train.h5 {line} -o out.h5")
    assert_close({name: read("view.h5")[name] for name in PARTS}, 0)
    for name, data in (("log_likelihood", "train.h5"), ("holdout_log_likelihood", "test.h5")):
        assert figures(f"predict view.h5 {data} --columns 0-3")["log_likelihood"] == found[name]


@pytest.mark.parametrize(
    "line",
    [
        "gmm parts -k 5 --holdout 0.1 --restarts 2",
        "gmm parts -k 3 --covariance full --init split --row-weights weights.npy",
        "kmeans parts -k 9 --metric cosine --row-weights weights.npy",
    ],
)
def test_same_bits_on_any_ranks_and_threads(line):
    write_parts("parts", np.array_split(blobs(60_000), 23))
    np.save("weights.npy", np.random.default_rng(0).uniform(size=60_000))
    line += " --iterations 2 --batch-rows 5000"
    assert "a sample of 1" in succeed(f"{line} --threads 1 -o out.h5").err
    assert model_bytes(f"{line} --threads 3") == Path("out.h5").read_bytes()
    assert model_bytes(f"{line} --threads 1", ranks=3) == Path("out.h5").read_bytes()


@pytest.mark.parametrize("command", ["gmm", "kmeans"])
def test_resumes_within_a_pass(command):
    np.save("rows.npy", blobs(40_000))
    line = f"{command} rows.npy -k 6 --holdout 0.1 --patience 1000 --tolerance 0 --batch-rows 24"
    with started(f"{line} --iterations 1000 --checkpoint-every 0.01s --verbose -o out.h5") as process:
        log = ""
        for awaited in (" 1/1000: ", "checkpoint saved", "checkpoint saved", "checkpoint saved"):
            while awaited not in (news := process.stderr.readline()):
                assert process.poll() is None
                log += news
        process.send_signal(signal.SIGKILL)
        last = 2 + (log + process.stderr.read()).count("/1000: ")
    Path(".out.h5.lock").unlink()  # A refusal would clear it away.
    if last == 2:
        refusal(f"{line} --iterations 1 -o out.h5", "within iteration 2", "--fresh", status=2)
    refusal(f"{line.replace('24', '25')} -o out.h5", "--batch-rows: 24 in the checkpoint, 25 now", status=2)
    assert figures(f"{line} --iterations {last} -o out.h5")["resumed_from_iteration"] >= 1
    assert model_bytes(f"{line} --iterations {last}") == Path("out.h5").read_bytes()


def test_short_time_limits_add_up_to_the_same_model():
    np.save("rows.npy", blobs(60_000))
    line = "gmm rows.npy -k 40 --iterations 2 --batch-rows 200 -o out.h5"
    limit = figures(line)["seconds"] / 8
    expected = Path("out.h5").read_bytes()
    for attempt in range(100):
        result = run(f"{line} --time-limit {limit * 1.1**attempt:.4f}s --threads {1 + attempt % 2}")
        if result.status != 75:
            break
    assert result.status == 0, result.err
    assert "Resuming" in result.err
    assert Path("out.h5").read_bytes() == expected


def test_a_checkpoint_for_each_iteration_is_not_one_for_each_batch():
    np.save("rows.npy", blobs(5000))
    start_for(blobs(4))
    line = f"gmm rows.npy --init start.h5 --iterations 3 --batch-rows 100 {EXACT}"
    assert 3 <= succeed(f"{line} --checkpoint-every iteration --verbose").err.count("checkpoint saved") <= 6


def test_patience_keeps_the_model_of_the_best_pass():
    np.save("rows.npy", blobs(1500))
    line = "gmm rows.npy -k 30 --holdout 0.5 --batch-rows 100 --tolerance 0"
    found = figures(f"{line} --patience 2 -o best.h5")
    assert found["iterations"] == found["best_iteration"] + 2
    succeed(f"{line} --iterations {found['best_iteration']} -o out.h5")
    assert_close(read("best.h5"), 0)


@pytest.mark.parametrize("command", ["gmm", "kmeans"])
def test_one_batch_of_all_rows_is_ordinary_training(command):
    np.save("rows.npy", blobs(3000))
    succeed(f"{command} rows.npy -k 4 -o plain.h5")
    assert "holds all 3000 rows" in succeed(f"{command} rows.npy -k 4 --batch-rows 3000 -o out.h5").err
    assert_close(read("plain.h5"), 0)


@pytest.mark.parametrize(
    ("command", "score", "sign"), [("gmm", "log_likelihood", 1), ("kmeans", "inertia", -1)]
)
@pytest.mark.parametrize("most", [16, 2000])
def test_sorted_rows_and_batches_smaller_than_k_do_as_well_as_whole_passes(command, score, sign, most):
    random = np.random.default_rng(1)
    centres = np.stack(np.meshgrid(range(5), range(5)), axis=-1).reshape(-1, 2) * 6.0
    np.save("rows.npy", centres.repeat(1500, axis=0) + random.normal(size=(37_500, 2)))
    np.save("start.npy", centres + random.normal(size=centres.shape))
    line = f"{command} rows.npy --init start.npy -o out.h5" + " --kmeans-iterations 0" * (command == "gmm")
    whole = figures(line)[score]
    online = figures(f"{line} --batch-rows {most} --iterations 2")[score]
    assert sign * (whole - online) < 0.01 * abs(whole)


def test_it_converges():
    np.save("rows.npy", blobs(20_000))
    for command in ("gmm", "kmeans"):
        found = figures(f"{command} rows.npy -k 6 --batch-rows 1000 -o out.h5")
        assert found["converged"]
        assert found["iterations"] < 30


def test_a_rare_component_survives_small_batches():
    random = np.random.default_rng(0)
    np.save("rows.npy", np.concatenate([random.normal(size=(20_000, 2)), 9 + random.normal(size=(20, 2))]))
    write("start.h5", weights=[0.5, 0.5], means=[[0.0, 0], [8, 8]], covariances=np.ones((2, 2)))
    assert (
        "re-seeded" not in succeed(f"gmm rows.npy --init start.h5 --batch-rows 50 --iterations 3 {EXACT}").err
    )
    model = read("out.h5")
    assert model["weights"][1] == pytest.approx(0.001, rel=0.3)
    assert np.abs(model["means"][1] - 9).max() < 1
    assert model["covariances"].min() > 0.3


@pytest.mark.parametrize("form", ["diag", "tied", "kmeans"])
def test_a_component_without_rows_is_reseeded_or_kept(form):
    rows = blobs(40_000)
    np.save("rows.npy", rows)
    model = start_for(rows, form.replace("kmeans", "diag"))
    model["means"] = model["means"] + [[0], [0], [0], [1e4]]
    write("start.h5", **({"centroids": model["means"]} if form == "kmeans" else model))
    command = "kmeans" if form == "kmeans" else "gmm"
    line = f"{command} rows.npy --init start.h5 --batch-rows 1000 --iterations 3 {EXACT}"
    means, shares = ("centroids", "counts") if form == "kmeans" else ("means", "weights")
    assert "1 of the 4 c" in succeed(f"{line} --starved keep").err
    assert (read("out.h5")[means][3] == model["means"][3]).all()
    assert re.search("re-seeded .* 1 time", succeed(line).err)
    found = read("out.h5")
    assert found[shares].min() > 0.02 * found[shares].sum()
    if form != "kmeans":
        assert_sound({name: np.abs(found[name]) for name in PARTS})


@pytest.mark.parametrize("most", [20, 1000])
def test_a_start_far_from_the_rows_leaves_no_trace_in_single_precision(most):
    rows = np.random.default_rng(0).normal(size=(4000, 2))
    np.save("rows.npy", rows)
    write("start.h5", weights=[1.0], means=[[1e5, -1e5]], covariances=np.full((1, 2), 1e10))
    succeed(f"gmm rows.npy --init start.h5 --batch-rows {most} --iterations 1 {EXACT}")
    assert_close({"means": [[0, 0]], "covariances": [[1, 1]]}, 0.15)


def test_a_bad_value_is_named_by_its_place_in_its_file():
    parts = np.array_split(blobs(40_000), 8)
    parts[5][123, 2] = np.nan
    write_parts("parts", parts)
    refusal("gmm parts -k 3 --batch-rows 500 -o out.h5", "005.h5", "row 123, column 2", "NaN")


def test_it_fits_and_decodes_once_into_scratch():
    with h5py.File("rows.h5", "w") as file:
        values = np.random.default_rng(0).integers(-100, 100, size=(20_000, 50)).repeat(8, axis=0)
        file.create_dataset("data", data=values.astype(float), chunks=(200, 50), compression="lzf")
    line = "gmm rows.h5 -k 3 --init random --no-relocate --iterations 1 --batch-rows 40000 --threads 2"

    def reads(options):
        wrapper = ["strace", "-f", "-qq", "-y", "-e", "pread64", "-o", "calls"]
        result = succeed(f"{line} {options}", wrapper=wrapper)
        return Path("calls").read_text().count("rows.h5>"), result.err

    once, said = reads("-o cached.h5")
    assert "--scratch" not in said
    assert reads("--memory 80M --scratch disk -o copied.h5")[0] < 1.3 * once
    assert os.listdir("disk") == []
    assert measured(f"{line} --memory 80M -o again.h5")[1] <= 80 * MIB
    assert (
        "many times over"
        in succeed(f"{line} --memory 80M --iterations 0 -o start.h5".replace("--iterations 1", "")).err
    )
    assert len({Path(name).read_bytes() for name in ("cached.h5", "copied.h5", "again.h5")}) == 1
