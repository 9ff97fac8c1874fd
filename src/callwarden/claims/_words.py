"""Splits text into words, in a form where case, accents and typography no longer matter.

"Remboursé" becomes "rembourse". Any word with a digit counts as an id and stays in one piece, so "ORD-1042" becomes
"ord1042".
"""

import re
import unicodedata

_ALPHANUMERIC = r"[^\W_]"
_ACCENT_OR_INVISIBLE = r"[\u0300-\u036f\u00ad\u200b-\u200d\u2060]"  # Combining accents, soft hyphens, zero-width marks.
_NOT_APOSTROPHE = r"(?!\u02bc)"  # Unicode counts this apostrophe as a letter.
_INNER_PUNCTUATION = rf"[-\u2010\u2011_.@](?={_ALPHANUMERIC})|(?<=\d),(?=\d)"  # As in ids, amounts and addresses.
_SYMBOL = "[€$£°✅✔✓☑❌✗⏳⚠]"  # Each of these means something, and is a word by itself.
_WORD_START = f"{_NOT_APOSTROPHE}{_ALPHANUMERIC}"
_WORD_REST = f"{_NOT_APOSTROPHE}(?:{_ALPHANUMERIC}|{_ACCENT_OR_INVISIBLE})|{_INNER_PUNCTUATION}"
WORD_PATTERN = f"{_WORD_START}(?:{_WORD_REST})*+|{_SYMBOL}"

_WORD = re.compile(WORD_PATTERN)
_BETWEEN_PUNCTUATION = re.compile(r"[a-z0-9]+|\$|[^\x00-\x7f]+")
_DIGITS = re.compile(r"[0-9]+")
_BREAK_IN_A_NAME = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")  # The hump of camelCase, or punctuation.

_DROPPED_CATEGORIES = ("Mn", "Cf", "Pd")  # Accents, invisible formatting and dashes.
_FIRST_UNCACHED_CHARACTER = 0x3000  # This bounds the table's size, whatever text comes.
_STEM_LENGTH = 5


class _PlainCharacters(dict[int, str]):
    """A table for `str.translate` that gives each character in lower case and without accents. It fills itself.

    Characters are normalized one at a time, because normalizing a whole text takes quadratic time on a long run of
    accents.
    """

    def __missing__(self, code_point: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(code_point))
        plain = "".join(part for part in parts if unicodedata.category(part) not in _DROPPED_CATEGORIES).lower()
        if code_point < _FIRST_UNCACHED_CHARACTER:
            self[code_point] = plain
        return plain


# Unicode does not decompose "œ". Hyphens are kept, unlike other dashes, so that a compound can be split at them.
PLAIN_CHARACTERS = _PlainCharacters({ord("œ"): "oe", ord("Œ"): "oe", ord("-"): "-", 0x2010: "-", 0x2011: "-"})


def normalize(token: str) -> list[str]:
    """The words in one match of `WORD_PATTERN`. "E-mail" gives two, but an id gives one, without its punctuation."""
    plain = token.lower() if token.isascii() else token.translate(PLAIN_CHARACTERS)
    if plain.isalpha():
        return [plain]
    pieces = _BETWEEN_PUNCTUATION.findall(plain)
    return ["".join(pieces)] if _DIGITS.search(plain) else pieces


def words(text: str) -> list[str]:
    """The normalized words of a text."""
    return [word for token in _WORD.findall(text) for word in normalize(token)]


def name_words(name: str) -> list[str]:
    """The normalized words of a name in code, such as `orders.createRefund`."""
    return words(_BREAK_IN_A_NAME.sub(" ", name))


def is_id(word: str) -> bool:
    """Whether the word has a digit. Amounts and dates count too."""
    return not word.isalpha() and _DIGITS.search(word) is not None


def id_pattern(value: str) -> str:
    """How an id is written, with `a` for its letters and `9` for its digits: "ord1042" and "ord7" are both "a9"."""
    letters_replaced = re.sub(r"\D+", "a", value)
    return re.sub(r"\d+", "9", letters_replaced)


# A cue is a token that an answer and a call can have in common. There are four kinds:
#
#   refund      a concept, for a word that a language file lists
#   +top up     a tool's own verb, which counts as a concept
#   =ord1042    an id
#   ~widge      the stem of any other word


def unlisted_word_cues(word: str) -> tuple[str, ...]:
    """The cues of a word that no language file lists. An id also gives its number, as in "order 1042"."""
    if is_id(word):
        long_numbers = [number for number in _DIGITS.findall(word)[:4] if len(number) > 2]
        return ("=" + word, *("=" + number for number in long_numbers))
    if len(word) <= 2:
        return ()
    return ("~" + word.removesuffix("s")[:_STEM_LENGTH],)


def is_id_cue(cue: str) -> bool:
    return cue[0] == "="


def concepts_among(cues: set[str]) -> set[str]:
    """The cues that are neither ids nor stems."""
    return {cue for cue in cues if cue[0] not in "~="}
