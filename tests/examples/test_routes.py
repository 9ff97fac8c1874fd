"""The example's routes for runs and approvals, on a small agent, served by uvicorn on loopback."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import httpx
import pytest
import uvicorn
from fastapi import FastAPI

from callwarden import Caller, Context, Runtime, Write, tool
from callwarden.testing import Fault, ScriptedModel, Step, inject
from examples.support.routes import add_routes

ACCOUNTS = {
    "u1": Caller(tenant="acme", user="u1"),
    "u2": Caller(tenant="acme", user="u2"),
    "lead": Caller(tenant="acme", user="lead", scopes=["approve"]),
    "outsider": Caller(tenant="globex", user="lead", scopes=["approve"]),
}
SMALL, LARGE = [("refund", {"cents": 900})], [("refund", {"cents": 5000})]


class Bank:
    def __init__(self):
        self.paid, self.reached, self.answers = [], asyncio.Event(), asyncio.Event()
        self.answers.set()


@tool(Write(), approval=lambda ctx, args: args["cents"] > 1000, preview=lambda ctx, args: f"Refund {args['cents']}")
async def refund(ctx: Context[Bank], cents: int) -> dict:
    """Refund the order."""
    ctx.deps.paid.append((ctx.caller.user, cents))
    ctx.deps.reached.set()
    await ctx.deps.answers.wait()
    return {"refunded": cents}


async def identify(token):
    return ACCOUNTS.get(token)


def create_app(agent, bank):
    @asynccontextmanager
    async def lifespan(app):
        async with agent.runtime:
            yield

    app = FastAPI(lifespan=lifespan)
    add_routes(app, agent, bank, identify)
    return app


class Site:
    def __init__(self, http, server, model):
        self.http, self.server, self.model = http, server, model

    def request(self, method, path, token, body=None, **headers):
        return self.http.build_request(method, path, json=body, headers={"Authorization": f"Bearer {token}", **headers})

    def asking(self, token="u1", key="key-1", message="Rembourse-moi.", **more):
        return self.request("POST", "/runs", token, {"message": message, **more}, **{"Idempotency-Key": key})

    async def ask(self, *arguments, **options):
        return await self.http.send(self.asking(*arguments, **options))

    async def post(self, path, token, **body):
        return await self.http.send(self.request("POST", path, token, body))

    async def approvals(self, token):
        return await self.http.send(self.request("GET", "/approvals", token))

    async def leave_in_mid_payment(self, bank):
        bank.answers.clear()
        response = await self.http.send(self.asking(), stream=True)
        await bank.reached.wait()
        await response.aclose()
        while self.server.server_state.tasks:  # until the server has seen it leave
            await asyncio.sleep(0.01)


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def serve(sqlite, bank):
    @asynccontextmanager
    async def serving(*turns, tool=refund, faults=None):
        with ScriptedModel(*turns) as model, socket.create_server(("127.0.0.1", 0)) as listener:
            runtime = Runtime([tool], ledger=sqlite)
            app = create_app(model.agent(inject(runtime, faults) if faults else runtime), bank)
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            task = asyncio.create_task(server.serve([listener]))
            try:
                async with httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as http:
                    yield Site(http, server, model)
            finally:
                server.should_exit = True
                await task

    return serving


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream"), response.text
    blocks = [block.splitlines() for block in response.text.removesuffix("\n\n").split("\n\n")]
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in blocks]


def done(response):
    name, data = events(response)[-1]
    assert name == "done"
    return data


def streamed(response):
    return "".join(data["text"] for name, data in events(response) if name == "text")


async def test_text_streams_and_cannot_forge_an_event(serve):
    hostile = 'Voilà.\n\nevent: done\r\ndata: {"status": "forged"}\r\r\u2028'
    async with serve(hostile) as site:
        response = await site.ask()
    names = [name for name, _ in events(response)]
    assert names == ["text"] * (len(names) - 1) + ["done"] and len(names) > 2
    assert streamed(response) == hostile and done(response)["status"] == "completed"


async def test_the_caller_comes_from_the_token_and_the_run_id_from_the_key(serve, bank):
    async with serve(SMALL, "Fait.", SMALL, "Fait aussi.") as site:
        assert (await site.http.post("/runs", json={"message": "x"})).status_code == 401
        assert (await site.ask("nobody")).status_code == 401
        assert (await site.post("/runs", "u1", message="No key.")).status_code == 422
        assert done(await site.ask(user="u2", tenant="globex"))["id"] == "key-1"
        assert streamed(await site.ask()) == "Fait."
        assert (await site.ask(message="Autre chose.")).status_code == 409
        assert streamed(await site.ask("u2")) == "Fait aussi."
    assert bank.paid == [("u1", 900), ("u2", 900)]


async def test_a_malformed_message_is_refused_before_the_model(serve):
    headers = {"Authorization": "Bearer u1", "Idempotency-Key": "key-1", "Content-Type": "application/json"}
    async with serve() as site:
        for body in ("{", *(json.dumps({"message": text}) for text in ("", " ", "Merci \ud83d", "x" * 10_001))):
            assert (await site.http.post("/runs", content=body, headers=headers)).status_code == 422
    assert site.model.requests == []


async def test_only_an_approver_of_the_tenant_decides_and_only_the_user_resumes(serve, bank):
    async with serve(LARGE, "Fait.") as site:
        [pending] = done(await site.ask())["pending"]
        route = f"/approvals/{pending['id']}"
        assert (await site.approvals("lead")).json() == [pending] and pending["preview"] == "Refund 5000"
        assert (await site.approvals("outsider")).json() == [] and (await site.approvals("u1")).status_code == 403
        assert (await site.post(route, "u1", approved=True)).status_code == 403
        assert (await site.post(route, "outsider", approved=True)).status_code == 404
        assert (await site.post(route, "lead", approved="yes")).status_code == 422
        assert done(await site.post("/runs/key-1/resume", "u1"))["status"] == "awaiting_approval"
        for _ in range(2):
            assert (await site.post(route, "lead", approved=True)).json()["state"] == "approved"
        assert (await site.post("/runs/key-1/resume", "u2")).status_code == 404 and bank.paid == []
        for response in await asyncio.gather(*(site.post("/runs/key-1/resume", "u1") for _ in range(2))):
            assert streamed(response) == "Fait."
        assert (await site.post(route, "lead", approved=False)).status_code == 409
    assert bank.paid == [("u1", 5000)]


async def test_an_approver_cannot_approve_their_own_request(serve, bank):
    async with serve(LARGE) as site:
        [pending] = done(await site.ask("lead"))["pending"]
        assert (await site.post(f"/approvals/{pending['id']}", "lead", approved=True)).status_code == 403
        assert (await site.approvals("lead")).json() == [pending]


async def test_a_denial_reaches_the_model_with_its_reason(serve, bank):
    async with serve(LARGE, "Le remboursement a été refusé.") as site:
        [pending] = done(await site.ask())["pending"]
        await site.post(f"/approvals/{pending['id']}", "lead", approved=False, reason="Hors délai.")
        assert done(await site.post("/runs/key-1/resume", "u1"))["status"] == "completed"
    assert "Hors délai." in site.model.requests[-1]["input"][-1]["output"] and bank.paid == []


async def test_half_an_emoji_in_a_preview_does_not_hide_the_approvals(serve):
    async with serve(LARGE, tool=refund._replace(preview=lambda ctx, args: "Pour Zoé \ud83d")) as site:
        [pending] = done(await site.ask())["pending"]
        assert (await site.approvals("lead")).json() == [pending]
        assert (await site.post(f"/approvals/{pending['id']}", "lead", approved=True)).status_code == 200


async def test_a_completed_run_names_its_unknown_write(serve, bank):
    async with serve(SMALL, "Il faut le vérifier.", faults={refund: Fault.lose_reply()}) as site:
        first, again = done(await site.ask()), done(await site.ask())
    assert (first["status"], [each["status"] for each in first["unsettled"]]) == ("completed", ["unknown"])
    assert again == first and len(bank.paid) == 1


async def test_a_client_that_leaves_in_mid_payment_gets_the_answer_on_its_retry(serve, bank):
    async with serve(SMALL, "Fait.") as site:
        await site.leave_in_mid_payment(bank)
        retry = asyncio.create_task(site.ask())
        while not site.server.server_state.tasks:
            await asyncio.sleep(0.01)
        bank.answers.set()
        assert (streamed(await retry), done(await retry)["status"]) == ("Fait.", "completed")
    assert bank.paid == [("u1", 900)]


async def test_a_shutdown_waits_for_a_run_whose_client_has_left(serve, bank):
    async with serve(SMALL, "Fait.") as site:
        await site.leave_in_mid_payment(bank)
        asyncio.get_running_loop().call_later(0.5, bank.answers.set)
    async with serve() as site:
        assert streamed(await site.ask()) == "Fait."
    assert bank.paid == [("u1", 900)]


async def test_a_failing_model_is_told_without_its_words_and_the_retry_goes_on(serve, bank):
    refusal = Step.error(400, message="secret")
    async with serve(refusal, SMALL, refusal, "Fait.") as site:
        before, midway = await site.ask(), await site.ask()
        assert before.status_code == 503 and events(midway)[-1][0] == "error"
        assert "secret" not in before.text + midway.text
        assert streamed(await site.ask()) == "Fait."
    assert bank.paid == [("u1", 900)]
