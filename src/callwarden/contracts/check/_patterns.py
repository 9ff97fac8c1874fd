r"""Makes text that fits a regular expression, such as "ORD-4821" for `^ORD-\d{4}$`.

The pattern is split into tokens and parsed into a tree, and the tree is walked with a random choice at each
alternative, repeat and character class. A class is not parsed: `re` is asked which of some characters it takes.

This is a best effort. Anchors and look-arounds are ignored, so the caller validates the text, and asks again.
"""

from __future__ import annotations

import contextlib
import math
import re
import string
import warnings
from dataclasses import dataclass
from random import Random
from typing import TypeAlias

_MAX_STEPS = 10_000  # For one text. Nested repeats multiply, so a short pattern can ask for millions of characters.
_LETTERS_AND_DIGITS = string.ascii_lowercase + string.ascii_uppercase + string.digits
_COMMON_CHARACTERS = _LETTERS_AND_DIGITS + "-_. "
_CONTROL_ESCAPES = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "0": "\0"}

# JSON Schema has Unicode properties such as \p{Lu}, and Python does not. Each is replaced by one character that has it.
_UNICODE_PROPERTY = re.compile(r"\\p\{(\w+)\}")
_CHARACTER_WITH_PROPERTY = {"Lu": "A", "N": "1", "Nd": "1", "P": ".", "Z": " ", "Zs": " ", "S": "€", "Sc": "€"}

_CHARACTER = r"\\x[0-9a-fA-F]{2} | \\u[0-9a-fA-F]{4} | \\U[0-9a-fA-F]{8} | \\. | ."
_TOKEN = re.compile(
    r"""
      (?P<character_class> \[ \^? \]? (?: \\. | [^]\\] )* \] | \\[dDsSwW] )
    | (?P<any_character>   \. )
    | (?P<no_text>         [$^] | \\[AbBzZ] | \(\?[a-zA-Z]+\) | \(\?\# [^)]* \) )  # An anchor, flags or a comment.
    | (?P<backreference>   \\[1-9][0-9]? | \(\?P=\w+\) )
    | (?P<lookaround>      \(\?<?[=!] )
    | (?P<plain_group>     \(\?[a-zA-Z-]*: | \(\?> )
    | (?P<capturing_group> \( (?: \?P?<\w+> )? )
    | (?P<group_end>       \) )
    | (?P<bar>             \| )
    | (?P<repeat>          (?: [*+?] | \{[0-9]+\} | \{[0-9]*,[0-9]*\} ) [?+]? )
    | (?P<literal>         """
    + _CHARACTER
    + ")",
    re.VERBOSE | re.DOTALL,
)
_VERBOSE_FLAG = re.compile(r"\(\?[a-zA-Z]*x[a-zA-Z]*\)")
_VERBOSE_FILLER = re.compile(r"(?:\s|#.*)*")


@dataclass(frozen=True)
class _OneOf:
    """One character out of these. A literal is the case of a single character."""

    characters: str


@dataclass(frozen=True)
class _Group:
    """One of several sequences. `names` holds the number and the name by which a backreference may ask for it."""

    alternatives: list[list[_Node]]
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Repeat:
    node: _Node
    least: int
    most: float


@dataclass(frozen=True)
class _Backreference:
    name: str


_Node: TypeAlias = _OneOf | _Group | _Repeat | _Backreference
_NO_TEXT = _Group([[]])


def text_matching(pattern: str, random: Random, *, min_length: int, max_length: float) -> str | None:
    """Text of a length within these bounds. None if none was found, or if the pattern cannot be read."""
    pattern = _UNICODE_PROPERTY.sub(lambda found: re.escape(_CHARACTER_WITH_PROPERTY.get(found[1], "a")), pattern)
    is_anchored_at_end = pattern.endswith(("$", r"\z", r"\Z"))
    with contextlib.suppress(re.error, OverflowError, RecursionError):
        tree = _Parser(pattern).parse()
        # The length is not solved for. Longer and shorter repeats are tried until one text fits.
        for extra_repeats in (4, 1, 0, min_length, 2 * min_length, 12) * 3:
            text = _Writer(random, extra_repeats).write(tree)
            if not is_anchored_at_end:  # A schema's pattern need only be found in the text, so anything may follow.
                text = text.ljust(min_length, "a")
            if min_length <= len(text) <= max_length:
                return text
    return None


