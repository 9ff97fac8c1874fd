"""`make docs`: the site has the reader's order and a search, and a broken link fails the build."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def build(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts/docs")
    return importlib.import_module("site_builder")


@pytest.fixture
def project(tmp_path):
    files = {
        "README.md": "# Shop\n\n[Manual](docs/index.md), [examples](examples)\n",
        "examples/refund.py": "print('refund')\n",
        "examples/orders.db": "private",
        "docs/index.md": "# Manual\n\n[Refund](how-to/refund.md#when-its-late), then [approve](how-to/approve.md)\n",
        "docs/glossary.md": "# Glossary\n\nA chargeback undoes a payment.\n",
        "docs/tutorial.md": "# Tutorial\n",
        "docs/reference/index.md": "# Reference\n",
        "docs/explanation/why.md": "# Why\n",
        "docs/how-to/approve.md": "# Approve\n",
        "docs/how-to/refund.md": "# Refund\n\n## When it's late\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    return tmp_path


def test_the_site_has_a_search_and_the_files_that_its_pages_link_to(build, project):
    assert build.build_site(project) == 0
    site = project / "build/site"
    assert "chargeback" in (site / "search.json").read_text("utf-8")
    assert sorted(path.name for path in (site / "examples").iterdir()) == ["index.html", "refund.py"]


def test_the_navigation_has_the_readers_order(build, project):
    sections = {title: pages for section in build.navigation(project) for title, pages in section.items()}
    assert list(sections) == ["Overview", "Tutorial", "How-to guides", "Explanation", "Reference", "Glossary"]
    assert sections["How-to guides"] == ["docs/how-to/refund.md", "docs/how-to/approve.md"]


def test_a_broken_anchor_fails_the_build(build, project):
    (project / "docs/tutorial.md").write_text("# Tutorial\n\n[Late](how-to/refund.md#never)\n")
    assert build.build_site(project) != 0


def test_a_broken_link_fails_the_build(build, project):
    (project / "docs/tutorial.md").write_text("# Tutorial\n\n[Gone](../examples/gone.py)\n")
    with pytest.raises(SystemExit, match=r"links to examples/gone\.py"):
        build.build_site(project)


def test_the_api_page_names_everything_that_is_public(build):
    words = set(re.findall(r"\w+", importlib.import_module("api_page").page()))
    listed = (ROOT / "tests/public_api.txt").read_text("utf-8").splitlines()
    assert [line for line in listed if re.findall(r"\w+", line)[-1] not in words] == []
