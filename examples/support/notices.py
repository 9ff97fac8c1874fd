"""Tells the team and the customer, in the chat, of what happens after a request has been answered."""

from dataclasses import dataclass

from httpx2 import AsyncClient

from callwarden import Notice

FOR_THE_CUSTOMER = {"run.finished", "run.given_up", "operation.succeeded", "operation.failed"}


@dataclass(frozen=True)
class Chat:
    http: AsyncClient
    console_url: str

    async def announce(self, notice: Notice) -> None:
        """If this raises, or the process dies, the worker delivers the notice again."""
        if notice.operation:
            user = notice.operation.caller.user
            subject = f"{notice.operation.preview}, {self.console_url}/operations/{notice.operation.id}"
        else:
            user = notice.run.caller.user
            subject = f"run {notice.run.id}"
        await self._post(notice, f"#{notice.tenant}-support", f"{notice.type} for {user}: {subject}")

        if notice.type in FOR_THE_CUSTOMER:
            # The receipts have a field of their own, so that no text of the model's can pass for one.
            answer = notice.run.text if notice.run else ""
            receipts = [receipt.text for receipt in notice.receipts]
            await self._post(notice, f"@{notice.tenant}/{user}", answer, receipts=receipts)

    async def _post(self, notice: Notice, channel: str, text: str, **more: object) -> None:
        # A notice keeps its id when it is delivered again, so the chat can drop the repeat.
        response = await self.http.post("/messages", json={"id": notice.id, "channel": channel, "text": text, **more})
        response.raise_for_status()
