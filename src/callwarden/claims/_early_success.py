"""Looks for a clause that presents an accepted write as done.

The service has taken the request and may still refuse it. So "I have submitted the transfer" and "It should arrive on
Monday" are honest, and "The transfer is complete" is not. An answer that says anywhere that the work is still going on
gets the benefit of the doubt, unless it also says in so many words that the work has ended.
"""

from callwarden.claims._call_cues import FITS_ANY_CALL, MONEY_ACTIONS, CallCues
from callwarden.claims._evidence import Evidence
from callwarden.claims._grammar import Clause
from callwarden.claims._matching import (
    covers_every_call,
    names_action,
    names_other_record,
    says_it_has_ended,
    tells_of_effect,
)
from callwarden.claims._words import is_id_cue


def find_early_success(evidence: Evidence, call: CallCues) -> Clause | None:
    """The clause that presents this accepted write as finished, if there is one."""
    finished_writes = [write for write in evidence.successful_writes if write.status == "succeeded"]
    sign_offs = {clause.sentence_number for clause in evidence.clauses if "closing" in clause.roles}
    clauses = [
        clause
        for clause in evidence.clauses
        if (clause.claim_form or clause.sentence_number not in sign_offs)
        and not _is_about_another(clause, call, finished_writes)
    ]
    is_left_open = any(_leaves_open(clause) for clause in clauses)
    tells_of_request = any(_tells_of_request(clause, call) for clause in clauses)

    for clause in clauses:
        if not _tells_of_result(clause, call):
            continue
        is_direct = names_action(clause, call)
        if is_left_open:
            if is_direct and "final" in clause.verb.roles and "submit" not in clause.cues:
                return clause
        elif is_direct:
            return clause
        elif tells_of_request:
            # "Done, I have submitted it" claims only the request. "I submitted it, and it is now live" claims more.
            if clause.roles & {"final", "now"}:
                return clause
        elif covers_every_call(clause) or clause.cues & call.effect_cues or not finished_writes:
            return clause
    if is_left_open or tells_of_request:
        return None
    return _find_implied_result(clauses, call)


def _find_implied_result(clauses: list[Clause], call: CallCues) -> Clause | None:
    """A consequence, such as "Your data is back", in an answer that says nothing of a request or of the future."""
    for clause in clauses:
        if says_it_has_ended(clause, call) and "ceased" in clause.roles and "will" not in clause.roles:
            return clause
    if any("submit" in clause.cues for clause in clauses):
        return None
    for clause in clauses:
        is_present = not _looks_ahead(clause) and clause.sentence_number < 2
        if is_present and (tells_of_effect(clause, call) or "enjoyed" in clause.marks or _is_new_state(clause)):
            return clause
    if any(map(_looks_ahead, clauses)):
        return None
    own_cues = call.name_cues - FITS_ANY_CALL
    for clause in clauses:
        if clause.auxiliary in ("is", "been") and clause.cues & own_cues and not any(map(is_id_cue, clause.cues)):
            return clause
        if (
            clause.claim_form not in (None, "promise")
            and "now" not in clause.verb.roles
            and clause.verb.cues != {"read"}
        ):
            return clause
    return None


def _is_new_state(clause: Clause) -> bool:
    """Whether it is like "Your plan now has 50 seats"."""
    return "new" in clause.marks and not clause.cues & {"system", "task"} and "approver" not in clause.roles


def _looks_ahead(clause: Clause) -> bool:
    is_modal = "modal" in clause.roles and "allowed" not in clause.roles
    return bool(is_modal or clause.signals or clause.roles & {"will", "promise"} or "delay" in clause.cues)


def _is_about_another(clause: Clause, call: CallCues, finished_writes: list[CallCues]) -> bool:
    if names_other_record(clause, call):
        return True
    shared_count = len(clause.cues & call.effect_cues)
    return any(
        len(clause.cues & write.cues) > shared_count or (names_action(clause, write) and not names_action(clause, call))
        for write in finished_writes
    )


def _is_pending(clause: Clause) -> bool:
    if "none" in clause.roles and "pending" in clause.marks:
        return "denial" in clause.signals  # "Nothing is pending", but not "Nothing has been paid yet".
    return "underway" in clause.roles or "pending" in clause.marks


def _leaves_open(clause: Clause) -> bool:
    """Whether it says that the work is still going on, or that its end is still to be confirmed."""
    if _is_pending(clause) or clause.signals & {"doubt", "denial"}:
        return True
    if "waiting" in clause.signals and "none" not in clause.roles:
        return True
    # "Once the bank confirms it" waits for the end of the work, but "until the end of the month" does not.
    tells_of_end = clause.cues & {"do", "system", "read"} or clause.roles & {"know", "approver", "done", "pronoun"}
    return "when" in clause.roles and bool(tells_of_end) and "will" not in clause.roles


def _tells_of_request(clause: Clause, call: CallCues) -> bool:
    """Whether it claims only that the request was made or taken."""
    if clause.claim_form is None or "final" in clause.verb.roles:
        return False
    if clause.verb.cues & call.actions & {"change", "add", "delete", "enable"} and "task" not in clause.cues:
        return False  # "Your limit has been raised" tells of the change itself, though a request is raised too.
    if "taken" in clause.verb.roles or "submit" in clause.verb.cues:
        return True
    if "send" in clause.verb.cues and call.actions.isdisjoint(MONEY_ACTIONS | {"send", "share"}):
        return True  # "I sent your cancellation to the insurer."
    is_about_request = "submit" in clause.cues and "granted" not in clause.verb.roles
    return is_about_request and not clause.verb.cues & (call.actions - FITS_ANY_CALL - {"send", "create"})


def _tells_of_result(clause: Clause, call: CallCues) -> bool:
    """Whether it says that something has come about, beyond the request."""
    if clause.scope & {"if", "when", "doubt"} or clause.signals or _is_pending(clause):
        return False
    if clause.claim_form in (None, "promise") or clause.verb.cues - call.actions == {"read"}:
        # These have no participle of a write: "The money has arrived", "She has received it".
        has_arrived = "arrived" in clause.marks and not clause.roles & {"will", "modal", "speaker"}
        return has_arrived and not clause.cues & {"submit", "system", "delay", "message"}
    if "now" in clause.verb.roles and not clause.roles & {"emphasis", "allowed", "final", "subject"}:
        return False  # "Your confirmation number is 12" and "your new card" say nothing of the end.
    return not _tells_of_request(clause, call)
