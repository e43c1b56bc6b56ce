"""Compares mixtide with scikit-learn, Kaldi, Armadillo, faiss and Bob: same speech, same start, same core.

Run it through bench/run.sh, which installs the peers. Each case adds its results to comparison.json, .md and
.svg in --output. The goals are for the default sizes, on a quiet host.
"""

import argparse
import math
import os
import sys
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

# These pin OpenBLAS to an older CPU's kernels, which would slow the peers.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

import compare_report
import peers
from common import Goals, describe_host, log, parse_arguments, positive, run_json
from compare_data import Corpus, Rows
from compare_programs import KALDI_SELECTS, Programs, Trained
from compare_report import Entry, Race
from likelihood import mean_log_likelihood
from peers import Array, Mixture

LARGE = 2048
# With fewer rows for each component, a model's quality tells only how its program floors variances.
ROWS_TO_JUDGE = 16
# scikit-learn's rows x components matrices outgrow the cache, so it is also timed on few rows. So is Bob,
# which is slow.
FEW_ROWS = 4096
EXACT_PEERS = ["scikit-learn", "Armadillo", "Kaldi", "Bob"]
KALDI_SELECTING = f"Kaldi, selecting {KALDI_SELECTS}"
HELD_OUT = "Held-out log-likelihood"


def mean_square(centres: Array, rows: Array) -> float:
    return float(np.mean(pairwise_distances_argmin_min(rows.astype(np.float64), centres)[1] ** 2))


