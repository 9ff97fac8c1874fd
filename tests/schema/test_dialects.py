"""The schemas for Anthropic and Gemini: each provider takes them, and validation here is the same as ever."""

import json
from typing import Annotated

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field
from support.agent_tools import ANA, codes, definitions_in
from support.command import callwarden

from callwarden import Read, Runtime, Tool, Write, tool
from callwarden.contracts._diff import diff
from callwarden.contracts._documents import read_contracts
from callwarden.contracts._lint import lint
from callwarden.contracts._lock import contract_of
from callwarden.testing import ScriptedModel

on_both = pytest.mark.parametrize("api", ["anthropic", "gemini"])


class Folder(BaseModel):
    name: str
    children: list["Folder"] = []


@tool(Read())
def search(
    text: Annotated[str, Field(min_length=2)],
    limit: Annotated[int, Field(gt=0, le=50)] = 10,
    city: str | None = None,
    days: int | None = 7,
    tags: dict[str, int] | None = None,
) -> list:
    """Search the orders."""
    return [text, limit, city, days, tags]


@tool(Read())
def store(folder: Folder) -> None:
    """Store a folder."""


def with_optionals(name, count, effect=Read()):  # noqa: B008
    parameters = {"type": "object", "properties": {f"p{n}": {"type": "string"} for n in range(count)}}
    return Tool.from_schema({"name": name, "parameters": parameters}, lambda *_: None, effect)


def schema_of(declared, api):
    [definition] = definitions_in(Runtime([declared]).definitions(api))
    return definition.get("input_schema") or definition["parametersJsonSchema"]


async def strict_tools(*tools):
    """The names of those that go to Anthropic as strict. The scripted model refuses a request past the limits."""
    with ScriptedModel("Hi.") as model:
        await model.agent(Runtime(tools, ledger=":memory:"), api="anthropic").run("?", caller=ANA)
    model.assert_finished()
    return [definition["name"] for definition in model.requests[0]["tools"] if definition.get("strict")]


@on_both
async def test_what_the_schema_allows_reaches_the_handler_and_the_rest_is_refused_here(api):
    valid = [{"text": "ab"}, {"text": "ab", "days": {"value": None}, "tags": [{"key": "a", "value": 1}], "city": "Pau"}]
    schema = schema_of(search, api)
    assert all(jsonschema_rs.is_valid(schema, arguments) for arguments in valid)
    assert schema["required"] == ["text"] and schema["properties"]["city"] == {"type": "string"}
    assert "at least 2 characters" in schema["properties"]["text"]["description"]
    assert "more than 0" in schema["properties"]["limit"]["description"]

    calls = [("search", arguments) for arguments in [*valid, {"text": "a"}, {"text": "ab", "limit": 51}]]
    with ScriptedModel(calls, "Voilà.") as model:
        run = await model.agent(Runtime([search]), api=api).run("?")
    model.assert_finished()
    assert codes(run) == [None, None, "INVALID_ARGUMENTS", "INVALID_ARGUMENTS"]
    received = [json.loads(result.output)["data"] for result in run.results[:2]]
    assert received == [["ab", 10, None, 7, None], ["ab", 10, "Pau", None, {"a": 1}]]


async def test_strict_mode_goes_to_the_tools_that_fit_and_to_the_writes_first():
    assert await strict_tools(store, search) == ["search"]
    reads = [with_optionals(f"read_{n}", 0) for n in range(21)]
    names = await strict_tools(*reads, with_optionals("pay", 0, Write()))
    assert names == [*(f"read_{n}" for n in range(19)), "pay"]
    sizes = {"a": 20, "b": 16, "c": 5, "d": 4}  # "b" fits with nullable fields, and "c" in neither way.
    assert await strict_tools(*map(with_optionals, sizes, sizes.values())) == ["a", "b", "d"]


async def test_a_union_at_the_root_and_a_recursive_answer_go_to_anthropic_in_words():
    properties = {"id": {"type": "string"}, "email": {"type": "string"}}
    parameters = {"type": "object", "properties": properties, "anyOf": [{"required": [name]} for name in properties]}
    find = Tool.from_schema({"name": "find", "parameters": parameters}, lambda *_: 1, Read(), strict=False)
    with ScriptedModel([("find", {})], '{"name": "a", "children": [{"name": "b"}]}') as model:
        run = await model.agent(Runtime([find]), api="anthropic", output=Folder).run("?")
    model.assert_finished()
    assert (codes(run), run.output.children) == (["INVALID_ARGUMENTS"], [Folder(name="b")])


def test_lint_names_the_tools_that_cannot_be_strict_for_an_agent_or_a_lock(tmp_path):
    (tmp_path / "app.py").write_text("""
from pydantic import BaseModel
from callwarden import Agent, Read, Runtime, tool

class Folder(BaseModel):
    children: list["Folder"]

@tool(Read())
def store(folder: Folder) -> None: ...

agent = Agent(Runtime([store]), model="m", api="anthropic")
""")

    def reported(*arguments):
        findings = json.loads(callwarden("lint", *arguments, "--json", cwd=tmp_path).stdout)
        return [finding["tool"] for finding in findings if finding["rule"] == "provider-strict"]

    callwarden("lock", "app.py:agent", "--output", "app.lock", cwd=tmp_path)
    assert reported("app.py:agent") == reported("app.lock", "--api", "anthropic") == ["store"]
    assert reported("app.lock") == []


@on_both
def test_diff_and_lint_read_what_a_provider_is_sent_and_still_find_a_real_change(api):
    tools = [search, store, with_optionals("3d", 20), with_optionals("b", 12)]
    declared, sent = [contract_of(each) for each in tools], Runtime(tools).definitions(api)
    assert diff(read_contracts(sent), declared) == diff(declared, read_contracts(sent)) == []
    assert [finding for finding in lint(read_contracts(sent)) if finding.severity == "error"] == []

    narrower = read_contracts(json.loads(json.dumps(sent).replace('"city"', '"town"')))
    assert [(change.tool, change.field) for change in diff(declared, narrower) if change.breaking] == [
        ("search", "city")
    ]
