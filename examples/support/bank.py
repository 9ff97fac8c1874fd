"""The bank's client and its webhook. As at Stripe, a refund starts as pending, and can fail after it has succeeded."""

import logging
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from httpx2 import AsyncClient
from standardwebhooks import Webhook, WebhookVerificationError

from callwarden import Accepted, Rejected, Runtime, ToolError

Outcome = dict[str, str] | Accepted | Rejected


def outcome_of(refund: dict[str, Any]) -> Outcome:
    """What the bank's refund means, whether it came as a reply, from a look-up or in a webhook."""
    if refund["status"] == "succeeded":
        return {"refund_id": refund["id"]}
    if refund["status"] in ("failed", "canceled"):
        return Rejected("REFUND_FAILED", f"The bank could not pay the refund: {refund.get('failure_reason')}.")
    return Accepted({"refund_id": refund["id"]})


@dataclass(frozen=True)
class Bank:
    http: AsyncClient

    async def refund(self, payment_id: str, cents: int, *, operation_id: str, tenant: str) -> Outcome:
        metadata = {"operation_id": operation_id, "tenant": tenant}  # The webhook brings these back.
        body = {"payment": payment_id, "amount": cents, "metadata": metadata}
        response = await self.http.post("/refunds", json=body, headers={"Idempotency-Key": operation_id})
        # Only these two answers prove that nothing was paid. Any other error leaves the outcome unknown.
        if response.status_code == 429:
            raise ToolError("BANK_BUSY", "The bank is busy.", retryable=True)
        if response.status_code == 402:
            raise ToolError("REFUND_FAILED", response.json()["error"]["message"])
        return outcome_of(response.raise_for_status().json())

    async def find_refund(self, payment_id: str, *, operation_id: str) -> Outcome | None:
        response = await self.http.get("/refunds", params={"payment": payment_id})
        for refund in response.raise_for_status().json()["data"]:
            if refund["metadata"].get("operation_id") == operation_id:
                return outcome_of(refund)
        return None


def webhook_routes(runtime: Runtime, secret: str) -> APIRouter:
    router = APIRouter()
    signer = Webhook(secret)

    @router.post("/webhooks/bank", status_code=204)
    async def bank_event(request: Request) -> None:
        """An event may come early, late, twice or out of order. `complete` allows for all of these."""
        try:
            event = signer.verify(await request.body(), dict(request.headers))
        except WebhookVerificationError:
            raise HTTPException(400, "Bad signature.") from None
        if not event["type"].startswith("refund."):
            return
        refund = event["data"]["object"]
        outcome, metadata = outcome_of(refund), refund["metadata"]
        if isinstance(outcome, Accepted):
            return
        try:
            await runtime.complete(metadata["operation_id"], tenant=metadata["tenant"], result=outcome)
        except LookupError:
            # Somebody may have made it by hand at the bank. An error would only make the bank send it for days.
            logging.getLogger(__name__).warning("Refund %r belongs to no operation.", refund["id"])

    return router
