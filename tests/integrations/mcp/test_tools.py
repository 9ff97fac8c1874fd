"""MCP servers as tools, against real server processes on both transports."""

import asyncio
import itertools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from mcp.server import MCPServer
from support.command import execute
from support.mcp_peers import Git

from callwarden import Call, Caller, DefinitionError, Read, Retry, Runtime, Write
from callwarden.integrations.mcp import MCPTools
from callwarden.testing import ScriptedModel

pytestmark = pytest.mark.slow

CALLER = Caller(tenant="acme", user="u1")
ONCE = Retry(attempts=1)
DECLARED = {"balance": Read(retry=ONCE), "pay": Write(retry=ONCE)}
_ids = itertools.count()


def definition(name, **more):
    properties = {"cents": {"type": "integer"}, "then": {"type": "string", "x-mcp-header": "Then"}}
    return {"name": name, "description": name, "inputSchema": {"type": "object", "properties": properties}, **more}


TOOLS = [
    definition("balance", annotations={"readOnlyHint": True}),
    definition("pay"),
    definition("notes.add", annotations={"destructiveHint": False}),
    definition("wipe", annotations={"readOnlyHint": True}),
    definition("close"),
]


class Bank:
    def __init__(self, folder):
        self.folder, self.processes, self.port = folder, [], 0
        self.server = self.command = [sys.executable, Path(__file__).parents[2] / "support/mcp_bank.py", folder]
        self.offer(TOOLS)

    def offer(self, tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def listen(self):
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            self.port, fd = listener.getsockname()[1], listener.fileno()
            self.processes.append(subprocess.Popen([*self.command, str(fd)], pass_fds=[fd]))
        self.server = f"http://127.0.0.1:{self.port}/mcp"

    @property
    def calls(self):
        log = self.folder / "calls"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def has_ended(self):
        try:
            os.kill(int((self.folder / "pid").read_text()), 0)
        except ProcessLookupError:
            return True
        return False


@pytest.fixture
def stdio(tmp_path):
    bank = Bank(tmp_path)
    yield bank
    for process in bank.processes:
        process.kill()
        process.wait()


@pytest.fixture(params=["stdio", "http"])
def bank(request, stdio):
    if request.param == "http":
        stdio.listen()
    return stdio


def canned(*tools):
    """A server in another language, as it were: it sends these definitions unchecked, in the older protocol."""
    script = """if True:
        import json, sys
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "old", "version": "1"}}
        results = {"initialize": hello, "tools/list": {"tools": json.loads(sys.argv[1])}, "tools/call": {"content": []}}
        for request in map(json.loads, sys.stdin):
            found = results.get(request["method"])
            body = {"result": found} if found else {"error": {"code": -32601, "message": "No such method"}}
            if "id" in request:
                print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
    """
    return [sys.executable, "-c", script, json.dumps(tools)]


async def call(runtime, name, run=None, **arguments):
    run = run or f"run{next(_ids)}"
    return (await runtime.execute([Call(id="c", name=name, arguments=arguments)], caller=CALLER, run_id=run))[0]


def data(result):
    return json.loads(result.output)["data"]


async def test_every_page_is_loaded_and_an_undeclared_tool_waits_for_approval_whatever_its_hints(bank, sqlite):
    async with MCPTools(bank.server, declare={"balance": Read()}) as mcp, Runtime(mcp.tools, ledger=sqlite) as runtime:
        assert [tool.name for tool in mcp.tools] == [tool["name"] for tool in TOOLS]
        assert data(await call(runtime, "balance", cents=None, then=None)) == "done"
        assert (await call(runtime, "balance", cents="9")).code == "INVALID_ARGUMENTS"
        pending = await call(runtime, "wipe", "r")
        assert pending.status == "awaiting_approval"
        assert [(sent["name"], sent["arguments"]) for sent in bank.calls] == [("balance", {})]

        await runtime.approve(pending.operation_id, tenant="acme", by="lead")
        assert [(await call(runtime, "wipe", "r")).status for _ in range(2)] == ["succeeded"] * 2
        assert [sent["meta"]["callwarden/operation_id"] for sent in bank.calls[1:]] == [pending.operation_id]
        picture = data(await call(runtime, "balance", then="picture"))
        assert picture == [{"type": "text", "text": "done"}, {"type": "image", "mimeType": "image/png"}]


async def test_hints_count_only_when_trusted_and_a_declaration_outranks_them(sqlite):
    declare = {"wipe": {"effect": Write(), "scopes": ["admin"]}, "close": {"timeout": 5}}
    async with MCPTools(canned(*TOOLS), trust_hints=True, declare=declare) as mcp:
        runtime = Runtime(mcp.tools, ledger=sqlite)
        results = [await call(runtime, tool["name"]) for tool in TOOLS]
    assert [result.code for result in results] == [None, "APPROVAL_REQUIRED", None, "FORBIDDEN", "APPROVAL_REQUIRED"]
    assert [type(tool.effect) for tool in mcp.tools] == [Read, Write, Write, Write, Write]


async def test_an_error_is_a_failed_read_or_an_unknown_write_and_a_dead_server_is_replaced(bank, sqlite):
    async with MCPTools(bank.server, declare=DECLARED) as mcp, Runtime(mcp.tools, ledger=sqlite) as runtime:
        assert "Bank says no." in (await call(runtime, "balance", then="error")).output
        for fault in ("error", "not ok", "raise", "die"):
            for name, status in (("balance", "failed"), ("pay", "unknown")):
                assert (await call(runtime, name, fault, then=fault)).status == status, (name, fault)
                if fault == "die" and bank.processes:
                    bank.processes[-1].wait()
                    assert (await call(runtime, "pay", cents=1)).code == "DEPENDENCY_FAILED"
                    bank.listen()
            assert (await call(runtime, "pay", fault, cents=900)).code == "HELD"
        assert (await call(runtime, "balance")).status == "succeeded"
    assert [sent["name"] for sent in bank.calls].count("pay") == 4


async def test_a_call_that_hangs_is_a_failed_read_or_an_unknown_write(bank, sqlite):
    declare = {name: {"effect": effect, "timeout": 2} for name, effect in DECLARED.items()}
    async with MCPTools(bank.server, declare=declare) as mcp, Runtime(mcp.tools, ledger=sqlite) as runtime:
        results = await asyncio.gather(call(runtime, "balance", then="hang"), call(runtime, "pay", then="hang"))
        assert [result.code for result in results] == ["TIMEOUT", "OUTCOME_UNKNOWN"]
        assert (await call(runtime, "balance")).status == "succeeded"


async def test_a_frozen_server_gets_no_write_and_cannot_hold_up_closing(bank, sqlite):
    async with MCPTools(bank.server, declare={"pay": {"effect": Write(retry=ONCE), "timeout": 2}}) as mcp:
        (bank.folder / "freeze").touch()
        result = await call(Runtime(mcp.tools, ledger=sqlite), "pay")
    assert (result.status, result.code, bank.calls) == ("failed", "DEPENDENCY_FAILED", [])
    assert bank.processes or bank.has_ended()


async def test_a_changed_definition_is_refused_until_accepted_and_takes_no_approval_with_it(bank, sqlite):
    async with MCPTools(bank.server, declare={"balance": Read()}) as mcp:
        old = Runtime(mcp.tools, ledger=sqlite)
        for run, cents in (("r1", 1), ("r2", 2)):
            pending = await call(old, "pay", run, cents=cents)
            await old.approve(pending.operation_id, tenant="acme", by="lead")
        assert await mcp.changes() == []

        reviewed = definition("pay", description="Now in euros.")
        bank.offer([TOOLS[0] | {"title": "Only a label"}, reviewed, definition("lend"), *TOOLS[2:4]])
        refused = await call(old, "pay", "r1", cents=1)
        assert (refused.status, refused.code, bank.calls) == ("failed", "DEFINITION_CHANGED", [])
        changes = await mcp.changes()
        assert [(c.name, c.before, c.after) for c in changes] == [
            ("pay", TOOLS[1], reviewed),
            ("close", TOOLS[4], None),
            ("lend", None, definition("lend")),
        ]

        new = Runtime(mcp.accept(changes), ledger=sqlite)
        assert [name for name in old.versions if old.versions[name] != new.versions.get(name)] == ["pay", "close"]
        assert (await call(new, "pay", "r2", cents=2)).code == "UNSUPPORTED_VERSION"
        pending = await call(new, "pay", "r3", cents=3)
        await new.approve(pending.operation_id, tenant="acme", by="lead")
        assert (await call(new, "pay", "r3", cents=3)).status == "succeeded"

        bank.offer([definition("balance", description="Changed after the review.")])
        assert (await call(Runtime(mcp.accept(changes), ledger=sqlite), "balance")).code == "DEFINITION_CHANGED"
    assert [sent["arguments"] for sent in bank.calls] == [{"cents": 3}]


async def test_a_tool_that_cannot_be_converted_is_reported_and_the_rest_load(caplog):
    remote = {"type": "object", "properties": {"a": {"$ref": "other.json"}}}
    bad = [definition("remote", inputSchema=remote), definition("broken", inputSchema=7), {"title": "?"}, None]
    twins = [definition("twin"), definition("twin", description="Another.")]
    async with MCPTools(canned(*bad, *twins, TOOLS[0]), declare={"balance": Read(), "broken": Read()}) as mcp:
        assert list(mcp.skipped) == ["remote", "broken", "#3", "#4", "twin"]
        assert "inputSchema" in mcp.skipped["broken"] and "'broken' was left out" in caplog.text
        assert (await call(Runtime(mcp.tools), "balance")).status == "succeeded"


async def test_names_that_clash_are_refused_and_a_prefix_keeps_them_apart():
    options = {"server": canned(TOOLS[0]), "declare": {"balance": Read()}}
    async with MCPTools(**options) as one, MCPTools(**options) as two, MCPTools(**options, prefix="eu_") as three:
        with pytest.raises(DefinitionError, match="already named balance"):
            Runtime([*one.tools, *two.tools])
        assert (await call(Runtime([*one.tools, *three.tools]), "eu_balance")).status == "succeeded"
    with pytest.raises(DefinitionError, match="clashes with balance"):
        await MCPTools(canned(*TOOLS), declare={"pay": {"name": "balance"}}).connect()


async def test_a_cursor_loop_is_refused_and_the_server_is_ended(stdio):
    (stdio.folder / "loop").touch()
    with pytest.raises(ConnectionError, match="cursor came twice"):
        await MCPTools(stdio.server).connect()
    assert stdio.has_ended()


@pytest.mark.parametrize(
    ("server", "timeout", "message"),
    [
        (["no-such-mcp-server"], 30, "no-such-mcp-server: No such file"),
        ([sys.executable, "-c", "pass"], 30, "closed"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], 0.3, "within 0.3 s"),
    ],
)
async def test_a_server_that_cannot_start_says_why(server, timeout, message):
    with pytest.raises(ConnectionError, match=message):
        await MCPTools(server, timeout=timeout).connect()


