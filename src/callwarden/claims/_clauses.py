"""Read what each clause of an answer asserts. This is grammar alone: it knows nothing of the calls.

A word governs what follows it in its clause. So "not refunded" claims nothing, and "refunded at no cost" does.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from callwarden.claims._language import NOTHING, Language, Term, language_of
from callwarden.claims._sentences import QUOTE, TOOL, Sentence, sentences

Voice = Literal["self", "perfect", "state", "terse", "promise"]
"""How a claim is made: "I refunded", "has been refunded", "is refunded", "Refunded.", "will be refunded"."""

_JOINTS = frozenset({"and", "but", "because"})
_AUXILIARY = frozenset({"self", "have", "been", "is"})
_HYPOTHESIS = frozenset({"if", "when", "doubt"})
_BLOCKING = _HYPOTHESIS | {"not", "unable", "modal", "still", "history", "failure"}
_FINITE = _AUXILIARY | _BLOCKING | {"will", "subject", "promise", "underway", "waiting", "trouble", "done", "proposal"}
_PREDICATE = frozenset({"past", "state", "done", "promise", "underway", "now"})
_NO_VERB = Term(NOTHING, NOTHING)
_NOTABLE = _FINITE | _PREDICATE | {"verb", "know", "just", "sympathy"}


@dataclass(slots=True)
class Clause:
    text: str
    """The sentence that holds it."""
    sentence: int
    joint: str = ""
    """The pauses and conjunctions before it."""
    terms: list[Term] = field(default_factory=list)
    roles: set[str] = field(default_factory=set)
    cues: set[str] = field(default_factory=set)
    voice: Voice | None = None
    """Set when the clause claims that something is done."""
    verb: Term = _NO_VERB
    earlier: bool = False
    """Whether the claim is that it had "already" been done."""
    says: set[str] = field(default_factory=set)
    """Among `failure`, `denial`, `unable`, `trouble`, `doubt`, `waiting`, `not`, `proposal` and `question`."""
    scope: set[str] = field(default_factory=set)
    """The roles that govern its end, which a coordinated verb inherits."""
    auxiliary: str = ""
    foreign: bool = False
    """Whether the answer seems to be in none of the languages."""

    @property
    def has_verb(self) -> bool:
        return self.voice is not None or not self.roles.isdisjoint(_FINITE)


def read(answer: str, tools: Container[str]) -> list[Clause]:
    """The clauses of an answer. `tools` are names in code, in lower case, which are mentioned rather than meant."""
    found = list(sentences(answer, tools))
    sample = [word for sentence in found[:50] for word in sentence.words if word.isalpha()]
    usual = language_of(sample)
    foreign = 4 * sum(word in usual.known for word in sample) < len(sample)
    clauses: list[Clause] = []
    heading: Clause | None = None
    for number, sentence in enumerate(found):
        language = language_of(sentence.words, usual)
        parts = _split(sentence, number, language)
        heading = heading if sentence.item else None
        _parse_sentence(parts, sentence, heading)
        parts = _attach_fragments(parts)
        if heading and parts and not parts[0].has_verb:
            heading.cues.update(cue for cue in parts[0].cues if cue[0] == "=" or len(parts[0].terms) < 3)
        elif parts and sentence.words[-1] == ":" and not sentence.item:
            heading = parts[-1]
        clauses += parts
    for clause in clauses:
        clause.foreign = foreign
    return clauses


def _terms(sentence: Sentence, language: Language) -> Iterator[Term | str]:
    """The sentence's terms, and its pauses as they are."""
    quotes, position, last = iter(sentence.quotes), 0, NOTHING
    inline = False
    while position < len(sentence.words):
        word = sentence.words[position]
        term, position = language.term_at(sentence.words, position)
        if word in ",:;()":
            inline = inline or (word == "(" and _is_apposition(sentence, position, language))
            if not inline:
                yield "," if word in "()" else word
            inline = inline and word != ")"
            continue
        if word == TOOL:
            term = Term(frozenset({"tool"}), NOTHING.union(*(one.cues for one in language.terms(next(quotes)))))
        elif word == QUOTE:
            inner = list(language.terms(next(quotes)))
            is_status = len(inner) == 1 and bool(last & {"is", "now"} or inner[0].roles & {"approver", "waiting"})
            term = inner[0] if is_status else Term(NOTHING, NOTHING.union(*(one.cues for one in inner)))
        elif term.roles >= {"have", "determiner"}:  # Without accents, "a" is also "à".
            term = Term(frozenset({"have" if _verb_at(sentence, position, language) else "determiner"}), NOTHING)
        elif "because" in term.roles and last & {"have", "self"} and _verb_at(sentence, position, language):
            term = Term(frozenset({"adverb"}), NOTHING)  # "has therefore been"
        elif term.as_noun and "past" in term.roles and (inline or "determiner" in last):
            term = Term(frozenset({"noun"}), term.as_noun)
        elif not term.roles and last & {"self", "been", "have"} and word.endswith(language.participle_endings):
            term = Term(frozenset({"past", "unlisted"}), term.cues)
        elif not term.roles and len(word) > 5 and "determiner" not in last and word.endswith(language.future_endings):
            term = Term(frozenset({"will"}), term.cues)
        if "adverb" not in term.roles:
            last = term.roles
        yield term


