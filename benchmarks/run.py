"""Measures callwarden beside its peers, and rewrites the figures and the chart of docs/reference/benchmarks.md.

`make bench` installs the peers and runs every part.
"""

import argparse
import importlib
import os
import time
from pathlib import Path

import report
from harness import stay_on_loopback

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference" / "benchmarks.md"
PARTS = {
    "cpu": "cpu_per_run",
    "providers": "providers",
    "start": "cold_start",
    "faults": "faults",
    "ledger": "large_ledger",
    "postgres": "postgres",
    "worker": "later_work",
    "growth": "growth",
    "conversation": "conversation",
    "load": "load",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all when left out")
    parser.add_argument("--page", type=Path, default=PAGE, help="a copy of the page to write to")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the scripts; needs --page")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if options.quick and options.page.resolve() == PAGE:
        parser.error("the figures of --quick mean nothing; give --page a copy of docs/reference/benchmarks.md")
    if not options.page.is_file():
        parser.error(f"there is no page at {options.page}; copy docs/reference/benchmarks.md there")
    stay_on_loopback()
    report.fill(options.page, "setup", report.setup())
    for part in options.parts or PARTS:
        load, began = os.getloadavg()[0], time.monotonic()
        print(f"# {part}", flush=True)
        text = importlib.import_module(PARTS[part]).section(options.page, quick=options.quick)
        report.fill(options.page, part, report.paragraphs(text, report.stamp(part, load)))
        print(f"\n{text}\n\n({time.monotonic() - began:.0f} s)\n", flush=True)


if __name__ == "__main__":
    main()
