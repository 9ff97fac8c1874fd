"""Notices to a URL: signed, free of private data, and bounded whatever the receiver does."""

import asyncio
import base64
import contextlib
import logging

import httpx2
import pytest
from standardwebhooks import Webhook
from support.agent_tools import REFUND
from support.bank import ANA, LEAD, execute, refund
from support.workers import undelivered

from callwarden import DefinitionError, Runtime, Worker, Write, tool
from callwarden.testing import ScriptedModel

SECRET = "whsec_" + base64.b64encode(b"a secret for the tests alone").decode()
OK = b"HTTP/1.1 204 No Content\r\n\r\n"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("CALLWARDEN_WEBHOOK_SECRET", SECRET)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@contextlib.asynccontextmanager
async def receiver(answer):
    """A server on loopback that sends these bytes and then leaves the connection open. Gives its URL and the posts."""

    async def serve(reader, writer):
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(writer):
            lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")[1:]
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            posts.append((await reader.readexactly(int(headers["content-length"])), headers))
            writer.write(answer)
            await reader.read()

    posts = []
    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/hook?key=CANARY", posts


async def test_a_post_is_signed_and_holds_no_argument_result_or_text(sqlite):
    @tool(Write(), approval=True, preview=lambda ctx, args: "Remboursement de 9 €")
    def create_refund(order_id: str, cents: int) -> dict:
        """Refund an order."""
        return {"card": "CANARY"}

    async with Runtime([create_refund], ledger=sqlite) as runtime, receiver(OK) as (url, posts):
        with ScriptedModel(REFUND, "Refunded, CANARY.") as model:
            agent = model.agent(runtime)
            run = await agent.run("Refund me, CANARY.", caller=ANA)
            await runtime.approve(run.pending[0].id, **LEAD)
            await Worker(agent, webhook=url, concurrency=1).run_once()
        assert await undelivered(runtime) == []
    asked, _, finished = [Webhook(SECRET).verify(body, headers) for body, headers in posts]
    assert (asked["type"], asked["data"]["id"]) == ("operation.awaiting_approval", posts[0][1]["webhook-id"])
    assert asked["data"]["operation"]["preview"] == "Remboursement de 9 €"
    assert finished["data"]["run"] == {"id": run.id, "status": "completed", "user": "ana", "conversation_id": None}
    assert not any(word in body for body, _ in posts for word in (b"CANARY", b"O-1"))


@pytest.mark.parametrize(
    ("answer", "is_taken"),
    [
        (b"", False),
        (b"HTTP/1.1 200 OK\r\nx-never-ends: ", False),
        (b"HTTP/1.1 307 Temporary Redirect\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n", False),
        (b"HTTP/1.1 503 Service Unavailable\r\ncontent-length: 0\r\n\r\n", False),
        (b"not HTTP\r\n\r\n", False),
        (b"HTTP/1.1 200 OK\r\ncontent-length: 999999999999\r\n\r\nwithout end", True),
    ],
)
async def test_a_bad_receiver_costs_one_bounded_attempt(bank, sqlite, caplog, answer, is_taken):
    hangs = not answer.endswith((b"\n", b"end"))
    async with Runtime([bank.tool(approval=True)], ledger=sqlite) as runtime, receiver(answer) as (url, posts):
        await execute(runtime, refund())
        await Worker(runtime, webhook=url, notice_timeout=0.5 if hangs else 60).run_once()
        assert len(await undelivered(runtime)) == (not is_taken)
    assert len(posts) == 1 or (hangs and not posts)
    assert "CANARY" not in caplog.text


async def test_the_url_is_not_logged_and_the_applications_own_requests_still_are(bank, sqlite, caplog):
    caplog.set_level(logging.DEBUG)
    async with Runtime([bank.tool(approval=True)], ledger=sqlite) as runtime, receiver(OK) as (url, posts):
        await execute(runtime, refund())
        await Worker(runtime, webhook=url).run_once()
        assert len(posts) == 1 and "CANARY" not in caplog.text
        async with httpx2.AsyncClient() as client:
            await client.post(url, content=b"its own")
    assert "CANARY" in caplog.text


@pytest.mark.parametrize("value", ["", "whsec_", "pas du base64 é"])
def test_a_webhook_needs_a_secret(monkeypatch, value):
    monkeypatch.setenv("CALLWARDEN_WEBHOOK_SECRET", value)
    with pytest.raises(DefinitionError, match="CALLWARDEN_WEBHOOK_SECRET"):
        Worker(Runtime([], ledger=":memory:"), webhook="http://127.0.0.1/hook")


async def test_a_hidden_field_is_masked_in_the_default_preview(bank, sqlite):
    async with (
        Runtime([bank.tool(approval=True, hide=["reason"])], ledger=sqlite) as runtime,
        receiver(OK) as (url, posts),
    ):
        await execute(runtime, refund(reason="CANARY"))
        await Worker(runtime, webhook=url).run_once()
    [(body, _)] = posts
    assert b"O-1" in body and b"CANARY" not in body
