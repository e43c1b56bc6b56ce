"""Classifiers stay within --memory, however many rows or classes the labels have."""

import numpy as np
import pytest
from harness import MIB, measured, read


@pytest.mark.parametrize(
    ("count", "classes", "cap", "auc"), [(40_000_000, 2, 64, 0.875), (20_000, 200, 96, 1 - 0.5 / 199)]
)
def test_within_the_cap(count, classes, cap, auc):
    labels = (np.arange(count, dtype=np.int32) // 3 % classes).astype(np.uint8)
    rows = np.random.default_rng(0).random(count, np.float32) + labels / np.float32(2)
    np.save("rows.npy", rows[:, None])
    np.save("labels.npy", labels)
    data = f"rows.npy --labels labels.npy --memory {cap}M"
    options = "-k 1 --init random --iterations 1 --checkpoint-every never"
    trained, peak = measured(f"gmm {data} --per-label {options} -o model.h5")
    assert peak <= cap * MIB
    assert trained["label_rows"] == np.bincount(labels).tolist()
    assert read("model.h5")["means"][-1].item() == pytest.approx(
        rows[labels == classes - 1].mean(dtype=float), abs=1e-4
    )
    found, peak = measured(f"predict model.h5 {data}")
    assert peak <= cap * MIB
    assert np.sum(found["confusion"], axis=1).tolist() == trained["label_rows"]
    assert found["auc"] == pytest.approx(auc, abs=1e-3)
