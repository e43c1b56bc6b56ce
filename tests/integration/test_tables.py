"""Tables of numbers, as programs and people save them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from harness import MIB, figures, measured, refusal, succeed
from writers import assert_reads, random_rows, write_file

ROWS = [[1.5, -2, 30], [0.25, 5, -6e-3], [7, 8.125, 9]]

WITH_NAMES = {
    "clean": "a,b,c\n1.5,-2,30\n0.25,5,-6e-3\n7,8.125,9\n",
    "windows": '\ufeff"a","b","c"\r\n"1.5","-2","30"\r\n\r\n0.25, 5 , -6E-3\r\n,,\r\n+7,8.125,9.',
    "old mac": "a\tb\tc\r1.5\t\u22122\t30\r.25\t5\t-0.006\r7\t8.125\t9\r",
    "german": "sep=;\nMessung 3;;\n;;\na;b;c;\n1,5;-2;30;\n0,25;5;-0,006;\n7;8,125;9;\n",
    "quoted commas": 'a,b,c\n"1,5",-2,30\n"0,25",5,"-0,006"\n7,"8,125",9\n',
    "titles": "Run 7\nExported,2024,12\n\na,b,c\n(m),(m),(s)\n1.5,-2,30\n0.25,5,-6e-3\n7,8.125,9\n",
    "groups": "left,left,right\na,b,c\n1.5,-2,30\n0.25,5,-6e-3\n7,8.125,9\n",
    "pandas": ",a,b,c\nx,1.5,-2,30\ny,0.25,5,-6e-3\n2,7,8.125,9\n",
    "pandas twice": ",Unnamed: 0,a,b,c\n0,0,1.5,-2,30\n1,1,0.25,5,-6e-3\n2,2,7,8.125,9\n",
    "printed": "      a      b      c\n0  1.5  -2  30\n1  0.25  5  -6e-3\n2  7  8.125  9\n",
    "r": '"a" "b" "c"\n"x" 1.5 -2 30\n"y" 0.25 5 -0.006\n"z" 7 8.125 9\n',
    "savetxt": "# made today\n" * 200 + "# a b c\n1.5 -2 30\n# more\n 0.25\t5   -6D-3\n7 8.125 9\n",
    "joined": "```\na|b|c\n1.5|-2|30\n\ufeffa|b|c\n0.25|5|-6e-3\n7|8.125|9\n```\n",
}
OTHERS = {
    "bare": ("1.5,-2,30\n0.25,5,-6e-3\n7,8.125,9", None),
    "title": ("The 3 rows of my data\n1.5 -2 30\n0.25 5 -6e-3\n7 8.125 9\n", None),
    "numbered": (",0,1,2\n0,1.5,-2,30\n1,0.25,5,-6e-3\n2,7,8.125,9\n", ["0", "1", "2"]),
    "numbered, no index": ("0,1,2\n1.5,-2.0,30.0\n0.25,5.0,-6e-3\n7.0,8.125,9.0\n", ["0", "1", "2"]),
    "years": (",2019,2020,2021\n0,1.5,-2,30\n1,0.25,5,-6e-3\n2,7,8.125,9\n", ["2019", "2020", "2021"]),
    "numbered, joined": ("0,1,2\n1.5,-2.0,30.0\n0,1,2\n0.25,5.0,-6e-3\n7.0,8.125,9.0\n", ["0", "1", "2"]),
    "indexed, joined": (",0,1,2\n0,1.5,-2,30\n,0,1,2\n0,0.25,5,-6e-3\n1,7,8.125,9\n", ["0", "1", "2"]),
    "ruled": ("########\n1.5,-2,30\n#Note!\n0.25,5,-6e-3\n####\n7,8.125,9\n", None),
    "odd names": (
        '"x, ""y""","two\nlines",3\n1.5,-2,30\n0.25,5,-6e-3\n7,8.125,9\n',
        ['x, "y"', "two lines", "3"],
    ),
}
FORMS = {name: (text, ["a", "b", "c"]) for name, text in WITH_NAMES.items()} | OTHERS