class Comparison:
    def __init__(self, arguments: argparse.Namespace, speech: Path) -> None:
        work = arguments.work / "compare"
        work.mkdir(exist_ok=True)
        self.arguments = arguments
        self.corpus = Corpus(speech, arguments.programs / "mixtide", work, arguments.rows)
        self.programs = Programs(arguments.programs / "mixtide", work, max(os.sched_getaffinity(0)))
        self.goals = Goals()
        self.qualities: dict[tuple[str, str, int], float] = {}

    @cached_property
    def host(self) -> str:
        return f"{describe_host()}, of which one is used; {peers.describe()}"

    def enter(self, race: Race, program: str, rows: int, run: Trained, whole: bool = False) -> None:
        """With `whole`, what ran is the race. Otherwise its fastest iteration stands for all."""
        seconds = sum(run.iteration_seconds) if whole else race.iterations * min(run.iteration_seconds)
        seconds = (seconds + (run.other_seconds if race.iterations > 1 else 0)) * race.rows / rows
        key = race.title, program, rows
        if key not in self.qualities and not isinstance(run.model, Mixture):
            self.qualities[key] = mean_square(run.model, self.corpus.held_out)
        if isinstance(run.model, Mixture) and rows >= ROWS_TO_JUDGE * len(run.model.weights):
            self.qualities[key] = self.qualities.get(key) or mean_log_likelihood(
                run.model, self.corpus.held_out
            )
        iterations = race.iterations if whole else len(run.iteration_seconds)
        entry = Entry(program, rows, iterations, seconds, run.peak_bytes, self.qualities.get(key))
        log(f"{race.title}: {program} on {rows:,} rows, {race.rate(entry) / 1e3:,.1f} thousand rows/s")
        race.enter(entry)

    def judge(self, race: Race, finding: str, goal: str, met: bool) -> None:
        race.findings.append(f"{finding}. The goal is {self.goals.judge(goal, met)}.")

    def sample_peers(self, race: Race, names: list[str], rows: Rows, start: Path) -> None:
        """Two iterations of each on `rows`. If that is a subset, mixtide's show the quality to expect."""
        few = rows.subset(FEW_ROWS)
        if len(rows) < race.rows:
            run = self.programs.ours("gmm", rows.path, start, 2)
            run.other_seconds = 0
            self.enter(race, "mixtide", len(rows), run)
        for name in names:
            sizes = {"scikit-learn": [rows, few], "Bob": [rows if len(rows) == race.rows else few]}
            for some in sizes.get(name, [rows]):
                self.enter(race, name, len(some), self.programs.peer(name, some, start, 2))

    def dense(self, components: int, ratio_goal: float, share_goal: float) -> Race:
        rows = self.corpus.perturbed if components == LARGE else self.corpus.reference
        # The cost of EM depends on how many components share a row, so it starts at a trained model.
        start = self.corpus.mixture(rows, components, 8)
        race = Race(
            f"One exact EM iteration, K={components}, {len(rows):,} rows", len(rows), 1, HELD_OUT, self.host
        )
        some = rows.subset(self.arguments.peer_rows) if components == LARGE else rows
        peak = 0.0
        for turn in range(self.arguments.rounds):
            peak = max(peak, run_json(self.arguments.programs / "fma_peak")["float32"])
            self.enter(race, "mixtide", len(rows), self.programs.ours("gmm", rows.path, start, 2))
            # Later rounds are for the peers that might be the fastest.
            names = EXACT_PEERS
            if turn > 0:
                names = [name for name in names if race.best(name).seconds < 1.5 * race.best(*names).seconds]
            self.sample_peers(race, names, some, start)
        ours, theirs = race.best("mixtide"), race.best(*EXACT_PEERS)
        ratio = theirs.seconds / ours.seconds
        share = race.rate(ours) * 4 * components * rows.values.shape[1] / peak
        self.judge(
            race,
            f"mixtide is {ratio:.1f}× as fast as {theirs.program}, and reaches {100 * share:.0f} % of the "
            f"core's FMA peak of {peak / 1e9:.0f} GFLOP/s",
            f"{ratio_goal}× or {100 * share_goal:.0f} %",
            ratio >= ratio_goal or share >= share_goal,
        )
        return race

    def shortlist(self) -> Race:
        rows = self.corpus.perturbed
        start = self.corpus.mixture(rows, LARGE, 0)
        race = Race(
            f"Twenty EM iterations, K={LARGE}, {len(rows):,} rows", len(rows), 20, HELD_OUT, self.host
        )
        some = rows.subset(self.arguments.peer_rows)
        for turn in range(self.arguments.rounds):
            for options in [["--shortlist"]] + ([[]] if turn == 0 else []):
                run = self.programs.ours("gmm", rows.path, start, race.iterations, *options)
                self.enter(race, " ".join(["mixtide", *options]), len(rows), run, whole=True)
            names = ["scikit-learn", KALDI_SELECTING] + (["Armadillo"] if turn == 0 else [])
            self.sample_peers(race, names, some, start)
        ours, dense = race.best("mixtide --shortlist"), race.best("mixtide")
        for theirs, goal in ((race.best(*EXACT_PEERS), 25), (race.best(KALDI_SELECTING), 10)):
            ratio = theirs.seconds / ours.seconds
            self.judge(
                race, f"`--shortlist` is {ratio:.1f}× as fast as {theirs.program}", f"{goal}×", ratio >= goal
            )
        gap = math.inf if ours.held_out is None or dense.held_out is None else ours.held_out - dense.held_out
        self.judge(
            race, f"Its held-out score differs from dense EM's by {gap:+.4f}", "0.01", abs(gap) <= 0.01
        )
        return race

    def whole(self) -> Race:
        """The start counts too, and is our own, so there is no peer."""
        rows = self.corpus.perturbed
        title = f"A whole gmm with its own start and twenty iterations, K={LARGE}, {len(rows):,} rows"
        race = Race(title, len(rows), 20, HELD_OUT, self.host)
        for options in ([], ["--shortlist"]):
            name = " ".join(["mixtide", *options])
            run, stages = self.programs.whole(
                rows, "-k", LARGE, "--iterations", 20, "--tolerance", 0, *options
            )
            self.enter(race, name, len(rows), run, whole=True)
            share = (stages["seed"] + stages["k-means"]) / race.best(name).seconds
            each = ", ".join(f"{stage} {seconds:.0f} s" for stage, seconds in stages.items())
            self.judge(
                race,
                f"{name}: {each}. Seeding and k-means take {100 * share:.0f} %",
                "under 50 %",
                share < 0.5,
            )
        return race

    def kmeans(self) -> Race:
        rows = self.corpus.reference
        start = self.corpus.centroids(rows, LARGE)
        title = f"Fifty k-means iterations, K={LARGE}, {len(rows):,} rows"
        race = Race(title, len(rows), 50, "Held-out mean squared distance", self.host)
        names = ["scikit-learn, Lloyd", "scikit-learn, Elkan", "faiss"]
        inertias = {}
        for name in ["mixtide", names[0], "mixtide", names[1], "mixtide", names[2]]:
            if name == "mixtide":
                run = self.programs.ours("kmeans", rows.path, start, race.iterations)
            else:
                run = self.programs.peer(name, rows, start, race.iterations)
            self.enter(race, name, len(rows), run, whole=True)
            assert not isinstance(run.model, Mixture)
            if name not in inertias:
                inertias[name] = mean_square(run.model, rows.values)
                if len(run.iteration_seconds) < race.iterations:
                    race.findings.append(f"{name} converged after {len(run.iteration_seconds)} iterations.")
        theirs = race.best(*names)
        ratio = theirs.seconds / race.best("mixtide").seconds
        self.judge(
            race, f"mixtide's whole command is {ratio:.1f}× as fast as {theirs.program}", "5×", ratio >= 5
        )
        gap = 100 * max((inertias["mixtide"] / inertias[name] - 1 for name in names), key=abs)
        self.judge(race, f"Its inertia differs from theirs by up to {gap:+.3f} %", "0.05 %", abs(gap) <= 0.05)
        return race

    def streaming(self) -> Race:
        """The same bytes as float64, and as float32 with every row twice."""
        rows = self.corpus.perturbed
        start = self.corpus.mixture(self.corpus.reference, 256, 8)
        title = f"One exact EM iteration, K=256, data ten times the budget, for each {len(rows):,} rows"
        race = Race(title, len(rows), 1, HELD_OUT, self.host)
        for dtype, copies in (("float32", 2), ("float64", 1)):
            path = self.corpus.as_hdf5(rows, dtype, copies)
            size = path.stat().st_size >> 20
            budgets = {
                f"mixtide, {dtype} in memory": 2 * size + 256,
                f"mixtide, {dtype} streamed": size // 10,
            }
            for name, mebibytes in list(budgets.items()) * self.arguments.rounds:
                run = self.programs.ours("gmm", path, start, 2, "--memory", f"{mebibytes}M")
                assert run.report is not None
                if (run.report["bytes_read"] >> 20 > 2 * size) != name.endswith("streamed"):
                    sys.exit(f"{name}: read {run.report['bytes_read']:,} bytes of a file of {size} MiB")
                self.enter(race, name, copies * len(rows), run)
            held, streamed = (race.best(name).seconds for name in budgets)
            finding = f"{size} MiB of {dtype} in the page cache, under `--memory {size // 10}M`, keep"
            self.judge(
                race, f"{finding} {100 * held / streamed:.0f} % of the rate", "85 %", held >= 0.85 * streamed
            )
        return race


