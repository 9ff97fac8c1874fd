"""A stand-in for a bank that treats refunds as Stripe does, and signs its webhooks as Standard Webhooks describes.

It answers "pending", replays that first answer for a known idempotency key, and sends each event until it is taken.
It never checks a refund against its payment, so only the service keeps a customer from being paid twice.
"""

import asyncio
import base64
import contextlib
import json
import secrets
from datetime import UTC, datetime
from typing import Annotated

import httpx2
from fastapi import APIRouter, Header
from fastapi.responses import JSONResponse
from standardwebhooks import Webhook

# For each course that a refund can take: the statuses that follow "pending", and the order in which the events are
# sent. Event 0 tells of "pending", event 1 of the next status, and so on.
COURSES = {
    "late": (["succeeded"], [0, 1]),
    "early": (["succeeded"], [0, 1]),  # Its events are sent before the request is answered.
    "twice": (["succeeded"], [0, 1, 1]),
    "out_of_order": (["succeeded"], [1, 0]),
    "silent": (["succeeded"], []),
    "fails": (["failed"], [0, 1]),
    "fails_after_success": (["succeeded", "failed"], [0, 1, 2]),
    "failure_overtakes_success": (["succeeded", "failed"], [2, 1, 0]),
}


class FakeBank:
    """`delay` is the seconds between two statuses of a refund."""

    def __init__(self, webhook_url: str, *, delay: float) -> None:
        self.secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        self.refunds: list[dict] = []
        self.unfinished: set[asyncio.Task] = set()  # One for each refund with a status or an event still to come.
        self.is_paused = False  # While it is set, no refund gets its next status.
        self._webhook_url = webhook_url
        self._delay = delay
        self._http = httpx2.AsyncClient(trust_env=False, timeout=30, limits=httpx2.Limits(max_keepalive_connections=0))
        self._courses: dict[str, str] = {}  # By payment id.
        self._first_requests: dict[str, tuple[dict, dict]] = {}  # Each with its answer, by idempotency key.
        self.router = APIRouter()
        self.router.post("/refunds")(self.create_refund)
        self.router.get("/refunds")(self.list_refunds)

    def add_payment(self, course: str) -> str:
        payment_id = f"pay_{len(self._courses) + 1}"
        self._courses[payment_id] = course
        return payment_id

    async def list_refunds(self, payment: str):
        return {"data": [refund for refund in self.refunds if refund["payment"] == payment]}

    async def create_refund(self, body: dict, idempotency_key: Annotated[str, Header()]):
        if idempotency_key in self._first_requests:
            first_body, first_answer = self._first_requests[idempotency_key]
            return first_answer if body == first_body else _error(400, "This key was used with other parameters.")
        if body["amount"] < 50:
            return _error(402, "The bank does not refund less than 50 cents.")

        answer = body | {"id": f"re_{1001 + len(self.refunds)}", "status": "pending"}
        self._first_requests[idempotency_key] = (body, answer)
        refund = dict(answer)
        self.refunds.append(refund)
        course = self._courses[body["payment"]]
        task = asyncio.create_task(self._settle(refund, course))
        self.unfinished.add(task)
        task.add_done_callback(self.unfinished.discard)
        if course == "early":
            await asyncio.wait([task], timeout=10)
        return answer

    async def _settle(self, refund: dict, course: str) -> None:
        statuses, order = COURSES[course]
        events = [_event("refund.created", refund)]
        unsent = list(order)
        for status in statuses:
            await asyncio.sleep(0 if course == "early" else self._delay)
            while self.is_paused:
                await asyncio.sleep(0.02)
            refund["status"] = status
            if status == "failed":
                refund["failure_reason"] = "expired_or_canceled_card"
            events.append(_event("refund.failed" if status == "failed" else "refund.updated", refund))
            while unsent and unsent[0] < len(events):
                await self._deliver(events[unsent.pop(0)])

    async def _deliver(self, event: dict) -> None:
        body = json.dumps(event)
        while True:
            with contextlib.suppress(httpx2.TransportError):
                response = await self._http.post(self._webhook_url, content=body, headers=self.sign(event["id"], body))
                if response.is_success:
                    return
            await asyncio.sleep(0.5)

    def sign(self, event_id: str, body: str) -> dict[str, str]:
        now = datetime.now(UTC)
        return {
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(self.secret).sign(event_id, now, body),
        }


def _event(kind: str, refund: dict) -> dict:
    return {"id": f"evt_{secrets.token_hex(8)}", "type": kind, "data": {"object": dict(refund)}}


def _error(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": {"message": message}}, status)
