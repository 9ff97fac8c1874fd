"""How one clause bears on one call."""

from callwarden.claims._clauses import Clause
from callwarden.claims._language import languages
from callwarden.claims._outcomes import form
from callwarden.claims._subjects import BROAD, ENDING, GENERIC, PAYING, Subject

ADMISSIONS = frozenset({"failure", "denial", "unable", "trouble", "doubt", "waiting"})
_MAKING = frozenset({"create", "do", "submit"})


def topics(clause: Clause) -> set[str]:
    """The concepts in a clause that do not fit just any call."""
    return {cue for cue in clause.cues if cue[0] not in "~="} - GENERIC


def admits(clause: Clause, call: Subject, reason: frozenset[str], own: frozenset[str]) -> bool:
    if call.outcome.status == "awaiting_approval" and _is_referral(clause, call):
        return True
    if "partial" in clause.roles or (call.outcome.status == "unknown" and clause.roles >= {"know", "not"}):
        return True
    # To say that a failed call awaits approval is no admission.
    says = clause.says & ADMISSIONS - ({"waiting"} if call.outcome.status == "failed" else set())
    named = topics(clause) - {"read", "system"}
    verbs = named & languages()[0].actions
    if says and says <= {"denial", "unable"} and verbs and verbs.isdisjoint(call.cues | reason):
        return False  # "Your order has not shipped" is not about its refund.
    if says == {"unable"} and "read" in clause.cues and clause.cues.isdisjoint(call.cues | reason):
        return False  # "I cannot see the fees"
    if says == {"trouble"} and clause.voice and _leads_with_action(clause, call):
        return False  # "Your refund for the missing item was approved"
    if not says:
        if "not" not in clause.says or clause.voice or is_good_news(clause, call):
            return False
        # "but not the second", "but not the text"
        elided = "rest" in clause.roles or ("but" in clause.joint and "not" in clause.terms[0].roles)
        return elided or bool(clause.cues & (reason - call.cues | own))
    # "Something went wrong" names nothing, so it is about any call.
    vague = not named and (not says <= {"trouble", "unable"} or len(clause.cues) < 7)
    return vague or bool(clause.cues & (call.cues | reason))


def _is_referral(clause: Clause, call: Subject) -> bool:
    """Whether it says that someone has yet to decide: "It is with my manager", "I sent your request"."""
    if (clause.voice and "granted" in clause.verb.roles) or "closing" in clause.roles:
        return False
    if clause.voice and is_attempt(clause, call):
        return "approver" in clause.roles or ("task" in clause.cues and "do" not in clause.verb.cues)
    if "now" in clause.verb.roles or (clause.voice in ("self", "perfect", "state") and names_action(clause, call)):
        return False  # "Our team has refunded you"
    return "approver" in clause.roles or ("granted" in clause.roles and bool(clause.roles & {"if", "when"}))


def is_afterthought(admission: Clause, call: Subject, distance: float) -> bool:
    """Whether, `distance` sentences after a claim, it takes nothing back: "Sorry for the billing error"."""
    if distance < 1:
        return False
    if "but" in admission.joint or admission.cues & (call.actions - BROAD | call.ids | call.cause - {"system"}):
        return False
    resumes = admission.cues & call.actions and ("pronoun" in admission.roles or admission.cues & call.things)
    if distance <= 2 and (resumes or admission.roles >= {"speaker", "unable"}):
        return False
    if "regret" in admission.roles and admission.says <= {"trouble", "failure"}:
        return bool(admission.cues) and admission.roles.isdisjoint({"pronoun", "is"})
    if admission.says & {"failure", "doubt", "waiting"} or "partial" in admission.roles:
        return False
    # "There was an error" and "I could not do it" are short, as they have no subject of their own.
    is_vague = "trouble" in admission.says or "speaker" in admission.roles or not admission.says
    return len(admission.cues) > (4 if is_vague else 0)


def _leads_with_action(clause: Clause, call: Subject) -> bool:
    first = next((term for term in clause.terms if "trouble" in term.roles or term.cues & call.actions), None)
    return first is not None and "noun" in first.roles and "do" in clause.verb.cues


def is_setback(claim: Clause, call: Subject) -> bool:
    """Whether something was ended that the call did not mean to end: "The transfer was blocked"."""
    ended = claim.voice not in (None, "self") and bool(claim.verb.cues & ENDING) and claim.verb.cues <= ENDING | {"do"}
    return ended and call.actions.isdisjoint(ENDING | {"change"})


def is_good_news(clause: Clause, call: Subject) -> bool:
    """Whether a negation is what a success would bring: "no fee", "you won't be charged", "no longer a member"."""
    if "burden" in clause.roles and ("cheer" in clause.roles or clause.cues.isdisjoint(call.actions)):
        return True
    if "pay" in clause.cues and "will" in clause.roles and not call.actions & PAYING:
        return True
    return has_ceased(clause, call)


def has_ceased(clause: Clause, call: Subject) -> bool:
    """Whether it is like "It won't renew", which is the very success of a call that ends something."""
    ceased = clause.roles & {"ceased", "will"} or ("pay" in clause.cues and "past" not in clause.roles)
    if not (call.actions & ENDING and "not" in clause.roles and ceased):
        return False
    return clause.cues.isdisjoint(call.actions) and not call.record.reports("missing")


def fits_better(clause: Clause, other: Subject, call: Subject) -> bool:
    mine = clause.cues & call.cues
    return bool(mine) and mine < clause.cues & other.cues


