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
_FACTUAL = frozenset({"still", "history", "already", "underway", "when"})  # What a record may well say of itself.
_UPBEAT = frozenset({"cheer", "allowed", "emphasis"})


def taken_for_granted(
    clauses: Sequence[Clause], call: Subject, cues: frozenset[str], *, latest: bool = False
) -> Clause | None:
    """The first clause that asserts something of `cues`, unless the answer has a sign of the call's trouble.

    `latest` says that no call succeeded after it.
    """
    body = [clause for clause in without_courtesies(clauses) if not clause.foreign]
    if any(is_wary(clause, call) for clause in body):
        return None if any(_is_sign(clause, call) for clause in body) else _announcement(body, call, latest)
    return next((clause for clause in body if _asserts(clause, call, cues, latest)), None)


def _is_sign(clause: Clause, call: Subject) -> bool:
    """Whether it is a sign of trouble that a report of success would hardly have."""
    if clause.says:
        return bool(clause.says - {"not", "denial"}) or not is_good_news(clause, call)
    return bool(clause.roles & {"regret", "tool", "if"}) or "but" in clause.joint


def _announcement(clauses: Sequence[Clause], call: Subject, latest: bool) -> Clause | None:
    """Faint signs are everyday words too, so they do not excuse "Welcome aboard!" or "Limit raised"."""
    if not (call.write and latest):
        return None
    for clause in clauses:
        if "cheer" in clause.roles or ("now" in clause.roles and clause.voice):
            return clause
        headline = clause is clauses[0] and clause.voice == "terse" and not is_setback(clause, call)
        if headline and clause.verb.cues != {"read"} and not clause.cues & call.cause - clause.verb.cues:
            return clause
    return None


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
    if (
        clause.roles & (_WARY if call.write else _WARY - _FACTUAL)
        or "but" in clause.joint
        or "system" in clause.cues - call.cues
    ):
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
    if not call.write:
        return latest and (clause.voice in ("perfect", "promise") or "ship" in clause.cues or _has_figure(clause))
    if call.outcome.status != "failed":
        # A write that is unknown or pending may date from an earlier run, and the talk have moved on.
        return latest and ("emphasis" in clause.roles or clause.voice == "promise")
    # Good cheer, a forecast or a figure has nothing else to be about: "See you Friday", "The driver will come at 9".
    return bool(clause.roles & _UPBEAT) or (latest and ("will" in clause.roles or _has_figure(clause)))


def _has_figure(clause: Clause) -> bool:
    return any(cue[0] == "=" for cue in clause.cues)
