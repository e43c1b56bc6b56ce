"""Test data, and the algorithms in plain float64 NumPy."""

import numpy as np


def blobs(rows, columns=5, components=4, seed=0):
    random = np.random.default_rng(seed)
    centres = 3 * random.normal(size=(components, columns))
    return centres[random.integers(components, size=rows)] + random.normal(size=(rows, columns))


def squared_distances(rows, centres):
    return np.stack([((rows - centre) ** 2).sum(axis=1) for centre in centres], axis=1)


def expect(rows, model):
    """Each row's log-likelihood and posteriors."""
    terms = np.stack(
        [
            np.log(weight) - 0.5 * (np.log(2 * np.pi * variance) + (rows - mean) ** 2 / variance).sum(axis=1)
            for weight, mean, variance in zip(
                model["weights"], model["means"], model["covariances"], strict=True
            )
        ],
        axis=1,
    )
    scores = np.logaddexp.reduce(terms, axis=1)
    return scores, np.exp(terms - scores[:, None])


def em_step(rows, model):
    posteriors = expect(rows, model)[1]
    counts = posteriors.sum(axis=0)
    means = posteriors.T @ rows / counts[:, None]
    variances = [
        share @ (rows - mean) ** 2 / share.sum() for share, mean in zip(posteriors.T, means, strict=True)
    ]
    return {"weights": counts / len(rows), "means": means, "covariances": np.array(variances)}


def assert_sound(model):
    """A mixture that can be used."""
    assert all(np.isfinite(values).all() for values in model.values())
    assert (model["covariances"] > 0).all()
    assert (model["weights"] >= 0).all()
    assert abs(model["weights"].sum() - 1) < 1e-12
