import os
import random
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def repeatable_seeds(monkeypatch):
    """A fit with no `random_state` draws the same seed each time that a test runs."""
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)


def pytest_collection_modifyitems(items):
    for item in items:
        if "data" in item.fixturenames:
            item.add_marker(pytest.mark.real)


def unavailable(reason):
    """Skip for want of a real part. In CI, where every part is provided, fail."""
    (pytest.fail if os.environ.get("DCOSIM_REQUIRE_PARTS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    """The folder of real data."""
    folder = os.environ.get("DCOSIM_DATA")
    if not folder or not Path(folder).is_dir():
        unavailable("DCOSIM_DATA does not name the folder of real data")
    return Path(folder).resolve()
