"""The HTTP routes for runs and approvals. They suit any agent, and each request is safe to send twice."""

import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import contextmanager
from typing import Annotated, Literal

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from callwarden import Agent, Caller, LedgerError, ModelError, Operation, Run, StreamEvent

ID = r"^[A-Za-z0-9_-]{1,200}$"
INTERRUPTED = "Interrupted. Send the same request again."


class AsciiJSON(JSONResponse):
    """FastAPI's default writes UTF-8, so half an emoji in one preview would fail the whole list."""

    def render(self, content: object) -> bytes:
        return json.dumps(content).encode()


def add_routes(app: FastAPI, agent: Agent, deps: object, identify: Callable[[str], Awaitable[Caller | None]]) -> None:
    """`identify` is your authentication: it turns a bearer token into a caller, or None."""
    runtime = agent.runtime

    async def user(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Caller:
        caller = await identify(bearer.credentials)
        if caller is None:
            raise HTTPException(401, "Unknown token.", {"WWW-Authenticate": "Bearer"})
        return caller

    async def approver(caller: Annotated[Caller, Depends(user)]) -> Caller:
        if "approve" not in caller.scopes or not caller.user:
            raise HTTPException(403, "Only an approver may do this.")
        return caller

    @app.exception_handler(RequestValidationError)
    async def malformed(request, error):
        """FastAPI's default quotes the input, and fails on half an emoji."""
        return AsciiJSON({"detail": [{"loc": each["loc"], "msg": each["msg"]} for each in error.errors()]}, 422)

    @app.post("/runs")
    async def ask(
        caller: Annotated[Caller, Depends(user)],
        idempotency_key: Annotated[str, Header(pattern=ID)],
        message: Annotated[str, Body(pattern=r"\S", max_length=10_000)],
        conversation_id: Annotated[str | None, Body(pattern=ID)] = None,
        locale: Annotated[Literal["en", "fr"] | None, Body()] = None,
    ):
        events = agent.stream(
            message,
            caller=caller,
            deps=deps,
            run_id=idempotency_key,
            conversation_id=conversation_id,
            locale=locale,
            detach=True,  # A client that leaves must not stop its run in mid-payment.
        )
        return await respond(events)

    @app.post("/runs/{run_id}/resume")
    async def resume(caller: Annotated[Caller, Depends(user)], run_id: str):
        return await respond(agent.resume_stream(run_id, caller=caller, deps=deps, detach=True))

    @app.get("/approvals", response_class=AsciiJSON)
    async def approvals(caller: Annotated[Caller, Depends(approver)], after: str | None = None):
        with http_errors():
            page = await runtime.operations(tenant=caller.tenant, state="awaiting_approval", limit=100, after=after)
        return [describe(operation) for operation in page]

    @app.post("/approvals/{operation_id}", response_class=AsciiJSON)
    async def decide(
        caller: Annotated[Caller, Depends(approver)],
        operation_id: str,
        approved: Annotated[bool, Body(strict=True)],
        reason: Annotated[str | None, Body(max_length=1000)] = None,
    ):
        with http_errors():
            if not approved:
                return describe(await runtime.deny(operation_id, tenant=caller.tenant, by=caller.user, reason=reason))
            operation = await runtime.operation(operation_id, tenant=caller.tenant)
            if operation.caller.user == caller.user:
                raise HTTPException(403, "Another approver has to approve your own request.")
            return describe(await runtime.approve(operation_id, tenant=caller.tenant, by=caller.user))


async def respond(events: AsyncIterator[StreamEvent]) -> StreamingResponse:
    with http_errors():  # Until the first event nothing is sent, so a status can still say what went wrong.
        first = await anext(events)

    async def body():
        yield as_sse(first)
        try:
            async for event in events:
                yield as_sse(event)
        except (ModelError, LedgerError) as error:
            logging.getLogger(__name__).warning("A run stopped: %r", error)
            yield sse("error", detail=INTERRUPTED)

    return StreamingResponse(body(), media_type="text/event-stream", headers={"Cache-Control": "no-store"})


def as_sse(event: StreamEvent) -> str:
    """Calls and their results are not for the customer."""
    if event.type == "text":
        return sse("text", text=event.text)
    if event.type == "done":
        return sse("done", **summarize(event.run))
    return ""


def sse(event: str, **data: object) -> str:
    """As JSON the data is one line, so no text of the model's can start an event of its own."""
    return f"event: {event}\ndata: {json.dumps(data)}\n\n"


def summarize(run: Run) -> dict:
    """A run can be completed while a write has failed or is unknown, so its status alone would mislead."""
    return {
        "id": run.id,
        "status": run.status,
        "text": run.text,
        "receipts": [{"operation_id": r.operation_id, "status": r.status, "text": r.text} for r in run.receipts],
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
    except LookupError:  # It is missing, or someone else's.
        raise HTTPException(404) from None
    except ValueError as error:  # The key was used for another message, or the decision comes too late.
        raise HTTPException(409, str(error)) from None
    except (ModelError, LedgerError) as error:
        logging.getLogger(__name__).warning("A request failed: %r", error)
        raise HTTPException(503, INTERRUPTED) from None
