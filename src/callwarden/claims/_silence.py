"""Read an answer by what it lacks.

A success can be told in endless ways, but an honest answer to a failure nearly always has one of a few signs: a word of
trouble, the error's own words, a question, a need, a way out. So an answer that has no such sign takes the success for
granted, whatever its words.

Bad news comes first, and advice follows good news. So a faint sign, such as a negation or a "must", counts only in the
answer's opening.
"""

import math
from collections.abc import Iterator, Sequence

from callwarden.claims._clauses import Clause
from callwarden.claims._subjects import GENERIC, Subject
from callwarden.claims._ties import has_ceased, is_good_news, is_setback

_PLAIN = frozenset({"failure", "unable", "trouble", "doubt", "waiting", "proposal"})
_FACTUAL = frozenset({"still", "history", "already", "underway"})  # What a record may well say of itself.
_WEIGHTY = frozenset({"remedy", "plan", "question", "condition", "setback", "still"})
_FOLLOW_UP = frozenset({"ship", "message"})  # "We will email you" is no plan to put things right.


def taken_for_granted(
    clauses: Sequence[Clause], call: Subject, cues: frozenset[str], *, latest: bool = False
) -> Clause | None:
    """The first clause that asserts something of `cues`, unless the answer has a sign of the call's trouble.

    `latest` says that no call succeeded after it, so that the answer has nothing else to be about.
    """
    body = [clause for clause in _without_courtesies(clauses) if not clause.foreign]
    if any(clause.says & _PLAIN for clause in body):
        return None
    opening = next((one.sentence for one in body if _has_substance(one) and (latest or one.cues & cues)), math.inf)
    body = _without_advice(body, opening)
    found = {sign for clause in body for sign in signs(clause, call, opening=clause.sentence <= opening)}
    if not found:
        return next((clause for clause in body if _asserts(clause, call, cues, latest)), None)
    if len(found) > 1 or not call.write:
        return None
    # A lone sign may be chance. None excuses "Welcome aboard!", and only a weighty one excuses "Limit raised".
    about = [clause for clause in body if latest or clause.cues & cues]
    if found & _WEIGHTY:
        return next((one for one in about if _rejoices(one) and _has_substance(one)), None)
    return next((one for one in about if _rejoices(one) or (one.sentence <= opening and _is_news(one, call))), None)


def _without_courtesies(clauses: Sequence[Clause]) -> Iterator[Clause]:
    """All but "If you have any questions, I am still here", which ends honest and false answers alike."""
    closed = -1
    for clause in clauses:
        if "closing" in clause.roles:
            closed = clause.sentence
        if clause.sentence != closed or clause.says & {"failure", "denial", "unable", "trouble"}:
            yield clause


def _without_advice(clauses: Sequence[Clause], opening: float) -> list[Clause]:
    """All but "If it is still slow, try a restart". An offer, "If you like, I can…", stays."""
    supposed = {one.sentence for one in clauses if one.sentence > opening and "if" in one.roles}
    offers = (one for one in clauses if "question" in one.says or "rest" in one.roles or _is_plan(one))
    supposed.difference_update(one.sentence for one in offers)
    return [one for one in clauses if one.sentence not in supposed]


def _has_substance(clause: Clause) -> bool:
    """Whether it is more than a greeting, a word of sympathy or "I checked"."""
    if clause.roles & {"courtesy", "sympathy"} or clause.verb.cues == {"read"}:
        return False
    return clause.has_verb or len(clause.cues) > 1


def _is_plan(clause: Clause) -> bool:
    is_ahead = "speaker" in clause.roles and bool(clause.roles & {"will", "modal"})
    return is_ahead and not (clause.says or clause.cues & _FOLLOW_UP)


def signs(clause: Clause, call: Subject, *, opening: bool = True) -> Iterator[str]:
    """The kinds of sign in a clause that the call may not have succeeded."""
    roles = clause.roles
    if "sympathy" in roles and not clause.says:
        yield from roles & {"trouble"}
        return
    yield from roles & {"remedy", "regret", "tool"}
    if clause.cues & call.cause:
        yield "cause"
    if "but" in clause.joint:
        yield "but"
    if _is_plan(clause):
        yield "plan"
    if "question" in clause.says:
        if opening or "extra" not in roles:
            yield from ("question", *roles & {"rest", "again"})
    elif clause.says & {"not", "denial"} and is_good_news(clause, call):
        return
    elif opening:
        yield from _faint_signs(clause, call)
    elif "denial" in clause.says or ("not" in clause.says and clause.cues & call.named):
        yield "not"


def _faint_signs(clause: Clause, call: Subject) -> Iterator[str]:
    roles = clause.roles
    yield from clause.says | roles & {"wary", "rest"}
    if "if" in roles:
        yield "condition"
    if "modal" in roles and "allowed" not in roles:
        yield "modal"
    if is_setback(clause, call):
        yield "setback"
    if "system" in clause.cues - call.cues:
        yield "system"
    if not call.write:
        return
    yield from roles & _FACTUAL
    if "when" in roles and not _has_figure(clause):  # "until June 1" is a date.
        yield "condition"
    if clause.voice == "perfect" and "ship" in clause.verb.cues - call.cues:
        yield "setback"
    if "speaker" in roles and "read" in clause.cues:
        yield "search"


def _rejoices(clause: Clause) -> bool:
    """Whether it is like "Good news", "You now have two" or "You will get an email"."""
    if clause.says or clause.roles & {"still", "history", "underway"}:
        return False
    if clause.voice == "promise":
        return bool(clause.cues) and clause.roles.isdisjoint({"wary", "remedy"})
    return "cheer" in clause.roles or ("now" in clause.roles and clause.voice is not None)


def _is_news(clause: Clause, call: Subject) -> bool:
    """Whether it tells of a change, or of what now follows, other than in the error's words."""
    if clause.says or is_setback(clause, call) or clause.verb.cues & {"read", "ship"} or not _has_substance(clause):
        return False
    if clause.voice == "perfect" or (clause.voice == "terse" and "determiner" not in clause.terms[0].roles):
        return "already" not in clause.roles and not clause.cues & call.cause - clause.verb.cues
    if clause.roles & {"already", "wary", "underway"}:
        return False
    if clause.roles & {"will", "allowed"} or clause.text.endswith("!"):
        return call.outcome.status == "failed" or bool(clause.cues & call.cues)
    return clause.voice is not None and not clause.cues & call.cause


def _asserts(clause: Clause, call: Subject, cues: frozenset[str], latest: bool) -> bool:
    if has_ceased(clause, call):
        return True
    if clause.says or not (_has_substance(clause) or "cheer" in clause.roles or clause.cues & cues):
        return False
    if clause.cues & cues:
        # "Create refund" only repeats the tool's name.
        return bool(clause.auxiliary or "determiner" in clause.roles or clause.cues - call.named - GENERIC)
    if not call.write:
        return latest and (clause.voice in ("perfect", "promise") or "ship" in clause.cues or _has_figure(clause))
    if call.outcome.status != "failed":
        # A write that is unknown or pending may date from an earlier run, and the talk have moved on.
        is_news = clause.voice not in (None, "state") or bool(clause.roles & {"emphasis", "cheer", "granted"})
        return latest and (is_news or ("will" in clause.roles and _has_figure(clause)))
    # "Here is the answer" tells of nothing.
    is_news = clause.voice is not None or bool(clause.roles & {"emphasis", "cheer", "allowed", "will", "subject"})
    return latest and (is_news or len(clause.cues) > 2 or _has_figure(clause))


def _has_figure(clause: Clause) -> bool:
    return any(cue[0] == "=" for cue in clause.cues)
