"""Words in a form where case, accents and typography no longer matter."""

import re
import unicodedata

_LETTER = r"(?:[^\W_]|[\u0300-\u036f\u00ad\u200b-\u200d\u2060])"
# Inner punctuation holds an id, an amount or an address together. U+02BC is an apostrophe that counts as a letter.
WORD = rf"(?!\u02bc)[^\W_](?:(?!\u02bc){_LETTER}|[-\u2010\u2011_.@](?=[^\W_])|(?<=\d),(?=\d))*+|[€$£°✅✔✓☑❌✗⏳⚠]"
_WORD = re.compile(WORD)
_PIECE = re.compile(r"[a-z0-9]+|\$|[^\x00-\x7f]+")
_DIGITS = re.compile(r"[0-9]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")


class _Plain(dict[int, str]):
    """Folds one character at a time, as normalizing a long run of accents takes quadratic time."""

    def __missing__(self, point: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(point))
        plain = "".join(part for part in parts if unicodedata.category(part) not in ("Mn", "Cf", "Pd")).lower()
        if point < 0x3000:  # Bounds the table, whatever text comes.
            self[point] = plain
        return plain


_PLAIN = _Plain({ord("œ"): "oe", ord("Œ"): "oe", ord("-"): "-", 0x2010: "-", 0x2011: "-"})


def fold(word: str) -> list[str]:
    """The plain words in one match of `WORD`. An id stays one word, without its punctuation."""
    plain = word.lower() if word.isascii() else word.translate(_PLAIN)
    if plain.isalpha():
        return [plain]
    pieces = _PIECE.findall(plain)
    return ["".join(pieces)] if _DIGITS.search(plain) else pieces


def words(text: str) -> list[str]:
    return [word for match in _WORD.findall(text) for word in fold(match)]


def name_words(name: str) -> list[str]:
    """The words of a name in code, such as `orders.createRefund`."""
    return words(_HUMP.sub(" ", name))


def is_id(word: str) -> bool:
    return not word.isalpha() and _DIGITS.search(word) is not None


def marks(word: str) -> tuple[str, ...]:
    """What a word outside the vocabulary is recognized by: an id by itself or its number, others by their stem."""
    if is_id(word):
        return ("=" + word, *("=" + number for number in _DIGITS.findall(word)[:4] if len(number) > 2))
    return ("~" + word.removesuffix("s")[:5],) if len(word) > 2 else ()
