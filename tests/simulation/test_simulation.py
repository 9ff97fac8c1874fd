"""A quick batch of the simulation, and the proof that it can fail. docs/reference/verification.md describes it."""

import json
import re
import subprocess
import sys

import pytest

from .internals import BUGS
from .tally import describe, simulate

EVENTS = {
    *("lost request", "late request", "refusal", "lost reply", "late reply", "failed look-up", "late look-up"),
    *("kill", "stall", "cancellation", "slow handler", "unstoppable handler", "refused authorization"),
    *("slow ledger", "ledger outage", "ledger error before a commit", "ledger error after a commit"),
    *("old turn or run delivered again", "turn delivered twice", "run restarted", "reworded retry", "fallback tool"),
    *("asked again", "wanted twice", "amount corrected", "replaced by a credit", "address changed"),
    *("deploy", "operations pruned", "second user", "second tenant", "refusals by a limit"),
    *("payment rejected", "payment taken back", "webhook out of order"),
    *("worker pass", "refused notice", "notice: run.finished"),
    *(f"{fault} webhook" for fault in ("early", "late", "doubled", "lost")),
    *(f"loop: {style}" for style in ("agent", "whole", "restarted", "trimmed", "no history")),
    *(f"operator: {action}" for action in ("approve", "deny", "reconcile", "resolve", "release")),
}

HARM_OF_BUG = {
    "no-writes": "unpaid",
    "endless-holds": "unpaid",
    "no-authorization": "unauthorized",
    "no-privacy": "leaked",
    "stale-replay": "stale",
    "seen-ignored": "doubled",
    "no-limits": "over the limit",
    "no-rejections": "misreported",
    "last-webhook-wins": "misreported",
    "no-resuming": "abandoned",
    "no-settle": "misreported",
    "no-holds": "doubled",
}


def first_failure(bug):
    """Searched for, since a change to the runtime gives each seed another schedule."""
    for seed in range(300):
        found = simulate([seed], bug=bug).failures.get(seed, ())
        if HARM_OF_BUG[bug] in dict(found):
            return seed, found
    pytest.fail(f"With the bug {bug}, no schedule fails as {HARM_OF_BUG[bug]}.")


def run_command(request, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=request.config.rootpath, capture_output=True, text=True)


def test_every_wish_is_paid_and_none_twice():
    tally = simulate(range(300))

    assert not tally.failures, describe(tally.failures)
    assert {event for event in EVENTS if not tally.counts[event]} == set()
    assert tally.counts["payments"] > tally.counts["schedules"]


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    seed, _ = first_failure(bug)

    assert not simulate([seed]).failures


def test_the_command_that_a_failure_prints_replays_it_in_another_process(request):
    seed, found = first_failure("seen-ignored")
    [command] = re.findall("Replay: python (.*)", describe({seed: found}, bug="seen-ignored"))

    replay = run_command(request, *command.split())

    trace = simulate([seed], bug="seen-ignored", verbose=True).trace
    kind, what = found[0]
    assert replay.returncode == 1
    assert replay.stdout.splitlines()[: len(trace) + 1] == [*trace, f"Seed {seed}: {kind}: {what}"]


def test_the_counts_of_two_ranges_of_seeds_add_up(request):
    printed = run_command(request, "-m", "tests.simulation", "--first", "5", "--schedules", "5", "--json")

    total = simulate(range(5)).counts
    total.update(json.loads(printed.stdout))

    del total["milliseconds of CPU"]
    assert total == simulate(range(10)).counts


def test_a_schedule_does_not_depend_on_those_before_it():
    forwards = [simulate([seed], verbose=True).trace for seed in range(15)]
    backwards = [simulate([seed], verbose=True).trace for seed in reversed(range(15))]

    assert forwards == backwards[::-1]
