"""`callwarden mcp serve`, against the SDK's own client. A reply that a test ignores stands for a lost one."""

import asyncio
import contextlib
import json
import socket
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from support.command import CALLWARDEN, callwarden, environment
from support.mcp_peers import Git, until

from callwarden import Caller, Read, Runtime, Write, tool
from callwarden.integrations.mcp import MCPTools
from callwarden.integrations.mcp._server import Service

pytestmark = pytest.mark.slow

TARGETS = Path(__file__).parents[2] / "support/mcp_shop.py"
SERVE = ["mcp", "serve", f"{TARGETS}:shop", "--tenant", "acme", "--user", "u1"]
TOKEN = "a-token-for-the-tests"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, sqlite):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LEDGER", sqlite)
    monkeypatch.delenv("CALLWARDEN_MCP_TOKEN", raising=False)


@pytest.fixture
def desk(sqlite):
    with Runtime([], ledger=sqlite) as runtime:
        yield runtime


@pytest.fixture
def inside(ledger, monkeypatch):
    """Gives clients of servers in this process, which share nothing but the ledger."""
    from support.mcp_shop import shop

    monkeypatch.setenv("LEDGER", ledger)

    @contextlib.asynccontextmanager
    async def connect(user="u1", window=3600):
        service = Service(shop(), caller=Caller(tenant="acme", user=user), deps=None, window=window)
        async with service.running(), Client(service.server) as client:
            client.desk = service._runtime
            yield client

    return connect


@contextlib.contextmanager
def http_server(*more, **env):
    command = [*CALLWARDEN, *SERVE, "--http", *more]
    with subprocess.Popen(command, env=environment(**env), stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url, process.token = (process.stdout.readline().split()[-1] for _ in range(2))
            yield process
        finally:
            process.kill()


@contextlib.asynccontextmanager
async def http_client(url, token, **options):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http, keep_open_on_network_error=True), **options) as client,
    ):
        yield client


def stdio_client(*arguments, mode="auto", **env):
    words = [*CALLWARDEN, *arguments]
    return Client(StdioServerParameters(command=words[0], args=words[1:], env=environment(**env)), mode=mode)


@contextlib.asynccontextmanager
async def served(transport, *more, mode="auto"):
    if transport == "stdio":
        async with stdio_client(*SERVE, *more, mode=mode) as client:
            yield client
    else:
        with http_server(*more) as server:
            async with http_client(server.url, server.token, mode=mode) as client:
                yield client


async def send(client, name, **arguments):
    reply = await client.call_tool(name, arguments)
    envelope = json.loads(reply.content[0].text)
    assert envelope == reply.structured_content and reply.is_error is not envelope["ok"]
    assert envelope["ok"] or envelope["next"]
    return envelope


def code(envelope):
    return envelope["error"]["code"] if "error" in envelope else "replayed" if envelope.get("replayed") else "done"


def paid():
    return Path("paid").read_text().splitlines() if Path("paid").exists() else []


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_retries_and_approvals_outlive_the_server(transport, sqlite):
    writes = ["keyed", "refund", "bare"]
    async with served(transport, "--deps", f"{TARGETS}:deps") as client:
        assert (await send(client, "echo"))["data"] == {"value": None, "limit": 5, "user": "u1", "on_its_loop": True}
        assert [code(await send(client, name, order_id="O-1", reason="broken")) for name in writes] == ["done"] * 3
        pending = await send(client, "approved", order_id="O-2")
        assert code(pending) == "APPROVAL_REQUIRED" and "same call again" in pending["next"]
    approve = ["ops", "approve", pending["operation_id"], "--ledger", sqlite, "--tenant", "acme", "--by", "lead"]
    assert callwarden(*approve).returncode == 0
    async with served(transport, "--scope", "admin", mode="legacy") as client:
        for name in writes:
            assert code(await send(client, name, order_id="O-1", reason="broken")) == "replayed"
            assert code(await send(client, name, order_id="O-1", reason="arrived broken")) == "CONFLICT"
        assert [code(await send(client, "approved", order_id="O-2")) for _ in range(2)] == ["done", "replayed"]
        assert code(await send(client, "admin", order_id="O-3")) == "done"
    assert [line.split()[0] for line in paid()] == [*writes, "approved", "admin"]


async def test_a_server_killed_during_a_write_never_sends_it_again(desk):
    Path("slow").touch()
    with http_server() as server:
        async with http_client(server.url, server.token) as client:
            call = asyncio.create_task(send(client, "bare", order_id="O-1"))
            await until(paid)
            server.kill()
            with pytest.raises(MCPError):
                await call
    async with served("stdio") as client:
        assert code(await send(client, "bare", order_id="O-1", reason="again")) == "HELD"
        unknown = await send(client, "bare", order_id="O-1")
        assert code(unknown) == "OUTCOME_UNKNOWN"
        await desk.resolve(unknown["operation_id"], tenant="acme", by="lead", happened=True)
        assert [code(await send(client, "bare", order_id="O-1", reason=r)) for r in "ab"] == ["CONFLICT"] * 2
    assert len(paid()) == 1


