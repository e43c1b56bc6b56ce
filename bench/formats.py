"""Trains on compressed stores under --memory 256M, and measures the process from outside.

All cases together write 6 GB into --work, which later runs reuse.
"""

import argparse
import json
import statistics
from pathlib import Path

import h5py
import numpy as np
import zarr

from capped import CappedRuns
from common import log, parse_arguments, positive, run_json

VARIABLES, STEPS = 978, 1441


class Bench(CappedRuns):
    def __init__(self, programs: Path, work: Path, rounds: int) -> None:
        super().__init__(programs, work)
        self.rounds = rounds

    def store(self, samples: int, written: bool) -> Path:
        """Samples x variables x steps in zarr-python's default codecs, a sample to a chunk."""
        path = self.work / f"series-{samples}.zarr"
        if not path.exists():
            log(f"Writing {path}")
            draft = path.with_suffix(".part")
            shape = (VARIABLES, STEPS)
            array = zarr.create_array(
                draft, shape=(samples, *shape), chunks=(1, *shape), dtype="f4", overwrite=True
            )
            random = np.random.default_rng(0)
            for sample in range(samples if written else 0):
                array[sample] = random.random(shape, np.float32) + sample % 4
            draft.rename(path)
        return path

    def zarr(self) -> None:
        options = ["--feature-axis", 1, "-k", 16, "--init", "random", "--iterations", 2, "--tolerance", 0]
        options.append("--no-relocate")
        self.run("gmm, 4 GB Zarr store", "gmm", self.store(710, True), *options, "-o", self.work / "zarr.h5")
        run = self.run("scan, 315 GiB Zarr store", "scan", self.store(60_000, False), "--feature-axis", 1)
        whole = json.loads(run.output)["rows"] == 60_000 * STEPS
        self.check(
            "Scan of 315 GiB", f"{run.wall_seconds:.2f} s", "under 1 s", whole and run.wall_seconds < 1
        )

    def gzip(self) -> None:
        plain, packed, start = (self.work / f"frames-{name}.h5" for name in ("plain", "gzip", "start"))
        if not start.exists():
            log(f"Writing {packed}")
            folder = self.work / "frames"
            shape = "--speakers 100 --utterances 1 --rows 25000 --dtype float32"
            run_json(self.mixtide, "mock", folder, *shape.split(), "--json")
            rows = np.concatenate(
                [h5py.File(path)["array"][()] for path in sorted(folder.glob("train/*.h5"))]
            )
            with h5py.File(plain, "w") as first, h5py.File(packed, "w") as second:
                first["data"] = rows
                second.create_dataset("data", data=rows, compression="gzip")
            options = "-k 256 --subsample 100000 --kmeans-iterations 3 --iterations 8 --no-relocate"
            run_json(self.mixtide, "gmm", plain, *options.split(), "-o", start, "--json")
        scratch = ["--scratch", self.work / "scratch"]
        cases: dict[str, list[object]] = {
            "contiguous": [plain],
            "gzip, --scratch": [packed, *scratch],
            "gzip": [packed],
        }
        seconds: dict[str, list[float]] = {name: [] for name in cases}
        models = set()
        output = self.work / "frames-model.h5"
        for _ in range(self.rounds):
            for name, data in cases.items():
                command = ["gmm", *data, "--init", start, "--iterations", 10, "--tolerance", 0, "-o", output]
                seconds[name].append(self.run(f"10 EM iterations, {name}", *command).wall_seconds)
                models.add(output.read_bytes())
        ratio = statistics.median(seconds["gzip, --scratch"]) / statistics.median(seconds["contiguous"])
        self.check("gzip with --scratch against contiguous", f"{ratio:.2f}x", "at most 1.5x", ratio <= 1.5)
        self.check("Different models", str(len(models)), "1", len(models) == 1)


def main() -> None:
    cases = {"zarr": Bench.zarr, "gzip": Bench.gzip}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=3, help="turns of the case gzip")
    arguments = parse_arguments(parser, cases)
    bench = Bench(arguments.programs, arguments.work, arguments.rounds)
    for name in arguments.cases:
        cases[name](bench)
    bench.report()


if __name__ == "__main__":
    main()
