"""Cosine k-means, and k-means with many wide centres, against plain float64."""

import numpy as np
import pytest
from harness import figures, read, refusal, succeed
from textbook import blobs, squared_distances

FIXED = "--tolerance 0 --starved keep"


def unit(rows):
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)


def model(line, **options):
    succeed(f"kmeans {line} -o out.h5", **options)
    return read("out.h5")


def predicted(line, **options):
    succeed(f"predict {line} -o rows.h5", **options)
    found = read("rows.h5")
    return found["assignments"], found["squared_distance"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cosine_matches_numpy_whatever_the_rows_lengths(dtype):
    random = np.random.default_rng(0)
    rows = (blobs(5000, 11, 6) * 10.0 ** random.integers(-20, 20, (5000, 1))).astype(dtype)
    np.save("rows.npy", rows)
    np.save("start.npy", rows[:6])
    directions = unit(rows.astype(float))
    centres = directions[:6]
    for _ in range(3):
        labels = (directions @ centres.T).argmax(axis=1)
        centres = unit(np.array([directions[labels == k].sum(axis=0) for k in range(6)]))
    found = model(f"rows.npy --metric cosine --init start.npy --iterations 3 {FIXED}")
    np.testing.assert_allclose(found["centroids"], centres, atol=1e-13)
    labels, distances = predicted("out.h5 rows.npy")
    np.testing.assert_array_equal(labels, (directions @ centres.T).argmax(axis=1))
    np.testing.assert_allclose(distances, 2 - 2 * (directions @ centres.T).max(axis=1), atol=1e-13)


def test_cosine_has_the_same_bits_at_any_length_and_on_any_ranks():
    rows = blobs(9000)
    np.save("rows.npy", rows)
    np.save("tiny.npy", rows * 2.0**-700)
    line = "--metric cosine -k 5 --iterations 3 --holdout 0.2"
    expected = model(f"tiny.npy {line}", ranks=2)
    trained = figures(f"kmeans rows.npy {line} -o out.h5")
    np.testing.assert_equal(read("out.h5"), expected)
    scored = figures("predict out.h5 rows.npy --holdout 0.2 --part holdout")
    assert trained["holdout_inertia"] == scored["inertia"]


@pytest.mark.parametrize("init", ["random", "kmeans++", "scalable"])
def test_rows_of_zeros_are_no_seeds_and_pull_nowhere(init):
    rows = blobs(3000)
    rows[np.arange(3000) % 10 > 0] = 0
    np.save("rows.npy", rows)
    np.save("others.npy", rows[::10])
    seeds = model(f"rows.npy --metric cosine -k 8 --init {init} --iterations 0")["centroids"]
    np.testing.assert_allclose(np.linalg.norm(seeds, axis=1), 1, atol=1e-13)
    assert len(np.unique(seeds, axis=0)) == 8
    np.save("start.npy", seeds)
    line = f"--metric cosine --init start.npy --iterations 2 {FIXED}"
    expected = model(f"others.npy {line}")["centroids"]
    np.testing.assert_allclose(model(f"rows.npy {line}")["centroids"], expected, atol=1e-11)
    np.testing.assert_allclose(predicted("out.h5 rows.npy")[1][1:10], 1, atol=1e-13)


def test_cosine_without_a_direction():
    np.save("zeros.npy", np.zeros((10, 3)))
    np.save("opposed.npy", [[1.0, 2, 3], [-1, -2, -3]])
    np.save("start.npy", [[1.0, 0, 0], [0, 0, 0]])
    refusal("kmeans zeros.npy --metric cosine -k 2 -o out.h5", "all zeros", "--metric euclidean")
    refusal("kmeans opposed.npy --metric cosine --init start.npy -o out.h5", "centroid 1", "no direction")
    assert np.linalg.norm(model("opposed.npy --metric cosine -k 1")["centroids"]) == pytest.approx(1)


def test_near_ties_among_many_wide_centres_go_as_in_float64():
    """Each centre has two twins elsewhere in the list: one equal, and one equal in float32."""
    random = np.random.default_rng(3)
    distinct = unit(random.normal(size=(233, 200)))
    near = distinct + 1e-9 * random.normal(size=distinct.shape)
    centres = random.permutation(np.vstack([distinct, near, distinct]))
    rows = distinct[random.integers(233, size=2500)] + 0.05 * random.normal(size=(2500, 200))
    rows[:100] = centres[:100]
    weights = random.integers(0, 3, 2500)
    for name, values in {"rows": rows, "start": centres, "w": weights}.items():
        np.save(f"{name}.npy", values)
    distances = squared_distances(rows, centres)
    labels = distances.argmin(axis=1)
    model("rows.npy --init start.npy --iterations 0")
    for bits in ("128", "256", "512"):
        found = predicted("out.h5 rows.npy", env={"MIXTIDE_VECTOR_BITS": bits})
        np.testing.assert_array_equal(found[0], labels)
        np.testing.assert_allclose(found[1], distances.min(axis=1), rtol=1e-13)
    for k in np.unique(labels[weights > 0]):
        centres[k] = np.average(rows[labels == k], axis=0, weights=weights[labels == k])
    found = model(f"rows.npy --init start.npy --iterations 1 --row-weights w.npy {FIXED}")
    np.testing.assert_allclose(found["centroids"], centres, atol=1e-14)


@pytest.mark.parametrize("init", ["kmeans++", "scalable"])
def test_seeding_in_batches_finds_each_of_many_clusters(init):
    random = np.random.default_rng(4)
    centres = random.normal(size=(1700, 384))
    rows = np.repeat(centres, 4, axis=0) + 1e-4 * random.normal(size=(6800, 384))
    np.save("rows.npy", random.permutation(rows).astype("float32"))
    found = model(f"rows.npy -k 1700 --init {init} --no-relocate --iterations 0")
    np.testing.assert_array_equal(found["counts"], 4)


@pytest.mark.parametrize("columns", [128, 141, 1023])
def test_labels_are_exact_where_every_column_rounds_the_same_way(columns):
    """Equal magnitudes are the integer screen's worst case. Rivals differ by less than its error."""
    random = np.random.default_rng(columns)
    signs = random.choice([-1.0, 1.0], (60, columns))
    signs = np.vstack([signs, -signs])
    gaps = 10.0 ** random.uniform(-4, -1, (len(signs), 1))
    rivals = signs + 1.1 * gaps * random.normal(size=signs.shape)
    centres = np.vstack([signs * (1 + gaps), rivals, -rivals])
    rows = np.vstack([signs * scale for scale in (1, 1.001, 0.999, 1e-25, 1e25)])
    np.save("rows.npy", rows)
    np.save("start.npy", centres)
    model("rows.npy --init start.npy --iterations 0")
    distances = np.array([((centres - row) ** 2).sum(axis=1) for row in rows])
    for bits in ("128", "256", "512"):
        found = predicted("out.h5 rows.npy", env={"MIXTIDE_VECTOR_BITS": bits})
        np.testing.assert_allclose(found[1], distances.min(axis=1), rtol=1e-12)
