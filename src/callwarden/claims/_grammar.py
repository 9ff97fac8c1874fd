"""Works out what each clause of a sentence asserts. This is grammar alone, and knows nothing of the calls.

It sets two things on a clause: whether it is a *claim*, which says that something was done, and its *signals*, which
show that something is wrong or still open.

There is no parse tree. A clause's terms are read from left to right, by their roles (`languages/en.toml` lists the
roles with examples). A word such as "not", "if" or "could" opens a *scope* that covers the rest of its clause, and a
verb in such a scope is no claim. So "not refunded" claims nothing, while "refunded at no cost" does.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, TypeAlias

from callwarden.claims._language import EMPTY, EMPTY_TERM, Term, mark_kinds
from callwarden.claims._sentences import Sentence
from callwarden.claims._words import is_id_cue

ClaimForm: TypeAlias = Literal["first_person", "perfect", "state", "terse", "promise"]
"""How a claim is worded: "I refunded", "has been refunded", "is refunded", "Refunded.", "will be refunded"."""

# Groups of roles. "self" is among the auxiliaries because "I" before a participle makes a claim, just as "was" does.
_AUXILIARY = frozenset({"self", "have", "been", "is"})
_HYPOTHETICAL = frozenset({"if", "when", "doubt"})
_BLOCKS_CLAIM = _HYPOTHETICAL | {"not", "unable", "modal", "still", "history", "failure"}
_OPENS_SCOPE = _BLOCKS_CLAIM | {"will", "subject", "sympathy"}
# A term with one of these roles makes a full clause, rather than a fragment such as "order 1042".
_FULL_CLAUSE = (
    _AUXILIARY | _BLOCKS_CLAIM | {"will", "subject", "promise", "underway", "waiting", "trouble", "done", "proposal"}
)
_MAY_CLAIM = frozenset({"past", "state", "done", "promise", "underway", "now"})
SIGNIFICANT_ROLES = _FULL_CLAUSE | _MAY_CLAIM | {"verb", "know", "just", "sympathy"}
"""A term with none of these roles cannot change what its clause asserts."""

_MAX_INHERITED_CUES = 40  # Without a bound, a long chain of verbs would copy ids in quadratic time.


@dataclass(slots=True)
class Clause:
    """A part of a sentence, between punctuation marks or conjunctions."""

    sentence_text: str
    sentence_number: int
    connector: str = ""
    """The punctuation and conjunctions before it, run together: ",", "and", ",but"."""
    words: list[str] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    roles: set[str] = field(default_factory=set)
    """The roles of all its terms."""
    cues: set[str] = field(default_factory=set)
    """The concepts, ids and stems in it, which show what it is about."""
    in_unknown_language: bool = False

    claim_form: ClaimForm | None = None
    """None if the clause does not claim that anything was done."""
    verb: Term = EMPTY_TERM
    """The term that makes the claim."""
    done_earlier: bool = False
    """Whether the claim is that it had "already" been done."""
    signals: set[str] = field(default_factory=set)
    """What it says is wrong or open:

    failure    "It was declined"           not        any negation
    denial     "It was not refunded"       doubt      "It may have gone through"
    unable     "I cannot"                  waiting    "It awaits approval"
    trouble    "There was an error"        proposal   "Please confirm"
    question   "Which order?"
    """

    scope: set[str] = field(default_factory=set)
    """The roles whose scope is open at the term being read. Once the clause is read, those open at its end."""
    auxiliary: str = ""
    """The role of its latest auxiliary."""

    _marks: frozenset[str] | None = None

    @property
    def marks(self) -> frozenset[str]:
        """Which lists of the language files' `[marks]` section have a phrase in it. Few clauses are ever asked."""
        if self._marks is None:
            self._marks = mark_kinds(self.words)
        return self._marks

    @property
    def has_verb(self) -> bool:
        return self.claim_form is not None or not self.roles.isdisjoint(_FULL_CLAUSE)


def analyze_sentence(clauses: list[Clause], sentence: Sentence, heading: Clause | None) -> None:
    """Set the claim and the signals of each clause. For an item of a list, `heading` is what introduces the list."""
    if not clauses:
        return
    first_roles = clauses[0].terms[0].roles
    # "Was it refunded?" is a question from its first word. In "It is refunded, anything else?", only the end is.
    is_all_question = sentence.is_question and not first_roles.isdisjoint({"ask", "have", "is", "modal"})
    has_condition = any(clause.roles & _HYPOTHETICAL for clause in clauses)
    # An "if" at the start covers the following clauses too, as far as a "but" or a semicolon.
    under_leading_if = "if" in first_roles

    previous: Clause | None = None
    for clause in clauses:
        if "but" in clause.connector or ";" in clause.connector:
            under_leading_if = False
        if under_leading_if:
            clause.scope.add("if")
        if previous:
            _inherit(clause, previous)
        _analyze_clause(clause)

        if is_all_question or (sentence.is_question and (clause is clauses[-1] or "proposal" in clause.roles)):
            clause.claim_form = None
            clause.signals = (clause.signals & {"proposal"}) | {"question"}
        if clause.claim_form and _only_looks_like_claim(clause, has_condition, heading):
            clause.claim_form = None
        if clause.claim_form and "granted" in clause.verb.roles:
            clause.signals.discard("waiting")  # "Approval was given" mentions approval, but the wait is over.
        if previous and previous.claim_form == "terse" and _is_negative_value(clause):
            previous.claim_form = None
            previous.signals = {"denial"}
        previous = clause

    last = clauses[-1]
    ends_with_colon = sentence.words[-1] == ":"
    if ends_with_colon and last.claim_form == "terse" and len(last.terms) > 1 and last.terms[0] is last.verb:
        last.claim_form = None  # "Updated details:" is a title.


