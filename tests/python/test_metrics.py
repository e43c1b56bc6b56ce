"""StreamingMetrics, against scikit-learn on all scores at once."""

import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import mixtide
import numpy as np
import pytest
from mixtide import StreamingMetrics
from sklearn import metrics
from support import python


def normal(count, seed=0, share=0.5):
    random = np.random.default_rng(seed)
    labels = (random.random(count) < share).astype(int)
    return labels, random.normal(size=count) + 1.5 * labels


def batches(labels, scores, size):
    return [(labels[i : i + size], scores[i : i + size]) for i in range(0, len(labels), size)]


def streamed(pairs):
    found = StreamingMetrics()
    for pair in pairs:
        found.update(*pair)
    return found


def assert_same(one, other):
    np.testing.assert_equal(one.compute(), other.compute())


@pytest.mark.parametrize("classes", [1, 2, 5])
def test_few_scores_give_scikit_learns_values(classes):
    random = np.random.default_rng(classes)
    count = max(classes, 2)
    labels = random.integers(count, size=3000)
    chances = np.exp(random.normal(size=(3000, count)).round(1) + 2 * np.eye(count)[labels])
    chances /= chances.sum(axis=1, keepdims=True)
    chances[0] = np.eye(count)[labels[0] - 1]
    found = streamed(batches(labels, chances[:, 1] if classes == 1 else chances, 700)).compute()
    predicted = chances[:, 1] > 0.5 if classes == 1 else chances.argmax(axis=1)
    auc = metrics.roc_auc_score(labels, chances if count > 2 else chances[:, 1], multi_class="ovr")
    assert (found["rows"], found["auc_error"], found["eer_error"]) == (3000, 0, 0)
    assert found["auc"] == pytest.approx(auc, abs=1e-15)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(labels, chances), rel=1e-12)
    assert found["accuracy"] == metrics.accuracy_score(labels, predicted)
    np.testing.assert_array_equal(found["confusion"], metrics.confusion_matrix(labels, predicted))


SHAPES = {
    "saturated": lambda scores, _: 1 / (1 + np.exp(-12 * scores)),
    "crowd": lambda scores, random: np.where(
        random.random(len(scores)) < 0.4, random.random(len(scores)), 0.3 + 1e-9 * scores
    ),
    "tied crowd": lambda scores, random: np.where(
        random.random(len(scores)) < 0.4, random.random(len(scores)), 0.3 + 1e-9 * scores.round()
    ),
}


@pytest.mark.parametrize(
    ("shape", "share"), [("saturated", 0.5), ("crowd", 0.001), ("crowd", 0.5), ("tied crowd", 0.3)]
)
def test_many_scores_are_within_their_bounds_and_exact_when_given_again(shape, share):
    labels, scores = normal(700_000, share=share)
    scores = SHAPES[shape](scores, np.random.default_rng(1))
    order = np.argsort(scores) if share == 0.5 else slice(None)
    pairs = batches(labels[order], scores[order], 90_000)
    merged = pickle.loads(pickle.dumps(streamed(pairs[:3]))).merge(streamed(pairs[3:]))
    rough, exact = merged.compute(), merged.compute(pairs, memory="2M")
    assert exact["auc"] == pytest.approx(metrics.roc_auc_score(labels, scores), abs=1e-14)
    far, hits, _ = metrics.roc_curve(labels, scores, drop_intermediate=False)
    assert exact["eer"] == pytest.approx(((far + 1 - hits) / 2)[np.abs(far - 1 + hits).argmin()], abs=1e-5)
    assert exact["auc_error"] == exact["eer_error"] == 0 < rough["auc_error"]
    assert abs(rough["auc"] - exact["auc"]) <= rough["auc_error"] <= 1e-4
    assert abs(rough["eer"] - exact["eer"]) <= rough["eer_error"] <= 2e-4


