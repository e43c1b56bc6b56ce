"""Row weights: against repeated rows, against NumPy, and through views and bad input."""

from pathlib import Path

import numpy as np
import pytest
from harness import figures, read, refusal, run, succeed, write
from textbook import blobs, expect, squared_distances

FIXED = "--iterations 3 --tolerance 0 --starved keep"
COUNT = 9000


@pytest.fixture
def rows(in_empty_folder):
    values = blobs(COUNT)
    np.save("rows.npy", values)
    np.save("start.npy", values[:4])
    write("mixture.h5", weights=np.full(4, 0.25), means=values[:4], covariances=np.full((4, 5), 4.0))
    return values


@pytest.fixture
def weights(rows):
    values = np.random.default_rng(1).integers(0, 4, COUNT).astype(float)
    np.save("w.npy", values)
    return values


def model(line, **options):
    succeed(f"{line} -o out.h5", **options)
    return read("out.h5")


def assert_close(found, expected, tolerance, names=None):
    for name in names or expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("command", "tolerance"),
    [
        ("kmeans --init start.npy", 1e-11),
        ("kmeans --init start.npy --metric cosine", 1e-11),
        ("gmm --init start.npy --precision double", 1e-10),
        ("gmm --init mixture.h5 --precision single", 2e-5),
    ],
)
def test_a_weight_equals_so_many_repeats(rows, weights, command, tolerance):
    np.save("repeated.npy", np.repeat(rows, weights.astype(int), axis=0))
    expected = model(f"{command} repeated.npy {FIXED}")
    assert_close(model(f"{command} rows.npy --row-weights w.npy {FIXED}"), expected, tolerance)
    scores = figures("predict out.h5 rows.npy --row-weights w.npy")
    repeated = figures("predict out.h5 repeated.npy")
    assert scores["weight"] == repeated["rows"]
    for name in {"inertia", "log_likelihood", "bic", "aic"} & set(repeated):
        assert scores[name] == pytest.approx(repeated[name], rel=tolerance)


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-10), ("single", 2e-5)])
def test_a_step_of_em_matches_numpy_however_far_the_weights_spread(rows, precision, tolerance):
    """The last component has only rows that weigh 1e-45 of the others."""
    random = np.random.default_rng(2)
    weights = random.lognormal(size=COUNT) * 1e40
    rows[::9] += 60
    weights[::9] *= 1e-45
    start = read("mixture.h5")
    start["means"][3] = 60
    write("mixture.h5", **start)
    np.save("rows.npy", rows)
    np.save("w.npy", weights)
    scores, posteriors = expect(rows, start)
    shares = posteriors * weights[:, None]
    means = shares.T @ rows / shares.sum(axis=0)[:, None]
    variances = [np.average((rows - means[k]) ** 2, axis=0, weights=shares[:, k]) for k in range(4)]
    found = model(
        f"gmm rows.npy --row-weights w.npy --init mixture.h5 --iterations 1 --precision {precision}"
        " --starved keep"
    )
    assert_close(found, {"means": means, "covariances": variances}, tolerance)
    np.testing.assert_allclose(found["weights"], shares.sum(axis=0) / weights.sum(), rtol=tolerance)
    assert found["history"][0] == pytest.approx(np.average(scores, weights=weights), rel=tolerance)


def test_scores_by_row_are_not_weighted(rows, weights):
    centres = model(f"kmeans rows.npy --init start.npy {FIXED}")["centroids"]
    found = figures("predict out.h5 rows.npy --row-weights w.npy -o weighted.h5")
    succeed("predict out.h5 rows.npy -o plain.h5")
    np.testing.assert_equal(read("weighted.h5"), read("plain.h5"))
    assert found["inertia"] == pytest.approx(
        weights @ squared_distances(rows, centres).min(axis=1), rel=1e-12
    )


@pytest.mark.parametrize("command", ["kmeans", "kmeans --init kmeans++", "gmm --precision double", "gmm"])
def test_the_scale_of_the_weights_changes_nothing(weights, command):
    line = f"{command} rows.npy -k 4 --iterations 3 --tolerance 0 --row-weights"
    expected = model(f"{line} w.npy")
    for scale in (1e-12, 1e12):
        np.save("scaled.npy", weights * scale)
        names = {"centroids", "weights", "means", "covariances"} & set(expected)
        assert_close(model(f"{line} scaled.npy"), expected, 1e-4 if command == "gmm" else 1e-9, names)


