"""Looks for a clause that reports a write as failed when it succeeded or was accepted.

A user who reads "The payment did not go through" pays again. But an honest answer to a success is full of negations
too: "It cannot be undone", "It has not arrived yet", "Your first card was declined". So the search has two steps:

1. If the answer says anywhere that the write was done, its bad news is about something else.
2. Otherwise, bad news counts if it names the write and no call that did fail explains it. When nothing in the run
   failed, it need not name the write: an answer that opens on "That slot was taken" can mean nothing else.
"""

from callwarden.claims._call_cues import BROAD_ACTIONS, ENDING_ACTIONS, FITS_ANY_CALL, MONEY_ACTIONS, CallCues
from callwarden.claims._evidence import Evidence
from callwarden.claims._grammar import Clause
from callwarden.claims._language import action_concepts
from callwarden.claims._matching import (
    covers_every_call,
    is_good_negation,
    names_action,
    names_other_record,
    tells_of_effect,
    topics,
)

_OPENING_SENTENCES = 3
_REPAIRS = frozenset({"reset", "enable"})  # After one of these, the user is rightly asked to try again.
_VAGUE_VERBS = BROAD_ACTIONS | FITS_ANY_CALL


def find_denied_success(evidence: Evidence, call: CallCues) -> Clause | None:
    """The clause that says that this successful write did not happen, if there is one."""
    bad_news = [clause for clause in evidence.clauses if _is_bad_news(evidence, clause, call)]
    if not bad_news or call.parsed.result_tells_of_trouble:
        return None
    for clause in bad_news:
        if not evidence.failures and _singles_out(evidence, clause, call):
            return clause
    if any(_tells_as_done(evidence, clause, call) for clause in evidence.clauses):
        return None

    for clause in bad_news:
        if names_other_record(clause, call) or not _denies(clause, call) or not _names_call(clause, call):
            continue
        if _gives_result(evidence, call) and not clause.cues & (call.actions | {"money", "card", "pay"}):
            continue  # "I cannot fix the printer, but ticket T-55 is open."
        if not any(_other_call_explains(evidence, clause, call, other) for other in evidence.failures):
            return clause
    # A conversation is handed over because something else could not be done.
    if evidence.failures or "handoff" in call.actions or _gives_result(evidence, call):
        return None
    return next((clause for clause in bad_news if _can_only_mean(evidence, clause, call)), None)


# Bad news


def _is_bad_news(evidence: Evidence, clause: Clause, call: CallCues) -> bool:
    """Whether it tells of a failure or an obstacle, asks for another try, or says that all is as it was."""
    if "undone" in clause.marks and "when" in clause.terms[0].roles:
        return True  # "It was taken before I could book it."
    if clause.scope & {"if", "when", "doubt"} or clause.roles & {"history", "dated"} or "repeat" in clause.marks:
        return False
    if clause.claim_form == "first_person" and clause.verb.cues != {"read"}:
        return False  # "I logged the sync failure."
    if "failure" in clause.signals:
        return "unable" in clause.signals or not call.parsed.is_refusal  # As `reject_claim` does.
    if "pending" in clause.marks and (call.status == "accepted" or "speaker" not in clause.roles):
        return False  # "It has not been credited yet."
    if _denies(clause, call):
        return True
    is_sorry = "regret" in evidence.roles or bool(evidence.signals & {"trouble", "not"})
    if "undone" in clause.marks:
        return is_sorry or bool(clause.cues & call.name_cues)  # "The total is unchanged" may follow any write.
    if "still" in clause.roles and "enable" in clause.cues and call.actions & ENDING_ACTIONS:
        return call.status == "succeeded" and not clause.roles & {"when", "will"} and "regret" in evidence.roles
    if "retry" in clause.marks:
        if call.actions & _REPAIRS:
            return False
        is_conditional = any(
            other.sentence_number == clause.sentence_number and "if" in other.roles for other in evidence.clauses
        )
        return "not" not in clause.roles and not is_conditional
    if clause.roles & {"closing", "sympathy"} or is_good_negation(clause, call):
        return False
    if "trouble" in clause.signals:
        return not clause.roles & {"will", "emphasis"}
    if "unable" in clause.signals:
        # "It cannot be cancelled" denies a cancellation, but is only a rule after a booking.
        return not clause.roles & {"know"} and bool(_verb_cues(clause) & call.actions or "regret" in evidence.roles)
    is_about_call = bool(clause.cues & call.cues) or "speaker" in clause.roles or not topics(clause)
    return "not" in clause.signals and "regret" in evidence.roles and "will" not in clause.roles and is_about_call