def test_order_batches_and_threads_leave_the_bits_alone():
    labels, scores = normal(300_000)
    scores = 1 / (1 + np.exp(-scores))
    whole = StreamingMetrics().update(labels, scores)
    assert whole.compute()["auc_error"] > 0
    order = np.random.default_rng(1).permutation(len(labels))
    pairs = batches(labels[order], scores[order], 7001)
    assert_same(StreamingMetrics() + streamed(pairs[20:]) + streamed(pairs[:20]) + StreamingMetrics(), whole)
    shared = StreamingMetrics()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda pair: shared.update(*pair), pairs))
    assert_same(shared, whole)


def test_ranks_merge_by_allreduce():
    pytest.importorskip("mpi4py")
    code = """
import mixtide, numpy as np
from mpi4py import MPI
comm, scores = MPI.COMM_WORLD, np.random.default_rng(0).random(1000)
labels = np.arange(1000) % 2
mine = mixtide.StreamingMetrics().update(labels[comm.rank :: 2], scores[comm.rank :: 2])
whole = mixtide.StreamingMetrics().update(labels, scores)
np.testing.assert_equal(comm.allreduce(mine).compute(), whole.compute())
"""
    python(code, ranks=2)


class OnDevice:
    """Has only DLPack, and gives its values only to those who ask for a copy on the host."""

    def __init__(self, values):
        self.values = values

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, *, dl_device=None, **options):
        if dl_device != (1, 0):
            raise BufferError("it is on a GPU")
        return self.values.__dlpack__(**options)


class NeedingGradients(OnDevice):
    def __dlpack__(self, **options):
        raise BufferError("it requires gradients")

    def detach(self):
        return self

    cpu = detach

    def double(self):
        return self.values.astype(float)


@pytest.mark.parametrize("kind", [OnDevice, NeedingGradients])
def test_batches_from_elsewhere_are_copied_and_let_go(kind):
    labels, scores = normal(500)
    scores = scores.astype(np.float32)[:, None]
    batch = kind(scores)
    alive = weakref.ref(batch)
    found = StreamingMetrics().update(kind(labels == 1), batch)
    del batch
    assert alive() is None
    assert_same(found, StreamingMetrics().update(labels.tolist(), scores.ravel().tolist()))


def test_what_is_undefined_is_nan():
    assert np.isnan(StreamingMetrics().update([], []).compute()["accuracy"])
    found = StreamingMetrics(threshold=0).update([1, 1], [-2.0, 0.3]).compute()
    assert found["accuracy"] == 0.5
    assert np.isnan([found["auc"], found["eer"], found["log_loss"]]).all()


@pytest.mark.parametrize(
    ("labels", "scores", "cause"),
    [
        ([0, 1], [0.5], "shape"),
        ([0, 2], [0.5, 0.5], "from 0 to 1"),
        ([-1, 1], [0.5, 0.5], "from 0 to 1"),
        ([0, 0.5], [0.5, 0.5], "whole numbers"),
        (["a", "b"], [0.5, 0.5], "real numbers"),
        ([0, 1], [0.5, np.nan], "row 1 of y_score holds NaN"),
        ([0, 1], np.eye(2), "earlier ones have 1"),
    ],
)
def test_a_bad_batch_is_refused_and_changes_nothing(labels, scores, cause):
    found = StreamingMetrics().update([0, 1], [0.2, 0.9])
    with pytest.raises(mixtide.Error, match=cause):
        found.update(labels, scores)
    assert found.compute()["rows"] == 2


def test_other_misuse():
    pairs = batches(*normal(140_000), 50_000)
    found = streamed(pairs)
    with pytest.raises(mixtide.UsageError, match="iterator"):
        found.compute(iter(pairs))
    with pytest.raises(mixtide.Error, match="same rows again"):
        found.compute(pairs[1:])
    with pytest.raises(mixtide.UsageError, match="thresholds"):
        found.merge(StreamingMetrics(0))
    with pytest.raises(mixtide.Error, match="damaged"):
        StreamingMetrics().__setstate__(found.__getstate__()[:-9])
