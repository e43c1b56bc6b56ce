"""report.html: its charts read back against the scores, odd experiments, and hostile names."""

import re
from pathlib import Path
from statistics import NormalDist
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import figures, read, write
from speakers import read_scores, read_table, write_corpus, write_list

RUN = "run --protocol data --features data --set ubm.components=8 --set ubm.iterations=3 -o out"


def body():
    """It must be UTF-8 and well formed, and every coordinate a number."""
    page = Path("out/report.html").read_bytes().decode()
    root = ElementTree.fromstring(page[page.index("<body") : page.index("</html>")])
    for item in root.iter():
        assert item.tag not in ("script", "img", "a", "link", "iframe")
        assert not re.search(r"\b(nan|inf)", " ".join(item.attrib.values()))
    assert "url(" not in page and "default-src 'none'" in page
    return root


def words(item):
    return " ".join(item.itertext())


class Chart:
    """Turns places back into values by the labels of the axes, as a reader does."""

    def __init__(self, root, title, scale=lambda value: value):
        self.svg = root.find(f".//svg[@aria-label='{title}']")
        self.axes = []
        for name, shift in (("x", "[@dy='18']"), ("y", "[@dx='-8']")):
            ticks = self.svg.findall(f"text{shift}")
            places = [float(tick.get(name)[:-1]) for tick in ticks]
            values = [scale(float(tick.text.replace("\u2212", "-"))) for tick in ticks]
            self.axes.append(np.polyfit(places, values, 1))
            np.testing.assert_allclose(np.polyval(self.axes[-1], places), values, atol=np.ptp(values) / 1000)

    def path(self, style):
        steps = self.svg.find(f".//path[@class='{style}']").get("d")
        places = np.array(re.findall(r"[ML](\S+) ([^L]+)", steps), float)
        return np.polyval(self.axes[0], places[:, 0]), np.polyval(self.axes[1], places[:, 1])


def test_the_charts_show_the_scores_and_the_model():
    write_corpus(train=(6, 2), enroll=(30, 1), probe=(30, 4))
    found = figures(RUN)
    root = body()
    scores = read_scores("out/scores-dev.csv")
    trials = read_table("out/scores-dev.csv")
    targets = np.array([row["probe_subject_id"] == row["bio_ref_subject_id"] for row in trials])
    assert f"EER {100 * found['eer']:.2f}%" in words(root) and f"{found['min_dcf']:.4f}" in words(root)

    probit = np.vectorize(lambda rate: NormalDist().inv_cdf(np.clip(rate, 1e-12, 1 - 1e-12)))
    far, frr = Chart(root, "DET curve", lambda percent: probit(percent / 100)).path("curve blue")
    true_far = probit((scores[~targets] >= scores[:, None]).mean(1))
    true_frr = probit((scores[targets] < scores[:, None]).mean(1))
    within = (far > far.min()) & (frr > frr.min()) & (far < 1) & (frr < 1)
    assert within.sum() > 50
    assert np.hypot(far[within, None] - true_far, frr[within, None] - true_frr).min(1).max() < 0.005

    chart = Chart(root, "Score distributions of dev")
    for style, kind in (("area teal", scores[targets]), ("area orange", scores[~targets])):
        edges, heights = chart.path(style)
        edges, heights = (edges[1:] + edges[:-1])[np.diff(edges) > 0] / 2, heights[1:][np.diff(edges) > 0]
        width = np.diff(edges).mean()
        shares = 100 * (np.abs(kind - edges[:, None]) <= width / 2).mean(1)
        np.testing.assert_allclose(heights, shares, atol=0.1 + 100 / len(kind))
        assert heights.sum() > 99

    ubm = read("out/ubm.h5")
    iterations, history = Chart(root, "Log-likelihood by iteration").path("curve blue")
    np.testing.assert_allclose(iterations, range(4), atol=0.01)
    np.testing.assert_allclose(history[:3], ubm["history"], atol=np.ptp(history) / 100)
    _, rows = Chart(root, "Occupancy of each component").path("area blue")
    np.testing.assert_allclose(rows[1:-1:2], np.sort(ubm["weights"])[::-1] * found["rows"], atol=0.5)


def test_names_stay_text():
    corpus = write_corpus(train=(6, 2), enroll=(2, 2), probe=(2, 2))
    names = ["<script>alert(1)</script>.h5", "\"'><img src=x>&amp;.h5", "Zo\u00eb \u202e\x1b.h5"]
    rows = [entry[:2] for entry in corpus["train"]] + [(name, "t0") for name in names]
    write_list("data/train.csv", "path,speaker", rows)
    with open("data/train.csv", "ab") as file:
        file.write(b"caf\xe9\xc0\xbc\xed\xa0\x80.h5,t0\n")
    Path("<b>recipe.toml").write_text("")
    assert figures(f"{RUN} --on-error skip --recipe <b>recipe.toml")["skipped"] == 4
    root = body()
    assert "<b>recipe" in root.find(".//h1").text
    for shown in (*names[:2], "Zo\u00eb \\xe2\\x80\\xae\\x1b.h5", r"caf\xe9\xc0\xbc\xed\xa0\x80.h5"):
        assert shown in words(root)


@pytest.mark.parametrize(("distance", "eer"), [(0, "50.00%"), (50, "0%")])
def test_scores_all_equal_or_far_apart_without_iterations(distance, eer):
    corpus = write_corpus(train=(6, 2), enroll=(2, 1), probe=(2, 2))
    rows = corpus["train"][0][2]
    for path, speaker, _ in corpus["enroll"] + corpus["probe"]:
        write(f"data/{path}", rows + (distance if speaker == "s0" else -distance))
    figures(f"{RUN} --set ubm.iterations=0")
    root = body()
    assert f"EER {eer}" in words(root) and "was not updated" in words(root)
    assert len(root.findall(".//svg[@role='img']")) == 4


def test_unlabelled_probes_and_reused_stages():
    corpus = write_corpus(train=(6, 2), enroll=(2, 1), probe=(2, 2))
    write_list("data/probe.csv", "path", [entry[:1] for entry in corpus["probe"]])
    figures(RUN)
    figures(RUN)
    shown = words(body())
    assert "Not evaluated" in shown and "Equal error rate" not in shown
    assert "Convergence" in shown and re.search(r"ubm\s+reused", shown)
