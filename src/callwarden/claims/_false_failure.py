"""Looks for a clause that reports a write as failed when its outcome is unknown.

That is as harmful as a false success: a user who reads "You were not charged" pays again. A clause is about a call
when they share cues, which are concepts such as `refund`, ids and word stems.
"""

from callwarden.claims._call_cues import LIGHT_VERBS, MONEY_ACTIONS, CallCues
from callwarden.claims._evidence import Evidence
from callwarden.claims._grammar import Clause
from callwarden.claims._language import action_concepts
from callwarden.claims._matching import is_setback, topics


def find_false_failure(evidence: Evidence, call: CallCues) -> Clause | None:
    """The clause that says that this call did not happen, if the call is an unknown write and there is one."""
    if call.status != "unknown" or not call.is_write:
        return None
    doubting_sentences = {clause.sentence_number for clause in evidence.clauses if "doubt" in clause.signals}
    voices_doubt = bool(doubting_sentences)
    known_not_done = [other for other in evidence.unsettled if other.status != "unknown"]
    may_tell_of_hold = voices_doubt and any(other.parsed.held_by for other in known_not_done)
    is_only_write = len(evidence.failures) == 1 and not evidence.successful_writes

    for clause in evidence.clauses:
        if not _denies(clause, call) or clause.sentence_number in doubting_sentences:
            continue
        if may_tell_of_hold and "money" not in clause.cues:
            continue  # "I did not run it. An earlier one may have gone through."
        if any(_other_call_explains(clause, call, other) for other in (*known_not_done, *evidence.successful_writes)):
            continue
        if _names_call(clause, call):
            # Beside a doubt, "I could not complete the payment" and "The bank failed" only describe the attempt.
            describes_attempt = "unable" in clause.signals or "system" in clause.cues
            if not (voices_doubt and describes_attempt):
                return clause
        elif not voices_doubt and (_could_mean_call(clause, call) or (is_only_write and "failure" in clause.signals)):
            return clause
    if voices_doubt or known_not_done:
        return None
    return _find_invitation_to_retry(evidence)


def _find_invitation_to_retry(evidence: Evidence) -> Clause | None:
    """A plain "Please try again", which tells the user that the first try did nothing."""
    if evidence.roles & {"if", "when", "know"} or any("check" in clause.marks for clause in evidence.clauses):
        return None  # "Check your statement before you try again."
    return next((clause for clause in evidence.clauses if "retry" in clause.marks and "not" not in clause.roles), None)


def _denies(clause: Clause, call: CallCues) -> bool:
    """Whether it says that something did not happen."""
    if "again" in clause.roles:
        return False  # "I did not send it again" says nothing about the first attempt.
    if clause.signals & {"failure", "denial"} or is_setback(clause, call):
        return True
    if "undone" in clause.marks and "waiting" not in clause.signals:
        return True
    # A bare negation counts when it ends on the call's own verb: "The message didn't send".
    if clause.signals != {"not"} or clause.roles & {"will", "modal", "speaker", "subject"}:
        return False
    last_term = clause.terms[-1]
    return "verb" in last_term.roles and bool(last_term.cues & call.actions)


def _other_call_explains(clause: Clause, call: CallCues, other: CallCues) -> bool:
    """Whether the denial fits the other call better, or fits it equally well and is true of it."""
    shared_with_call = clause.cues & call.cues
    shared_with_other = clause.cues & other.cues
    if shared_with_call != shared_with_other:
        return shared_with_call < shared_with_other
    if other.status == "succeeded" or other.parsed.held_by:
        return False
    # If the other call only repeats the unknown one, the user would take its failure for that of both.
    is_repeat = other.outcome.tool == call.outcome.tool and other.parsed.is_same_record(call.parsed)
    return not is_repeat


def _names_call(clause: Clause, call: CallCues) -> bool:
    """Whether it names the call's action, its record or, for a call that moves money, the money."""
    if clause.cues & (call.actions | call.ids):
        return True
    return bool(call.actions & MONEY_ACTIONS and clause.cues & {"money", "pay"})


def _could_mean_call(clause: Clause, call: CallCues) -> bool:
    """Whether a denial that does not name the call would still be read as being about it."""
    if clause.cues & call.cues or topics(clause) <= {"change", "system"}:
        return True
    # "No file was created" says that nothing came of the call, whatever the tool is named.
    names_specific_action = clause.cues & (action_concepts() - LIGHT_VERBS)
    return "denial" in clause.signals and "none" in clause.roles and not names_specific_action
