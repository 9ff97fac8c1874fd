"""`callwarden demo`: plays a few customer messages to a small shop, with all that can go wrong on the way."""

import logging
from typing import Any

import typer

from callwarden import Run
from callwarden._internals import AgentView, run_sync
from callwarden.cli._errors import InputError
from callwarden.cli._model_options import ApiOption, BaseUrlOption, ModelOption, make_agent
from callwarden.cli._output import print_text
from callwarden.cli._trace import Trace, print_answer, print_labelled

app = typer.Typer()


@app.command()
def demo(model: ModelOption = None, base_url: BaseUrlOption = None, api: ApiOption = None) -> None:
    """Watch a shop survive bad calls, a lost reply and a false "Done". Needs no key unless --model is given."""
    from callwarden.demo import _shop
    from callwarden.demo._scenes import SCENES, play
    from callwarden.testing import ScriptedModel

    if model is None and base_url is not None:
        raise InputError("--base-url needs --model; without both, the demo uses a scripted model")
    # The faults are staged and shown in their scenes, so the runtime's warnings about them would only be noise.
    logging.getLogger("callwarden").addHandler(logging.NullHandler())
    if model is not None:
        agent = make_agent(_shop.agent(), model=model, base_url=base_url, api=api)
        print_text(f"The model is {agent.model}, on the {agent.api} API. The shop and its bank are in memory.")
        completed = run_sync(play(agent, _Terminal(), scripted=False))
    else:
        script = [turn for scene in SCENES for turn in scene.script]
        with ScriptedModel(*script) as scripted:
            agent = make_agent(_shop.agent(), model="scripted", base_url=None, api=api)
            agent = AgentView(agent).copy_with(client=scripted.client(agent.api))
            print_text(
                f"The model is scripted, served on loopback and reached through the real SDK, on the {agent.api} API."
            )
            print_text("The shop and its bank are in memory. Every verdict, result and count comes from running them.")
            completed = run_sync(play(agent, _Terminal(), scripted=True))
        scripted.assert_finished()
    if not completed:
        raise typer.Exit(1)


class _Terminal:
    """Prints what the demo shows, in the layout of `callwarden run`."""

    def __init__(self) -> None:
        self._trace_of_run: dict[str, Trace] = {}

    def heading(self, text: str) -> None:
        print_text(f"\n{text}")

    def line(self, label: str, text: str) -> None:
        print_labelled(label, text)

    def results(self, run: Run[Any]) -> None:
        self._trace_of_run.setdefault(run.id, Trace()).print_new_results(run)

    def answer(self, run: Run[Any]) -> None:
        print_answer(run)