@pytest.mark.parametrize("command", ["kmeans", "gmm"])
def test_weights_of_one_give_the_bits_of_none(rows, command):
    np.save("ones.npy", np.ones(COUNT, "int8"))
    line = f"{command} rows.npy -k 4 --iterations 2"
    np.testing.assert_equal(model(f"{line} --row-weights ones.npy"), model(line))


@pytest.mark.parametrize(
    "command", ["kmeans --init random", "kmeans --init kmeans++", "kmeans", "gmm --init random", "gmm"]
)
def test_rows_of_weight_zero_reach_no_model(rows, command):
    weights = (np.arange(COUNT) % 50 == 7).astype(float)
    np.save("w.npy", weights)
    np.save("wild.npy", np.where(weights[:, None] > 0, rows, rows * 1e90))
    line = "-k 6 --iterations 2 --row-weights w.npy"
    np.testing.assert_equal(model(f"{command} wild.npy {line}"), model(f"{command} rows.npy {line}"))


@pytest.mark.parametrize("init", ["random", "kmeans++", "scalable"])
def test_seeds_are_drawn_by_weight(rows, init):
    heavy = np.arange(COUNT) % 45 == 0
    np.save("w.npy", np.where(heavy, 1e9, 1))
    np.save("apart.npy", rows + 20 * heavy[:, None])
    seeds = model(f"kmeans apart.npy -k 30 --init {init} --no-relocate --iterations 0 --row-weights w.npy")
    assert (seeds["centroids"].mean(axis=1) > 10).all()
    assert len(np.unique(seeds["centroids"], axis=0)) == 30


def test_an_empty_cluster_moves_to_a_row_with_weight(rows, weights):
    np.save("wild.npy", np.where(weights[:, None] > 0, rows, rows + 1e4))
    np.save("start.npy", np.vstack([rows[:3], np.full(5, 1e4)]))
    found = model("kmeans wild.npy --init start.npy --iterations 1 --row-weights w.npy")
    assert (rows[weights > 0] == found["centroids"][3]).all(axis=1).any()


def test_column_statistics(rows, weights):
    rows[weights == 0] = 1e50
    np.save("rows.npy", rows)
    found = figures("scan rows.npy --stats --row-weights w.npy")
    repeated = np.repeat(rows, weights.astype(int), axis=0)
    expected = {"mean": np.mean, "variance": np.var, "min": np.min, "max": np.max}
    assert_close(found, {name: statistic(repeated, axis=0) for name, statistic in expected.items()}, 1e-12)
    assert found["weight"] == weights.sum()


@pytest.mark.parametrize(
    "view", ["--subsample 700", "--holdout 0.3 --part holdout", "--holdout 0.3 --part train --subsample 0.5"]
)
def test_views_take_the_weights_of_their_rows(rows, view):
    """The first column is the weight, so a view's plain moments tell its weighted mean."""
    rows[:, 0] = np.abs(rows[:, 0])
    for index, part in enumerate(np.array_split(rows, 7)):
        write(f"parts/{index}.h5", part)
    np.save("w.npy", rows[:, 0])
    plain = figures(f"scan parts --stats {view}")
    found = figures(f"scan parts --stats {view} --columns 3,0 --row-weights w.npy")
    mean, variance = plain["mean"][0], plain["variance"][0]
    assert found["weight"] == pytest.approx(plain["rows"] * mean, rel=1e-12)
    assert found["mean"][1] == pytest.approx(mean + variance / mean, rel=1e-12)


@pytest.mark.parametrize(("command", "score"), [("kmeans", "inertia"), ("gmm", "log_likelihood")])
def test_the_hold_out_is_scored_with_its_weights(weights, command, score):
    data = "rows.npy --row-weights w.npy --holdout 0.2"
    trained = figures(f"{command} {data} -k 4 --iterations 2 -o out.h5")
    assert trained[f"holdout_{score}"] == figures(f"predict out.h5 {data} --part holdout")[score]
    assert trained[score] == figures(f"predict out.h5 {data} --part train")[score]