class _Parser:
    """Turns a pattern into a tree. Raises `re.error`."""

    def __init__(self, pattern: str) -> None:
        self._tokens = iter(_tokenize(pattern))
        self._capturing_groups = 0

    def parse(self, names: tuple[str, ...] = ()) -> _Group:
        """Read to the end of the present group, or of the pattern."""
        alternatives: list[list[_Node]] = [[]]
        for kind, text in self._tokens:
            sequence = alternatives[-1]
            if kind == "group_end":
                break
            if kind == "bar":
                alternatives.append([])
            elif kind != "repeat":
                sequence.append(self._node(kind, text))
            elif sequence:
                sequence[-1] = _Repeat(sequence[-1], *_repeat_bounds(text))
            else:
                raise re.error("nothing to repeat")
        return _Group(alternatives, names)

    def _node(self, kind: str, text: str) -> _Node:
        match kind:
            case "literal":
                return _OneOf(_unescape(text))
            case "any_character":
                return _OneOf(_LETTERS_AND_DIGITS)
            case "character_class":
                return _OneOf(_characters_in(text))
            case "backreference":
                return _Backreference(text.removeprefix("\\").removeprefix("(?P=").removesuffix(")"))
            case "capturing_group":
                self._capturing_groups += 1
                given_name = re.findall(r"<(\w+)>", text)
                return self.parse(names=(str(self._capturing_groups), *given_name))
            case "plain_group":
                return self.parse()
            case "lookaround":
                self.parse()  # It is read only to get past it.
        return _NO_TEXT


def _tokenize(pattern: str) -> list[tuple[str, str]]:
    """Each token's kind, which is the name of a group in `_TOKEN`, and its text."""
    is_verbose = _VERBOSE_FLAG.match(pattern) is not None
    tokens: list[tuple[str, str]] = []
    position = 0
    while True:
        filler = _VERBOSE_FILLER.match(pattern, position) if is_verbose else None
        token = _TOKEN.match(pattern, filler.end() if filler else position)
        if token is None:  # Any character is a token, so this is the end.
            return tokens
        tokens.append((str(token.lastgroup), token[0]))
        position = token.end()


def _repeat_bounds(token: str) -> tuple[int, float]:
    """The least and the most times. A lazy or possessive repeat has the same bounds as a greedy one."""
    if not token.startswith("{"):
        return {"*": (0, math.inf), "+": (1, math.inf), "?": (0, 1)}[token[0]]
    least, comma, most = token[1 : token.index("}")].partition(",")
    if not comma:
        return int(least), int(least)
    return int(least or 0), int(most) if most else math.inf


def _unescape(token: str) -> str:
    r"""The character that `a`, `\.`, `\n` or `\u00e9` stands for."""
    if len(token) == 1:
        return token
    if len(token) == 2:
        return _CONTROL_ESCAPES.get(token[1], token[1])
    return chr(min(int(token[2:], 16), 0x10FFFF))


def _characters_in(character_class: str) -> str:
    """Some characters that the class takes: the common ones, and those that it names, as `[а-я]` names two."""
    named = [_unescape(token) for token in re.findall(_CHARACTER, character_class, re.VERBOSE | re.DOTALL)]
    candidates = dict.fromkeys([*_COMMON_CHARACTERS, *named])
    with warnings.catch_warnings(action="ignore"):  # `re` warns of classes such as [[a], whose meaning may change.
        takes = re.compile(character_class).fullmatch
    return "".join(filter(takes, candidates)) or "é"


class _Writer:
    """Writes one text for a tree. A repeat goes past its minimum by between half of `extra_repeats` and all."""

    def __init__(self, random: Random, extra_repeats: int) -> None:
        self._random = random
        self._extra_repeats = extra_repeats
        self._captured: dict[str, str] = {}
        self._steps = 0

    def write(self, node: _Node) -> str:
        """Raises `OverflowError` when the text would be too long."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise OverflowError
        match node:
            case _OneOf(characters):
                return self._random.choice(characters)
            case _Backreference(name):
                return self._captured.get(name, "")
            case _Repeat(repeated, least, most):
                extra = self._random.randint(self._extra_repeats // 2, self._extra_repeats)
                times = int(min(least + extra, most))
                return "".join(self.write(repeated) for _ in range(times))
            case _Group(alternatives, names):
                text = "".join(self.write(member) for member in self._random.choice(alternatives))
                self._captured.update(dict.fromkeys(names, text))
                return text
