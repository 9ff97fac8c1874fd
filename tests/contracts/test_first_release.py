"""Files that the first release wrote show no change, though shared types are no longer sent as references."""

import json
from pathlib import Path

import pytest
from support.agent_tools import on_openai
from support.shared_types import runtime

from callwarden.contracts._diff import diff
from callwarden.contracts._documents import read_contracts
from callwarden.contracts._lock import contract_of, lock_bytes

FILES = Path(__file__).parent / "first-release"


def stored(name):
    return json.loads((FILES / name).read_text("utf-8"))


def declared():
    return [contract_of(tool) for tool in runtime.tools]


def test_the_same_tools_give_the_same_lock():
    assert lock_bytes(declared()) == (FILES / "tools.lock").read_bytes()


@pytest.mark.parametrize("name", ["tools.lock", "sent.json"])
@on_openai
def test_a_stored_file_differs_neither_from_the_tools_nor_from_what_is_now_sent(name, api):
    old = read_contracts(stored(name))
    assert runtime.definitions("responses") != stored("sent.json")
    for new in (declared(), read_contracts(runtime.definitions(api))):
        assert diff(old, new) == diff(new, old) == []


def test_a_real_change_to_a_shared_type_is_still_found():
    edited = json.loads(json.dumps(runtime.definitions("responses")).replace('"PT"', '"PL"'))
    changes = diff(read_contracts(stored("sent.json")), read_contracts(edited))
    assert {change.tool for change in changes if change.breaking} == set(runtime.versions)


@pytest.mark.parametrize(
    "constraint",
    [
        lambda names: {"not": {"required": names}},
        lambda names: {"if": {"required": names}, "then": {"properties": {"c": {"enum": names}}}},
        lambda names: {"dependentRequired": {"c": names}},
        lambda names: {"dependentSchemas": {"c": {"required": names}}},
    ],
)
def test_the_order_of_names_inside_a_condition_is_no_change(constraint):
    def contracts(*names):
        return read_contracts({"name": "t", "parameters": {"type": "object", "properties": {}, **constraint([*names])}})

    assert diff(contracts("a", "b"), contracts("b", "a")) == []
    assert diff(contracts("a", "b"), contracts("a", "d")) != []
