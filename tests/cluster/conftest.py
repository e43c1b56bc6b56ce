from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "throwaway")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch, request):
    # These tests delete jobs and kill ranks, which they may do to a throwaway cluster alone.
    if request.path.name != "test_submit.py" and not Path("/run/cluster/nodes").is_dir():
        pytest.skip("needs deploy/throwaway-cluster.sh")
    monkeypatch.chdir(tmp_path)
