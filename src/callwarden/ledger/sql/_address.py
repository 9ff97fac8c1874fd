"""Where a ledger is, and how to name it without its password."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from callwarden.tools._errors import DefinitionError

_FORMS = 'give a file path, a postgresql:// URL or ":memory:"'
_PASSWORD_OPTION = re.compile(r"password\s*=([^&]*)", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    kind: Literal["file", "memory", "postgres"]
    name: str
    """Safe to show."""
    target: str = field(repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def redact(self, detail: str) -> str:
        """A driver's message, which quotes pieces of a URL that it could not parse."""
        for secret in self.secrets:
            detail = detail.replace(secret, "***")
        return detail


def parse(ledger: str | os.PathLike[str]) -> Address:
    if not isinstance(ledger, str | os.PathLike) or not (text := os.fspath(ledger)).strip() or "\0" in text:
        raise DefinitionError(f"ledger cannot be used; {_FORMS}.")
    if text == ":memory:":
        return Address("memory", text, text)
    if url := re.fullmatch(r"\s*postgres(?:ql)?(?:\+psycopg)?://(.*?)\s*", text, re.DOTALL | re.IGNORECASE):
        return _postgres(url[1])
    if re.match(r"\s*[\w+]{2,}:/|.*://", text) or _PASSWORD_OPTION.search(text):
        raise DefinitionError(f"ledger looks like the address of another kind of database; {_FORMS}.")
    # Made absolute now, so that a later change of directory cannot start a second, empty ledger.
    return Address("file", text, os.path.abspath(os.path.expanduser(text)))


def _postgres(rest: str) -> Address:
    passwords = _PASSWORD_OPTION.findall(rest)
    credentials, _, place = _PASSWORD_OPTION.sub("", rest).rpartition("@")
    passwords.append(credentials.partition(":")[2])
    pieces = {piece for p in passwords for piece in (p, unquote(p), *re.split(r"[@/:?#&=,\s\[\]]", p)) if piece}
    secrets = tuple(sorted(pieces, key=len, reverse=True))
    return Address("postgres", f"postgresql://{place.partition('?')[0]}", f"postgresql://{rest}", secrets)
