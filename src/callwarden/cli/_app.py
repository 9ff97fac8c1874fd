"""The entry point: it finds the command, runs it, and turns input that cannot be used into exit status 2."""

import importlib
import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from callwarden import DefinitionError, LedgerError, ModelError
from callwarden.cli._errors import InputError
from callwarden.cli._output import print_note
from callwarden.harness._errors import UnusableInput

# Each command is the `app` of the module `_<name>.py`.
COMMANDS = (
    "init",
    "demo",
    "run",
    "schema",
    "ops",
    "runs",
    "worker",
    "lint",
    "lock",
    "diff",
    "check",
    "eval",
    "mcp",
    "console",
)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A character that the terminal cannot encode must not raise, and so lose the report of a payment.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    try:
        _make_app(arguments)(arguments, prog_name="callwarden")
    except (InputError, UnusableInput, DefinitionError, LedgerError, ModelError) as error:
        print_note(f"callwarden: {error}")
        sys.exit(2)


def _make_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        help="Run an LLM's function calls safely.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # Typer's rich help prints `--json <bool>`, as if a flag took a value.
        pretty_exceptions_enable=False,  # Typer's tracebacks can show local values, which may be secrets.
    )
    app.callback()(_global_options)
    # Only the command that is asked for is imported, so that it does not wait for the libraries of the others.
    is_one_command = bool(arguments) and arguments[0] in COMMANDS
    for name in arguments[:1] if is_one_command else COMMANDS:
        _add_command(app, name)
    return app


def _add_command(app: typer.Typer, name: str) -> None:
    module_app: typer.Typer = importlib.import_module(f"callwarden.cli._{name}").app
    for command in module_app.registered_commands:
        command.short_help = command.callback.__doc__  # Otherwise the list of commands cuts each description short.
    is_group = module_app.info.name == name  # `ops`, `runs` and `mcp` have commands of their own.
    if is_group:
        app.add_typer(module_app)
    else:
        [command] = module_app.registered_commands
        command.name = name
        app.registered_commands.append(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"callwarden {version('callwarden')}")
        raise typer.Exit


def _global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass  # Typer reads the options from the signature, and `_print_version` does the work.
