"""`callwarden demo`: a few customer messages to a small shop, with all that can go wrong on the way."""

import logging

import typer

from callwarden.cli._common import InputError, say
from callwarden.cli._model_options import ApiOption, BaseUrlOption, ModelOption, make_agent
from callwarden.cli._trace import Trace

app = typer.Typer()


@app.command()
def demo(model: ModelOption = None, base_url: BaseUrlOption = None, api: ApiOption = None) -> None:
    """Watch a shop survive bad calls, a lost reply and a false "Done". Needs no key unless --model is given."""
    from callwarden.demo import _shop
    from callwarden.demo._scenes import SCENES, play
    from callwarden.runtime._sync import run_sync
    from callwarden.testing import ScriptedModel

    logging.getLogger("callwarden").addHandler(logging.NullHandler())  # the faults are staged, and shown in place
    if model is not None:
        agent = make_agent(_shop.agent(), model=model, base_url=base_url, api=api)
        say(f"The model is {agent.model}, on the {agent.api} API. The shop and its bank are in memory.")
        completed = run_sync(play(agent, Trace(), scripted=False))
    elif base_url is not None:
        raise InputError("--base-url needs --model; without both, the demo uses a scripted model")
    else:
        with ScriptedModel(*(turn for scene in SCENES for turn in scene.script)) as scripted:
            agent = make_agent(_shop.agent(), model="scripted", base_url=None, api=api)
            say(f"The model is scripted, served on loopback and reached through the OpenAI SDK's {agent.api} API.")
            say("The shop and its bank are in memory. Every verdict, result and count comes from running them.")
            completed = run_sync(play(agent._replace(client=scripted.client()), Trace(), scripted=True))
        scripted.assert_finished()
    if not completed:
        raise typer.Exit(1)
