"""Compares two passes of online EM with 25 iterations of ordinary EM, on a list sorted by speaker.

Needs MIXTIDE_REFERENCE_DATA. A mixture of 256 Gaussians is fitted to the reference speech and adapted, in
means and weights, to each of its speakers. Each speaker here blends two of those, and has ten files of 1,000
rows. Models are scored on other speakers. Twenty million rows take 4.8 GB of disk.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import numpy.typing as npt

from common import Goals, describe_host, log, parse_arguments, positive, print_table, run_json, words
from watch import measure

COMPONENTS = 256
FILE_ROWS = 1000
FILES_EACH = 10
RELEVANCE = 4
MARGIN = 0.02
BASELINES = {
    "same-start": "25 iterations from online EM's start",
    "own-start": "25 iterations from the default start",
}


class Voices:
    def __init__(self, mixtide: Path, work: Path) -> None:
        if "MIXTIDE_REFERENCE_DATA" not in os.environ:
            sys.exit("Set MIXTIDE_REFERENCE_DATA to the folder of the reference data.")
        features = Path(os.environ["MIXTIDE_REFERENCE_DATA"]) / "speech" / "features" / "train"
        model, statistics = work / "world.h5", work / "statistics.h5"
        if not statistics.exists():
            run_json(mixtide, "gmm", features, "-k", COMPONENTS, "--no-relocate", "-o", model, "--json")
            run_json(mixtide, "stats", model, features, "-o", statistics, "--json")
        with h5py.File(model) as file, h5py.File(statistics) as sums:
            self.means, self.deviations = file["means"][()], np.sqrt(file["covariances"][()])
            counts = sums["zeroth"][()]
            self.shifts = (sums["first"][()] - counts[..., None] * self.means) / (
                counts[..., None] + RELEVANCE
            )
            self.counts = counts + file["weights"][()] * COMPONENTS

    def draw(self, random: np.random.Generator, rows: int) -> npt.NDArray[np.float32]:
        """Of one new speaker."""
        pair = random.choice(len(self.counts), 2, replace=False)
        weights = self.counts[pair].sum(axis=0)
        means = (self.means + self.shifts[pair].sum(axis=0) / np.sqrt(2)).astype(np.float32)
        chosen = random.choice(COMPONENTS, rows, p=weights / weights.sum())
        noise = random.standard_normal((rows, means.shape[1]), dtype=np.float32)
        return means[chosen] + noise * self.deviations.astype(np.float32)[chosen]


def write_corpus(voices: Voices, folder: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    np.save(folder / "others.npy", np.concatenate([voices.draw(random, 100) for _ in range(1000)]))
    lines = ["path,speaker"]
    for speaker in range(-(-rows // (FILE_ROWS * FILES_EACH))):
        (folder / str(speaker)).mkdir(exist_ok=True)
        for index, part in enumerate(np.split(voices.draw(random, FILE_ROWS * FILES_EACH), FILES_EACH)):
            np.save(folder / f"{speaker}/{index}.npy", part)
            lines.append(f"{speaker}/{index}.npy,{speaker}")
    (folder / "train.csv").write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=positive, default=20_000_000, help="default: %(default)s")
    parser.add_argument("--batch-rows", type=positive, default=16_384, help="default: %(default)s")
    parser.add_argument("--memory", default="256M", help="default: %(default)s")
    parser.add_argument("--threads", type=positive, default=2, help="default: %(default)s")
    parser.add_argument("--keep", action="store_true", help="leave the rows in --work for another run")
    arguments = parse_arguments(parser, BASELINES)
    mixtide, work = arguments.programs / "mixtide", arguments.work.resolve()
    corpus = work / f"speakers-{arguments.rows}"
    if not (corpus / "train.csv").exists():
        log(f"Writing {arguments.rows:,} rows")
        write_corpus(Voices(mixtide, work), corpus, arguments.rows)

    table = []

    def train(name: str, model: str, *options: object) -> float:
        log(f"Training: {name}")
        line = words(mixtide, "gmm", corpus / "train.csv", "-k", COMPONENTS, "--tolerance", 0, *options)
        line += words("--memory", arguments.memory, "--threads", arguments.threads, "--fresh", "--json")
        run = measure([*line, "-o", str(corpus / model)], work, 256)
        if run.status != 0:
            sys.exit(f"{name} ended with status {run.status}:\n{run.messages}")
        score = float(
            run_json(mixtide, "predict", corpus / model, corpus / "others.npy", "--json")["log_likelihood"]
        )
        times = [f"{run.wall_seconds:.1f}", f"{run.cpu_seconds:.1f}", f"{run.peak_bytes / (1 << 20):.0f}"]
        table.append([name, f"{score:.4f}", *times])
        log(" | ".join(table[-1]))
        return score

    online = ["--batch-rows", arguments.batch_rows, "--iterations"]
    train("The start, from a sample", "start.h5", *online, 0)
    train("Online, 1 pass", "online-1.h5", *online, 1)
    score = train("Online, 2 passes", "online-2.h5", *online, 2)
    goals = Goals()
    verdicts = []
    for case in arguments.cases:
        start = ["--init", corpus / "start.h5"] if case == "same-start" else []
        gap = train(BASELINES[case], f"{case}.h5", "--iterations", 25, *start) - score
        verdicts.append([BASELINES[case], f"{gap:+.4f}", goals.judge(f"at most {MARGIN}", gap <= MARGIN)])
    if not arguments.keep:
        shutil.rmtree(corpus)

    print(f"{describe_host()}; {arguments.rows:,} rows in batches of {arguments.batch_rows:,}")
    print_table(["Training", "Held-out log-likelihood", "Seconds", "CPU seconds", "Peak MiB"], table)
    print_table(["Baseline", "Its lead over 2 online passes", "Goal"], verdicts)
    goals.exit()


if __name__ == "__main__":
    main()