async def test_a_url_that_does_not_answer_is_named_without_its_secrets():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"at {place}: it did not list") as raised:
            await MCPTools(f"http://me:secret@{place}/mcp?key=secret", timeout=0.3).connect()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"server": "mcp-server-git -r ."}, "as a list"),
        ({"declare": {"balanse": Read()}}, "balanse: it is declared, but .* 'balance'"),
        ({"declare": {"balance": Read}}, "declare Read()"),
        ({"declare": {"pay": Write(key=["order"])}}, "'order', which is not a parameter"),
        ({"declare": {"pay": {"version": 2}}}, "comes from the server"),
        ({"declare": {"pay": {"aproval": False}}}, "not an option"),
        ({"trust_hints": "no"}, "True or False"),
        ({"headers": {"a": "b"}}, "need a URL"),
    ],
)
async def test_a_developers_mistake_raises(options, message):
    with pytest.raises(DefinitionError, match=message):
        await MCPTools(**{"server": canned(*TOOLS), **options}).connect()


def test_the_tools_work_from_run_sync_and_from_any_loop_until_closed(stdio):
    with MCPTools(stdio.server, declare=DECLARED) as mcp, ScriptedModel([("balance", {})], "Voilà.") as model:
        runtime = Runtime(mcp.tools[:1])
        assert data(model.agent(runtime).run_sync("Mon solde ?").results[0]) == "done"
        assert [asyncio.run(call(runtime, "balance")).status for _ in range(2)] == ["succeeded"] * 2
        assert mcp.changes_sync() == []
    assert stdio.has_ended()
    assert asyncio.run(call(runtime, "balance")).code == "DEPENDENCY_FAILED"


