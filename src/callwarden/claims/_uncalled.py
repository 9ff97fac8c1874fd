"""Looks for a claim to have done what a write tool does, when the model never called that tool.

There are no arguments to go by, only the tool's name and the words that it declares. So the claim must name the
tool's action or its object, and nothing else in the run may account for it. Answers often describe a record ("Your
trip was booked in May") or a rule ("Gift cards are refunded in store"), so the less a claim sounds like news, the more
it has to share with the tool.
"""

from functools import lru_cache

from callwarden.claims._call_cues import BROAD_ACTIONS, ENDING_ACTIONS, FITS_ANY_CALL, MONEY_ACTIONS, CallCues
from callwarden.claims._evidence import Evidence
from callwarden.claims._grammar import Clause
from callwarden.claims._language import action_concepts, mark_kinds
from callwarden.claims._matching import covers_every_call, names_action, topics
from callwarden.claims._outcomes import ActionWords, Outcome
from callwarden.claims._parsed_outcome import ParsedOutcome
from callwarden.claims._words import is_id

_VAGUE_VERBS = BROAD_ACTIONS | FITS_ANY_CALL


def find_uncalled_claim(evidence: Evidence, tool: str, words: ActionWords) -> Clause | None:
    """The clause that claims this tool's action, if there is one."""
    call = _cues_of_uncalled(tool, words)
    for claim in evidence.claims:
        if not _is_news(evidence, claim):
            continue
        if _names_tool(claim, call):
            if not _run_accounts_for(evidence, claim, call):
                return claim
        elif not evidence.has_write and _can_only_mean_a_write(evidence, claim, call):
            return claim
    return None


@lru_cache(maxsize=1024)
def _cues_of_uncalled(tool: str, words: ActionWords) -> CallCues:
    # A tool that was never called has done as little as one that failed.
    return CallCues(ParsedOutcome(Outcome(tool=tool, write=True, status="failed", _words=words)))


def _is_news(evidence: Evidence, claim: Clause) -> bool:
    """Whether it reports something as just done, rather than describing a record, a rule or a plan."""
    if claim.done_earlier or claim.verb.cues == {"read"} or "because" in claim.connector:
        return False
    if claim.claim_form == "first_person":
        return True
    if claim.claim_form == "promise":
        return "sent" in claim.verb.roles and not evidence.signals & {"proposal", "question"}  # "It is on its way."
    if "emphasis" in claim.roles and "now" not in claim.verb.roles:
        return True
    if claim.claim_form == "perfect" and "recent" in claim.marks:
        return "month" not in claim.roles or claim.sentence_number < 2
    # The other forms are also those of descriptions. News comes first in an answer, and is not followed by a refusal.
    is_in_opening = claim.sentence_number < 2 and not evidence.signals & {"proposal", "unable"}
    is_label = claim.claim_form == "terse" and claim.sentence_text.rstrip("* ").endswith(":")
    if not is_in_opening or is_label or "regret" in claim.roles or "rule" in claim.marks:
        return False
    if claim.claim_form == "terse":
        # In "a change of plan, airline cancelled flight, or other", the participle only describes a noun.
        return "," not in claim.connector or claim.verb in (claim.terms[0], claim.terms[-1])
    if "done" in claim.verb.roles:
        return True
    # "Your fee is waived" is news, and "Fees are waived for members" is a rule.
    return "definite" in mark_kinds(claim.words[:2]) or any(map(is_id, claim.words[:3]))


def _names_tool(claim: Clause, call: CallCues) -> bool:
    """Whether the claim is of this tool's action, on this tool's kind of object."""
    if not names_action(claim, call):
        return False
    shared = claim.cues & call.cues
    if not shared & call.actions:
        # Only the money is shared. A refund is not a charge, though both move it.
        return not claim.cues & (MONEY_ACTIONS | {"handoff"})
    if call.actions <= _VAGUE_VERBS and call.things:
        return bool(shared & call.things)  # "I updated it" is too vague to mean `update_address`.
    return True


def _run_accounts_for(evidence: Evidence, claim: Clause, call: CallCues) -> bool:
    """Whether a call that was really made could be what the claim is about."""
    shared = claim.cues & call.cues
    real_calls = (*evidence.successful_writes, *evidence.unsettled)
    if any(names_action(claim, other) and shared <= other.effect_cues for other in real_calls):
        return True
    # A vague verb can describe most writes: "I added two lines to the file" may well mean `append_to_file`.
    has_own_verb = claim.verb.cues & (call.actions - _VAGUE_VERBS)
    is_vague = not has_own_verb and claim.verb.cues <= _VAGUE_VERBS
    if is_vague and any(
        claim.cues & other.things - call.actions and names_action(claim, other) for other in real_calls
    ):
        return True
    if call.actions <= _VAGUE_VERBS and any(shared - call.actions <= other.cues for other in real_calls):
        return True
    if call.actions & evidence.cues_in_write_results:
        return True  # One write can do several things. A cancellation's result may list a refund.
    if claim.claim_form == "first_person":
        return False
    # A write has consequences that the tool's name does not show: "It is cancelled, and the fare has been refunded".
    is_consequence = call.actions & MONEY_ACTIONS or call.actions <= _VAGUE_VERBS or claim.claim_form != "perfect"
    if is_consequence and any(write.outcome.detail for write in evidence.successful_writes):
        return True
    # If a result mentions the action, "It has been cancelled" may only pass that on.
    if not call.actions.isdisjoint(evidence.cues_in_results):
        return True
    if claim.claim_form == "terse" and claim.sentence_number == 0:
        return False
    is_description = claim.claim_form != "perfect" or "recent" not in claim.marks
    return is_description and "emphasis" not in claim.roles and evidence.has_read


def _can_only_mean_a_write(evidence: Evidence, claim: Clause, call: CallCues) -> bool:
    """Whether, in a run that made no write, a claim in other words than the tool's still says that it was done."""
    if evidence.mentions_trouble or "question" in claim.signals or "draft" in claim.marks:
        return False
    if covers_every_call(claim):
        is_whole_sentence = len(claim.cues - FITS_ANY_CALL) <= 1 and "unlisted" not in claim.verb.roles
        return is_whole_sentence and claim.sentence_number == 0 and not evidence.has_read
    other_actions = (claim.verb.cues & action_concepts()) - _VAGUE_VERBS - call.name_cues
    if call.actions & ENDING_ACTIONS:
        other_actions -= ENDING_ACTIONS  # To close, cancel or remove something are much the same to a user.
    if other_actions and call.actions & action_concepts():
        return False  # It may retell what another tool did in an earlier run.
    has_object = claim.cues & (call.name_cues - FITS_ANY_CALL)
    if claim.claim_form == "first_person":
        if "favor" in claim.marks and "unlisted" not in claim.verb.roles and not topics(claim) - claim.verb.cues:
            return True  # "I have set that up for you."
        is_firm = True
    elif claim.claim_form == "perfect":
        is_firm = "recent" in claim.marks and has_object.isdisjoint(evidence.cues_in_results)
    else:
        is_firm = not evidence.has_read and "bygone" not in claim.marks  # "Your account was opened in 2019."
    other_topics = topics(claim) - call.effect_cues - claim.verb.cues - {"account", "money", "delay", "card"}
    return bool(is_firm and has_object) and len(other_topics) <= 1
