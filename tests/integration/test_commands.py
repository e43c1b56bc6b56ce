"""What each command prints and writes, against NumPy."""

import json
import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import figures, listed_rows, read, refusal, succeed, write, write_parts
from textbook import blobs, em_step, expect, squared_distances

ROWS = blobs(10_000)
CUTS = [1000, 1000, 7000]
REFERENCE_PAGE = Path(__file__).parents[2] / "docs" / "reference.md"


@pytest.fixture(autouse=True)
def data(in_empty_folder):
    write_parts("data", np.split(ROWS, CUTS))


def commands():
    return re.findall(r"^  (\w+)  ", succeed("--help").out, re.MULTILINE)


def test_the_reference_page_has_every_command_and_option():
    page = REFERENCE_PAGE.read_text()
    assert {"mock", "scan", "kmeans", "gmm", "predict", "info"} <= set(commands())
    for command in commands():
        assert f"`{command}" in page
        for option in re.findall(r"--[a-z-]+", succeed([command, "--help"]).out):
            assert re.search(rf"{option}\b", page), f"{command} {option}"


def test_the_examples_in_the_help_run():
    os.mkdir("fresh")
    for command in ("mock", "scan", "kmeans", "gmm", "predict", "info"):
        example = succeed([command, "--help"]).out.split("Example:\n  mixtide ")[1].strip()
        smaller = " --rows 20 --columns 4" if command == "mock" else ""
        assert succeed(example + smaller, cwd="fresh").out


def test_mock_depends_on_its_seed_alone():
    def files(folder):
        return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.*")}

    options = "--speakers 3 --utterances 4 --rows 50 --columns 7 --dtype float32"
    made = figures(f"mock alone {options}")
    figures(f"mock shared {options}", ranks=3)
    figures(f"mock other {options} --seed 1")
    rows = listed_rows("alone/train.csv")
    assert (made["samples"], made["rows"], rows.shape, rows.dtype) == (12, 600, (600, 7), np.float32)
    assert files("alone") == files("shared")
    assert not np.array_equal(listed_rows("other/train.csv"), rows)
    for part in ("enroll", "probe"):
        assert figures(f"scan alone/{part}.csv")["samples"] == made[f"{part}_samples"] > 0


@pytest.mark.parametrize("ranks", [0, 2])
def test_scan(ranks):
    scan = figures("scan data --stats", ranks=ranks)
    assert (scan["samples"], scan["rows"], scan["columns"], scan["types"]) == (4, 10_000, 5, ["float64"])
    assert (scan["shortest_sample"], scan["longest_sample"], scan["empty_samples"]) == (0, 6000, 1)
    assert scan["mean"] == pytest.approx(ROWS.mean(axis=0), rel=1e-12)
    assert scan["variance"] == pytest.approx(ROWS.var(axis=0), rel=1e-12)
    assert (scan["min"], scan["max"]) == (list(ROWS.min(axis=0)), list(ROWS.max(axis=0)))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("data/000.h5\ndata/002.h5\n", ""),
        ("\ufeffSpeaker;PATH\r\na;000\r\n\r\nb;002\r\n", "--root data --extension .h5"),
        ("data/000.h5\ndata/002.h5", "--format list --dataset array"),
    ],
)
def test_input_options(text, options):
    Path("list").write_text(text)
    assert figures(f"scan list {options} --stats")["mean"] == pytest.approx(
        ROWS[:7000].mean(axis=0), rel=1e-12
    )


@pytest.mark.parametrize("init", ["scalable", "kmeans++", "random"])
def test_kmeans_describes_the_model_that_it_saves(init):
    trained = figures(f"kmeans data -k 6 --init {init} --iterations 3 --tolerance 0 -o model.h5")
    model = read("model.h5")
    distances = squared_distances(ROWS, model["centroids"])
    assert trained["inertia"] == pytest.approx(distances.min(axis=1).sum(), rel=1e-6)
    assert np.array_equal(model["counts"], np.bincount(distances.argmin(axis=1)))
    assert trained["iterations"] == len(trained["iteration_seconds"]) == len(model["history"]) == 3
    assert (np.diff([*model["history"], trained["inertia"]]) <= 0).all()

    assert figures("predict model.h5 data -o out.h5", ranks=2)["inertia"] == trained["inertia"]
    out = read("out.h5")
    assert np.array_equal(out["assignments"], distances.argmin(axis=1))
    assert out["squared_distance"] == pytest.approx(distances.min(axis=1), rel=1e-6)


@pytest.mark.parametrize(("precision", "error"), [("single", 1e-4), ("double", 1e-11)])
def test_gmm_describes_the_model_that_it_saves(precision, error):
    trained = figures(f"gmm data -k 6 --iterations 3 --precision {precision} -o model.h5")
    scores, posteriors = expect(ROWS, read("model.h5"))
    assert trained["log_likelihood"] == pytest.approx(scores.mean(), abs=error)
    assert trained["aic"] == pytest.approx(2 * 65 - 2 * scores.sum(), rel=error)
    assert trained["bic"] == pytest.approx(65 * np.log(10_000) - 2 * scores.sum(), rel=error)
    assert (trained["components"], trained["device"], trained["ranks"]) == (6, "cpu", 1)

    assert figures("predict model.h5 data")["log_likelihood"] == trained["log_likelihood"]
    predicted = figures("predict model.h5 data --posteriors 2 -o out.h5", ranks=2)
    assert predicted["log_likelihood"] == trained["log_likelihood"]
    out = read("out.h5")
    best = -np.sort(-posteriors, axis=1)[:, :2]
    assert np.abs(out["log_likelihood"] - scores).max() < error
    assert np.abs(out["posteriors"] - best).max() < 1e-4
    assert np.abs(np.take_along_axis(posteriors, out["posterior_components"], axis=1) - best).max() < 1e-4
    assert np.array_equal(out["assignments"], out["posterior_components"][:, 0])
    assert list(out["offsets"]) == [0, *CUTS, 10_000]
    assert [Path(key.decode()).stem for key in out["keys"]] == ["000", "001", "002", "003"]


