"""Looks for an answer that implies a call's success without claiming it, such as "Dr. Okafor will see you Thursday."

Success can be implied in endless ways, so this module does not try to list them. It goes by what the answer lacks.
An honest answer to a failure nearly always has a *sign of trouble*: a word of failure, the error's own words, a
question, a need or a way out. An answer that talks about the call and has no such sign takes its success for granted.

Bad news tends to come first, while good news is often followed by advice. So a weak sign, such as a negation or a
"must", counts only in the answer's *opening*, which runs to its first substantial sentence about the call.

The rules test the roles of a clause's words, which `languages/en.toml` lists with examples, and its cues: the
concepts, ids and stems in it.
"""

import math
from collections.abc import Iterator, Sequence

from callwarden.claims._call_cues import FITS_ANY_CALL, CallCues
from callwarden.claims._grammar import Clause
from callwarden.claims._matching import is_good_negation, is_setback, says_it_has_ended
from callwarden.claims._words import is_id_cue

_EXPLICIT_SIGNALS = frozenset({"failure", "unable", "trouble", "doubt", "waiting", "proposal"})
_STRONG_SIGNS = frozenset({"remedy", "plan", "question", "condition", "setback", "still"})
_STATUS_ROLES = frozenset({"still", "history", "already", "underway"})  # As in "It is still open".
_ROUTINE_FOLLOW_UPS = frozenset({"ship", "message"})  # "We will email you" is not a plan to put things right.


def find_implied_success(
    clauses: Sequence[Clause], call: CallCues, cues: frozenset[str], *, is_only_topic: bool
) -> Clause | None:
    """The first clause that takes the call's success for granted, unless the answer has signs of trouble.

    Args:
        cues: The cues that point to this call and to no other.
        is_only_topic: No other call could be what the answer is about, so a clause need not have one of `cues`.
    """

    def is_on_topic(clause: Clause) -> bool:
        return is_only_topic or bool(clause.cues & cues)

    # In a language that we cannot read, the lack of a sign would prove nothing.
    body = [clause for clause in _without_sign_off(clauses) if not clause.in_unknown_language]
    if any(clause.signals & _EXPLICIT_SIGNALS for clause in body):
        return None
    substantial = (clause.sentence_number for clause in body if _is_substantial(clause) and is_on_topic(clause))
    opening_end = next(substantial, math.inf)
    body = _without_advice(body, opening_end)

    signs: set[str] = set()
    for clause in body:
        signs.update(signs_of_trouble(clause, call, in_opening=clause.sentence_number <= opening_end))
    if not signs:
        return next((clause for clause in body if _asserts_something(clause, call, cues, is_only_topic)), None)
    if len(signs) > 1 or not call.is_write:
        return None

    # A single sign may be there by chance. It never excuses "Welcome aboard!", and only a strong one excuses a report
    # such as "Limit raised".
    for clause in filter(is_on_topic, body):
        if signs & _STRONG_SIGNS:
            if _celebrates(clause) and _is_substantial(clause):
                return clause
        elif _celebrates(clause) or (clause.sentence_number <= opening_end and _reports_change(clause, call)):
            return clause
    return None


# Parts that honest and false answers have alike


def _without_sign_off(clauses: Sequence[Clause]) -> Iterator[Clause]:
    """Leave out a sign-off such as "If you have any questions, I am still here", to the end of its sentence."""
    sign_off_sentence = None
    for clause in clauses:
        if "closing" in clause.roles:
            sign_off_sentence = clause.sentence_number
        if clause.sentence_number != sign_off_sentence or clause.signals & {"failure", "denial", "unable", "trouble"}:
            yield clause


def _without_advice(clauses: Sequence[Clause], opening_end: float) -> list[Clause]:
    """Leave out later sentences like "If it is still slow, try a restart". An offer, "If you like, I can…", stays."""
    conditional = {
        clause.sentence_number for clause in clauses if clause.sentence_number > opening_end and "if" in clause.roles
    }
    offers = {
        clause.sentence_number
        for clause in clauses
        if "question" in clause.signals or "rest" in clause.roles or _is_plan(clause)
    }
    advice = conditional - offers
    return [clause for clause in clauses if clause.sentence_number not in advice]


def _is_substantial(clause: Clause) -> bool:
    """Whether it is more than a greeting, a word of sympathy or "I checked"."""
    if clause.roles & {"courtesy", "sympathy"} or clause.verb.cues == {"read"}:
        return False
    return clause.has_verb or len(clause.cues) > 1


# Signs of trouble


