"""Reads the `ledger=` option: where a ledger is, and how to name it in a message without its password."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from callwarden.tools._errors import DefinitionError

_FORMS = 'give a file path, a postgresql:// URL or ":memory:"'
_NOT_SQLALCHEMY = 'From a SQLAlchemy URL, drop "sqlite:///" or a driver such as "+asyncpg".'
_POSTGRES_URL = re.compile(r"\s*postgres(?:ql)?(?:\+psycopg)?://(?P<rest>.*?)\s*", re.DOTALL | re.IGNORECASE)
_OTHER_URL = re.compile(r"\s*[\w+]{2,}:/|.*://")  # A single letter before the colon is a drive on Windows.
_PASSWORD_OPTION = re.compile(r"password\s*=([^&]*)", re.IGNORECASE)
_URL_DELIMITER = re.compile(r"[@/:?#&=,\s\[\]]")


@dataclass(frozen=True)
class Address:
    kind: Literal["file", "memory", "postgres"]
    name: str
    """Safe to show."""
    target: str = field(repr=False)
    """The absolute path or the whole URL, for the driver."""
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def redact(self, message: str) -> str:
        """Hide the password in a driver's message, which may quote pieces of a URL that it could not parse."""
        for secret in self.secrets:
            message = message.replace(secret, "***")
        return message


def parse(ledger: str | os.PathLike[str]) -> Address:
    """Raises `DefinitionError` for anything but a file path, a PostgreSQL URL or ":memory:"."""
    text = os.fspath(ledger) if isinstance(ledger, str | os.PathLike) else ""
    if not text.strip() or "\0" in text:
        raise DefinitionError(f"ledger cannot be used; {_FORMS}.")
    if text == ":memory:":
        return Address("memory", text, text)
    url = _POSTGRES_URL.fullmatch(text)
    if url is not None:
        return _postgres_address(url["rest"])
    if _OTHER_URL.match(text) or _PASSWORD_OPTION.search(text):
        raise DefinitionError(f"ledger is an address that callwarden does not read; {_FORMS}. {_NOT_SQLALCHEMY}")
    # The path is made absolute now, so that a later change of directory cannot start a second, empty ledger.
    return Address("file", text, os.path.abspath(os.path.expanduser(text)))


def _postgres_address(rest: str) -> Address:
    """`rest` is the URL after its scheme. It can hold a password before the `@`, or as an option."""
    credentials, _, location = _PASSWORD_OPTION.sub("", rest).rpartition("@")
    passwords = [*_PASSWORD_OPTION.findall(rest), credentials.partition(":")[2]]
    pieces: set[str] = set()
    for password in passwords:
        # A password with a delimiter in it is cut there by the driver, which then quotes the piece as a host or port.
        pieces.update([password, unquote(password), *_URL_DELIMITER.split(password)])
    pieces.discard("")
    longest_first = tuple(sorted(pieces, key=len, reverse=True))
    host_and_database = location.partition("?")[0]
    return Address("postgres", f"postgresql://{host_and_database}", f"postgresql://{rest}", longest_first)
