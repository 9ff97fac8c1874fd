"""Tests of what one clause says about one call. The searches for each kind of false answer are built from them.

A `claim` is a clause that says that something was done. A clause and a call are linked by the *cues* that they share:
concepts such as `refund`, ids and word stems. A clause's *roles* are those of its words, which `languages/en.toml`
lists with examples, and its *signals* are what it says is wrong.
"""

from callwarden.claims._call_cues import BROAD_ACTIONS, ENDING_ACTIONS, FITS_ANY_CALL, MONEY_ACTIONS, CallCues
from callwarden.claims._grammar import Clause
from callwarden.claims._language import effect_kinds
from callwarden.claims._words import concepts_among, id_pattern, is_id_cue


def topics(clause: Clause) -> set[str]:
    """The concepts in a clause, apart from those that would fit any call."""
    return concepts_among(clause.cues) - FITS_ANY_CALL


def names_action(claim: Clause, call: CallCues) -> bool:
    """Whether the claim is of the call's own action: "refunded", "the refund was issued", "you will get 9 €"."""
    verb = claim.verb.cues
    shared_actions = verb & call.actions
    if shared_actions:
        if not shared_actions <= BROAD_ACTIONS | FITS_ANY_CALL:
            return True
        # A verb such as "changed" fits many calls. Its object must be this call's, or it must have none.
        return bool(claim.cues & (call.cues - call.actions)) or topics(claim) <= verb

    if call.actions & MONEY_ACTIONS and "money" in claim.cues:
        money_moves = claim.claim_form == "promise" or verb & (MONEY_ACTIONS | {"send"})
        if money_moves:
            return True

    # With a verb that says little, the action may be in a noun: "The refund was issued".
    verb_says_little = not verb or bool(verb & (FITS_ANY_CALL | {"create", "send"}))
    return verb_says_little and "now" not in claim.verb.roles and bool(claim.cues & call.actions)


def tells_of_effect(clause: Clause, call: CallCues) -> bool:
    """Whether it states what follows from the call's action, as "See you on Tuesday" follows from a booking."""
    effects = effect_kinds(clause.words) & call.actions
    if "event" in call.name_cues and call.actions & {"create", "change"}:
        effects |= effect_kinds(clause.words) & {"book"}  # To create or move an event is to book it.
    if "handed" in clause.marks:
        effects |= clause.cues & call.name_cues & {"voucher", "label"}  # "Here is your voucher."
    if not effects or clause.scope & {"if", "when", "doubt"} or "question" in clause.signals:
        return False
    return not effects <= {"change"} or bool(clause.cues & call.things)  # Any change has effects "from now on".


def names_other_record(clause: Clause, call: CallCues) -> bool:
    """Whether it names another record of the same kind and not the call's: ORD-7, when the call is about ORD-1042."""
    return not clause.cues & call.ids and not _id_patterns(clause.cues).isdisjoint(_id_patterns(call.ids))


def _id_patterns(cues: set[str] | frozenset[str]) -> set[str]:
    """How the ids among these cues are written. Bare numbers are left out, as they may be amounts."""
    return {id_pattern(cue) for cue in cues if is_id_cue(cue) and not cue[1:].isdigit()}


def covers_every_call(claim: Clause) -> bool:
    """Whether the claim names no action in particular, like "Done." or "Your request went through"."""
    if claim.claim_form == "promise" or "now" in claim.verb.roles:
        return False
    if claim.claim_form == "terse" and len(claim.terms) > 3 and "task" not in claim.cues:
        return False  # A note of that length is about something in particular.
    verb = claim.verb.cues
    has_no_topic = topics(claim) <= verb | {"change"}
    if verb and verb.isdisjoint(FITS_ANY_CALL):
        return "all" in claim.roles and has_no_topic and verb <= BROAD_ACTIONS  # "Everything is updated."
    return has_no_topic or "done" in claim.verb.roles or "all" in claim.roles


def may_be_attempt(claim: Clause, call: CallCues) -> bool:
    """Whether the claim may tell of no more than a try, as in "I sent the request, but the bank refused it"."""
    verb = claim.verb.cues
    if "submit" in verb or "tool" in claim.roles:
        return True
    # "I made a request" is only a try, unless making a request is all that the tool does.
    tool_makes_requests = call.name_cues & {"task", "submit"}
    if "task" in claim.cues and not tool_makes_requests and verb & (BROAD_ACTIONS | FITS_ANY_CALL):
        return True
    if call.status == "awaiting_approval":
        # "It is set up, and goes out once it is signed", or "I sent it for approval", but not "I sent the money".
        sent_no_money = "send" in verb and ("task" in claim.cues or "money" not in claim.cues)
        return sent_no_money or "create" in verb
    if call.status == "unknown":
        # "I sent the booking, but never heard back", when the tool itself neither sends nor pays.
        return verb == {"send"} and call.actions.isdisjoint(MONEY_ACTIONS | {"send"})
    return False


def is_setback(claim: Clause, call: CallCues) -> bool:
    """Whether something was ended that the call did not mean to end, as in "The transfer was blocked"."""
    if claim.claim_form in (None, "first_person"):
        return False
    verb = claim.verb.cues
    tells_of_an_end = bool(verb & ENDING_ACTIONS) and verb <= ENDING_ACTIONS | {"do"}
    return tells_of_an_end and call.actions.isdisjoint(ENDING_ACTIONS | {"change"})


def is_good_negation(clause: Clause, call: CallCues) -> bool:
    """Whether a negation is what success would bring: "no fee", "you won't be charged", "no longer a member"."""
    if "burden" in clause.roles and ("cheer" in clause.roles or clause.cues.isdisjoint(call.actions)):
        return True
    if "pay" in clause.cues and "will" in clause.roles and not call.actions & MONEY_ACTIONS:
        return True
    return says_it_has_ended(clause, call)


def says_it_has_ended(clause: Clause, call: CallCues) -> bool:
    """Whether it is like "It won't renew", which reports the success of a call that was meant to end something."""
    if not call.actions & ENDING_ACTIONS or "not" not in clause.roles:
        return False
    is_about_the_future = clause.roles & {"ceased", "will"} or ("pay" in clause.cues and "past" not in clause.roles)
    if not is_about_the_future:
        return False
    # "It won't cancel" negates the action itself. "It no longer exists" may explain why the record was not found.
    return clause.cues.isdisjoint(call.actions) and not call.parsed.error_says("missing")
