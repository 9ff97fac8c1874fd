"""What `ops` and `console` share: their options, and opening a ledger without creating one."""

from __future__ import annotations

import getpass
from typing import TYPE_CHECKING, Annotated

import typer

from callwarden.cli._common import InputError

if TYPE_CHECKING:
    from callwarden import Runtime


def _named(option: typer.CallbackParam, value: str | None) -> str | None:
    """An unset shell variable gives an empty word, which must not stand for a default or for everyone."""
    if value is not None and not value.strip():
        raise InputError(f"{option.opts[0]} cannot be empty")
    return value


def name_option(metavar: str, help: str, *, envvar: str | None = None) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=help, envvar=envvar, callback=_named)
    return option


LedgerOption = Annotated[
    str | None, name_option("L", "The ledger's file or postgresql:// URL.", envvar="CALLWARDEN_LEDGER")
]
TenantOption = Annotated[str, name_option("T", "Whose operations.")]
ByOption = Annotated[str | None, name_option("WHO", "Who decides, for the record. Default: your login name.")]


def login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "operator"


def on_ledger(ledger: str | None, target: Runtime | None = None) -> Runtime:
    """A runtime on a ledger that exists already. A target brings its tools and, if none is named, its ledger."""
    from callwarden import Runtime
    from callwarden.ledger.sql._address import parse
    from callwarden.ledger.sql._ledger import Ledger

    if ledger is not None:
        address = parse(ledger)
    elif target is not None and target._ledger is not None:
        address = target._ledger.address
    else:
        raise InputError("name the ledger with --ledger, or in the environment variable CALLWARDEN_LEDGER")
    existing = Ledger(address, lease=30, create=False)
    return (target or Runtime([]))._replace(ledger=existing)