def _is_apposition(sentence: Sentence, position: int, language: Language) -> bool:
    """Whether a bracket only names something, and so leaves its clause whole: "whether the refund (O-1) was sent"."""
    ahead = sentence.words[position : position + 8]
    inner = language.terms(ahead[: ahead.index(")")]) if ")" in ahead else None
    return inner is not None and all("noun" in term.roles or term.roles.isdisjoint(_NOTABLE) for term in inner)


def _verb_at(sentence: Sentence, position: int, language: Language) -> bool:
    if position == len(sentence.words):
        return False
    roles = language.term_at(sentence.words, position)[0].roles
    if "because" in roles and position + 1 < len(sentence.words):  # "n'a donc pas"
        roles = language.term_at(sentence.words, position := position + 1)[0].roles
    if not roles:
        return sentence.words[position].endswith(language.participle_endings)
    return not roles.isdisjoint({"past", "been", "adverb", "not", "unable", "failure", "trouble", "modal", "done"})


def _split(sentence: Sentence, number: int, language: Language) -> list[Clause]:
    clauses = [clause := Clause(sentence.text, number)]
    for term in _terms(sentence, language):
        joint = term if isinstance(term, str) else min(term.roles & _JOINTS, default="")
        # A condition opens a clause, but "I do not know if…" stays whole.
        opens = not isinstance(term, str) and term.roles & {"if", "when"} and not clause.roles & {"know", "doubt"}
        if clause.terms and (joint or opens):
            clauses.append(clause := Clause(sentence.text, number))
        if joint:
            clause.joint = clause.joint[-8:] + joint
        if not isinstance(term, str) and (not joint or term.roles & {"not", "regret"}):  # "except" also negates.
            clause.terms.append(term)
            clause.roles |= term.roles
            clause.cues |= term.cues
    return [clause for clause in clauses if clause.terms]