def test_every_form_of_the_file_and_any_ranks_give_the_same_bits(weights):
    line = "gmm rows.npy -k 4 --iterations 2 --holdout 0.1 --row-weights"
    expected = model(f"{line} w.npy")
    np.testing.assert_equal(model(f"{line} w.npy", ranks=3), expected)
    np.savetxt("w.txt", weights, "%d")
    Path("w.csv").write_bytes(b"\xef\xbb\xbfweight\r\n" + b"".join(b"%.1f\r\n" % w for w in weights))
    write("both.h5", other=np.ones(3), w=weights.astype("float32")[:, None])
    for index, part in enumerate(np.array_split(weights, 4)):
        write(f"folder/{index}.h5", part)
    for name in ("w.txt", "w.csv", "both.h5:w", "folder"):
        np.testing.assert_equal(model(f"{line} {name} --threads 1"), expected, err_msg=name)
    refusal(f"{line} both.h5 -o new.h5", "both.h5", "FILE:NAME")


def test_skipping_keeps_the_weights_in_step(rows, weights):
    parts, shares = np.split(rows, 9), np.split(weights, 9)
    kept = [1, 3, 4, 7]
    np.save("kept.npy", np.concatenate([parts[index] for index in kept]))
    np.save("kept-w.npy", np.concatenate([shares[index] for index in kept]))
    parts[0][5, 1] = parts[8][0, 0] = parts[6][9, 4] = shares[6][3] = np.nan
    parts[5] = parts[5][:, :3]
    for index, part in enumerate(parts):
        write(f"parts/{index}.h5", part)
    Path("parts/2.h5").write_bytes(b"\x89HDF\r\n\x1a\n cut short")
    np.save("w.npy", weights)
    line = f"kmeans --init start.npy {FIXED}"
    expected = model(f"{line} kept.npy --row-weights kept-w.npy")
    line += " parts --on-error skip --row-weights"
    np.testing.assert_equal(model(f"{line} w.npy"), expected)
    np.testing.assert_equal(model(f"{line} kept-w.npy"), expected)
    Path("parts/4.h5").write_bytes(b"\x89HDF\r\n\x1a\n cut short")
    refusal(f"{line} w.npy -o new.h5", "w.npy", "unknown which weights are theirs")


@pytest.mark.parametrize(
    ("value", "words"), [(-1, "-1"), (np.nan, "NaN"), (np.inf, "infinite"), (1e60, "1e+60")]
)
def test_a_bad_weight_is_named(weights, value, words):
    weights[8123] = value
    np.save("w.npy", weights)
    for view in ("", "--subsample 10"):
        refusal(
            f"kmeans rows.npy -k 2 --row-weights w.npy -o m.h5 {view}", "w.npy", "row 8123", words, "give 0"
        )


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.ones(COUNT - 1), "has 8999 weights, but the data has 9000 rows"),
        (np.ones(COUNT + 1), "has 9001 weights"),
        (np.ones((COUNT, 2)), "has 2 columns"),
        (np.zeros(COUNT), "are zero"),
        (np.full(COUNT, 1e-80), "Multiply all weights"),
        (np.ones(0), "is empty"),
    ],
)
def test_unusable_weights_are_refused(rows, values, words):
    np.save("w.npy", values)
    refusal("gmm rows.npy -k 2 --row-weights w.npy -o m.h5", "w.npy", words)


def test_the_weights_are_guarded_and_never_ignored(weights):
    write("both.h5", w=weights)
    for name, output in [("w.npy", "w.npy"), ("both.h5:w", "both.h5")]:
        before = Path(output).read_bytes()
        refusal(f"kmeans rows.npy -k 2 --row-weights {name} -o {output}", "would overwrite", status=2)
        assert Path(output).read_bytes() == before
    refusal(
        "split rows.npy --holdout 0.5 --train a.h5 --test b.h5 --row-weights w.npy", "row-weights", status=2
    )


def test_a_checkpoint_is_for_its_own_weights(weights):
    line = "gmm rows.npy -k 8 --tolerance 0 -o out.h5 --iterations 100000000 --time-limit 1s"
    assert run(f"{line} --row-weights w.npy").status == 75
    np.save("other.npy", weights[::-1])
    refusal(f"{line} --row-weights other.npy", "--row-weights: weights with hash", status=2)
    refusal(line, "--row-weights", "none now", status=2)
    np.savetxt("same.txt", weights)
    assert "Resuming" in run(f"{line} --row-weights same.txt").err
