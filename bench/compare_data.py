"""The rows and starts that every program of the comparison gets. They are made once, and kept."""

import csv
import itertools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
import soundfile
from scipy.signal import resample_poly

from common import log, run_json
from likelihood import recordings
from peers import Array

VARIANCE_FLOOR = 1e-3
# In percent. Resampling changes tempo and pitch together, as in Kaldi's speed perturbation.
SPEEDS = [100, 90, 110, 95, 105, 85, 115, 80, 120]
# Decibels of speech over white noise.
NOISE = [None, 20, 30, 15, 25, 10]
RUN = 256  # Subsets are of runs of so many neighbouring rows.


@dataclass(frozen=True)
class Rows:
    """A NumPy file of float32."""

    path: Path

    @property
    def values(self) -> Array:
        return np.load(self.path, mmap_mode="r")

    def __len__(self) -> int:
        return len(self.values)

    def subset(self, count: int) -> "Rows":
        """Spread evenly over all."""
        if count >= len(self):
            return self
        path = self.path.with_stem(f"{self.path.stem}-{count}")
        if not path.exists():
            firsts = np.linspace(0, len(self) - RUN, -(-count // RUN)).astype(int)
            save(path, self.values[(firsts[:, None] + np.arange(RUN)).ravel()[:count]])
        return Rows(path)


def save(path: Path, values: Array) -> None:
    np.save(path.with_name("partial.npy"), values)
    path.with_name("partial.npy").rename(path)


class Corpus:
    def __init__(self, speech: Path, mixtide: Path, work: Path, many_rows: int) -> None:
        self.speech = speech
        self.mixtide = mixtide
        self.work = work
        self.many_rows = many_rows

    @cached_property
    def held_out(self) -> Array:
        """Of other speakers, as recorded."""
        folder = self.speech / "features"
        return np.concatenate(recordings(folder / "enroll") + recordings(folder / "probe"))

    @cached_property
    def reference(self) -> Rows:
        path = self.work / "reference.npy"
        if not path.exists():
            save(path, np.concatenate(recordings(self.speech / "features" / "train")).astype(np.float32))
        return Rows(path)

    @cached_property
    def perturbed(self) -> Rows:
        path = self.work / f"perturbed-{self.many_rows}.npy"
        if not path.exists():
            parts: list[Array] = []
            versions = self._versions()
            while (have := sum(map(len, parts))) < self.many_rows:
                log(f"Perturbing the recordings: {have:,} of {self.many_rows:,} rows")
                if (part := next(versions, None)) is None:
                    raise SystemExit(f"The recordings give only {have:,} rows. Ask for fewer --rows.")
                parts.append(part)
            save(path, np.concatenate(parts)[: self.many_rows])
        return Rows(path)

    def _versions(self) -> Iterator[Array]:
        """The features of all training recordings, at one speed and noise after another."""
        with open(self.speech / "train.csv", newline="") as listing:
            sounds = [soundfile.read(self.speech / line["path"]) for line in csv.DictReader(listing)]
        random = np.random.default_rng(0)
        folder = self.work / "version"
        for decibels, speed in itertools.product(NOISE, SPEEDS):
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "audio").mkdir(parents=True)
            for index, (sound, rate) in enumerate(sounds):
                samples = resample_poly(sound, 100, speed)
                if decibels is not None:
                    samples += random.normal(0, samples.std() * 10 ** (-decibels / 20), len(samples))
                soundfile.write(folder / f"audio/{index:04}.wav", samples.clip(-1, 1), rate, "PCM_16")
            options = ["-o", folder / "features", "--dtype", "float32", "--json"]
            run_json(self.mixtide, "features", folder / "audio", *options)
            rows = np.concatenate(recordings(folder / "features"))
            shutil.rmtree(folder)
            yield rows

    def as_hdf5(self, rows: Rows, dtype: str, copies: int) -> Path:
        path = self.work / f"{rows.path.stem}-{dtype}-x{copies}.h5"
        if not path.exists():
            with h5py.File(self.work / "partial.h5", "w") as file:
                array = file.create_dataset("array", (copies * len(rows), rows.values.shape[1]), dtype)
                for copy in range(copies):
                    array[copy * len(rows) : (copy + 1) * len(rows)] = rows.values
            (self.work / "partial.h5").rename(path)
        return path

    def centroids(self, rows: Rows, components: int) -> Path:
        """Rows drawn with a fixed seed."""
        path = self.work / f"centroids-{components}-of-{rows.path.name}"
        drawn = np.random.default_rng(0).choice(len(rows), components, replace=False)
        save(path, rows.values[drawn].astype(np.float64))
        return path

    def mixture(self, rows: Rows, components: int, iterations: int) -> Path:
        """What 3 k-means and so many EM iterations make of those, on up to 256 rows for each component."""
        rows = rows.subset(max(256 * components, len(self.reference)))
        path = self.work / f"mixture-{components}-{iterations}-of-{rows.path.stem}.h5"
        if not path.exists():
            log(f"Making the start {path.name}")
            options = f"--kmeans-iterations 3 --iterations {iterations} --tolerance 0 --no-relocate --fresh"
            options += f" --variance-floor {VARIANCE_FLOOR} --device cpu --json"
            start = self.centroids(rows, components)
            run_json(self.mixtide, "gmm", rows.path, "--init", start, "-o", path, *options.split())
        return path
