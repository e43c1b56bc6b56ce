"""Times EM with full, tied and spherical covariances on real speech features, on one thread, in turns."""

import argparse
import os
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

# First, since it sets up OpenBLAS.
from speed import FEW_ROWS, REGULARIZATION, Bench, Problem, read_dataset  # isort: skip

import numpy as np

import peers
from common import Goals, describe_host, log, parse_arguments, positive, print_table, run_json, words

CASES = {"64": 64, "256": 256}
FORMS = ["full", "tied", "spherical", "diag"]
PEERS = ["scikit-learn", "Kaldi"]
GOAL = 5


def build_kaldi_driver(programs: Path, work: Path) -> Path:
    prefix = programs.resolve().parent
    driver = work / "kaldi_full"
    # Kaldi's headers take their integer types from one that OpenFst no longer has.
    aliases = [
        f"using {sign}int{bits} = {sign}int{bits}_t;" for sign in ("", "u") for bits in (8, 16, 32, 64)
    ]
    (work / "fst").mkdir(exist_ok=True)
    (work / "fst/types.h").write_text("\n".join(["#include <stdint.h>", *aliases, ""]))
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-O2", "-w", "-DHAVE_OPENBLAS", "-o", driver]
    folders = [
        f"-I{prefix}/include/kaldi",
        f"-I{prefix}/include",
        f"-I{work}",
        f"-L{prefix}/lib",
        f"-Wl,-rpath,{prefix}/lib",
    ]
    libraries = [f"-lkaldi-{name}" for name in ("gmm", "util", "matrix", "base")]
    subprocess.run(
        words(*compiler, Path(__file__).with_name("kaldi_full.cpp"), *folders, *libraries), check=True
    )
    return driver


class Race:
    """The rates at one number of components."""

    def __init__(self, bench: Bench, components: int) -> None:
        self.bench = bench
        self.rates: dict[str, list[float]] = defaultdict(list)
        self.starts = {form: bench.work / f"{form}-{components}-of-{len(bench.rows)}.h5" for form in FORMS}
        # The cost of EM depends on the model, so each form starts at a trained one.
        for form, path in self.starts.items():
            if not path.exists():
                self.train([*bench.input], bench.start(Problem("gmm", components, "float32")), form, 2, path)
        self.components = components

    def train(
        self, rows: list[object], start: Path, form: str, iterations: int, out: Path, *more: object
    ) -> float:
        """Returns rows per second."""
        options = f"--covariance {form} --iterations {iterations} --tolerance 0 --starved keep --device cpu"
        options += f" --regularization {REGULARIZATION} --json"
        report = run_json(
            self.bench.mixtide, "gmm", *rows, "--init", start, "-o", out, *options.split(), *more
        )
        return float(report["rows"] / statistics.median(report["iteration_seconds"]))

    def note(self, name: str, rate: float) -> None:
        self.rates[name].append(rate)
        log(f"K={self.components}, {name}: {rate / 1e3:,.1f} thousand rows/s")

    def take_turns(self, kaldi: Path) -> None:
        work, start = self.bench.work, self.starts["full"]
        model = work / "model.h5"
        for form, path in self.starts.items():
            self.note(form, self.train([*self.bench.input], path, form, 1, model, "--threads", 1))

        # The peers get rows that suit their caches, and their results must be ours on those rows.
        rows = self.bench.draw_rows(2 * FEW_ROWS).astype(np.float32)
        np.save(work / "rows.npy", rows)
        self.train([work / "rows.npy"], start, "full", 1, model)
        mixture = peers.Mixture(*(read_dataset(start, name) for name in ("weights", "means", "covariances")))
        run = peers.em(rows, mixture, 1, REGULARIZATION)
        ours = read_dataset(model, "means")
        if not np.median(np.abs(run.centres - ours)) < 0.01 * np.median(np.abs(ours - mixture.means)):
            raise SystemExit("scikit-learn's means are not ours")
        self.note("scikit-learn", run.rows / run.iteration_seconds[0])

        few = rows[: FEW_ROWS // 2]
        np.save(work / "rows.npy", few)
        np.savetxt(work / "rows.txt", few, "%.9g", header="[", footer="]", comments="")
        run_json(self.bench.mixtide, "convert", start, "-o", work / "start.ubm", "--to", "kaldi", "--json")
        theirs = run_json("env", "OPENBLAS_NUM_THREADS=1", kaldi, work / "start.ubm", work / "rows.txt")
        score = run_json(self.bench.mixtide, "predict", start, work / "rows.npy", "--json")["log_likelihood"]
        if not abs(theirs["log_likelihood"] - score) < 0.01:
            raise SystemExit(f"Kaldi's log-likelihood is {theirs['log_likelihood']}, but ours is {score}")
        self.note("Kaldi", len(few) / theirs["seconds"])

    def row(self, goals: Goals) -> list[str]:
        best = {name: max(rates) for name, rates in self.rates.items()}
        ratio = best["full"] / max(best[name] for name in PEERS)
        cells = [f"{best[name] / 1e3:,.1f}" for name in FORMS + PEERS]
        return [str(self.components), *cells, f"{ratio:.1f}x", goals.judge(f"{GOAL}x", ratio >= GOAL)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="turns of each program (default 3)")
    arguments = parse_arguments(parser, CASES)
    speech = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", "")) / "speech"
    if not (speech / "train.csv").is_file():
        parser.error(
            "set MIXTIDE_REFERENCE_DATA to the folder that holds speech/train.csv and speech/features"
        )
    programs = Path(os.environ.get("MIXTIDE_KALDI", ""))
    if not (programs.resolve().parent / "include/kaldi").is_dir():
        parser.error("set MIXTIDE_KALDI to the bin folder of conda-forge's Kaldi, which has its headers too")

    kaldi = build_kaldi_driver(programs, arguments.work)
    bench = Bench(speech, arguments.programs / "mixtide", arguments.work, 1)
    races = [Race(bench, CASES[name]) for name in arguments.cases]
    for _ in range(arguments.rounds):
        for race in races:
            race.take_turns(kaldi)

    print(f"{describe_host()}; {peers.describe()}.")
    print(
        f"{bench.rows.shape[0]:,} rows x {bench.rows.shape[1]} columns, in float32. Thousand rows/s in the "
        f"best of {arguments.rounds} iterations. The peers' are full, and Kaldi's update is not timed."
    )
    goals = Goals()
    print_table(["K", *FORMS, *PEERS, "Full to the faster peer", "Goal"], [race.row(goals) for race in races])
    goals.exit()


if __name__ == "__main__":
    main()
