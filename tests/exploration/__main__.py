"""Search the large size, or show the planted bugs. From the folder `tests`, run `python -m exploration`."""

import argparse
import sys

from exploration.bugs import BUGS
from exploration.search import explore
from exploration.sizes import LARGE, QUICK


def search(worlds):
    total, findings = 0, 0
    for world in worlds:
        states, finding = explore(world)
        total += len(states)
        print(f"{len(states):9,} states  {world}", flush=True)
        if finding is not None:
            findings += 1
            print(finding, flush=True)
    print(f"{total:9,} states in {len(worlds)} worlds, of which {findings} break a check")
    return findings == 0


def show_bugs():
    all_are_caught = True
    for name, bug in BUGS.items():
        finding = explore(bug.world).finding
        all_are_caught &= finding is not None and finding.check == bug.breaks
        print(f"Planted: {name}.\n{finding or 'It was not caught.'}\n")
    return all_are_caught


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m exploration", description=__doc__)
    parser.add_argument("what", nargs="?", choices=["large", "quick", "bugs"], default="large")
    what = parser.parse_args().what
    passed = show_bugs() if what == "bugs" else search({"large": LARGE, "quick": QUICK}[what])
    sys.exit(0 if passed else 1)
