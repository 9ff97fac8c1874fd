"""The entry point: finds a command, runs it, and turns unusable input into exit 2."""

import importlib
import io
import sys
from importlib.metadata import version

from callwarden.cli._common import InputError, complain

# Each command lives in `_<name>.py` and is imported only when asked for, so that none pays for another's libraries.
COMMANDS = ("demo", "run", "schema", "ops", "lint", "lock", "diff", "check", "eval", "mcp", "console")


def main() -> None:
    from callwarden import DefinitionError, LedgerError, ModelError

    if isinstance(sys.stdout, io.TextIOWrapper):  # a letter that it lacks must not cost the report of a payment
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(sys.argv[1:])
    except (InputError, DefinitionError, LedgerError, ModelError) as error:
        complain(str(error))
        sys.exit(2)


def _dispatch(arguments: list[str]) -> None:
    import typer

    app = typer.Typer(
        help="Run an LLM's function calls safely.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # its rich help prints `--json <bool>`, as if a flag took a value
        pretty_exceptions_enable=False,  # its tracebacks can show local values
    )

    def show_version(asked: bool) -> None:
        if asked:
            print(f"callwarden {version('callwarden')}")
            raise typer.Exit

    @app.callback()
    def root(
        _: bool = typer.Option(False, "--version", callback=show_version, is_eager=True, help="Print the version."),
    ) -> None: ...

    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        command: typer.Typer = importlib.import_module(f"callwarden.cli._{name}").app
        for one in command.registered_commands:  # or else a list of commands cuts it short
            one.short_help = one.callback.__doc__
        if command.info.name == name:  # a group, such as `ops`
            app.add_typer(command)
        else:
            [only] = command.registered_commands
            only.name = name
            app.registered_commands.append(only)
    app(arguments, prog_name="callwarden")
