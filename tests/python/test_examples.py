"""The examples, and the Python in the README and its page of the manual, run as they stand."""

import re

import pytest
from support import PROJECT, python

EXAMPLES = sorted((PROJECT / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example(example):
    ranks = 2 if "mpi4py" in example.read_text() else 0
    assert python(f"import runpy; runpy.run_path({str(example)!r}, run_name='__main__')", ranks).strip()


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_page(page):
    blocks = re.findall(r"```python\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)
    assert blocks
    data = "import numpy as np; np.save('rows.npy', np.random.default_rng(0).normal(size=(3000, 6)))\n"
    python(data + "\n".join(blocks))