async def test_a_write_is_finished_when_its_client_gives_up_and_the_server_is_told_to_stop(desk):
    Path("slow").touch()
    with http_server() as server:
        async with http_client(server.url, server.token) as client:
            call = asyncio.create_task(send(client, "bare", order_id="O-1"))
            await until(paid)
            call.cancel()
        server.terminate()
        await asyncio.sleep(0.5)
        Path("slow").unlink()
        assert server.wait() in (0, -15)
    assert [operation.state for operation in await desk.operations(tenant="acme")] == ["succeeded"]


@pytest.mark.parametrize("name", ["refund", "bare", "nowhere"])
async def test_only_the_id_of_the_last_write_allows_another(inside, name):
    async with inside() as client:
        first = (await send(client, name, order_id="O-1"))["operation_id"]
        for attempt in ({"reason": "again"}, {"cents": 901}, {"reason": "x", "after_operation": "op_invented"}):
            stopped = await send(client, name, order_id="O-1", **attempt)
            assert code(stopped) == "CONFLICT" and f'after_operation="{first}"' in stopped["next"]
        assert first in (await send(client, name, order_id="O-1", cents=900))["next"]
        assert len(paid()) == 1

        further = {"order_id": "O-1", "after_operation": first}
        assert [code(await send(client, name, **further)) for _ in range(2)] == ["done", "replayed"]
        assert code(await send(client, name, **further, reason="again")) == "CONFLICT"
    assert len(paid()) == 2


@pytest.mark.parametrize("name", ["refund", "bare"])
@pytest.mark.parametrize("quotes_at_once", [False, True], ids=["asks first", "quotes at once"])
async def test_a_write_that_was_resolved_by_hand_can_be_repeated_on_purpose(inside, name, quotes_at_once):
    lost = {"order_id": "O-1", "reason": "bank lost"}
    async with inside() as client:
        first = (await send(client, name, **lost))["operation_id"]
        await client.desk.resolve(first, tenant="acme", by="lead", happened=True)
        # The client has had the id since it read "unknown", so the id alone does not show that it knows of the success.
        told = await send(client, name, **lost, **({"after_operation": first} if quotes_at_once else {}))
        assert code(told) == "replayed" and f'after_operation="{first}"' in told["next"]
        assert code(await send(client, name, **lost)) == "replayed" and len(paid()) == 1
        repeat = await send(client, name, **lost, after_operation=first)
    assert repeat["operation_id"] != first and len(paid()) == 2


async def test_reworded_retries_on_other_servers_wait_for_the_write_and_do_not_run(inside):
    Path("slow").touch()
    async with inside() as one, inside() as two:
        calls = [send(client, "bare", order_id="O-1", reason=str(n)) for n, client in enumerate([one, two] * 4)]
        calls = asyncio.gather(*calls)
        await until(paid)
        Path("slow").unlink()
        assert sorted(map(code, await calls)) == ["CONFLICT"] * 7 + ["done"]
    assert len(paid()) == 1


async def test_a_fallback_tool_is_stopped_but_other_records_users_and_setters_are_not(inside):
    async with inside() as client, inside(user="u2") as other:
        refund = await send(client, "refund", order_id="O-1")
        for cents in (1, 2, 1):
            assert code(await send(client, "set_limit", order_id="O-1", cents=cents)) == "done"
        assert code(await send(client, "voucher", order_id="O-1")) == "CONFLICT"
        assert code(await send(client, "voucher", order_id="O-1", after_operation=refund["operation_id"])) == "done"
        assert code(await send(client, "refund", order_id="O-2")) == "done"
        assert [code(await send(client, "keyed", order_id=order)) for order in ("O-1", "O-2")] == ["done"] * 2
        assert [code(await send(who, "bare", order_id="O-3")) for who in (client, other)] == ["done"] * 2


async def test_a_refusal_also_shows_the_writes_before_the_last_whose_replies_may_have_been_lost(inside):
    async with inside() as client:
        first = (await send(client, "refund", order_id="O-1", cents=111))["operation_id"]
        last = (await send(client, "refund", order_id="O-1", cents=222, after_operation=first))["operation_id"]
        stopped = await send(client, "voucher", order_id="O-1")
        assert '"cents": 111' in stopped["error"]["message"] and f'after_operation="{last}"' in stopped["next"]
        stopped = await send(client, "voucher", order_id="O-1", after_operation=first)
        assert '"cents": 111' not in stopped["error"]["message"] and '"cents": 222' in stopped["error"]["message"]


