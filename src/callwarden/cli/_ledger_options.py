"""What `ops`, `runs` and `console` share: the options that name a ledger, a tenant and an operator."""

from __future__ import annotations

import getpass
from typing import Annotated

import typer

from callwarden import Runtime
from callwarden._internals import RuntimeView
from callwarden.cli._errors import InputError


def _refuse_blank(option: typer.CallbackParam, value: str | None) -> str | None:
    if value is not None and not value.strip():
        raise InputError(f"{option.opts[0]} cannot be empty")
    return value


def nonblank_option(metavar: str, help: str, *, envvar: str | None = None) -> typer.models.OptionInfo:
    """An unset shell variable gives an empty word, which must not be taken for a default or for "everyone"."""
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=help, envvar=envvar, callback=_refuse_blank)
    return option


LedgerOption = Annotated[
    str | None, nonblank_option("L", "The ledger's file or postgresql:// URL.", envvar="CALLWARDEN_LEDGER")
]
TenantOption = Annotated[str, nonblank_option("T", "Whose operations.")]
ByOption = Annotated[str | None, nonblank_option("WHO", "Who decides, for the record. Default: your login name.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
AllTenantsOption = Annotated[bool, typer.Option("--all-tenants", help="Every tenant's, in the place of --tenant.")]


def require_one_or_all(what: str, name: str | None, is_all: bool) -> None:
    """Leaving a name out must never mean everyone, so exactly one of the two options has to be given."""
    is_one = name is not None
    if is_one == is_all:
        raise InputError(f"give either --{what} or --all-{what}s")


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "operator"


def runtime_on_ledger(ledger: str | None, target: Runtime | None = None) -> Runtime:
    """A runtime on a ledger that exists already, so that a mistyped path is an error and not a new, empty ledger.

    A target brings its tools, and also its own ledger if `ledger` is None. Without one, the runtime has no tools.
    """
    view = RuntimeView(target or Runtime([]))
    if ledger is None and view.ledger_address is None:
        raise InputError("name the ledger with --ledger, or in the environment variable CALLWARDEN_LEDGER")
    return view.on_existing_ledger(ledger)
