"""Data, and ways to run the program and other interpreters."""

import json
import os
import subprocess
import sys
from pathlib import Path

import mixtide
import numpy as np

PROJECT = Path(__file__).resolve().parents[2]
PROGRAM = Path(mixtide.__file__).parent / "bin" / "mixtide"
FORMS = ["full", "tied", "diag", "spherical"]


def blobs(rows=600, columns=5, clusters=4, seed=0, dtype=np.float64):
    """They overlap, so that training takes many iterations."""
    random = np.random.default_rng(seed)
    centres = 2.5 * random.normal(size=(clusters, columns))
    noise = random.normal(size=(rows, columns)) @ (
        np.eye(columns) + 0.3 * random.normal(size=(columns, columns))
    )
    return (centres[random.integers(clusters, size=rows)] + noise).astype(dtype)


def mixture_start(X, count, form):
    columns = X.shape[1]
    precisions = {
        "full": np.tile(np.eye(columns), (count, 1, 1)),
        "tied": np.eye(columns),
        "diag": np.ones((count, columns)),
        "spherical": np.ones(count),
    }[form]
    return {
        "n_components": count,
        "covariance_type": form,
        "weights_init": np.full(count, 1 / count, X.dtype),
        "means_init": X[:count].copy(),
        "precisions_init": (precisions / 4).astype(X.dtype),
    }


def command(line):
    result = subprocess.run([PROGRAM, *line.split(), "--json"], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def launcher(ranks):
    return [
        os.environ.get("MIXTIDE_MPIEXEC", "mpirun"),
        "-np",
        str(ranks),
        "--oversubscribe",
        "--bind-to",
        "none",
    ]


def python(code, ranks=0):
    """Returns what it prints."""
    words = [*(launcher(ranks) if ranks else []), sys.executable, "-B", "-c", code]
    # Ranks that spin would starve each other where there are fewer cores.
    environment = os.environ | {"OMPI_MCA_mpi_yield_when_idle": "1"}
    result = subprocess.run(words, capture_output=True, text=True, timeout=120, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