@pytest.mark.parametrize("form", FORMS)
def test_untidy_forms_give_the_same_rows(form):
    text, names = FORMS[form]
    write_file("x.dat", text.encode())
    assert_reads("x.dat", ROWS)
    assert figures("scan x.dat").get("column_names") == names


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]]),
        ("x\n1\n2.5\n", [[1], [2.5]]),
        ("1;2\n", [[1, 2]]),
        ("1,234;2,500\n3;4\n", [[1.234, 2.5], [3, 4]]),
        ("1e-400 1\n", [[0, 1]]),
    ],
)
def test_small_tables(text, rows):
    Path("x.csv").write_text(text)
    assert_reads("x.csv", rows)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a,b,c\n1,2,3\n\n4,,6\n", ["line 4, cell 2 ('b') is empty"]),
        (",2,3\n4,5,6\n", ["line 1, cell 1 is empty"]),
        ("1\t2\t3\n4\t\t6\n", ["line 2, cell 2 is empty"]),
        ("1,2,\n3,4,5\n", ["line 1 has 2 cells", "line 2 has 3", "empty"]),
        ("a,b,c\n1,2,\n3,4,\n", ["line 2 has 2 cells", "line 1 has 3"]),
        ("a,b\n1,2\n3,4,5\n6,7\n", ["line 3 has 3 cells"]),
        ("a,b\n5,1,2\n9,3,4\n", ["line 2 has 3 cells"]),
        ("1 2 3\n4 5\n7 8 9\n", ["line 2 has 2 cells"]),
        ('x\n1\n""\n2\n', ["line 3, cell 1 ('x') is empty"]),
        ("1,oops,3\n4,5,6\n", ["line 1, cell 2 is 'oops'"]),
        ("(1.5),2-,3%\n4,5,6\n", ["line 1, cell 1 is '(1.5)'"]),
        ("NA,NA,3\n4,5,6\n", ["line 1, cell 1 is 'NA'"]),
        ("1,2\n#DIV/0!,3\n4,5\n", ["line 2, cell 1 is '#DIV/0!'"]),
        ("1,2\n#SPILL!,3\n4,5\n", ["line 2, cell 1 is '#SPILL!'"]),
        ("1;2\n#ЗНАЧ!;3\n4;5\n", ["line 2, cell 1 is '#ЗНАЧ!'"]),
        ("1,2\n########,3\n4,5\n", ["line 2, cell 1 is '########'"]),
        ("a,b,c\n1.5,low,low\n4,5,6\n7,8,9\n", ["line 2, cell 2 ('b') is 'low'"]),
        ("a,b\n<0.1,<0.1\n4,5\n", ["line 2, cell 1 ('a') is '<0.1'"]),
        ("1,2\n3,nan\n", ["line 2, cell 2 is 'nan'"]),
        ("1,2\n3,1e999\n", ["line 2, cell 2", "finite"]),
        (
            "a,b,kind\n1,2,setosa\n3,4,setosa\n",
            ["line 2, cell 3 ('kind') is 'setosa'", "--columns without 2"],
        ),
        ("1,2\n3,4\nTotal,6\n", ["line 3, cell 1 is 'Total'"]),
        ("1,234\t5\n2,500\t6\n", ["line 1", "'1,234'", "thousands"]),
        ("1,5;2\n1.234;6\n", ["line 2", "line 1", "one decimal mark"]),
        ("x\n1,5\n2,25\n", ["line 1", "decimal marks"]),
        ("1," * 20_000 + "1\n", ["16384 columns"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_with_its_line(text, parts):
    Path("x.csv").write_text(text)
    refusal("scan x.csv", "x.csv", *parts)


@pytest.mark.parametrize(
    ("text", "doubted"),
    [
        ("2019,2020\n" + "1.5,2.5\n" * 3, True),
        ("0\n" + "1.5\n" * 3, True),
        ("0,1,2\n" + "7,8,9\n" * 3, True),
        ("2019,2020\n" + "7,8\n" * 3, False),
        ("# 2019,2020\n" + "1.5,2.5\n" * 4, False),
    ],
)
def test_a_row_that_may_be_a_header_earns_a_warning(text, doubted):
    Path("x.csv").write_text(text)
    assert ("line 1 is read as a row" in succeed("scan x.csv --quiet").err) == doubted
    assert figures("scan x.csv")["rows"] == 4


@pytest.mark.parametrize("text", ["a\n1.5\n\n2.5\n\n", "a,b\n1,2\n,\n\n3,4\n,\n", "1,2\n#3,4\n5,6\n"])
def test_lines_that_may_have_been_rows_are_counted(text):
    Path("x.csv").write_text(text)
    assert "among the numbers: 1" in succeed("scan x.csv").err


def test_columns_that_are_left_out_may_hold_anything():
    Path("x.csv").write_text(',id,a,b,note,c\n0,x,1.5,-2,,30\n1,y,0.25,5,"1,5",-6e-3\n2,z,7,8.125,NA,9\n')
    for more in ("", "--on-error skip"):
        assert_reads(f"x.csv --columns 1,2,4 {more}", ROWS)
    assert figures("scan x.csv --columns 4,1")["column_names"] == ["c", "a"]
    refusal("scan x.csv --columns 1-3", "line 2, cell 5 ('note') is empty")


def test_a_message_is_utf8_whatever_the_cell():
    write_file("x.csv", ("1,2\n3,x" + "é" * 40 + "\n").encode())
    assert "\ufffd" not in refusal("scan x.csv", "line 2, cell 2")


def test_other_encodings_are_named():
    write_file("x.csv", "1\t2\n".encode("utf-16"))
    refusal("scan x.csv", "x.csv", "UTF-8")
    write_file("x.csv.gz", gzip.compress(b"1,2\n"))
    refusal("scan x.csv.gz", "x.csv.gz", "gunzip")


def test_folders_and_lists_of_tables():
    for name, text in {"1.csv": "a,b\n1,2\n", "2.csv": "a,b\n", "3.TSV": "A\tB\n3\t4\n"}.items():
        write_file(f"all/{name}", text.encode())
    Path("list.csv").write_text("path,age,size\nall/3.TSV,1,2\nall/1.csv,3,4\n")
    assert len(assert_reads("all", [[1, 2], [3, 4]])) == 3
    assert_reads("list.csv", [[3, 4], [1, 2]])
    write_file("all/4.csv", b"a,c\n5,6\n")
    assert "'c' in all/4.csv" in succeed("scan all").err
    write_file("all/4.csv", b"b,a\n5,6\n")
    refusal("scan all", "all/4.csv", "same order")
    np.save("all/x.npy", [[7.0, 8]])
    assert_reads("all", [[7, 8]])


def test_a_table_larger_than_memory_is_read_at_any_row():
    rows = random_rows(1001, 50, dtype="f8")
    np.savetxt("part.csv", rows, "%.17g", ",", header=",".join(f"c{i}" for i in range(50)), comments="")
    write_file("x.csv", (Path("part.csv").read_bytes() + b"\r\n") * 5)
    assert_reads("x.csv --threads 3", np.tile(rows, (5, 1)), ranks=2)
    write_file("x.csv", Path("part.csv").read_bytes() * 80)
    scan, peak = measured("scan x.csv --stats --memory 64M")
    assert peak < 64 * MIB < Path("x.csv").stat().st_size
    np.testing.assert_allclose(scan["mean"], rows.mean(axis=0), rtol=1e-9)
