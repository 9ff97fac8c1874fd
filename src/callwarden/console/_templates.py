"""Fills the templates in `templates/`, and gives them what they may call.

The stylesheet and the one script are part of every page, and the browser is told to allow no others. The script only
adds comfort, such as times in the reader's zone. Every page and every decision works without it.
"""

import base64
import hashlib
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, partial
from importlib.resources import files
from typing import Any

import jinja2
from babel.dates import format_timedelta
from babel.numbers import format_decimal
from markupsafe import Markup, escape

from callwarden.console import _text
from callwarden.console._decisions import stamp
from callwarden.console._history import history
from callwarden.console._language import LANGUAGES, Language, language
from callwarden.console._timeline import parse_if_object


class Templates:
    def __init__(self) -> None:
        folder = files("callwarden.console") / "templates"
        style, script = ((folder / name).read_text("utf-8") for name in ("style.css", "script.js"))
        self.content_security_policy = (
            f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; img-src data:; "
            "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        )
        self._environment = jinja2.Environment(
            loader=jinja2.PackageLoader("callwarden.console"),
            autoescape=True,
            finalize=_text.finalize,
            undefined=jinja2.StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._environment.globals.update(
            excerpt=_text.excerpt,
            fields=_text.fields,
            inline=_text.inline,
            history=history,
            parse_if_object=parse_if_object,
            stamp=stamp,
            moment=partial(datetime.fromtimestamp, tz=UTC),
            style=Markup(style),
            script=Markup(script),
        )
        # Compile the templates and load each language now, so that the first visit is quick too.
        for name in self._environment.list_templates(["html"]):
            self._environment.get_template(name)
        for code in LANGUAGES:
            _relative(language(code), datetime.fromtimestamp(0, UTC))

    def render(self, name: str, language: Language, link: Callable[..., str], values: Mapping[str, object]) -> str:
        return self._environment.get_template(f"{name}.html").render(
            values,
            lang=language.code,
            t=partial(_translated, language),
            number=partial(_number, language),
            relative=partial(_relative, language),
            link=lambda *args, **query: escape(link(*args, **query)),
        )


@cache
def templates() -> Templates:
    """They are compiled once, however many consoles a process has."""
    return Templates()


def _translated(language: Language, key: str, /, **values: Any) -> Markup:
    """The wording under this key, as HTML. The value named `count` also chooses between singular and plural."""
    wording = escape(language.wording(key, values.get("count")))
    if "count" in values:
        values["count"] = _number(language, values["count"])
    return wording.format(**{name: _text.finalize(value) for name, value in values.items()})


def _number(language: Language, value: int | Decimal) -> str:
    # Babel works to 28 digits, and raises for a number that has more.
    is_ordinary = len(f"{value:f}") < 24
    return format_decimal(value, locale=language.code, decimal_quantization=False) if is_ordinary else str(value)


def _relative(language: Language, moment: datetime) -> str:
    """A time as "3 hours ago" or "in 1 day"."""
    span = moment - datetime.now(UTC)
    if abs(span.total_seconds()) < 60:
        return language.wording("time.soon" if span.total_seconds() > 0 else "time.just_now")
    return format_timedelta(span, threshold=1, add_direction=True, locale=language.code)


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
