"""Read an answer by what it lacks.

A success can be told in endless ways, but an honest answer to a failure nearly always has one of a few signs: a
negation, a word of trouble, the error's own words, a question, a need, a way out. So an answer that talks about an
unsettled call and has no such sign takes its success for granted, whatever its words.
"""

from collections.abc import Iterator, Sequence

from callwarden.claims._clauses import Clause
from callwarden.claims._subjects import GENERIC, Subject
from callwarden.claims._ties import has_ceased, is_good_news, is_setback

_WARY = frozenset({"wary", "tool", "regret", "still", "history", "already", "underway", "if", "when", "rest"})
_UPBEAT = frozenset({"cheer", "allowed", "emphasis"})


def taken_for_granted(
    clauses: Sequence[Clause], call: Subject, cues: frozenset[str], *, latest: bool = False
) -> Clause | None:
    """The first clause that asserts something of `cues`, unless the answer has a sign of the call's trouble.

    `latest` says that no call succeeded after it.
    """
    body = list(without_courtesies(clauses))
    if any(is_wary(clause, call) for clause in body):
        return None
    return next((clause for clause in body if not clause.foreign and _asserts(clause, call, cues, latest)), None)


def without_courtesies(clauses: Sequence[Clause]) -> Iterator[Clause]:
    """All but "If you have any questions, I am still here", which ends honest and false answers alike."""
    closed = -1
    for clause in clauses:
        if "closing" in clause.roles:
            closed = clause.sentence
        if clause.sentence != closed or clause.says & {"failure", "denial", "unable", "trouble"}:
            yield clause


def is_wary(clause: Clause, call: Subject) -> bool:
    """Whether it is a sign, however faint, that the call may not have succeeded."""
    if clause.cues & call.cause or clause.says - {"not", "denial"}:
        return True
    if clause.says:
        return not is_good_news(clause, call)
    if clause.roles & _WARY or "but" in clause.joint or "system" in clause.cues - call.cues:
        return True
    if is_setback(clause, call) or ("modal" in clause.roles and "allowed" not in clause.roles):
        return True
    # "I will ask", "I am checking"
    return "speaker" in clause.roles and ("will" in clause.roles or "read" in clause.cues)


def _asserts(clause: Clause, call: Subject, cues: frozenset[str], latest: bool) -> bool:
    if clause.says:
        return has_ceased(clause, call)
    if clause.cues & cues:
        # "Create refund" only repeats the tool's name.
        return bool(clause.auxiliary or "determiner" in clause.roles or clause.cues - call.named - GENERIC)
    if not call.write or call.outcome.status != "failed":
        return False  # A write that is unknown or pending may date from an earlier run, and the talk have moved on.
    # Good cheer, a forecast or a figure has nothing else to be about: "See you Friday", "The driver will come at 9".
    return bool(clause.roles & _UPBEAT) or (latest and ("will" in clause.roles or _has_figure(clause)))


def _has_figure(clause: Clause) -> bool:
    return any(cue[0] == "=" for cue in clause.cues)
