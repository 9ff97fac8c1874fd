"""Programs written against version 0.1.0 keep working: the examples of its manual run on today's code."""

import pytest
from support.manual import python_blocks, run_page

pytestmark = pytest.mark.slow

TOPICS = "adapters agent answers check deployment mcp runs runtime schemas telemetry temporal testing tools writes"
PAGES = ["README.md", *(f"docs/{topic}.md" for topic in TOPICS.split())]


def test_these_are_all_its_pages_with_examples(first_release):
    found = [page for page in first_release.rglob("*.md") if python_blocks(page)]
    assert sorted(page.relative_to(first_release).as_posix() for page in found) == PAGES


@pytest.mark.parametrize("page", PAGES)
def test_its_examples_still_run(page, first_release, tmp_path):
    run_page(first_release / page, tmp_path)