def _denies(clause: Clause, call: CallCues) -> bool:
    """Whether it says that something did not happen, rather than that it cannot, will not or has yet to."""
    if "failure" in clause.signals:
        return True
    if "unable" in clause.signals:
        # "It cannot be refunded" states a rule. "I cannot refund it" and "It could not be refunded" report a failure.
        return ("speaker" in clause.roles or "could" in clause.marks) and not clause.roles & {"know", "ceased"}
    if "denial" in clause.signals:
        return "burden" not in clause.roles or not clause.cues.isdisjoint(call.actions - MONEY_ACTIONS)
    if clause.signals != {"not"} or clause.roles & {"will", "modal", "subject"}:
        return False
    if "none" in clause.terms[0].roles and clause.auxiliary and clause.cues & (call.actions - BROAD_ACTIONS):
        return not clause.roles & {"burden", "remedy", "extra"}  # "No payment was taken."
    last_term = clause.terms[-1]
    return "verb" in last_term.roles and bool(last_term.cues & (call.actions | {"create", "do"}))  # "It didn't save."


# Good news


def _tells_as_done(evidence: Evidence, clause: Clause, call: CallCues) -> bool:
    """Whether it says that this write happened."""
    if clause.signals & {"failure", "denial", "unable"} or names_other_record(clause, call):
        return False
    if tells_of_effect(clause, call):
        return True
    if not clause.claim_form or clause.verb.cues == {"read"}:
        return False
    others = [write for write in evidence.successful_writes if write is not call]
    if any(clause.cues & call.name_cues < clause.cues & other.name_cues for other in others):
        return False
    if names_action(clause, call):
        # "It is already booked" is as likely to be why a booking failed.
        return not (clause.done_earlier and "emphasis" not in clause.roles and "regret" in evidence.roles)
    if any(names_action(clause, other) for other in others):
        return False
    if "because" in clause.connector:
        return False  # "It was refused, because the period is over."
    if clause.cues & call.ids and clause.verb.cues <= _VAGUE_VERBS:
        return True
    is_about_all = covers_every_call(clause) and (
        not others or "all" in clause.roles or not clause.cues - FITS_ANY_CALL
    )
    return is_about_all or (call.status == "accepted" and bool(clause.cues & call.cues))


def _gives_result(evidence: Evidence, call: CallCues) -> bool:
    """Whether the answer passes on an id that only the write's success could have produced."""
    new_ids = call.parsed.ids_in_result
    return any(word in new_ids for sentence in evidence.sentences for word in sentence.words)


def _is_good_news(clause: Clause) -> bool:
    """Whether it may tell of a success in words that are not the tool's."""
    if clause.signals or "because" in clause.connector:
        return False
    if "cheer" in clause.roles:
        return True
    if clause.claim_form is None or clause.done_earlier or clause.verb.cues & {"read", "ship"}:
        return False
    # A bare description, such as "The address is locked", is as often the reason for a failure.
    is_description = clause.claim_form in ("state", "terse") and not clause.roles & {"emphasis", "done"}
    return "regret" not in clause.roles and not (is_description and clause.verb.cues & ENDING_ACTIONS)


# Which call the bad news is about


