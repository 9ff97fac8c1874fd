"""Writes the reference of the commands, as Markdown, from what each prints for `--help`."""

from collections.abc import Iterator

import typer

from callwarden.cli._app import _make_app

INTRODUCTION = """\
# Commands

What each command prints for `--help`. [The command line](cli.md) explains targets and exit codes.
"""


def page() -> str:
    program = typer.main.get_command(_make_app([]))
    context = program.context_class(program, info_name="callwarden", terminal_width=100)
    return "\n".join([INTRODUCTION, *_sections(context, level=2)])


def _sections(context: typer.Context, level: int) -> Iterator[str]:
    yield f"{'#' * level} {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
    for name, command in getattr(context.command, "commands", {}).items():
        inner = command.context_class(command, info_name=name, parent=context)
        yield from _sections(inner, level=2 if context.parent is None else 3)
