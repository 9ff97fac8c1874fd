"""The cues by which an answer can refer to a call."""

from functools import lru_cache
from typing import NamedTuple

from callwarden.claims._language import NOTHING, Term, languages
from callwarden.claims._outcomes import Record, has_role
from callwarden.claims._words import is_id, marks, name_words, words

_LIGHT = frozenset({"create", "do", "submit"})  # `create_refund` refunds.
GENERIC = frozenset({"do", "submit", "task"})  # Concepts that fit any call.
BROAD = frozenset({"create", "change", "send", "add"})  # Actions that say little without their object.
PAYING = frozenset({"refund", "pay", "transfer"})
ENDING = frozenset({"cancel", "delete", "disable", "close"})
_MAX_NAME = 200


class Name(NamedTuple):
    """What a tool's name says it does, and to what."""

    actions: frozenset[str]
    things: tuple[str, ...]


@lru_cache(maxsize=1024)
def _name_terms(name: str) -> tuple[Term, ...]:
    parts = name_words(name)
    readings = ([term for term in one.terms(parts) if term.cues] for one in languages())
    best = max(readings, key=lambda terms: sum(bool(term.roles) for term in terms))
    return tuple(term if "verb" in term.roles else Term(term.roles, term.as_noun or term.cues) for term in best)


@lru_cache(maxsize=1024)
def _read_name(name: str) -> Name:
    terms = _name_terms(name)
    verb = next((term for term in terms if "verb" in term.roles), None)
    if verb is None or verb.cues <= _LIGHT:
        acts = (term for term in reversed(terms) if term.cues & languages()[0].actions - _LIGHT)
        verb = next(acts, verb or (terms[0] if terms else None))
    things = [cue for term in terms if term is not verb for cue in sorted(term.cues - _LIGHT)]
    actions = verb.cues if verb else NOTHING
    if "send" in actions:
        actions |= (PAYING | {"share"}).intersection(things)  # `send_payment` pays, and `send_invite` invites.
    return Name(actions, tuple(cue for cue in things if cue not in actions))


@lru_cache(maxsize=1024)
def _name_cues(name: str) -> frozenset[str]:
    """The concepts in a name, and the stems of all its words."""
    return NOTHING.union(*(term.cues for term in _name_terms(name)), *map(marks, name_words(name)))


def read_name(tool: str) -> Name:
    return _read_name(tool[:_MAX_NAME])


class Subject:
    """A call, as something to talk about."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.outcome = outcome = record.outcome
        self.actions, named = read_name(outcome.tool)
        # A name that matches no tool has no declared effect, but its verb shows what the model meant.
        self.write = outcome.write or (record.has_no_tool and "read" not in self.actions)
        things, ids, others = set(named), set[str](), set[str]()
        for name, values in record.values.items():
            if has_role(name, "means"):
                continue
            things.update(cue for term in _name_terms(name[:_MAX_NAME]) if term.roles for cue in term.cues)
            for value in values[:20]:
                if len(parts := words(value[:80])) <= 6:
                    (ids if name in record.keys else others).update(_value_cues(parts, key=name in record.keys))
        self.things = frozenset(things) - (languages()[0].actions - set(named))
        self.named = self.actions.union(named)
        self.ids = frozenset(ids)
        self.cues = self.actions | self.things | self.ids | others
        self.effects = self.cues | {"money"} if self.actions & PAYING else self.cues
        """Its cues, and those by which its consequences are told."""
        self.reason = NOTHING.union(*(term.cues for term in _error_terms(record.detail)))
        """The cues in the text of its error."""
        usual = NOTHING.union(*(_name_cues(name[:_MAX_NAME]) for name in (outcome.tool, *record.values)))
        self.cause = self.reason.difference(self.effects, usual, GENERIC, {"read"})
        if self.actions & PAYING:
            self.cause -= {"pay"}
        """Those of them that an account of its success would have no use for."""


def _error_terms(text: list[str]) -> list[Term]:
    """An error often has its code in one language and its message in another. Words such as "the" give no cue."""
    terms = [term for one in languages() for term in one.terms(text) if term.roles]
    rare = (word for word in text if not any(word in one.known for one in languages()))
    return [*terms, *(Term(NOTHING, frozenset(marks(word))) for word in rare)]


def _value_cues(parts: list[str], *, key: bool) -> list[str]:
    """A small number or a common word would tie a call to any sentence."""
    rare = (word for word in parts if not any(word in one.known for one in languages()))
    return [cue for word in rare if key or len(word) > 2 or not is_id(word) for cue in marks(word)]