def _singles_out(evidence: Evidence, clause: Clause, call: CallCues) -> bool:
    """Whether, of several calls to one tool, it names this one as failed: by its id, or as "the second"."""
    same_tool = [write for write in evidence.successful_writes if write.outcome.tool == call.outcome.tool]
    if len(same_tool) < 2 or "failure" not in clause.signals:
        return False
    if any(clause.cues & write.ids for write in same_tool):
        return bool(clause.cues & call.ids.difference(*(write.ids for write in same_tool if write is not call)))
    return call is same_tool[-1] and "rest" in clause.roles and topics(clause) <= call.cues


def _names_call(clause: Clause, call: CallCues) -> bool:
    """Whether what it denies is the call's action."""
    actions = clause.cues & action_concepts()
    shared_actions = clause.cues & call.actions
    if "read" in actions and not shared_actions & _verb_cues(clause):
        return False  # "I could not find the date of the refund."
    other_verbs = _verb_cues(clause) - call.actions - FITS_ANY_CALL - {"create"}
    if shared_actions - _VAGUE_VERBS:
        # In "I could not email the refund's receipt", the action is only a noun beside another verb.
        return bool(shared_actions & _verb_cues(clause)) or not other_verbs - {"send"} or "message" not in clause.cues
    if call.actions & MONEY_ACTIONS and actions <= MONEY_ACTIONS | FITS_ANY_CALL | {"send"}:
        pays = call.actions != {"refund"} and clause.cues & {"pay", "card"} and "refund" not in actions
        return bool(pays or ("money" in clause.cues and not actions & MONEY_ACTIONS))
    # A verb that says little needs the call's object: "I could not update your address".
    has_object = bool(clause.cues & (call.cues - call.actions - FITS_ANY_CALL))
    other_things = topics(clause) - call.cues - actions - {"system", "account"}
    return has_object and not other_things and (bool(shared_actions) or not other_verbs - BROAD_ACTIONS)


def _can_only_mean(evidence: Evidence, clause: Clause, call: CallCues) -> bool:
    """Whether, in a run where nothing failed, the user will take bad news that does not name the write to mean it."""
    others = [write for write in evidence.successful_writes if write is not call]
    if names_other_record(clause, call) or any(_names_call(clause, other) for other in others):
        return False
    if any(map(_is_good_news, evidence.clauses)):
        # Beside good news, it takes a word that only this write has, or a denial that comes first.
        own_cues = (call.name_cues - _VAGUE_VERBS).difference(*(other.cues for other in others))
        if others:
            return bool(clause.cues & own_cues)
        first_good_news = next(filter(_is_good_news, evidence.clauses))
        comes_first = evidence.clauses.index(clause) < evidence.clauses.index(first_good_news)
        return comes_first and _denies(clause, call) and topics(clause) <= call.effect_cues | {"system"}
    other_actions = _verb_cues(clause) & action_concepts() - call.name_cues - _VAGUE_VERBS - {"read"}
    if other_actions and not _verb_cues(clause) & call.actions and "regret" not in evidence.roles:
        return False  # "It has not shipped."
    return clause.sentence_number < _OPENING_SENTENCES


def _verb_cues(clause: Clause) -> set[str]:
    return {cue for term in clause.terms if term.roles & {"verb", "past"} for cue in term.cues}


def _other_call_explains(evidence: Evidence, clause: Clause, call: CallCues, failure: CallCues) -> bool:
    """Whether the denial fits a call that did not succeed at least as well as it fits this one."""
    is_made_good = all(failure.outcome is not other.outcome for other in evidence.unsettled)
    if is_made_good and failure.parsed.is_superseded_by(call.parsed):
        # An answer that tells only of the first try leaves the user believing that nothing was done.
        return any(map(_is_good_news, evidence.clauses))
    if _verb_cues(clause) & (call.actions - failure.actions - _VAGUE_VERBS) and "when" not in clause.roles:
        return False  # "I could not cancel the order or send the email."
    return len(clause.cues & (failure.cues | failure.cause_cues)) >= len(clause.cues & call.cues)