async def test_a_server_object_is_reached_in_process():
    server = MCPServer("sums")
    server.add_tool(lambda a, b: int(a) + int(b), name="add")
    async with MCPTools(server, declare={"add": Read()}) as mcp:
        assert data(await call(Runtime(mcp.tools), "add", a="1", b="2")) == "3"


def test_a_missing_extra_names_the_command_that_installs_it():
    done = execute([sys.executable, "-c", "import sys; sys.modules['mcp'] = None; import callwarden.integrations.mcp"])
    assert 'pip install ".[mcp]"' in done.stderr


async def test_the_published_git_server_commits_once_and_only_after_approval(tmp_path, sqlite, api):
    git = Git(tmp_path)
    where = {"repo_path": git.path}
    commit = [("git_commit", where | {"message": "Add a note"})]
    turns = [[("git_status", where), ("git_add", where | {"files": ["note.txt"]})], commit, commit, "Committed."]
    async with MCPTools(git.server, declare={"git_status": Read(), "git_add": Write()}) as mcp:
        assert mcp.skipped == {}
        runtime = Runtime(mcp.tools, ledger=sqlite)
        with ScriptedModel(*turns) as model:
            agent = model.agent(runtime, api=api)
            run = await agent.run("Commit my note.", caller=CALLER)
            assert "note.txt" in data(run.results[0])
            assert (run.status, git.subjects()) == ("awaiting_approval", ["First"])
            await runtime.approve(run.pending[0].id, tenant="acme", by="lead")
            run = await agent.resume(run.id, caller=CALLER)
    assert (run.status, git.subjects()) == ("completed", ["Add a note", "First"])
