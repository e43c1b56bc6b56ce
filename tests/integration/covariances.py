"""Mixtures with any form of covariance, in plain float64 NumPy."""

import numpy as np

FORMS = ["full", "tied", "spherical"]


def correlated(rows, columns=5, components=3, seed=0, apart=2.0):
    """Rows from clusters with correlations of their own, and the clusters' centres."""
    random = np.random.default_rng(seed)
    centres = apart * random.normal(size=(components, columns))
    shapes = np.eye(columns) + 0.5 * random.normal(size=(components, columns, columns)) / np.sqrt(columns)
    labels = random.integers(components, size=rows)
    noise = random.normal(size=(rows, columns))
    for k, shape in enumerate(shapes):
        noise[labels == k] = noise[labels == k] @ shape
    return centres[labels] + noise, centres


def in_form(form, matrices, weights):
    """From K x D x D to the shape in a model file."""
    variances = np.einsum("kdd->kd", matrices)
    if form == "tied":
        return np.tensordot(weights / weights.sum(), matrices, 1)
    return {"full": matrices, "diag": variances, "spherical": variances.mean(axis=1)}[form]


def matrices_of(form, model):
    count, columns = model["means"].shape
    if form in ("full", "tied"):
        return np.broadcast_to(model["covariances"], (count, columns, columns))
    return model["covariances"].reshape(count, -1, 1) * np.eye(columns)


def start_near(form, centres, seed=0):
    random = np.random.default_rng(seed + 1000)
    count, columns = centres.shape
    weights = random.uniform(1, 2, count)
    roots = random.normal(size=(count, columns, columns))
    matrices = np.eye(columns) + roots @ roots.transpose(0, 2, 1) / columns
    return {
        "weights": weights / weights.sum(),
        "means": centres + 0.3 * random.normal(size=centres.shape),
        "covariances": in_form(form, matrices, weights),
    }


def expect(form, rows, model):
    """Each row's log-likelihood and posteriors."""
    terms = []
    for weight, mean, matrix in zip(model["weights"], model["means"], matrices_of(form, model), strict=True):
        factor = np.linalg.cholesky(matrix)
        squares = (((rows - mean) @ np.linalg.inv(factor).T) ** 2).sum(axis=1)
        terms.append(np.log(weight) - np.log(np.sqrt(2 * np.pi) * np.diag(factor)).sum() - squares / 2)
    terms = np.stack(terms, axis=1)
    posteriors = np.exp(terms - terms.max(axis=1, keepdims=True))
    return np.logaddexp.reduce(terms, axis=1), posteriors / posteriors.sum(axis=1, keepdims=True)


def floored(matrix, floor):
    values, vectors = np.linalg.eigh(matrix)
    return matrix if values[0] >= floor else vectors * np.maximum(values, floor) @ vectors.T


def em(form, rows, model, iterations, *, regularization=0.0, floor=0.0, update="means,variances,weights"):
    history = []
    for _ in range(iterations):
        scores, posteriors = expect(form, rows, model)
        history.append(scores.mean())
        counts = posteriors.sum(axis=0)
        means = model["means"].copy()
        matrices = []
        for mean, shares in zip(means, (posteriors / counts).T, strict=True):
            if "means" in update:
                mean += shares @ (rows - mean)
            matrices.append(shares * (rows - mean).T @ (rows - mean) + regularization * np.eye(len(mean)))
        covariances = in_form(form, np.array(matrices), counts)
        if form == "full":
            covariances = np.array([floored(matrix, floor) for matrix in covariances])
        else:
            covariances = floored(covariances, floor) if form == "tied" else np.maximum(covariances, floor)
        model = {
            "weights": counts / len(rows) if "weights" in update else model["weights"],
            "means": means,
            "covariances": covariances if "variances" in update else model["covariances"],
        }
    return model | {"history": np.array(history)}


def assert_same_mixture(form, found, expected, tolerance):
    """In each component's own deviations, along every direction."""
    assert found["covariances"].shape == expected["covariances"].shape
    np.testing.assert_allclose(found["weights"], expected["weights"], rtol=tolerance)
    for k, matrix in enumerate(matrices_of(form, expected)):
        whiten = np.linalg.inv(np.linalg.cholesky(matrix))
        assert np.abs(whiten @ (found["means"][k] - expected["means"][k])).max() < tolerance
        assert np.abs(whiten @ (matrices_of(form, found)[k] - matrix) @ whiten.T).max() < tolerance
    np.testing.assert_allclose(found["history"], expected["history"], rtol=tolerance, atol=tolerance)
