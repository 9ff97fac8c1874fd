"""Digests and search terms are stored, so their shortcuts must give what the plain recipes give."""

import hashlib
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from callwarden.ledger._digests import digest
from callwarden.ledger._terms import term_of

ANY_TEXT = st.text(st.characters(codec=None, categories=None))


@settings(derandomize=True, max_examples=200)
@given(st.lists(ANY_TEXT | st.integers() | st.none() | st.booleans()))
def test_a_digest_is_that_of_its_parts_as_json(parts):
    assert digest(*parts) == hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


@settings(derandomize=True, max_examples=200)
@given(st.from_regex(r"[A-Za-z0-9]+", fullmatch=True))
def test_a_plain_word_has_the_term_that_it_has_with_punctuation(word):
    assert term_of("acme", word) == term_of("acme", f"#{word.swapcase()}")