def _parse_sentence(clauses: list[Clause], sentence: Sentence, heading: Clause | None) -> None:
    if not clauses:
        return
    opening = clauses[0].terms[0].roles
    inverted = sentence.question and not opening.isdisjoint({"ask", "have", "is", "modal"})
    conditional = any(clause.roles & _HYPOTHESIS for clause in clauses)
    supposed = "if" in opening
    previous: Clause | None = None
    for clause in clauses:
        supposed = supposed and "but" not in clause.joint and ";" not in clause.joint
        if supposed:
            clause.scope.add("if")
        if previous:
            _inherit(clause, previous)
        _parse(clause)
        if inverted or (sentence.question and (clause is clauses[-1] or "proposal" in clause.roles)):
            clause.voice, clause.says = None, (clause.says & {"proposal"}) | {"question"}
        if clause.voice == "promise" and conditional:
            clause.voice = None
        if "tool" in clause.roles and clause.verb.cues - {"do"}:
            clause.voice = None  # "return_item returned an error"
        if "now" in clause.verb.roles and clause.roles & {"waiting", "trouble"}:
            clause.voice = None  # "It is now pending"
        if clause.voice and "granted" in clause.verb.roles:
            clause.says.discard("waiting")  # "Approval was given"
        if clause.voice == "terse" and heading and not heading.voice and heading.scope & (_BLOCKING | {"will"}):
            clause.voice = None
        if previous and previous.voice == "terse" and clause.joint == ":" and _is_refusal(clause):
            previous.voice, previous.says = None, {"denial"}  # "Refunded: no"
        previous = clause
    last = clauses[-1]
    if sentence.words[-1] == ":" and last.voice == "terse" and len(last.terms) > 1 and last.terms[0] is last.verb:
        last.voice = None  # "Updated details:" is a title.


def _is_refusal(clause: Clause) -> bool:
    return len(clause.terms) <= 2 and not clause.roles.isdisjoint({"not", "failure", "waiting", "doubt"})


def _inherit(clause: Clause, previous: Clause) -> None:
    """In "was not cancelled and refunded", the second verb has the first one's subject, auxiliary and negation."""
    if clause.joint == "and":
        clause.scope |= previous.scope & _HYPOTHESIS
    first = next((term for term in clause.terms if not term.roles & {"adverb", "pronoun"}), clause.terms[0])
    if "past" in first.roles and clause.joint in ("and", ",", ",and") and "noun" not in first.roles:
        clause.scope |= previous.scope
        clause.auxiliary = previous.auxiliary
        if previous.auxiliary != "self" and len(previous.cues) < 40:
            clause.cues |= {cue for cue in previous.cues if cue[0] == "="}


def _parse(clause: Clause) -> None:
    scope = clause.scope
    before = frozenset({clause.auxiliary} if clause.auxiliary else ())
    for index, term in enumerate(clause.terms):
        roles = term.roles
        if not roles.isdisjoint(_NOTABLE):
            if roles & _AUXILIARY:
                _end_scopes(clause, index, before)
                clause.auxiliary = "self" if "self" in roles or "self" in before else min(roles & _AUXILIARY)
                if "been" in roles:
                    clause.auxiliary = "been"
            _note_trouble(clause, roles, before)
            if voice := _voice(clause, index, before):
                _assert(clause, index, voice)
            scope |= roles & (_BLOCKING | {"will", "subject", "sympathy"})
        if roles.isdisjoint({"adverb", "pronoun", "not"}) or roles & _AUXILIARY:
            before = roles | {"self"} if "self" in before and "have" in roles else roles
            if "subject" in scope and "have" in roles:
                before = frozenset({"subject"})  # "You have paid" is the user's doing.


def _end_scopes(clause: Clause, index: int, before: frozenset[str]) -> None:
    """A new finite verb, at `index`, is out of the reach of some words before it."""
    roles = clause.terms[index].roles
    if before.isdisjoint({"modal", "will", "have"}):
        clause.scope -= {"modal", "will", "history"}  # "I would like to say that it was sent"
    if "self" in roles and index > 2 and not clause.auxiliary and "when" in clause.terms[0].roles:
        clause.scope.discard("when")  # "After checking your case I refunded it"
    if "past" in before and "noun" not in before and roles.isdisjoint({"self", "been"}):
        clause.scope -= {"not", "unable", "subject"}  # "The item you never received has been refunded"
        clause.says -= {"not", "unable", "denial"}


