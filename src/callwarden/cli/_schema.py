"""`callwarden schema`: prints the tool definitions as the model gets them."""

from typing import Annotated

import typer

from callwarden import Agent
from callwarden.cli._model_options import ApiOption
from callwarden.cli._output import print_json, reserve_stdout
from callwarden.cli._target_options import TargetArgument
from callwarden.cli._targets import load_target

app = typer.Typer()


@app.command()
def schema(
    target: TargetArgument,
    api: ApiOption = None,
    _: Annotated[bool, typer.Option("--json", help="The output is always JSON.")] = False,
) -> None:
    """Print the tools' definitions as they are sent to the model."""
    stdout = reserve_stdout()
    found = load_target(target)
    runtime, own_api = (found.runtime, found.api) if isinstance(found, Agent) else (found, "responses")
    print_json(runtime.definitions(api.value if api else own_api), file=stdout)
