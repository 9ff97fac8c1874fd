"""`lint`, `lock` and `diff`, from the command line."""

import json
import re
from pathlib import Path

import pytest
from support.command import callwarden

from callwarden.cli._contracts import load_contracts
from callwarden.cli._errors import InputError
from callwarden.contracts._diff import diff
from callwarden.contracts._lint import RULES, lint

pytestmark = pytest.mark.slow

SCHEMA = {"type": "object", "properties": {"durée": {"type": "number", "description": "Combien de temps."}}}
BARE = {"name": "retenir", "description": "Met une commande en attente.", "parameters": SCHEMA}
RESPONSES, CHAT = {"type": "function", **BARE}, {"type": "function", "function": BARE}
MCP = {"name": BARE["name"], "description": BARE["description"], "inputSchema": SCHEMA}
FORMS = {
    "one tool": BARE,
    "list": [CHAT],
    "chat request": {"model": "m", "messages": [], "tools": [CHAT, {"type": "custom", "custom": {"name": "sql"}}]},
    "old chat request": {"model": "m", "messages": [], "functions": [BARE]},
    "responses request": {"model": "m", "input": "", "tools": [{"type": "web_search"}, RESPONSES]},
    "namespace": {"tools": [{"type": "namespace", "name": "shop", "description": "Orders.", "tools": [RESPONSES]}]},
    "mcp result": {"tools": [MCP]},
    "mcp reply": {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP]}},
}
SHOP = '''
from typing import Annotated, Literal
from pydantic import Field
from callwarden import Read, Runtime, Write, tool

OrderId = Annotated[str, Field(pattern="^ORD-[0-9]+$", description="The order, such as ORD-1042.")]
Labels = Annotated[dict[str, str], Field(description="Must all match.")]

@tool(Read(), name="orders.lookup")
def lookup(order_id: OrderId, labels: Labels, depth: Literal[1, 2] = 1):
    """Give the status of an order that the caller can see."""

@tool(Write(key=["order_id"], idempotent_for=3600), approval=True, scopes=["refunds", "orders"],
      resource="order:{order_id}", version=1)
def create_refund(order_id: OrderId, reason: Literal["damaged", "late"]):
    """Rembourse une commande payée."""

runtime = Runtime([lookup, create_refund], ledger="ledger.db")
'''
FIRST_LOCK = Path(__file__).with_name("format-1.lock")


def save(path, value):
    path.write_text(value if isinstance(value, str) else json.dumps(value), encoding="utf-8")
    return str(path)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("windows", [False, True])
def test_every_form_of_file_gives_the_same_findings(tmp_path, form, windows):
    text = json.dumps(FORMS[form], indent=2, ensure_ascii=False)
    path = tmp_path / "tools.json"
    path.write_bytes((f"\ufeff\n{text}\n\n".replace("\n", "\r\n") if windows else text).encode())
    contracts = load_contracts(str(path))
    assert [(one.rule, one.tool, one.field) for one in lint(contracts)] == [
        ("number-bounds", "retenir", "durée"),
        ("number-unit", "retenir", "durée"),
    ]
    assert diff(load_contracts(save(tmp_path / "bare.json", BARE)), contracts) == []


def test_json_lines_are_read_as_a_list(tmp_path):
    tools = [RESPONSES, {"type": "web_search"}, MCP | {"name": "autre"}]
    lines = "\ufeff" + "\r\n\r\n".join(map(json.dumps, tools))
    assert load_contracts(save(tmp_path / "a.jsonl", lines)) == load_contracts(save(tmp_path / "a.json", tools))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf\r\n", "empty"),
        (b"[]", "no function tool"),
        (b"42", "no function tool"),
        (b'{"name": "app", "version": "1.0.0", "description": "A package."}', "no function tool"),
        (b'{"tools": [{"type": "web_search"}]}', "no function tool"),
        (b'{"jsonrpc": "2.0", "id": 1, "error": {"code": -32601}}', "no function tool"),
        (json.dumps([BARE, BARE]).encode()[:-9], "cut short"),
        (f"{json.dumps(BARE)}\n{json.dumps(BARE)[:-9]}".encode(), "line 2"),
        (f'{json.dumps(BARE)}\n{{"nom": "x"}}'.encode(), "line 2"),
        (json.dumps([BARE, "x"]).encode(), "tool 2"),
        (b'{"name": "a", "name": "b", "parameters": {}}', "repeated"),
        (b'{"name": "a", "parameters": {"maximum": 1e999}}', "1e308"),
        (json.dumps(BARE).encode("utf-16"), "UTF-8"),
        (json.dumps({"type": "function", "name": "a", "paramètres": SCHEMA}).encode(), "paramètres holds a schema"),
        (json.dumps({"function": {"name": "a"}, "parameters": SCHEMA}).encode(), "beside the name"),
        (json.dumps(BARE | {"parameters": SCHEMA["properties"]}).encode(), 'under "properties"'),
        (b"[" * 200 + b"]" * 200, "too deep"),
        (b"[" * 200_000, "too deep"),
        (b" " * 20_000_001, "too large"),
        (b'{"callwarden_lock": 2, "tools": []}', "upgrade"),
        (b'{"callwarden_lock": "1", "tools": []}', "not a number"),
        (b'{"callwarden_lock": 1, "tools": [{"name": "a"}]}', "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_named_with_the_cause(tmp_path, content, cause):
    (path := tmp_path / "tools.json").write_bytes(content)
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}: .*{cause}"):
        load_contracts(str(path))


