"""Fixtures for the whole suite, and two rules: no test sees a real key, and nothing is skipped in CI."""

import os
import subprocess
import uuid
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))


def _refuse_skip(report):
    if report.skipped and os.environ.get("CALLWARDEN_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped here: {report.longrepr}"
    return report


def pytest_collection_modifyitems(config, items):
    """`.ci/run` allows no skip, so in a clone without the outside data it has these tests deselected instead."""
    if os.environ.get("CALLWARDEN_NO_DATA"):
        config.hook.pytest_deselected(items=[item for item in items if "outside_data" in item.fixturenames])
        items[:] = [item for item in items if "outside_data" not in item.fixturenames]


@pytest.fixture(scope="session", autouse=True)
def _offline():
    """A client that is made from the environment, here or in a child process, gets a loopback address."""
    from support.command import offline_environment

    with mock.patch.dict(os.environ, offline_environment(), clear=True):
        yield


def _setting(name, what):
    return os.environ.get(name) or pytest.skip(f"set {name} to {what}")


@pytest.fixture(params=["responses", "chat", "anthropic", "gemini"])
def api(request):
    return request.param


@pytest.fixture
def bank():
    from support.bank import Bank

    return Bank()


@pytest.fixture
def postgres():
    """The URL of a new, empty database."""
    yield from _new_database()


@pytest.fixture(scope="module")
def module_postgres():
    """The same, shared by the tests of one file."""
    yield from _new_database()


def _new_database():
    import psycopg

    server, name = _setting("CALLWARDEN_POSTGRES", "a PostgreSQL URL"), f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"create database {name}")
    yield f"{server.rpartition('/')[0]}/{name}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"drop database {name} with (force)")


@pytest.fixture
def sqlite(tmp_path):
    """The path of a ledger file that does not exist yet."""
    return str(tmp_path / "ledger.db")


@pytest.fixture(params=["sqlite", "postgres"])
def ledger(request):
    """A new ledger, on each database in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def outside_data():
    """The folder of published schemas and replies, which is not part of the project."""
    return Path(_setting("CALLWARDEN_DATA", "the folder of outside data"))


@pytest.fixture(scope="session")
def temporal_cli():
    return _setting("CALLWARDEN_TEMPORAL", "the path of the temporal program")


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """A folder with the files of the release that wrote format 1, taken from the project's history."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", "57495d1"], cwd=Path(__file__).parents[1], capture_output=True)
    if archive.returncode != 0:
        pytest.skip("needs a git clone with the whole history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
