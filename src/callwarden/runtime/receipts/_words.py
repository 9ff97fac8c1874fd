"""The sentences that receipts are made of: those of `words.toml`, and any that the application adds."""

from collections.abc import Mapping
from functools import cache, lru_cache
from string import Formatter
from typing import Any, TypeAlias

from callwarden.tools._errors import DefinitionError
from callwarden.tools._receipt_options import DEFAULT_LOCALE, by_locale, locale_fallbacks

ReceiptWords: TypeAlias = Mapping[str, Mapping[str, Any]]
"""By locale, sentences by name and, under "reasons", sentences by error code."""


@cache
def _shipped() -> dict[str, dict[str, Any]]:
    import tomllib
    from importlib.resources import files

    return tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))


class Words:
    """Looks up a sentence for a locale. The application's words come before the shipped ones of the same locale."""

    def __init__(self, added: ReceiptWords | None) -> None:
        """Raises `DefinitionError` for a sentence that could not be filled in later."""
        self._added = {} if added is None else by_locale("receipt_words", added, _checked_sentences)
        self._for_locale = lru_cache(maxsize=64)(self._merge)

    def sentence(self, name: str, locale: str, **values: str) -> str:
        text: str = self._for_locale(locale)[name]
        return text.format(**values)

    def reason(self, code: str, locale: str, *, message: str) -> str:
        """Why a write failed, or "" if no words were written for this code."""
        text: str = self._for_locale(locale)["reasons"].get(code, "")
        return text.format(message=message)

    def _merge(self, locale: str) -> dict[str, Any]:
        """All the sentences for a locale. Each source overwrites those that it should come before."""
        sentences: dict[str, Any] = {}
        reasons: dict[str, str] = {}
        for each in reversed(locale_fallbacks(locale)):
            for source in (_shipped(), self._added):
                sentences.update(source.get(each, {}))
                reasons.update(source.get(each, {}).get("reasons", {}))
        return {**sentences, "reasons": reasons}


def _checked_sentences(given: Any) -> dict[str, Any]:
    english = _shipped()[DEFAULT_LOCALE]
    sentences = dict(_mapping(given))
    reasons = dict(_mapping(sentences.pop("reasons", {})))
    for name, text in sentences.items():
        if name not in english:
            raise DefinitionError(f"receipt_words has {name!r}; use {', '.join(english)}.")
        _check_fields(name, text, allowed=_fields_of(english[name]))
    for code, text in reasons.items():
        _check_fields(code, text, allowed={"message"})
    return {**sentences, "reasons": reasons}


def _mapping(given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise DefinitionError(f"receipt_words has {given!r}; give a mapping of names to sentences.")
    return given


def _check_fields(name: str, text: Any, *, allowed: set[str]) -> None:
    if not isinstance(text, str) or not _fields_of(text) <= allowed:
        fields = " and ".join(f"{{{field}}}" for field in sorted(allowed)) or "nothing"
        raise DefinitionError(f"receipt_words has {text!r} for {name}; give text with {fields} in braces.")
    text.format(**dict.fromkeys(allowed, ""))  # This raises ValueError for a format that text cannot take.


def _fields_of(text: str) -> set[str]:
    return {field for _, field, _, _ in Formatter().parse(text) if field is not None}
