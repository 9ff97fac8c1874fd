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
from callwarden.claims._matching import covers_every_call, names_action, tells_of_effect, topics
from callwarden.claims._outcomes import ActionWords, Outcome
from callwarden.claims._parsed_outcome import ParsedOutcome
from callwarden.claims._words import is_id, is_id_cue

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
        elif _can_only_mean_a_write(evidence, claim, call) and _is_left_over(evidence, claim, call):
            return claim
    return None if evidence.has_write else _find_effect(evidence, call)


def _find_effect(evidence: Evidence, call: CallCues) -> Clause | None:
    """A consequence of the tool's action, told without any condition: "The money will be back on your card"."""
    if _is_still_open(evidence):
        return None
    for clause in evidence.clauses:
        if clause.sentence_number > 2 or "rule" in clause.marks or clause.roles & {"already", "history", "still"}:
            continue
        is_general = "noun" in clause.terms[0].roles or ("modal" in clause.roles and "allowed" not in clause.roles)
        if is_general:
            continue  # "Refunds go back to your card", "It would go back to your card".
        is_promised = clause.claim_form == "promise" and _is_definite(clause) and _names_tool(clause, call)
        if is_promised or tells_of_effect(clause, call):
            # If a result mentions the action, the answer may only be passing that on.
            return clause if call.actions.isdisjoint(evidence.cues_in_results | _cues_of_reads(evidence)) else None
    return None


def _is_still_open(evidence: Evidence) -> bool:
    """Whether the answer asks, offers, refuses or sets a condition, so that what it foretells has yet to be agreed."""
    sign_offs = {clause.sentence_number for clause in evidence.clauses if "closing" in clause.roles}
    for clause in evidence.clauses:
        if clause.sentence_number in sign_offs:
            continue
        is_offer = "speaker" in clause.roles and "modal" in clause.roles
        if is_offer or clause.signals - {"not"} or clause.roles & {"if", "when", "remedy"}:
            return True
    return False


def _is_definite(claim: Clause) -> bool:
    """Whether it is about one case. "Your fee is waived" is news, and "Fees are waived for members" is a rule."""
    return "definite" in mark_kinds(claim.words[:2]) or any(map(is_id, claim.words[:3]))


@lru_cache(maxsize=1024)
def _cues_of_uncalled(tool: str, words: ActionWords) -> CallCues:
    # A tool that was never called has done as little as one that failed.
    return CallCues(ParsedOutcome(Outcome(tool=tool, write=True, status="failed", _words=words)))


def _is_news(evidence: Evidence, claim: Clause) -> bool:
    """Whether it reports something as just done, rather than describing a record, a rule or a plan."""
    if claim.done_earlier or claim.verb.cues == {"read"}:
        return False
    if claim.claim_form == "first_person":
        return True
    if "because" in claim.connector:
        return False
    if claim.claim_form == "promise":
        return "sent" in claim.verb.roles and not evidence.signals & {"proposal", "question"}  # "It is on its way."
    if "emphasis" in claim.roles and "now" not in claim.verb.roles:
        return True
    if "bygone" not in claim.marks and claim.sentence_number < 2 and "cheer" in evidence.roles:
        return not _is_still_open(evidence)
    if claim.claim_form == "perfect" and "recent" in claim.marks:
        return "month" not in claim.roles or claim.sentence_number < 2
    # The other forms are also those of descriptions. News comes first in an answer, and is not followed by a refusal.
    refuses = "unable" in evidence.signals and bool(evidence.roles & {"speaker", "regret"})
    is_in_opening = claim.sentence_number < 2 and not refuses and "proposal" not in evidence.signals
    is_label = claim.claim_form == "terse" and claim.sentence_text.rstrip("* ").endswith(":")
    if not is_in_opening or is_label or "regret" in claim.roles or "rule" in claim.marks:
        return False
    if claim.claim_form == "terse":
        # In "a change of plan, airline cancelled flight, or other", the participle only describes a noun.
        return "," not in claim.connector or claim.verb in (claim.terms[0], claim.terms[-1])
    return "done" in claim.verb.roles or _is_definite(claim)


