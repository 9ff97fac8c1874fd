"""`callwarden init` writes a project that works, and never overwrites a file."""

import sys
from pathlib import Path

import pytest
from support.command import callwarden, execute

from callwarden.cli._init import _create_all

FILES = ["callwarden.lock", "test_tools.py", "tools.py"]
SETTINGS = Path(__file__).parents[2] / "pyproject.toml"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("init") / "dépôt neuf" / "shop"
    done = callwarden("init", folder)
    assert done.returncode == 0, done.stderr
    assert f"cd '{folder}'" in done.stdout
    assert sorted(path.name for path in folder.iterdir()) == FILES
    return folder


def test_its_tests_pass(project):
    done = execute([sys.executable, "-m", "pytest", "-q"], cwd=project, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert "2 passed" in done.stdout, done.stdout


def test_its_lock_fits_its_tools(project):
    assert callwarden("diff", "callwarden.lock", "tools.py:make_runtime", cwd=project).stdout == "No change.\n"


def test_its_tools_have_no_lint_finding(project):
    done = callwarden("lint", "tools.py:make_runtime", "--strict", cwd=project)
    assert done.returncode == 0, done.stdout


def test_its_code_is_formatted(project):
    done = execute([sys.executable, "-m", "ruff", "format", "--check", "--no-cache", "--config", SETTINGS, project])
    assert done.returncode == 0, done.stdout


def test_nothing_is_written_if_one_file_exists(tmp_path):
    (tmp_path / "test_tools.py").write_text("mine")
    done = callwarden("init", cwd=tmp_path)
    assert done.returncode == 2 and "would overwrite test_tools.py" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"test_tools.py": "mine"}


def test_a_file_in_the_place_of_the_folder_is_kept(tmp_path):
    (tmp_path / "shop").write_text("mine")
    done = callwarden("init", "shop", cwd=tmp_path)
    assert done.returncode == 2 and "cannot write in shop" in done.stderr
    assert (tmp_path / "shop").read_text() == "mine"


def test_a_file_that_appears_meanwhile_is_kept_and_the_others_are_taken_back(tmp_path):
    (tmp_path / "second").write_text("mine")
    with pytest.raises(FileExistsError):
        _create_all({tmp_path / "first": b"new", tmp_path / "second": b"new"})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"second": "mine"}