def _only_looks_like_claim(clause: Clause, has_condition: bool, heading: Clause | None) -> bool:
    """Whether the rest of the clause, its sentence or its heading shows that nothing is claimed after all."""
    if clause.claim_form == "promise" and has_condition:
        return True  # "You will be refunded once it is approved."
    if "tool" in clause.roles and clause.verb.cues - {"do"}:
        return True  # "return_item returned an error."
    if "now" in clause.verb.roles and clause.roles & {"waiting", "trouble"}:
        return True  # "It is now pending."
    if clause.claim_form == "terse" and heading and not heading.claim_form:
        return bool(heading.scope & (_BLOCKS_CLAIM | {"will"}))  # An item under "Here is what will happen:".
    return False


def _is_negative_value(clause: Clause) -> bool:
    """Whether it is like the end of "Refunded: no", which takes back the word before the colon."""
    if clause.connector != ":" or len(clause.terms) > 2:
        return False
    return not clause.roles.isdisjoint({"not", "failure", "waiting", "doubt"})


def _inherit(clause: Clause, previous: Clause) -> None:
    """In "was not cancelled and refunded", the second verb shares the first one's subject, auxiliary and negation."""
    if clause.connector == "and":
        clause.scope |= previous.scope & _HYPOTHETICAL
    if clause.connector not in ("and", ",", ",and"):
        return
    first = next((term for term in clause.terms if not term.roles & {"adverb", "pronoun"}), clause.terms[0])
    if "past" not in first.roles or "noun" in first.roles:
        return
    clause.scope |= previous.scope
    clause.auxiliary = previous.auxiliary
    # In "O-1 was cancelled and refunded", both verbs are about O-1. After "I", each verb has its own object.
    if previous.auxiliary != "self" and len(previous.cues) < _MAX_INHERITED_CUES:
        clause.cues.update(filter(is_id_cue, previous.cues))


def _analyze_clause(clause: Clause) -> None:
    """Read the terms from left to right. `before` has the roles of the previous term that was not skipped."""
    before = frozenset({clause.auxiliary}) if clause.auxiliary else EMPTY
    for index, term in enumerate(clause.terms):
        roles = term.roles
        if not roles.isdisjoint(SIGNIFICANT_ROLES):
            if roles & _AUXILIARY:
                _close_scopes(clause, index, before)
                clause.auxiliary = _auxiliary_of(roles, before)
            _add_signals(clause, roles)
            form = _claim_form(clause, index, before)
            if form:
                _add_claim_or_denial(clause, index, form)
            clause.scope |= roles & _OPENS_SCOPE

        # These are skipped, so that in "has not yet been", "been" still comes after "has".
        if not roles.isdisjoint({"adverb", "pronoun", "not"}) and roles.isdisjoint(_AUXILIARY):
            continue
        if "have" in roles and "subject" in clause.scope:
            before = frozenset({"subject"})  # "You have paid" is the user's doing, not a claim of ours.
        elif "have" in roles and "self" in before:
            before = roles | {"self"}  # "I have refunded" is read like "I refunded".
        else:
            before = roles


def _auxiliary_of(roles: frozenset[str], before: frozenset[str]) -> str:
    if "been" in roles:
        return "been"
    if "self" in roles or "self" in before:
        return "self"
    return min(roles & _AUXILIARY)


def _close_scopes(clause: Clause, index: int, before: frozenset[str]) -> None:
    """The auxiliary at `index` starts a new verb phrase, which some of the earlier words do not reach."""
    roles = clause.terms[index].roles
    if before.isdisjoint({"modal", "will", "have"}):
        clause.scope -= {"modal", "will", "history"}  # "I would like to say that it was sent."
    if "self" in roles and index > 2 and not clause.auxiliary and "when" in clause.terms[0].roles:
        clause.scope.discard("when")  # "After checking your case I refunded it."
    if "past" in before and "noun" not in before and roles.isdisjoint({"self", "been"}):
        # A relative clause has just ended: "The item you never received has been refunded."
        clause.scope -= {"not", "unable", "subject"}
        clause.signals -= {"not", "unable", "denial"}


