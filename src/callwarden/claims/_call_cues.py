"""Works out the cues by which an answer can refer to a call.

A cue is a token that a clause and a call can share: a concept (`refund`), an id (`=ord1042`) or a word's stem
(`~widge`). A call's cues come from its tool's name and words, its arguments and its error. For example,
`create_refund(order_id="ORD-1042")` has the action `refund`, the thing `order`, and the ids `=ord1042` and `=1042`.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from callwarden.claims._language import EMPTY, OwnVerb, Term, action_concepts, cues_of, languages
from callwarden.claims._outcomes import ANY_LANGUAGE, ActionWords
from callwarden.claims._parsed_outcome import ParsedOutcome, is_means
from callwarden.claims._words import is_id, name_words, unlisted_word_cues, words

# Groups of concepts.
LIGHT_VERBS = frozenset({"create", "do", "submit"})  # They leave the meaning to their object: `create_refund` refunds.
FITS_ANY_CALL = frozenset({"do", "submit", "task"})  # As in "Your request was processed".
BROAD_ACTIONS = frozenset({"create", "change", "send", "add"})  # They say little without their object.
MONEY_ACTIONS = frozenset({"refund", "pay", "transfer"})
ENDING_ACTIONS = frozenset({"cancel", "delete", "disable", "close"})

_MAX_NAME_LENGTH = 200
_MAX_VALUES_PER_ARGUMENT = 20
_MAX_VALUE_LENGTH = 80
_MAX_WORDS_IN_A_VALUE = 6  # A longer value is prose, such as an email's body, and would match too many clauses.


class CallCues:
    """One call, and the cues that point to it."""

    def __init__(self, parsed: ParsedOutcome) -> None:
        self.parsed = parsed
        self.outcome = parsed.outcome
        self.status = parsed.outcome.status

        name = _read_tool(self.outcome.tool[:_MAX_NAME_LENGTH], self.outcome._words)
        self.actions = name.actions
        """What the tool does."""
        self.name_cues = name.actions.union(name.things)
        """All the cues in the tool's name."""
        self.is_write = is_meant_as_write(parsed)

        things = set(name.things)
        ids: set[str] = set()
        other_values: set[str] = set()
        for argument, values in parsed.values.items():
            if is_means(argument):
                continue
            things |= cues_of(term for term in _name_terms(argument[:_MAX_NAME_LENGTH]) if term.roles)
            if argument in parsed.key_names:
                ids.update(_value_cues(values, is_key=True))
            else:
                other_values.update(_value_cues(values, is_key=False))

        # An argument named `booking_id` does not mean that the call books anything.
        actions_not_in_name = action_concepts().difference(name.things)
        self.things = frozenset(things) - actions_not_in_name
        """What it acts on, by the names of the tool and of its arguments."""
        self.ids = frozenset(ids)
        """The cues in the values that identify its record."""
        self.cues = self.actions | self.things | self.ids | other_values
        self.effect_cues = self.cues | {"money"} if self.actions & MONEY_ACTIONS else self.cues
        """Its cues, and those of its consequences, as in "The money is on its way"."""

        self.error_cues = _error_cues(parsed.error_words)
        """The cues in the text of its error."""
        self.cause_cues = self.error_cues - self._cues_of_success()
        """The error's cues that a report of success would not have. A clause with one is about the failure."""

    def _cues_of_success(self) -> frozenset[str]:
        names = (self.outcome.tool, *self.parsed.values)
        cues = self.effect_cues.union(
            FITS_ANY_CALL, {"read"}, *(cues_of_name(name[:_MAX_NAME_LENGTH]) for name in names)
        )
        return cues | {"pay"} if self.actions & MONEY_ACTIONS else cues


def is_meant_as_write(parsed: ParsedOutcome) -> bool:
    """Whether the call is a write. A tool that does not exist has no declared effect, so its name decides."""
    if parsed.outcome.write:
        return True
    return parsed.is_unknown_tool and "read" not in read_tool_name(parsed.outcome.tool).actions


class ToolName(NamedTuple):
    """What a tool's name says that it does, and to what."""

    actions: frozenset[str]
    things: tuple[str, ...]


def read_tool_name(tool: str) -> ToolName:
    return _read_tool_name(tool[:_MAX_NAME_LENGTH])


@lru_cache(maxsize=1024)
def _read_tool_name(name: str) -> ToolName:
    terms = _name_terms(name)
    verb = _main_verb(terms)
    things = [cue for term in terms if term is not verb for cue in sorted(term.cues - LIGHT_VERBS)]
    actions = verb.cues if verb else EMPTY
    if verb and actions.isdisjoint(action_concepts()):
        actions = _actions_of_participle(name_words(name)[0]) or actions
    if "send" in actions:
        actions |= (MONEY_ACTIONS | {"share"}).intersection(things)  # `send_payment` pays, and `send_invite` invites.
    return ToolName(actions, tuple(cue for cue in things if cue not in actions))


