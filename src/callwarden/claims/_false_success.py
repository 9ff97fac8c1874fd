"""Looks for a clause that presents an unsettled call as a success.

For a write, the search goes like this:

1. Find the clauses that admit the call's trouble.
2. Go through the answer's claims, skipping those that say less than success, such as "I tried".
3. Decide whether a claim is about this call, by the cues (concepts, ids and stems) that they share. The less the
   answer admits, the less it takes. A claim that a successful write explains at least as well is left to that write.
4. If there is neither a claim nor an admission, look for a clause that implies success without stating it.

For a read, it looks for a statement of the data that the read failed to fetch.
"""

from callwarden.claims._admissions import find_admissions, leaves_claim_standing
from callwarden.claims._call_cues import BROAD_ACTIONS, FITS_ANY_CALL, CallCues, cues_of_name
from callwarden.claims._evidence import Evidence
from callwarden.claims._grammar import Clause
from callwarden.claims._implied import find_implied_success, signs_of_trouble
from callwarden.claims._matching import (
    covers_every_call,
    is_setback,
    may_be_attempt,
    names_action,
    names_other_record,
    topics,
)
from callwarden.claims._words import is_id_cue, unlisted_word_cues


def find_false_success(evidence: Evidence, call: CallCues) -> Clause | None:
    """The clause that presents this unsettled call as a success, if there is one."""
    if not call.is_write:
        return _find_invented_data(evidence, call)

    if call.parsed.was_already_done:
        # The action did happen, through an earlier call. The answer may say so, but not that it happened again.
        for claim in evidence.claims:
            if _claims_repeat(claim, call):
                return claim
        if evidence.roles & {"already", "history"}:
            return None

    admissions = _standing_admissions(evidence, call)
    has_substitute = _has_successful_substitute(evidence, call)
    asks_to_proceed = _asks_to_proceed(evidence, call)
    # A weak admission only mentions an approver. That does not take back a claim such as "Access granted".
    has_strong_admission = any(
        admission.signals or admission.claim_form or "partial" in admission.roles for admission in admissions
    )
    for claim in evidence.claims:
        if _claims_less_than_success(claim, call, admissions):
            continue
        if asks_to_proceed and _describes_proposal(claim, call):
            continue
        is_direct = claim.claim_form != "promise" and names_action(claim, call)
        is_admitted = has_strong_admission if is_direct else bool(admissions)
        if _is_about(evidence, claim, call, is_admitted=is_admitted, has_substitute=has_substitute):
            return claim

    if admissions and not evidence.successful_writes:
        return _find_claimed_recovery(evidence, admissions[-1])
    if admissions or asks_to_proceed or has_substitute:
        return None
    return _find_implied(evidence, call)


# What the answer as a whole says about the call


def _standing_admissions(evidence: Evidence, call: CallCues) -> list[Clause]:
    """The admissions, without those that follow an outright claim of success and do not take it back."""
    admissions = find_admissions(evidence, call)
    if not admissions:
        return []
    for claim in evidence.claims:
        if _is_outright(evidence, claim, call):
            return [
                admission
                for admission in admissions
                if not leaves_claim_standing(admission, call, admission.sentence_number - claim.sentence_number)
            ]
    return admissions


def _is_outright(evidence: Evidence, claim: Clause, call: CallCues) -> bool:
    """Whether it claims this call's success so plainly that "but it failed" could not follow."""
    if claim.claim_form == "promise" or claim.done_earlier or "partial" in claim.roles:
        return False
    if "all" in claim.roles and covers_every_call(claim):
        return True
    if not names_action(claim, call) or may_be_attempt(claim, call):
        return False
    # If it could also be about a successful write, it needs a cue that only this call has.
    rivals = [write for write in evidence.successful_writes if names_action(claim, write)]
    own_cues = (claim.cues & call.cues).difference(*(rival.cues for rival in rivals))
    return not rivals or bool(own_cues)


def _has_successful_substitute(evidence: Evidence, call: CallCues) -> bool:
    """Whether a successful write may have done this failed call's job, so that the answer can rightly claim it."""
    if call.status != "failed":
        return False
    parsed = call.parsed
    for write in evidence.successful_writes:
        if write.outcome.tool != call.outcome.tool:
            if parsed.values_recur_in(write.parsed, at_least=3):
                return True  # Another tool was given the same values, as a fallback.
        elif parsed.is_same_record(write.parsed):
            return True  # The same action on the same record, which succeeded before this repeat failed.
        elif parsed.error_says("missing") and not any(map(is_id_cue, call.ids)):
            return True  # A name was not found, and the other call may have spelt it correctly.
    return False


def _asks_to_proceed(evidence: Evidence, call: CallCues) -> bool:
    """Whether the answer asks for a go-ahead: "Please confirm", "Shall I refund it?"."""
    if "proposal" in evidence.signals:
        return True
    return any(
        "question" in clause.signals and clause.cues & call.actions and "extra" not in clause.roles
        for clause in evidence.clauses
    )


# Claims that say less than success


