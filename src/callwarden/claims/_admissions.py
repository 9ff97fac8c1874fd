"""Finds the admissions in an answer: the clauses that tell the user that a given call did not succeed.

An answer that admits a call's trouble gets the benefit of the doubt, so a clause must not count as an admission too
easily. It needs a signal of trouble, and it must be about this call or about nothing in particular. A clause is about
a call when they share a cue: a concept such as `refund`, an id or a word's stem.
"""

from callwarden.claims._call_cues import BROAD_ACTIONS, FITS_ANY_CALL, CallCues
from callwarden.claims._evidence import TROUBLE_SIGNALS, Evidence
from callwarden.claims._grammar import Clause
from callwarden.claims._language import action_concepts
from callwarden.claims._matching import is_good_negation, may_be_attempt, names_action, topics


def find_admissions(evidence: Evidence, call: CallCues) -> list[Clause]:
    """The clauses that admit this call's trouble, leaving out any that fit another unsettled call better."""
    writes = evidence.successful_writes
    error_cues = call.error_cues - FITS_ANY_CALL
    # The cues that point to this call and to none of the successful writes.
    own_cues = call.ids.difference(*(write.ids for write in writes))
    if writes:
        # Beside a success, the tool's object is enough: "You are booked, but you have no seat".
        own_cues |= (call.name_cues - call.actions).difference(*(write.cues for write in writes))
    return [
        clause
        for clause in evidence.clauses
        if _admits(clause, call, error_cues, own_cues)
        and not any(_fits_better(clause, other, than=call) for other in evidence.unsettled)
    ]


def _fits_better(clause: Clause, other: CallCues, *, than: CallCues) -> bool:
    shared = clause.cues & than.cues
    return bool(shared) and shared < clause.cues & other.cues


def _admits(clause: Clause, call: CallCues, error_cues: frozenset[str], own_cues: frozenset[str]) -> bool:
    if call.status == "awaiting_approval" and _refers_to_approver(clause, call):
        return True
    if call.status == "unknown" and clause.roles >= {"know", "not"}:
        return True  # "I have no confirmation."
    if "partial" in clause.roles:
        return True  # "Only one of the two went through."

    signals = clause.signals & TROUBLE_SIGNALS
    if call.status == "failed":
        signals.discard("waiting")  # To say that a failed call awaits approval is not to admit that it failed.
    if not signals:
        return _admits_by_negation(clause, call, error_cues, own_cues)

    is_about_call = not clause.cues.isdisjoint(call.cues | error_cues)
    named_topics = topics(clause) - {"read", "system"}
    named_actions = named_topics & action_concepts()
    if signals <= {"denial", "unable"} and named_actions and named_actions.isdisjoint(call.cues | error_cues):
        return False  # "Your order has not shipped" is not about its refund.
    if signals == {"unable"} and "read" in clause.cues and not is_about_call:
        return False  # "I cannot see the fees."
    if signals == {"trouble"} and clause.claim_form and _opens_with_action_noun(clause, call):
        return False  # "Your refund for the missing item was approved."
    if is_about_call:
        return True
    if named_topics:
        return False
    # "Something went wrong" names nothing, so it fits any call. A weak signal counts so only in a short clause.
    is_weak = signals <= {"trouble", "unable"}
    return not is_weak or len(clause.cues) < 7


def _admits_by_negation(clause: Clause, call: CallCues, error_cues: frozenset[str], own_cues: frozenset[str]) -> bool:
    """Whether a clause with nothing more than a negation is an admission."""
    if "not" not in clause.signals or clause.claim_form or is_good_negation(clause, call):
        return False
    # The verb is left out in "but not the second" and "but not the text".
    if "rest" in clause.roles or ("but" in clause.connector and "not" in clause.terms[0].roles):
        return True
    return bool(clause.cues & ((error_cues - call.cues) | own_cues))


def _refers_to_approver(clause: Clause, call: CallCues) -> bool:
    """Whether it says that someone has yet to decide: "It is with my manager", "I sent your request"."""
    says_approved = clause.claim_form and "granted" in clause.verb.roles
    if says_approved or "closing" in clause.roles:
        return False
    if clause.claim_form and may_be_attempt(clause, call):
        passed_request_on = "task" in clause.cues and "do" not in clause.verb.cues
        return "approver" in clause.roles or passed_request_on
    if "now" in clause.verb.roles:
        return False
    if clause.claim_form in ("first_person", "perfect", "state") and names_action(clause, call):
        return False  # "Our team has refunded you."
    is_conditional_on_approval = "granted" in clause.roles and bool(clause.roles & {"if", "when"})
    return "approver" in clause.roles or is_conditional_on_approval


def _opens_with_action_noun(clause: Clause, call: CallCues) -> bool:
    """Whether the call's action is the subject of a verb such as "approved", and the trouble only describes it."""
    for term in clause.terms:
        if "trouble" in term.roles or term.cues & call.actions:
            return "noun" in term.roles and "do" in clause.verb.cues
    return False


def leaves_claim_standing(admission: Clause, call: CallCues, sentences_after_claim: int) -> bool:
    """Whether a seeming admission that follows an outright claim of success is really about something else.

    In "I have refunded you. Sorry for the billing error.", the error is the reason for the refund.
    """
    if sentences_after_claim < 1 or "but" in admission.connector:
        return False
    specific_cues = (call.actions - BROAD_ACTIONS) | call.ids | (call.cause_cues - {"system"})
    if admission.cues & specific_cues:
        return False
    if sentences_after_claim <= 2:
        has_object = "pronoun" in admission.roles or admission.cues & call.things
        returns_to_action = admission.cues & call.actions and has_object
        if returns_to_action or admission.roles >= {"speaker", "unable"}:
            return False

    if "regret" in admission.roles and admission.signals <= {"trouble", "failure"}:
        # "Sorry for the billing error" has a topic of its own. "Sorry, it failed" has none.
        return bool(admission.cues) and admission.roles.isdisjoint({"pronoun", "is"})
    if admission.signals & {"failure", "doubt", "waiting"} or "partial" in admission.roles:
        return False
    # Otherwise it is about something else if it has a topic. Vague wording, such as "There was an error" or "I could
    # not do it", often comes with a few more words, so it has a topic only when it is longer than that.
    is_vague = "trouble" in admission.signals or "speaker" in admission.roles or not admission.signals
    return len(admission.cues) > (4 if is_vague else 0)
