"""Times `mixtide features` on one core against the same front end in vectorised NumPy.

Both read WAV files, detect speech, and write float64 HDF5 files. mixtide's time is that of the whole command.
NumPy's leaves out starting Python and importing. Times are CPU seconds, user and system, and the best of the
repeats.
"""

import argparse
import resource
import shutil
import sys
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from common import Goals, describe_host, log, parse_arguments, positive, print_table, run_json

Values = NDArray[np.float64]
Labels = NDArray[np.bool_]

# Files and hundredths of a second in each.
CASES = {"utterances": (600, 600), "calls": (12, 30_000)}
RATE, WINDOW, SHIFT, POINTS, FILTERS, CEPSTRA = 8000, 160, 80, 256, 24, 19
TOLERANCE = FLOOR = 5e-4
FRAMES_AT_ONCE = 256  # They then stay in the cache, which is faster than a whole file at once.


def mel_bank() -> Values:
    hertz = 700 * np.expm1(np.linspace(0, np.log1p(4000 / 700), FILTERS + 2))
    corners, bins = hertz * POINTS / RATE, np.arange(POINTS // 2 + 1)[:, None]
    left, top, right = corners[:-2], corners[1:-1], corners[2:]
    return np.maximum(0, np.minimum((bins - left) / (top - left), (right - bins) / (right - top)))


BANK = mel_bank()
COSINES = np.cos(np.pi * np.outer(np.arange(FILTERS) + 0.5, np.arange(CEPSTRA)) / FILTERS)
HAMMING = np.hamming(WINDOW)


def cepstra_and_energy(samples: Values) -> Values:
    frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::SHIFT]
    offsets = frames.sum(axis=1) / POINTS
    carried = np.append(0, frames[:-1, SHIFT - 1] - offsets[:-1])
    rows = np.empty((len(frames), CEPSTRA + 1))
    padded = np.zeros((FRAMES_AT_ONCE, POINTS))
    for first in range(0, len(frames), FRAMES_AT_ONCE):
        part = slice(first, first + FRAMES_AT_ONCE)
        centred = frames[part] - offsets[part, None]
        rows[part, -1] = np.log(np.maximum(np.einsum("ij,ij->i", centred, centred), 1))
        centred[:, 1:] -= 0.95 * centred[:, :-1]
        centred[:, 0] -= 0.95 * carried[part]
        np.multiply(centred, HAMMING, out=padded[: len(centred), :WINDOW])
        bands = np.abs(np.fft.rfft(padded[: len(centred)])) @ BANK
        rows[part, :-1] = np.log(np.maximum(bands, np.finfo(float).eps)) @ COSINES
    return rows


def detect_speech(energy: Values) -> Labels:
    x = (energy - energy.mean()) / energy.std()
    powers = np.stack([np.ones_like(x), x, x * x])
    totals = powers.sum(axis=1)

    def moments(loud: Values | Labels) -> tuple[Values, Values, Values]:
        second = powers @ loud
        counts, sums, squares = np.stack([totals - second, second], axis=1)
        return counts / len(x), sums / counts, np.maximum(squares / counts - (sums / counts) ** 2, FLOOR)

    def scores() -> Values:
        peaks = np.log(weights / np.sqrt(2 * np.pi * variances))
        return peaks[:, None] - (x - means[:, None]) ** 2 / (2 * variances[:, None])

    means, previous = np.array([max(x.min(), -3), x.max()]), np.nan
    for _ in range(10):
        score = np.minimum((x - means[0]) ** 2, (x - means[1]) ** 2).sum()
        means = moments(x > means.mean())[1]
        if abs(previous - score) <= TOLERANCE * abs(previous):
            break
        previous = score
    (weights, _, variances), previous = moments(x > means.mean()), np.nan
    for _ in range(10):
        quiet, loud = scores()
        total = np.maximum(quiet, loud) + np.log1p(np.exp(-np.abs(quiet - loud)))
        (weights, means, variances), score = moments(np.exp(loud - total)), total.sum()
        if abs(previous - score) <= TOLERANCE * abs(previous):
            break
        previous = score
    quiet, loud = scores()[np.argsort(means)]
    return smooth(loud > quiet)


