"""Run schedules of the simulation, or replay one: python -m tests.simulation --help."""

import argparse
import gc
import json
import sys
import time

from .internals import BUGS
from .tally import describe, simulate


def main():
    parser = argparse.ArgumentParser(description="Drive callwarden through seeded schedules of wishes and faults.")
    parser.add_argument("--schedules", type=int, default=1000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, help="replay this schedule alone, and print all that happens in it")
    parser.add_argument("--bug", choices=BUGS, help="plant a bug, to see it caught")
    parser.add_argument("--json", action="store_true", help="print one object of numbers, to be summed over runs")
    options = parser.parse_args()

    is_replay = options.seed is not None
    seeds = [options.seed] if is_replay else range(options.first, options.first + options.schedules)
    gc.set_threshold(50_000)  # A schedule is full of cycles that are still in use, so frequent collections are wasted.
    began = time.process_time()
    tally = simulate(seeds, bug=options.bug, verbose=is_replay)
    counts = dict(sorted(tally.counts.items()))
    counts["milliseconds of CPU"] = round(1000 * (time.process_time() - began))

    if options.json:
        print(json.dumps(counts))
    elif is_replay:
        print("\n".join(tally.trace))
    else:
        print("\n".join(f"{count:8} {name}" for name, count in counts.items()))
    if tally.failures:
        print(describe(tally.failures, bug=options.bug), file=sys.stderr if options.json else sys.stdout)
    return 1 if tally.failures else 0


if __name__ == "__main__":
    sys.exit(main())
