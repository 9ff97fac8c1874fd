"""A stand-in for a chat service. It shows a message once in a channel, however often it is posted under one id."""

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel


class Message(BaseModel):
    id: str
    channel: str
    text: str
    receipts: list[str] = []


class FakeChat:
    def __init__(self, *, echo: bool) -> None:
        self.messages: list[Message] = []
        self.is_down = False
        self.refused = 0
        self._echo = echo
        self._shown: set[tuple[str, str]] = set()
        self.router = APIRouter()
        self.router.post("/messages", status_code=204)(self.post)

    async def post(self, message: Message) -> None:
        if self.is_down:
            self.refused += 1
            raise HTTPException(503)
        if (message.channel, message.id) in self._shown:
            return
        self._shown.add((message.channel, message.id))
        self.messages.append(message)
        if self._echo:
            line = " ".join([f"[chat {message.channel}]", *message.text.split(), *(f"[{r}]" for r in message.receipts)])
            print("".join(char if char.isprintable() else " " for char in line), flush=True)
