"""Posts a notice to a URL, signed as Standard Webhooks describes.

The receiver may be another company's system. So the body holds ids, states and the preview, and never a
result, the text of a run or its history. A receiver that needs those reads them from the ledger by id.
"""

import json
import logging
import os
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from callwarden.tools._errors import DefinitionError
from callwarden.worker._delivery import DeliveryFailed
from callwarden.worker._notices import Notice

SECRET_VARIABLE = "CALLWARDEN_WEBHOOK_SECRET"

_is_posting = ContextVar("callwarden_is_posting", default=False)


def _is_about_another_request(record: logging.LogRecord) -> bool:
    """httpx logs the URL of each request, and that of a webhook may hold a key."""
    return not _is_posting.get()


def payload(notice: Notice) -> dict[str, Any]:
    data: dict[str, Any] = {"id": notice.id, "tenant": notice.tenant, "operation": None, "run": None}
    operation = notice.operation
    run = notice.run
    if operation is not None:
        data["operation"] = {
            "id": operation.id,
            "tool": operation.tool,
            "state": operation.state,
            "preview": operation.preview,
            "user": operation.caller.user,
            "run_id": operation.run_id,
            "conversation_id": operation.conversation_id,
        }
    if run is not None:
        data["run"] = {
            "id": run.id,
            "status": run.status,
            "user": run.caller.user,
            "conversation_id": run.conversation_id,
        }
    return {"type": notice.type, "timestamp": notice.created_at.isoformat(), "data": data}


class WebhookSender:
    """Raises `DefinitionError` if the URL or the secret cannot be used. Neither is quoted: a URL may hold a key."""

    def __init__(self, url: str) -> None:
        import httpx2

        try:
            self._url = httpx2.URL(url)
        except (httpx2.InvalidURL, TypeError):
            self._url = httpx2.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise DefinitionError("Worker: webhook is not a URL; give one that starts with https:// or http://.")
        self._signer = _signer(os.environ.get(SECRET_VARIABLE, "").strip())
        self._tls = httpx2.create_ssl_context()
        logging.getLogger("httpx2").addFilter(_is_about_another_request)

    async def send(self, notice: Notice) -> None:
        """Raises `DeliveryFailed` unless the status is 2xx. The caller bounds the time."""
        import httpx2

        body = json.dumps(payload(notice))
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": notice.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(notice.id, now, body),
        }
        token = _is_posting.set(True)
        try:
            # The answer's body is never read, as it may have no end. A redirect would take the notice elsewhere.
            async with (
                httpx2.AsyncClient(verify=self._tls, timeout=None, follow_redirects=False) as client,
                client.stream("POST", self._url, content=body, headers=headers) as answer,
            ):
                is_taken = answer.is_success
                status = answer.status_code
        except httpx2.HTTPError as error:
            raise DeliveryFailed(f"the request ended in {type(error).__name__}.") from None
        finally:
            _is_posting.reset(token)
        if not is_taken:
            raise DeliveryFailed(f"the receiver answered {status}.")


def _signer(secret: str) -> Any:
    try:
        from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook
    except ImportError:
        raise DefinitionError(
            'A webhook needs the webhooks extra. In a clone of callwarden, run: pip install ".[webhooks]"'
        ) from None
    try:
        return Webhook(secret)
    except (EmptyWebhookSecretError, ValueError):
        problem = "is not base64" if secret else "is not set"
        raise DefinitionError(
            f"{SECRET_VARIABLE} {problem}. Notices to a webhook are signed with it; "
            'make one with: echo "whsec_$(openssl rand -base64 32)"'
        ) from None