async def test_a_key_needs_the_operator_and_outlasts_the_window(inside):
    async with inside(window=0.01) as client:
        first = (await send(client, "keyed", order_id="O-1"))["operation_id"]
        await send(client, "bare", order_id="O-1")
        await asyncio.sleep(0.05)
        assert code(await send(client, "bare", order_id="O-1")) == "done"
        stopped = await send(client, "keyed", order_id="O-1", cents=5, after_operation=first)
        assert code(stopped) == "CONFLICT" and "after_operation" not in stopped["next"]
        await client.desk.release(first, tenant="acme", by="lead")
        assert code(await send(client, "keyed", order_id="O-1", cents=5)) == "done"


async def test_an_unknown_write_holds_its_retries_and_a_failed_one_does_not(inside):
    async with inside(window=0.01) as client:
        assert code(await send(client, "refund", order_id="O-1", cents=99_999)) == "TOO_MUCH"
        unknown = await send(client, "refund", order_id="O-1", reason="bank lost")
        assert code(unknown) == "OUTCOME_UNKNOWN" and "secret" not in str(unknown)
        assert "can be sent later" in unknown["next"] and "Do not send" not in unknown["error"]["message"]
        await asyncio.sleep(0.05)
        assert code(await send(client, "refund", order_id="O-1", after_operation=unknown["operation_id"])) == "HELD"
        await client.desk.resolve(unknown["operation_id"], tenant="acme", by="lead", happened=False)
        assert code(await send(client, "refund", order_id="O-1")) == "done"


@pytest.mark.parametrize("name", ["approved", "approved_setter"])
async def test_equal_calls_share_one_request_for_approval_and_its_decision(inside, name):
    async with inside() as client:
        yes, no, later = [(await send(client, name, order_id=order))["operation_id"] for order in "ABC"]
        assert (await send(client, name, order_id="A", cents=900))["operation_id"] == yes
        await client.desk.deny(no, tenant="acme", by="lead", reason="Fraud.")
        for approved in (yes, later):
            await client.desk.approve(approved, tenant="acme", by="lead")
        assert paid() == []
        codes = [code(await send(client, name, order_id=order)) for order in "ABCB"]
        assert codes == ["done", "APPROVAL_DENIED", "done", "APPROVAL_DENIED"]
        await send(client, name, order_id="C")
        await send(client, name, order_id="A")
    assert len(paid()) == 2
    async with inside(window=0.001) as client:
        assert code(await send(client, name, order_id="B")) == "APPROVAL_REQUIRED"


@pytest.mark.parametrize("effect", [Write(), Write(key=["order_id"]), Write(dedupe=False)], ids=["plain", "key", "set"])
async def test_an_approved_call_that_was_held_can_run_once_its_client_knows_of_the_holder(ledger, effect):
    from support.mcp_shop import pay

    order = {"resource": "order:{order_id}"}
    tools = [tool(Write(), name="refund", **order)(pay), tool(effect, name="voucher", approval=True, **order)(pay)]
    desk, lead = Runtime(tools, ledger=ledger), {"tenant": "acme", "by": "lead"}
    service = Service(desk, caller=Caller(tenant="acme", user="u1"), deps=None, window=3600)
    async with service.running(), Client(service.server) as client:
        await desk.approve((await send(client, "voucher", order_id="O-1"))["operation_id"], **lead)
        holder = (await send(client, "refund", order_id="O-1", reason="bank lost"))["operation_id"]
        assert code(await send(client, "voucher", order_id="O-1")) == "HELD"
        await desk.resolve(holder, happened=True, **lead)
        assert code(await send(client, "voucher", order_id="O-1", after_operation=holder)) == "CONFLICT"
        again = await send(client, "voucher", order_id="O-1")
        if effect.dedupe:
            assert code(again) == "CONFLICT" and f'after_operation="{holder}"' in again["next"]
        else:
            await desk.approve(again["operation_id"], **lead)
        assert code(await send(client, "voucher", order_id="O-1", after_operation=holder)) == "done"
        await send(client, "voucher", order_id="O-1", after_operation=holder)
    assert [line.split()[0] for line in paid()] == ["refund", "voucher"]


async def test_a_caller_who_lost_the_right_learns_nothing_from_a_retry(inside):
    async with inside() as client:
        await send(client, "bare", order_id="O-1")
        Path("revoked").touch()
        refused = await send(client, "bare", order_id="O-1", reason="again")
    assert code(refused) == "FORBIDDEN" and "operation_id" not in refused


