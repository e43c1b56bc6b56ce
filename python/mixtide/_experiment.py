"""A whole speaker experiment."""

import json
import os
from collections.abc import Mapping
from typing import Any

from . import _core
from ._sessions import PathLike, Size, calling, session_for


def _setting(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def run(
    protocol: PathLike,
    output: PathLike,
    *,
    audio: PathLike | None = None,
    features: PathLike | None = None,
    recipe: PathLike = "gmm-default",
    set: Mapping[str, object] | None = None,
    extension: str | None = None,
    dataset: str | None = None,
    on_error: str = "fail",
    precision: str | None = None,
    fresh: bool = False,
    scratch: PathLike | None = None,
    memory: Size = None,
    device: str = "auto",
    gpu_memory: Size = None,
    n_jobs: int | None = None,
    comm: Any = None,
    verbose: bool = False,
    progress: bool | None = None,
) -> dict[str, Any]:
    """The command `mixtide run`, whose options these are; `set={"ubm.components": 512}` changes the recipe.

    Returns what its --json prints, such as `eer` and the paths `scores` and `report`. After Ctrl-C or a
    crash, the same call goes on from where it was.
    """
    options = {
        "protocol": protocol,
        "output": output,
        "audio": audio,
        "features": features,
        "recipe": recipe,
        "extension": extension,
        "dataset": dataset,
        "on-error": on_error,
        "precision": precision,
    }
    words = [f"--{name}={os.fspath(value)}" for name, value in options.items() if value]
    words += [f"--set={key}={_setting(value)}" for key, value in (set or {}).items()]
    words += ["--fresh"] if fresh else []
    session = session_for(memory, n_jobs, device, gpu_memory, comm)
    with calling(session, scratch=scratch, verbose=verbose, progress=progress) as call:
        results: dict[str, Any] = json.loads(_core.run_experiment(call, words))
    return results
