"""Runs speaker experiments under --memory 256M, and measures the process from outside.

The case speech needs MIXTIDE_REFERENCE_DATA. The others write 5 GB into --work, and keep 2 GB for later runs.
"""

import argparse
import csv
import json
import os
import shutil
import statistics
import sys
from pathlib import Path

from capped import CappedRuns
from common import log, parse_arguments, run_json


class Bench(CappedRuns):
    def __init__(self, programs: Path, work: Path) -> None:
        super().__init__(programs, work)
        self.out = work / "experiment"

    def mock(self, speakers: int, utterances: int, rows: int) -> Path:
        folder = self.work / f"mock-{speakers}x{utterances}x{rows}-float32"
        if not (folder / "train.csv").exists():
            log(f"Writing {folder}")
            shape = f"--speakers {speakers} --utterances {utterances} --rows {rows} --dtype float32"
            run_json(self.mixtide, "mock", folder, *shape.split(), "--json")
        return folder

    def clear(self) -> None:
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()

    def speech(self) -> None:
        speech = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", "")) / "speech"
        if not speech.is_dir():
            sys.exit("The case speech needs MIXTIDE_REFERENCE_DATA to name the reference data.")
        rates, seconds = [], []
        for seed in range(5):
            self.clear()
            inputs = ["--protocol", speech, "--audio", speech, "--set", f"ubm.seed={seed}", "-o", self.out]
            run = self.run(f"run, real speech, seed {seed}", "run", "--recipe", "gmm-default", *inputs)
            rates.append(100 * json.loads(run.output)["eer"])
            seconds.append(run.cpu_seconds)
        self.check("CPU seconds, slowest seed", f"{max(seconds):.1f}", "at most 20", max(seconds) <= 20)
        each = ", ".join(f"{rate:.2f}" for rate in rates)
        mean = statistics.mean(rates)
        self.check("Mean EER", f"{mean:.2f} % ({each})", "at most 6.9 %", mean <= 6.9)

    def files(self) -> None:
        data = self.mock(1000, 100, 20)
        self.clear()
        run = self.run(
            "run, 100,000 feature files", "run", "--protocol", data, "--features", data, "-o", self.out
        )
        found = json.loads(run.output)
        self.check("Files trained on", f"{found['samples']:,}", "100,000", found["samples"] == 100_000)

    def scores(self) -> None:
        data = self.mock(2000, 11, 200)
        self.clear()
        header, *rows = csv.reader((data / "train.csv").read_text().splitlines())
        for name, part in (("enroll", rows[::11]), ("probe", [row for i, row in enumerate(rows) if i % 11])):
            with open(self.out / f"{name}.csv", "w", newline="") as file:
                csv.writer(file).writerows([header, *part])
        ubm, speakers, scores = (self.out / name for name in ("ubm.h5", "speakers.h5", "scores.csv"))
        enrolled = [self.out / "enroll.csv", "--root", data]
        run_json(
            self.mixtide,
            "gmm",
            *enrolled,
            "-k",
            256,
            "--kmeans-iterations",
            3,
            "--iterations",
            5,
            "-o",
            ubm,
            "--json",
        )
        self.run("enroll 2,000 models", "enroll", ubm, *enrolled, "-o", speakers)
        self.run(
            "score 20,000 probes",
            "score",
            ubm,
            speakers,
            self.out / "probe.csv",
            "--root",
            data,
            "-o",
            scores,
        )
        run = self.run(f"evaluate {scores.stat().st_size / 1e9:.1f} GB", "evaluate", scores)
        found = json.loads(run.output)
        counts = (found["targets"], found["non_targets"])
        self.check("Trials evaluated", f"{sum(counts):,}", "40,000,000", counts == (20_000, 39_980_000))


def main() -> None:
    cases = {"speech": Bench.speech, "files": Bench.files, "scores": Bench.scores}
    arguments = parse_arguments(argparse.ArgumentParser(description=__doc__), cases)
    bench = Bench(arguments.programs, arguments.work)
    for name in arguments.cases:
        cases[name](bench)
    shutil.rmtree(bench.out)
    bench.report()


if __name__ == "__main__":
    main()
