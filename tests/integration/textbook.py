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


def statistics(rows, model):
    scores, posteriors = expect(rows, model)
    return {
        "log_likelihood": scores.sum(),
        "zeroth": posteriors.sum(axis=0),
        "first": posteriors.T @ rows,
        "second": posteriors.T @ rows**2,
    }


def adapt(rows, ubm, relevance=4.0, update=("means",)):
    """Reynolds, Quatieri and Dunn (2000), equations 11 to 14."""
    sums = statistics(rows, ubm)
    counts = sums["zeroth"][:, None]
    alpha = counts / (counts + relevance)
    model = {name: ubm[name] for name in ("weights", "means", "covariances")}
    enough = counts >= 5e-4
    counts = np.maximum(counts, 1e-300)
    means = np.where(enough, alpha * sums["first"] / counts + (1 - alpha) * ubm["means"], ubm["means"])
    model["means"] = means
    if "variances" in update:
        squares = alpha * sums["second"] / counts + (1 - alpha) * (ubm["covariances"] + ubm["means"] ** 2)
        model["covariances"] = np.where(enough, squares - means**2, ubm["covariances"])
    if "weights" in update:
        weights = (alpha * counts / len(rows))[:, 0] + (1 - alpha[:, 0]) * ubm["weights"]
        model["weights"] = weights / weights.sum()
    return model


def linear_score(rows, model, ubm):
    sums = statistics(rows, ubm)
    centred = sums["first"] - sums["zeroth"][:, None] * ubm["means"]
    return ((model["means"] - ubm["means"]) / ubm["covariances"] * centred).sum() / len(rows)


def ratio_score(rows, model, ubm):
    return (expect(rows, model)[0] - expect(rows, ubm)[0]).mean()
