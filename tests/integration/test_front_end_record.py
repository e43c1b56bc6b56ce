"""Feature files and models say which front end made them, and a mixture of front ends is refused."""

import h5py
import numpy as np
import pytest
from harness import figures, refusal, succeed, write


def features(path, settings):
    write(path, np.random.default_rng(0).normal(size=(40, 3)))
    if settings:
        with h5py.File(path, "a") as file:
            file.attrs["front_end"] = settings


@pytest.mark.parametrize("ranks", [0, 2])
def test_files_of_different_front_ends_are_refused(ranks):
    features("in/0.h5", None)
    features("in/1.h5", "filters=24 window=20")
    features("in/2.h5", "window=20 filters=24")
    assert figures("scan in", ranks=ranks)["samples"] == 3
    features("in/3.h5", "filters=20 window=20 vad=none")
    parts = "in/1.h5", "in/3.h5", "filters is 20 instead of 24", "vad is none instead of unset"
    assert "window" not in refusal("scan in --on-error skip", *parts, ranks=ranks)


@pytest.mark.parametrize("command", ["gmm", "kmeans"])
def test_a_model_remembers_its_front_end(command):
    features("a.h5", "filters=24 window=20")
    features("b.h5", "filters=24 window=25")
    features("plain.h5", None)
    succeed(f"{command} a.h5 -k 2 -o a.model")
    succeed(f"{command} plain.h5 -k 2 -o plain.model")
    assert figures("info a.model")["provenance"]["front_end"] == "filters=24 window=20"
    assert "front_end" not in figures("info plain.model")["provenance"]
    for pair in "a.model a.h5", "a.model plain.h5", "plain.model b.h5":
        succeed(f"predict {pair}")
    refusal("predict a.model b.h5 -o out.h5", "a.model", "b.h5", "window is 25 instead of 20")
