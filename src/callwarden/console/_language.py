"""The console's wording in English and French, and the choice between them. Each is one file in `languages/`."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

LANGUAGES = ("en", "fr")
_PREFERENCE = re.compile(r"\s*([a-z]+)[a-z0-9-]*\s*(?:;\s*q\s*=\s*([01](?:\.[0-9]*)?))?\s*", re.IGNORECASE)


class Language:
    def __init__(self, code: str) -> None:
        self.code = code
        self._wording = tomllib.loads((files("callwarden.console") / f"languages/{code}.toml").read_text("utf-8"))

    def wording(self, key: str, count: int | None = None) -> str:
        """The text under a key such as "queue.title", with its `{placeholders}`. `count` chooses singular or plural."""
        section, _, name = key.partition(".")
        found: Any = self._wording[section][name]
        if isinstance(found, list):
            found = found[0] if count in self._wording["singular_for"] else found[1]
        return str(found)


@cache
def language(code: str) -> Language:
    return Language(code)


def preferred_language(accept_language: str) -> Language:
    """The one that the browser's `Accept-Language` header ranks highest, or else English."""
    best = "en"
    best_weight = 0.0
    for preference in accept_language.split(","):
        found = _PREFERENCE.fullmatch(preference)
        if found is None or found[1].lower() not in LANGUAGES:
            continue
        weight = float(found[2] or 1)
        if weight > best_weight:
            best = found[1].lower()
            best_weight = weight
    return language(best)
