"""Splits a large HDF5 matrix in half under a small --memory, and trains on half of it without a copy.

It needs three times the matrix's size in --work, and keeps the matrix for later runs.
"""

import argparse
import json
import os
import statistics
import sys
import time
from pathlib import Path

import h5py
import numpy as np

from common import (
    TWO_RANKS,
    Goals,
    describe_host,
    log,
    parse_arguments,
    positive,
    print_table,
    run_json,
    words,
)
from watch import Measured, measure

MIB = 1 << 20
COLUMNS = 60
STEP = 1 << 17
CAP_MIB = 256


def fingerprints(rows: np.ndarray) -> np.ndarray:
    """A number for each row that changes with any one of its values."""
    return rows.view(np.uint64) @ (2 * np.arange(COLUMNS // 2, dtype=np.uint64) + 1)


class Bench:
    def __init__(self, mixtide: Path, work: Path, rows: int, repeats: int) -> None:
        self.mixtide = mixtide
        self.rows = rows
        self.repeats = repeats
        self.source = work / f"split-{rows}.h5"
        self.folder = work / "split-outputs"
        self.parts = [self.folder / "train.h5", self.folder / "test.h5"]
        self.goals = Goals()
        self.runs: list[list[str]] = []
        self.checks: list[list[str]] = []
        self.folder.mkdir(exist_ok=True)
        if not self.source.exists():
            self.write_source()
        with h5py.File(self.source) as file:
            steps = range(0, rows, STEP)
            self.expected = np.concatenate(
                [fingerprints(file["data"][first : first + STEP]) for first in steps]
            )

    def write_source(self) -> None:
        """Sorted: the rows drift from one end of the file to the other."""
        log(f"Writing {self.source}")
        random = np.random.default_rng(0)
        with h5py.File(self.source.with_suffix(".part"), "w") as file:
            data = file.create_dataset("data", (self.rows, COLUMNS), np.float32)
            for first in range(0, self.rows, STEP):
                count = min(STEP, self.rows - first)
                data[first : first + count] = (
                    random.random((count, COLUMNS), np.float32) + 4 * first / self.rows
                )
        self.source.with_suffix(".part").rename(self.source)

    def clear(self) -> None:
        for path in self.folder.iterdir():
            path.unlink()
        os.sync()

    def launch(self, *command: object) -> Measured:
        run = measure(words(*command), self.folder)
        if run.status != 0:
            sys.exit(f"{' '.join(words(*command))} ended with status {run.status}:\n{run.messages}")
        return run

    def copy(self) -> tuple[float, float]:
        """Seconds until cp returns, and until the copy is on the disk, as the outputs of a split are."""
        self.clear()
        began = time.perf_counter()
        self.launch("cp", "--reflink=never", self.source, self.parts[0])
        copied = time.perf_counter()
        self.launch("sync", self.parts[0])
        return copied - began, time.perf_counter() - began

    def split_command(self, *options: str) -> list[object]:
        outputs = ["--train", self.parts[0], "--test", self.parts[1]]
        return [
            self.mixtide,
            "split",
            self.source,
            "--holdout",
            0.5,
            *outputs,
            "--memory",
            f"{CAP_MIB}M",
            *options,
        ]

    def split(self, *options: str) -> tuple[float, int]:
        self.clear()
        began = time.perf_counter()
        run = self.launch(*self.split_command(*options))
        return time.perf_counter() - began, run.peak_bytes

    def report(self, name: str, seconds: list[float], peak: int = 0) -> None:
        verdict = self.goals.judge(f"at most {CAP_MIB}", peak <= CAP_MIB * MIB) if peak else ""
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        self.runs.append(
            [name, f"{statistics.median(seconds):.2f}", spread, f"{peak / MIB:.0f}" if peak else "", verdict]
        )

    def check(self, name: str, found: str, goal: str, met: bool) -> None:
        self.checks.append([name, found, self.goals.judge(goal, met)])

    def check_rows(self, name: str) -> np.ndarray:
        """Returns the training part's index."""
        indices, wrong = [], 0
        for path in self.parts:
            with h5py.File(path) as file:
                indices.append(file["index"][()])
                for first in range(0, len(indices[-1]), STEP):
                    found = fingerprints(file["data"][first : first + STEP])
                    wrong += int((found != self.expected[indices[-1][first : first + STEP]]).sum())
        once = int((np.bincount(np.concatenate(indices), minlength=self.rows) == 1).sum())
        halves = len(indices[0]) == len(indices[1])
        found_text = f"{once:,} of {self.rows:,} rows once, {wrong} changed"
        self.check(name, found_text, "all, in halves", once == self.rows and wrong == 0 and halves)
        return indices[0]

    def plain(self) -> None:
        turns = [(self.copy(), self.split()) for _ in range(self.repeats)]
        splits = [split[0] for _, split in turns]
        for index, name in enumerate(("cp", "cp and sync")):
            copies = [copy[index] for copy, _ in turns]
            self.report(name, copies)
            ratio = statistics.median(splits) / statistics.median(copies)
            self.check(f"split against {name}", f"{ratio:.2f} times", "at most 1.5", ratio <= 1.5)
        self.report("split", splits, max(split[1] for _, split in turns))
        self.check_rows("split")

    def shuffled(self) -> None:
        seconds, peak = self.split("--shuffle")
        self.report("split --shuffle", [seconds], peak)
        index = self.check_rows("split --shuffle")
        worst = max(
            abs(np.corrcoef(index[1:], other)[0, 1]) for other in (np.arange(len(index) - 1), index[:-1])
        )
        bound = 5 / len(index) ** 0.5
        name = "source row's correlation with place or neighbour"
        self.check(name, f"{worst:.1e}", f"below {bound:.1e}", worst < bound)

    def ranks(self) -> None:
        self.clear()
        found = run_json(*TWO_RANKS, *self.split_command("--shuffle", "--json"))
        self.report(
            "split --shuffle, two ranks (own figures)", [found["seconds"]], found["peak_memory_bytes"]
        )
        self.check_rows("split --shuffle, two ranks")

    def train(self) -> None:
        options = (
            f"-k 16 --kmeans-iterations 2 --iterations 2 --tolerance 0 --memory {CAP_MIB}M --json".split()
        )
        models = [self.folder / "view.h5", self.folder / "copy.h5"]
        self.split()
        written_before = written_by_children()
        run = self.launch(self.mixtide, "gmm", self.source, "--holdout", 0.5, *options, "-o", models[0])
        written = written_by_children() - written_before
        self.report("gmm --holdout 0.5", [json.loads(run.output)["seconds"]], run.peak_bytes)
        self.check("bytes that it wrote", f"{written:,}", "under 1 MiB", written < MIB)
        run = self.launch(self.mixtide, "gmm", self.parts[0], *options, "-o", models[1])
        self.report("gmm on the written part", [json.loads(run.output)["seconds"]], run.peak_bytes)
        with h5py.File(models[0]) as view, h5py.File(models[1]) as copy:
            same = all(view[name][()].tobytes() == copy[name][()].tobytes() for name in copy)
        self.check("the two models", "equal" if same else "differ", "same bits", same)


def written_by_children() -> int:
    """Linux adds a child's bytes to its parent's once it has ended."""
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


CASES = {"plain": Bench.plain, "shuffled": Bench.shuffled, "ranks": Bench.ranks, "train": Bench.train}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100 MB instead of 4 GB; its times mean little")
    parser.add_argument(
        "--repeats", type=positive, default=3, help="of the copy and the plain split, in turns"
    )
    arguments = parse_arguments(parser, CASES)
    rows = (10**8 if arguments.quick else 4 * 10**9) // (8 * COLUMNS) * 2
    bench = Bench(arguments.programs / "mixtide", arguments.work, rows, arguments.repeats)
    for name in arguments.cases:
        log(f"Case {name}")
        CASES[name](bench)
    bench.clear()
    print(f"{describe_host()}; {rows:,} x {COLUMNS} float32, read from the page cache")
    print_table(["Run", "Seconds", "Range", "Peak MiB", "Goal"], bench.runs)
    print_table(["Check", "Found", "Goal"], bench.checks)
    bench.goals.exit()


if __name__ == "__main__":
    main()
