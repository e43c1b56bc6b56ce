"""Permutation importance as plain loops, and what its tests share."""

import csv
import itertools

import h5py
import numpy as np
from harness import figures, words, write


def save_centroids(centroids, metric="euclidean"):
    """As model.h5. Gives each row's score."""
    write("model.h5", centroids=centroids, counts=np.ones(len(centroids)))
    with h5py.File("model.h5", "a") as file:
        file.attrs.update(format_version=1, kind="kmeans", metric=metric)

    def score(rows):
        if metric == "cosine":
            rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
        return -((rows[:, None] - centroids) ** 2).sum(axis=2).min(axis=1)

    return score


def save_mixture(weights, means, covariances, form="diag"):
    """As model.h5. Gives each row's score."""
    write("model.h5", weights=weights, means=means, covariances=covariances)
    with h5py.File("model.h5", "a") as file:
        file.attrs.update(format_version=1, kind="gmm", covariance=form)
    return lambda rows: log_likelihoods(rows, weights, means, covariances, form)


def log_likelihoods(rows, weights, means, covariances, form="diag"):
    terms = []
    for k, mean in enumerate(means):
        own = covariances if form == "tied" else covariances[k]
        factor = np.linalg.cholesky(own if np.ndim(own) == 2 else np.eye(len(mean)) * own)
        squares = (np.linalg.solve(factor, (rows - mean).T) ** 2).sum(axis=0)
        with np.errstate(divide="ignore"):
            peak = np.log(weights[k]) - np.log(np.diag(factor) * np.sqrt(2 * np.pi)).sum()
        terms.append(peak - squares / 2)
    return np.logaddexp.reduce(terms, axis=0)


def random_mixture(random, components, columns, form, spread=2.0):
    roots = random.normal(size=(components, columns, columns + 2))
    matrices = roots @ roots.transpose(0, 2, 1) / columns + 0.1 * np.eye(columns)
    variances = random.uniform(0.3, 2, (components, columns))
    covariances = {"diag": variances, "spherical": variances[:, 0], "full": matrices, "tied": matrices[0]}
    means = spread * random.normal(size=(components, columns))
    return random.dirichlet(np.ones(components)), means, covariances[form], form


def drops(measure, items, order, groups=None):
    """`measure` takes all rows. `items` are rows or series, and `order` gives each its donor."""
    columns = items.shape[-1]
    baseline = measure(items.reshape(-1, columns))
    found = []
    for group in groups or [[column] for column in range(columns)]:
        changed = items.copy()
        changed[..., group] = items[list(order)][..., group]
        found.append(baseline - measure(changed.reshape(-1, columns)))
    return np.array(found)


def importance(line, **options):
    return figures(["importance", "model.h5", *words(line), "-o", "out"], **options)


def assert_exact(line, measure, items, groups=None, tolerance=1e-6):
    """With a handful of items, one of all their orders must explain every feature's importance."""
    orders = list(itertools.permutations(range(len(items))))
    possible = np.array([drops(measure, items, order, groups) for order in orders])
    explained = set()
    for seed in range(2):
        found = importance(f"{line} --repeats 1 --seed {seed}")
        misses = (np.abs(possible - found["importance"]) / (1 + np.abs(possible))).max(axis=1)
        assert misses.min() <= tolerance
        explained.add(orders[misses.argmin()])
    assert explained != {orders[0]}
    return found


def table(path="out/importance.csv"):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))
