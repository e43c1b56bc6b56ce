"""Online training in plain float64 NumPy: the batches, and the blend of raw moments about the origin."""

import math

import numpy as np

MASK = (1 << 64) - 1
GOLDEN = 0x9E3779B97F4A7C15


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def stream(seed, *purposes):
    key = mix(seed + GOLDEN & MASK)
    for purpose in purposes:
        key = mix((mix(key) ^ mix(purpose + GOLDEN & MASK)) + GOLDEN & MASK)
    return key


def batches(rows, most, seed=0, iteration=0):
    """The numbers of each batch's rows."""
    key = stream(seed, 0, 1000, iteration, 0)
    count = -(-rows // most)
    size = rows // count
    longest = min(max(most // 256, min(max(most // 16, 1), 16)), 1024)
    stretches = -(-size // longest)
    stride = count * GOLDEN >> 64
    while math.gcd(stride, count) != 1:
        stride += 1
    tables = [
        np.arange(s * size // stretches * count, (s + 1) * size // stretches * count).reshape(count, -1)
        for s in range(stretches)
    ]
    tables.append(np.arange(size * count, (size + 1) * count).reshape(count, 1))
    starts = [mix(key + (s + 1) * GOLDEN & MASK) * count >> 64 for s in range(len(tables))]
    for batch in range(count):
        taken = np.concatenate(
            [table[(start + batch * stride) % count] for table, start in zip(tables, starts, strict=True)]
        )
        yield taken[taken < rows]


class Blend:
    def __init__(self, components, least, shared=False):
        self.least, self.shared = least, shared
        self.rows, self.batches = np.zeros(components), np.zeros(components)
        self.waiting = np.ones(components, bool)
        self.sums = []
        self.number = 0

    def add(self, rows, shares, count):
        """Returns each component's count for one batch, its mean, and its mean of x x'."""
        sums = [shares.sum(axis=0), shares.T @ rows, np.einsum("nk,nd,ne->kde", shares, rows, rows)]
        most = 1 - 1 / count
        missing, held = self.least - sums[0], self.rows
        if self.shared:
            missing, held = np.full_like(held, missing.sum()), held.sum()
        keep = np.clip(missing / np.maximum(held, 1e-300), min(1 - (self.number + 2) ** -0.6, most), most)
        self.rows = keep * self.rows + sums[0]
        self.batches = keep * self.batches + 1
        before = self.sums or [np.zeros_like(part) for part in sums]
        self.sums = [(keep * old.T).T + new for old, new in zip(before, sums, strict=True)]
        self.number += 1
        self.waiting &= (self.rows < self.least / (8 if self.shared else 1)) & (self.number < count)
        total = np.maximum(self.sums[0], 1e-300)
        return total / self.batches, self.sums[1] / total[:, None], self.sums[2] / total[:, None, None]


def matrices(model, form):
    components, columns = model["means"].shape
    stored = model["covariances"]
    if form in ("full", "tied"):
        return np.broadcast_to(stored, (components, columns, columns))
    return stored.reshape(components, -1, 1) * np.eye(columns)


def expect(rows, model, form):
    terms = []
    for weight, mean, matrix in zip(model["weights"], model["means"], matrices(model, form), strict=True):
        squares = ((rows - mean) @ np.linalg.inv(matrix) * (rows - mean)).sum(axis=1)
        terms.append(np.log(weight) - (np.linalg.slogdet(2 * np.pi * matrix)[1] + squares) / 2)
    scores = np.logaddexp.reduce(terms)
    return scores, np.exp(terms - scores).T


def maximise(model, form, update, ready, counts, centres, squares):
    model = {name: values.copy() for name, values in model.items()}
    if "weights" in update:
        model["weights"][ready] = model["weights"][ready].sum() * counts[ready] / counts[ready].sum()
    if "means" in update:
        model["means"][ready] = centres[ready]
    if "variances" in update:
        gaps = model["means"] - centres
        about = squares - centres[:, :, None] * centres[:, None] + gaps[:, :, None] * gaps[:, None]
        diagonal = np.einsum("kdd->kd", about)
        if form == "tied":
            model["covariances"] = np.average(about, axis=0, weights=counts)
        else:
            found = {"full": about, "diag": diagonal, "spherical": diagonal.mean(axis=1)}[form]
            model["covariances"][ready] = found[ready]
    return model


def online_em(rows, model, most, iterations, form="diag", update="means,variances,weights", weights=None):
    weights = np.ones(len(rows)) if weights is None else weights / weights[weights > 0].mean()
    blend = Blend(len(model["weights"]), 64, form == "tied")
    history = np.zeros(iterations)
    for iteration in range(iterations):
        for taken in batches(len(rows), most, iteration=iteration):
            scores, shares = expect(rows[taken], model, form)
            history[iteration] += scores @ weights[taken] / weights.sum()
            moments = blend.add(rows[taken], shares * weights[taken, None], -(-len(rows) // most))
            if not blend.waiting.all():
                model = maximise(model, form, update, ~blend.waiting, *moments)
    return model | {"history": history}


def online_kmeans(rows, centres, most, iterations, cosine=False, seed=0):
    def unit(values):
        return values / np.linalg.norm(values, axis=1, keepdims=True) if cosine else values

    rows, centres = unit(rows), unit(centres.copy())
    blend = Blend(len(centres), 32)
    history = np.zeros(iterations)
    for iteration in range(iterations):
        for taken in batches(len(rows), most, seed, iteration):
            distances = ((rows[taken, None] - centres) ** 2).sum(axis=2)
            history[iteration] += distances.min(axis=1).sum()
            shares = np.eye(len(centres))[distances.argmin(axis=1)]
            means = blend.add(rows[taken], shares, -(-len(rows) // most))[1]
            centres[~blend.waiting] = unit(means[~blend.waiting])
    return {"centroids": centres, "history": history}
