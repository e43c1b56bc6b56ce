"""Trains a large GMM under a small --memory on growing data, and measures the process from outside.

All cases together write 8.6 GB into --work, which later runs reuse.
"""

import argparse
import csv
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

from common import Goals, describe_host, log, parse_arguments, positive, print_table, run_json, words
from watch import Measured, measure

MIB = 1 << 20
COLUMNS = 60
FILE_ROWS = 17_226
OPEN_FILES = 256


class Bench:
    """The data sets, made on first use, and the rows of the report."""

    def __init__(self, mixtide: Path, work: Path, components: int, cap_mib: int) -> None:
        self.mixtide = mixtide
        self.work = work
        self.components = components
        self.cap_mib = cap_mib
        self.goals = Goals()
        self.trained: dict[str, Measured] = {}
        self.runs: list[list[str]] = []
        self.checks: list[list[str]] = []

    def mock(self, speakers: int, utterances: int, rows: int) -> Path:
        folder = self.work / f"mock-{speakers}x{utterances}x{rows}"
        if not (folder / "train.csv").exists():
            log(f"Writing {folder}")
            shape = f"--speakers {speakers} --utterances {utterances} --rows {rows} --columns {COLUMNS}"
            run_json(self.mixtide, "mock", folder, *shape.split(), "--dtype", "float64", "--json")
        return folder / "train.csv"

    def small(self) -> Path:
        return self.mock(49, 1, FILE_ROWS)

    def large(self) -> Path:
        return self.mock(49, 10, FILE_ROWS)

    def one_file(self) -> Path:
        """The rows of large(), in one dataset."""
        path = self.work / "one-file.h5"
        if not path.exists():
            listing = self.large()
            log(f"Writing {path}")
            names = [line["path"] for line in csv.DictReader(listing.read_text().splitlines())]
            with h5py.File(path.with_suffix(".part"), "w") as whole:
                rows = whole.create_dataset("array", (len(names) * FILE_ROWS, COLUMNS), np.float64)
                for index, name in enumerate(names):
                    with h5py.File(listing.parent / name) as part:
                        rows[index * FILE_ROWS : (index + 1) * FILE_ROWS] = part["array"][()]
            path.with_suffix(".part").rename(path)
        return path

    def model(self, name: str) -> Path:
        return self.work / f"model-{name}.h5"

    def gmm(self, name: str, data: Path, cap_mib: int) -> list[object]:
        options = f"-k {self.components} --kmeans-iterations 2 --iterations 2 --tolerance 0 --no-relocate"
        return ["gmm", data, *options.split(), "--memory", f"{cap_mib}M", "-o", self.model(name)]

    def launch(self, command: list[object]) -> Measured:
        running = ["--threads", "2", "--device", "cpu", "--json", "--verbose"]
        return measure(words(self.mixtide, *command, *running), self.work, OPEN_FILES)

    def run(self, name: str, command: list[object], cap_mib: int) -> Measured:
        """Adds a row for a command that must succeed under its cap."""
        log(f"Running {name}")
        run = self.launch(command)
        if run.status != 0:
            sys.exit(f"{name} ended with status {run.status}:\n{run.messages}")
        report = json.loads(run.output)
        row = [
            name,
            f"{report['samples']:,}",
            f"{report['rows'] * COLUMNS * 8 / 1e9:.2f}",
            str(report["threads"]),
        ]
        row += [f"{run.wall_seconds:.1f}", f"{run.cpu_seconds:.1f}", f"{run.peak_bytes / MIB:.1f}"]
        self.runs.append([*row, self.goals.judge(f"under {cap_mib}", run.peak_bytes <= cap_mib * MIB)])
        log("  ".join(self.runs[-1]))
        return run

    def train(self, name: str, data: Path) -> None:
        self.trained[name] = self.run(f"gmm {name}", self.gmm(name, data, self.cap_mib), self.cap_mib)

    def check(self, what: str, measured: str, goal: str, met: bool) -> None:
        self.checks.append([what, measured, self.goals.judge(goal, met)])

    def scan(self) -> None:
        for name, data in (("large", self.large()), ("one-file", self.one_file())):
            run = self.run(f"scan {name}", ["scan", data, "--memory", f"{self.cap_mib}M"], self.cap_mib)
            share = run.bytes_read / (json.loads(run.output)["rows"] * COLUMNS * 8)
            measured = f"{run.bytes_read:,} bytes, {share:.4%}"
            self.check(f"Read by scan {name}", measured, "under 1%", share < 0.01)

    def smallest(self) -> None:
        """A cap that is too small must be refused before work, and the one that it suggests must hold."""
        refusal = self.launch(self.gmm("smallest", self.small(), 16))
        advice = re.search(r"--memory (\d+)M", refusal.messages)
        if refusal.status != 1 or advice is None:
            sys.exit(f"--memory 16M ended with status {refusal.status} and no advice:\n{refusal.messages}")
        measured = f"{refusal.wall_seconds:.2f} s, {refusal.bytes_read:,} bytes read"
        self.check("Refusal of --memory 16M", measured, "no rows read", refusal.bytes_read < MIB)
        cap_mib = int(advice[1])
        self.run("gmm small, at the suggested cap", self.gmm("smallest", self.small(), cap_mib), cap_mib)

    def predict(self) -> None:
        if "small" not in self.trained:
            self.train("small", self.small())
        command = ["predict", self.model("small"), self.large(), "-o", self.work / "predictions.h5"]
        self.run("predict large", [*command, "--memory", f"{self.cap_mib}M"], self.cap_mib)

    def compare(self) -> None:
        if {"small", "large"} <= self.trained.keys():
            ratio = self.trained["large"].cpu_seconds / self.trained["small"].cpu_seconds
            self.check("CPU time for 10 times the rows", f"{ratio:.1f} times", "at most 12", ratio <= 12)
        if {"large", "one-file"} <= self.trained.keys():
            with h5py.File(self.model("large")) as one, h5py.File(self.model("one-file")) as other:
                equal = all(np.array_equal(one[name], other[name]) for name in one)
            self.check("Models of large and one-file", "equal" if equal else "differ", "same bits", equal)

    def report(self) -> None:
        print(f"{describe_host()}. K={self.components}, at most {OPEN_FILES} open files.")
        print_table(
            ["Run", "Files", "GB", "Threads", "Seconds", "CPU seconds", "Peak MiB", "Goal"], self.runs
        )
        stages = {stage: None for run in self.trained.values() for stage in run.stage_bytes}
        rows = []
        for name, run in self.trained.items():
            sizes = (run.stage_bytes.get(stage) for stage in stages)
            rows.append([name, *(f"{size / MIB:.1f}" if size else "" for size in sizes)])
        print_table(["Sampled peak MiB", *stages], rows)
        print_table(["Check", "Measured", "Goal"], self.checks)


CASES: dict[str, Callable[[Bench], None]] = {
    "small": lambda bench: bench.train("small", bench.small()),
    "smallest": Bench.smallest,
    "many-files": lambda bench: bench.train("many-files", bench.mock(1000, 100, 2)),
    "scan": Bench.scan,
    "large": lambda bench: bench.train("large", bench.large()),
    "one-file": lambda bench: bench.train("one-file", bench.one_file()),
    "predict": Bench.predict,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", "--components", type=positive, default=2048, help="default 2048")
    parser.add_argument("--cap", type=positive, default=256, help="--memory in MiB (default 256)")
    arguments = parse_arguments(parser, CASES)
    bench = Bench(arguments.programs / "mixtide", arguments.work, arguments.components, arguments.cap)
    for name in arguments.cases:
        CASES[name](bench)
    bench.compare()
    bench.report()
    bench.goals.exit()


if __name__ == "__main__":
    main()
