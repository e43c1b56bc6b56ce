"""Times iterations of mixtide and of scikit-learn on real speech features, from the same start, in turns.

These are Lloyd, EM in float64, and two cores against one; compare.py has EM in float32 beside all peers.
"""

import argparse
import csv
import os
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

# These pin OpenBLAS to an older CPU's kernels, which would slow the peer. It reads them as it is loaded.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import h5py
import numpy as np

import peers
from common import TWO_RANKS, Goals, describe_host, log, parse_arguments, positive, print_table, run_json
from peers import Array, Mixture, Run

REGULARIZATION = 1e-3
# scikit-learn's rows x components matrices outgrow the cache, so it is also timed on few rows.
FEW_ROWS = 8192
PARALLEL_GOAL = 1.8


class Contender(Enum):
    ONE_THREAD = "one thread"
    TWO_THREADS = "two threads"
    TWO_RANKS = "two ranks"
    PEER = "scikit-learn"
    PEER_FEW_ROWS = f"scikit-learn on {FEW_ROWS} rows"


@dataclass(frozen=True)
class Problem:
    command: str
    components: int
    dtype: str

    def __str__(self) -> str:
        return f"{'EM' if self.command == 'gmm' else 'Lloyd'}, K={self.components}, {self.dtype}"

    def operations_per_row(self, columns: int) -> int:
        """Of scoring alone, which no dense method can avoid; statistics and the rest count as nothing."""
        return (4 if self.command == "gmm" else 2) * self.components * columns


@dataclass(frozen=True)
class Case:
    problem: Problem
    goal: float | None  # Times the peer's rate; None for a case that compares one core with two.

    def contenders(self, quick: bool) -> list[Contender]:
        if self.goal is None:
            return [Contender.ONE_THREAD, Contender.TWO_THREADS, Contender.TWO_RANKS]
        if self.problem.command == "kmeans":
            return [Contender.ONE_THREAD, Contender.PEER]
        return [Contender.ONE_THREAD, Contender.PEER_FEW_ROWS, *([] if quick else [Contender.PEER])]


CASES = {
    "lloyd-256": Case(Problem("kmeans", 256, "float32"), 1.4),
    "lloyd-2048": Case(Problem("kmeans", 2048, "float32"), 1.4),
    "double-256": Case(Problem("gmm", 256, "float64"), 4),
    "double-2048": Case(Problem("gmm", 2048, "float64"), 4),
    "parallel-256": Case(Problem("gmm", 256, "float32"), None),
    "parallel-2048": Case(Problem("gmm", 2048, "float32"), None),
}


def read_dataset(path: Path, name: str) -> Array:
    with h5py.File(path) as file:
        return file[name][()]


class Bench:
    """The data, the starts, and the rates measured so far."""

    def __init__(self, speech: Path, mixtide: Path, work: Path, iterations: int) -> None:
        self.mixtide = mixtide
        self.work = work
        self.iterations = iterations
        self.input = [speech / "train.csv", "--root", speech / "features", "--extension", ".h5"]
        with open(speech / "train.csv", newline="") as listing:
            paths = [speech / "features" / f"{line['path']}.h5" for line in csv.DictReader(listing)]
        self.rows = np.concatenate([read_dataset(path, "array") for path in paths])
        self.rates: dict[tuple[Problem, Contender], list[float]] = defaultdict(list)

    def draw_rows(self, count: int) -> Array:
        return self.rows[np.random.default_rng(0).choice(len(self.rows), count, replace=False)]

    def start(self, problem: Problem) -> Path:
        """Drawn rows for Lloyd. EM starts at a trained mixture, since its cost depends on the model."""
        centroids = self.work / f"centroids-{problem.components}.npy"
        np.save(centroids, self.draw_rows(problem.components).astype(np.float64))
        if problem.command == "kmeans":
            return centroids
        mixture = self.work / f"mixture-{problem.components}-of-{len(self.rows)}.h5"
        if not mixture.exists():
            options = f"--kmeans-iterations 3 --iterations 8 --tolerance 0 --regularization {REGULARIZATION}"
            options += " --no-relocate"
            run_json(
                self.mixtide,
                "gmm",
                *self.input,
                "--init",
                centroids,
                *options.split(),
                "--json",
                "-o",
                mixture,
            )
        return mixture

    def run_ours(self, problem: Problem, contender: Contender) -> Run:
        options = f"--iterations {self.iterations} --tolerance 0 --starved keep --device cpu --json"
        options += f" --threads {2 if contender is Contender.TWO_THREADS else 1}"
        if problem.command == "gmm":
            precision = "single" if problem.dtype == "float32" else "double"
            options += f" --regularization {REGULARIZATION} --precision {precision}"
        model = self.work / "model.h5"
        command = [self.mixtide, problem.command, *self.input, "--init", self.start(problem), "-o", model]
        report = run_json(
            *(TWO_RANKS if contender is Contender.TWO_RANKS else []), *command, *options.split()
        )
        centres = read_dataset(model, "means" if problem.command == "gmm" else "centroids")
        return Run(report["rows"], report["iteration_seconds"], centres)

    def run_peer(self, problem: Problem, contender: Contender) -> Run:
        rows = (self.rows if contender is Contender.PEER else self.draw_rows(FEW_ROWS)).astype(problem.dtype)
        start = self.start(problem)
        if problem.command == "kmeans":
            return peers.lloyd(rows, np.load(start), self.iterations)
        mixture = Mixture(*(read_dataset(start, name) for name in ("weights", "means", "covariances")))
        return peers.em(rows, mixture, self.iterations, REGULARIZATION)

    def take_turns(self, problem: Problem, contenders: list[Contender]) -> None:
        runs = {}
        for contender in contenders:
            is_peer = contender in (Contender.PEER, Contender.PEER_FEW_ROWS)
            run = runs[contender] = (self.run_peer if is_peer else self.run_ours)(problem, contender)
            if len(run.iteration_seconds) != self.iterations:
                sys.exit(f"{problem}: {contender.value} ran {len(run.iteration_seconds)} iterations")
            rate = run.rows / statistics.median(run.iteration_seconds)
            self.rates[problem, contender].append(rate)
            log(f"{problem}, {contender.value}: {rate / 1e3:,.1f} thousand rows/s")
        self.require_same_work(problem, runs)

    def require_same_work(self, problem: Problem, runs: dict[Contender, Run]) -> None:
        """Our models must be equal, and the peer's close to them beside how far the centres moved."""
        ours = runs[Contender.ONE_THREAD].centres
        for contender in (Contender.TWO_THREADS, Contender.TWO_RANKS):
            if contender in runs and not np.array_equal(runs[contender].centres, ours):
                sys.exit(f"{problem}: the model of {contender.value} is not that of one thread")
        if Contender.PEER in runs:
            path = self.start(problem)
            start = np.load(path) if problem.command == "kmeans" else read_dataset(path, "means")
            moved = np.median(np.linalg.norm(ours - start, axis=1))
            apart = np.median(np.linalg.norm(ours - runs[Contender.PEER].centres, axis=1))
            if not apart < 0.05 * moved:
                sys.exit(f"{problem}: centres moved by {moved:.3g}, but are {apart:.3g} from scikit-learn's")

    def best(self, problem: Problem, *contenders: Contender) -> float:
        return max(rate for contender in contenders for rate in self.rates[problem, contender])

    def cell(self, problem: Problem, contender: Contender) -> str:
        rates = self.rates[problem, contender]
        return f"{max(rates) / 1e3:,.1f} (-{1 - min(rates) / max(rates):.0%})" if rates else ""


