"""`importance` with names and groups as people give them, the files that it writes, and what it refuses."""

from html.parser import HTMLParser
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import figures, refusal, succeed, write_parts
from permuting import importance, save_centroids, table

NAMES = ["age", "body mass", "c", "d"]


@pytest.fixture(autouse=True)
def rows(in_empty_folder):
    centroids = np.array([[0.0, 0, 0, 0], [2, 5, 0, 3]])
    save_centroids(centroids)
    rows = np.repeat(centroids, 100, axis=0) + 0.3 * np.random.default_rng(0).normal(size=(200, 4))
    np.save("rows.npy", rows)
    return rows


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_table_is_sorted_and_names_stay_text():
    names = ["=1+1", "<b>", '<script>alert("x,y")</script>', "@SUM(A1)"]
    Path("names.txt").write_text("\n".join(names))
    found = importance("rows.npy --feature-names names.txt")
    header, *lines = table()
    assert header == ["feature", "importance", "std"]
    order = np.argsort(found["importance"])[::-1]
    assert order[-1] == 2
    cells = ["'=1+1", "<b>", names[2], "'@SUM(A1)"]
    assert [(name, float(mean), float(std)) for name, mean, std in lines] == [
        (cells[i], found["importance"][i], found["std"][i]) for i in order
    ]
    page = Page("out/report.html")
    assert "script" not in page.tags
    assert [text for text in page.texts if text in names][1:] == [names[i] for i in order]


@pytest.mark.parametrize(
    "text",
    [
        "age\nbody mass\nc\nd\n",
        "\ufeffage\r\n\r\n body mass \r\nc\r\nd",
        "Feature\nage\nbody mass\nc\nd\n",
        'Our study,\n,\nName,\nage,\n"body mass",\nc,\nd,\n',
        "age,body mass,c,d\n",
        'Our study\nage;"body mass";c;d;\n',
        "age\tbody mass\tc\td\n",
    ],
)
def test_names_as_people_save_them(text):
    Path("names.csv").write_bytes(text.encode())
    assert importance("rows.npy --feature-names names.csv")["features"] == NAMES


def test_names_come_from_the_option_or_the_file_or_are_numbers(rows):
    assert importance("rows.npy")["features"] == ["0", "1", "2", "3"]
    assert importance(["rows.npy", "--feature-names", "age, body mass,c,d"])["features"] == NAMES
    with h5py.File("named.h5", "w") as file:
        file["data"] = np.c_[rows, rows[:, 0]]
        file["data"].attrs["feature_names"] = [*NAMES, "e"]
    assert importance("named.h5 --columns 4,1-3")["features"] == ["e", *NAMES[1:]]
    assert importance("named.h5 --columns 4,1-3 --feature-names p,q,r,s,t")["features"] == list("tqrs")
    assert importance("named.h5 --columns 4,1-3 --feature-names p,q,r,s")["features"] == list("pqrs")


def test_groups_by_name_by_number_and_from_a_table():
    line = "rows.npy --feature-names p,q,r,s"
    numbered = importance(f"{line} --group x=0-1 --group y=3 --group all=0-3")
    assert numbered["importance"][1] == importance(line)["importance"][3]
    assert abs(numbered["importance"][2]) < 1e-9
    Path("groups.csv").write_text("Our groups\r\nGroup;Feature\r\nx;q\r\n\r\ny;s\r\nx;p\r\nall;0-3\r\n")
    for other in "--group x=q,p --group y=s --group all=p,1-3", "--groups groups.csv":
        found = importance(f"{line} {other}")
        assert (found["features"], found["importance"]) == (["x", "y", "all"], numbered["importance"])


def test_a_dry_run_plans_and_writes_nothing():
    assert "read buffers" in succeed("importance model.h5 rows.npy -o out --dry-run").out
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--feature-names a,b", 1, "has 2 names, but rows.npy has 4 columns"),
        ("--feature-names missing.txt", 1, "missing.txt"),
        ("--feature-names rows.npy", 1, "rows.npy"),
        ("--group a=7", 1, "column 7"),
        ("--group a=0-4000000000", 1, "column 4"),
        ("--group a=height", 1, "'height'"),
        ("--group a=x --feature-names x,x,y,z", 1, "several"),
        ("--group a=1 --group a=2", 2, "two groups"),
        ("--group 1,2", 2, "energy=0,20-22"),
        ("--groups model.h5", 1, "model.h5"),
        ("--repeats 0", 2, "--repeats"),
        ("--metric auc", 2, "classifier"),
        ("--subsample 1", 1, "nothing to permute"),
        ("--columns 0-2", 1, "model.h5 has 4"),
        ("--memory 10M", 1, "Run it with --memory"),
    ],
)
def test_refusals(options, status, message):
    refusal(f"importance model.h5 rows.npy -o out {options}", message, status=status)


def test_more_refusals(rows):
    refusal("importance model.h5 rows.npy", "-o", status=2)
    refusal("importance model.h5 rows.npy -o rows.npy", "cannot make the folder rows.npy")
    write_parts("parts", [rows[:50], rows[50:]])
    refusal("importance model.h5 parts --permute-by sample -o out", "one length", "--permute-by row")
    np.save("labels.npy", np.arange(200) // 100)
    np.save("strange.npy", np.arange(200) // 100 + 5)
    np.save("same.npy", np.zeros(200, int))
    figures("gmm rows.npy --labels labels.npy --per-label -k 1 -o classes.h5")
    refusal("importance classes.h5 rows.npy -o out", "--labels", status=2)
    refusal("importance classes.h5 rows.npy --labels strange.npy -o out", "none of the labels")
    refusal("importance classes.h5 rows.npy --labels same.npy --metric auc -o out", "two classes")
    rows[150, 2] = np.nan
    np.save("bad.npy", rows)
    refusal("importance model.h5 bad.npy -o out", "bad.npy: row 150, column 2", ranks=2)
