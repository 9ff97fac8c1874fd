"""Tool search, with a scripted model on every API."""

import json

import pytest
from support.agent_tools import offered

from callwarden import Agent, Caller, DefinitionError, Read, Runtime, Tool, Write
from callwarden.testing import ScriptedModel

CALLER = Caller(tenant="acme", user="u1")
VERBS = ["get", "list", "create", "update", "delete", "cancel", "send", "download", "approve", "rename"]
THINGS = ["invoice", "order", "customer", "flight", "hotel", "file", "folder", "branch", "meeting", "email"]
THINGS += ["subscription", "contract", "password", "warehouse", "repository"]


def declare(name, description="", effect=Read(), **options):  # noqa: B008
    return Tool.from_schema({"name": name, "description": description}, lambda ctx, args: name, effect, **options)


TOOLS = [
    *(declare(f"{verb}_{thing}", f"{verb.title()} the {thing} in the account.") for verb in VERBS for thing in THINGS),
    declare("billing.issueRefund", "Gives money back.", Write(), approval=True),
    declare("meteo", "Donne les prévisions pour une ville."),
    declare("purge_logs", scopes=["admin"]),
]
REFUND = Runtime(TOOLS, ledger=":memory:").definitions("responses")[-3]["name"]  # the API refuses its dot


def search(query):
    return "search_tools", {"query": query}


def shown(model):
    return [set(offered(request)) for request in model.requests]


def found(result):
    return [tool["name"] for tool in json.loads(result.output)["data"]["tools"]]


async def test_the_best_match_comes_first_in_english_and_in_french():
    wanted = {
        "remove a directory": "delete_folder",
        "listing invoices": "list_invoice",
        "refunds": REFUND,
        "get_order": "get_order",
        "weather forecast": "meteo",
        "Annulez ma commande, s'il vous plaît": "cancel_order",
        "TELECHARGER LES FACTURES": "download_invoice",
        "je veux être remboursée": REFUND,
        "changer le mot de passe": "update_password",
        "résilier l’abonnement": "cancel_subscription",
        "envoie un courriel": "send_email",
    }
    with ScriptedModel([*map(search, [*wanted, "", "zzz " * 20_000])], "Voilà.") as model:
        run = await model.agent(Runtime(TOOLS, ledger=":memory:"), tool_search=True).run("?", caller=CALLER)
    assert [found(result)[:1] for result in run.results] == [*([name] for name in wanted.values()), [], []]


async def test_at_most_twenty_tools_are_shown_and_the_latest_finds_are_among_them(api, sqlite):
    turns = [[search(thing) for thing in THINGS[start : start + 3]] for start in (0, 3, 6)]
    with ScriptedModel(*turns, [("get_branch", {})], "Voilà.") as model:
        agent = model.agent(Runtime(TOOLS, ledger=sqlite), api=api, tool_search=True)
        run = await agent.run("Renomme le dépôt.", caller=CALLER)
    tools = shown(model)
    assert all(len(names) <= 20 and "search_tools" in names for names in tools)
    assert "rename_repository" in tools[0]
    for turn in range(3):
        assert {name for result in run.results[3 * turn :][:3] for name in found(result)} <= tools[turn + 1]
    assert {result.status for result in run.results} == {"succeeded"}


async def test_what_was_found_survives_a_resume_and_the_next_message(api, sqlite):
    turns = [[search("hotel")], [search("flight"), (REFUND, {})], "Remboursé.", "De rien."]
    with ScriptedModel(*turns) as model:

        def agent():
            return model.agent(Runtime(TOOLS, ledger=sqlite), api=api, tool_search=True)

        run = await agent().run("Bonjour", caller=CALLER, conversation_id="c")
        await agent().runtime.approve(run.pending[0].id, tenant="acme", by="lead")
        run = await agent().resume(run.id, caller=CALLER)
        await agent().run("Merci", caller=CALLER, conversation_id="c")
    assert [result.status for result in run.results] == ["succeeded"] * 3
    expected = {"search_tools", REFUND, *found(run.results[0]), *found(run.results[1])}
    assert shown(model)[2:] == [expected, expected]


async def test_search_grants_nothing_and_finds_only_what_is_allowed(api, sqlite):
    allowed = [tool.name for tool in TOOLS if not tool.name.startswith("delete")]
    runtime = Runtime(TOOLS, ledger=sqlite, authorize=lambda ctx, args: ctx.tool.startswith(("get", "delete", "purge")))
    calls = [(name, {}) for name in ("delete_file", "purge_logs", "send_file", "get_hotel")]
    with ScriptedModel([search("delete_file"), *calls], "Je ne peux pas.") as model:
        agent = model.agent(runtime, api=api, tool_search=True)
        run = await agent.run("Supprime le fichier.", caller=CALLER, allowed=allowed)
    assert [result.code for result in run.results] == [None, "TOOL_NOT_ALLOWED", "FORBIDDEN", "FORBIDDEN", None]
    assert set().union(found(run.results[0]), *shown(model)) <= {*allowed, "search_tools"}


async def test_a_forced_tool_is_shown_and_a_small_run_has_no_search(api, sqlite):
    with ScriptedModel([("meteo", {})], "Beau temps.", "Bonjour.") as model:
        agent = model.agent(Runtime(TOOLS, ledger=sqlite), api=api, tool_search=True)
        await agent.run("Mes factures", caller=CALLER, tool_choice="meteo")
        await agent.run("Bonjour", caller=CALLER, allowed=TOOLS[:20])
    assert "meteo" in shown(model)[0] and shown(model)[2] == {tool.name for tool in TOOLS[:20]}


def test_a_taken_name_or_a_wrong_option_raises():
    with pytest.raises(DefinitionError, match="tool_search needs this name"):
        Agent(Runtime([declare("search_tools")]), model="m", tool_search=True)
    with pytest.raises(DefinitionError, match="True or False"):
        Agent(Runtime([]), model="m", tool_search=20)
