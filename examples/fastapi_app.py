"""The agent of orders.py behind FastAPI: streamed answers, approvals, and requests that are safe to send twice.

python examples/fastapi_app.py
"""

import asyncio
import hashlib
import json
import logging
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from callwarden import Agent, Caller, LedgerError, ModelError, Operation, Run, StreamEvent

ID = r"^[A-Za-z0-9_-]{1,200}$"
running: set[asyncio.Task] = set()  # the event loop alone would not keep these tasks alive


class AsciiJSON(JSONResponse):
    def render(self, content: object) -> bytes:  # as UTF-8, half an emoji in one preview would fail the whole list
        return json.dumps(content).encode()


def create_app(agent: Agent, deps: object, identify: Callable[[str], Caller | None]) -> FastAPI:
    """`identify` is your authentication: it turns a bearer token into a caller, or None."""
    runtime = agent.runtime

    @asynccontextmanager
    async def lifespan(app: FastAPI):
        async with runtime:
            yield
            await asyncio.gather(*running)  # runs whose clients have left

    def user(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Caller:
        if caller := identify(bearer.credentials):
            return caller
        raise HTTPException(401, "Unknown token.", {"WWW-Authenticate": "Bearer"})

    def approver(caller: Annotated[Caller, Depends(user)]) -> Caller:
        if "approve" in caller.scopes and caller.user:
            return caller
        raise HTTPException(403, "Only an approver may do this.")

    app = FastAPI(lifespan=lifespan, default_response_class=AsciiJSON)

    @app.exception_handler(RequestValidationError)
    async def malformed(request, error):  # the default quotes the input, and fails on half an emoji
        return JSONResponse({"detail": [{"loc": each["loc"], "msg": each["msg"]} for each in error.errors()]}, 422)

    @app.post("/runs")
    async def ask(
        caller: Annotated[Caller, Depends(user)],
        idempotency_key: Annotated[str, Header(pattern=ID)],
        message: Annotated[str, Body(pattern=r"\S", max_length=10_000)],
        conversation_id: Annotated[str | None, Body(pattern=ID)] = None,
    ):
        return await respond(
            agent.stream(message, caller=caller, deps=deps, run_id=idempotency_key, conversation_id=conversation_id)
        )

    @app.post("/runs/{run_id}/resume")
    async def resume(caller: Annotated[Caller, Depends(user)], run_id: str):
        return await respond(agent.resume_stream(run_id, caller=caller, deps=deps))

    @app.get("/approvals")
    async def approvals(caller: Annotated[Caller, Depends(approver)], after: str | None = None):
        with http_errors():
            page = await runtime.operations(tenant=caller.tenant, state="awaiting_approval", limit=100, after=after)
        return [describe(operation) for operation in page]

    @app.post("/approvals/{operation_id}")
    async def decide(
        caller: Annotated[Caller, Depends(approver)],
        operation_id: str,
        approved: Annotated[bool, Body(strict=True)],
        reason: Annotated[str | None, Body(max_length=1000)] = None,
    ):
        with http_errors():
            if approved:
                return describe(await runtime.approve(operation_id, tenant=caller.tenant, by=caller.user))
            return describe(await runtime.deny(operation_id, tenant=caller.tenant, by=caller.user, reason=reason))

    return app


async def respond(events: AsyncIterator[StreamEvent]) -> StreamingResponse:
    """The run gets a task of its own. A client that leaves would otherwise cancel it, perhaps in mid-payment."""
    queue: asyncio.Queue[StreamEvent | Exception] = asyncio.Queue()

    async def run():
        try:
            async for event in events:
                queue.put_nowait(event)
        except Exception as error:
            logging.getLogger(__name__).warning("A run stopped: %r", error)
            queue.put_nowait(error)

    async def relay(event):
        while not isinstance(event, Exception):
            if event.type == "text":
                yield sse("text", text=event.text)
            elif event.type == "done":
                yield sse("done", **summarize(event.run))
                return
            event = await queue.get()
        yield sse("error", detail="Interrupted. Send the same request again.")

    running.add(task := asyncio.create_task(run()))
    task.add_done_callback(running.discard)
    if isinstance(first := await queue.get(), Exception):  # nothing is sent yet, so a status can still say it
        with http_errors():
            raise first
    return StreamingResponse(relay(first), media_type="text/event-stream", headers={"Cache-Control": "no-store"})


def sse(event: str, **data: object) -> str:
    """As JSON the data is one line, so no text of the model's can start an event of its own."""
    return f"event: {event}\ndata: {json.dumps(data)}\n\n"


def summarize(run: Run) -> dict:
    """A run can be completed while a write has failed or is unknown, so its status alone would mislead."""
    return {
        "id": run.id,
        "status": run.status,
        "text": run.text,
        "pending": [describe(operation) for operation in run.pending],
        "unsettled": [{"tool": r.tool, "status": r.status, "operation_id": r.operation_id} for r in run.unsettled],
    }


def describe(operation: Operation) -> dict:
    fields = ("id", "state", "tool", "arguments", "preview", "run_id")
    return {name: getattr(operation, name) for name in fields} | {"user": operation.caller.user}


@contextmanager
def http_errors():
    try:
        yield
    except LookupError:  # missing, or someone else's
        raise HTTPException(404) from None
    except ValueError as error:  # a key used for another message, or a decision that comes too late
        raise HTTPException(409, str(error)) from None
    except (ModelError, LedgerError):
        raise HTTPException(503, "Interrupted. Send the same request again.") from None


if __name__ == "__main__":
    import orders
    import uvicorn

    accounts = {}  # by the digest of their token, so that the time of a look-up gives nothing away
    for name, scope in (("camille", "refunds"), ("support-lead", "approve")):
        token = secrets.token_urlsafe()
        accounts[hashlib.sha256(token.encode()).digest()] = Caller(tenant="acme", user=name, scopes=[scope])
        print(f"Token of {name}: {token}", flush=True)
    app = create_app(orders.agent, orders.Shop(), lambda token: accounts.get(hashlib.sha256(token.encode()).digest()))
    uvicorn.run(app, host="127.0.0.1", port=8000)
