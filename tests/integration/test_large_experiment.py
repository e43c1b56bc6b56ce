"""The whole experiment on real speech: its error rate, and its bits on other ranks and after kills."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import figures, succeed
from speakers import kill_in_stage

SPEECH = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", "")) / "speech"
RUN = "run --recipe gmm-default --protocol speech --audio speech --memory 256M"
pytestmark = pytest.mark.skipif(not SPEECH.is_dir(), reason="MIXTIDE_REFERENCE_DATA does not name the data")


@pytest.fixture(autouse=True)
def speech(in_empty_folder):
    Path("speech").symlink_to(SPEECH)


def test_the_mean_error_rate_of_five_seeds():
    assert np.mean([figures(f"{RUN} --set ubm.seed={seed} -o out")["eer"] for seed in range(5)]) <= 0.069


def test_same_scores_on_three_ranks_and_after_kills():
    succeed(f"{RUN} -o one")
    succeed(f"{RUN} -o out", ranks=3)
    expected = Path("one/scores-dev.csv").read_bytes()
    assert Path("out/scores-dev.csv").read_bytes() == expected
    shutil.rmtree("out")
    for stage in [
        "features train",
        "features trials",
        "seed",
        "k-means",
        "EM",
        "enroll",
        "score",
        "evaluate",
    ]:
        kill_in_stage(
            f"{RUN} -o out", stage, after=0.3 if stage in {"features train", "k-means", "EM"} else 0
        )
    succeed(f"{RUN} -o out", ranks=2)
    assert Path("out/scores-dev.csv").read_bytes() == expected
