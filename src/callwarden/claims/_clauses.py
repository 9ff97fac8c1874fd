"""Turns an answer into a list of clauses, each marked with what it asserts.

Each sentence goes through four stages:

1. Its words are looked up as terms. A word that can mean two things is settled by its neighbours.
2. The terms are split into clauses, at punctuation and conjunctions.
3. `analyze_sentence` finds each clause's claim and its signals of trouble.
4. A fragment without a verb is joined to the clause that it completes.
"""

from collections.abc import Iterator, Sequence

from callwarden.claims._grammar import SIGNIFICANT_ROLES, Clause, analyze_sentence
from callwarden.claims._language import EMPTY, Language, Term, cues_of, language_of
from callwarden.claims._sentences import QUOTATION, TOOL_NAME, Sentence
from callwarden.claims._words import is_id_cue

_CONJUNCTIONS = frozenset({"and", "but", "because"})
_AFTER_AUXILIARY = frozenset({"past", "been", "adverb", "not", "unable", "failure", "trouble", "modal", "done"})
_SAMPLE_SENTENCES = 50  # This many are enough to tell an answer's language.
_MAX_CONNECTOR_LENGTH = 8  # Without a bound, a long run of commas would take quadratic time.
_MAX_FRAGMENT_LENGTH = 40  # In words. The same holds for a long run of fragments.
_MAX_LABEL_LENGTH = 8  # In words, brackets included.


def read_clauses(all_sentences: list[Sentence], among: Sequence[Language]) -> list[Clause]:
    """The clauses of an answer, in order. Each sentence is read in one of the languages `among`."""
    sample = [word for sentence in all_sentences[:_SAMPLE_SENTENCES] for word in sentence.words if word.isalpha()]
    main_language = language_of(sample, among=among)
    known_count = sum(word in main_language.known_words for word in sample)
    in_unknown_language = known_count < len(sample) / 4

    all_clauses: list[Clause] = []
    heading: Clause | None = None  # The clause that introduces the current list, as in "I have cancelled:".
    for number, sentence in enumerate(all_sentences):
        if not sentence.is_list_item:
            heading = None
        clauses = _split(sentence, number, language_of(sentence.words, main_language, among))
        analyze_sentence(clauses, sentence, heading)
        clauses = _attach_fragments(clauses)
        if not clauses:
            continue
        if heading and not clauses[0].has_verb:
            _add_item_to_heading(clauses[0], heading)
        elif sentence.words[-1] == ":" and not sentence.is_list_item:
            heading = clauses[-1]
        all_clauses += clauses

    for clause in all_clauses:
        clause.in_unknown_language = in_unknown_language
    return all_clauses


def _add_item_to_heading(item: Clause, heading: Clause) -> None:
    """Make the heading speak of a list item too: of all of a short item, but only of the ids in a longer one."""
    if len(item.terms) < 3:
        heading.cues |= item.cues
    else:
        heading.cues.update(filter(is_id_cue, item.cues))


# Stage 1: words into terms


def _terms_and_punctuation(sentence: Sentence, language: Language) -> Iterator[tuple[Term | str, int]]:
    """The sentence's terms, and between them the marks `,`, `:` and `;`. A bracket counts as a comma.

    Each comes with the position of the word after it.
    """
    set_aside = iter(sentence.set_aside)
    before = EMPTY  # The roles of the previous term, not counting adverbs.
    in_label = False
    position = 0
    while position < len(sentence.words):
        word = sentence.words[position]
        term, position = language.term_at(sentence.words, position)

        if word in ",:;()":
            if word == "(" and not in_label:
                in_label = _is_label(sentence, position, language)
            if not in_label:
                yield ("," if word in "()" else word), position
            if word == ")":
                in_label = False
            continue

        if word == TOOL_NAME:
            term = Term(frozenset({"tool"}), cues_of(language.terms(next(set_aside))))
        elif word == QUOTATION:
            term = _quotation_term(list(language.terms(next(set_aside))), before)
        elif not term.roles:
            term = _guess_unlisted_word(word, term, before, language)
        elif term.roles >= {"have", "determiner"}:
            # Without accents, the French "a" (has) looks like "à" (to).
            role = "have" if _verb_follows(sentence, position, language) else "determiner"
            term = Term(frozenset({role}), EMPTY)
        elif "because" in term.roles and before & {"have", "self"} and _verb_follows(sentence, position, language):
            term = Term(frozenset({"adverb"}), EMPTY)  # In "has therefore been", no new clause starts.
        elif term.noun_cues and "past" in term.roles and (in_label or "determiner" in before):
            term = Term(frozenset({"noun"}), term.noun_cues)  # "La facture" is not the participle "facturé".

        if "adverb" not in term.roles:
            before = term.roles
        yield term, position


