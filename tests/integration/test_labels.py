"""--labels: files as people save them, and keeping labels in step with the rows."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import figures, read, refusal, succeed, write

CODES = np.array([2, 0, 1, 1, 0, 2, 2, 1, 0, 0, 2, 2])
WORDS = np.array(["big ash", "target", "érable 木"])[CODES]
NUMBERS = np.array([-1, 2, 10])[CODES]
ROWS = np.column_stack([CODES * 10.0 + np.arange(12) / 10, np.arange(12.0)])
TRAIN = "gmm --per-label -k 1 --precision double -o model.h5"


def text(name, lines, end="\n", start=""):
    return lambda: Path(name).write_bytes((start + end.join(map(str, lines))).encode())


def assert_trained_on(rows, labels):
    model = read("model.h5")
    assert [name.decode() for name in model["names"]] == [str(name) for name in np.unique(labels)]
    np.testing.assert_allclose(
        model["means"][:, 0], [rows[labels == one].mean(axis=0) for one in np.unique(labels)]
    )


FORMS = {
    "plain.txt": (text("plain.txt", WORDS), WORDS),
    "windows.csv": (text("windows.csv", [f'"{word}" ' for word in WORDS], "\r\n\r\n", "\ufeff"), WORDS),
    "heading.csv": (text("heading.csv", ["Tree species", *WORDS]), WORDS),
    "title.csv": (text("title.csv", ["Survey of 2021", "", "LABEL", *WORDS]), WORDS),
    "pandas.csv": (text("pandas.csv", [",label", *(f"{i},{word}" for i, word in enumerate(WORDS))]), WORDS),
    "sheet.csv:Tree Kind": (
        text("sheet.csv", ["id;tree kind", *(f"7;{word};" for word in WORDS), ";;"]),
        WORDS,
    ),
    "savetxt.txt": (lambda: np.savetxt("savetxt.txt", NUMBERS, header="made by hand"), NUMBERS),
    "integers.npy": (lambda: np.save("integers.npy", NUMBERS), NUMBERS),
    "column.npy": (
        lambda: np.save("column.npy", NUMBERS.astype(np.float32)[:, None] / 100),
        np.float32(NUMBERS) / 100,
    ),
    "truths.npy": (lambda: np.save("truths.npy", CODES == 1), (CODES == 1).astype(int)),
    "words.npy": (lambda: np.save("words.npy", WORDS), WORDS),
    "bytes.npy": (lambda: np.save("bytes.npy", np.char.encode(WORDS)), WORDS),
    "both.h5": (lambda: write("both.h5", data=ROWS, labels=NUMBERS), NUMBERS),
    "fixed.h5": (lambda: write("fixed.h5", kinds=np.char.encode(WORDS)), WORDS),
    "any.h5:a/b": (lambda: write("any.h5", x=ROWS, **{"a/b": WORDS.astype(h5py.string_dtype())}), WORDS),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_label_files(name):
    make, labels = FORMS[name]
    np.save("rows.npy", ROWS)
    make()
    succeed([*TRAIN.split(), "rows.npy", "--labels", name])
    assert_trained_on(ROWS, labels)


def test_a_column_of_the_data_table():
    text(
        "iris.csv", ["x,y,Species", *(f"{x},{y},{word}" for (x, y), word in zip(ROWS, WORDS, strict=True))]
    )()
    data = "iris.csv --format table --columns 0-1 --labels iris.csv:species"
    succeed(f"{TRAIN} {data}")
    assert_trained_on(ROWS, WORDS)
    assert figures(f"predict model.h5 {data}")["accuracy"] == 1


def test_labels_of_samples_come_from_a_list_or_a_file_and_stratify():
    series = np.random.default_rng(0).normal(size=(12, 700, 2)) + CODES[:, None, None]
    np.save("series.npy", series)
    np.save("labels.npy", NUMBERS)
    for i, sample in enumerate(series):
        write(f"{i}.h5", sample)
    text("list.csv", ["Path,Label", *(f"{i}.h5,{label}" for i, label in enumerate(NUMBERS))])()
    found = []
    for data in "list.csv", "series.npy --labels labels.npy":
        succeed(f"{TRAIN} {data}")
        assert_trained_on(series.reshape(-1, 2), NUMBERS.repeat(700))
        found.append(figures(f"{TRAIN} {data} --holdout 0.5 --stratify"))
        held = np.sum(found[-1]["holdout_confusion"], axis=1)
        assert np.abs(held / 700 - np.bincount(CODES) / 2).max() <= 0.5
    assert found[0]["holdout_auc"] == found[1]["holdout_auc"] > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_labels_stay_in_step_when_samples_are_skipped(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(0, 9, 30)
    by_sample = seed % 2 == 0
    labels = random.integers(3, size=30 if by_sample else lengths.sum())
    rows = random.normal(size=(lengths.sum(), 2))
    bad = (random.random(30) < 0.3) & (lengths > 0)
    for i, part in enumerate(np.split(rows, np.cumsum(lengths)[:-1])):
        write(f"data/{i:02}.h5", part if not bad[i] else part * np.nan if i % 2 else part[:, :1])
    np.savetxt("labels.txt", labels, "%d")
    succeed(f"{TRAIN} data --labels labels.txt --on-error skip")
    kept = ~bad.repeat(lengths)
    assert_trained_on(rows[kept], (labels.repeat(lengths) if by_sample else labels)[kept])


BAD = {
    "short.txt": (text("short.txt", WORDS[:-1]), "has 11 labels, but the data has 12 rows"),
    "long.txt": (text("long.txt", [7, *NUMBERS]), "has 13 labels"),
    "empty.txt": (text("empty.txt", []), "has 0 labels"),
    "gap.csv": (text("gap.csv", ["id,label", "1,a", "2,", "3,b"]), "line 3: the label is missing"),
    "table.csv": (text("table.csv", ["id,kind", "1,a"]), "table.csv:COLUMN"),
    "table.csv:sort": (text("table.csv", ["id,kind", "1,a"]), "no header names a column 'sort'"),
    "wide.txt": (text("wide.txt", ["a" * 300]), "longer than the limit"),
    "nan.npy": (
        lambda: np.save("nan.npy", np.where(CODES == 1, np.nan, 1)),
        "item 2 (counted from 0): the label is NaN",
    ),
    "huge.npy": (lambda: np.save("huge.npy", CODES + 2**60), "as strings"),
    "hot.npy": (lambda: np.save("hot.npy", np.eye(3)[CODES]), "has 3 columns"),
    "objects.npy": (lambda: np.save("objects.npy", WORDS.astype(object)), "astype(str)"),
    "amounts.npy": (
        lambda: np.save("amounts.npy", np.arange(70_000) / 7),
        "more than 65536 different labels",
    ),
    "missing.txt": (lambda: None, "no such file"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_label_files(name):
    make, cause = BAD[name]
    np.save("rows.npy", ROWS)
    make()
    refusal(f"{TRAIN} rows.npy --labels {name}", name.split(":")[0], cause)


def test_labels_that_differ_in_case_draw_a_warning():
    np.save("rows.npy", ROWS)
    text("labels.txt", ["Ash", "ash"] * 6)()
    assert (
        "'Ash' and 'ash' differ only in letter case" in succeed(f"{TRAIN} rows.npy --labels labels.txt").err
    )
