"""The engine's failures as exceptions, in Python's words."""

import re


class Error(ValueError):
    """Data, a file or a limit keeps the work from being done. The message names the cause and the remedy."""


class UsageError(Error):
    """Parameters that are wrong whatever the data."""


_PARAMETERS = {
    "--memory": "memory",
    "--gpu-memory": "gpu_memory",
    "--threads": "n_jobs",
    "--device": "device",
    "--dataset": "dataset",
    "--root": "root",
    "--extension": "extension",
    "--format": "format",
    "--columns": "columns",
    "--feature-axis": "feature_axis",
    "--on-error": "on_error",
    "--scratch": "scratch",
    "--variance-floor": "variance_floor",
    "--regularization": "reg_covar",
    "--restarts": "n_init",
    "--batch-rows": "batch_size",
    "--folds": "folds",
    "--bootstrap": "bootstrap",
    "--criterion": "criterion",
    "--resample-by": "resample_by",
    "--patience": "patience",
    "--feature-names": "feature_names",
    "--permute-by": "permute_by",
    "--holdout": "holdout",
    "--holdout-by": "by",
    "--subsample": "subsample",
    "--subsample-by": "by",
    "--stratify": "stratify",
    "--split-seed": "seed",
    "-k": "n_clusters or n_components",
}
_FLAG = re.compile(rf"(?<![\w/.-])({'|'.join(_PARAMETERS)})(?![\w-])(?: (\d+[KMGT]|skip|row)\b)?")


def in_python_words(message: str) -> str:
    """Turns `--memory 59M` into `memory="59M"`."""
    return _FLAG.sub(lambda flag: _PARAMETERS[flag[1]] + (f'="{flag[2]}"' if flag[2] else ""), message)


def from_engine(kind: str, message: str) -> Error:
    return (UsageError if kind == "usage" else Error)(in_python_words(message))
