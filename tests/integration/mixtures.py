"""Random mixtures with every form of covariance, as datasets and as plain float64 formulas."""

import h5py
import numpy as np
from harness import write

FORMS = ["diag", "full", "tied", "spherical"]


def random_mixture(form, components=3, columns=4, seed=0):
    random = np.random.default_rng(seed)
    roots = random.normal(size=(components, columns, 2 * columns)) * random.uniform(0.5, 2, (columns, 1))
    full = roots @ roots.transpose(0, 2, 1) / (2 * columns)
    diagonal = np.einsum("kdd->kd", full)
    return {
        "weights": random.dirichlet(np.full(components, 5)),
        "means": 3 * random.normal(size=(components, columns)),
        "covariances": {"diag": diagonal, "full": full, "tied": full[0], "spherical": diagonal[:, 0]}[form],
    }


def write_model(path, form, model):
    write(path, **model)
    with h5py.File(path, "r+") as file:
        file.attrs.update(format_version=1, kind="gmm", covariance=form)


def matrices(form, model):
    """The covariances as K x D x D."""
    components, columns = np.shape(model["means"])
    values = np.asarray(model["covariances"])
    if form in ("full", "tied"):
        return np.broadcast_to(values, (components, columns, columns))
    return values.reshape(components, -1, 1) * np.eye(columns)


def log_likelihoods(form, model, rows):
    terms = []
    for weight, mean, matrix in zip(model["weights"], model["means"], matrices(form, model), strict=True):
        distances = np.einsum("nd,dn->n", rows - mean, np.linalg.solve(matrix, (rows - mean).T))
        terms.append(np.log(weight) - (distances + np.linalg.slogdet(2 * np.pi * matrix)[1]) / 2)
    return np.logaddexp.reduce(terms)
