"""Makes the manual's searchable site, with Zensical.

The pages are plain Markdown with relative links, so that they also read well in the repository. Some links lead out of
docs/, to an example or to the changelog. So the site is made from a copy of the pages and of every file that they link
to, laid out as in the repository. No link has to be rewritten.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path


def build_site(root: Path) -> int:
    """Make `root`/build/site. The exit status is not 0 if a link or an anchor leads nowhere."""
    build = root / "build"
    shutil.rmtree(build / "pages", ignore_errors=True)
    copied: set[Path] = set()
    for page in [*root.glob("*.md"), *root.glob("docs/**/*.md")]:
        _copy_with_links(page, root, build / "pages", copied)
    settings = Path(__file__).with_name("site.yml").read_text("utf-8")
    (build / "site.yml").write_text(f"{settings}nav: {json.dumps(navigation(root))}\n", "utf-8")
    command = [sys.executable, "-m", "zensical", "build", "--strict", "--clean", "--config-file", "site.yml"]
    return subprocess.run(command, cwd=build).returncode


def _copy_with_links(source: Path, root: Path, pages: Path, copied: set[Path]) -> None:
    if source in copied:
        return
    copied.add(source)
    copy = pages / source.relative_to(root)
    copy.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        linked = sorted(path for path in source.iterdir() if _belongs_in_a_listing(path))
        copy.mkdir(exist_ok=True)
        if not (source / "README.md").exists() and not (source / "index.md").exists():
            lines = [f"- [{path.name}]({path.name})\n" for path in linked]
            (copy / "index.md").write_text("".join([f"# {source.name}\n\n", *lines]), "utf-8")
    else:
        shutil.copyfile(source, copy)
        linked = _links(source) if source.suffix == ".md" else []
    for target in linked:
        if not target.exists():
            sys.exit(f"{source.relative_to(root)} links to {os.path.relpath(target, root)}, which does not exist.")
        _copy_with_links(target, root, pages, copied)


def _belongs_in_a_listing(path: Path) -> bool:
    """Running an example leaves caches and ledgers beside it, which must not be published."""
    return path.name[0] not in "._" and not path.suffix.startswith(".db")


def _links(page: Path) -> list[Path]:
    """The files that a page links to, in the order of their first mention."""
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    paths = re.findall(r"\]\((?!https?:)([^)\s#]+)[^)\s]*\)", prose)
    return list(dict.fromkeys((page.parent / path).resolve() for path in paths))


def navigation(root: Path) -> list[dict[str, object]]:
    """The sections in the reader's order. Inside one, pages come as the index pages link to them."""
    docs = root / "docs"
    indexes = [*docs.glob("*/index.md"), *docs.glob("index.md")]
    order = indexes + [target for index in indexes for target in _links(index)]

    def place(page: Path) -> tuple[int, str]:
        return (order.index(page) if page in order else len(order), page.name)

    def pages(pattern: str) -> list[str]:
        return [page.relative_to(root).as_posix() for page in sorted(root.glob(pattern), key=place)]

    sections = {
        "Overview": [*pages("README.md"), *pages("docs/index.md")],
        "Tutorial": pages("docs/tutorial.md"),
        "How-to guides": pages("docs/how-to/*.md"),
        "Explanation": pages("docs/explanation/*.md"),
        "Reference": pages("docs/reference/*.md"),
        "Glossary": pages("docs/glossary.md"),
        "The project": [page for page in pages("*.md") if page != "README.md"],
    }
    return [{title: found if len(found) > 1 else found[0]} for title, found in sections.items() if found]