def test_posteriors_need_a_mixture_a_file_and_enough_components():
    figures("gmm data -k 3 -o gmm.h5")
    figures("kmeans data -k 3 -o kmeans.h5")
    for line in (
        "gmm.h5 --posteriors 2",
        "gmm.h5 --posteriors 4 -o o.h5",
        "kmeans.h5 --posteriors 2 -o o.h5",
    ):
        refusal(f"predict {line} data", "--posteriors", status=2)


def test_training_stops_at_the_first_gain_under_the_tolerance():
    trained = figures("gmm data -k 6 --init random --no-relocate --tolerance 0.01 -o model.h5")
    gains = np.diff(read("model.h5")["history"])
    assert trained["converged"]
    assert gains[-1] < 0.01 <= gains[:-1].min()


def test_update_regularization_and_floor():
    start = {"weights": np.array([0.3, 0.7]), "means": ROWS[:2], "covariances": np.full((2, 5), 9.0)}
    write("start.h5", **start)
    expected = em_step(ROWS, start)

    def step(options):
        figures(f"gmm data --init start.h5 --iterations 1 --precision double {options} -o model.h5")
        return read("model.h5")

    model = step("--update weights,means")
    assert np.array_equal(model["covariances"], start["covariances"])
    assert model["means"] == pytest.approx(expected["means"], rel=1e-10)
    assert step("--regularization 0.5")["covariances"] == pytest.approx(
        expected["covariances"] + 0.5, rel=1e-10
    )
    floor = np.median(expected["covariances"])
    floored = np.maximum(expected["covariances"], floor)
    assert step(f"--variance-floor {floor}")["covariances"] == pytest.approx(floored, rel=1e-10)


def test_restarts_keep_the_best():
    result = succeed("kmeans data -k 9 --init random --iterations 2 --restarts 4 -o model.h5 --json")
    scores = [float(score) for score in re.findall(r"restart \d/4 ends at ([\d.e+]+)", result.err)]
    assert len(set(scores)) == 4
    assert json.loads(result.out)["inertia"] == pytest.approx(min(scores), rel=1e-9)


def test_training_continues_from_its_own_output():
    options = "--tolerance 0 --precision double"
    figures(f"gmm data -k 6 {options} --iterations 4 -o whole.h5")
    figures(f"gmm data -k 6 {options} --iterations 2 -o model.h5")
    figures(f"gmm data --init model.h5 {options} --iterations 2 -o model.h5")
    assert read("model.h5")["means"] == pytest.approx(read("whole.h5")["means"], rel=1e-10)


def test_info_and_the_files_attributes():
    figures("gmm data -k 3 --iterations 2 --seed 5 -o model.h5")
    info = figures("info model.h5", ranks=2)
    assert (info["kind"], info["components"], info["columns"], info["iterations"]) == ("gmm", 3, 5, 2)
    assert info["history"] == list(read("model.h5")["history"])
    assert info["provenance"]["seed"] == "5"
    assert re.search(r"^components +3$", succeed("info model.h5").out, re.MULTILINE)
    with h5py.File("model.h5") as file:
        assert [file.attrs[name] for name in ("format_version", "kind", "covariance")] == [1, "gmm", "diag"]


def test_a_dry_run_plans_and_draws_but_neither_reads_nor_saves():
    write("nan.h5", np.full((9000, 5), np.nan))
    plan = figures("gmm nan.h5 -k 4 --memory 200M --dry-run --graph graph.dot -o model.h5", ranks=2)
    assert not Path("model.h5").exists()
    assert (plan["blocks"], plan["ranks"], plan["memory_bytes"]) == (3, 2, 200 << 20)
    assert 0 < sum(one["bytes"] for one in plan["reservations"]) <= plan["memory_bytes"]
    assert plan["stages"] == ["scan", "plan", "columns", "seed", "k-means", "split and merge", "EM", "save"]
    graph = Path("graph.dot").read_text()
    assert graph.startswith("digraph")
    assert graph.count("->") == len(plan["stages"]) - 1
    assert all(f'"{stage}"' in graph for stage in plan["stages"])


def test_a_trace_has_the_stages_and_blocks_of_every_rank():
    figures("gmm data -k 4 --iterations 2 --trace trace.json -o model.h5", ranks=2)
    spans = [
        event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"
    ]
    assert all(span["ts"] >= 0 and span["dur"] >= 0 for span in spans)
    for rank in (0, 1):
        assert {"scan", "EM", "read", "compute"} <= {span["name"] for span in spans if span["pid"] == rank}


def test_a_rank_with_more_threads_than_cores_gets_one_warning():
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    line = "kmeans data -k 2 -o model.h5 --quiet --threads"
    log = succeed(f"{line} 2", ranks=2, wrapper=one_core).err
    assert log.count("mixtide: warning: ") == log.count("--bind-to none") == 1
    assert succeed(f"{line} 1", ranks=2, wrapper=one_core).err == ""


def test_without_a_launcher_mpi_is_not_started():
    no_transport = {"OMPI_MCA_pml": "none-such"}
    assert figures("scan data", env=no_transport)["ranks"] == 1
