import os

import pytest
from slurm.controller import Controller, obstacle


@pytest.fixture(scope="session")
def needs_slurm():
    if reason := obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="module")
def plain_controller(needs_slurm, tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("slurm")) as controller:
        yield controller


@pytest.fixture
def slurm(plain_controller):
    """An unmodified Slurm with an empty machine."""
    plain_controller.clear()
    return plain_controller


@pytest.fixture(autouse=True)
def no_other_slurm(monkeypatch):
    """With an empty slurm.conf, Slurm's commands fail at once and reach no real cluster."""
    monkeypatch.setenv("SLURM_CONF", os.devnull)
