"""Writes audio files, and computes their features frame by frame in plain NumPy."""

import itertools
import wave
from pathlib import Path

import numpy as np

DEFAULTS = {
    "window-ms": 20,
    "shift-ms": 10,
    "pre-emphasis": 0.95,
    "filters": 24,
    "filter-scale": "mel",
    "min-frequency": 0,
    "max-frequency": 4000,
    "cepstra": 19,
    "dct-norm": "no",
    "energy": "yes",
    "deltas": 2,
    "delta-width": 2,
    "normalise": "yes",
    "vad": "energy",
    "vad-iterations": 10,
    "vad-tolerance": 5e-4,
    "vad-variance-floor": 5e-4,
    "vad-smoothing": 10,
}


def bursts(seed, seconds=2, rate=8000):
    """Noise with an offset, loud and quiet in turn for 10 to 300 ms."""
    random = np.random.default_rng(seed)
    size = int(seconds * rate)
    lengths = random.integers(rate // 100, rate * 3 // 10, size=100 * int(seconds + 1))
    levels = np.resize([40, 2000], len(lengths)) * random.uniform(0.3, 2, len(lengths))
    used = np.searchsorted(np.cumsum(lengths), size) + 1
    return (25 + np.repeat(levels[:used], lengths[:used])[:size] * random.normal(size=size)).astype("<i2")


def write_wav(path, samples, rate=8000):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


def read_wav(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2")


def write_sphere(path, samples, coding="pcm"):
    fields = f"sample_count -i {len(samples)}\nsample_n_bytes -i 2\nchannel_count -i 1\nsample_rate -i 8000\n"
    fields += f"sample_byte_format -s2 01\nsample_coding -s{len(coding)} {coding}\n"
    Path(path).write_bytes(f"NIST_1A\n   1024\n{fields}end_head\n".ljust(1024).encode() + samples.tobytes())


def filter_bank(settings, points, rate):
    edges = np.array([settings["min-frequency"], settings["max-frequency"]])
    count = settings["filters"]
    hertz = np.linspace(*edges, count + 2)
    if settings["filter-scale"] == "mel":
        hertz[1:-1] = (
            700 * (10 ** (np.linspace(*2595 * np.log10(1 + edges / 700), count + 2) / 2595) - 1)[1:-1]
        )
    corners = points * hertz / rate
    bank = np.zeros((count, points // 2 + 1))
    for j in range(count):
        left, top, right = corners[j : j + 3]
        first = int(left) + 1
        for k in range(first - (j == 0 or first == int(right)), int(right) + 1):
            bank[j, k] = (k - left) / (top - left) if k <= top else (right - k) / (right - top)
    return bank


def settle(step, settings):
    previous = None
    for _ in range(settings["vad-iterations"]):
        score = step()
        if previous is not None and abs(previous - score) <= settings["vad-tolerance"] * abs(previous):
            return
        previous = score


def detect(energy, settings):
    x = (energy - energy.mean()) / energy.std()
    floor = settings["vad-variance-floor"]
    means = np.array([max(x.min(), -3), x.max()])

    def lloyd():
        loud = x > means.mean()
        inertia = np.mean((x - means[loud.astype(int)]) ** 2)
        means[:] = x[~loud].mean(), x[loud].mean()
        return inertia

    def scores():
        return np.log(weights / np.sqrt(2 * np.pi * variances)) - (x[:, None] - means) ** 2 / (2 * variances)

    def em():
        total = np.logaddexp.reduce(scores(), axis=1)
        posteriors = np.exp(scores() - total[:, None])
        counts = np.maximum(posteriors.sum(axis=0), floor)
        weights[:], means[:] = counts / len(x), x @ posteriors / counts
        variances[:] = np.maximum(x**2 @ posteriors / counts - means**2, floor)
        return total.mean()

    settle(lloyd, settings)
    loud = x > means.mean()
    weights = np.array([1 - loud.mean(), loud.mean()])
    variances = np.maximum([x[~loud].var(), x[loud].var()], floor)
    settle(em, settings)
    return smooth(scores().argmax(axis=1) == means.argmax(), settings["vad-smoothing"])


def smooth(labels, length):
    if length == 0 or labels.sum() < length:
        return labels
    for value, i in itertools.product([True, False], range(1, len(labels) - 1)):
        if labels[i - 1] == labels[i + 1] == value:
            labels[i] = value
    values, runs = zip(*[(value, len(list(run))) for value, run in itertools.groupby(labels)], strict=True)
    around = [np.inf, *runs, np.inf]
    flips = [len(runs) > 1 and run < length < min(around[i], around[i + 2]) for i, run in enumerate(runs)]
    return np.repeat(np.not_equal(values, flips), runs)


def front_end(samples, rate=8000, changes=None):
    """The features and the labels."""
    settings = DEFAULTS | (changes or {})
    length, shift = (int(rate * settings[name] / 1000) for name in ["window-ms", "shift-ms"])
    points = 1 << (length - 1).bit_length()
    bank, filters = filter_bank(settings, points, rate), settings["filters"]
    cosines = np.cos(np.pi * np.outer(range(settings["cepstra"]), np.arange(filters) + 0.5) / filters)
    if settings["dct-norm"] == "yes":
        cosines *= np.sqrt(2 / filters)
        cosines[0] *= np.sqrt(0.5)
    rows, carry = [], 0
    for start in range(0, len(samples) - length + 1, shift):
        frame = samples[start : start + length].astype(float)
        frame -= frame.sum() / points
        emphasised = frame - settings["pre-emphasis"] * np.append(carry, frame[:-1])
        carry = frame[shift - 1]
        bands = bank @ np.abs(np.fft.rfft(emphasised * np.hamming(length), points))
        rows.append([*cosines @ np.log(np.maximum(bands, 2.0**-52)), np.log(max(1, frame @ frame))])
    rows = np.array(rows)
    labels = detect(rows[:, -1], settings) if settings["vad"] == "energy" else np.ones(len(rows), bool)
    levels, time = [rows if settings["energy"] == "yes" else rows[:, :-1]], np.arange(len(rows))
    for _ in range(settings["deltas"]):
        steps = range(-settings["delta-width"], settings["delta-width"] + 1)
        levels.append(sum(step * levels[-1].take(time + step, axis=0, mode="clip") for step in steps))
    features = np.hstack(levels)[labels]
    if settings["normalise"] == "yes":
        features = (features - features.mean(axis=0)) / features.std(axis=0)
    return features, labels