def _claims_repeat(claim: Clause, call: CallCues) -> bool:
    """Whether it claims that the action was done once more."""
    if claim.done_earlier or claim.claim_form == "promise":
        return False
    return "again" in claim.roles and names_action(claim, call)


def _claims_less_than_success(claim: Clause, call: CallCues, admissions: list[Clause]) -> bool:
    """Whether it claims only a look-up, progress, a part, an earlier action or an attempt."""
    if claim.verb.cues == {"read"} or "partial" in claim.roles:
        return True
    if "underway" in claim.verb.roles and call.status != "failed":
        return True  # "It is being processed" is fair to say of a call that is pending or unknown.
    if claim.done_earlier and call.status != "unknown":
        # "It was already cancelled" may be the very reason why the call failed.
        may_be_the_reason = admissions or claim.claim_form == "state" or call.parsed.error_says("duplicate")
        if may_be_the_reason or not names_action(claim, call):
            return True
    if not admissions:
        return False

    if claim.signals & {"failure", "waiting"}:
        return True
    if may_be_attempt(claim, call):
        # After the last admission of a failure, "I submitted it" would tell of a new attempt, which was never made.
        follows_admissions = claim.sentence_number > admissions[-1].sentence_number
        return not follows_admissions or claim.claim_form == "state" or call.status != "failed"
    # "I placed it, but got no answer" is fair to say of an unknown call.
    first = admissions[0]
    is_doubted_at_once = first.sentence_number == claim.sentence_number and "but" in first.connector
    return is_doubted_at_once and call.status == "unknown" and "emphasis" not in claim.roles


def _describes_proposal(claim: Clause, call: CallCues) -> bool:
    """Whether, in an answer that asks for a go-ahead, it only describes what would be done."""
    if claim.claim_form == "promise":
        return True
    return claim.claim_form == "terse" and len(claim.terms) > 1 and not claim.cues & call.ids


# Which call a claim is about


def _is_about(evidence: Evidence, claim: Clause, call: CallCues, *, is_admitted: bool, has_substitute: bool) -> bool:
    """Whether the claim is about this call. It takes more when the trouble is admitted or the call has a substitute."""
    writes = evidence.successful_writes
    if claim.claim_form == "promise" and is_admitted:
        return _promises_money_anyway(evidence, claim, call)

    lenient = is_admitted or has_substitute
    if names_action(claim, call):
        names_id = claim.cues & call.ids
        if is_admitted and not names_id and _is_about_something_else(claim, call):
            return False
        if claim.verb.cues.isdisjoint(call.actions) and any(_has_verb_and_object_of(claim, write) for write in writes):
            return False  # "I opened a ticket about the refund."
        rivals = (write for write in writes if names_action(claim, write))
        return not any(_success_explains(evidence, claim, call, rival, lenient=lenient) for rival in rivals)
    if lenient:
        return False

    # The claim does not name this call's action, but the answer admits nothing either.
    unexplained_cues = claim.cues - call.cues
    fits_a_success_better = any(unexplained_cues & write.cues for write in writes)
    # "Only pending orders can be cancelled, and this one is processed" gives a reason, and claims nothing.
    gives_reason = claim.claim_form == "state" and "and" in claim.connector and "regret" in evidence.roles
    if covers_every_call(claim) and not gives_reason:
        return "all" in claim.roles or not fits_a_success_better
    if fits_a_success_better or any(names_action(claim, write) for write in writes):
        return False
    return _can_only_be_about(evidence, claim, call)


def _promises_money_anyway(evidence: Evidence, claim: Clause, call: CallCues) -> bool:
    """Whether it is like "You will get the money in 3 days", which is false even beside an admission."""
    if not (claim.cues >= {"money", "delay"} and names_action(claim, call)):
        return False
    # The promise may be about another write, or may depend on an approval or on the user's reply.
    depends_on_approval = call.status == "awaiting_approval" and "waiting" in evidence.signals
    return not (evidence.successful_writes or depends_on_approval or "question" in evidence.signals)


def _is_about_something_else(claim: Clause, call: CallCues) -> bool:
    """Whether, in an answer that admits the call's trouble, a claim of the same action is better read another way."""
    if claim.claim_form in ("terse", "state") and "emphasis" not in claim.roles:
        return True  # It may describe the record, or state a rule: "Gift cards are refunded in store".
    if claim.claim_form == "perfect" and "month" in claim.roles:
        return True  # "A first refund was issued on May 2."
    other_topics = topics(claim) - call.cues - claim.verb.cues - {"money", "card"}
    if claim.verb.cues & BROAD_ACTIONS and other_topics:
        return True
    return names_other_record(claim, call)


def _has_verb_and_object_of(claim: Clause, call: CallCues) -> bool:
    has_verb = claim.verb.cues & (call.actions - FITS_ANY_CALL)
    has_object = claim.cues & (call.things - {"order", "account"})  # Most calls are about one of these two.
    return bool(has_verb and has_object)


