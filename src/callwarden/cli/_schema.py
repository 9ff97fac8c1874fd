"""`callwarden schema`: prints the tool definitions as the model gets them."""

from typing import Annotated

import typer

from callwarden.cli._common import load_target, print_json, reserve_stdout
from callwarden.cli._model_options import ApiOption

app = typer.Typer()


@app.command()
def schema(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="file.py:name or module:name.")],
    api: ApiOption = None,
    _: Annotated[bool, typer.Option("--json", help="The output is always JSON.")] = False,
) -> None:
    """Print the tools' definitions as they are sent to the model."""
    from callwarden import Agent

    stdout = reserve_stdout()
    found = load_target(target)
    runtime, own_api = (found.runtime, found.api) if isinstance(found, Agent) else (found, "responses")
    print_json(runtime.definitions(api.value if api else own_api), file=stdout)
