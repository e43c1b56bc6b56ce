import shutil

import pytest

pytest.register_assert_rewrite("covariances", "harness", "textbook", "writers")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.chdir(tmp_path)
    yield
    shutil.rmtree(tmp_path)