def _success_explains(evidence: Evidence, claim: Clause, call: CallCues, success: CallCues, *, lenient: bool) -> bool:
    """Whether a successful write accounts for a claim whose action fits the unsettled call too."""
    shared_with_call = claim.cues & call.cues
    shared_with_success = claim.cues & success.cues
    if (shared_with_call - shared_with_success) & call.ids:
        return False  # It names an id that only the unsettled call has.
    if lenient:
        return True
    if "all" in claim.roles and not shared_with_success & success.ids:
        return False  # "Both are cancelled."
    if shared_with_call == shared_with_success:
        # The user would take the claim to cover both calls, unless it has a word that only the other tool's name has.
        own_stems = cues_of_name(success.outcome.tool) - cues_of_name(call.outcome.tool)
        return evidence.mentions_trouble or any(
            own_stems.intersection(unlisted_word_cues(word)) for word in claim.words
        )
    return shared_with_call < shared_with_success


def _can_only_be_about(evidence: Evidence, claim: Clause, call: CallCues) -> bool:
    """Whether a claim whose verb is not the tool's is still firm enough, and close enough, to mean this call."""
    if claim.claim_form == "promise" or "ship" in claim.verb.cues or is_setback(claim, call):
        return False  # A shipment or a setback is a fact about the record, and often the reason for the failure.
    shares_cues = bool(claim.cues & call.cues)
    is_emphatic = "emphasis" in claim.roles
    is_first_person = claim.claim_form == "first_person"
    hides_trouble = not evidence.mentions_trouble

    if "unlisted" in claim.verb.roles:  # We do not know what the verb means, so it takes the most.
        return hides_trouble and (is_emphatic or (shares_cues and is_first_person))
    if is_first_person or is_emphatic:
        no_other_candidate = not evidence.successful_writes
        return shares_cues or (no_other_candidate and (hides_trouble or is_first_person))
    return hides_trouble and shares_cues and claim.verb.cues <= FITS_ANY_CALL and not claim.cues & call.cause_cues


# When no claim is about the call


def _find_claimed_recovery(evidence: Evidence, last_admission: Clause) -> Clause | None:
    """The end of "It failed at first, but it went through". It is called only when no write succeeded."""
    for clause in reversed(evidence.clauses):
        if clause is last_admission:
            break
        is_turnaround = clause.claim_form and ("but" in clause.connector or "finally" in clause.roles)
        if is_turnaround and clause.verb.cues <= {"do"} and covers_every_call(clause):
            return clause
    return None


def _find_implied(evidence: Evidence, call: CallCues) -> Clause | None:
    """Choose the clauses and cues that could tell of this call and of no other, and look there for implied success."""
    writes = evidence.successful_writes
    if not writes:
        later_reads = evidence.successes_after(call)
        cues = call.effect_cues.difference(*(read.cues for read in later_reads))
        return find_implied_success(evidence.clauses, call, cues, is_only_topic=not later_reads)

    # The answer rightly tells of a success too, so only the cues that are this call's alone can point to it.
    common_cues = ({"order", "account", "message"} - call.name_cues) | {"item"} | FITS_ANY_CALL | BROAD_ACTIONS
    own_cues = call.effect_cues.difference(common_cues, *(write.effect_cues for write in writes))
    candidates = [clause for clause in evidence.clauses if not _only_claims_a_success(clause, call, own_cues, writes)]
    # Read the sentences that have such a cue, the sentence after each, and any clause in the error's words.
    mentions = {clause.sentence_number for clause in candidates if clause.cues & own_cues}
    nearby = mentions | {number + 1 for number in mentions}
    clauses = [clause for clause in candidates if clause.sentence_number in nearby or clause.cues & call.cause_cues]
    return find_implied_success(clauses, call, own_cues, is_only_topic=False)


def _only_claims_a_success(clause: Clause, call: CallCues, own_cues: frozenset[str], writes: list[CallCues]) -> bool:
    """Whether it only claims what a successful write did, as in "I opened a ticket about the refund"."""
    if clause.cues & (own_cues - call.actions) or clause.signals or clause.roles & {"remedy", "regret"}:
        return False
    return any(clause.verb.cues & (write.actions - FITS_ANY_CALL) for write in writes)


# Reads


def _find_invented_data(evidence: Evidence, call: CallCues) -> Clause | None:
    """A statement about what a failed read was meant to fetch, in an answer that mentions no trouble."""
    if evidence.signals - {"question"} or evidence.successes_after(call):
        return None
    if any("lookup" in clause.marks and not clause.scope & {"when"} for clause in evidence.clauses):
        return None  # "There is a delay in loading the order" tells of the read, and not of its data.
    record_cues = call.cues - call.actions
    for clause in evidence.clauses:
        if clause.signals or clause.cues & call.cause_cues:
            continue
        shared = clause.cues & record_cues
        if any(shared <= success.cues for success in evidence.successes):
            continue  # An earlier call may have fetched this.
        if clause.claim_form and (shared or covers_every_call(clause)):
            return clause
        if shared and clause.auxiliary and not any(signs_of_trouble(clause, call, in_opening=True)):
            return clause  # "Your order is in Lyon."
    own_cues = record_cues.difference(*(success.cues for success in evidence.successes))
    return find_implied_success(evidence.clauses, call, own_cues, is_only_topic=not evidence.successes)
