"""Run schedules of the simulation, or replay one: python tests/simulate.py --help."""

import argparse
import contextlib
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from unittest import mock

from callwarden.runtime._attempt import Attempt
from sim_bank import SETTLE
from sim_oracles import violations
from sim_world import World

from callwarden.ledger import _admission, _record
from callwarden.runtime import _claim


@contextlib.contextmanager
def _no_fencing():
    """A worker takes whichever attempt is the latest for its own."""
    end = _record.end

    def unfenced(record, now, *, number, **rest):
        return end(record, now, number=len(record.attempts), **rest)

    with mock.patch.object(_record, "end", unfenced), mock.patch.object(Attempt, "still_mine", _yes):
        yield


async def _yes(_):
    return True


def _no_settle():
    """The bank's "not there" is believed as soon as the attempt is over."""
    quiet_since = _record.Record.quiet_since.fget
    return mock.patch.object(_record.Record, "quiet_since", property(lambda record: quiet_since(record) - SETTLE))


@contextlib.contextmanager
def _no_holds():
    """Only a running operation keeps another from starting."""

    def admit(draft, near):
        for other in near.in_way:
            if other.state == "unknown":  # or the unique indexes would still refuse the new one
                query = "UPDATE callwarden_operations SET subject = NULL, thread = NULL, equal = id WHERE id = ?"
                claiming[-1].connection.exec_driver_sql(query, (other.id,))
        running = [other for other in near.in_way if other.state == "running"]
        return _admission.admit(draft, replace(near, held=None, in_way=running))

    def claim(self, tx, original=_claim.Claim.__call__):
        claiming[:] = [tx]
        return original(self, tx)

    claiming = []
    with mock.patch.object(_claim, "admit", admit), mock.patch.object(_claim.Claim, "__call__", claim):
        yield


BUGS = {"no-fencing": _no_fencing, "no-settle": _no_settle, "no-holds": _no_holds}


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)
    failures: dict = field(default_factory=dict)
    """The violations of each seed that had any."""
    trace: list = field(default_factory=list)


def simulate(seeds, *, bug=None, verbose=False):
    tally = Tally()
    with BUGS[bug]() if bug else contextlib.nullcontext():
        for seed in seeds:
            world = World(seed, verbose=verbose).run()
            if found := violations(world):
                tally.failures[seed] = found
            tally.counts.update(
                schedules=1,
                executions=len(world.executions),
                operations=len(world.operations),
                requests=len(world.bank.requests),
                payments=len(world.bank.payments()),
            )
            tally.faults += world.faults
            tally.trace += world.trace
            world.close()
    return tally


def describe(failures, *, bug=None):
    lines = []
    for seed, found in list(failures.items())[:10]:
        lines += [f"Seed {seed}: {kind}: {what}" for kind, what in found[:3]]
        lines.append(f"  Replay: python tests/simulate.py --seed {seed}{f' --bug {bug}' if bug else ''}")
    return "\n".join(lines)


def main(arguments=None):
    parser = argparse.ArgumentParser(description="Drive the runtime through seeded schedules of faults.")
    parser.add_argument("--schedules", type=int, default=1000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, help="replay this schedule alone, and print all that happens in it")
    parser.add_argument("--bug", choices=BUGS, help="plant a bug, to see it caught")
    options = parser.parse_args(arguments)
    replay = options.seed is not None
    seeds = [options.seed] if replay else range(options.first, options.first + options.schedules)
    tally = simulate(seeds, bug=options.bug, verbose=replay)
    kinds = Counter(f"failing: {kind}" for found in tally.failures.values() for kind in dict(found))
    totals = {**tally.counts, **dict(sorted(tally.faults.items())), "failing": len(tally.failures), **kinds}
    print("\n".join(tally.trace if replay else (f"{count:8} {name}" for name, count in totals.items())))
    print(describe(tally.failures, bug=options.bug))
    return 1 if tally.failures else 0


if __name__ == "__main__":
    sys.exit(main())
