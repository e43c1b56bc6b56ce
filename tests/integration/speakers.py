"""A small corpus of speakers, and score files."""

import csv
import time
from pathlib import Path

import numpy as np
from harness import started, write


def write_list(path, header, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])


def write_corpus(folder="data", columns=7, seed=0, **lists):
    """Each list is (speakers, files of each). Returns its (path, speaker, rows); speakers alternate."""
    random = np.random.default_rng(seed)
    centres = 2 * random.normal(size=(5, columns))
    voices = {}
    corpus = {}
    for name, (speakers, files) in lists.items():
        corpus[name] = []
        for index in range(speakers * files):
            speaker = f"{'t' if name == 'train' else 's'}{index % speakers}"
            voice = voices.setdefault(speaker, centres + 0.15 * random.normal(size=centres.shape))
            length = random.integers(20, 120)
            rows = voice[random.integers(5, size=length)] + random.normal(size=(length, columns))
            write(f"{folder}/{name}/{index}.h5", rows)
            corpus[name].append((f"{name}/{index}.h5", speaker, rows))
        write_list(f"{folder}/{name}.csv", "path,speaker", [entry[:2] for entry in corpus[name]])
    return corpus


def pooled(entries):
    """Each speaker's rows, in the order of first appearance."""
    names = dict.fromkeys(speaker for _, speaker, _ in entries)
    return {name: np.concatenate([rows for _, speaker, rows in entries if speaker == name]) for name in names}


def read_table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_scores(path):
    return np.array([float(row["score"]) for row in read_table(path)])


def assert_close(actual, expected, tolerance=1e-9):
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(actual - expected).max() <= tolerance * max(1, np.abs(expected).max())


def kill_in_stage(line, stage, after=0):
    with started(f"{line} --verbose --checkpoint-every iteration") as process:
        assert f"stage: {stage}\n" in iter(process.stderr.readline, "")
        time.sleep(after)
        process.kill()
