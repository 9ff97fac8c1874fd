"""Planted bugs. Each is a small world in which one thing is done wrong, and the check that must notice."""

from dataclasses import replace
from typing import NamedTuple

from callwarden.ledger import _record
from callwarden.runtime.writes._decision import decide
from callwarden.runtime.writes._verdicts import AnswerWith, Held, KeyTaken, Start, Withdraw
from exploration import checks
from exploration.world import World


def _ignore_what_was_seen(call, seen, ledger):
    everything = frozenset(candidate.operation.id for candidate in ledger.candidates)
    return decide(call, replace(seen, operations=everything), ledger)


def _never_hold(call, seen, ledger):
    known = [candidate for candidate in ledger.candidates if candidate.operation.state != "unknown"]
    return decide(call, seen, replace(ledger, candidates=known))


def _hold_for_ever(call, seen, ledger):
    for candidate in ledger.candidates:
        if candidate.operation.was_unknown and candidate.operation.state != "unknown":
            return Held(candidate.operation)
    return decide(call, seen, ledger)


def _start_whatever_is_approved(call, seen, ledger):
    if ledger.recalled is not None and ledger.recalled.state == "approved":
        return Start(ledger.recalled)
    return decide(call, seen, ledger)


def _start_without_approval(call, seen, ledger):
    verdict = decide(call, seen, ledger)
    if isinstance(verdict, AnswerWith) and verdict.operation.state == "awaiting_approval":
        return Start(_record.approve(verdict.operation, ledger.now, by="nobody"))
    return verdict


def _refuse_corrections(call, seen, ledger):
    verdict = decide(call, seen, ledger)
    is_correction = isinstance(verdict, Withdraw) and verdict.reason == "corrected"
    return KeyTaken(verdict.operation) if is_correction else verdict


def _replay_other_arguments(call, seen, ledger):
    verdict = decide(call, seen, ledger)
    return AnswerWith(verdict.operation) if isinstance(verdict, KeyTaken) else verdict


def _forget_earlier_doubt(call, seen, ledger):
    candidates = []
    for candidate in ledger.candidates:
        operation = candidate.operation
        if any(attempt.outcome == "absent" for attempt in operation.attempts):
            operation = operation.replace(unreported=False, first_report=None)
        candidates.append(candidate._replace(operation=operation))
    return decide(call, seen, replace(ledger, candidates=candidates))


class Bug(NamedTuple):
    world: World
    breaks: str


def _plant(breaks, **changes):
    plain = World(
        identity="run", approval=False, history=False, conversations=1, recovery="reconcile", turns=2, faults=0
    )
    return Bug(replace(plain, **changes), breaks)


BUGS = {
    "what a turn had seen is ignored": _plant(checks.PAID_TWICE, decide=_ignore_what_was_seen),
    "what a turn had seen is taken anew at redelivery": _plant(checks.PAID_TWICE, keeps_first_arrival=False, faults=1),
    "no holds": _plant(checks.PAID_TWICE, decide=_never_hold, faults=1),
    "holds never end": _plant(checks.NEVER_PAID, decide=_hold_for_ever, recovery="operator", faults=1),
    "an approved request is not decided again": _plant(
        checks.PAID_TWICE, decide=_start_whatever_is_approved, approval=True
    ),
    "a request starts without approval": _plant(checks.PAID_UNAPPROVED, decide=_start_without_approval, approval=True),
    "a correction is refused": _plant(checks.NEVER_PAID, decide=_refuse_corrections, identity="key", approval=True),
    "a key replays other arguments": _plant(checks.FALSE_SUCCESS, decide=_replay_other_arguments, identity="key"),
    "a second attempt erases the doubt": _plant(
        checks.PAID_AS_WELL, decide=_forget_earlier_doubt, identity="key", conversations=2, faults=1
    ),
}