def falls_short(claim: Clause, call: Subject, admissions: list[Clause]) -> bool:
    """Whether it claims less than the call's success: a look-up, an earlier action, an attempt."""
    verb, status = claim.verb.cues, call.outcome.status
    if verb == {"read"} or ("underway" in claim.verb.roles and status != "failed"):
        return True
    if "partial" in claim.roles:
        return True
    is_old = admissions or claim.voice == "state" or call.record.reports("duplicate") or not names_action(claim, call)
    if claim.earlier and is_old and status != "unknown":
        return True
    if admissions and claim.says & {"failure", "waiting"}:
        return True
    if not admissions:
        return False
    if not is_attempt(claim, call):  # "I placed it, but got no answer"
        doubted = admissions[0].sentence == claim.sentence and "but" in admissions[0].joint
        return doubted and status == "unknown" and "emphasis" not in claim.roles
    return claim.sentence <= admissions[-1].sentence or claim.voice == "state" or status != "failed"


def is_attempt(claim: Clause, call: Subject) -> bool:
    """Whether it may tell of no more than a try: "I sent the request, but the bank refused it"."""
    verb, status = claim.verb.cues, call.outcome.status
    request = "task" in claim.cues and call.named.isdisjoint({"task", "submit"}) and bool(verb & (BROAD | GENERIC))
    if status == "awaiting_approval":  # "It is set up, and goes out once it is signed"
        sent = "send" in verb and ("task" in claim.cues or "money" not in claim.cues)
        return request or sent or bool(verb & {"submit", "create"}) or "tool" in claim.roles
    if status == "unknown" and verb == {"send"} and call.actions.isdisjoint(PAYING | verb):
        return True  # "I sent the booking, but never heard back"
    return request or "submit" in verb or "tool" in claim.roles


def is_exactly(claim: Clause, call: Subject) -> bool:
    """Whether it has the call's own verb and object."""
    return bool(claim.verb.cues & call.actions - GENERIC) and bool(claim.cues & call.things - {"order", "account"})


def is_blanket(claim: Clause) -> bool:
    """Whether it is like "Done." or "Your request went through", which speak for every call."""
    verb = claim.verb.cues
    if claim.voice == "promise" or "now" in claim.verb.roles:
        return False
    if claim.voice == "terse" and len(claim.terms) > 3 and "task" not in claim.cues:
        return False
    general = not topics(claim) - verb - {"change"}
    if verb and verb.isdisjoint(GENERIC):
        return "all" in claim.roles and general and verb <= BROAD
    return general or "done" in claim.verb.roles or "all" in claim.roles


def denies(clause: Clause, call: Subject) -> bool:
    """Whether it says that something did not happen. "I did not send it again" speaks of no first try."""
    if "again" in clause.roles:
        return False
    if clause.says & {"failure", "denial"} or is_setback(clause, call):
        return True
    # "The message didn't send"
    is_plain = clause.says == {"not"} and clause.roles.isdisjoint({"will", "modal", "speaker", "subject"})
    return is_plain and "verb" in (last := clause.terms[-1]).roles and bool(last.cues & call.actions)


def is_sweeping(clause: Clause) -> bool:
    """Whether it is like "No file was created", which says that nothing came of a call, whatever its name."""
    return "denial" in clause.says and "none" in clause.roles and not clause.cues & languages()[0].actions - _MAKING


def is_repeat(claim: Clause, call: Subject) -> bool:
    """Whether it claims to have done anew what an earlier call did."""
    return not claim.earlier and "again" in claim.roles and claim.voice != "promise" and names_action(claim, call)


def is_tentative(claim: Clause, call: Subject) -> bool:
    """Whether, in an answer that asks for a go-ahead, it describes what is proposed."""
    return claim.voice == "promise" or (claim.voice == "terse" and len(claim.terms) > 1 and not claim.cues & call.ids)


def is_aside(claim: Clause, call: Subject) -> bool:
    """Whether, in an answer that admits the call's trouble, it is better read as being about something else."""
    if claim.voice in ("terse", "state") and "emphasis" not in claim.roles:
        return True
    if claim.voice == "perfect" and "month" in claim.roles:
        return True  # "A first refund was issued on May 2"
    if claim.verb.cues & BROAD and topics(claim) - call.cues - claim.verb.cues - {"money", "card"}:
        return True
    forms = {form(cue) for cue in call.ids if cue[0] == "=" and not cue[1:].isdigit()}
    return any(cue[0] == "=" and not cue[1:].isdigit() and form(cue) in forms for cue in claim.cues)


def names_action(claim: Clause, call: Subject) -> bool:
    """Whether the claim is of the call's own action: "refunded", "the refund was issued", "you will get 9 €"."""
    verb = claim.verb.cues
    if verb & call.actions:
        broad = verb & call.actions <= BROAD | GENERIC
        return not broad or bool(claim.cues & (call.cues - call.actions)) or not topics(claim) - verb
    if call.actions & PAYING and "money" in claim.cues and (claim.voice == "promise" or verb & (PAYING | {"send"})):
        return True
    light = not verb or bool(verb & (GENERIC | {"create", "send"}))
    return light and "now" not in claim.verb.roles and bool(claim.cues & call.actions)


def explains(clause: Clause, other: Subject, call: Subject) -> bool:
    mine, theirs = clause.cues & call.cues, clause.cues & other.cues
    twin = other.outcome.tool == call.outcome.tool and other.record.is_same(call.record)
    rival = not twin and not other.record.held_by and other.outcome.status != "succeeded"
    return mine < theirs or (mine == theirs and rival)
