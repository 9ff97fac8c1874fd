"""Builds the manual: rewrites the generated reference pages, then makes a searchable site in build/site.

The generated pages are committed, so that they can be read and linked to in the repository too.
"""

import argparse
import sys
from pathlib import Path

import api_page
import commands_page
from site_builder import build_site

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
GENERATED = {DOCS / "reference/api.md": api_page.page, DOCS / "reference/commands.md": commands_page.page}
NOTICE = "<!-- Written by `make docs` from the source. Edit the docstring or the help text, not this page. -->\n\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="fail if a generated page is out of date")
    options = parser.parse_args()

    for path, make_page in GENERATED.items():
        text = NOTICE + make_page()
        if not options.check:
            path.write_text(text, "utf-8")
        elif path.read_text("utf-8") != text:
            sys.exit(f"{path.relative_to(ROOT)} is out of date. Run `make docs`, and commit it.")
    status = build_site(ROOT)
    if status == 0:
        print(f"To read it: {sys.executable} -m http.server --bind 127.0.0.1 --directory {ROOT / 'build/site'}")
    sys.exit(status)


if __name__ == "__main__":
    main()
