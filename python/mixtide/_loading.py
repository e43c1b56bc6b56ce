"""Model files as estimators."""

import errno
import json
import os
from typing import Any

from . import _core
from ._classifier import classifier_of
from ._core import classification
from ._errors import Error
from ._estimator import STATE_VERSION
from ._kmeans import KMeans
from ._minibatch import MiniBatchKMeans
from ._mixture import GaussianMixture
from ._sessions import PathLike, calling, session_for


def saved_record(provenance: dict[str, str], origin: PathLike) -> dict[str, Any]:
    """What an estimator stored beside its model; nothing if the command line made that."""
    try:
        record: dict[str, Any] = json.loads(provenance.get("python", '{"version": 0}'))
        later = record["version"] > STATE_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise Error(f"{origin}: its attribute 'python' is damaged; delete that to load the model") from error
    if later:
        raise Error(f"{origin} was saved by a later release of mixtide; upgrade to load it")
    return {"class": None, "parameters": {}, "fitted": {}} | record


def estimator_of(model: _core.KMeansModel | _core.GmmModel, origin: PathLike = "the model") -> Any:
    record = saved_record(model.provenance, origin)
    if isinstance(model, _core.GmmModel):
        mixture = GaussianMixture(len(model.weights)).set_params(covariance_type=model.covariance.name)
        mixture._adopt(model)
        mixture.converged_ = False  # Unless the file says otherwise.
        mixture._restore(record)
        return mixture
    clusters = (MiniBatchKMeans if record["class"] == "MiniBatchKMeans" else KMeans)(len(model.counts))
    if model.metric == _core.Metric.cosine:
        clusters.set_params(metric="cosine")
    clusters._adopt(model)
    clusters._restore(record)
    return clusters


def load(path: PathLike, **parameters: Any) -> Any:
    """The fitted estimator for a model file: one from `save` or the command line, or Bob's or Kaldi's.

    `parameters`, such as `memory`, are set on it.
    """
    if not os.path.exists(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    with calling(session_for(device="cpu")) as call:
        if (classifier := classification.load(call, path)) is not None:
            return classifier_of(classifier, saved_record(classifier.provenance, path)).set_params(
                **parameters
            )
        return estimator_of(_core.load_model(call, path), path).set_params(**parameters)