@pytest.mark.parametrize("command", ["lint", "diff"])
@pytest.mark.parametrize("bad", ["cut.json", "missing.json"])
def test_an_unusable_file_exits_2_even_beside_a_good_one(tmp_path, command, bad):
    save(tmp_path / "cut.json", '{"tools": [')
    done = callwarden(command, save(tmp_path / "good.json", BARE), bad, "--json", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert bad in done.stderr


def test_warnings_exit_1_only_with_strict_and_errors_always(tmp_path):
    save(tmp_path / "warn.json", BARE)
    save(
        tmp_path / "error.json",
        BARE | {"name": "a\x1b[2J", "parameters": {"properties": {"force": {"type": "boolean"}}}},
    )
    assert callwarden("lint", "warn.json", cwd=tmp_path).returncode == 0
    done = callwarden("lint", "warn.json", "--strict", "--json", cwd=tmp_path)
    assert done.returncode == 1
    assert [list(finding) for finding in json.loads(done.stdout)] == [
        ["rule", "severity", "tool", "field", "message"]
    ] * 2
    done = callwarden("lint", "error.json", cwd=tmp_path)
    assert done.returncode == 1
    assert "error.json: a\\x1b[2J: force: error [bypass-flag]" in done.stdout


def test_rules_are_ignored_for_all_tools_or_for_one(tmp_path):
    settings = '[tool.callwarden.lint]\nignore = ["number-unit"]\nper-tool-ignores = {retenir = ["number-bounds"]}'
    save(tmp_path / "pyproject.toml", settings)
    (below := tmp_path / "below").mkdir()
    done = callwarden("lint", save(below / "tools.json", [BARE, BARE | {"name": "autre"}]), "--json", cwd=below)
    assert [(one["tool"], one["rule"]) for one in json.loads(done.stdout)] == [("autre", "number-bounds")]


@pytest.mark.parametrize(
    ("setting", "hint"),
    [('ignore = ["free-enums"]', "'free-enum'"), ("ignores = []", "'ignore'"), ('ignore = "strict"', "a list")],
)
def test_a_mistaken_setting_is_refused_with_a_hint(tmp_path, setting, hint):
    save(tmp_path / "pyproject.toml", f"[tool.callwarden.lint]\n{setting}")
    done = callwarden("lint", save(tmp_path / "tools.json", BARE), cwd=tmp_path)
    assert done.returncode == 2
    assert "pyproject.toml" in done.stderr and hint in done.stderr


@pytest.fixture
def shop(tmp_path):
    """Runs a command beside shop.py, after making the given replacements in it."""

    def run(*arguments, edits=None, **options):
        source = SHOP
        for old, new in (edits or {}).items():
            assert old in source
            source = source.replace(old, new)
        save(tmp_path / "shop.py", source)
        return callwarden(*arguments, cwd=tmp_path, **options)

    return run


def test_a_target_and_its_lock_give_the_same_findings(shop):
    assert shop("lint", "shop.py:runtime", "--strict").returncode == 0
    careless = {", idempotent_for=3600": "", "approval=True, ": ""}
    found = shop("lint", "shop:runtime", "--json", edits=careless).stdout
    assert [one["rule"] for one in json.loads(found)] == ["unrecoverable-write", "unapproved-destructive"]
    shop("lock", "shop.py:runtime", edits=careless)
    assert shop("lint", "callwarden.lock", "--json").stdout == found


def test_a_lock_is_the_same_whatever_the_process_or_the_order_of_tools(shop, tmp_path):
    assert shop("lock", "shop.py:runtime", env={"PYTHONHASHSEED": "1"}).returncode == 0
    reordered = {"[lookup, create_refund]": "[create_refund, lookup]"}
    printed = shop("lock", "shop.py:runtime", "--output", "-", edits=reordered, env={"PYTHONHASHSEED": "2"}).stdout
    assert printed == (tmp_path / "callwarden.lock").read_text("utf-8")
    assert "payée" in printed


def test_lock_never_overwrites_another_kind_of_file(shop, tmp_path):
    assert shop("lock", "shop.py:runtime", "--output", "shop.py").returncode == 2
    assert (tmp_path / "shop.py").read_text("utf-8") == SHOP


def test_a_lock_of_the_first_format_is_still_read(shop):
    done = shop("diff", FIRST_LOCK, "shop.py:runtime")
    assert (done.returncode, done.stdout) == (0, "No change.\n")


def test_a_target_does_not_differ_from_its_own_schema_output(shop, tmp_path, api):
    save(tmp_path / "sent.json", shop("schema", "shop.py:runtime", "--api", api).stdout)
    assert shop("diff", "sent.json", "shop.py:runtime").stdout == "No change.\n"
    assert shop("diff", FIRST_LOCK, "sent.json").stdout == "No change.\n"


def test_a_break_needs_a_new_version(shop):
    narrowed = {'"damaged", "late"': '"damaged"'}
    done = shop("diff", FIRST_LOCK, "shop.py:runtime", "--json", edits=narrowed)
    assert done.returncode == 1
    assert json.loads(done.stdout) == [
        {
            "tool": "create_refund",
            "field": "reason",
            "breaking": True,
            "versioned": False,
            "message": 'no longer accepts "late"',
        }
    ]
    done = shop("diff", FIRST_LOCK, "shop.py:runtime", edits=narrowed | {"version=1": "version=2"})
    assert done.returncode == 0
    assert "create_refund: reason: [versioned break]" in done.stdout


@pytest.mark.parametrize("name", ["bfcl.jsonl", "mcp-tools.jsonl", "airline-tools.json"])
def test_published_tools_are_linted_and_equal_themselves(outside_data, name):
    contracts = load_contracts(str(outside_data / name))
    assert set() < {finding.rule for finding in lint(contracts)} <= set(RULES)
    assert diff(contracts, load_contracts(str(outside_data / name))) == []


def test_a_tool_may_have_an_output_schema_and_no_parameter(tmp_path):
    [contract] = load_contracts(save(tmp_path / "a.json", {"type": "function", "name": "a", "outputSchema": SCHEMA}))
    assert contract.parameters["properties"] == {}


@pytest.mark.parametrize("package", [False, True])
def test_two_versions_of_an_application_do_not_share_their_modules(tmp_path, package):
    for version, source in {"old": SHOP, "new": SHOP.replace('"damaged", "late"', '"damaged"')}.items():
        (folder := tmp_path / version / "app").mkdir(parents=True)
        save(folder / "shop.py", source)
        save(folder / "main.py", f"from {'app.shop' if package else 'shop'} import runtime")
        if package:
            save(folder / "__init__.py", "")
    done = callwarden("diff", "old/app/main.py:runtime", "new/app/main.py:runtime", cwd=tmp_path)
    assert done.returncode == 1 and 'no longer accepts "late"' in done.stdout


def test_a_second_target_that_cannot_be_loaded_exits_2_with_its_line(shop, tmp_path):
    save(tmp_path / "BROKEN.PY", "x = 1\nruntime = x / 0")
    done = shop("diff", "shop.py:runtime", "BROKEN.PY:runtime")
    assert (done.returncode, done.stdout) == (2, "")
    assert "ZeroDivisionError" in done.stderr and "BROKEN.PY:2" in done.stderr


@pytest.mark.parametrize("command", [["lint", "--json"], ["diff", "--json", FIRST_LOCK], ["lock", "--output", "-"]])
def test_what_a_target_prints_stays_out_of_the_json(shop, command):
    noisy = {"runtime =": "import atexit, os\natexit.register(print, 'NOISE')\nos.write(1, b'NOISE')\nruntime ="}
    done = shop(*command, "shop.py:runtime", edits=noisy)
    assert isinstance(json.loads(done.stdout), list | dict) and done.stderr.count("NOISE") == 2