def report(bench: Bench, cases: list[Case], peak: dict[str, float], goals: Goals) -> None:
    against_peer = []
    parallel = []
    for case in cases:
        problem = case.problem
        ours = bench.best(problem, Contender.ONE_THREAD)
        row = [str(problem), bench.cell(problem, Contender.ONE_THREAD)]
        if case.goal is None:
            both = (Contender.TWO_THREADS, Contender.TWO_RANKS)
            gains = [bench.best(problem, contender) / ours for contender in both]
            row += [f"{bench.cell(problem, one)}, {gain:.2f}x" for one, gain in zip(both, gains, strict=True)]
            parallel.append([*row, goals.judge(f"{PARALLEL_GOAL}x", min(gains) >= PARALLEL_GOAL)])
        else:
            both = (Contender.PEER, Contender.PEER_FEW_ROWS)
            ratio = ours / bench.best(problem, *both)
            share = ours * problem.operations_per_row(bench.rows.shape[1]) / peak[problem.dtype]
            row += [f"{share:.0%}", *(bench.cell(problem, one) for one in both), f"{ratio:.2f}x"]
            against_peer.append([*row, goals.judge(f"{case.goal}x", ratio >= case.goal)])
    peer_names = [Contender.PEER.value, Contender.PEER_FEW_ROWS.value]
    print_table(
        ["Iteration", "mixtide", "Of FMA peak", *peer_names, "Ratio to the faster", "Goal"], against_peer
    )
    print_table(["Iteration", "One thread", "Two threads", "Two ranks", "Goal"], parallel)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="turns of each program (default 3)")
    parser.add_argument("--iterations", type=positive, default=3, help="in each turn (default 3)")
    parser.add_argument("--quick", action="store_true", help=f"time the peer's EM on {FEW_ROWS} rows only")
    arguments = parse_arguments(parser, CASES)
    speech = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", "")) / "speech"
    if not (speech / "train.csv").is_file():
        parser.error(
            "set MIXTIDE_REFERENCE_DATA to the folder that holds speech/train.csv and speech/features"
        )

    os.environ["MIXTIDE_BOUNDS"] = "off"  # These are the plain kernels; compare.py has those that skip work.
    bench = Bench(speech, arguments.programs / "mixtide", arguments.work, arguments.iterations)
    cases = [CASES[name] for name in arguments.cases]
    turns: dict[Problem, dict[Contender, None]] = defaultdict(dict)
    for case in cases:
        turns[case.problem] |= dict.fromkeys(case.contenders(arguments.quick))
    peak: dict[str, float] = defaultdict(float)
    for _ in range(arguments.rounds):
        for key, value in run_json(arguments.programs / "fma_peak").items():
            peak[key] = max(peak[key], value)
        for problem, contenders in turns.items():
            bench.take_turns(problem, list(contenders))

    print(f"{describe_host()}; {peers.describe()}.")
    print(
        f"One core's FMA peak at {peak['bits']:.0f} bits: {peak['float32'] / 1e9:.1f} GFLOP/s in float32, "
        f"{peak['float64'] / 1e9:.1f} in float64."
    )
    print(
        f"{bench.rows.shape[0]:,} rows x {bench.rows.shape[1]} columns. Thousand rows/s: the median of "
        f"{arguments.iterations} iterations in the best of {arguments.rounds} rounds (and the worst round)."
    )
    goals = Goals()
    report(bench, cases, peak, goals)
    goals.exit()


if __name__ == "__main__":
    main()