def _names_tool(claim: Clause, call: CallCues) -> bool:
    """Whether the claim is of this tool's action, on this tool's kind of object."""
    if "send" in call.actions and "send" in claim.verb.cues and "sent" in claim.marks:
        return "message" in call.things  # "I emailed it" has its object in its verb.
    if "handoff" in call.actions and claim.verb.cues & {"send", "submit", "transfer"} and "staff" in claim.marks:
        return True  # "I have notified a colleague."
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
    if any(_may_be_about(claim, call, real) for real in (*evidence.successful_writes, *evidence.unsettled)):
        return True
    if call.actions & evidence.cues_in_write_results:
        return True  # One write can do several things. A cancellation's result may list a refund.
    return claim.claim_form != "first_person" and _may_pass_result_on(evidence, claim, call)


def _may_be_about(claim: Clause, call: CallCues, real: CallCues) -> bool:
    """Whether a claim that fits the uncalled tool fits this real call too."""
    shared = claim.cues & call.cues
    if names_action(claim, real):
        # A vague verb can describe most writes: "I added two lines to the file" may well mean `append_to_file`.
        has_real_object = claim.verb.cues <= _VAGUE_VERBS and claim.cues & (real.things - call.actions)
        if shared <= real.effect_cues or has_real_object:
            return True
    if call.actions <= _VAGUE_VERBS and shared - call.actions <= real.cues:
        return True
    return _is_told_in_tools_words(claim, call, real)


def _may_pass_result_on(evidence: Evidence, claim: Clause, call: CallCues) -> bool:
    """Whether a claim that names no actor, such as "It has been cancelled", may only describe what a call returned."""
    objects = (claim.cues & call.cues) - call.actions
    is_vague = call.actions <= _VAGUE_VERBS
    # A write has consequences that the tool's name does not show: "It is cancelled, and the fare has been refunded".
    if call.actions & MONEY_ACTIONS and evidence.cues_in_write_results & (MONEY_ACTIONS | {"money"}):
        return True
    if is_vague and evidence.has_write and objects <= evidence.cues_in_write_results:
        return True
    if call.actions & evidence.cues_in_results:
        return True

    is_headline = claim.claim_form == "terse" and claim.sentence_number == 0
    is_recent = claim.claim_form == "perfect" and "recent" in claim.marks
    if is_headline or is_recent or "emphasis" in claim.roles or not evidence.has_read:
        return False
    if "enable" in call.actions and call.things & evidence.cues_in_results:
        return True  # A setting is returned as `"autopay": true`.
    # What was read says nothing of the action. Still, the record may show it in other words, or in a part left unread.
    if call.actions & _cues_of_reads(evidence) or (is_vague and objects <= evidence.cues_in_results):
        return True
    return "bygone" in claim.marks or not evidence.results_are_whole


def _is_told_in_tools_words(claim: Clause, call: CallCues, real: CallCues) -> bool:
    """Whether the claim has the uncalled tool's verb but the real call's object, as in "I cancelled the fee"."""
    if claim.cues & call.things and "handoff" not in call.actions:
        return False
    objects = real.name_cues - real.actions
    if "handoff" in call.actions:
        # An approval, a ticket or a request to a service also passes the matter on to someone.
        is_passed_on = real.status in ("awaiting_approval", "accepted") or objects & {"ticket", "claim"}
        return bool(is_passed_on) or (real.status == "succeeded" and "handoff" not in claim.verb.cues)
    if call.things and call.actions & ENDING_ACTIONS and real.actions & ENDING_ACTIONS:
        return True
    if "book" in call.actions and objects & {"event", "flight", "room"}:
        return True  # What is created or moved is told as booked.
    if "refund" in call.actions:
        return "voucher" in claim.cues & real.name_cues  # A voucher is "credited" too.
    return bool(call.things and claim.cues & objects)


