"""Statistics, adaptation, scores and whole experiments against Bob's. All of it needs the reference data."""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import figures, measured, read, succeed, write_parts
from speakers import assert_close, read_scores, read_table, write_list

REFERENCE = Path(os.environ.get("MIXTIDE_REFERENCE_DATA", ""))
BOB = REFERENCE / "bob"
UBM = "bob/generated/ubm.h5"
pytestmark = pytest.mark.skipif(not BOB.is_dir(), reason="MIXTIDE_REFERENCE_DATA does not name the data")


@pytest.fixture(autouse=True)
def corpus(in_empty_folder):
    Path("bob").symlink_to(BOB)
    corpus = read(BOB / "generated" / "corpus.h5")
    for name in ["train", "enroll", "probe"]:
        write_parts(name, np.split(corpus[f"{name}/frames"], corpus[f"{name}/offsets"][1:-1]))
        listed = [
            [f"{name}/{index:03}.h5", speaker] for index, speaker in enumerate(corpus[f"{name}/speaker"])
        ]
        write_list(f"{name}.csv", "path,speaker", listed)
    np.save("centroids.npy", corpus["init_centroids"])


def test_statistics():
    bob = read("bob/generated/stats.h5")
    names = {
        "zeroth": "n",
        "first": "sumPx",
        "second": "sumPxx",
        "rows": "T",
        "log_likelihood": "log_likelihood",
    }
    for group in ["train", "enroll", "probe"]:
        succeed(f"stats {UBM} {group}.csv --precision double -o stats.h5")
        for ours, theirs in names.items():
            assert_close(read("stats.h5")[ours], bob[f"{group}/{theirs}"])


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("r4", ""),
        ("r16", "--relevance 16"),
        ("r4_iter3", "--iterations 3"),
        ("alpha05", "--alpha 0.5"),
        ("r4_weights", "--update means,weights"),
    ],
)
def test_adaptation(case, options):
    succeed(f"enroll {UBM} enroll.csv {options} --precision double -o speakers.h5")
    for name in ["means", "weights"]:
        assert_close(read("speakers.h5")[name], read("bob/generated/gmm_map.h5")[f"{case}/{name}"])


def test_adapted_variances_are_the_correct_ones():
    succeed(f"enroll {UBM} enroll.csv --update means,variances --precision double -o speakers.h5")
    assert_close(read("speakers.h5")["covariances"], read("bob/generated/gmm_map.h5")["corrected/variances"])


@pytest.mark.parametrize(
    ("case", "options"),
    [("linear_normalised", ""), ("linear_raw", "--per-row no"), ("llr_mean", "--method llr")],
)
def test_scores(case, options):
    succeed(f"enroll {UBM} enroll.csv --precision double -o speakers.h5")
    succeed(f"score {UBM} speakers.h5 probe.csv {options} --precision double -o scores.csv")
    assert_close(read_scores("scores.csv"), read("bob/generated/scores.h5")[case].T.ravel())


def run_on(
    protocol, start="--set ubm.init=centroids.npy --set ubm.kmeans-iterations=5 --set ubm.iterations=10"
):
    inputs = f"--protocol bob/experiment/{protocol} --features bob/experiment/extractor"
    return figures(f"run --recipe gmm-voxforge {inputs} {start} --precision double -o out")


@pytest.mark.parametrize("protocol", ["dense", "sparse"])
def test_bobs_score_files(protocol):
    found = run_on(f"protocols/{protocol}")
    expected = Path(f"bob/experiment/expected/scores-dev-{protocol}.csv")
    ours, theirs = (path.read_text().split("\n") for path in (Path("out/scores-dev.csv"), expected))
    assert ours[0] == theirs[0]
    assert [line.rpartition(",")[0] for line in ours] == [line.rpartition(",")[0] for line in theirs]
    assert np.abs(read_scores("out/scores-dev.csv") - read_scores(expected)).max() <= 1e-9
    if protocol == "dense":
        assert found["eer"] == pytest.approx(4 / 15, abs=1e-12)


def test_the_layout_of_2022_with_bobs_own_ubm():
    run_on("protocols_2022/dense", f"--set ubm.init={UBM} --set ubm.iterations=0")
    assert_close(
        read_scores("out/scores-dev.csv"), read_scores("bob/experiment/expected/scores-dev-dense.csv")
    )
    assert list(read_table("out/scores-dev.csv")[1].values())[:4] == ["probe/spk00/utt000", "s0", "s1", "s1"]


def test_real_speech_from_audio():
    Path("speech").symlink_to(REFERENCE / "speech")
    found, peak = measured("run --recipe gmm-default --protocol speech --audio speech --memory 256M -o out")
    assert (found["targets"], found["non_targets"]) == (411, 30_825)
    assert found["rows"] == pytest.approx(137_443, rel=1e-3)  # Bob's detector starts at random.
    assert 0.05 < found["eer"] < 0.075
    assert peak <= 256 << 20
