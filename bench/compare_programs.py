"""Runs each program of the comparison as a process on one core, and measures it."""

import json
import os
import shlex
import struct
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from common import run_json, words
from compare_data import VARIANCE_FLOOR, Rows
from likelihood import read_kaldi, read_model
from peers import Array, Mixture

HERE = Path(__file__).parent
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
# Without these two, glibc returns NumPy's large temporaries to the system and faults them in again.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
UTTERANCE = 512  # Rows in each matrix of Kaldi's archives.
STAGES = ["seed", "k-means", "split and merge", "EM"]
KALDI_SELECTS = 30  # As in its train_diag_ubm.sh.


@dataclass
class Process:
    seconds: float
    peak_bytes: int
    output: str


@dataclass
class Trained:
    iteration_seconds: list[float]
    other_seconds: float  # What the program needs besides, as far as that is counted.
    peak_bytes: int
    model: Mixture | Array
    report: dict[str, Any] | None = None  # mixtide's.


def read_result(path: Path) -> Mixture | Array:
    with h5py.File(path) as file:
        return file["centroids"][()] if "centroids" in file else read_model(path)


class Programs:
    def __init__(self, mixtide: Path, work: Path, core: int) -> None:
        self.mixtide = mixtide
        self.work = work
        self.core = core
        self.kaldi_folder = Path(os.environ["MIXTIDE_KALDI"])

    def process(self, *command: object, environment: dict[str, str] | None = None) -> Process:
        """It is a child of `time` because a process inherits its parent's high-water mark."""
        usage = self.work / "usage.txt"
        wrapped = words("taskset", "-c", self.core, "time", "--format=%M", f"--output={usage}", *command)
        variables = os.environ | ONE_THREAD | (environment or {})
        began = time.perf_counter()
        done = subprocess.run(
            wrapped, capture_output=True, text=True, env=variables, stdin=subprocess.DEVNULL
        )
        seconds = time.perf_counter() - began
        if done.returncode != 0:
            sys.exit(f"{shlex.join(words(*command))} ended with status {done.returncode}:\n{done.stderr}")
        return Process(seconds, 1024 * int(usage.read_text()), done.stdout)

    def ours(self, command: str, rows: Path, start: Path, iterations: int, *more: object) -> Trained:
        """The whole command counts: loading, reading, the last pass and saving."""
        options = f"--iterations {iterations} --tolerance 0 --starved keep --threads 1 --device cpu --fresh"
        options += f" --variance-floor {VARIANCE_FLOOR}" if command == "gmm" else ""
        model = self.work / "model.h5"
        done = self.process(
            self.mixtide, command, rows, "--init", start, "-o", model, "--json", *options.split(), *more
        )
        report = json.loads(done.output)
        seconds = report["iteration_seconds"]
        return Trained(seconds, done.seconds - sum(seconds), done.peak_bytes, read_result(model), report)

    def whole(self, rows: Rows, *options: object) -> tuple[Trained, dict[str, float]]:
        """`gmm` from its own start, and the seconds of its stages."""
        model, trace = self.work / "model.h5", self.work / "trace.json"
        running = ["-o", model, "--trace", trace, "--threads", 1, "--device", "cpu", "--fresh", "--json"]
        done = self.process(self.mixtide, "gmm", rows.path, *options, *running)
        seconds = json.loads(done.output)["iteration_seconds"]
        events = json.loads(trace.read_text())["traceEvents"]
        stages = {event["name"]: event["dur"] / 1e6 for event in events if event["name"] in STAGES}
        return Trained(seconds, done.seconds - sum(seconds), done.peak_bytes, read_result(model)), stages

    def peer(self, name: str, rows: Rows, start: Path, iterations: int) -> Trained:
        """Only training counts."""
        if name.startswith("Kaldi"):
            return self.kaldi(rows, start, iterations, select=name != "Kaldi")
        if name == "Armadillo":
            return self.armadillo(rows, start, iterations)
        python = os.environ["MIXTIDE_BOB_PYTHON"] if name == "Bob" else sys.executable
        model = self.work / "model.h5"
        arguments = [name, rows.path, start, iterations, VARIANCE_FLOOR, model]
        done = self.process(python, HERE / "compare_python.py", *arguments, environment=KEEP_MEMORY)
        return Trained(json.loads(done.output)["iteration_seconds"], 0, done.peak_bytes, read_result(model))

    @cached_property
    def armadillo_driver(self) -> Path:
        source, driver = HERE / "armadillo_em.cpp", self.work / "armadillo_em"
        if not driver.exists() or driver.stat().st_mtime < source.stat().st_mtime:
            options = (
                "-O3 -march=native -ffast-math -fno-finite-math-only -DARMA_NO_DEBUG -DARMA_DONT_USE_HDF5"
            )
            compiler = os.environ.get("CXX", "c++")
            subprocess.run(words(compiler, *options.split(), source, "-o", driver, "-larmadillo"), check=True)
        return driver

    def armadillo(self, rows: Rows, start: Path, iterations: int) -> Trained:
        data, model, mixture = self.work / "rows.raw", self.work / "model.raw", read_model(start)
        columns = rows.values.shape[1]
        rows.values.tofile(data)
        np.column_stack([mixture.weights, mixture.means, mixture.variances]).astype(np.float32).tofile(model)
        done = self.process(self.armadillo_driver, data, model, columns, iterations, VARIANCE_FLOOR)
        packed = np.fromfile(model, np.float32).astype(np.float64).reshape(len(mixture.weights), -1)
        trained = Mixture(packed[:, 0], packed[:, 1:-columns], packed[:, -columns:])
        return Trained(json.loads(done.output)["iteration_seconds"], 0, done.peak_bytes, trained)

    def kaldi_archive(self, name: str, rows: Array) -> str:
        with open(self.work / name, "wb") as file:
            for first in range(0, len(rows), UTTERANCE):
                part = rows[first : first + UTTERANCE]
                shape = struct.pack("<bibi", 4, part.shape[0], 4, part.shape[1])
                file.write(f"{first:09} \0BFM ".encode() + shape + part.tobytes())
        return f"ark:{self.work / name}"

    def kaldi(self, rows: Rows, start: Path, iterations: int, select: bool) -> Trained:
        """Its selection is made once. The update is not counted, nor a program's start, which is what it
        takes for one utterance beyond that utterance's share.
        """
        model, sums, chosen = self.work / "model.dubm", self.work / "sums.acc", f"ark:{self.work}/chosen.ark"
        run_json(self.mixtide, "convert", start, "-o", model, "--to", "kaldi", "--json")
        archives = [
            self.kaldi_archive(f"{count}.ark", rows.values[:count]) for count in (UTTERANCE, len(rows))
        ]
        peaks = []

        def timed(program: str, options: list[str], output: object) -> float:
            one, every = (
                self.process(self.kaldi_folder / program, *options, model, archive, output)
                for archive in archives
            )
            peaks.append(every.peak_bytes)
            return (every.seconds - one.seconds) * len(rows) / (len(rows) - UTTERANCE)

        selecting = timed("gmm-gselect", [f"--n={KALDI_SELECTS}"], chosen) if select else 0
        update = [
            "--remove-low-count-gaussians=false",
            "--min-gaussian-occupancy=0",
            "--min-gaussian-weight=0",
        ]
        seconds = []
        for _ in range(iterations):
            seconds.append(timed("gmm-global-acc-stats", [f"--gselect={chosen}"] if select else [], sums))
            estimate = self.kaldi_folder / "gmm-global-est"
            self.process(estimate, *update, f"--min-variance={VARIANCE_FLOOR}", model, sums, model)
        return Trained(seconds, selecting, max(peaks), read_kaldi(model))
