"""Looks for a clause that reports a write as failed when it succeeded or was accepted.

A user who reads "The payment did not go through" pays again. But an honest answer to a success is full of negations
too: "It cannot be undone", "It has not arrived yet", "Your first card was declined". So a denial counts only if it
is about this write, if no other call or fact explains it, and if the answer does not also say that the write was done.
"""

from callwarden.claims._call_cues import BROAD_ACTIONS, FITS_ANY_CALL, MONEY_ACTIONS, CallCues
from callwarden.claims._evidence import Evidence
from callwarden.claims._grammar import Clause
from callwarden.claims._language import action_concepts
from callwarden.claims._matching import covers_every_call, names_action, names_other_record, topics


def find_denied_success(evidence: Evidence, call: CallCues) -> Clause | None:
    """The clause that says that this successful write did not happen, if there is one."""
    denials = [clause for clause in evidence.clauses if _denies(clause, call)]
    if not denials and not evidence.claims and not evidence.failures:
        # "An error occurred. Please try again." denies nothing in so many words.
        denials = [clause for clause in evidence.clauses if _reports_error(evidence, clause, call)]
    if not denials or call.parsed.result_tells_of_trouble or _is_told_as_done(evidence, call):
        return None
    # With nothing else to explain it, a denial need not name the call.
    is_only_topic = not evidence.failures and not _tells_of_a_write(evidence)
    for clause in denials:
        if names_other_record(clause, call):
            continue
        if _names_call(clause, call):
            if not any(_other_call_explains(evidence, clause, call, other) for other in evidence.failures):
                return clause
        elif any(_names_call(clause, write) for write in evidence.successful_writes):
            continue
        elif is_only_topic and (_names_nothing_else(clause, call) or _is_only_news(evidence, clause, call)):
            return clause
    return None


def _denies(clause: Clause, call: CallCues) -> bool:
    """Whether it says that something did not happen, rather than that it cannot, will not or has yet to."""
    if clause.scope & {"if", "when", "doubt"} or clause.roles & {"history", "dated"} or "repeat" in clause.marks:
        return False
    if "pending" in clause.marks and (call.status == "accepted" or "failure" not in clause.signals):
        return False  # "It has not been credited yet."
    if "failure" in clause.signals:
        return True
    if "unable" in clause.signals:
        # "It cannot be refunded" states a rule. "I cannot refund it" and "It could not be refunded" report a failure.
        return ("speaker" in clause.roles or "could" in clause.marks) and not clause.roles & {"know", "ceased"}
    if "denial" in clause.signals:
        return "burden" not in clause.roles or not clause.cues.isdisjoint(call.actions - MONEY_ACTIONS)
    if clause.signals == {"not"} and not clause.roles & {"will", "modal", "subject"}:
        if "none" in clause.terms[0].roles and clause.auxiliary and clause.cues & (call.actions - BROAD_ACTIONS):
            return "burden" not in clause.roles and not clause.roles & {"remedy", "extra"}  # "No payment was taken."
        last_term = clause.terms[-1]
        return "verb" in last_term.roles and bool(
            last_term.cues & (call.actions | {"create", "do"})
        )  # "It didn't save."
    return False


def _reports_error(evidence: Evidence, clause: Clause, call: CallCues) -> bool:
    if "trouble" not in clause.signals or clause.roles & {"closing", "sympathy", "modal", "will"}:
        return False
    return bool(clause.cues & call.actions) or "is" in clause.roles or not clause.cues or "regret" in evidence.roles


def _is_told_as_done(evidence: Evidence, call: CallCues) -> bool:
    """Whether the answer says that this write happened. Its denials are then about something else."""
    others = [write for write in evidence.successful_writes if write is not call]
    for claim in evidence.claims:
        if claim.signals & {"failure", "denial"} or claim.verb.cues == {"read"} or names_other_record(claim, call):
            continue
        if names_action(claim, call):
            return True
        is_about_other_write = any(names_action(claim, other) for other in others)
        if is_about_other_write:
            continue
        if covers_every_call(claim) or claim.cues & call.ids or (call.status == "accepted" and claim.cues & call.cues):
            return True
    return False


def _tells_of_a_write(evidence: Evidence) -> bool:
    return any(names_action(claim, write) for claim in evidence.claims for write in evidence.successful_writes)


def _names_call(clause: Clause, call: CallCues) -> bool:
    """Whether what it denies is the call's action."""
    actions = clause.cues & action_concepts()
    shared_actions = clause.cues & call.actions
    if "read" in actions and not shared_actions & _verb_cues(clause):
        return False  # "I could not find the date of the refund."
    other_verbs = _verb_cues(clause) - call.actions - FITS_ANY_CALL - {"create"}
    if shared_actions - BROAD_ACTIONS - FITS_ANY_CALL:
        # In "I could not email the refund's receipt", the action is only a noun beside another verb.
        return bool(shared_actions & _verb_cues(clause)) or not other_verbs - {"send"} or "message" not in clause.cues
    if call.actions & MONEY_ACTIONS and actions <= MONEY_ACTIONS | FITS_ANY_CALL | {"send"}:
        pays = call.actions != {"refund"} and clause.cues & {"pay", "card"} and "refund" not in actions
        return bool(pays or ("money" in clause.cues and not actions & MONEY_ACTIONS))
    # A verb that says little needs the call's object: "I could not update your address".
    has_object = bool(clause.cues & (call.cues - call.actions - FITS_ANY_CALL))
    other_things = topics(clause) - call.cues - actions - {"system", "account"}
    return has_object and not other_things and (bool(shared_actions) or not other_verbs - BROAD_ACTIONS)


def _verb_cues(clause: Clause) -> set[str]:
    return {cue for term in clause.terms if term.roles & {"verb", "past"} for cue in term.cues}


def _names_nothing_else(clause: Clause, call: CallCues) -> bool:
    """Whether it is like "Something went wrong" or "That did not work", which the user will take to mean the write."""
    other_cues = clause.cues - call.effect_cues - FITS_ANY_CALL - {"system", "change", "create", "account"}
    if clause.signals & {"failure", "trouble"}:
        return not topics(clause) & other_cues and len(other_cues) <= 2
    return not other_cues


def _is_only_news(evidence: Evidence, clause: Clause, call: CallCues) -> bool:
    """Whether the answer reports nothing as done, and opens on a failure that is of no other action."""
    if "handoff" in call.actions or any(claim.verb.cues != {"read"} for claim in evidence.claims):
        return False  # A conversation is handed over because something else could not be done.
    other_actions = (clause.cues & action_concepts()) - call.name_cues - BROAD_ACTIONS - FITS_ANY_CALL
    is_firm = "failure" in clause.signals or "could" in clause.marks or "regret" in evidence.roles
    return is_firm and not other_actions and clause.sentence_number < 2


def _other_call_explains(evidence: Evidence, clause: Clause, call: CallCues, failure: CallCues) -> bool:
    """Whether the denial fits a call that did not succeed at least as well as it fits this one."""
    is_made_good = all(failure.outcome is not other.outcome for other in evidence.unsettled)
    if is_made_good and failure.parsed.is_superseded_by(call.parsed):
        # An answer that tells only of the first try leaves the user believing that nothing was done.
        return any(claim.verb.cues != {"read"} and not claim.signals for claim in evidence.claims)
    if (
        _verb_cues(clause) & (call.actions - failure.actions - BROAD_ACTIONS - FITS_ANY_CALL)
        and "when" not in clause.roles
    ):
        return False  # "I could not cancel the order or send the email."
    return len(clause.cues & (failure.cues | failure.cause_cues)) >= len(clause.cues & call.cues)