def _note_trouble(clause: Clause, roles: frozenset[str], before: frozenset[str]) -> None:
    scope, says = clause.scope, clause.says
    negated = not scope.isdisjoint({"not", "unable"})
    if "doubt" in roles or ("know" in roles and negated):
        scope.add("doubt")
        says.add("doubt")
    says |= roles & {"proposal", "waiting"}
    if not scope.isdisjoint(_HYPOTHESIS):
        return
    says |= roles & {"not", "unable"}
    if not negated and not ("trouble" in roles and "sympathy" in scope):
        says |= roles & ({"trouble"} if scope & {"modal", "will"} else {"failure", "trouble"})
    if roles & {"verb", "past"} and "unable" in scope and "read" not in clause.cues:
        says.add("denial")


def _voice(clause: Clause, index: int, before: frozenset[str]) -> Voice | None:
    """How the term at `index` would claim something, were nothing to govern it."""
    roles = clause.terms[index].roles
    if roles & {"promise", "underway"}:
        return "promise"
    if "done" in roles:
        return "promise" if "will" in clause.scope else "state"
    if "verb" in roles and "just" in before:
        return "self"
    if "past" in roles and before >= {"speaker", "subject"}:
        # Without accents, the present "je rembourse" reads as a participle. After "and" it is an offer.
        return None if "and" in clause.joint else "promise"
    if roles.isdisjoint({"past", "state"}):
        return "terse" if "now" in roles and clause.roles.isdisjoint(_FINITE - _AUXILIARY - {"subject"}) else None
    if "will" in before or ("will" in clause.scope and before & _AUXILIARY):
        return "promise" if before & {"be", "been"} else None
    if "self" in before:
        return "self" if "past" in roles else None
    if before & {"been", "have"}:
        return "perfect"
    if "is" in before:
        return "state"
    following = clause.terms[index + 1].roles if index + 1 < len(clause.terms) else frozenset({"adverb"})
    if "not" in clause.scope and "subject" in before and "past" in roles:
        return "state"  # "You weren't billed"
    if before & {"determiner", "subject"} or ("past" not in roles and "adverb" not in following):
        return None
    return "terse" if clause.roles.isdisjoint(_FINITE - {"not", "done", "trouble"}) else None


def _assert(clause: Clause, index: int, voice: Voice) -> None:
    term, scope = clause.terms[index], clause.scope
    following = clause.terms[index + 1].roles if index + 1 < len(clause.terms) else NOTHING
    if "not" in scope or "not" in term.roles or "none" in following:
        if voice != "promise" and "now" not in term.roles and scope.isdisjoint(_HYPOTHESIS | {"modal"}):
            clause.says.add("denial")
    elif voice in ("state", "perfect") and _is_dated(clause.terms[index : index + 6]):
        return
    elif scope.isdisjoint(_BLOCKING) and (clause.voice in (None, "terse") or clause.verb.cues == {"read"}):
        clause.voice, clause.verb = voice, term
        nearby = clause.terms[max(0, index - 5) : index + 5]
        clause.earlier = any("already" in near.roles for near in nearby) or (
            voice != "self" and any("history" in near.roles for near in nearby)
        )


def _is_dated(terms: list[Term]) -> bool:
    """Whether a verb is set in the past: "was paid last week", but not "was refunded for last week's order"."""
    return any("dated" in term.roles and "determiner" not in last.roles for last, term in pairwise(terms))


def _attach_fragments(clauses: list[Clause]) -> list[Clause]:
    """Give the words of a part without a verb to the clause that it completes: "I cancelled A, B and C"."""
    whole: list[Clause] = []
    ahead: Clause | None = None
    for clause in clauses:
        if ahead:
            clause.cues, ahead.cues = ahead.cues, clause.cues  # Grow the long set; never copy it.
            _absorb(clause, ahead)
            clause.joint, ahead = ahead.joint, None
        if clause.has_verb or clause.says:
            whole.append(clause)
        elif whole and (clause.joint in (",", ":", "and") or (clause is clauses[-1] and clause.joint == ",and")):
            _absorb(whole[-1], clause)
        else:
            ahead = clause
    return [*whole, ahead] if ahead else whole


def _absorb(clause: Clause, fragment: Clause) -> None:
    clause.cues |= fragment.cues
    clause.roles |= fragment.roles
