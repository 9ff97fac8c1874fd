"""The manual cannot drift: its examples run, its links lead somewhere, and it says what the source does."""

import ast
import re
from pathlib import Path

import pytest
from support.manual import python_blocks, run_page

from callwarden.ledger._states import diagram

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "docs/reference"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
MOST_WORDS = 18_000


def name(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(page)], ids=name)
@pytest.mark.slow
def test_a_page_runs_from_top_to_bottom(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere_on_a_git_host(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_index_of_the_reference_lists_every_page():
    index = (REFERENCE / "index.md").read_text("utf-8")
    assert [page.name for page in REFERENCE.glob("*.md") if f"]({page.name})" not in index] == ["index.md"]


def test_the_manual_is_short_outside_the_reference(capsys):
    """Words are counted as `wc -w` does, so code and tables count too."""
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/**/*.md") if REFERENCE not in page.parents)]
    words = sum(len(page.read_text("utf-8").split()) for page in pages)
    with capsys.disabled():
        print(f"\nThe README and the manual outside the reference have {words:,} words, of {MOST_WORDS:,} allowed.")
    assert words <= MOST_WORDS


def test_the_diagram_is_drawn_from_the_state_table():
    assert f"```mermaid\n{diagram()}\n```" in "".join(page.read_text("utf-8") for page in PAGES)


def codes_in(source):
    """The codes that this source makes errors with, or keeps in something named `code`."""
    values = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(func=ast.Name(id="refusal" | "ToolError" | "Rejected"), args=[value, *_]):
                values.append(value)
            case ast.keyword(arg="code", value=value) | ast.Assign(targets=[ast.Name(id="code")], value=value):
                values.append(value)
    constants = [node.value for value in values for node in ast.walk(value) if isinstance(node, ast.Constant)]
    return {text for text in constants if isinstance(text, str) and re.fullmatch("[A-Z_]+", text)}


def test_each_way_of_making_a_code_is_found():
    source = 'refusal("A", "x"); ToolError("B", "y"); Event(code="C"); code = "D" if late else "E"; mode = "F"'
    assert codes_in(source) == {"A", "B", "C", "D", "E"}


def test_the_reference_lists_exactly_the_codes_of_the_source():
    package = ROOT / "src/callwarden"
    # These two play the part of an application, with codes of its own.
    applications = (package / "demo", package / "contracts/check")
    files = [path for path in package.rglob("*.py") if path.parent not in applications]
    in_source = {code for path in files for code in codes_in(path.read_text("utf-8"))}
    assert set(re.findall(r"^### ([A-Z_]+)$", prose(REFERENCE / "codes.md"), re.MULTILINE)) == in_source
