"""The arguments that say whose tools to use and on whose behalf: TARGET, `--deps`, `--tenant`, `--user`, `--scope`."""

from typing import Annotated

import typer

from callwarden import Caller, Runtime
from callwarden._internals import RuntimeView
from callwarden.cli._errors import InputError

TargetArgument = Annotated[str, typer.Argument(metavar="TARGET", help="file.py:name or module:name.")]
DepsOption = Annotated[str | None, typer.Option(metavar="TARGET", help="ctx.deps, or what makes it.")]
CallerTenantOption = Annotated[str | None, typer.Option(metavar="T", help="The caller's tenant; writes need one.")]
CallerUserOption = Annotated[str | None, typer.Option(metavar="U", help="The caller's user.")]
CallerScopeOption = Annotated[list[str] | None, typer.Option(metavar="S", help="A scope of the caller; repeatable.")]


def make_caller(runtime: Runtime, tenant: str | None, user: str | None, scopes: list[str]) -> Caller | None:
    """The caller that the options name. None if they name none, which is allowed when no tool writes."""
    if "" in (tenant, user):
        raise InputError("--tenant and --user cannot be empty")
    if tenant is not None:
        return Caller(tenant=tenant, user=user, scopes=scopes)
    if RuntimeView(runtime).registry.has_writes:
        raise InputError("the target has a write tool, so a run needs a caller: add --tenant T")
    if user or scopes:
        raise InputError("--user and --scope need --tenant")
    return None