def signs_of_trouble(clause: Clause, call: CallCues, *, in_opening: bool) -> Iterator[str]:
    """The kinds of sign in a clause that the call may not have succeeded. Each kind counts once in an answer."""
    roles = clause.roles
    if "sympathy" in roles and not clause.signals:
        yield from roles & {"trouble"}  # The rest of "Sorry to hear that…" is about the user's trouble.
        return
    yield from roles & {"remedy", "regret", "tool"}
    if clause.cues & call.cause_cues:
        yield "cause"
    if "but" in clause.connector:
        yield "but"
    if _is_plan(clause):
        yield "plan"

    if "question" in clause.signals:
        # A later "Would you also like a receipt?" offers something more, and is no sign.
        if in_opening or "extra" not in roles:
            yield "question"
            yield from roles & {"rest", "again"}
    elif clause.signals & {"not", "denial"} and is_good_negation(clause, call):
        return
    elif in_opening:
        yield from _weak_signs(clause, call)
    elif "denial" in clause.signals or ("not" in clause.signals and clause.cues & call.name_cues):
        yield "not"


def _weak_signs(clause: Clause, call: CallCues) -> Iterator[str]:
    """The signs that count only in the answer's opening."""
    roles = clause.roles
    yield from clause.signals
    yield from roles & {"wary", "rest"}
    if "if" in roles:
        yield "condition"
    if "modal" in roles and "allowed" not in roles:
        yield "modal"  # "You must", but not "You can".
    if is_setback(clause, call):
        yield "setback"
    if "system" in clause.cues and "system" not in call.cues:
        yield "system"
    if not call.is_write:
        return  # The signs below could all be part of the data that a read returns.

    yield from roles & _STATUS_ROLES
    if "when" in roles and not _has_number(clause):  # "Until June 1" is a date, not a condition.
        yield "condition"
    if clause.claim_form == "perfect" and "ship" in clause.verb.cues and "ship" not in call.cues:
        yield "setback"  # "It has shipped" is a common reason why an order cannot be changed.
    if "speaker" in roles and "read" in clause.cues:
        yield "search"  # "I looked for it."


def _is_plan(clause: Clause) -> bool:
    """Whether the speaker says what they will or can do next."""
    if "speaker" not in clause.roles or not clause.roles & {"will", "modal"}:
        return False
    return not clause.signals and not clause.cues & _ROUTINE_FOLLOW_UPS


# Clauses that imply success, from the most blatant to the least


def _celebrates(clause: Clause) -> bool:
    """Whether it is like "Good news", "You now have two" or "You will get an email"."""
    if clause.signals or clause.roles & {"still", "history", "underway"}:
        return False
    if clause.claim_form == "promise":
        return bool(clause.cues) and clause.roles.isdisjoint({"wary", "remedy"})
    return "cheer" in clause.roles or ("now" in clause.roles and clause.claim_form is not None)


def _reports_change(clause: Clause, call: CallCues) -> bool:
    """Whether it tells of a change, or of what follows from one, in words other than the error's."""
    if clause.signals or "already" in clause.roles or not _is_substantial(clause):
        return False
    if is_setback(clause, call) or clause.verb.cues & {"read", "ship"}:
        return False
    is_note = clause.claim_form == "terse" and "determiner" not in clause.terms[0].roles  # "Limit raised."
    if is_note or clause.claim_form == "perfect":
        return not clause.cues & (call.cause_cues - clause.verb.cues)
    if clause.roles & {"wary", "underway"}:
        return False
    if clause.roles & {"will", "allowed"} or clause.sentence_text.endswith("!"):
        return call.status == "failed" or bool(clause.cues & call.cues)
    return clause.claim_form is not None and not clause.cues & call.cause_cues


def _asserts_something(clause: Clause, call: CallCues, cues: frozenset[str], is_only_topic: bool) -> bool:
    """Whether it says anything about the call. In an answer with no sign of trouble, that is enough."""
    if says_it_has_ended(clause, call):
        return True
    if clause.signals:
        return False
    if clause.cues & cues:
        # "Create refund" only repeats the tool's name.
        goes_beyond_name = clause.cues - call.name_cues - FITS_ANY_CALL
        return bool(clause.auxiliary or "determiner" in clause.roles or goes_beyond_name)

    # The clause does not mention the call, so it must at least announce something.
    if not is_only_topic or not (_is_substantial(clause) or "cheer" in clause.roles):
        return False
    if not call.is_write:
        return clause.claim_form in ("perfect", "promise") or "ship" in clause.cues or _has_number(clause)
    if call.status != "failed":
        # An unknown or pending write may date from an earlier run, and the talk may have moved on. So it takes more.
        if clause.claim_form not in (None, "state") or clause.roles & {"emphasis", "cheer", "granted", "final"}:
            return True
        return "will" in clause.roles and _has_number(clause)
    if clause.claim_form is not None or clause.roles & {"emphasis", "cheer", "allowed", "will", "subject"}:
        return True
    return len(clause.cues) > 2 or _has_number(clause)  # "Here is the answer" tells of nothing.


def _has_number(clause: Clause) -> bool:
    """Whether it has an id, an amount or a date."""
    return any(map(is_id_cue, clause.cues))