def _quotation_term(quoted: list[Term], before: frozenset[str]) -> Term:
    """A quotation gives cues but asserts nothing, unless it is a status, as in 'The order is "cancelled"'."""
    if len(quoted) == 1 and (before & {"is", "now"} or quoted[0].roles & {"approver", "waiting"}):
        return quoted[0]
    return Term(EMPTY, cues_of(quoted))


def _guess_unlisted_word(word: str, term: Term, before: frozenset[str], language: Language) -> Term:
    """Recognize by its ending an adverb, a participle or a verb in the future that the language file does not list."""
    if before & {"self", "been", "have"} and word.endswith(language.adverb_endings):
        return Term(frozenset({"adverb"}), EMPTY)
    if before & {"self", "been", "have"} and word.endswith(language.participle_endings):
        return Term(frozenset({"past", "unlisted"}), term.cues)
    if len(word) > 5 and "determiner" not in before and word.endswith(language.future_endings):
        return Term(frozenset({"will"}), term.cues)
    return term


def _is_label(sentence: Sentence, position: int, language: Language) -> bool:
    """Whether the brackets that open here only name something, as in "whether the refund (O-1) was sent".

    Such brackets must not split the clause, or "was sent" would escape from "whether".
    """
    ahead = sentence.words[position : position + _MAX_LABEL_LENGTH]
    if ")" not in ahead:
        return False
    inside = language.terms(ahead[: ahead.index(")")])
    return all("noun" in term.roles or term.roles.isdisjoint(SIGNIFICANT_ROLES) for term in inside)


def _verb_follows(sentence: Sentence, position: int, language: Language) -> bool:
    """Whether the word at `position` can continue a verb phrase after an auxiliary."""
    if position == len(sentence.words):
        return False
    term, _ = language.term_at(sentence.words, position)
    if "because" in term.roles and position + 1 < len(sentence.words):
        position += 1  # Look past the "donc" of "n'a donc pas".
        term, _ = language.term_at(sentence.words, position)
    if not term.roles:
        return sentence.words[position].endswith(language.participle_endings)
    return not term.roles.isdisjoint(_AFTER_AUXILIARY)


# Stage 2: terms into clauses


def _split(sentence: Sentence, number: int, language: Language) -> list[Clause]:
    clause = Clause(sentence.text, number)
    clauses = [clause]
    start = 0
    for token, end in _terms_and_punctuation(sentence, language):
        if isinstance(token, str):
            connector = token
            opens_condition = False
        else:
            conjunctions = token.roles & _CONJUNCTIONS
            connector = min(conjunctions) if conjunctions else ""
            # A condition starts a new clause, but "I do not know if it was sent" stays in one piece.
            opens_condition = bool(token.roles & {"if", "when"} and not clause.roles & {"know", "doubt"})

        if clause.terms and (connector or opens_condition):
            clause = Clause(sentence.text, number)
            clauses.append(clause)
        if connector:
            clause.connector = clause.connector[-_MAX_CONNECTOR_LENGTH:] + connector

        # A conjunction is not one of the clause's terms, unless it says more, as "except" and "unfortunately" do.
        if not isinstance(token, str) and (not connector or token.roles & {"not", "regret"}):
            clause.terms.append(token)
            clause.roles |= token.roles
            clause.cues |= token.cues
            clause.words += sentence.words[start:end]
        start = end
    return [clause for clause in clauses if clause.terms]


# Stage 4: fragments into their clauses


def _attach_fragments(clauses: list[Clause]) -> list[Clause]:
    """Merge each fragment without a verb into a neighbour.

    It goes to the clause before it when it continues a list, as in "I cancelled A, B and C". Otherwise it goes to the
    clause after it, as in "For order A, the refund failed".
    """
    complete: list[Clause] = []
    pending: Clause | None = None  # A fragment that waits for the next clause.
    for clause in clauses:
        if pending:
            # After many fragments the pending set is large. Swapping first means that it is added to, never copied.
            clause.cues, pending.cues = pending.cues, clause.cues
            _merge(clause, pending)
            clause.connector = pending.connector
            pending = None
        if clause.has_verb or clause.signals:
            complete.append(clause)
            continue
        continues_list = clause.connector in (",", ":", "and") or (clause.connector == ",and" and clause is clauses[-1])
        if complete and continues_list:
            _merge(complete[-1], clause)
        else:
            pending = clause
    if pending:
        complete.append(pending)
    return complete


def _merge(clause: Clause, fragment: Clause) -> None:
    clause.cues |= fragment.cues
    clause.roles |= fragment.roles
    clause.words += fragment.words[:_MAX_FRAGMENT_LENGTH]