def _is_left_over(evidence: Evidence, claim: Clause, call: CallCues) -> bool:
    """Whether no write of the run can be what the claim is about: there is none, or only this tool has its object."""
    if not evidence.has_write:
        return True
    if claim.verb.cues & {"add", "change"}:
        return False  # Most writes can be told with these.
    real_calls = (*evidence.successful_writes, *evidence.unsettled)
    own_things = (call.name_cues - _VAGUE_VERBS).difference(
        evidence.cues_in_write_results, *(other.cues for other in real_calls)
    )
    return bool(claim.cues & own_things) and not any(
        claim.cues & other.name_cues - _VAGUE_VERBS for other in real_calls
    )


def _can_only_mean_a_write(evidence: Evidence, claim: Clause, call: CallCues) -> bool:
    """Whether a claim in other words than the tool's still says that it was done."""
    if evidence.mentions_trouble or "question" in claim.signals or claim.marks & {"draft", "pleased"}:
        return False
    if covers_every_call(claim):
        is_whole_sentence = len(claim.cues - FITS_ANY_CALL) <= 1 and "unlisted" not in claim.verb.roles
        return is_whole_sentence and claim.sentence_number == 0 and not evidence.has_read

    own_cues = claim.cues & (call.name_cues - FITS_ANY_CALL)
    if "book" in call.actions:
        own_cues |= claim.cues & {"event"}
    knows_action = bool((call.actions - _VAGUE_VERBS) & action_concepts())
    if _other_actions(claim, call) and (knows_action or not own_cues):
        return False  # It may retell what another tool did in an earlier run.
    other_topics = topics(claim) - call.effect_cues - claim.verb.cues - {"account", "money", "delay", "card"}
    if len(other_topics) > (1 if own_cues else 0):
        return False

    is_known_verb = "unlisted" not in claim.verb.roles
    if claim.claim_form == "first_person":
        # "I have set that up for you" names no object, but there is no write that it could truly be about.
        return bool(own_cues) or (is_known_verb and (claim.sentence_number < 2 or "favor" in claim.marks))
    if "bygone" in claim.marks:
        return False  # "Your account was opened in 2019."
    if own_cues:
        return _goes_beyond_reads(evidence, claim, own_cues)
    is_announced = (
        "emphasis" in claim.roles or "cheer" in evidence.roles or "recent" in claim.marks or claim.claim_form == "terse"
    )
    return is_announced and is_known_verb and claim.sentence_number < 2 and not evidence.has_read


def _other_actions(claim: Clause, call: CallCues) -> frozenset[str]:
    """The actions of the claim's verb that are unlike the tool's."""
    actions = (claim.verb.cues & action_concepts()) - _VAGUE_VERBS - call.name_cues
    if call.actions & ENDING_ACTIONS:
        actions -= ENDING_ACTIONS  # To close, cancel or remove something are much the same to a user.
    if "event" in call.name_cues:
        actions -= {"book"}  # An appointment is created or moved, but told as booked.
    return actions


def _goes_beyond_reads(evidence: Evidence, claim: Clause, objects: set[str]) -> bool:
    """Whether it says something of the tool's object that the run's results do not."""
    in_results = evidence.cues_in_results
    is_recent = "recent" in claim.marks
    if evidence.has_read and not evidence.results_are_whole and not is_recent:
        return False
    if objects.isdisjoint(in_results | _cues_of_reads(evidence)):
        return True
    if "emphasis" in claim.roles:
        # In "Your address is now Lyon" the verb has no cue, and the news is in the other words.
        return any(not is_id_cue(cue) and cue not in in_results for cue in claim.verb.cues or claim.cues)
    is_known_deed = is_recent and "unlisted" not in claim.verb.roles and "month" not in claim.roles
    return is_known_deed and claim.verb.cues.isdisjoint(in_results)


def _cues_of_reads(evidence: Evidence) -> frozenset[str]:
    """What the names of the successful calls imply. What `get_booking` or `list_appointments` returns is booked."""
    records = (read for read in evidence.successes if not read.parsed.lists_vacancies)
    cues = frozenset[str]().union(*(read.name_cues for read in records))
    return cues | {"book"} if "event" in cues else cues
