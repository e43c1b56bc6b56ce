"""Compares the held-out log-likelihood of 256 diagonal Gaussians with scikit-learn's and Kaldi's recipes.

Needs MIXTIDE_REFERENCE_DATA, and Kaldi's programs in MIXTIDE_KALDI or on the PATH. The training speakers are
fitted, and the others are scored, by the same plain code for every model. The peers take minutes, so their
models are kept in --work.
"""

import argparse
import os
import shutil
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture

from common import Goals, log, parse_arguments, positive, print_table, run_json, words
from peers import Array, Mixture

COMPONENTS = 256
STARTS = {"default": [], "no-relocate": ["--no-relocate"], "split": ["--init", "split"]}


def recordings(folder: Path) -> list[Array]:
    found = []
    for path in sorted(folder.rglob("*.h5")):
        with h5py.File(path) as file:
            found.append(file["array"][()])
    return found


def mean_log_likelihood(model: Mixture, rows: Array) -> float:
    precisions = 1 / model.variances
    weights = np.maximum(model.weights, 1e-300)
    peaks = np.log(weights) - (np.log(2 * np.pi / precisions) + model.means**2 * precisions).sum(1) / 2
    total = 0.0
    for part in np.array_split(rows.astype(np.float64), 50):
        scores = peaks + part @ (model.means * precisions).T - part**2 @ precisions.T / 2
        total += logsumexp(scores, axis=1).sum()
    return total / len(rows)


def kaldi(program: str, *arguments: object) -> str:
    path = shutil.which(program, path=os.environ.get("MIXTIDE_KALDI"))
    if path is None:
        sys.exit(f"Kaldi's {program} is missing. Set MIXTIDE_KALDI to the folder of its programs.")
    return subprocess.run(words(path, *arguments), capture_output=True, text=True, check=True).stdout


def read_kaldi(path: Path) -> Mixture:
    text = kaldi("gmm-global-copy", "--binary=false", path, "-")

    def part(name: str) -> Array:
        return np.array(text.split(f"<{name}>")[1].split("[")[1].split("]")[0].split(), dtype=np.float64)

    weights = part("WEIGHTS")
    variances = 1 / part("INV_VARS").reshape(len(weights), -1)
    return Mixture(weights, part("MEANS_INVVARS").reshape(variances.shape) * variances, variances)


def kaldi_recipe(work: Path, training: list[Array], subsample: int) -> Mixture:
    """The programs and settings of egs/sre08/v1/sid/train_diag_ubm.sh."""
    every, some, chosen = (f"ark:{work}/{name}.ark" for name in ("every", "some", "chosen"))
    with open(work / "every.ark", "wb") as file:
        for index, rows in enumerate(training):
            shape = struct.pack("<bibi", 4, rows.shape[0], 4, rows.shape[1])
            file.write(f"{index:04} \0BFM ".encode() + shape + rows.astype("<f4").tobytes())
    start, model, sums = work / "start.dubm", work / "final.dubm", work / "sums.acc"
    least = "--min-gaussian-weight=0.0001"
    if not start.exists():
        sizes = [f"--num-gauss={COMPONENTS}", f"--num-gauss-init={COMPONENTS // 2}", "--num-frames=500000"]
        kaldi("gmm-global-init-from-feats", *sizes, least, "--num-iters=20", "--num-threads=1", every, start)
    kaldi("subsample-feats", f"--n={subsample}", every, some)
    kaldi("gmm-gselect", "--n=30", start, some, chosen)
    shutil.copy(start, model)
    for remove in ("false", "false", "false", "true"):
        kaldi("gmm-global-acc-stats", f"--gselect={chosen}", model, some, sums)
        kaldi("gmm-global-est", f"--remove-low-count-gaussians={remove}", least, model, sums, model)
    return read_kaldi(model)


def scikit_learn(rows: Array) -> Mixture:
    model = GaussianMixture(COMPONENTS, covariance_type="diag", random_state=0).fit(rows)
    log(f"scikit-learn took {model.n_iter_} iterations")
    return Mixture(
        *(np.asarray(part, np.float64) for part in (model.weights_, model.means_, model.covariances_))
    )


def read_model(path: Path) -> Mixture:
    with h5py.File(path) as file:
        return Mixture(file["weights"][()], file["means"][()], file["covariances"][()])


def kept(path: Path, train: Callable[[], Mixture]) -> Mixture:
    if not path.exists():
        log(f"Training {path.stem}")
        model = train()
        with h5py.File(path, "w") as file:
            file.update(weights=model.weights, means=model.means, covariances=model.variances)
    return read_model(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=positive, default=1, help="runs of mixtide for each case")
    arguments = parse_arguments(parser, STARTS)
    features = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", "")) / "speech" / "features"
    if not features.is_dir():
        sys.exit("MIXTIDE_REFERENCE_DATA must name the reference data.")
    work = arguments.work / "likelihood"
    work.mkdir(exist_ok=True)
    training = recordings(features / "train")
    rows = np.concatenate(training)
    held_out = np.concatenate(recordings(features / "enroll") + recordings(features / "probe"))

    table = []

    def enter(name: str, model: Mixture) -> float:
        score = mean_log_likelihood(model, held_out)
        table.append([name, f"{mean_log_likelihood(model, rows):.3f}", f"{score:.3f}"])
        log(" ".join(table[-1]))
        return score

    best_peer = max(
        enter("scikit-learn, defaults", kept(work / "scikit-learn.h5", lambda: scikit_learn(rows))),
        enter("Kaldi, its recipe", kept(work / "kaldi.h5", lambda: kaldi_recipe(work, training, 5))),
        enter("Kaldi, --subsample 1", kept(work / "kaldi-all.h5", lambda: kaldi_recipe(work, training, 1))),
    )
    goals, verdicts = Goals(), []
    for case in arguments.cases:
        for seed in range(arguments.seeds):
            command = [arguments.programs / "mixtide", "gmm", features / "train", "-k", COMPONENTS]
            run_json(*command, *STARTS[case], "--seed", seed, "-o", work / "ours.h5", "--fresh", "--json")
            score = enter(f"mixtide, {case}, seed {seed}", read_model(work / "ours.h5"))
            if case == "default":
                verdicts.append(goals.judge(f"Seed {seed} is as good as the best peer", score >= best_peer))
    print_table(["Recipe", f"Training, {len(rows):,} rows", f"Held out, {len(held_out):,} rows"], table)
    print("", *verdicts, sep="\n")
    goals.exit()


if __name__ == "__main__":
    main()
