"""Runs schedules, and counts what happened in them."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field

from .checks import refusals_of_wanted_writes, violations
from .internals import BUGS
from .world import World


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    """Every count can be summed over ranges of seeds."""
    failures: dict = field(default_factory=dict)
    """The violations of each seed that had any."""
    trace: list = field(default_factory=list)


def simulate(seeds, *, bug=None, verbose=False):
    tally = Tally()
    counts = tally.counts
    for seed in seeds:
        with BUGS[bug]() if bug else contextlib.nullcontext():
            world = World(seed, verbose=verbose).run()
        found = violations(world)
        if found:
            tally.failures[seed] = found
        refusals = refusals_of_wanted_writes(world)
        counts["schedules"] += 1
        counts["failing"] += bool(found)
        counts.update(f"failing: {kind}" for kind in dict(found))
        counts["requests"] += len(world.bank.requests)
        counts["operations"] += len(world.staff.operations)
        counts["effects"] += len(world.bank.book)
        counts["payments"] += sum("cents" in effect.arguments for effect in world.bank.book.values())
        counts["wanted payments"] += len(refusals)
        counts["wanted payments refused once"] += refusals.count(1)
        counts["wanted payments refused more than once"] += sum(count > 1 for count in refusals)
        counts["refusals by a limit"] += sum(result.code == "LIMIT_EXCEEDED" for result in world.results)
        counts.update(world.counts)
        tally.trace += world.trace
    return tally


def describe(failures, *, bug=None):
    lines = []
    for seed, found in list(failures.items())[:10]:
        lines += [f"Seed {seed}: {kind}: {what}" for kind, what in found[:3]]
        lines.append(f"  Replay: python -m tests.simulation --seed {seed}" + (f" --bug {bug}" if bug else ""))
    return "\n".join(lines)
