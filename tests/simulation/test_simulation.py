"""A quick batch of the simulation, and the proof that it can fail. docs/verification.md describes it."""

import re
import subprocess
import sys

import pytest
import simulate

FAULTS = {
    *("lost request", "late request", "refusal", "lost reply", "late reply", "failed look-up", "late look-up"),
    *("crash", "stall", "cancellation", "slow handler", "unstoppable handler", "refused authorization"),
    *("slow ledger", "ledger outage", "ledger error before a commit", "ledger error after a commit"),
    *("turn repeated", "turn delivered twice", "turn given up", "reworded retry", "fallback tool"),
    *(f"operator: {action}" for action in ("approve", "deny", "reconcile", "resolve", "release")),
}


def first_failure(bug, kind):
    """Searched for, since a change to the runtime gives each seed another schedule."""
    for seed in range(3000):
        if kind in dict(found := simulate.simulate([seed], bug=bug).failures.get(seed, ())):
            return seed, found
    pytest.fail(f"No schedule shows that the bug {bug} has {kind} anything.")


def test_no_effect_is_doubled_lost_or_misreported():
    tally = simulate.simulate(range(500))

    assert not tally.failures, simulate.describe(tally.failures)
    assert set(tally.faults) == FAULTS
    assert tally.counts["payments"] > tally.counts["schedules"]


@pytest.mark.parametrize(
    ("bug", "kind"), [("no-fencing", "misreported"), ("no-settle", "doubled"), ("no-holds", "doubled")]
)
def test_a_planted_bug_is_caught(bug, kind):
    seed, _ = first_failure(bug, kind)

    assert not simulate.simulate([seed]).failures


def test_the_command_that_a_failure_prints_replays_it_in_another_process(request):
    seed, found = first_failure("no-settle", "doubled")
    (command,) = re.findall("Replay: python (.*)", simulate.describe({seed: found}, bug="no-settle"))

    replay = subprocess.run([sys.executable, *command.split()], cwd=request.config.rootpath, capture_output=True)

    trace = simulate.simulate([seed], bug="no-settle", verbose=True).trace
    assert replay.returncode == 1
    assert replay.stdout.decode().splitlines()[: len(trace) + 1] == [*trace, f"Seed {seed}: doubled: {found[0][1]}"]


def test_a_schedule_does_not_depend_on_those_before_it():
    forwards = [simulate.simulate([seed], verbose=True).trace for seed in range(30)]
    backwards = [simulate.simulate([seed], verbose=True).trace for seed in reversed(range(30))]

    assert forwards == backwards[::-1]
