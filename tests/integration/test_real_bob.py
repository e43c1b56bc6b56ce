"""Bob's own code loads the files that we convert, and gets our numbers from them."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import read, succeed, write

ENVIRONMENT = Path(__file__).resolve().parents[2] / "build-python"
pytestmark = pytest.mark.skipif(
    not any(ENVIRONMENT.glob("lib/*/site-packages/bob/learn/em")),
    reason="bob.learn.em is not in build-python; deploy/test.sh installs it",
)

IN_BOB = """
import sys, types
import numpy as np

# Only Bob's k-means start uses dask-ml, which is large and not installed.
sys.modules["dask_ml.cluster.k_means"] = types.SimpleNamespace(k_init=None)
from bob.learn.em import GMMMachine, GMMStats

rows = np.load("rows.npy")
ubm = GMMMachine.from_hdf5("bob-ubm.h5")
ours, theirs = GMMStats.from_hdf5("bob-stats.h5"), ubm.acc_stats(rows)
assert ours.t == theirs.t and ours.is_similar_to(theirs, rtol=1e-9, atol=1e-9)

speaker = GMMMachine.from_hdf5("references/template_ann.h5", ubm=ubm)
adapted = GMMMachine(4, trainer="map", ubm=ubm, max_fitting_steps=1, map_relevance_factor=4).fit(rows)
assert np.abs(adapted.means - ubm.means).max() > 0.1
np.testing.assert_allclose(speaker.log_likelihood(rows), adapted.log_likelihood(rows), rtol=1e-9)
np.save("log_likelihood.npy", ubm.log_likelihood(rows))
"""


def test_bob_gets_our_likelihoods_statistics_and_speaker():
    random = np.random.default_rng(0)
    write("train.h5", random.normal(size=(500, 3)) + 3 * random.integers(4, size=(500, 1)))
    np.save("rows.npy", 3 * random.normal(size=(200, 3)) + 4)
    Path("enroll.csv").write_text("path,speaker\nrows.npy,ann\n")
    succeed("gmm train.h5 -k 4 --precision double -o ubm.h5")
    succeed("predict ubm.h5 rows.npy -o predictions.h5")
    succeed("stats ubm.h5 rows.npy -o stats.h5")
    succeed("enroll ubm.h5 enroll.csv -o speakers.h5")
    for ours, bobs in ("ubm.h5", "bob-ubm.h5"), ("stats.h5", "bob-stats.h5"), ("speakers.h5", "references"):
        succeed(f"convert {ours} -o {bobs} --to bob")

    subprocess.run([ENVIRONMENT / "bin/python", "-c", IN_BOB], check=True, timeout=300)
    np.testing.assert_allclose(
        np.load("log_likelihood.npy"), read("predictions.h5")["log_likelihood"], rtol=1e-12
    )