async def test_definitions_and_arguments_keep_their_declared_shape(inside):
    async with inside() as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        hints = {name: (t.annotations.read_only_hint, t.annotations.idempotent_hint) for name, t in tools.items()}
        assert [hints[name] for name in ("echo", "keyed", "bare")] == [(True, True), (False, True), (False, False)]
        assert tools["bare"].input_schema["required"] == ["order_id"] and "admin" not in tools
        with_argument = [name for name, tool in tools.items() if "after_operation" in tool.input_schema["properties"]]
        assert with_argument == ["refund", "voucher", "bare", "nowhere", "approved"]

        echoed = (await send(client, "echo", value="42", limit=None))["data"]
        assert (echoed["value"], echoed["limit"]) == ("42", None)
        assert code(await send(client, "admin", order_id="O-1")) == "FORBIDDEN"
        assert code(await send(client, "approve", id="op_1")) == "UNKNOWN_TOOL"
        for wrong in ({"cents": "900"}, {"after_operation": 1}, {"approved": True}):
            assert code(await send(client, "bare", order_id="O-1", **wrong)) == "INVALID_ARGUMENTS"
    assert paid() == []


def test_standard_output_holds_the_protocol_alone():
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    requests = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "echo", "arguments": {"value": "été"}}},
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*CALLWARDEN, *SERVE], env=environment(), encoding="utf-8", **pipes) as server:
        replies = []
        for request in requests:
            print(json.dumps({"jsonrpc": "2.0", **request}), file=server.stdin, flush=True)
            replies += [json.loads(server.stdout.readline())] if "id" in request else []
        rest, noise = server.communicate()
    assert replies[1]["result"]["structuredContent"]["data"]["value"] == "été"
    assert (rest, server.returncode) == ("", 0)
    assert all(f"A {who} that prints" in noise for who in ("target", "handler", "child"))


async def test_http_needs_the_token_and_a_local_host_and_origin():
    with http_server(CALLWARDEN_MCP_TOKEN=TOKEN) as server:
        assert server.url.startswith("http://127.0.0.1:") and server.token == "$CALLWARDEN_MCP_TOKEN"
        right = {"Authorization": f"Bearer {TOKEN}"}
        cases = [
            ({}, 401),
            ({"Authorization": b"Bearer \xe9"}, 401),
            (right | {"Host": "shop.example"}, 421),
            (right | {"Origin": "https://shop.example"}, 403),
            (right, 200),
        ]
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        async with httpx2.AsyncClient(headers={"Accept": "application/json"}, trust_env=False, timeout=60) as http:
            for headers, status in cases:
                assert (await http.post(server.url, json=body, headers=headers)).status_code == status
        async with MCPTools(server.url, headers=right, declare={"echo": Read()}) as ours:
            assert len(ours.tools) == 9
        with pytest.raises(ConnectionError, match="401"):
            await MCPTools(server.url).connect()


def test_set_up_that_cannot_be_used_exits_2_and_says_why():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = [
            (SERVE[:3], {}, "--tenant"),
            ([*SERVE, "--port", "1"], {}, "needs --http"),
            ([*SERVE, "--window", "0"], {}, "--window is zero"),
            ([*SERVE, "--http"], {"CALLWARDEN_MCP_TOKEN": ""}, "16 or more"),
            ([*SERVE, "--http", "--port", taken.getsockname()[1]], {}, "cannot listen"),
            (SERVE, {"LEDGER": str(TARGETS)}, "ledger"),
        ]
        for arguments, env, message in cases:
            done = callwarden(*arguments, env=env)
            assert (done.returncode, done.stdout) == (2, "") and message in done.stderr, done.stderr


async def test_the_published_git_server_is_offered_again_with_approval_and_safe_retries(tmp_path, desk):
    git = Git(tmp_path)
    serve = ["mcp", "serve", f"{TARGETS}:git", "--tenant", "acme"]
    async with stdio_client(*serve, GIT_SERVER=json.dumps(git.server)) as client:
        reads = [tool.name for tool in (await client.list_tools()).tools if tool.annotations.read_only_hint]
        assert reads == ["git_status"]
        assert "note.txt" in (await send(client, "git_status", repo_path=git.path))["data"]
        assert code(await send(client, "git_add", repo_path=git.path, files=["note.txt"])) == "done"
        pending = await send(client, "git_commit", repo_path=git.path, message="Add a note")
        await desk.approve(pending["operation_id"], tenant="acme", by="lead")
        messages = ["Add a note", "Add a note", "Add the note"]
        codes = [code(await send(client, "git_commit", repo_path=git.path, message=text)) for text in messages]
    assert (codes, git.subjects()) == (["done", "replayed", "CONFLICT"], ["Add a note", "First"])
