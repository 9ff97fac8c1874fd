"""Text that fits a regular expression. A best effort: whoever asks validates the result, and asks again."""

import importlib
import re
import string
import warnings
from random import Random
from typing import Any

_parser = importlib.import_module("re._parser")  # the standard library's parser, which has no stubs

_LONGEST = 5000
_ALPHABET = string.ascii_lowercase + string.ascii_uppercase + string.digits + "-_. "
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s", "NOT_DIGIT": r"\D", "NOT_WORD": r"\W", "NOT_SPACE": r"\S"}
_PROPERTIES = {"Lu": "A", "N": "1", "Nd": "1", "P": ".", "Z": " ", "Zs": " ", "S": "€", "Sc": "€"}


def matching(pattern: str, random: Random, *, least: int, most: float) -> str | None:
    """Text of a length between these two. None if none was found, or in a dialect that Python cannot read."""
    pattern = re.sub(r"\\p\{(\w+)\}", lambda found: re.escape(_PROPERTIES.get(found[1], "a")), pattern)
    pattern = re.sub(r"\(\?<(?=\w)", "(?P<", pattern).replace(r"\z", "$")
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = _parser.parse(pattern)
        for stretch in (4, 1, 0, least, 2 * least, 12) * 3:
            text = _Speller(random, stretch).spell(nodes)
            text = text if pattern.endswith("$") else text.ljust(least, "a")
            if least <= len(text) <= most:
                return text
    except (re.error, OverflowError, RecursionError):
        pass
    return None


class _Speller:
    """`stretch` is the most that a repeat goes past its minimum."""

    def __init__(self, random: Random, stretch: int) -> None:
        self._random, self._stretch = random, stretch
        self._groups: dict[int, str] = {}
        self._steps = 0

    def spell(self, nodes: Any) -> str:
        self._steps += 1
        if self._steps > _LONGEST:
            raise OverflowError
        return "".join(self._node(kind.name, value) for kind, value in nodes)

    def _node(self, kind: str, value: Any) -> str:
        match kind:
            case "LITERAL":
                return chr(value)
            case "ANY" | "NOT_LITERAL":
                return self._random.choice([letter for letter in _ALPHABET[:62] if ord(letter) != value])
            case "IN":
                return self._among([(member.name, detail) for member, detail in value])
            case "BRANCH":
                return self.spell(self._random.choice(value[1]))
            case "SUBPATTERN":
                self._groups[value[0]] = self.spell(value[3])
                return self._groups[value[0]]
            case "ATOMIC_GROUP":
                return self.spell(value)
            case "GROUPREF":
                return self._groups.get(value, "")
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = value
                times = min(most, least + self._random.randint(self._stretch // 2, self._stretch))
                return "".join(self.spell(body) for _ in range(times))
        return ""  # anchors and look-arounds

    def _among(self, members: list[tuple[str, Any]]) -> str:
        def holds(letter: str) -> bool:
            return any(
                (kind == "LITERAL" and ord(letter) == value)
                or (kind == "RANGE" and value[0] <= ord(letter) <= value[1])
                or (kind == "CATEGORY" and re.match(_CATEGORIES[value.name.removeprefix("CATEGORY_")], letter))
                for kind, value in members
            )

        named = [chr(v if kind == "LITERAL" else v[0]) for kind, v in members if kind in ("LITERAL", "RANGE")]
        negated = members[0][0] == "NEGATE"
        return self._random.choice([c for c in [*_ALPHABET, *named] if holds(c) != negated] or ["é"])
