"""The wording in English and French."""

import tomllib
from importlib.resources import files
from string import Formatter

import pytest
from support.mounted_console import in_order, words

from callwarden.console._language import preferred_language
from callwarden.ledger._runs import STATUSES
from callwarden.ledger._states import MOVES


def placeholders(code):
    wording = tomllib.loads((files("callwarden.console") / f"languages/{code}.toml").read_text("utf-8"))
    del wording["singular_for"]
    return {
        f"{section}.{key}": {name for _, name, _, _ in Formatter().parse("".join(text)) if name}
        for section, texts in wording.items()
        for key, text in texts.items()
    }


def test_both_languages_say_the_same_things_of_every_state():
    english = placeholders("en")
    assert placeholders("fr") == english
    assert {f"{section}.{state}" for section in ("state", "meaning") for state in MOVES} <= english.keys()
    assert {f"run_status.{status}" for status in STATUSES} <= english.keys()


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("fr-CA,fr;q=0.9,en;q=0.8", "fr"),
        ("de-CH, FR;q=0.7, en;q=0.5", "fr"),
        ("fr;q=0.4, en-GB", "en"),
        ("en,fr", "en"),
        ("fr;q=0", "en"),
        ("fry, *;q=x,,;", "en"),
        ("", "en"),
    ],
)
def test_the_browser_chooses(header, code):
    assert preferred_language(header).code == code


def test_pages_and_refusals_are_in_french(small_shop):
    small_shop.voucher()
    ines = small_shop.signed_in("ines", **{"Accept-Language": "fr"})
    assert '<html lang="fr">' in ines.get().text
    assert in_order(
        words(ines.get()), "À approuver 1", "expire dans 24 heures", "Il reste 10 000 sur 10 000", "Approuver"
    )
    assert "doit être un nombre entier" in words(ines.submit(ines.get(), "preview", {"argument.cents": "12,5"}))
    assert "Introuvable" in words(ines.get("/missing"))
    assert "Se connecter" in words(small_shop.signed_in("nobody", **{"Accept-Language": "fr"}).get())