def _add_signals(clause: Clause, roles: frozenset[str]) -> None:
    """Add the signals that a term with these roles gives, under the scopes that are open."""
    scope = clause.scope
    signals = clause.signals
    is_negated = not scope.isdisjoint({"not", "unable"})
    if "doubt" in roles or ("know" in roles and is_negated):  # "Perhaps", or "I cannot confirm".
        scope.add("doubt")
        signals.add("doubt")
    signals |= roles & {"proposal", "waiting"}
    if not scope.isdisjoint(_HYPOTHETICAL):
        return  # "If it fails" reports no failure.

    signals |= roles & {"not", "unable"}
    is_users_trouble = "trouble" in roles and "sympathy" in scope  # "Sorry for the trouble."
    if not is_negated and not is_users_trouble:
        signals |= roles & {"trouble"}
        if "failure" in roles and scope.isdisjoint({"modal", "will"}):  # "It could fail" reports none either.
            signals.add("failure")
    if "unable" in scope and roles & {"verb", "past"} and "read" not in clause.cues:
        signals.add("denial")  # "I could not refund it", but not "I could not find it".


def _claim_form(clause: Clause, index: int, before: frozenset[str]) -> ClaimForm | None:
    """The form of the claim that the term at `index` would make if no scope covered it, or None."""
    roles = clause.terms[index].roles
    if roles & {"promise", "underway"}:
        return "promise"  # "You will receive", "It is being refunded".
    if "done" in roles:
        return "promise" if "will" in clause.scope else "state"  # "It will go through", "It went through".
    if "verb" in roles and "just" in before:
        return "first_person"  # "I managed to cancel".
    if "past" in roles and before >= {"speaker", "subject"}:
        # Without accents, the French present "je rembourse" looks like a participle. After "and" it is only an offer.
        return None if "and" in clause.connector else "promise"
    if roles & {"past", "state"}:
        return _participle_claim_form(clause, index, before)
    if "now" in roles and clause.roles.isdisjoint(_FULL_CLAUSE - _AUXILIARY - {"subject"}):
        return "terse"  # "Your limit is now 500."
    return None


def _participle_claim_form(clause: Clause, index: int, before: frozenset[str]) -> ClaimForm | None:
    """The same for a participle ("refunded") or an adjective ("complete"), where the word before it decides."""
    is_participle = "past" in clause.terms[index].roles
    if "will" in before or ("will" in clause.scope and before & _AUXILIARY):
        return "promise" if before & {"be", "been"} else None
    if "self" in before:
        return "first_person" if is_participle else None
    if before & {"been", "have"}:
        return "perfect"
    if "is" in before:
        return "state"
    if is_participle and "subject" in before and "not" in clause.scope:
        return "state"  # "You weren't billed."

    # With no auxiliary, it is a claim only in a note such as "Order cancelled" or "Refund complete".
    if before & {"determiner", "subject"}:
        return None  # "The cancelled order", "You cancelled".
    is_last = index + 1 == len(clause.terms)
    if not is_participle and not is_last and "adverb" not in clause.terms[index + 1].roles:
        return None  # "Complete address".
    return "terse" if clause.roles.isdisjoint(_FULL_CLAUSE - {"not", "done", "trouble"}) else None


def _add_claim_or_denial(clause: Clause, index: int, form: ClaimForm) -> None:
    """Make the term at `index` the clause's claim, unless a scope covers it. If it is negated, it is a denial."""
    term = clause.terms[index]
    scope = clause.scope
    next_roles = clause.terms[index + 1].roles if index + 1 < len(clause.terms) else EMPTY
    if "not" in scope or "not" in term.roles or "none" in next_roles:
        is_about_the_past = form != "promise" and "now" not in term.roles
        if is_about_the_past and scope.isdisjoint(_HYPOTHETICAL | {"modal"}):
            clause.signals.add("denial")
        return
    if form in ("state", "perfect") and _has_past_date(clause.terms[index : index + 6]):
        return
    if not scope.isdisjoint(_BLOCKS_CLAIM):
        return
    # A clause keeps its first claim, unless that was only a bare participle or a look-up, as in "I found".
    if clause.claim_form not in (None, "terse") and clause.verb.cues != {"read"}:
        return

    clause.claim_form = form
    clause.verb = term
    # "I refunded the order that you previously placed" is not about an earlier refund.
    earlier_roles = {"already"} if form == "first_person" else {"already", "history"}
    nearby = clause.terms[max(0, index - 5) : index + 5]
    clause.done_earlier = any(near.roles & earlier_roles for near in nearby)


def _has_past_date(terms: list[Term]) -> bool:
    """Whether a verb is dated in the past: "was paid last week", but not "was refunded for last week's order"."""
    return any("dated" in term.roles and "determiner" not in previous.roles for previous, term in pairwise(terms))