CASES: dict[str, Callable[[Comparison], Race]] = {
    "dense-256": partial(Comparison.dense, components=256, ratio_goal=9, share_goal=0.70),
    "dense-2048": partial(Comparison.dense, components=LARGE, ratio_goal=11, share_goal=0.82),
    "shortlist": Comparison.shortlist,
    "whole": Comparison.whole,
    "kmeans": Comparison.kmeans,
    "streaming": Comparison.streaming,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=4, help="turns of EM's programs (default 4)")
    parser.add_argument(
        "--rows", type=positive, default=2_000_000, help="of perturbed speech (default 2000000)"
    )
    parser.add_argument(
        "--peer-rows", type=positive, default=32_768, help=f"of those, for peers at K={LARGE} (default 32768)"
    )
    parser.add_argument("--output", type=Path, help="folder for the results (default: --work)")
    arguments = parse_arguments(parser, CASES)
    speech = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", "")) / "speech"
    if not (speech / "train.csv").is_file():
        parser.error("set MIXTIDE_REFERENCE_DATA to the folder that holds speech/train.csv")
    if not {"MIXTIDE_KALDI", "MIXTIDE_BOB_PYTHON"} <= os.environ.keys():
        parser.error("run it as bench/run.sh compare, or set MIXTIDE_KALDI and MIXTIDE_BOB_PYTHON")
    if min(arguments.rows, arguments.peer_rows) < FEW_ROWS:
        parser.error(f"--rows and --peer-rows must be at least {FEW_ROWS}")

    comparison = Comparison(arguments, speech)
    output = arguments.output or arguments.work
    for name in arguments.cases:
        race = CASES[name](comparison)
        print(race.markdown(), flush=True)
        races = compare_report.load(output) | {name: race}
        compare_report.write(output, {case: races[case] for case in CASES if case in races})
    print(f"{comparison.host}.\nWrote comparison.json, .md and .svg in {output}.")
    comparison.goals.exit()


if __name__ == "__main__":
    main()