def smooth(labels: Labels) -> Labels:
    labels[1:-1] |= labels[:-2] & labels[2:]
    labels[1:-1] &= labels[:-2] | labels[2:]
    runs = np.diff(np.r_[0, np.flatnonzero(np.diff(labels)) + 1, len(labels)])
    long = np.r_[True, runs > 10, True]
    return labels ^ np.repeat((runs < 10) & long[:-2] & long[2:], runs)


def slopes(rows: Values) -> Values:
    padded = rows.take(np.arange(-2, len(rows) + 2), axis=0, mode="clip")
    return padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])


def run_numpy(audio: Path, output: Path) -> None:
    output.mkdir()
    for path in sorted(audio.iterdir()):
        with wave.open(str(path)) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(float)
        statics = cepstra_and_energy(samples)
        first = slopes(statics)
        rows = np.hstack([statics, first, slopes(first)])[detect_speech(statics[:, -1])]
        rows -= rows.mean(axis=0)
        rows *= np.sqrt(len(rows) / np.einsum("ij,ij->j", rows, rows))
        with h5py.File(output / f"{path.name}.h5", "w") as stored:
            stored["array"] = rows


def cpu_seconds() -> float:
    uses = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
    return sum(use.ru_utime + use.ru_stime for use in uses)


def time_once(work: Callable[[Path], object], output: Path) -> float:
    shutil.rmtree(output, ignore_errors=True)
    start = cpu_seconds()
    work(output)
    return cpu_seconds() - start


def largest_difference(ours: Path, theirs: Path) -> float:
    largest = 0.0
    for path in theirs.iterdir():
        with h5py.File(path) as one, h5py.File(ours / path.name) as other:
            if one["array"].shape != other["array"].shape:
                sys.exit(f"{path.name}: the two versions keep different frames")
            largest = np.maximum(largest, np.abs(one["array"][()] - other["array"][()]).max())
    return largest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=positive, default=3)
    arguments = parse_arguments(parser, CASES)
    program, work = arguments.programs / "mixtide", arguments.work / "front-end"
    threadpool_limits(1)
    goals, table = Goals(), []
    for name in arguments.cases:
        files, rows = CASES[name]
        log(f"{name}: {files} files of {rows // 100} s")
        sizes = ["--speakers", 12, "--utterances", files // 12, "--rows", rows]
        seconds = run_json(program, "mock", work, "--audio", *sizes, "--json")["audio_seconds"]
        command = [program, "features", work / "train", "--threads", 1, "--memory", "256M", "--json", "-o"]
        sides: dict[str, Callable[[Path], object]] = {
            "mixtide": partial(run_json, *command),
            "numpy": partial(run_numpy, work / "train"),
        }
        times = [
            [time_once(run, work / side) for side, run in sides.items()] for _ in range(arguments.repeats)
        ]
        ours, theirs = np.min(times, axis=0)
        difference = largest_difference(work / "mixtide", work / "numpy")
        table.append(
            [
                f"{name}: {files} x {rows // 100} s",
                f"{ours:.2f} s",
                f"{theirs:.2f} s",
                f"{seconds / ours:,.0f}x ({goals.judge('1,500x', seconds / ours >= 1500)})",
                f"{theirs / ours:.1f}x ({goals.judge('2x', theirs / ours >= 2)})",
                f"{difference:.0e} ({goals.judge('1e-9', difference <= 1e-9)})",
            ]
        )
    shutil.rmtree(work)
    print(describe_host())
    print_table(["Case", "mixtide", "NumPy", "Real time", "Against NumPy", "Largest difference"], table)
    goals.exit()


if __name__ == "__main__":
    main()