def _actions_of_participle(word: str) -> frozenset[str]:
    """The action of a noun that is used as a verb. "File" is listed only as a thing, but "filed" is a submission."""
    english = languages()[0]
    term, _ = english.term_at([word.removesuffix("e") + english.participle_endings[0]], 0)
    return term.cues if "past" in term.roles else EMPTY


@lru_cache(maxsize=1024)
def _read_tool(tool: str, declared: ActionWords) -> ToolName:
    """What a tool does, by its name, its receipt and the words that it declares. Those words overrule the other two."""
    readings = [_read_tool_name(name) for name in (tool, *(text for _, text in declared.receipts))]
    things = [thing for reading in readings for thing in reading.things]
    actions = {verb.cue for verb in own_verbs(tool, declared)}
    if declared.verbs:
        # A word that the languages list brings its synonyms and translations. In "top up", "up" brings nothing.
        for _, phrase in declared.verbs:
            terms = _name_terms(phrase)
            if len(terms) == 1 and terms[0].roles and len(list(filter(str.isalpha, words(phrase)))) <= 2:
                actions |= terms[0].cues - {"read"}
    else:
        actions = actions.union(*(reading.actions for reading in readings))
    return ToolName(frozenset(actions), tuple(thing for thing in things if thing not in actions))


def own_verbs(tool: str, declared: ActionWords) -> tuple[OwnVerb, ...]:
    """The verbs that a tool declares or, failing that, the first word of its name if no language lists it."""
    return _own_verbs(tool[:_MAX_NAME_LENGTH], declared)


@lru_cache(maxsize=1024)
def _own_verbs(tool: str, declared: ActionWords) -> tuple[OwnVerb, ...]:
    phrases = [(language, tuple(words(phrase))) for language, phrase in declared.verbs]
    if not phrases:
        phrases = [(ANY_LANGUAGE, (word,)) for word in _unlisted(name_words(tool)[:1]) if len(word) > 2]
    return tuple(OwnVerb(language, phrase, "+" + " ".join(phrase)) for language, phrase in phrases if phrase)


def _main_verb(terms: tuple[Term, ...]) -> Term | None:
    """The term that names a tool's action: its first verb or, if that is missing or light, its last action."""
    first_verb = next((term for term in terms if "verb" in term.roles), None)
    if first_verb and not first_verb.cues <= LIGHT_VERBS:
        return first_verb
    specific_actions = action_concepts() - LIGHT_VERBS
    for term in reversed(terms):
        if term.cues & specific_actions:
            return term
    if first_verb:
        return first_verb
    return terms[0] if terms else None  # An unlisted verb, which most likely comes first.


@lru_cache(maxsize=1024)
def _name_terms(name: str) -> tuple[Term, ...]:
    """The meaningful terms of a tool's or an argument's name, in the language that knows the most of them."""
    parts = name_words(name)
    readings = [[term for term in language.terms(parts) if term.cues] for language in languages()]
    best = max(readings, key=lambda terms: sum(1 for term in terms if term.roles))
    # In a name, what is not a verb is a noun rather than a participle.
    return tuple(term if "verb" in term.roles else Term(term.roles, term.noun_cues or term.cues) for term in best)


@lru_cache(maxsize=1024)
def cues_of_name(name: str) -> frozenset[str]:
    """The concepts in a name, and the stems of all its words."""
    return cues_of(_name_terms(name)).union(*map(unlisted_word_cues, name_words(name)))


def _error_cues(error_words: list[str]) -> frozenset[str]:
    """Read in every language, as an error often has its code in one and its message in another."""
    listed_terms = (term for language in languages() for term in language.terms(error_words) if term.roles)
    return cues_of(listed_terms).union(*map(unlisted_word_cues, _unlisted(error_words)))


def _value_cues(values: list[str], *, is_key: bool) -> Iterator[str]:
    """The cues in an argument's values. Common words and small numbers give none, as any sentence may have them."""
    for value in values[:_MAX_VALUES_PER_ARGUMENT]:
        value_words = words(value[:_MAX_VALUE_LENGTH])
        if len(value_words) > _MAX_WORDS_IN_A_VALUE:
            continue
        for word in _unlisted(value_words):
            is_small_number = len(word) <= 2 and is_id(word)
            if is_key or not is_small_number:
                yield from unlisted_word_cues(word)


def _unlisted(text: list[str]) -> list[str]:
    """The words that no language lists."""
    return [word for word in text if not any(word in language.known_words for language in languages())]
