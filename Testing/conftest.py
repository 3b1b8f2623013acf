import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# PyTorch's optimisers would import Triton, which crashes beside the views' libraries. No test uses it.
sys.modules["triton"] = None
collect_ignore = [] if find_spec("torch") or os.environ.get("CI") == "true" else ["training/test_network_training.py"]


@pytest.fixture(scope="session")
def data():
    """The public data beside the checkout. Its absence is a failure only in CI."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no public data in {folder}")
    return folder


@pytest.fixture
def scans(tmp_path, monkeypatch):
    """The current folder holds the files of `made_scans.write_scans`."""
    from made_scans import write_scans

    monkeypatch.chdir(tmp_path)
    write_scans(tmp_path)
